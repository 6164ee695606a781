/* Kernels that use a group table as a set of keys: for DISTINCT, for joins, and for mapped values. */
#ifndef GA_KERNELS_KEYS_H
#define GA_KERNELS_KEYS_H

#include "core/kernels/row_slots.h"

GA_INLINE void ga_enrol_tile(const ga_enrol_args *args, const ga_worker *worker, const ga_tile *tile,
                             int rows, bool plain) {
    const ga_group_args *group = &args->group;
    const ga_layout *layout = &group->layout;
    uint32_t slots[GA_LANE_ROWS], nfirst = 0;
    if (plain && group->method != GA_GROUP_HASH) {
        ga_direct_slots(group, tile, rows, true, slots);
        GA_EACH_ROW (i, tile->count)
            slots[i] = ga_if_first(group, slots[i], false, tile->position + GA_AT(i));
    } else if (plain) {
        uint64_t keys[GA_LANE_ROWS];
        ga_mark_live(&group->frame, tile, rows, slots);
        ga_pack_keys(layout, tile, false, keys);
        ga_claim_plain(group, worker, tile, keys, true, 0, slots);
    } else {
        ga_claim_any(group, worker, *tile, rows, true, slots);
    }
    GA_EACH_ROW (i, tile->count)
        nfirst += slots[i] != GA_NO_SLOT;
    uint64_t next = ga_reserve(worker, args->count, nfirst);
    if (args->firsts) {
        GA_EACH_ROW (i, tile->count) {
            const uint64_t number = ga_lanes_place(worker, &next, slots[i] != GA_NO_SLOT);
            if (slots[i] != GA_NO_SLOT) {
                args->firsts[number - args->before] = (int32_t)(tile->position + GA_AT(i));
                ga_overwrite(ga_slot_state(layout, group->table, slots[i]), number + 1);
            }
        }
    }
    if (args->tags) {
        uint8_t tags[GA_LANE_ROWS];
        ga_load_tags(&tile->columns[layout->nkeys - 1], tile->row, tile->count, tags);
        GA_EACH_ROW (i, tile->count)
            args->tags[tile->position + GA_AT(i)] = slots[i] != GA_NO_SLOT ? tags[i] : (uint8_t)GA_TAG_NULL;
    }
}

/* `plain` is whether the keys are. */
GA_INLINE void ga_enrol(const ga_enrol_args *args, ga_worker *worker, bool plain) {
    const ga_group_args *group = &args->group;
    for (ga_tile tile = {0}; ga_next_frame_tile(worker, &group->frame, &tile);) {
        if (ga_is_done(group, &tile))
            continue;
        if (group->method == GA_GROUP_HASH && !ga_has_room(group, worker))
            return;
        const int rows = ga_tile_fill(&tile);
        ga_enrol_tile(args, worker, &tile, rows, plain);
        ga_set_done(group, worker, &tile);
    }
}

GA_INLINE void ga_kernel_enrol(const ga_enrol_args *args, ga_worker *worker) {
    ga_enrol(args, worker, true);
}

GA_INLINE void ga_kernel_enrol_any(const ga_enrol_args *args, ga_worker *worker) {
    ga_enrol(args, worker, false);
}

GA_INLINE uint32_t ga_sieve_bit(ga_sieve sieve, uint64_t key) {
    return sieve.hashed ? ga_hash_range(key * 0xD6E8FEB86659FD93u, sieve.bits) : (uint32_t)key;
}

GA_INLINE void ga_kernel_fill_sieve(const ga_sieve_args *args, ga_worker *worker) {
    const ga_layout *layout = &args->layout;
    ga_tile tile;
    while (ga_next_span(worker, layout->slots, &tile)) {
        GA_EACH_ROW (i, tile.count) {
            const uint32_t at = (uint32_t)(tile.row + GA_AT(i));
            if (*ga_slot_at(layout, args->table, at) == 0)
                continue;
            const uint32_t bit = ga_sieve_bit(args->sieve, ga_first_key_word(layout, args->table, at));
            ga_atomic_or(&args->sieve.words[bit / 64], GA_BIT(bit % 64));
        }
    }
}

/* A row with a value outside its key's range is no longer `wanted`. */
GA_INLINE void ga_check_ranges(const ga_layout *layout, const ga_tile *tile, uint8_t *__restrict__ wanted) {
    for (int k = 0; k < layout->nkeys; k++) {
        const ga_key_field *field = &layout->keys[k];
        const ga_column *column = &tile->columns[layout->cells[field->operand].column];
        const uint64_t values = field->radix - field->marks;
        const uint8_t has_null = field->marks > 0, has_all = field->own_words > 0;
        int64_t digits[GA_LANE_ROWS];
        uint8_t tags[GA_LANE_ROWS];
        ga_load_low(column, tile->row, tile->count, (uint64_t)field->base, digits);
        ga_load_tags(column, tile->row, tile->count, tags);
        GA_EACH_ROW (i, tile->count)
            wanted[i] &= tags[i] == GA_TAG_NULL ? has_null : has_all | ((uint64_t)digits[i] < values);
    }
}

GA_INLINE int32_t ga_use_state(const ga_locate_args *args, uint32_t slot, uint64_t state) {
    if (args->action == GA_ERASE)
        ga_overwrite(ga_slot_state(&args->layout, args->table, slot), 0);
    return (int32_t)(state && args->action == GA_FIND_SLOT ? slot : state - 1);
}

