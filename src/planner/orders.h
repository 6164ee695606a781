/* Aggregates that pick from each group's values in order. */
#ifndef GA_ORDERS_H
#define GA_ORDERS_H

#include "planner/shape.h"

/* Each takes the aggregate's ga_result_function. GA_RESULT_NTH stands for gpu_top_k. */

/* Returns why not, or NULL. */
const char *ga_check_ordered(const Aggref *call, ga_result_function function);

/* For GA_RESULT_MIN and GA_RESULT_MAX: makes most of the argument's values NULL, if ranking them is too slow.
 */
void ga_prepare_extreme(GaJob *job, const GaQuery *query, const int *keys, const Aggref *call,
                        ga_result_function function, GaArguments *arguments);

/* It also takes GA_RESULT_MIN and GA_RESULT_MAX, for types that the device cannot compare. */
bool ga_add_ordered(GaJob *job, GaAggSpec *spec, const Aggref *call, ga_result_function function,
                    GaArguments arguments, GaOutputSpec *output);

#endif
