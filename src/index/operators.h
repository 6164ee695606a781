/* The operators that the index can serve, and what it searches for to serve each. */
#ifndef GA_OPERATORS_H
#define GA_OPERATORS_H

#include "index/handler.h"
#include "index/tokens.h"

#include "core/search/key.h"

typedef enum {
    GA_ROLE_DISTANCE,  /* orders by the metric */
    GA_ROLE_BOUND,     /* orders by a distance that is at least the metric's, and is computed from the row */
    GA_ROLE_THRESHOLD, /* can hold only where one less the metric reaches a setting */
    GA_ROLE_NEAREST,   /* can hold only where the metric is 0 */
    GA_ROLE_RELATED    /* can hold only where a token is shared */
} GaRole;

typedef struct {
    GaRole role;
    ga_metric metric;
    const char *threshold; /* the setting's name */
} GaOperator;

/* NULL if the strategy is none of the index's. */
const GaOperator *ga_find_operator(int strategy);

/* The same, but raises an error. */
const GaOperator *ga_operator(int strategy);

/* The search for one scan key. */
typedef struct {
    GaTokens tokens;
    ga_metric metric;
    uint32 last_grade;        /* no row beyond it meets a condition */
    uint32 doubtful_grade;    /* rows from here on may not meet it either */
    uint32 doubtful_distance; /* for a threshold: the same, of the operator's own distance */
} GaQuery;

/* Fills a query whose tokens have been created. The argument is not NULL. */
void ga_read_query(GaQuery *query, Relation index, int strategy, Datum argument);

#endif
