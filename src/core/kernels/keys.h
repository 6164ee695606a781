/* Kernels that use a group table as a set of keys: for DISTINCT, for joins, and for mapped values. */
#ifndef GA_KERNELS_KEYS_H
#define GA_KERNELS_KEYS_H

#include "core/kernels/group.h"

GA_INLINE void ga_enrol_tile(const ga_enrol_args *args, const ga_worker *worker, const ga_tile *tile,
                             int rows) {
    const ga_group_args *group = &args->group;
    const ga_layout *layout = &group->layout;
    uint64_t *states = group->table + layout->key_words;
    const size_t slot_words = ga_slot_words(layout);
    uint32_t slots[GA_LANE_ROWS], nfirst = 0;
    const uint32_t added = ga_find_slots(group, tile, rows, group->method, false, slots);
    if (group->method == GA_GROUP_HASH)
        ga_reserve(worker, &group->progress->groups, added);

    /* From here on, only the rows that are the first with their key have a slot. */
    GA_EACH_ROW (i, tile->count) {
        const bool first =
            slots[i] != GA_FILTERED && ga_load_set_once(states + slots[i] * slot_words) == 0 &&
            ga_compare_swap(states + slots[i] * slot_words, 0, tile->position + GA_AT(i) + 1) == 0;
        slots[i] = first ? slots[i] : GA_FILTERED;
        nfirst += first;
    }
    uint64_t next = ga_reserve(worker, args->count, nfirst);
    if (args->firsts) {
        GA_EACH_ROW (i, tile->count) {
            const uint64_t number = ga_lanes_place(worker, &next, slots[i] != GA_FILTERED);
            if (slots[i] != GA_FILTERED) {
                args->firsts[number - args->before] = (int32_t)(tile->position + GA_AT(i));
                ga_store_release(states + slots[i] * slot_words, number + 1);
            }
        }
    }
    if (args->tags) {
        uint8_t tags[GA_LANE_ROWS];
        ga_load_tags(&tile->columns[layout->nkeys - 1], tile->row, tile->count, tags);
        GA_EACH_ROW (i, tile->count)
            args->tags[tile->position + GA_AT(i)] = slots[i] != GA_FILTERED ? tags[i] : (uint8_t)GA_TAG_NULL;
    }
}

GA_INLINE void ga_kernel_enrol(const ga_enrol_args *args, ga_worker *worker) {
    ga_tile tile = {0};
    while (args->group.method == GA_GROUP_HASH ? ga_next_tile_with_room(&args->group, worker, &tile)
                                               : ga_next_frame_tile(worker, &args->group.frame, &tile)) {
        const int rows = ga_tile_fill(&tile);
        ga_enrol_tile(args, worker, &tile, rows);
    }
}

GA_INLINE uint32_t ga_sieve_bit(ga_sieve sieve, uint64_t key) {
    return sieve.hashed ? ga_hash_range(key * 0xD6E8FEB86659FD93u, sieve.bits) : (uint32_t)key;
}

GA_INLINE void ga_kernel_fill_sieve(const ga_sieve_args *args, ga_worker *worker) {
    const ga_layout *layout = &args->layout;
    ga_tile tile;
    while (ga_next_span(worker, layout->slots, &tile)) {
        GA_EACH_ROW (i, tile.count) {
            const size_t at = tile.row + GA_AT(i);
            const uint64_t first_word = args->table[at * ga_slot_words(layout)];
            const uint32_t bit = ga_sieve_bit(args->sieve, layout->key_words ? first_word - 1 : at);
            if (first_word)
                ga_atomic_or(&args->sieve.words[bit / 64], GA_BIT(bit % 64));
        }
    }
}

/* The slot that would hold a key, starting from `at`. Nothing is being added to the table. */
GA_INLINE uint32_t ga_find_key(const ga_layout *layout, const uint64_t *table, uint32_t at,
                               const uint64_t *key, int words) {
    for (;; at = at + 1 < layout->slots ? at + 1 : 0) {
        const uint64_t *slot = table + (size_t)at * ga_slot_words(layout);
        int same = slot[0] == key[0] + 1;
        while (same && same < words && slot[same] == key[same])
            same++;
        if (same == words || slot[0] == 0)
            return at;
    }
}

/* A row with a value outside its key's range is no longer `wanted`. */
GA_INLINE void ga_check_ranges(const ga_layout *layout, const ga_tile *tile, uint8_t *__restrict__ wanted) {
    for (int k = 0; k < layout->nkeys; k++) {
        const ga_key_field *field = &layout->keys[k];
        const ga_column *column = &tile->columns[layout->cells[field->operand].column];
        const uint64_t values = field->radix - field->marks;
        const uint8_t has_null = field->marks > 0;
        int64_t digits[GA_LANE_ROWS];
        uint8_t tags[GA_LANE_ROWS];
        ga_load_low(column, tile->row, tile->count, (uint64_t)field->base, digits);
        ga_load_tags(column, tile->row, tile->count, tags);
        GA_EACH_ROW (i, tile->count)
            wanted[i] &= tags[i] == GA_TAG_NULL ? has_null : (uint8_t)((uint64_t)digits[i] < values);
    }
}

