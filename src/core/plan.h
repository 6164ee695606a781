/*
 * The flat description of a job that the backend sends to the service. A query is a chain of jobs: the last
 * one makes its groups, and each of the others keeps rows for a later one to join.
 *
 *   columns --row program--> operands --group--> results --group program--> top N --> rows
 *
 * A program reads a frame of columns, drops rows with FILTER and adds computed columns with STORE. Between
 * its statements, the row program may have actions, which work on the whole frame at once.
 */
#ifndef GA_PLAN_H
#define GA_PLAN_H

#include "core/value.h"

#define GA_MAX_JOBS 16
#define GA_MAX_COLUMNS 64
#define GA_MAX_FRAME_COLUMNS 240
#define GA_MAX_KEYS 32
#define GA_MAX_OPERANDS 96
#define GA_MAX_RESULTS 160
#define GA_MAX_STEPS 1024
#define GA_MAX_DEPTH 12
#define GA_MAX_CONSTANTS 256
#define GA_MAX_SORT_KEYS 8
#define GA_MAX_ACTIONS 64
#define GA_MAX_INPUTS 8
#define GA_MAX_SETS 256
#define GA_MAX_ORDERS 16
#define GA_MAX_FUNCTIONS (GA_MAX_ACTIONS + GA_MAX_ORDERS)

/* In place of the number of a column, an action, an operand or a function. */
#define GA_NONE UINT8_MAX

