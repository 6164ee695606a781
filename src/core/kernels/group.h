/* The GROUP BY kernels. For each tile: pack the keys, find each row's target, then add one operand at a time.
 */
#ifndef GA_KERNELS_GROUP_H
#define GA_KERNELS_GROUP_H

#include "core/kernels/table.h"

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

/* For any other layout. The high half of the result counts the groups added. */
GA_OUTLINE uint64_t ga_claim_row(const ga_layout *layout, uint64_t *table, const ga_column *columns,
                                 uint32_t row) {
    uint64_t key[GA_MAX_KEY_WORDS];
    uint32_t added = 0;
    ga_clear_key(layout, key);
    for (int k = 0; k < layout->nkeys; k++)
        ga_key_encode(layout, k,
                      ga_column_value(&columns[layout->cells[layout->keys[k].operand].column], row), key);
    uint32_t slot = ga_claim_key(layout, table, key, &added);
    return (uint64_t)added << 32 | slot;
}

#define GA_FILTERED UINT32_MAX

/* Sets each row's slot in the global table, or GA_FILTERED, as past `rows`. Returns how many groups are new.
 */
GA_INLINE uint32_t ga_find_slots(const ga_group_args *args, const ga_tile *tile, int rows, int method,
                                 bool plain, uint32_t *slots) {
    const ga_layout *layout = &args->layout;
    const uint8_t *live = args->frame.live ? args->frame.live + tile->position : NULL;
    const uint32_t last = layout->slots - 1;
    uint32_t added = 0;
    if (!plain && !layout->plain_keys) {
        GA_EACH_ROW (i, tile->count) {
            uint64_t found = i < rows && (!live || live[GA_AT(i)])
                                 ? ga_claim_row(layout, args->table, tile->columns, tile->row + GA_AT(i))
                                 : GA_FILTERED;
            slots[i] = (uint32_t)found;
            added += (uint32_t)(found >> 32);
        }
        return added;
    }
    uint64_t keys[GA_LANE_ROWS];
    ga_pack_keys(layout, tile, method != GA_GROUP_HASH, keys);
    GA_EACH_ROW (i, tile->count)
        slots[i] =
            method == GA_GROUP_HASH ? ga_home_slot(layout, &keys[i], 1) : GA_MIN((uint32_t)keys[i], last);
    if (GA_PREFETCHES && method != GA_GROUP_LOCAL) {
        GA_EACH_ROW (i, tile->count)
            ga_prefetch(args->table + (size_t)slots[i] * ga_slot_words(layout));
    }
    if (rows < tile->count) {
        GA_EACH_ROW (i, tile->count)
            slots[i] = i < rows ? slots[i] : GA_FILTERED;
    }
    if (live) {
        GA_EACH_ROW (i, tile->count)
            slots[i] = live[GA_AT(i)] ? slots[i] : GA_FILTERED;
    }
    if (method == GA_GROUP_HASH) {
        GA_EACH_ROW (i, tile->count)
            if (slots[i] != GA_FILTERED)
                slots[i] = ga_claim_word(layout, args->table, slots[i], keys[i], &added);
    }
    return added;
}

/* A local slot belongs to the first group that asks for it, and owners[] holds that group's slot plus one. */
GA_INLINE uint32_t ga_cached_target(const ga_group_args *args, uint32_t *owners, uint32_t slot,
                                    uint32_t copy) {
    const uint32_t rows = args->local_slots / args->copies;
    uint32_t hash = slot * 0x9E3779B1u;
    for (int attempt = 0; attempt < 3; attempt++) {
        uint32_t at = (uint32_t)((uint64_t)hash * rows >> 32) * args->copies + copy;
        if (ga_local_claim(&owners[at], slot + 1))
            return at;
        hash = (hash ^ hash >> 15) * 0x85EBCA6Bu;
    }
    return slot | GA_GLOBAL;
}

