/* Turns a query's group table into the rows to return. */
#ifndef GA_RESULTS_H
#define GA_RESULTS_H

#include "service/query.h"
#include "service/writer.h"

typedef struct {
    ga_rows rows;
    ga_scratch batch_scratch;
    ga_writer writer;
} ga_results;

/* Starts from zeros. Frees the group table. Nothing after this can fail because of the data. */
void ga_results_prepare(ga_results *results, ga_query *query);

void ga_results_free(ga_results *results);

#endif
