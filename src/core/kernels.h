/*
 * The kernels and their arguments. Each is written once, in core/kernels/, against the primitives that
 * cuda/lanes.cuh and core/cpu_lanes.h both provide. All pointers are to device memory.
 */
#ifndef GA_KERNELS_H
#define GA_KERNELS_H

#include "core/search/probe.h"
#include "core/slabs.h"
#include "core/table_kernels.h"

/* Name, arguments and, on a GPU, threads per block. */
#define GA_KERNELS(X)                                                                                        \
    X(encode_text, ga_encode_args, 256)                                                                      \
    X(find_text, ga_find_text_args, 256)                                                                     \
    X(rehash_text, ga_dictionary_view, 256)                                                                  \
    X(translate_text, ga_translate_args, 256)                                                                \
    X(recode, ga_recode_args, 256)                                                                           \
    X(mark_share, ga_share_args, 256)                                                                        \
    X(measure, ga_measure_args, 256)                                                                         \
    X(pack, ga_frame, 256)                                                                                   \
    X(evaluate, ga_evaluate_args, 256)                                                                       \
    X(evaluate_integers, ga_integer_args, 256)                                                               \
    GA_TABLE_KERNELS(X)                                                                                      \
    X(list_live, ga_list_args, 256)                                                                          \
    X(gather, ga_gather_args, 256)                                                                           \
    X(copy_rows, ga_gather_args, 256)                                                                        \
    X(count_matches, ga_fan_args, 256)                                                                       \
    X(list_matches, ga_fan_args, 256)                                                                        \
    X(order_keys, ga_order_args, 256)                                                                        \
    X(find_runs, ga_order_args, 256)                                                                         \
    X(find_modes, ga_order_args, 256)                                                                        \
    X(list_sample, ga_sample_args, 256)                                                                      \
    X(place_windows, ga_bin_args, 256)                                                                       \
    X(count_bins, ga_bin_args, 1024)                                                                         \
    X(mark_shortlist, ga_bin_args, 256)                                                                      \
    X(pick, ga_pick_args, 256)                                                                               \
    X(find_extremes, ga_extreme_args, 256)                                                                   \
    X(pick_extremes, ga_extreme_args, 256)                                                                   \
    X(finalize, ga_finalize_args, 256)                                                                       \
    X(rank_bounds, ga_rank_args, 256)                                                                        \
    X(rank_histogram, ga_rank_args, 256)                                                                     \
    X(rank_split, ga_rank_args, 256)                                                                         \
    X(emit, ga_emit_args, 256)                                                                               \
    X(apply_slabs, ga_slab_args, GA_SLAB_THREADS)                                                            \
    X(list_keys, ga_key_list_args, 256)                                                                      \
    X(align, ga_search_args, 256)                                                                            \
    X(search, ga_search_args, 256)

typedef enum {
#define GA_KERNEL_ID(name, args, threads) GA_KERNEL_##name,
    GA_KERNELS(GA_KERNEL_ID)
#undef GA_KERNEL_ID
    GA_KERNEL_COUNT
} ga_kernel;

/* A hash set of texts. The host makes room beforehand for every row of a launch to be new. */
typedef struct {
    uint64_t *slots;   /* part of the hash, and where the entry is */
    uint64_t *entries; /* each a code, then a text */
    uint64_t *offsets; /* by code: where its text is in `entries` */
    uint64_t *used;    /* codes, words of `entries`, and words in the longest text */
    uint64_t nslots, ncodes;
} ga_dictionary_view;

/*
 * Replaces offsets by codes. Until then the column's `high` points to its batch's text, of `base` words.
 */
typedef struct {
    ga_frame frame;
    ga_dictionary_view dictionary;
    uint32_t column;
} ga_encode_args;

/* Sets each value's `low` to the code of the text at offset `high`, or to -1. */
typedef struct {
    ga_dictionary_view dictionary;
    const uint64_t *text;
    ga_value *values;
    uint32_t count;
} ga_find_text_args;

/* Sets codes[c], for each code of `from` that is at least `first`, to its text's code in `to`, or to -1. */
typedef struct {
    ga_dictionary_view from, to;
    int32_t *codes;
    uint32_t first;
    bool insert;
} ga_translate_args;

/* Writes codes[c] for each code c in a column, by position. */
typedef struct {
    ga_frame frame;
    const int32_t *codes;
    int32_t *recoded;
    uint32_t column;
} ga_recode_args;

/* Folds one key into each live row's hash. For the last key, `live` gets the rows that are in the share. */
typedef struct {
    ga_frame frame;
    ga_dictionary_view dictionary;
    uint32_t *hashes; /* by position */
    uint8_t *live;
    ga_share share;
    uint8_t column, kind;
    bool in_batches; /* text is still as in ga_encode_args */
} ga_share_args;

