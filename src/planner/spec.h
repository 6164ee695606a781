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

typedef struct {
    uint8 form;
    bool is_array;
    int32 padded_length; /* for comparing with char(n): n, else -1 */
} GaConstantSpec;

#define GA_UNPADDED UINT8_MAX

/*
 * A column of GpuAgg's scan tuple. A bpchar key of no fixed length is grouped without its trailing blanks,
 * and another result holds the most bytes that it had with them.
 */
typedef struct {
    uint8 form, result, padded_length;
} GaOutputSpec;

/*
 * For GpuAgg. Its custom_scan_tlist is the keys, then the aggregates. Its custom_exprs are the constants,
 * then LIMIT and OFFSET if there are sort keys, then for EXPLAIN the HAVING conditions that run on the
 * device.
 */
typedef struct {
    ga_plan plan;
    GaConstantSpec constants[GA_MAX_CONSTANTS];
    int noutputs;
    GaOutputSpec outputs[GA_MAX_RESULTS];
    double expected_rows, expected_groups;
    int device; /* as far as the planner knows */
    bool load_only;
} GaAggSpec;

/* The items of GpuAgg's custom_private. */
enum {
    GA_PRIVATE_SPEC,
    GA_PRIVATE_FUNCTIONS /* that the device stands in for, and that the user must be allowed to run */
};

/* The items of its custom_plans. */
enum {
    GA_CHILD_FEED, /* GpuFeed, perhaps under a Gather */
    GA_CHILD_FALLBACK
};

Const *ga_wrap_spec(const void *spec, size_t bytes);

/* Returns an aligned copy. */
void *ga_unwrap_spec(const Const *wrapped);

#endif
