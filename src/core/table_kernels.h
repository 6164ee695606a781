/* The kernels that fill and search group tables, and their arguments. They are part of core/kernels.h. */
#ifndef GA_TABLE_KERNELS_H
#define GA_TABLE_KERNELS_H

#include "core/layout.h"

#define GA_TABLE_KERNELS(X)                                                                                  \
    X(group_local, ga_group_args, 768)                                                                       \
    X(group_direct, ga_group_args, 768)                                                                      \
    X(group_hash, ga_group_args, 768)                                                                        \
    X(group_narrow, ga_group_args, 768)                                                                      \
    X(group_slices, ga_slice_args, 384)                                                                      \
    X(group_any, ga_group_args, 768)                                                                         \
    X(survey, ga_reorder_args, 512)                                                                          \
    X(scatter, ga_reorder_args, 512)                                                                         \
    X(survey_any, ga_reorder_args, 512)                                                                      \
    X(scatter_any, ga_reorder_args, 512)                                                                     \
    X(sort_keys, ga_reorder_args, 256)                                                                       \
    X(enrol, ga_enrol_args, 768)                                                                             \
    X(enrol_any, ga_enrol_args, 768)                                                                         \
    X(locate_any, ga_locate_args, 256)                                                                       \
    X(fill_sieve, ga_sieve_args, 256)                                                                        \
    X(locate, ga_locate_args, 256)                                                                           \
    X(copy_groups, ga_move_args, 256)                                                                        \
    X(move_groups, ga_move_args, 256)

typedef enum {
    GA_GROUP_LOCAL,  /* the key is the slot, and each block has a local copy of the whole table */
    GA_GROUP_DIRECT, /* the key is the slot */
    GA_GROUP_HASH
} ga_group_method;

typedef struct {
    uint64_t next; /* run, or tile */
    uint64_t added, stopped;
} ga_progress;

/* A block's local table has `copies` slots for each group, so that lanes rarely meet. */
typedef struct {
    uint32_t slots, copies;
    uint32_t names, attempts; /* words of names, and how many of them a name may try */
    uint32_t hot_slots;       /* one for each thread, or none */
} ga_local_shape;

/* Rows that are filtered out go to spare slots after those, one per lane. Then come the hot slots. */
#define GA_SPARE_SLOTS 32

typedef struct {
    ga_frame frame;
    uint64_t *table;
    ga_progress *progress;

    /* By tile, or NULL if the table cannot fill. Else no tile is started once more than `room` groups are
     * added. */
    uint8_t *done;
    uint64_t room;
    bool resumes;

    /* Blocks take runs of tiles and flush after each; or lanes take tiles `in_order`; or each block has its
     * share. */
    const uint32_t *runs; /* the first tile of each, and the end */
    uint32_t nruns;
    bool in_order;

    ga_local_shape local;
    ga_group_method method;
    ga_layout layout;
} ga_group_args;

#define GA_CELL_BITS 18

typedef struct {
    uint64_t filled;         /* cells that a sampled key hashes to */
    uint64_t pairs, repeats; /* of neighbouring rows: those looked at, and those with one key */
} ga_survey;

typedef enum {
    GA_LOW_WORDS,
    GA_HIGH_WORDS,
    GA_TAGS
} ga_column_plane;

typedef struct {
    ga_column to; /* the plane, as the low words of a column */
    uint32_t column;
    ga_column_plane plane;
    uint32_t offset; /* among the bytes that are staged for each row. One of 0 starts a new batch. */
} ga_scattered_plane;

typedef struct {
    ga_group_args group; /* for the rows, which of them are done, and the keys */
    uint64_t stretch;    /* 0 for a hash table */
    uint32_t bits;       /* of a part's number, or of a key to sort by */
    bool narrow;         /* the keys are plain, and below 2^32 */

    ga_survey *survey;
    uint64_t *cells;
    uint32_t sample_mask;

    uint64_t *parts; /* the survey counts each one's rows here, and scatter has each one's next row */
    uint32_t
        piece_bits; /* the leading bits of a part's number that are its piece's, after an earlier scatter */
    const ga_scattered_plane *planes;
    uint32_t nplanes, staged_tiles;

    uint64_t *keys;
    uint32_t *rows;
} ga_reorder_args;

static inline size_t ga_scatter_local_bytes(size_t tiles, size_t parts, size_t staged_bytes) {
    return tiles * GA_TILE_ROWS * (staged_bytes + 2 * sizeof(uint32_t)) + (2 * parts + 2) * sizeof(uint32_t);
}

/* The key of a table that is built in slices has at most so many words. */
#define GA_SLICE_KEY_WORDS 2

/* A block takes a part of the rows, and holds its slice of the table in local memory. */
typedef struct {
    ga_frame frame; /* one piece */
    uint64_t *table;
    const uint64_t *ends;  /* of each part's rows */
    uint64_t stretch;      /* as in ga_reorder_args */
    uint32_t bits;         /* of a part's number */
    uint32_t most_slots;   /* of any slice */
    uint32_t most_rows;    /* a part with more is passed over */
    bool blank;            /* the table has yet to be cleared */
    int32_t *left;         /* lists the other rows whose search leads out of the slice, */
    ga_progress *progress; /* which `next` counts */
    ga_layout layout;
} ga_slice_args;

typedef struct {
    const ga_layout *old_layout;
    const uint64_t *old_table;
    uint64_t *table;
    ga_layout layout;
} ga_move_args;

typedef struct {
    uint64_t count, seen;
} ga_tally;

/*
 * Adds keys to a table that is used as a set. A key's first state word is one more than the position of the
 * row that added it, or if there are `firsts`, than its number.
 */
typedef struct {
    ga_group_args group;
    uint64_t *count; /* of keys, and so the next number */
    uint64_t before; /* the count before these rows */
    int32_t *firsts; /* the position of each new key's row, by its number less `before` */
    uint8_t *tags;   /* if wanted, by position: the last key's tag in a row that added its key, else NULL */
} ga_enrol_args;

typedef enum {
    GA_KEEP_ALL,
    GA_KEEP_FOUND,
    GA_KEEP_MISSING
} ga_keep;

/*
 * A bit for each key of a table with plain keys, or if there are too many possible ones, for its hash. It is
 * small enough to stay in a cache, and turns away most rows that have no match before they touch the table.
 */
typedef struct {
    uint64_t *words; /* NULL if there is none */
    uint32_t bits;
    bool hashed;
} ga_sieve;

typedef struct {
    const uint64_t *table;
    ga_sieve sieve;
    ga_layout layout;
} ga_sieve_args;

typedef enum {
    GA_FIND_NOTE, /* what enrol noted for the key */
    GA_FIND_SLOT,
    GA_ERASE /* finds the note and clears it. The key keeps its slot, and can be enrolled again. */
} ga_lookup;

/* Looks up each live row's key. Both outputs are by position, and cover whole tiles. */
typedef struct {
    ga_frame frame;
    const uint64_t *table;
    int32_t *found;  /* -1 for a key that is not there */
    uint8_t *live;   /* if wanted: the rows to `keep` */
    ga_tally *tally; /* counts those */
    ga_sieve sieve;
    ga_keep keep;
    ga_lookup action;
    ga_layout layout;
} ga_locate_args;

#endif