/* Counts the NULLs, and sends their rows to a spare slot. */
GA_INLINE void ga_drop_nulls(const ga_tables *tables, const ga_cells *cells, const ga_tile *tile,
                             uint32_t spare, uint32_t *targets) {
    uint8_t tags[GA_LANE_ROWS];
    ga_load_tags(&tile->columns[cells->column], tile->row, tile->count, tags);
    GA_EACH_ROW (i, tile->count) {
        bool null = tags[i] == GA_TAG_NULL;
        ga_count(tables, null ? targets[i] : spare, cells->nulls);
        targets[i] = null ? spare : targets[i];
    }
}

GA_INLINE void ga_add_extremes(const ga_tables *tables, const ga_cells *cells, int count,
                               const int64_t *orders, const uint32_t *targets) {
    const uint32_t min = cells->min, max = cells->max;
    if (min) {
        GA_EACH_ROW (i, count)
            ga_raise(tables, targets[i], min, (uint64_t)ga_extreme_rank(orders[i], true) ^ GA_SIGN);
    }
    if (max) {
        GA_EACH_ROW (i, count)
            ga_raise(tables, targets[i], max, (uint64_t)ga_extreme_rank(orders[i], false) ^ GA_SIGN);
    }
}

GA_INLINE void ga_add_integers(const ga_tables *tables, const ga_cells *cells, int count,
                               const int64_t *values, const uint32_t *targets) {
    const uint32_t sum = cells->sum;
    if (cells->digits == 1) {
        GA_EACH_ROW (i, count)
            ga_add(tables, targets[i], sum, values[i]);
    } else if (sum) {
        GA_EACH_ROW (i, count) {
            ga_add(tables, targets[i], sum, ga_sum_digit(values[i], 0, 2));
            ga_add(tables, targets[i], sum + 1, ga_sum_digit(values[i], 1, 2));
        }
    }
    ga_add_extremes(tables, cells, count, values, targets);
}

GA_INLINE void ga_add_floats(const ga_tables *tables, const ga_cells *cells, int count, int64_t *values,
                             const uint32_t *targets) {
    const uint32_t sum = cells->sum, specials = cells->specials, last = cells->digits - 1u;
    const int exponent = cells->exponent;
    GA_EACH_ROW (i, count) {
        if (ga_is_spare(tables, targets[i]))
            continue;
        if (specials && ga_float_special(values[i]) != GA_NOT_SPECIAL) {
            ga_count(tables, targets[i], specials + (uint32_t)ga_float_special(values[i]));
        } else if (sum && values[i]) {
            /* Digits past the sum's last are zero. */
            int64_t digits[3];
            uint32_t place = (uint32_t)ga_float_digits(values[i], exponent, digits);
            ga_add(tables, targets[i], sum + GA_MIN(place, last), digits[0]);
            ga_add(tables, targets[i], sum + GA_MIN(place + 1, last), digits[1]);
            ga_add(tables, targets[i], sum + GA_MIN(place + 2, last), digits[2]);
        }
    }
    if (cells->min || cells->max) {
        GA_EACH_ROW (i, count)
            values[i] = ga_float_order(ga_float_one_nan(values[i]));
        ga_add_extremes(tables, cells, count, values, targets);
    }
}

GA_INLINE void ga_add_bits(const ga_tables *tables, const ga_cells *cells, int count, const int64_t *values,
                           const uint32_t *targets) {
    GA_EACH_ROW (i, count) {
        if (cells->any_bits && !ga_is_spare(tables, targets[i]))
            ga_merge_bits(ga_target_word(tables, targets[i], cells->any_bits), (uint64_t)values[i], false);
        if (cells->odd_bits && !ga_is_spare(tables, targets[i]))
            ga_merge_bits(ga_target_word(tables, targets[i], cells->odd_bits), (uint64_t)values[i], true);
    }
}

