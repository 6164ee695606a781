/*
 * Chooses the order of the joins that run on the device. PostgreSQL's own search meets every legal way to
 * make each join from two smaller ones, with the conditions that apply there, so those are noted as it goes.
 */
#ifndef GA_JOINS_H
#define GA_JOINS_H

#include "planner/shape.h"

#include "utils/hsearch.h"

typedef struct {
    RelOptInfo *rel; /* the key of the table of choices */
    RelOptInfo *outer, *inner;
    ga_join_type type;
    List *outer_keys, *inner_keys;
    List *functions; /* that compare them */
    List *filters;   /* expressions, to be tested after it */
    Cost cost;
} GaJoin;

void ga_install_join_hook(void);

/* The best GaJoin for each join relation that has one. */
HTAB *ga_choose_joins(PlannerInfo *root, const RelOptInfo *top);

/* Whether PostgreSQL can get a table's rows, through an index, for much less than reading it costs. */
bool ga_is_better_fetched(const RelOptInfo *rel);

/* For EXPLAIN. */
char *ga_describe_join(PlannerInfo *root, const GaJoin *join);

#endif
