/* Sorts and running sums of arrays in device memory. Both take their working memory from the scratch. */
#ifndef GA_SORT_H
#define GA_SORT_H

#include "service/memory.h"

/*
 * Sorts stably by the low `bits` bits of the keys, whose higher bits must be zero, and swaps the pointers if
 * the result is in the spare arrays. `bits` and the count may be 0.
 */
void ga_sort_pairs(ga_scratch *scratch, ga_pairs *pairs, int bits);

/* Replaces each value by the sum of it and those before it, modulo 2^64. */
void ga_running_sums(ga_scratch *scratch, uint64_t *values, uint32_t count);

#endif
