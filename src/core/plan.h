/*
 * The flat description of a query that the backend sends to the service.
 *
 *   columns --row program--> operands --group--> results --group program--> top N --> rows
 *
 * A program reads a frame of columns, drops rows with FILTER and appends computed columns with STORE.
 */
#ifndef GA_PLAN_H
#define GA_PLAN_H

#include "core/value.h"

#define GA_MAX_COLUMNS 64
#define GA_MAX_KEYS 32
#define GA_MAX_OPERANDS 96
#define GA_MAX_RESULTS 160
#define GA_MAX_STEPS 1024
#define GA_MAX_DEPTH 12
#define GA_MAX_CONSTANTS 256
#define GA_MAX_SORT_KEYS 8

/* Steps of a stack machine. "bits" is the width of the SQL result type, in ga_step.mode. */
typedef enum {
    GA_OP_LOAD,     /* push frame column `index` */
    GA_OP_CONSTANT, /* push constant `index` */
    GA_OP_FILTER,   /* pop; drop the row unless true */
    GA_OP_STORE,    /* pop into frame column `index` */

    /* One argument. */
    GA_OP_NOT,
    GA_OP_IS_NULL,
    GA_OP_IN, /* is it among the values of constant `index`? */
    GA_OP_NEGATE,
    GA_OP_ABS,
    GA_OP_TO_INT,     /* bits */
    GA_OP_TO_FLOAT,   /* bits */
    GA_OP_TO_NUMERIC, /* from an integer */
    GA_OP_ROUND,      /* to scale `mode`; an error if over `index` digits, unless that is 0 */
    GA_OP_DATE_TO_TIMESTAMP,

    /* Two arguments. */
    GA_OP_ADD,
    GA_OP_SUBTRACT,
    GA_OP_MULTIPLY,
    GA_OP_DIVIDE,
    GA_OP_MODULO,
    GA_OP_DATE_ADD, /* days; subtracts them if `mode` */
    GA_OP_DATE_DIFFERENCE,
    GA_OP_COMPARE, /* true for the outcomes in `mode` */
    GA_OP_AND,
    GA_OP_OR,
    GA_OP_COALESCE,

    /* Pops condition, then-value and else-value, pushed in the reverse of that order. */
    GA_OP_CASE,
    GA_OPS
} ga_op;

enum {
    GA_LESS = 1,
    GA_EQUAL = 2,
    GA_GREATER = 4
};

typedef struct {
    uint8_t op;
    uint8_t kind; /* of the arguments */
    uint8_t mode;
    uint16_t index;
} ga_step;

static inline int ga_op_arguments(int op) {
    return op <= GA_OP_CONSTANT ? 0 : op < GA_OP_ADD ? 1 : op < GA_OP_CASE ? 2 : 3;
}

static inline bool ga_op_pushes(int op) {
    return op != GA_OP_FILTER && op != GA_OP_STORE;
}

/* A run of ga_plan.steps. */
typedef struct {
    uint16_t first, count;
    uint16_t stores;
} ga_program;

/* A run of the request's values: one, or any number for IN. */
typedef struct {
    uint32_t first, count;
    uint8_t kind;
    uint8_t column;   /* text only: whose dictionary gives the codes. `high` holds each text's offset. */
    uint8_t has_null; /* IN only; the NULL itself is not among the values */
} ga_constant;

typedef enum {
    GA_RESULT_KEY, /* of key number `source`; for the others, `source` is an operand */
    GA_RESULT_ROWS,
    GA_RESULT_COUNT,
    GA_RESULT_SUM,
    GA_RESULT_SUM_FLOAT4,
    GA_RESULT_MEAN,
    GA_RESULT_MIN,
    GA_RESULT_MAX,
    GA_RESULT_FUNCTIONS
} ga_result_function;

typedef struct {
    uint8_t function, source, kind;
} ga_result;

typedef struct {
    uint8_t column; /* in the group frame */
    uint8_t descending, nulls_first;
} ga_sort_key;

typedef struct {
    uint16_t ncolumns, noperands, nkeys, nresults, nconstants, nsort_keys;
    ga_program rows, groups;
    uint8_t row_kinds[GA_MAX_COLUMNS + GA_MAX_OPERANDS];
    uint8_t group_kinds[GA_MAX_SORT_KEYS]; /* of the columns that the group program stores */
    uint8_t operands[GA_MAX_OPERANDS];     /* columns of the row frame */
    uint8_t keys[GA_MAX_KEYS];             /* operands */
    ga_result results[GA_MAX_RESULTS];
    ga_sort_key sort_keys[GA_MAX_SORT_KEYS];
    ga_constant constants[GA_MAX_CONSTANTS];
    ga_step steps[GA_MAX_STEPS];
} ga_plan;

#endif
