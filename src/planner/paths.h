/* GpuAgg's paths, their costs, and the plan nodes made from them. */
#ifndef GA_PATHS_H
#define GA_PATHS_H

#include "planner/shape.h"

/* What it costs to involve the service at all, in the planner's units. This is what leaves small tables
 * alone. */
#define GA_STARTUP_COST 1000.0

/* Steps that it is worth to keep a row for a join, and to look one up or make one. */
#define GA_KEEP_STEPS 8
#define GA_JOIN_STEPS 2

typedef struct {
    PlannerInfo *root;
    RelOptInfo *input, *output;
    PathTarget *target;
    GaQuery query;
    Path *stock; /* PostgreSQL's cheapest. The fallback may be this, so it must not be left where it can be
                    freed. */
} GaPlanning;

/* Each returns NULL and sets the reason if the query cannot be run that way. */
Path *ga_table_path(const GaPlanning *planning, Cost *map_cost, const char **reason);
Path *ga_child_path(const GaPlanning *planning, const char **reason);

/* What PostgreSQL takes to make a relation's rows, with whatever workers it has. */
Cost ga_scan_cost(const RelOptInfo *rel);

#endif
