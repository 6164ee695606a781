/* The primitives that kernels are written against, for CPU threads: one lane, and one thread to a block. */
#ifndef GA_CPU_LANES_H
#define GA_CPU_LANES_H

#include <sched.h>

#include "core/column.h"

#define GA_LANES 1
#define GA_BLOCK_THREADS 1
#define GA_PREFETCHES true
#define GA_READS_PAST_END false

#define GA_UNROLLED _Pragma("GCC unroll 16")
#define GA_UNROLLED_BY_FOUR

/* Loops over a lane's rows. The second form is for bodies too large to unroll. */
#define GA_EACH_ROW(i, count) for (int i = 0, i##_end = (count); i < i##_end; i++)
#define GA_EACH_STEP_ROW GA_EACH_ROW

/*
 * For work on a large table, which is done with one row's slot before it starts on the next. If a GPU's lanes
 * each fetched eight slots at once, most would have left the cache before they were used again.
 */
#define GA_EACH_ROW_IN_TURN GA_EACH_ROW

/* How such a loop reaches a lane's arrays. On a GPU, a lane that has no row may give -1. */
#define ga_row_of(values, i) ((values)[i])
#define ga_set_row(values, i, value) ((values)[i] = (value))

/* Some of a lane's rows. A processor does better with a list than with a test that it cannot predict. */
typedef struct {
    int count, taken;
    uint8_t rows[GA_TILE_ROWS + 1];
} ga_subset;

/* Each flag is 0 or 1. */
GA_INLINE void ga_choose_rows(ga_subset *subset, const uint8_t *flags, int count) {
    int chosen = 0;
    for (int i = 0; i < count; i++) {
        subset->rows[chosen] = (uint8_t)i;
        chosen += flags[i];
    }
    subset->rows[chosen] = 0;
    subset->count = chosen;
    subset->taken = 0;
}

/* Each in turn, and then -1. */
GA_INLINE int ga_take_chosen_row(ga_subset *subset) {
    return subset->taken < subset->count ? subset->rows[subset->taken++] : -1;
}

