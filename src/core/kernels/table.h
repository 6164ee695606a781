/* Finding a key's slot in a group table, and updating state words in it or in a local table. */
#ifndef GA_KERNELS_TABLE_H
#define GA_KERNELS_TABLE_H

#include "core/kernels/tile.h"
#include "core/state.h"

/* A slot's first word is the key's plus one, so that zero is empty. This bit is set while the rest is
 * written. */
#define GA_BUSY GA_SIGN

/* Linear probing for a key of one word. The table always has a free slot. */
GA_INLINE uint32_t ga_claim_word(const ga_layout *layout, uint64_t *table, uint32_t at, uint64_t key,
                                 uint32_t *added) {
    const uint32_t slot_words = ga_slot_words(layout), slots = layout->slots;
    for (;; at = at + 1 < slots ? at + 1 : 0) {
        uint64_t *slot = table + (size_t)at * slot_words, found = ga_load_set_once(slot);
        if (found == 0 && (found = ga_compare_swap(slot, 0, key + 1)) == 0) {
            ++*added;
            return at;
        }
        if (found == key + 1)
            return at;
    }
}

/* The slot of any key, in any layout. */
GA_INLINE uint32_t ga_claim_key(const ga_layout *layout, uint64_t *table, const uint64_t *key,
                                uint32_t *added) {
    const int words = layout->key_words;
    if (words == 0)
        return (uint32_t)GA_MIN(key[0], (uint64_t)layout->slots - 1);
    const uint64_t first = key[0] + 1;
    uint32_t at = ga_home_slot(layout, key, words);
    if (words == 1)
        return ga_claim_word(layout, table, at, key[0], added);
    for (;; at = at + 1 < layout->slots ? at + 1 : 0) {
        uint64_t *slot = table + (size_t)at * ga_slot_words(layout), found = ga_load_acquire(slot);
        if (found == 0 && (found = ga_compare_swap(slot, 0, first | GA_BUSY)) == 0) {
            for (int w = 1; w < words; w++)
                slot[w] = key[w];
            ga_store_release(slot, first);
            ++*added;
            return at;
        }
        while (found == (first | GA_BUSY)) {
            ga_pause();
            found = ga_load_acquire(slot);
        }
        int same = found == first;
        while (same && same < words && slot[same] == key[same])
            same++;
        if (same == words)
            return at;
    }
}

GA_INLINE void ga_clear_key(const ga_layout *layout, uint64_t *key) {
    key[0] = 0;
    for (int w = 1; w < layout->key_words; w++)
        key[w] = 0;
}

/* Key k of the group in slot `at`. */
GA_INLINE ga_value ga_slot_key(const ga_layout *layout, const uint64_t *table, uint32_t at, int k) {
    const uint64_t *slot = table + (size_t)at * ga_slot_words(layout);
    return ga_key_decode(layout, k, layout->key_words ? slot[0] - 1 : at, slot);
}

GA_INLINE const uint64_t *ga_slot_state(const ga_layout *layout, const uint64_t *table, uint32_t at) {
    return table + (size_t)at * ga_slot_words(layout) + layout->key_words;
}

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
    uint32_t spare;  /* the first spare local slot */
    bool only_local; /* a constant, so that the other case is compiled out */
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
    return tables->planes + (uint32_t)(word * tables->planes_apart);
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
