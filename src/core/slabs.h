/*
 * A slab hash: a map from 32-bit keys, other than 0, to 32-bit values. A bucket is a chain of slabs, and a
 * slab is one cache line, of 15 pairs and a link. Pairs never move, so a search needs no lock while the table
 * changes.
 */
#ifndef GA_CORE_SLABS_H
#define GA_CORE_SLABS_H

#include "core/base.h"

#define GA_SLAB_WORDS 16
#define GA_SLAB_PAIRS (GA_SLAB_WORDS - 1)
#define GA_SLAB_BYTES (GA_SLAB_WORDS * sizeof(uint64_t))

/* All that a search needs. */
typedef struct {
    uint64_t *buckets; /* the first slab of each; NULL if there is no table */
    uint32_t nbuckets;
} ga_slab_view;

typedef enum {
    GA_SLAB_FIND,
    GA_SLAB_DELETE,
    GA_SLAB_INSERT, /* replaces any value that the key has */
    GA_SLAB_MERGE   /* the same, but sets the value's bits in it */
} ga_slab_action;

#define GA_SLAB_ABSENT UINT32_MAX

/* Each takes effect at one instant, in any order. The arrays are in device memory. */
typedef struct {
    const uint32_t *keys;
    const uint32_t *values; /* NULL if nothing is added */
    const uint8_t *actions; /* NULL if all are `action` */
    uint32_t *found;        /* if wanted: the value that each key had, or GA_SLAB_ABSENT */
    uint32_t count, action;
} ga_slab_batch;

typedef struct {
    uint64_t taken;   /* of the spare slabs, which it can pass */
    uint64_t waiting; /* operations that are not done, for want of one */
} ga_slab_counters;

typedef struct {
    ga_slab_batch batch;
    ga_slab_view table;
    uint64_t *spare; /* zeroed slabs */
    ga_slab_counters *counters;
    uint32_t
        *stops; /* if anything is added: for each lane of each tile, its first operation that is not done */
    uint32_t nspare;
    uint32_t epoch; /* of this batch; never 0 */
    bool resumes;   /* from the stops */
} ga_slab_args;

#define GA_SLAB_THREADS 128

/* The words of a slab that a batch reads at a time. A GPU's memory delivers no less, and most walks need no
 * more. */
#define GA_SLAB_STEP (GA_SLAB_WORDS / 2)

/* With this much padding, the lanes' copies of their slabs start in different banks. */
#define GA_SLAB_LOCAL_BYTES (GA_SLAB_THREADS * (GA_SLAB_STEP + 2) * sizeof(uint64_t))

/* Different tokens can have the same. */
GA_INLINE uint32_t ga_token_key(uint64_t token) {
    return (uint32_t)(ga_hash_word(0, token) >> 32) | 1;
}

#endif
