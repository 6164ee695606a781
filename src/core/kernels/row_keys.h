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

/* Sets each live row's slot, which may have GA_ADDED. */
GA_INLINE void ga_find_slots(const ga_group_args *args, const ga_worker *worker, const ga_tile *tile,
                             int rows, int method, bool plain, uint32_t *slots) {
    const ga_layout *layout = &args->layout;
    if (!plain && !layout->plain_keys) {
        ga_mark_live(&args->frame, tile, rows, slots);
        if (GA_PREFETCHES && layout->slots > GA_PREFETCHED_SLOTS) {
            GA_EACH_ROW (i, tile->count)
                if (slots[i] != GA_NO_SLOT)
                    ga_prefetch(
                        ga_slot_at(layout, args->table,
                                   ga_hash_range(ga_hash_row(layout, tile->columns, tile->row + GA_AT(i)),
                                                 layout->slots)));
        }
        GA_EACH_ROW (i, tile->count)
            slots[i] = ga_claim_row(layout, args->table, *worker, tile->columns, tile->row + GA_AT(i),
                                    slots[i] != GA_NO_SLOT);
        return;
    }
    uint64_t keys[GA_LANE_ROWS];
    const uint32_t last = layout->slots - 1;
    ga_pack_keys(layout, tile, method != GA_GROUP_HASH, keys);
    GA_EACH_ROW (i, tile->count)
        slots[i] = GA_MIN((uint32_t)keys[i], last);
    if (GA_PREFETCHES && method == GA_GROUP_DIRECT) {
        GA_EACH_ROW (i, tile->count)
            ga_prefetch(ga_slot_at(layout, args->table, slots[i]));
    }
    ga_rule_out(&args->frame, tile, rows, slots);
    if (method == GA_GROUP_HASH)
        ga_probe_tile(layout, args->table, worker, tile->count, keys, true, slots);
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

/* Counts the new groups among so many slots, and takes GA_ADDED off them. */
GA_INLINE void ga_note_added(const ga_group_args *args, const ga_worker *worker, int count, uint32_t *slots) {
    uint32_t added = 0;
    GA_EACH_ROW (i, count) {
        if (ga_was_added(slots[i])) {
            added++;
            slots[i] -= GA_ADDED;
            if (!args->layout.counts_rows)
                ga_store_relaxed(ga_slot_state(&args->layout, args->table, slots[i]), 1);
        }
    }
    added = ga_lanes_sum(added);
    if (worker->lane == 0 && added)
        ga_atomic_add(&args->progress->added, added);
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