GA_INLINE int32_t ga_found_in(const ga_locate_args *args, uint32_t slot) {
    return slot == GA_NO_SLOT
               ? -1
               : ga_use_state(args, slot, ga_load_cached(ga_slot_state(&args->layout, args->table, slot)));
}

GA_INLINE void ga_locate_plain(const ga_locate_args *args, const ga_worker *worker, const ga_tile *tile,
                               const uint8_t *live, int32_t *__restrict__ found) {
    uint32_t slots[GA_LANE_ROWS];
    const ga_layout *layout = &args->layout;
    const ga_sieve sieve = args->sieve;
    uint64_t keys[GA_LANE_ROWS];
    uint8_t wanted[GA_LANE_ROWS];
    GA_EACH_ROW (i, tile->count)
        wanted[i] = live[i];
    ga_check_ranges(layout, tile, wanted);
    ga_pack_keys(layout, tile, false, keys);
    if (sieve.words) {
        GA_EACH_ROW (i, tile->count)
            slots[i] = ga_sieve_bit(sieve, keys[i]) & -(uint32_t)wanted[i];
        GA_EACH_ROW (i, tile->count)
            wanted[i] &= (uint8_t)(sieve.words[slots[i] / 64] >> slots[i] % 64);
    }
    if (layout->key_words == 0) {
        ga_subset rows;
        uint64_t states[GA_LANE_ROWS];
        ga_choose_rows(&rows, wanted, tile->count);
        GA_EACH_CHOSEN_ROW (i, &rows)
            states[i] = ga_load_cached(args->table + keys[i] * layout->state_words);
        GA_EACH_CHOSEN_ROW (i, &rows)
            found[i] = ga_use_state(args, (uint32_t)keys[i], states[i]);
        return;
    }
    GA_EACH_ROW (i, tile->count)
        slots[i] = wanted[i] ? GA_UNSETTLED : GA_NO_SLOT;
    ga_row_search search;
    ga_begin_search(&search, layout, args->table, tile->count, keys, slots);
    while (ga_search_on(&search, layout, args->table, worker, keys, false))
        if (search.slot != GA_UNSETTLED)
            ga_set_row(slots, search.row, (uint32_t)ga_found_in(args, search.slot));
    GA_EACH_ROW (i, tile->count)
        found[i] = (int32_t)slots[i];
}

/* For any layout. All lanes must call it. */
GA_OUTLINE uint32_t ga_locate_row(const ga_locate_args *args, ga_worker worker, const ga_column *columns,
                                  uint32_t row, bool wanted) {
    const ga_layout *layout = &args->layout;
    uint64_t key[GA_MAX_KEY_WORDS];
    ga_clear_key(layout, key);
    for (int k = 0; wanted && k < layout->nkeys; k++) {
        ga_value value = ga_key_value(layout, columns, row, k);
        wanted = ga_key_covers(layout, k, &value);
        if (value.tag > GA_TAG_NULL)
            ga_atomic_or(&args->tally->seen, ga_seen_flag(value.tag));
        if (wanted)
            ga_key_encode(layout, k, value, key);
    }
    return ga_probe_key(layout, args->table, &worker, key, layout->key_words, false, wanted);
}

/* If `plain`, the keys are, and so are these rows' values, at the same scales. */
GA_INLINE void ga_locate(const ga_locate_args *args, ga_worker *worker, bool plain) {
    const uint8_t keeps_found = args->keep != GA_KEEP_MISSING, keeps_missing = args->keep != GA_KEEP_FOUND;
    uint32_t nkept = 0;
    ga_tile tile = {0};
    while (ga_next_frame_tile(worker, &args->frame, &tile)) {
        uint8_t live[GA_LANE_ROWS] = {0}, kept[GA_LANE_ROWS] = {0};
        const ga_tile unfilled = tile;
        int32_t found[GA_LANE_ROWS];
        ga_load_live(&args->frame, &tile, live);
        ga_tile_fill(&tile);
        GA_EACH_ROW (i, GA_LANE_ROWS)
            found[i] = -1;
        if (plain) {
            ga_locate_plain(args, worker, &tile, live, found);
        } else {
            GA_EACH_ROW (i, tile.count)
                if (ga_lanes_any(live[i]))
                    found[i] = ga_found_in(
                        args, ga_locate_row(args, *worker, tile.columns, tile.row + GA_AT(i), live[i]));
        }
        /* Reading these again costs less than the registers to keep them in. */
        ga_load_live(&args->frame, &unfilled, kept);
        int32_t *results = args->found + tile.position;
        GA_EACH_ROW (i, GA_LANE_ROWS) {
            results[GA_AT(i)] = found[i];
            kept[i] &= found[i] < 0 ? keeps_missing : keeps_found;
            nkept += kept[i];
        }
        tile.count = GA_LANE_ROWS;
        ga_store_live(args->live, &tile, kept);
    }
    ga_reserve(worker, &args->tally->count, nkept);
}

GA_INLINE void ga_kernel_locate(const ga_locate_args *args, ga_worker *worker) {
    ga_locate(args, worker, true);
}

GA_INLINE void ga_kernel_locate_any(const ga_locate_args *args, ga_worker *worker) {
    ga_locate(args, worker, false);
}

#endif
