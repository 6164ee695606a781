/* Decides whether a grouping query is of a shape that a device can run, and works out its jobs. */
#ifndef GA_SHAPE_H
#define GA_SHAPE_H

#include "planner/compile.h"

/* What the query asks for, wherever its rows come from. */
typedef struct {
    bool is_distinct; /* SELECT DISTINCT, in place of GROUP BY */
    bool load_only;
    double rows; /* that it is expected to return */
    List *keys;
    List *references;      /* for grouping sets: each key's tleSortGroupRef */
    List *aggregates;      /* and GROUPING calls */
    List *having;          /* in the order that PostgreSQL would test them */
    bool asks_for_offload; /* it has a gpu_* aggregate */
} GaQuery;

/* One way to run it. */
typedef struct {
    GaAggSpec spec;
    List *jobs;
    List *joins; /* descriptions */
    List *limit; /* LIMIT and OFFSET, if the device applies them */
    List *device_having, *host_having;
} GaShape;

/* Each returns why not, or NULL. */

/* The query must have is_distinct, load_only and rows set. */
const char *ga_describe_query(PlannerInfo *root, const PathTarget *target, GaQuery *query);

/* The device reads the tables' columns and does the filtering, joining and computing. */
const char *ga_shape_from_tables(PlannerInfo *root, const GaQuery *query, RelOptInfo *input, GaShape *shape);

/* A child plan filters and joins, and computes whatever the device cannot. */
const char *ga_shape_from_child(PlannerInfo *root, const GaQuery *query, RelOptInfo *input, GaShape *shape);

/* For the planner's own files. */

#define GA_TOO_LARGE "it has too many columns, aggregates or expressions"

/* query.c */

/* Why the device cannot tell which values are equal, or NULL. `equality` may be invalid. */
const char *ga_check_key(const Expr *key, Oid equality);

/* Takes expressions, and sorts them as PostgreSQL sorts a node's conditions. */
List *ga_cheapest_first(PlannerInfo *root, List *conditions);

/* inputs.c */

Bitmapset *ga_lazy_params(const PlannerInfo *root);

/* Each gives a job whose rows are those of `rel`. The first adds any that it joins to the shape. */
GaJob *ga_job_from_tables(PlannerInfo *root, RelOptInfo *rel, GaShape *shape, const char **reason);
GaJob *ga_job_from_child(PlannerInfo *root, RelOptInfo *rel);

/* shape.c */

/* These three take -1 for what could not be made, and pass the failure on. */
int ga_add_result(GaJob *job, ga_result result, int source);
bool ga_add_argument(GaAggSpec *spec, int argument);

/* Its arguments are those added since the last output. */
bool ga_add_output(GaAggSpec *spec, GaOutputSpec output);

/* aggregates.c */

const char *ga_check_aggregate(const Aggref *call);

/* The columns of an aggregate's arguments. They are computed once, before any grouping sets. */
typedef struct {
    int count, columns[2];
    double sifted; /* unless 0, the first has been left about so many distinct values */
} GaArguments;

/* `keys` has the column of each key. */
bool ga_prepare_aggregate(GaJob *job, const GaQuery *query, const int *keys, const Aggref *call,
                          GaArguments *arguments);
bool ga_add_aggregate(GaJob *job, GaAggSpec *spec, const GaQuery *query, const Aggref *call,
                      GaArguments arguments);

/* groups.c */

/* Moves what it can of HAVING, ORDER BY and LIMIT to the device. */
void ga_shape_groups(const GaQuery *query, GaJob *job, GaShape *shape);

#endif
