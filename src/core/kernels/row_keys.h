/* Makes the keys of a tile's rows, and finds their slots in a group table. */
#ifndef GA_KERNELS_ROW_KEYS_H
#define GA_KERNELS_ROW_KEYS_H

#include "core/kernels/probe.h"

/* A smaller table is in a processor's cache. */
#define GA_PREFETCHED_SLOTS 65536

/* One word of plain keys, as ga_key_encode makes it. Unless `wide`, there is no other. */
GA_INLINE void ga_pack_word(const ga_layout *layout, const ga_tile *tile, int word, bool wide, bool small,
                            uint64_t *keys) {
    GA_EACH_ROW (i, tile->count)
        keys[i] = word > 0;
    for (int k = 0; k < layout->nkeys; k++) {
        const ga_key_field *field = &layout->keys[k];
        const ga_column *column = &tile->columns[layout->cells[field->operand].column];
        const bool own = wide && field->own_words, whole = own && field->own_word == word;
        if (wide && !whole && field->word != word)
            continue;
        const uint64_t stride = whole ? 1 : field->stride;
        int64_t digits[GA_LANE_ROWS];
        ga_load_low(column, tile->row, tile->count, own ? 0 : (uint64_t)field->base - field->marks, digits);
        if (own) {
            GA_EACH_ROW (i, tile->count)
                digits[i] = (digits[i] == 0) + (whole ? (int64_t)((uint64_t)digits[i] - 1) : field->marks);
        }
        if (field->marks) {
            uint8_t tags[GA_LANE_ROWS];
            ga_load_tags(column, tile->row, tile->count, tags);
            GA_EACH_ROW (i, tile->count)
                digits[i] = tags[i] == GA_TAG_NULL ? 0 : digits[i];
        }
        GA_EACH_ROW (i, tile->count)
            keys[i] = small ? (uint32_t)((uint32_t)keys[i] + (uint32_t)digits[i] * (uint32_t)stride)
                            : keys[i] + (uint64_t)digits[i] * stride;
    }
}

/* For layouts with plain_keys. `small` ones are below 2^32. */
GA_INLINE void ga_pack_keys(const ga_layout *layout, const ga_tile *tile, bool small, uint64_t *keys) {
    ga_pack_word(layout, tile, 0, false, small, keys);
}

GA_INLINE ga_value ga_key_value(const ga_layout *layout, const ga_column *columns, uint32_t row, int k) {
    return ga_column_value(&columns[layout->cells[layout->keys[k].operand].column], row);
}

/* These two are for any layout. */

GA_OUTLINE void ga_row_key(const ga_layout *layout, const ga_column *columns, uint32_t row, bool wanted,
                           uint64_t *key) {
    ga_clear_key(layout, key);
    for (int k = 0; wanted && k < layout->nkeys; k++)
        ga_key_encode(layout, k, ga_key_value(layout, columns, row, k), key);
}

GA_OUTLINE uint64_t ga_hash_row(const ga_layout *layout, const ga_column *columns, uint32_t row) {
    uint64_t key[GA_MAX_KEY_WORDS];
    ga_row_key(layout, columns, row, true, key);
    return ga_hash_key(layout->seed, key, layout->key_words);
}

/* The hashes of the rows that do not have GA_NO_SLOT, for a layout without plain_keys. */
GA_INLINE void ga_hash_rows(const ga_layout *layout, const ga_tile *tile, const uint32_t *marks,
                            uint64_t *hashes) {
    GA_EACH_ROW (i, tile->count)
        hashes[i] = layout->plain_words || marks[i] == GA_NO_SLOT
                        ? layout->seed
                        : ga_hash_row(layout, tile->columns, tile->row + GA_AT(i));
    for (int w = 0; layout->plain_words && w < layout->key_words; w++) {
        uint64_t words[GA_LANE_ROWS];
        ga_pack_word(layout, tile, w, true, false, words);
        GA_EACH_ROW (i, tile->count)
            hashes[i] = ga_hash_word(hashes[i], words[i]);
    }
}

/* Gives GA_NO_SLOT to the rows that are filtered out, and to those past `rows`. */
GA_INLINE void ga_rule_out(const ga_frame *frame, const ga_tile *tile, int rows, uint32_t *slots) {
    if (rows < tile->count) {
        GA_EACH_ROW (i, tile->count)
            slots[i] = i < rows ? slots[i] : GA_NO_SLOT;
    }
    if (frame->live) {
        const uint8_t *live = frame->live + tile->position;
        GA_EACH_ROW (i, tile->count)
            slots[i] = live[GA_AT(i)] ? slots[i] : GA_NO_SLOT;
    }
}

/* The same, and gives the others GA_UNSETTLED. */
GA_INLINE void ga_mark_live(const ga_frame *frame, const ga_tile *tile, int rows, uint32_t *slots) {
    GA_EACH_ROW (i, tile->count)
        slots[i] = GA_UNSETTLED;
    ga_rule_out(frame, tile, rows, slots);
}

/* Lanes that each take their own such rows in turn go round far fewer times than if all took row i together.
 */
GA_INLINE void ga_choose_unsettled(ga_subset *rows, const uint32_t *slots, int count) {
    uint8_t unsettled[GA_LANE_ROWS];
    GA_EACH_ROW (i, count)
        unsettled[i] = slots[i] == GA_UNSETTLED;
    ga_choose_rows(rows, unsettled, count);
}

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
