/* Hash joins. One job keeps its rows and indexes them by their keys, and a later one looks its own up there.
 */
#ifndef GA_JOIN_H
#define GA_JOIN_H

#include "service/query.h"

/* For a job that has kept all its rows. */
void ga_index_rows(ga_query *query);

/* Runs the join at this step, and then the rest of the pipeline on the rows that it makes. */
void ga_join_rows(ga_query *query, ga_round *round, int step);

#endif
