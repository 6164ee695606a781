/* Brings batches from backends onto the device, and hands their rows to the query and the cache. */
#ifndef GA_INGEST_H
#define GA_INGEST_H

#include "service/loader.h"

/*
 * Adds a piece to `rows` for each batch, with texts as their codes in the dictionaries, and uploads and
 * measures them. A device with host memory goes on reading the batches. If they are the rows of a query, it
 * is `sharing`, and those outside its pass's share may be left dead.
 */
void ga_fetch_batches(ga_rows *rows, const uint8_t *kinds, ga_dictionary *const *dictionaries,
                      ga_batch *const *batches, size_t count, ga_summary *summary, const ga_query *sharing);

/* Does that for batches of the loader's source, and keeps those that are to be resident. */
void ga_ingest(ga_loader *loader, ga_rows *rows, ga_batch *const *batches, size_t count);

/* Runs the query on those rows. */
void ga_group_ingested(ga_residency *residency, const ga_rows *rows);

#endif
