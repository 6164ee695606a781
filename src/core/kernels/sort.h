/* Sorts keys in a block's local memory. */
#ifndef GA_KERNELS_SORT_H
#define GA_KERNELS_SORT_H

#if GA_LANES == 1

#include <stdlib.h>

static int ga_compare_words(const void *a, const void *b) {
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

/* Returns where the pivot has gone. No branch depends on a key, which makes this several times as fast as
 * qsort. */
static inline uint32_t ga_partition_words(uint64_t *keys, uint32_t count) {
    const uint32_t a = count / 4, b = count / 2, c = a + b, last = count - 1;
    const uint32_t middle = (keys[a] < keys[b]) == (keys[b] < keys[c])   ? b
                            : (keys[a] < keys[b]) == (keys[a] < keys[c]) ? c
                                                                         : a;
    const uint64_t pivot = keys[middle];
    uint32_t below = 0;
    keys[middle] = keys[last];
    for (uint32_t i = 0; i < last; i++) {
        const uint64_t key = keys[i];
        keys[i] = keys[below];
        keys[below] = key;
        below += key < pivot;
    }
    keys[last] = keys[below];
    keys[below] = pivot;
    return below;
}

/* After too many uneven cuts, the rest is left to qsort. */
static inline void ga_quicksort(uint64_t *keys, uint32_t count,
                                int cuts_left) { /* NOLINT(misc-no-recursion) */
    for (; count > 1 && cuts_left > 0; cuts_left--) {
        const uint32_t below = ga_partition_words(keys, count);
        ga_quicksort(keys + below + 1, count - below - 1, cuts_left - 1);
        count = below;
    }
    if (count > 1)
        qsort(keys, count, sizeof *keys, ga_compare_words);
}

GA_INLINE void ga_block_sort(uint32_t thread, uint64_t *keys, uint32_t count) {
    ga_quicksort(keys, count, 2 * ga_bit_length(count));
}

#else

/*
 * CUB's block sorts need the count at compile time. In this form of the bitonic network every pair is put in
 * ascending order, so pairs that reach past the end can be left out.
 */
GA_OUTLINE void ga_block_sort(uint32_t thread, uint64_t *keys, uint32_t count) {
    for (uint32_t run = 1; run < count; run *= 2) {
        for (uint32_t gap = run; gap > 0; gap /= 2) {
            for (uint32_t pair = thread; pair < count; pair += GA_BLOCK_THREADS) {
                const uint32_t low = 2 * pair - (pair & (gap - 1));
                const uint32_t high = gap == run ? low ^ (2 * run - 1) : low + gap;
                if (high < count && keys[high] < keys[low]) {
                    const uint64_t least = keys[high];
                    keys[high] = keys[low];
                    keys[low] = least;
                }
            }
            ga_block_sync();
        }
    }
}

#endif

#endif
