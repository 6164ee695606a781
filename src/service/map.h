/*
 * Has a backend run a function, once for each distinct row of inputs. It is asked only about rows that are
 * live, so one that a filter or a join has dropped can raise no error and reach no user's function.
 */
#ifndef GA_MAP_H
#define GA_MAP_H

#include "service/query.h"

/* Runs an action of the row program. */
void ga_map(ga_query *query, ga_round *round, int action);

/* Returns a column of the kept rows that sorts as the values of an order do, and sets its statistics. */
ga_column ga_rank_values(ga_query *query, int order, ga_stats *stats);

/* For a map whose answers are text. */
ga_dictionary *ga_map_dictionary(ga_query *query, int action);

/* How many of the job's maps lack most of their answers. */
int ga_unknown_maps(ga_query *query);

#endif
