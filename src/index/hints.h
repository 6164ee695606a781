/* What an index scan's plan node can tell the access method, and the other way round. */
#ifndef GA_HINTS_H
#define GA_HINTS_H

#include "extension/compat.h"

#include "access/genam.h"
#include "nodes/execnodes.h"

#include "index/lookups.h"

typedef struct GaScanLink GaScanLink;

void ga_install_executor_hook(void);

/* NULL if the scan belongs to no plan node that is known. */
GaScanLink *ga_find_link(IndexScanDesc scan);

/* How many rows the LIMIT above the scan now wants, or 0 if that is not known. */
uint64 ga_rows_wanted(const GaScanLink *link);

/* The table, if the plan is known to fetch every row that the scan finds. Otherwise NULL. */
Relation ga_table_to_fetch(const GaScanLink *link);

/* A scan's search, for one probe. It may be done for fewer than k keys, and returns for how many. */
uint32 ga_search_for_scan(GaScanLink *link, const GaSearch *search);

/* Applies the plan node's filter and policies to a row that the scan will not return, whatever the answer. */
bool ga_filter_rejects(const GaScanLink *link, TupleTableSlot *row);

/* Gives the plan node the distance of the row that the scan is about to return. */
void ga_hand_over_distance(const GaScanLink *link, Datum distance, bool null);

/* Lets the scan of this plan node take its keys from batches. Returns NULL if the query has no such scan. */
GaScanLink *ga_batch_scan(const EState *query, int plan_node_id, GaRowsAhead *rows);
GaLookups *ga_scan_lookups(const GaScanLink *link);

/* Adds to the look-ups the search that the scan would make first, with the parameters as they are now. */
void ga_rehearse_scan(GaScanLink *link);
void ga_end_rehearsals(GaScanLink *link);

#endif
