/* Aggregates that pick from each group's values in order. */
#ifndef GA_ORDERS_H
#define GA_ORDERS_H

#include "planner/shape.h"

/* Each takes the aggregate's ga_result_function. GA_RESULT_NTH stands for gpu_top_k. */

/* Returns why not, or NULL. */
const char *ga_check_ordered(const Aggref *call, ga_result_function function);

/* It also takes GA_RESULT_MIN and GA_RESULT_MAX, for types that the device cannot compare. */
bool ga_add_ordered(GaJob *job, GaAggSpec *spec, const Aggref *call, ga_result_function function, int column,
                    GaOutputSpec *output);

#endif