#define GA_UNMEASURED GA_KINDS

typedef struct {
    ga_frame frame;
    ga_stats *stats; /* [piece][column] */
    uint8_t kinds[GA_MAX_FRAME_COLUMNS];
} ga_measure_args;

typedef struct {
    ga_frame frame;
    const ga_step *steps;
    const ga_constant *constants;
    const ga_value *values;
    uint8_t *live;  /* for the rows that are left, if it filters. It may be the frame's own. */
    uint64_t *seen; /* errors in rows that count */
    uint32_t nsteps;
} ga_evaluate_args;

/* Steps that work on one current value. */
typedef enum {
    GA_INTEGER_LOAD,     /* from `column` */
    GA_INTEGER_PUSH,     /* onto the stack */
    GA_INTEGER_SCALE,    /* times `factor`, plus `offset` */
    GA_INTEGER_ADD,      /* `column` times `factor` */
    GA_INTEGER_MULTIPLY, /* by `column` */
    GA_INTEGER_TEST, /* whether it is from `offset` to `factor` more than that; the opposite if `column` */
    GA_INTEGER_FILTER,
    GA_INTEGER_STORE,      /* into `column` */
    GA_INTEGER_MASK,       /* becomes `offset` where `column` is NULL */
    GA_INTEGER_STORE_TAGS, /* of `column` */
    GA_INTEGER_TIME_FLOOR, /* to the unit `factor`, with `column` periods from number `offset` of the values
                            */
    GA_INTEGER_TO_FLOAT,

    /* On the bits of floats. `factor` is XORed into the operand, to negate it. */
    GA_INTEGER_FLOAT_ADD,
    GA_INTEGER_FLOAT_MULTIPLY,
    GA_INTEGER_FLOAT_DIVIDE,
    GA_INTEGER_FLOAT_LOST /* by rounding the product */
} ga_integer_op;

/* As the column of an operand: the top of the stack, or `offset`. */
#define GA_INTEGER_POP UINT16_MAX
#define GA_INTEGER_CONSTANT (UINT16_MAX - 1)
#define GA_INTEGER_DEPTH 4
#define GA_INTEGER_STEPS 128

typedef struct {
    int64_t factor, offset;
    uint16_t op, column;
} ga_integer_step;

typedef struct {
    ga_frame frame;
    const ga_value *values; /* these two are as in ga_evaluate_args */
    uint8_t *live;
    uint32_t nsteps;
    ga_integer_step steps[GA_INTEGER_STEPS];
} ga_integer_args;

/* Lists the positions of the live rows. */
typedef struct {
    ga_frame frame;
    int32_t *positions;
    uint64_t *count;
} ga_list_args;

typedef struct {
    ga_column to;
    uint32_t from;
} ga_gather_column;

/*
 * Row i gets the values at positions[i] of a frame that has rows, or NULLs if that is negative. copy_rows
 * leaves every row at its own position.
 */
typedef struct {
    ga_frame frame;
    const int32_t *positions;
    const ga_gather_column *columns;
    uint32_t ncolumns, count;
} ga_gather_args;

typedef struct {
    uint32_t first, end;
} ga_run;

/*
 * For a join with duplicate keys. count_matches sets `sums` to the rows that each position makes. Once those
 * are running sums, list_matches gives both sides of `count` of these rows, from the `first`.
 */
typedef struct {
    const int32_t *found; /* these three are as locate left them */
    const uint8_t *live;
    uint32_t npositions;
    const ga_run *runs; /* of `members`, by what was found */
    const uint32_t *members;
    uint64_t *sums;
    uint64_t first;
    uint32_t count;
    int32_t *positions, *matches;
} ga_fan_args;

/*
 * For sorting rows by group and value. A key is the row's group above `shift` bits of its value's rank. Rows
 * with NULL are in group `ngroups`.
 */
typedef struct {
    ga_column column;
    const int32_t *groups; /* NULL to leave the group out of the key */
    uint64_t *keys;
    uint32_t *rows;
    ga_run *runs;      /* of sorted rows, by group */
    uint64_t *modes;   /* by group: how often its commonest value occurs, above the complement of where */
    uint64_t least;    /* the value of rank 0, as ga_value_order gives it */
    double to_integer; /* unless 0, each float times this is an integer, which stands in for it */
    uint32_t count, ngroups;
    uint8_t rank_bits, shift, kind;
    bool reversed, numbers_rows;
    bool by_nulls; /* the key is only whether the value is NULL, or if `reversed`, is not */
} ga_order_args;

