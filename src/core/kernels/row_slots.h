/* Finds the slots of a tile's rows in a group table. */
#ifndef GA_KERNELS_ROW_SLOTS_H
#define GA_KERNELS_ROW_SLOTS_H

#include "core/kernels/row_keys.h"

/* A smaller table is in a processor's cache. */
#define GA_PREFETCHED_SLOTS 65536

/* In a table that the key indexes. */
GA_INLINE void ga_direct_slots(const ga_group_args *args, const ga_tile *tile, int rows, bool far,
                               uint32_t *slots) {
    const ga_layout *layout = &args->layout;
    const uint32_t last = layout->slots - 1;
    uint64_t keys[GA_LANE_ROWS];
    ga_pack_keys(layout, tile, true, keys);
    GA_EACH_ROW (i, tile->count)
        slots[i] = GA_MIN((uint32_t)keys[i], last);
    if (GA_PREFETCHES && far) {
        GA_EACH_ROW (i, tile->count)
            ga_prefetch(ga_slot_at(layout, args->table, slots[i]));
    }
    ga_rule_out(&args->frame, tile, rows, slots);
}

/* Takes keys of one word, or else their hashes. */
GA_INLINE void ga_prefetch_homes(const ga_layout *layout, const uint64_t *table, int count,
                                 const uint64_t *keys, bool hashed, const uint32_t *marks) {
    GA_EACH_ROW (i, count)
        if (marks[i] == GA_UNSETTLED)
            ga_prefetch(ga_slot_at(layout, table,
                                   hashed ? ga_hash_range(keys[i], layout->slots - 1)
                                          : ga_home_slot(layout, &keys[i], 1)));
}

GA_INLINE bool ga_is_worth_prefetching(const ga_layout *layout) {
    return GA_PREFETCHES && layout->slots > GA_PREFETCHED_SLOTS;
}

/*
 * Goes through a lane's rows whose keys are one word. It starts on the next as soon as one is settled,
 * whatever the other lanes are doing, so that a long search holds nobody up.
 */
typedef struct {
    ga_subset rows;
    int row;       /* negative after the last */
    uint32_t slot; /* of that row, or GA_UNSETTLED */
    uint64_t key;
    ga_table_probe probe;
} ga_row_search;

/* For the rows that are GA_UNSETTLED. */
GA_INLINE void ga_begin_search(ga_row_search *search, const ga_layout *layout, const uint64_t *table,
                               int count, const uint64_t *keys, const uint32_t *marks) {
    ga_choose_unsettled(&search->rows, marks, count);
    search->key = search->slot = search->probe.at = search->probe.jumps = 0;
    if (ga_is_worth_prefetching(layout))
        ga_prefetch_homes(layout, table, count, keys, false, marks);
}

/* Takes a step, unless every lane has finished. All lanes must call it. */
GA_INLINE bool ga_search_on(ga_row_search *search, const ga_layout *layout, const uint64_t *table,
                            const ga_worker *worker, const uint64_t *keys, bool adds) {
    if (search->slot != GA_UNSETTLED && (search->row = ga_take_chosen_row(&search->rows)) >= 0) {
        search->key = ga_row_of(keys, search->row);
        search->probe.at = ga_home_slot(layout, &search->key, 1);
        search->probe.jumps = 0;
    }
    if (!ga_lanes_any(search->row >= 0))
        return false;
    search->slot =
        ga_try_window(layout, table, worker, &search->key, 1, adds, search->row >= 0, &search->probe);
    return true;
}

/* Whether these lanes may add a tile's keys to the hash table. If not, the host will grow it and launch
 * again. */
GA_INLINE bool ga_has_room(const ga_group_args *args, const ga_worker *worker) {
    if (!args->done ||
        !ga_lanes_any(worker->lane == 0 && ga_load_relaxed(&args->progress->added) > args->room))
        return true;
    ga_atomic_or(&args->progress->stopped, 1);
    return false;
}

/* Returns the slot without GA_ADDED. */
GA_INLINE uint32_t ga_note_added(uint32_t slot, uint32_t *added) {
    *added += ga_was_added(slot);
    return ga_was_added(slot) ? slot - GA_ADDED : slot;
}

GA_INLINE void ga_report_added(ga_progress *progress, const ga_worker *worker, uint32_t added) {
    added = ga_lanes_sum(added);
    if (worker->lane == 0 && added)
        ga_atomic_add(&progress->added, added);
}

