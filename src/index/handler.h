/* The gpuagg access method's entry points. */
#ifndef GA_HANDLER_H
#define GA_HANDLER_H

#include "extension/compat.h"

#include "access/amapi.h"
#include "access/genam.h"
#include "nodes/execnodes.h"
#include "nodes/pathnodes.h"

/* Those below 20 are pg_trgm's numbers. */
#define GA_STRATEGY_SIMILAR 1
#define GA_STRATEGY_TRGM_DISTANCE 2
#define GA_STRATEGY_LIKE 3
#define GA_STRATEGY_ILIKE 4
#define GA_STRATEGY_WORD 7
#define GA_STRATEGY_WORD_DISTANCE 8
#define GA_STRATEGY_STRICT_WORD 9
#define GA_STRATEGY_STRICT_WORD_DISTANCE 10
#define GA_STRATEGY_EQUAL 11
#define GA_STRATEGY_JACCARD 20
#define GA_STRATEGY_OVERLAP 21
#define GA_STRATEGY_COSINE 40
#define GA_STRATEGY_CONTAINS_DISTANCE 41
#define GA_STRATEGY_CONTAINED_DISTANCE 42
#define GA_STRATEGY_EDITS 43
#define GA_STRATEGY_ALIGNED 44
#define GA_STRATEGY_CONTAINS 50
#define GA_STRATEGY_CONTAINED 51
#define GA_STRATEGY_INTERSECTS 52

void ga_define_index_options(void);

/* A codec, or GA_CODEC_AUTO. */
uint32 ga_index_codec(Relation index);

/* Also true of a partitioned index. */
bool ga_is_similarity_index(Relation relation);

IndexBuildResult *ga_build(Relation table, Relation index, IndexInfo *info);
void ga_build_empty(Relation index);
char *ga_build_phase_name(int64 phase);
bool ga_insert(Relation index, Datum *values, bool *nulls, ItemPointer tid, Relation table,
               IndexUniqueCheck check, bool unchanged, IndexInfo *info);

IndexBulkDeleteResult *ga_bulk_delete(IndexVacuumInfo *info, IndexBulkDeleteResult *stats,
                                      IndexBulkDeleteCallback is_dead, void *argument);
IndexBulkDeleteResult *ga_vacuum_cleanup(IndexVacuumInfo *info, IndexBulkDeleteResult *stats);

IndexScanDesc ga_begin_scan(Relation index, int nkeys, int norderbys);
void ga_rescan(IndexScanDesc scan, ScanKey keys, int nkeys, ScanKey orderbys, int norderbys);
bool ga_get_tuple(IndexScanDesc scan, ScanDirection direction);
int64 ga_get_bitmap(IndexScanDesc scan, TIDBitmap *bitmap);
void ga_end_scan(IndexScanDesc scan);

bool ga_validate(Oid operator_class);

void ga_cost_estimate(PlannerInfo *root, IndexPath *path, double loop_count, Cost *startup_cost,
                      Cost *total_cost, Selectivity *selectivity, double *correlation, double *pages);
void ga_install_path_hook(void);

#endif
