/* Makes resident the ranges that a query's backends send to be kept. */
#ifndef GA_LOADER_H
#define GA_LOADER_H

#include "service/residency.h"

/* A range so far: a strip for each column of each of its batches, and after the last, of the whole. */
typedef struct {
    ga_strip *strips;
    uint32_t *rows; /* of each batch */
    size_t nparts, strip_capacity, row_capacity;
} ga_load;

/* Starts out as zeros, but for `residency`. */
typedef struct {
    ga_residency *residency;
    ga_load *loads; /* by range */
    ga_rows packing;
    bool full; /* the cache has refused a range */
} ga_loader;

/* Keeps those of the measured rows, one piece for each batch, that belong to ranges being loaded. */
void ga_loader_keep(ga_loader *loader, const ga_rows *rows, ga_batch *const *batches);

void ga_loader_free(ga_loader *loader);

#endif
