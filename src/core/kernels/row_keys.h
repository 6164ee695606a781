/* Makes the keys of a tile's rows, and finds their slots in a group table. */
#ifndef GA_KERNELS_ROW_KEYS_H
#define GA_KERNELS_ROW_KEYS_H

#include "core/kernels/probe.h"

/* A smaller table is in a processor's cache. */
#define GA_PREFETCHED_SLOTS 65536

/* For layouts with plain keys. */
GA_INLINE void ga_pack_keys(const ga_layout *layout, const ga_tile *tile, bool small, uint64_t *keys) {
    GA_EACH_ROW (i, tile->count)
        keys[i] = 0;
    for (int k = 0; k < layout->nkeys; k++) {
        const ga_key_field *field = &layout->keys[k];
        const ga_column *column = &tile->columns[layout->cells[field->operand].column];
        const uint64_t stride = field->stride;
        int64_t digits[GA_LANE_ROWS];
        ga_load_low(column, tile->row, tile->count, (uint64_t)field->base - field->marks, digits);
        if (field->marks) {
            uint8_t tags[GA_LANE_ROWS];
            ga_load_tags(column, tile->row, tile->count, tags);
            GA_EACH_ROW (i, tile->count)
                digits[i] = tags[i] == GA_TAG_NULL ? 0 : digits[i];
        }
        if (k == 0) {
            GA_EACH_ROW (i, tile->count)
                keys[i] = small ? (uint32_t)digits[i] : (uint64_t)digits[i];
            continue;
        }
        GA_EACH_ROW (i, tile->count)
            keys[i] = small ? (uint32_t)((uint32_t)keys[i] + (uint32_t)digits[i] * (uint32_t)stride)
                            : keys[i] + (uint64_t)digits[i] * stride;
    }
}

GA_INLINE void ga_clear_key(const ga_layout *layout, uint64_t *key) {
    key[0] = 0;
    for (int w = 1; w < layout->key_words; w++)
        key[w] = 0;
}

GA_INLINE ga_value ga_key_value(const ga_layout *layout, const ga_column *columns, uint32_t row, int k) {
    return ga_column_value(&columns[layout->cells[layout->keys[k].operand].column], row);
}

/* These three are for any layout. */

GA_INLINE void ga_row_key(const ga_layout *layout, const ga_column *columns, uint32_t row, bool wanted,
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

GA_OUTLINE uint32_t ga_claim_row(const ga_layout *layout, uint64_t *table, ga_worker worker,
                                 const ga_column *columns, uint32_t row, bool wanted) {
    uint64_t key[GA_MAX_KEY_WORDS];
    ga_row_key(layout, columns, row, wanted, key);
    return ga_probe_key(layout, table, &worker, key, layout->key_words, true, wanted);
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

/* The same, and gives the others 0. */
GA_INLINE void ga_mark_live(const ga_frame *frame, const ga_tile *tile, int rows, uint32_t *slots) {
    GA_EACH_ROW (i, tile->count)
        slots[i] = 0;
    ga_rule_out(frame, tile, rows, slots);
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

/* `keys` is NULL unless they are plain. */
GA_INLINE void ga_prefetch_homes(const ga_layout *layout, const uint64_t *table, const ga_tile *tile,
                                 const uint64_t *keys, const uint32_t *marks) {
    if (!GA_PREFETCHES || layout->slots <= GA_PREFETCHED_SLOTS)
        return;
    GA_EACH_ROW (i, tile->count) {
        if (marks[i] == GA_NO_SLOT)
            continue;
        const uint64_t hash = keys ? ga_hash_key(layout->seed, &keys[i], 1)
                                   : ga_hash_row(layout, tile->columns, tile->row + GA_AT(i));
        ga_prefetch(ga_slot_at(layout, table, ga_hash_range(hash, layout->slots - 1)));
    }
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
GA_INLINE uint32_t ga_note_added(const ga_group_args *args, uint32_t slot, uint32_t *added) {
    if (!ga_was_added(slot))
        return slot;
    ++*added;
    if (!args->layout.counts_rows)
        ga_store_relaxed(ga_slot_state(&args->layout, args->table, slot - GA_ADDED), 1);
    return slot - GA_ADDED;
}

GA_INLINE void ga_report_added(const ga_group_args *args, const ga_worker *worker, uint32_t added) {
    added = ga_lanes_sum(added);
    if (worker->lane == 0 && added)
        ga_atomic_add(&args->progress->added, added);
}

/* For a set. The first row with a key notes its position, and only that row keeps its slot. */
GA_INLINE uint32_t ga_if_first(const ga_group_args *args, uint32_t slot, uint64_t position) {
    if (slot == GA_NO_SLOT)
        return slot;
    uint64_t *note = ga_slot_state(&args->layout, args->table, slot);
    return ga_load_cached(note) == 0 && ga_claim_word(note, position + 1) == 0 ? slot : GA_NO_SLOT;
}

/* Gives a slot of the hash table to each row that does not have GA_NO_SLOT. `keys` is NULL unless they are
 * plain. */
GA_INLINE void ga_claim_slots(const ga_group_args *args, const ga_worker *worker, const ga_tile *tile,
                              const uint64_t *keys, bool for_set, uint32_t *slots) {
    const ga_layout *layout = &args->layout;

    /* Copies, so that the loop does not take the caller's arrays out of registers. */
    uint64_t held[GA_LANE_ROWS];
    uint32_t claimed[GA_LANE_ROWS], added = 0;
    GA_EACH_ROW (i, tile->count) {
        held[i] = keys ? keys[i] : 0;
        claimed[i] = slots[i];
    }
    ga_prefetch_homes(layout, args->table, tile, keys, slots);
    GA_EACH_ROW_IN_TURN (i, tile->count) {
        const bool wanted = claimed[i] != GA_NO_SLOT;
        const uint64_t key = held[i];
        if (!ga_lanes_any(wanted))
            continue;
        const uint32_t slot = ga_note_added(
            args,
            keys ? ga_probe_key(layout, args->table, worker, &key, 1, true, wanted)
                 : ga_claim_row(layout, args->table, *worker, tile->columns, tile->row + GA_AT(i), wanted),
            &added);
        claimed[i] = for_set ? ga_if_first(args, slot, tile->position + GA_AT(i)) : slot;
    }
    GA_EACH_ROW (i, tile->count)
        slots[i] = claimed[i];
    ga_report_added(args, worker, added);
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
