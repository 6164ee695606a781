/*
 * Finds a key's slot in a hash table, or claims one. Most keys are settled at their home slots, where each
 * lane looks by itself. For the others, a team of lanes reads a window of slots at once.
 */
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
    return ga_slot_at(layout, table, at) + layout->key_words;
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

/*
 * Each word is claimed by itself, by any key that agrees with those before it, so nothing is locked. A word
 * is set only once: a stale copy can only be a zero, and that leads to a swap.
 */
GA_INLINE uint32_t ga_try_slot(const ga_layout *layout, const uint64_t *table, uint32_t at,
                               const uint64_t *key, int words, bool adds) {
    uint64_t *slot = ga_slot_at(layout, table, at), found = 0;
    for (int w = 0; w < words; w++) {
        const uint64_t stored = w ? key[w] : ga_stored_word(key[0]);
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

/*
 * Goes on from the home slot, in the lanes whose `slot` is GA_UNSETTLED. All lanes must call it. Each team
 * works for one of its lanes at a time, which tries only the slots that are empty or start as its key does.
 */
GA_INLINE uint32_t ga_settle(const ga_layout *layout, const uint64_t *table, const ga_worker *worker,
                             const uint64_t *key, int words, bool adds, uint32_t home, uint32_t slot) {
    const uint32_t member = worker->lane % GA_TEAM;
    uint32_t at = ga_within_window(home, 1), left = GA_WINDOW - 1, jumps = 0;
    while (ga_lanes_any(slot == GA_UNSETTLED)) {
        const uint32_t waiting = ga_team_votes(worker, slot == GA_UNSETTLED);
        const uint32_t served = worker->lane - member + ga_first_vote(waiting);
        const uint64_t stored = ga_lanes_from(ga_stored_word(key[0]), served);
        const uint64_t place = ga_lanes_from((uint64_t)left << 32 | at, served);
        bool promising = waiting && member < place >> 32;
        if (promising) {
            const uint64_t found =
                ga_load_cached(ga_slot_at(layout, table, ga_within_window((uint32_t)place, member)));
            promising = found == 0 || found == stored;
        }
        const uint32_t votes = ga_team_votes(worker, promising);
        if (!waiting || worker->lane != served)
            continue;
        const uint32_t passed = votes ? ga_first_vote(votes) + 1 : GA_MIN(left, GA_TEAM);
        if (votes)
            slot = ga_try_slot(layout, table, ga_within_window(at, passed - 1), key, words, adds);
        at = ga_within_window(at, passed);
        left -= passed;
        if (left == 0) {
            at = ga_next_window(layout, at, ++jumps, key, words);
            left = GA_WINDOW;
        }
    }
    return slot;
}

/* One key for each lane that has one `wanted`, in a table of any layout. All lanes must call it. */
GA_INLINE uint32_t ga_probe_key(const ga_layout *layout, const uint64_t *table, const ga_worker *worker,
                                const uint64_t *key, int words, bool adds, bool wanted) {
    if (words == 0)
        return wanted ? (uint32_t)GA_MIN(key[0], (uint64_t)layout->slots - 1) : GA_NO_SLOT;
    const uint32_t home = ga_home_slot(layout, key, words);
    return ga_settle(layout, table, worker, key, words, adds, home,
                     wanted ? ga_try_slot(layout, table, home, key, words, adds) : GA_NO_SLOT);
}

#endif
