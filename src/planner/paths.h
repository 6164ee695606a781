/* GpuAgg's paths, their costs, and the plan nodes made from them. */
#ifndef GA_PATHS_H
#define GA_PATHS_H

#include "planner/costs.h"
#include "planner/shape.h"

typedef struct {
    PlannerInfo *root;
    RelOptInfo *input, *output;
    PathTarget *target;
    GaQuery query;
    Path *stock; /* PostgreSQL's cheapest. The fallback may be this, so it must not be left where it can be
                    freed. */
} GaPlanning;

typedef struct {
    Path *path;
    Cost warm_cost; /* with the whole cost of loading columns, of which the path has a share */
    Cost map_cost;  /* the part that one backend spends on functions */
} GaOffload;

/* Each gives no path, and sets the reason, if the query cannot be run that way. */
GaOffload ga_table_path(const GaPlanning *planning, const char **reason);
GaOffload ga_child_path(const GaPlanning *planning, const char **reason);

#endif
