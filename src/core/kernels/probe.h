/* Finds a key's slot in a hash table, or claims one. A team of lanes reads a window of slots at once. */
#ifndef GA_KERNELS_PROBE_H
#define GA_KERNELS_PROBE_H

#include "core/kernels/tile.h"

/* In place of a slot: the row does not count, or its key is not there. */
#define GA_NO_SLOT UINT32_MAX

/* In place of a slot: those that were tried have other keys. */
#define GA_UNSETTLED (UINT32_MAX - 1)

/* Set in a slot's number for the row that claimed it. */
#define GA_ADDED 0x80000000u

/* After so many windows any probe goes on linearly, and so it reaches the free slot that every table has. */
#define GA_MOST_JUMPS 32

/* Double hashing jumps at most 2^this windows, which keeps to the part of the table that is in the cache. */
#define GA_JUMP_BITS 10

/* Zero means empty. The key that would be zero has a slot to itself. */
GA_INLINE uint64_t ga_stored_word(uint64_t first_key_word) {
    return first_key_word + 1 + (first_key_word == UINT64_MAX);
}

GA_INLINE uint64_t *ga_slot_at(const ga_layout *layout, const uint64_t *table, uint32_t at) {
    return (uint64_t *)table + (size_t)at * ga_slot_words(layout);
}

GA_INLINE uint64_t *ga_slot_state(const ga_layout *layout, const uint64_t *table, uint32_t at) {
    return ga_slot_at(layout, table, at) + ga_state_offset(layout);
}

/* Of the key in a slot that has one. */
GA_INLINE uint64_t ga_first_key_word(const ga_layout *layout, const uint64_t *table, uint32_t at) {
    if (layout->key_words == 0)
        return at;
    return at == layout->slots - 1 ? UINT64_MAX : *ga_slot_at(layout, table, at) - 1;
}

/* Key k of the group in slot `at`. */
GA_INLINE ga_value ga_slot_key(const ga_layout *layout, const uint64_t *table, uint32_t at, int k) {
    return ga_key_decode(layout, k, ga_first_key_word(layout, table, at), ga_slot_at(layout, table, at));
}

GA_INLINE bool ga_was_added(uint32_t slot) {
    return slot >= GA_ADDED && slot != GA_NO_SLOT;
}

GA_INLINE uint64_t ga_word_to_store(const uint64_t *key, int w) {
    return w ? key[w] : ga_stored_word(key[0]);
}

/*
 * Each word is claimed by itself, by any key that agrees with those before it, so nothing is locked. A word
 * is set only once: a stale copy can only be a zero, and that leads to a swap.
 */
GA_INLINE uint32_t ga_try_slot(const ga_layout *layout, const uint64_t *table, uint32_t at,
                               const uint64_t *key, int words, bool adds) {
    uint64_t *slot = ga_slot_at(layout, table, at), found = 0;
    for (int w = 0; w < words; w++) {
        const uint64_t stored = ga_word_to_store(key, w);
        found = ga_load_cached(slot + w);
        if (found == 0 && !adds)
            return GA_NO_SLOT;
        if (found == 0)
            found = ga_claim_word(slot + w, stored);
        if (found && found != stored)
            return GA_UNSETTLED;
    }
    return found ? at : at | GA_ADDED;
}

/* The slot that comes `count` later, going round within the window. */
GA_INLINE uint32_t ga_within_window(uint32_t at, uint32_t count) {
    return at / GA_WINDOW * GA_WINDOW + (at + count) % GA_WINDOW;
}

GA_INLINE uint32_t ga_next_window(const ga_layout *layout, uint32_t at, uint32_t jumps, const uint64_t *key,
                                  int words) {
    uint32_t windows = 1;
    if (jumps <= GA_MOST_JUMPS && layout->probing == GA_PROBING_QUADRATIC)
        windows = jumps;
    else if (jumps <= GA_MOST_JUMPS && layout->probing == GA_PROBING_DOUBLE)
        windows += (uint32_t)(ga_hash_word(key[0] >> 1, key[words - 1]) >> (64 - GA_JUMP_BITS));
    for (at += windows * GA_WINDOW; at >= layout->slots - 1;)
        at -= layout->slots - 1;
    return at;
}

/* Where a search has got to: the slot of its window that it tries first, and the windows that it has left. */
typedef struct {
    uint32_t at, jumps;
} ga_table_probe;

/*
 * A bit for each slot of the window, in the order of trying, unless the last word of its key shows that it is
 * another's. All lanes must call it. A team reads for all its members before it waits for any.
 */
GA_INLINE uint32_t ga_scan_window(const ga_layout *layout, const uint64_t *table, const ga_worker *worker,
                                  const uint64_t *key, int words, bool seeking, uint32_t at) {
    if (GA_TEAM == 1)
        return seeking ? (1u << GA_WINDOW) - 1 : 0;
    const uint32_t member = worker->lane % GA_TEAM, first = worker->lane - member;
    uint64_t found[GA_TEAM];
    uint32_t promising = 0;
    GA_UNROLLED for (uint32_t m = 0; m < GA_TEAM; m++) {
        const uint32_t theirs = (uint32_t)ga_lanes_from(seeking ? at : GA_NO_SLOT, first + m);
        const uint32_t slot = GA_MIN(ga_within_window(theirs, member), layout->slots - 1);
        found[m] = theirs == GA_NO_SLOT ? 0 : ga_load_cached(ga_slot_at(layout, table, slot) + words - 1);
    }
    GA_UNROLLED for (uint32_t m = 0; m < GA_TEAM; m++) {
        const uint32_t sought =
            (uint32_t)ga_lanes_from((uint32_t)ga_word_to_store(key, words - 1), first + m);
        const uint32_t votes = ga_team_votes(worker, found[m] == 0 || (uint32_t)found[m] == sought);
        promising = m == member ? votes : promising;
    }
    return seeking ? promising : 0;
}

/* One window for each lane that is `seeking`. The others get GA_UNSETTLED. All lanes must call it. */
GA_INLINE uint32_t ga_try_window(const ga_layout *layout, const uint64_t *table, const ga_worker *worker,
                                 const uint64_t *key, int words, bool adds, bool seeking,
                                 ga_table_probe *probe) {
    uint32_t promising = ga_scan_window(layout, table, worker, key, words, seeking, probe->at);
    uint32_t slot = GA_UNSETTLED;
    for (; promising && slot == GA_UNSETTLED; promising &= promising - 1)
        slot = ga_try_slot(layout, table, ga_within_window(probe->at, ga_first_vote(promising)), key, words,
                           adds);
    ga_lanes_join();
    if (seeking && slot == GA_UNSETTLED)
        probe->at = ga_next_window(layout, probe->at, ++probe->jumps, key, words);
    return slot;
}

/* One key for each lane that has one `wanted`, in a table of any layout. All lanes must call it. */
GA_INLINE uint32_t ga_probe_key(const ga_layout *layout, const uint64_t *table, const ga_worker *worker,
                                const uint64_t *key, int words, bool adds, bool wanted) {
    if (words == 0)
        return wanted ? (uint32_t)GA_MIN(key[0], (uint64_t)layout->slots - 1) : GA_NO_SLOT;
    ga_table_probe probe = {ga_home_slot(layout, key, words), 0};
    uint32_t slot = wanted ? GA_UNSETTLED : GA_NO_SLOT;
    while (ga_lanes_any(slot == GA_UNSETTLED)) {
        const bool seeking = slot == GA_UNSETTLED;
        const uint32_t found = ga_try_window(layout, table, worker, key, words, adds, seeking, &probe);
        slot = seeking ? found : slot;
    }
    return slot;
}

#endif