/* One numeric of any scale and width. */
GA_OUTLINE void ga_add_numeric(ga_tables tables, const ga_cells *cells, const ga_column *column, uint32_t row,
                               uint32_t target) {
    ga_value value = ga_column_value(column, row);
    if (value.tag > GA_MAX_SCALE) {
        if (cells->specials && value.tag < GA_TAG_NULL)
            ga_count(&tables, target, (uint32_t)(cells->specials + value.tag - GA_TAG_NEG_INF));
        return;
    }
    if (cells->largest_scale)
        ga_raise(&tables, target, cells->largest_scale, value.tag);
    if (cells->sum) {
        ga_i128 digits = ga_digits(ga_numeric_widen(value, cells->scale));
        for (int d = 0; d < cells->digits; d++)
            ga_add(&tables, target, (uint32_t)(cells->sum + d), ga_sum_digit(digits, d, cells->digits));
    }
    for (int is_min = 0; is_min < 2; is_min++) {
        uint32_t word = is_min ? cells->min : cells->max;
        if (word && cells->two_words)
            ga_raise_wide(&tables, target, word, ga_numeric_extreme(cells, value, is_min));
        else if (word)
            ga_raise(&tables, target, word, (uint64_t)ga_numeric_extreme(cells, value, is_min));
    }
}

GA_INLINE void ga_add_operand(const ga_tables *tables, const ga_cells *cells, const ga_tile *tile,
                              uint32_t spare, const uint32_t *row_targets, bool plain) {
    const ga_column *column = &tile->columns[cells->column];
    const bool bits = !plain && (cells->any_bits | cells->odd_bits);
    bool reads_values = cells->sum | cells->min | cells->max | cells->specials | cells->largest_scale | bits;
    if (!reads_values && !cells->nulls)
        return;
    uint32_t targets[GA_LANE_ROWS];
    GA_EACH_ROW (i, tile->count)
        targets[i] = row_targets[i];
    if (cells->nulls)
        ga_drop_nulls(tables, cells, tile, spare, targets);
    if (!reads_values)
        return;
    if (!plain && cells->kind == GA_NUMERIC && !cells->plain) {
        GA_EACH_ROW (i, tile->count)
            if (!ga_is_spare(tables, targets[i]))
                ga_add_numeric(*tables, cells, column, tile->row + GA_AT(i), targets[i]);
        return;
    }
    int64_t values[GA_LANE_ROWS];
    ga_load_low(column, tile->row, tile->count, 0, values);
    if (bits)
        ga_add_bits(tables, cells, tile->count, values, targets);
    if (cells->kind == GA_FLOAT)
        ga_add_floats(tables, cells, tile->count, values, targets);
    else
        ga_add_integers(tables, cells, tile->count, values, targets);
}

/* Merges `copies` neighbouring local slots into a slot of the global table. */
GA_INLINE void ga_flush_slot(const ga_layout *layout, const ga_tables *tables, uint32_t first,
                             uint32_t copies, uint32_t slot, bool plain) {
    for (uint32_t word = 0; word < layout->max_end; word++) {
        const uint64_t *plane = ga_plane(tables, word);
        bool adds = word < layout->add_end;
        uint64_t merged = 0;
        for (uint32_t at = first; at < first + copies; at++)
            merged =
                adds ? merged + ga_local_sum(plane, tables->planes_apart, at) : GA_MAX(merged, plane[at]);
        if (merged == 0 && word == 0)
            return;
        if (merged && adds)
            ga_atomic_add(ga_global_word(tables, slot, word), merged);
        else if (merged)
            ga_atomic_max(ga_global_word(tables, slot, word), merged);
    }
    for (uint32_t word = layout->max_end; !plain && word < layout->pair_end; word += 2) {
        uint64_t *pair = ga_global_word(tables, slot, word);
        for (uint32_t at = first; at < first + copies; at++)
            ga_raise_pair(pair, pair + 1, ga_plane(tables, word)[at], ga_plane(tables, word + 1)[at]);
    }
    for (uint32_t word = layout->pair_end; !plain && word < layout->state_words; word++)
        for (uint32_t at = first; at < first + copies; at++)
            ga_merge_bits(ga_global_word(tables, slot, word), ga_plane(tables, word)[at],
                          word >= layout->or_end);
}

/* Hands out tiles in order while the table has room, so that the host can grow it and go on from there. */
GA_INLINE bool ga_next_tile_with_room(const ga_group_args *args, const ga_worker *worker, ga_tile *tile) {
    uint64_t number = args->frame.ntiles;
    if (worker->lane == 0 && ga_load_relaxed(&args->progress->groups) <= args->group_limit)
        number = ga_fetch_add(&args->progress->next_tile, 1);
    number = ga_lanes_first(number);
    if (number >= args->frame.ntiles)
        return false;
    ga_tile_locate(tile, worker, &args->frame, (uint32_t)number);
    return true;
}

