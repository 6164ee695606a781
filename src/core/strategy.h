/* The ways of grouping rows. docs/architecture.md says when each is chosen. */
#ifndef GA_STRATEGY_H
#define GA_STRATEGY_H

#include "core/base.h"

typedef enum {
    GA_STRATEGY_AUTO,
    GA_STRATEGY_SHARED,
    GA_STRATEGY_DIRECT,
    GA_STRATEGY_HASH,
    GA_STRATEGY_PARTITION,
    GA_STRATEGY_SORT,
    GA_STRATEGIES
} ga_strategy;

typedef enum {
    GA_PROBING_AUTO, /* and for a table that the key indexes, none */
    GA_PROBING_LINEAR,
    GA_PROBING_QUADRATIC,
    GA_PROBING_DOUBLE,
    GA_PROBINGS
} ga_probing;

/* The settings that overrule a table's own choices. Zero leaves each to it. */
typedef struct {
    int strategy, probing, initial_groups;
} ga_tuning;

#endif
