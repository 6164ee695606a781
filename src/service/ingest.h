/* Brings batches from backends onto the device, and hands their rows to the query and the cache. */
#ifndef GA_INGEST_H
#define GA_INGEST_H

#include "service/loader.h"

/* Each batch is the start of a slot, and becomes a piece of `rows`. Only a device with host memory reads it
 * later. */
void ga_ingest(ga_query *query, ga_loader *loader, ga_rows *rows, ga_batch *const *batches, size_t count);

/* Runs the query on those rows. */
void ga_group_ingested(ga_query *query, const ga_rows *rows);

#endif