/* For a set. The first row with a key notes its position, and only that row keeps its slot. */
GA_INLINE uint32_t ga_if_first(const ga_group_args *args, uint32_t slot, bool is_new, uint64_t position) {
    if (slot == GA_NO_SLOT)
        return slot;
    uint64_t *note = ga_slot_state(&args->layout, args->table, slot);
    return (is_new || ga_load_cached(note) == 0) && ga_claim_word(note, position + 1) == 0 ? slot
                                                                                           : GA_NO_SLOT;
}

/* These two give a slot of the hash table to each row that is GA_UNSETTLED. The first adds `flag` to it. */

GA_INLINE void ga_claim_plain(const ga_group_args *args, const ga_worker *worker, const ga_tile *tile,
                              const uint64_t *keys, bool for_set, uint32_t flag, uint32_t *slots) {
    const ga_layout *layout = &args->layout;
    uint32_t added = 0;
    ga_row_search search;
    ga_begin_search(&search, layout, args->table, tile->count, keys, slots);
    while (ga_search_on(&search, layout, args->table, worker, keys, true)) {
        if (search.slot == GA_UNSETTLED)
            continue;
        const uint32_t slot = ga_note_added(search.slot, &added);
        ga_set_row(slots, search.row,
                   for_set ? ga_if_first(args, slot, slot != search.slot, tile->position + GA_AT(search.row))
                           : slot | flag);
    }
    ga_report_added(args->progress, worker, added);
}

GA_INLINE void ga_claim_wide(const ga_group_args *args, const ga_worker *worker, const ga_tile *tile,
                             bool for_set, uint32_t *slots) {
    const ga_layout *layout = &args->layout;
    uint64_t words[GA_LANE_ROWS], packed[GA_MAX(GA_LANE_ROWS * GA_PLAIN_WORDS, GA_MAX_KEY_WORDS)];
    uint32_t added = 0;
    if (ga_is_worth_prefetching(layout)) {
        ga_hash_rows(layout, tile, slots, words);
        ga_prefetch_homes(layout, args->table, tile->count, words, true, slots);
    }
    for (int w = 0; layout->plain_words && w < layout->key_words; w++) {
        ga_pack_word(layout, tile, w, true, false, words);
        GA_EACH_ROW (i, tile->count)
            packed[i * GA_PLAIN_WORDS + w] = words[i];
    }
    GA_EACH_ROW_IN_TURN (i, tile->count) {
        const bool wanted = ga_row_of(slots, i) == GA_UNSETTLED;
        if (!ga_lanes_any(wanted))
            continue;
        if (!layout->plain_words)
            ga_row_key(layout, tile->columns, tile->row + GA_AT(i), wanted, packed);
        const uint64_t *key = packed + (layout->plain_words ? i * GA_PLAIN_WORDS : 0);
        const uint32_t found =
            ga_probe_key(layout, args->table, worker, key, layout->key_words, true, wanted);
        const uint32_t slot = ga_note_added(found, &added);
        ga_set_row(slots, i,
                   for_set ? ga_if_first(args, slot, slot != found, tile->position + GA_AT(i)) : slot);
    }
    ga_report_added(args->progress, worker, added);
}

typedef struct {
    uint32_t slots[GA_LANE_ROWS];
} ga_lane_slots;

/* A call, with copies, so that its need of registers costs the caller's other paths nothing. */
GA_OUTLINE ga_lane_slots ga_call_claim_wide(const ga_group_args *args, ga_worker worker, ga_tile tile,
                                            bool for_set) {
    ga_lane_slots found;
    const int rows = ga_tile_fill(&tile);
    ga_mark_live(&args->frame, &tile, rows, found.slots);
    ga_claim_wide(args, &worker, &tile, for_set, found.slots);
    return found;
}

/* For the live rows, of which a lane has at most `rows`. */
GA_INLINE void ga_claim_any(const ga_group_args *args, const ga_worker *worker, ga_tile tile, int rows,
                            bool for_set, uint32_t *slots) {
    const int count = tile.count;
    tile.count = rows;
    const ga_lane_slots found = ga_call_claim_wide(args, *worker, tile, for_set);
    GA_EACH_ROW (i, count)
        slots[i] = found.slots[i];
}

/* Whether an earlier launch, which ran out of room, took this tile. All lanes read that before one sets it.
 */
GA_INLINE bool ga_is_done(const ga_group_args *args, const ga_tile *tile) {
    return args->resumes && ga_lanes_any(args->done[tile->position / GA_TILE_ROWS]);
}

GA_INLINE void ga_set_done(const ga_group_args *args, const ga_worker *worker, const ga_tile *tile) {
    if (args->done && worker->lane == 0)
        args->done[tile->position / GA_TILE_ROWS] = true;
}

#endif
