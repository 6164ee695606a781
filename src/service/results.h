/* Turns a query's group table into the rows to return, and writes them into batches. */
#ifndef GA_RESULTS_H
#define GA_RESULTS_H

#include "service/query.h"

typedef struct {
    ga_query *query;
    ga_rows rows;
    const uint32_t *chosen; /* NULL for all */
    uint64_t count, sent;
    ga_scratch batch_scratch;
    uint64_t text_words_per_row; /* a guess, corrected by each batch */
} ga_results;

/* Starts from zeros. Frees the group table. Nothing after this can fail because of the data. */
void ga_results_prepare(ga_results *results, ga_query *query);

/* Writes at least one of the rows that are left into a slot. */
void ga_results_write(ga_results *results, ga_batch *batch);

void ga_results_free(ga_results *results);

#endif
