/* What the planner can know of the use that a scan will make of its conditions. */
#ifndef GA_CONDITIONS_H
#define GA_CONDITIONS_H

#include "index/handler.h"

/* Whether the condition ends a search for this distance. */
bool ga_condition_bounds(const IndexPath *path, const Expr *clause, const OpExpr *distance);

/* Whether there are conditions, and each has a constant that leaves the index nothing to look for. */
bool ga_conditions_are_blind(const IndexPath *path);

/* Whether so many rows pass them that it is better to search for the ORDER BY, and only check them. */
bool ga_conditions_are_loose(PlannerInfo *root, const IndexPath *path);

#endif