GA_INLINE uint32_t *ga_owners(const ga_layout *layout, const ga_tables *tables) {
    return (uint32_t *)ga_plane(tables, layout->state_words);
}

GA_INLINE void ga_group_tile(const ga_group_args *args, const ga_worker *worker, const ga_tables *tables,
                             const ga_tile *tile, int rows, int method, bool plain) {
    const ga_layout *layout = &args->layout;
    const uint32_t spare = tables->spare + worker->lane, copies = args->copies,
                   copy = worker->lane & (copies - 1);
    uint32_t targets[GA_LANE_ROWS];
    uint32_t added = ga_find_slots(args, tile, rows, method, plain, targets);
    if (method == GA_GROUP_HASH)
        ga_reserve(worker, &args->progress->groups, added);
    GA_EACH_ROW (i, tile->count) {
        if (method == GA_GROUP_LOCAL)
            targets[i] = targets[i] == GA_FILTERED ? spare : targets[i] * copies + copy;
        else
            targets[i] = targets[i] == GA_FILTERED
                             ? spare
                             : ga_cached_target(args, ga_owners(layout, tables), targets[i], copy);
    }
    GA_EACH_ROW (i, tile->count)
        ga_count(tables, targets[i], 0);
    for (int o = 0; o < layout->noperands; o++)
        ga_add_operand(tables, &layout->cells[o], tile, spare, targets, plain);
}

/* If `plain`, it and the method are constants, and what they rule out is not compiled. */
GA_INLINE void ga_group(const ga_group_args *args, ga_worker *worker, int method, bool plain) {
    const ga_layout *layout = &args->layout;
    const uint32_t local_slots = args->local_slots, apart = local_slots + GA_SPARE_SLOTS,
                   copies = args->copies;
    const ga_tables tables = {
        args->table + layout->key_words,  ga_slot_words(layout), worker->local, apart, local_slots,
        plain && method == GA_GROUP_LOCAL};
    uint32_t *owners = ga_owners(layout, &tables);
    for (uint32_t w = worker->thread; w < apart * layout->state_words; w += GA_BLOCK_THREADS)
        worker->local[w] = 0;
    for (uint32_t at = worker->thread; method != GA_GROUP_LOCAL && at < local_slots; at += GA_BLOCK_THREADS)
        owners[at] = 0;
    ga_block_sync();

    ga_tile tile = {0};
    while (method == GA_GROUP_HASH ? ga_next_tile_with_room(args, worker, &tile)
                                   : ga_next_frame_tile(worker, &args->frame, &tile)) {
        int rows = ga_tile_fill(&tile);
        ga_group_tile(args, worker, &tables, &tile, rows, method, plain);
    }

    ga_block_sync();
    if (method == GA_GROUP_LOCAL) {
        for (uint32_t slot = worker->thread; slot < layout->slots; slot += GA_BLOCK_THREADS)
            ga_flush_slot(layout, &tables, slot * copies, copies, slot, plain);
    } else {
        for (uint32_t at = worker->thread; at < local_slots; at += GA_BLOCK_THREADS)
            if (owners[at])
                ga_flush_slot(layout, &tables, at, 1, owners[at] - 1, plain);
    }
}

GA_INLINE void ga_kernel_group_local(const ga_group_args *args, ga_worker *worker) {
    ga_group(args, worker, GA_GROUP_LOCAL, true);
}

GA_INLINE void ga_kernel_group_direct(const ga_group_args *args, ga_worker *worker) {
    ga_group(args, worker, GA_GROUP_DIRECT, true);
}

GA_INLINE void ga_kernel_group_hash(const ga_group_args *args, ga_worker *worker) {
    ga_group(args, worker, GA_GROUP_HASH, true);
}

GA_INLINE void ga_kernel_group_any(const ga_group_args *args, ga_worker *worker) {
    ga_group(args, worker, args->method, false);
}

#endif
