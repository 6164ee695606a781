/* Fits the keys and state words of a ga_layout to the values that a query has seen. */
#ifndef GA_FIT_H
#define GA_FIT_H

#include "core/layout.h"

/* What a key's field covers. Once outgrown it is widened by half again, so that rebuilds are few. */
typedef struct {
    int64_t low, high;
    bool known;
} ga_key_span;

/* Starts out as zeros. */
typedef struct {
    uint64_t rows;
    ga_stats stats[GA_MAX_OPERANDS];
    ga_key_span spans[GA_MAX_KEYS];
} ga_evidence;

/* A sum's words can take twice this many rows before they must be rebuilt, which carries between them. */
#define GA_ROWS_PER_ERA GA_BIT(30)

/*
 * Lays out a hash table, all but its number of slots. Returns the size of the key space if the keys could
 * index a table directly, else 0.
 */
uint64_t ga_fit_layout(const ga_plan *plan, ga_evidence *evidence, ga_layout *layout);

#endif
