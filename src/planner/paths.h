/* GpuAgg's paths, their costs, and the plan nodes made from them. */
#ifndef GA_PATHS_H
#define GA_PATHS_H

#include "planner/shape.h"

/* What it costs to involve the service at all, in the planner's units. This is what leaves small tables
 * alone. */
#define GA_STARTUP_COST 1000.0

typedef struct {
    PlannerInfo *root;
    RelOptInfo *input, *output;
    List *having;
    GaQuery query;
    const Path *stock; /* PostgreSQL's cheapest */
} GaPlanning;

/* Each returns NULL and sets the reason if the query cannot be run that way. */
Path *ga_table_path(const GaPlanning *planning, const char **reason);
Path *ga_child_path(const GaPlanning *planning, const char **reason);

#endif
