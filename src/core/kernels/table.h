/* Updates state words, in a group table or in a block's local table. */
#ifndef GA_KERNELS_TABLE_H
#define GA_KERNELS_TABLE_H

#include "core/kernels/probe.h"
#include "core/state.h"

#define GA_BUSY GA_SIGN

/* Raises a two-word maximum. The top bit of the high word is its lock. */
GA_OUTLINE void ga_raise_pair(uint64_t *low, uint64_t *high, uint64_t new_low, uint64_t new_high) {
    for (;; ga_pause()) {
        uint64_t found = ga_read_lock_word(high);
        if ((found & ~GA_BUSY) > new_high)
            return;
        if (found & GA_BUSY)
            continue;
        if (found == new_high && ga_read_lock_word(low) >= new_low)
            return;
        if (ga_compare_swap(high, found, found | GA_BUSY) != found)
            continue;
        if (found < new_high || ga_read_lock_word(low) < new_low)
            ga_write_lock_word(low, new_low);
        ga_write_lock_word(high, new_high);
        return;
    }
}

/* Where a block's rows are summed. The local table holds a plane of `planes_apart` entries per state word. */
typedef struct {
    uint64_t *global; /* the state words of slot 0 */
    uint32_t slot_words;
    uint64_t *planes;
    uint32_t planes_apart;
    uint32_t first_word; /* that has a plane */
    uint32_t spare;      /* the first spare local slot */
    bool only_local;     /* a constant, so that the other case is compiled out */
} ga_tables;

/* A row's target is a slot of the local table, or this bit and a slot of the global one. */
#define GA_GLOBAL 0x80000000u

GA_INLINE bool ga_is_global(const ga_tables *tables, uint32_t target) {
    return !tables->only_local && (target & GA_GLOBAL);
}

GA_INLINE bool ga_is_spare(const ga_tables *tables, uint32_t target) {
    return target - tables->spare < GA_SPARE_SLOTS;
}

GA_INLINE uint64_t *ga_global_word(const ga_tables *tables, uint32_t target, uint32_t word) {
    return tables->global + (size_t)(target & ~GA_GLOBAL) * tables->slot_words + word;
}

GA_INLINE uint64_t *ga_plane(const ga_tables *tables, uint32_t word) {
    return tables->planes + (uint32_t)((word - tables->first_word) * tables->planes_apart);
}

GA_INLINE void ga_add(const ga_tables *tables, uint32_t target, uint32_t word, int64_t amount) {
    if (!ga_is_global(tables, target))
        ga_local_add(ga_plane(tables, word), tables->planes_apart, target, amount);
    else if (amount)
        ga_atomic_add(ga_global_word(tables, target, word), (uint64_t)amount);
}

GA_INLINE void ga_count(const ga_tables *tables, uint32_t target, uint32_t word) {
    if (ga_is_global(tables, target))
        ga_atomic_add(ga_global_word(tables, target, word), 1);
    else
        ga_local_count(ga_plane(tables, word), target);
}

GA_INLINE void ga_raise(const ga_tables *tables, uint32_t target, uint32_t word, uint64_t value) {
    if (ga_is_global(tables, target))
        ga_atomic_max(ga_global_word(tables, target, word), value);
    else
        ga_local_max(ga_plane(tables, word) + target, value);
}

GA_INLINE uint64_t *ga_target_word(const ga_tables *tables, uint32_t target, uint32_t word) {
    return ga_is_global(tables, target) ? ga_global_word(tables, target, word)
                                        : ga_plane(tables, word) + target;
}

GA_INLINE void ga_raise_wide(const ga_tables *tables, uint32_t target, uint32_t word, ga_u128 value) {
    uint64_t *low = ga_target_word(tables, target, word);
    ga_raise_pair(low, low + (ga_is_global(tables, target) ? 1 : tables->planes_apart), (uint64_t)value,
                  (uint64_t)(value >> 64));
}

GA_INLINE void ga_merge_bits(uint64_t *word, uint64_t bits, bool odd) {
    if (odd)
        ga_atomic_xor(word, bits);
    else
        ga_atomic_or(word, bits);
}

#endif