GA_INLINE int32_t ga_found_in(const ga_locate_args *args, uint32_t slot) {
    const uint64_t state = slot == GA_FILTERED ? 0 : ga_slot_state(&args->layout, args->table, slot)[0];
    return (int32_t)(state && args->by_slot ? slot : state - 1);
}

GA_INLINE void ga_locate_plain(const ga_locate_args *args, const ga_tile *tile, uint8_t *__restrict__ wanted,
                               int32_t *__restrict__ found) {
    const ga_layout *layout = &args->layout;
    const ga_sieve sieve = args->sieve;
    uint64_t keys[GA_LANE_ROWS];
    uint32_t slots[GA_LANE_ROWS];
    ga_check_ranges(layout, tile, wanted);
    ga_pack_keys(layout, tile, false, keys);
    if (sieve.words) {
        GA_EACH_ROW (i, tile->count)
            slots[i] = ga_sieve_bit(sieve, keys[i]) & -(uint32_t)wanted[i];
        GA_EACH_ROW (i, tile->count)
            wanted[i] &= (uint8_t)(sieve.words[slots[i] / 64] >> slots[i] % 64);
    }
    ga_subset rows;
    ga_choose_rows(&rows, wanted, tile->count);
    GA_EACH_CHOSEN_ROW (i, &rows) {
        slots[i] = layout->key_words ? ga_home_slot(layout, &keys[i], 1) : (uint32_t)keys[i];
        ga_prefetch(args->table + (size_t)slots[i] * ga_slot_words(layout));
    }
    if (layout->key_words) {
        GA_EACH_CHOSEN_ROW (i, &rows)
            slots[i] = ga_find_key(layout, args->table, slots[i], &keys[i], 1);
    }
    GA_EACH_CHOSEN_ROW (i, &rows)
        found[i] = ga_found_in(args, slots[i]);
}

/* Returns GA_FILTERED for a row whose key cannot be in the table. */
GA_OUTLINE uint32_t ga_locate_row(const ga_locate_args *args, const ga_column *columns, uint32_t row) {
    const ga_layout *layout = &args->layout;
    uint64_t key[GA_MAX_KEY_WORDS];
    ga_clear_key(layout, key);
    for (int k = 0; k < layout->nkeys; k++) {
        ga_value value = ga_column_value(&columns[layout->cells[layout->keys[k].operand].column], row);
        const bool covered = ga_key_covers(layout, k, &value);
        if (value.tag > GA_TAG_NULL)
            ga_atomic_or(&args->tally->seen, ga_seen_flag(value.tag));
        if (!covered)
            return GA_FILTERED;
        ga_key_encode(layout, k, value, key);
    }
    if (layout->key_words == 0)
        return (uint32_t)key[0];
    return ga_find_key(layout, args->table, ga_home_slot(layout, key, layout->key_words), key,
                       layout->key_words);
}

GA_INLINE void ga_kernel_locate(const ga_locate_args *args, ga_worker *worker) {
    const uint8_t keeps_found = args->keep != GA_KEEP_MISSING, keeps_missing = args->keep != GA_KEEP_FOUND;
    uint32_t nkept = 0;
    ga_tile tile = {0};
    while (ga_next_frame_tile(worker, &args->frame, &tile)) {
        uint8_t live[GA_LANE_ROWS] = {0}, wanted[GA_LANE_ROWS];
        int32_t found[GA_LANE_ROWS];
        ga_load_live(&args->frame, &tile, live);
        GA_EACH_ROW (i, GA_LANE_ROWS) {
            wanted[i] = live[i];
            found[i] = -1;
        }
        if (args->plain) {
            ga_locate_plain(args, &tile, wanted, found);
        } else {
            GA_EACH_ROW (i, tile.count)
                if (live[i])
                    found[i] = ga_found_in(args, ga_locate_row(args, tile.columns, tile.row + GA_AT(i)));
        }
        int32_t *results = args->found + tile.position;
        GA_EACH_ROW (i, GA_LANE_ROWS) {
            results[GA_AT(i)] = found[i];
            live[i] &= found[i] < 0 ? keeps_missing : keeps_found;
            nkept += live[i];
        }
        tile.count = GA_LANE_ROWS;
        ga_store_live(args->live, &tile, live);
    }
    ga_reserve(worker, &args->tally->count, nkept);
}

#endif
