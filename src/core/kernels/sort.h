/* Sorts keys in a block's local memory. */
#ifndef GA_KERNELS_SORT_H
#define GA_KERNELS_SORT_H

#if GA_LANES == 1

#include <stdlib.h>

static int ga_compare_words(const void *a, const void *b) {
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

GA_INLINE void ga_block_sort(uint32_t thread, uint64_t *keys, uint32_t count) {
    qsort(keys, count, sizeof *keys, ga_compare_words);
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
