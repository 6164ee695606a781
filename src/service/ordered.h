/* Aggregates that need each group's values in order: percentiles, mode, gpu_top_k, and min and max of text.
 */
#ifndef GA_ORDERED_H
#define GA_ORDERED_H

#include "service/query.h"

/* Sets how values with these statistics become ranks, for the kind and direction in `args`. */
void ga_fit_ranks(const ga_stats *stats, ga_order_args *args);

/* Makes each row's key with order_keys, and sorts stably by so many bits of it. */
void ga_sort_pass(ga_scratch *working, ga_order_args *args, ga_pairs *pairs, int bits);

/*
 * Sorts rows by group and then by `value_bits` of their rank, and finds each group's run. It fills in the
 * keys, rows, runs and shift. The rows and runs are in `lasting`, and the rest in `working`.
 */
void ga_sort_rows(ga_scratch *lasting, ga_scratch *working, ga_order_args *args, int value_bits);

/* Fills in the ordered ones of `count` rows of results, each of which holds its group's slot. */
void ga_finish_ordered(ga_query *query, const ga_column *results, uint32_t count);

/* PostgreSQL checks each percentile for every group, even one that has no rows. */
void ga_check_percentiles(ga_query *query);

#endif
