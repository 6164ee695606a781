/* Brings rows into the processor's cache. Fetching one would otherwise wait for memory four times in turn. */
#ifndef GA_PREFETCH_H
#define GA_PREFETCH_H

#include "extension/compat.h"

#include "utils/relcache.h"

typedef struct GaPrefetcher GaPrefetcher;

/* NULL unless the table is a heap in shared buffers. For rows in any order, it remembers many blocks'
 * buffers. */
GaPrefetcher *ga_prefetcher_create(Relation table, bool any_order);

void ga_prefetch_rows(GaPrefetcher *prefetcher, const uint64 *keys, uint32 count);

/* The same for the line pointers alone, of the first few of these ascending positions. Returns how many. */
uint32 ga_prefetch_lines(Relation table, const uint64 *positions, uint32 count);

#endif