/* The columns of rows that are being put in order. */
typedef enum {
    GA_ORDERED_VALUES,
    GA_ORDERED_RANKS, /* the values again, unless the backend has ranked them */
    GA_ORDERED_GROUPS
} ga_ordered_column;

typedef struct {
    ga_frame frame;
    int32_t *positions;
    uint32_t count, stride;
} ga_sample_args;

/* A group's first bin has the values below `low`, and its last those past the others, each 1 / scale wide. */
typedef struct __attribute__((aligned(16))) {
    double low;
    float scale;
    uint32_t first_bin;
} ga_window;

/* For service/shortlist.h. Each of `ngroups` groups has `group_bins` bins, and bin `nbins` has the NULLs. */
typedef struct {
    ga_frame frame;
    ga_order_args sample;
    ga_column slots;       /* of the groups */
    const int32_t *groups; /* by position: a slot */
    ga_window *windows;    /* by slot */
    int32_t *bins;         /* by position */
    uint64_t *totals;      /* after a zero, each bin's rows, and later their running sums */
    uint8_t *wanted;       /* by bin */
    uint8_t *live;         /* by position: whether its bin is wanted */
    double least_fraction, greatest_fraction;
    uint32_t ngroups, group_bins, nbins, local_bins;
} ga_bin_args;

/*
 * Each row of `to` holds a group's slot, and gets that group's result. If there are `totals`, the runs are
 * those of bins. With `wanted`, it only marks the bins that it would read.
 */
typedef struct {
    ga_column from, to;
    const uint32_t *rows;
    const ga_run *runs;
    const uint64_t *modes, *totals;
    uint8_t *wanted;
    double fraction; /* negative for NULL */
    uint32_t count, group_bins;
    ga_result result;
} ga_pick_args;

/*
 * find_extremes offers each row's text to its group, or with `samples` one row's in each tile. pick_extremes
 * then replaces the slot in each of `count` rows of `to` by the code of that group's text.
 */
typedef struct {
    ga_frame frame;
    const int32_t *groups;             /* by position: a slot */
    const uint64_t *entries, *offsets; /* of the dictionary */
    uint64_t *best;                    /* by slot: where a text is in `entries`, or 0 */
    ga_column to;
    uint32_t column, count;
    bool greatest, samples;
} ga_extreme_args;

/*
 * Writes a row for each group, or only counts them if nresults is 0. If some are `chosen`, it takes only
 * those rows of `slots`.
 */
typedef struct {
    const ga_layout *layout;
    const uint64_t *table;
    const ga_column *columns;
    ga_tally *tally;
    const uint32_t *chosen, *slots;
    uint32_t nchosen, nresults;
    ga_result results[GA_MAX_RESULTS];
} ga_finalize_args;

#define GA_RANK_BINS 2048

typedef enum {
    GA_RANK_NOTHING, /* every row ties */
    GA_RANK_NULLS,
    GA_RANK_VALUE,
    GA_RANK_TEXT,       /* eight of its bytes, from `text_from` */
    GA_RANK_APPROXIMATE /* a numeric, as a float */
} ga_rank_by;

typedef struct {
    uint64_t below, above; /* the complement of the least rank, and the greatest */
    uint64_t nkept, ntied;
    uint64_t bins[GA_RANK_BINS];
} ga_rank_state;

/* One step of selecting the first rows. A row's rank is an integer that sorts as its key does. */
typedef struct {
    ga_column column;
    const uint32_t *rows; /* NULL for all that are live */
    const uint8_t *live;
    ga_rank_state *state;
    const uint64_t *entries, *offsets; /* of the dictionary, for text */
    uint32_t text_from;
    uint32_t count;
    uint8_t by, kind, reversed;
    uint8_t shift;  /* rank_histogram: the bin is (rank - first) >> shift */
    uint64_t first; /* rank_split: ranks in [first, last] tie; the rest are kept up to `keep_to` */
    uint64_t last, keep_to;
    uint32_t *kept, *tied;
} ga_rank_args;

typedef struct {
    ga_column from, to;
    const uint64_t *entries, *offsets; /* of the dictionary, for text */
    int64_t copied_to;                 /* where in the batch's text all of `entries` is already, or -1 */
} ga_emit_column;

/* Copies rows into a batch. *text_used may end up past text_words, and then the batch is incomplete. */
typedef struct {
    const ga_emit_column *columns;
    const uint32_t *rows; /* NULL for all */
    uint64_t *text, *text_used;
    uint64_t text_words;
    uint32_t ncolumns, first, count;
} ga_emit_args;

#endif
