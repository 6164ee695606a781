/* Decides whether a grouping query is of a shape that a device can run, and works out its ga_plan. */
#ifndef GA_SHAPE_H
#define GA_SHAPE_H

#include "planner/compile.h"

#include "nodes/pathnodes.h"

/* What the query asks for, wherever its rows come from. */
typedef struct {
    List *keys;
    List *aggregates;
    List *having;          /* in the order that PostgreSQL would test them */
    bool asks_for_offload; /* it has a gpu_* aggregate */
    bool load_only;
} GaQuery;

/* One way to run it. */
typedef struct {
    GaAggSpec spec;
    GaFeedSpec feed;
    List *filters;     /* from a table: the conditions that run on the device */
    PathTarget *input; /* from a child plan: what it must produce */
    List *constants, *functions;
    List *limit; /* LIMIT and OFFSET, if the device applies them */
    List *device_having, *host_having;
} GaShape;

/* Each returns why not, or NULL. */

const char *ga_describe_query(PlannerInfo *root, const PathTarget *target, List *having, GaQuery *query);

/* The device reads the table's columns and does all the filtering and computing. */
const char *ga_shape_from_table(PlannerInfo *root, const GaQuery *query, const RelOptInfo *table,
                                GaShape *shape);

/* A child plan filters, and computes whatever the device cannot. */
const char *ga_shape_from_child(PlannerInfo *root, const GaQuery *query, PathTarget *input, GaShape *shape);

/* For the planner's own files. */

typedef enum {
    GA_AGG_COUNT,
    GA_AGG_SUM,
    GA_AGG_AVG,
    GA_AGG_MIN,
    GA_AGG_MAX,
    GA_AGG_OTHER
} GaAggregate;

GaAggregate ga_aggregate_of(const Aggref *call);

/* Takes expressions, and sorts them as PostgreSQL sorts a node's conditions. */
List *ga_cheapest_first(PlannerInfo *root, List *conditions);

/* Moves what it can of HAVING and of ORDER BY with LIMIT to the device. */
void ga_shape_groups(PlannerInfo *root, const GaQuery *query, GaCompiler *compiler, GaShape *shape);

#endif
