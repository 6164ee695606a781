/* What the planner hands to the executor, beside expressions: plain structs, each kept in a bytea. */
#ifndef GA_SPEC_H
#define GA_SPEC_H

#include "extension/types.h"

#include "nodes/makefuncs.h"

#include "core/protocol.h"

/* For GpuFeed. Each column is a column of the table, or of the child plan. */
typedef struct {
    int ncolumns;
    struct {
        AttrNumber attnum;
        uint8 form;
    } columns[GA_MAX_COLUMNS];
} GaFeedSpec;

/*
 * What the service can ask a backend to run. The expression reads its inputs as PARAM_SUBLINK parameters,
 * which pass through the planner untouched. With a sort operator, it ranks its one input instead.
 *
 * Or it sifts: given a value and then its group's keys, it answers NULL if this process has already been
 * given a value in that group that the operator does not put later.
 */
typedef struct {
    uint8 ninputs, inputs[GA_MAX_INPUTS], form;
    bool sifts;
    Oid sort_operator, collation;
} GaFunctionSpec;

/* The items of GpuFeed's custom_private. Its custom_exprs are the functions, then for EXPLAIN the filters. */
enum {
    GA_FEED_SPEC,
    GA_FEED_FUNCTIONS /* a list of GaFunctionSpec */
};

typedef enum {
    GA_CONSTANT_VALUE,
    GA_CONSTANT_LIST,
    GA_CONSTANT_ZONE,  /* the periods of ga_time_floor, from a time zone's name; NULL for the session's */
    GA_CONSTANT_OFFSET /* the same, from one offset in microseconds */
} GaConstantRole;

typedef struct {
    uint8 form, role;
    int32 padded_length; /* for comparing with char(n): n, else -1 */
} GaConstantSpec;

typedef struct {
    ga_plan plan;
    GaConstantSpec constants[GA_MAX_CONSTANTS];
    double expected_rows, expected_groups;
    int helpers; /* workers that its functions are worth, if the service remembers no answers */
} GaJobSpec;

/* How an output is made from its arguments, which are results unless it says otherwise. */
typedef enum {
    GA_FINISH_NONE,
    GA_FINISH_PADDED, /* a bpchar key without its trailing blanks, and the most bytes that it had with them */
    GA_FINISH_GROUPING, /* the set's number, then the numbers of keys */
    GA_FINISH_VARIANCE, /* of integers or numerics: count, sum and sum of squares */
    GA_FINISH_MOMENTS,  /* the state that the final function `oid` takes; GA_NONE for what it does not read */
    GA_FINISH_INTERVAL, /* the sum of each ga_interval_part, and for a mean, the count */
    GA_FINISH_BETWEEN   /* two intervals, and the share of the second */
} GaFinish;

/* In GaOutputSpec.flags. */
enum {
    GA_OF_SAMPLE = 1,
    GA_SQUARE_ROOT = 2,
    GA_ENDS_AT_NULL = 4 /* for an array */
};

/* A column of GpuAgg's scan tuple. An array of type `oid` has `count` arguments for each of its elements. */
typedef struct {
    uint8 form, finish, flags;
    uint8 count, nelements;
    uint16 first;
    Oid oid;
} GaOutputSpec;

#define GA_MAX_ARGUMENTS 1024

/*
 * For GpuAgg. Its custom_scan_tlist is the keys, then the aggregates and GROUPING calls. Its custom_exprs are
 * each job's constants, then LIMIT and OFFSET if the device applies them, then for EXPLAIN the HAVING
 * conditions that run on the device.
 */
typedef struct {
    int nkeys, noutputs, narguments;
    GaOutputSpec outputs[GA_MAX_RESULTS];
    uint8 arguments[GA_MAX_ARGUMENTS];
    int device; /* as far as the planner knows */
    bool load_only;
} GaAggSpec;

/* The result that an output is, or GA_NONE if it needs more work. */
static inline int ga_plain_result(const GaAggSpec *spec, int output) {
    const GaOutputSpec *made = &spec->outputs[output];
    return made->finish == GA_FINISH_NONE && made->nelements == 0 ? spec->arguments[made->first] : GA_NONE;
}

/* The first output that is just that result, or `noutputs`. */
static inline int ga_output_of_result(const GaAggSpec *spec, int result) {
    int output = 0;
    while (output < spec->noutputs && ga_plain_result(spec, output) != result)
        output++;
    return output;
}

/*
 * The items of GpuAgg's custom_private. Its custom_plans are the feeder of each job, and then the fallback. A
 * feeder is a GpuFeed, or an Append of one for each partition, perhaps under a Gather.
 */
enum {
    GA_PRIVATE_SPEC,
    GA_PRIVATE_JOBS,      /* a list of GaJobSpec */
    GA_PRIVATE_FUNCTIONS, /* that the device stands in for, and that the user must be allowed to run */
    GA_PRIVATE_JOINS      /* strings, for EXPLAIN */
};

Const *ga_wrap_spec(const void *spec, size_t bytes);

/* Returns an aligned copy. */
void *ga_unwrap_spec(const Const *wrapped);

#endif