#define GA_EACH_CHOSEN_ROW(i, subset)                                                                        \
    for (int i##_place = 0, i = (subset)->rows[0]; i##_place < (subset)->count;                              \
         i = (subset)->rows[++i##_place])

#define GA_TILES_PER_TAKE 16

typedef struct {
    uint32_t lane, thread; /* always 0 */
    uint64_t *local;
    uint32_t next, end;
    uint32_t *taken; /* shared by the threads of a launch */
} ga_worker;

GA_INLINE bool ga_next_tile(ga_worker *worker, uint32_t ntiles, uint32_t *number) {
    if (worker->next == worker->end) {
        worker->next = __atomic_fetch_add(worker->taken, GA_TILES_PER_TAKE, __ATOMIC_RELAXED);
        worker->end = worker->next + GA_TILES_PER_TAKE;
    }
    *number = worker->next++;
    return *number < ntiles;
}

/* For work that a whole block does together. */
GA_INLINE bool ga_next_item(ga_worker *worker, uint32_t nitems, uint32_t *number) {
    *number = __atomic_fetch_add(worker->taken, 1, __ATOMIC_RELAXED);
    return *number < nitems;
}

GA_INLINE void ga_block_sync(void) {
}

/* The same, and returns whether any of the block's threads gave true. */
GA_INLINE bool ga_block_any(bool flag) {
    return flag;
}

/* Tells the compiler that this is not local memory. */
GA_INLINE void *ga_in_global_memory(void *address) {
    return address;
}

GA_INLINE void ga_pause(void) {
    sched_yield();
}

GA_INLINE void ga_prefetch(const void *address) {
    __builtin_prefetch(address);
}

/* Starts fetching a few hundred bytes for all the lanes. One lane alone reads them at once anyway. */
GA_INLINE void ga_lanes_will_read(const void *address, uint32_t bytes) {
}

/* Starts fetching the tile in which this lane has `row`. A processor does that by itself. */
GA_INLINE void ga_prefetch_tile(const ga_worker *worker, const ga_column *columns, uint64_t wanted,
                                uint32_t row, uint32_t rows) {
}

/* Among the lanes of a tile. */

/* Waits for lanes that have been round a loop more often, so that all go on together. */
GA_INLINE void ga_lanes_join(void) {
}

GA_INLINE uint64_t ga_lanes_first(uint64_t value) {
    return value;
}

GA_INLINE uint64_t ga_lanes_from(uint64_t value, uint32_t lane) {
    return value;
}

#define ga_lanes_max ga_lanes_first
#define ga_lanes_or ga_lanes_first

GA_INLINE bool ga_lanes_any(bool flag) {
    return flag;
}

GA_INLINE uint32_t ga_lanes_sum(uint32_t value) {
    return value;
}

GA_INLINE uint32_t ga_lanes_sum_before(const ga_worker *worker, uint32_t value) {
    return 0;
}

/* Gives consecutive places from *next to the lanes that want one. */
GA_INLINE uint64_t ga_lanes_place(const ga_worker *worker, uint64_t *next, bool wanted) {
    uint64_t place = *next;
    *next += wanted;
    return place;
}

/* Among a team of neighbouring lanes: a bit for each one's flag. */
#define GA_TEAM 1

GA_INLINE uint32_t ga_team_votes(const ga_worker *worker, bool flag) {
    return flag;
}

/* There must be one. */
#define ga_first_vote(votes) ((uint32_t)__builtin_ctz(votes))

/* Among all threads. */

GA_INLINE uint64_t ga_load_relaxed(const uint64_t *word) {
    return __atomic_load_n(word, __ATOMIC_RELAXED);
}

/* For a word that changes only once, from zero. It may give zero after the change. */
#define ga_load_cached ga_load_relaxed

/* Sets a word of a large table that has just been read. */
GA_INLINE void ga_overwrite(uint64_t *word, uint64_t value) {
    __atomic_store_n(word, value, __ATOMIC_RELAXED);
}

GA_INLINE uint64_t ga_load_acquire(const uint64_t *word) {
    return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

GA_INLINE void ga_store_release(uint64_t *word, uint64_t value) {
    __atomic_store_n(word, value, __ATOMIC_RELEASE);
}

/* The same two, for words that may be in a local table. */
#define ga_read_lock_word ga_load_acquire
#define ga_write_lock_word ga_store_release

/* Returns what the word held, and acquires. */
GA_INLINE uint64_t ga_compare_swap(uint64_t *word, uint64_t expected, uint64_t value) {
    __atomic_compare_exchange_n(word, &expected, value, false, __ATOMIC_ACQUIRE, __ATOMIC_ACQUIRE);
    return expected;
}

/* The same, but returns whether it swapped, and orders nothing. */
GA_INLINE bool ga_swap_if(uint64_t *word, uint64_t expected, uint64_t value) {
    return __atomic_compare_exchange_n(word, &expected, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}

/* Reads words that others may be changing: an even number, from an even place, wrapping round in a line
 * of 16. */
GA_INLINE void ga_read_words(const uint64_t *from, uint32_t count, uint64_t *words) {
    const uint32_t place = (uintptr_t)from / sizeof *from % 16;
    for (uint32_t i = 0; i < count; i++)
        words[i] = ga_load_acquire(from - place + (place + i) % 16);
}

/* The same for all the lanes, which share the work. Each needs count + 2 words of local memory, and may give
 * NULL. */
GA_INLINE void ga_lanes_read_words(const ga_worker *worker, const uint64_t *from, uint32_t count,
                                   uint64_t *words) {
    if (from)
        ga_read_words(from, count, words);
}

/* Sets a word that is zero, and returns what it held. It orders nothing else. */
GA_INLINE uint64_t ga_claim_word(uint64_t *word, uint64_t value) {
    const uint64_t found = ga_load_relaxed(word);
    return found ? found : ga_compare_swap(word, 0, value);
}

GA_INLINE uint64_t ga_fetch_add(uint64_t *word, uint64_t amount) {
    return __atomic_fetch_add(word, amount, __ATOMIC_RELAXED);
}

#define ga_atomic_add (void)ga_fetch_add

GA_INLINE void ga_atomic_or(uint64_t *word, uint64_t flags) {
    __atomic_fetch_or(word, flags, __ATOMIC_RELAXED);
}

GA_INLINE void ga_atomic_xor(uint64_t *word, uint64_t flags) {
    __atomic_fetch_xor(word, flags, __ATOMIC_RELAXED);
}

GA_INLINE void ga_atomic_max(uint64_t *word, uint64_t value) {
    uint64_t found = ga_load_relaxed(word);
    while (found < value &&
           !__atomic_compare_exchange_n(word, &found, value, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
    }
}

/* In local memory. A plane of `size` sums may be stored in any way, so it is read back with ga_local_sum. */

GA_INLINE void ga_local_add(uint64_t *plane, uint32_t size, uint32_t at, int64_t amount) {
    plane[at] += (uint64_t)amount;
}

GA_INLINE void ga_local_set_sum(uint64_t *plane, uint32_t size, uint32_t at, uint64_t sum) {
    plane[at] = sum;
}

/* Adds one, to a sum that stays below 2^32. */
GA_INLINE void ga_local_count(uint64_t *plane, uint32_t at) {
    plane[at]++;
}

GA_INLINE uint64_t ga_local_sum(const uint64_t *plane, uint32_t size, uint32_t at) {
    return plane[at];
}

/* Adds one to a counter of 8 or 32 bits, which must not overflow. Unless `wanted`, `at` can be anything. */
GA_INLINE void ga_local_increment(uint64_t *counters, uint32_t at, uint32_t bits, bool wanted) {
    if (!wanted)
        return;
    if (bits == 8)
        ((uint8_t *)counters)[at]++;
    else
        ((uint32_t *)counters)[at]++;
}

/* Adds to a word, and returns what it held. */
GA_INLINE uint32_t ga_local_reserve(uint32_t *next, uint32_t count) {
    return (*next += count) - count;
}

#define ga_local_take(next) ga_local_reserve(next, 1)

GA_INLINE void ga_local_max(uint64_t *word, uint64_t value) {
    *word = GA_MAX(*word, value);
}

/* For a word that others may be claiming. */
GA_INLINE uint64_t ga_local_read(const uint64_t *word) {
    return *word;
}

/* Sets the word if it holds `expected`, and returns what it held. */
GA_INLINE uint64_t ga_local_swap(uint64_t *word, uint64_t expected, uint64_t value) {
    const uint64_t found = *word;
    *word = found == expected ? value : found;
    return found;
}

#endif
