/* Picks the result rows that can be among the first N, which PostgreSQL then sorts. Or sorts them all. */
#ifndef GA_TOP_H
#define GA_TOP_H

#include "service/query.h"

/*
 * `rows` is one uploaded piece, with columns of these kinds. Returns the numbers of live rows, in its scratch
 * memory, and sets *count. They include the first top_n and all that tie with the last of those, or every
 * live row if top_n is 0.
 */
const uint32_t *ga_select_top(ga_rows *rows, const uint8_t *kinds, const ga_query *query, uint64_t top_n,
                              uint64_t *count);

/* Puts `count` rows in the order of the sort keys: those of `chosen`, which it overwrites, or else all. */
const uint32_t *ga_sort_groups(ga_rows *rows, const uint8_t *kinds, const ga_plan *plan,
                               const uint32_t *chosen, uint32_t count);

#endif