/* Steps of a stack machine. "bits" is the width of the SQL result type, in ga_step.mode. */
typedef enum {
    /* Action `index`. The stack is empty. */
    GA_OP_MAP,      /* has the backend run function `number` once for each distinct row of inputs */
    GA_OP_JOIN,     /* matches the inputs with the keys of the rows that job `number` kept */
    GA_OP_SETS,     /* runs the rest once for each grouping set, whose number is the output */
    GA_OP_DISTINCT, /* the input, in one row of each group that has that value, and NULL in the others */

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
    GA_OP_TO_INT,         /* bits */
    GA_OP_TO_FLOAT,       /* bits */
    GA_OP_TO_NUMERIC,     /* from an integer */
    GA_OP_ROUND,          /* to scale `mode`; an error if over `index` digits, unless that is 0 */
    GA_OP_FLOAT_FUNCTION, /* the ga_float_function in `mode` */
    GA_OP_BUCKET,         /* see ga_width_bucket, whose bounds and count are constant `index` */
    GA_OP_DATE_TO_TIMESTAMP,
    GA_OP_INTERVAL_PART, /* the ga_interval_part in `mode` */

    /* Two arguments. */
    GA_OP_ADD,
    GA_OP_SUBTRACT,
    GA_OP_MULTIPLY,
    GA_OP_DIVIDE,
    GA_OP_MODULO,
    GA_OP_DATE_ADD, /* days; subtracts them if `mode` */
    GA_OP_DATE_DIFFERENCE,
    GA_OP_TIME_ADD,        /* microseconds to a timestamp */
    GA_OP_TIME_DIFFERENCE, /* of timestamps, as an interval */
    GA_OP_PRODUCT,         /* of floats: rounded, or if `mode`, what the rounding lost */
    GA_OP_TIME_FLOOR,      /* see ga_time_floor, whose periods are constant `index` */
    GA_OP_COMPARE,         /* true for the outcomes in `mode` */
    GA_OP_EXTREME,         /* the second if it is GA_LESS or GA_GREATER, as `mode` says; skips NULL */
    GA_OP_UNLESS_NULL,     /* the first, unless the second is NULL */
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

static inline bool ga_op_is_action(int op) {
    return op < GA_OP_LOAD;
}

static inline bool ga_op_pushes(int op) {
    return !ga_op_is_action(op) && op != GA_OP_FILTER && op != GA_OP_STORE;
}

static inline bool ga_op_may_fail(int op) {
    return op > GA_OP_IN && op < GA_OP_TIME_FLOOR;
}

/* Those that IEEE 754 leaves no latitude in. */
typedef enum {
    GA_FLOAT_FLOOR,
    GA_FLOAT_CEILING,
    GA_FLOAT_TRUNCATE,
    GA_FLOAT_ROUND,
    GA_FLOAT_ROOT
} ga_float_function;

typedef enum {
    GA_PART_TIME,
    GA_PART_DAYS,
    GA_PART_MONTHS,
    GA_PARTS
} ga_interval_part;

typedef enum {
    GA_JOIN_INNER,
    GA_JOIN_LEFT,
    GA_JOIN_SEMI,
    GA_JOIN_ANTI
} ga_join_type;

typedef struct {
    float expected; /* distinct rows of inputs, and of keys too for DISTINCT */
    uint8_t ninputs, inputs[GA_MAX_INPUTS];
    uint8_t output, number, join_type;
} ga_action;

/*
 * For a column that a join adds, `from` is an operand of the other job. For a key of grouping sets, it is the
 * column that the key shows in the sets that have it. For stored text, it is the column whose codes it has.
 */
typedef struct {
    uint8_t action, from;
} ga_origin;

/* A run of ga_plan.steps. */
typedef struct {
    uint16_t first, count;
    uint16_t stores; /* how many columns it adds to the frame */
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
    GA_RESULT_SUM, /* an error unless it is below the greatest integer of `mode` bits, if that is not 0 */
    GA_RESULT_SUM_FLOAT4,
    GA_RESULT_MEAN,
    GA_RESULT_MIN,
    GA_RESULT_MAX,
    GA_RESULT_BIT_OR,
    GA_RESULT_BIT_NOR,
    GA_RESULT_BIT_XOR,
    GA_RESULT_COMOMENT, /* with operand others[0]; the other two, or one, add up to their products */

    /* For these, `source` is an order. */
    GA_RESULT_NTH, /* counting `mode` from 0 */
    GA_RESULT_LAST,
    GA_RESULT_MODE,
    GA_RESULT_DISCRETE,   /* the percentile in constant others[0] */
    GA_RESULT_CONTINUOUS, /* the same, as the ga_interpolation in `mode` */
    GA_RESULT_FUNCTIONS
} ga_result_function;

typedef enum {
    GA_INTERPOLATED, /* for floats */
    GA_LOWER_VALUE,
    GA_UPPER_VALUE,
    GA_UPPER_SHARE
} ga_interpolation;

typedef struct {
    uint8_t function, source, kind, mode;
    uint8_t others[3];
} ga_result;

static inline bool ga_result_is_ordered(ga_result result) {
    return result.function >= GA_RESULT_NTH;
}

/*
 * Each group's values of a column, sorted and without NULLs. Text that has no ranking is in the order of its
 * bytes, and only its first and last values can be had.
 */
typedef struct {
    uint8_t column, descending;
    uint8_t ranking; /* the backend's function that ranks values, for those that the device cannot */
} ga_order_spec;

typedef struct {
    uint8_t column; /* in the group frame */
    uint8_t descending, nulls_first;
} ga_sort_key;

/* The same for two of a backend's functions only if they will always give the same answers. Else zero. */
typedef struct {
    uint64_t words[2];
} ga_identity;

typedef struct {
    uint16_t ncolumns, noperands, nkeys, nresults, nconstants, nsort_keys, nactions, nsets, norders;
    uint16_t keeps_rows; /* of the operands, for a join on the keys */
    uint16_t
        sorts_groups; /* they are all returned, in the order of the sort keys, which are not wide or text */
    ga_program rows, groups;
    uint8_t row_kinds[GA_MAX_FRAME_COLUMNS];
    ga_origin origins[GA_MAX_FRAME_COLUMNS];
    uint8_t group_kinds[GA_MAX_SORT_KEYS]; /* of the columns that the group program stores */
    uint8_t operands[GA_MAX_OPERANDS];     /* columns of the row frame */
    uint8_t keys[GA_MAX_KEYS];             /* operands */
    ga_result results[GA_MAX_RESULTS];
    ga_sort_key sort_keys[GA_MAX_SORT_KEYS];
    ga_order_spec orders[GA_MAX_ORDERS];
    ga_action actions[GA_MAX_ACTIONS];
    uint32_t sets[GA_MAX_SETS]; /* a bit for each key that the set has. The last key is the set's number. */
    ga_identity identities[GA_MAX_FUNCTIONS];
    ga_constant constants[GA_MAX_CONSTANTS];
    ga_step steps[GA_MAX_STEPS];
} ga_plan;

/* Keys are hashed into this many parts, and a pass makes the groups of a run of them. 0 parts means all. */
#define GA_SHARE_PARTS 64

typedef struct {
    uint32_t first, parts;
} ga_share;

static inline double ga_share_of(ga_share share, double whole) {
    return share.parts ? whole * share.parts / GA_SHARE_PARTS : whole;
}

static inline int ga_frame_columns(const ga_plan *plan) {
    return plan->ncolumns + plan->rows.stores;
}

static inline bool ga_order_is_of_bytes(const ga_plan *plan, int order) {
    return plan->orders[order].ranking == GA_NONE && plan->row_kinds[plan->orders[order].column] == GA_TEXT;
}

static inline int ga_key_column(const ga_plan *plan, int key) {
    return plan->operands[plan->keys[key]];
}

#endif
