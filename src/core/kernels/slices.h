/*
 * Groups rows that are in the order of the table's slots. Each slice of the table has one block to itself,
 * which reads it into local memory, adds its part of the rows there, and writes it back. So the table is only
 * ever streamed. It must have plain states, and be direct or probed linearly.
 */
#ifndef GA_KERNELS_SLICES_H
#define GA_KERNELS_SLICES_H

#include "core/kernels/accumulate.h"
#include "core/kernels/row_keys.h"

/* Slots of the home window that are tried for all of a tile's rows at once. */
#define GA_FIRST_TRIES 3

/* Local memory has a plane for each word of a slot: the keys' and then the states'. */
typedef struct {
    uint32_t first, slots;
    uint64_t *keys;
    ga_tables states;
} ga_slice;

/* No key of the part has an earlier home. A hash table's slices are whole windows. */
GA_INLINE uint32_t ga_slice_start(const ga_slice_args *args, uint32_t part) {
    const uint64_t least = (uint64_t)part << (64 - args->bits);
    if (part >> args->bits)
        return args->layout.slots;
    if (args->stretch)
        return part ? (uint32_t)GA_MIN((least - 1) / args->stretch + 1, args->layout.slots) : 0;
    return ga_hash_range(least, args->layout.slots - 1) / GA_WINDOW * GA_WINDOW;
}

typedef enum {
    GA_READ_SLICE,
    GA_WRITE_SLICE
} ga_slice_copy;

/* Neighbouring threads take neighbouring words of the table. Returns how many keys this thread met. */
GA_INLINE uint32_t ga_copy_slice(const ga_slice_args *args, const ga_worker *worker, const ga_slice *slice,
                                 ga_slice_copy copy) {
    const ga_layout *layout = &args->layout;
    const uint32_t slot_words = ga_slot_words(layout), size = slice->states.planes_apart,
                   sums_end = ga_state_offset(layout) + layout->add_end;
    const uint32_t slot_step = GA_MAX(GA_BLOCK_THREADS / slot_words, 1), step = slot_step * slot_words;
    uint32_t keys = 0;
    for (uint32_t first = worker->thread; first < step; first += GA_BLOCK_THREADS) {
        const uint32_t word = first % slot_words;
        const bool is_sum = word >= layout->key_words && word < sums_end;
        uint64_t *plane = worker->local + (uint32_t)(word * size), value;
        uint64_t *global =
            (uint64_t *)ga_in_global_memory(ga_slot_at(layout, args->table, slice->first)) + first;
        uint32_t set = 0;
        GA_UNROLLED_BY_FOUR for (uint32_t at = first / slot_words; at < slice->slots;
                                 at += slot_step, global += step) {
            value = copy == GA_READ_SLICE ? *global : is_sum ? ga_local_sum(plane, size, at) : plane[at];
            if (copy == GA_WRITE_SLICE)
                *global = value;
            else if (is_sum)
                ga_local_set_sum(plane, size, at, value);
            else
                plane[at] = value;
            set += value != 0;
        }
        keys += word + 1 == layout->key_words ? set : 0;
    }
    return keys;
}

/*
 * Whether the slot has this key, which it is given if it is empty. A lane that is not `trying` goes through
 * the motions in a spare slot, which is cheaper than a branch. The key's words are as they are stored.
 */
GA_INLINE bool ga_try_in_slice(const ga_worker *worker, const ga_slice *slice, uint32_t at,
                               const uint64_t *key, int words, bool trying) {
    for (int w = 0; w < words; w++) {
        at = trying ? at : slice->states.spare + worker->lane;
        const uint64_t found =
            ga_local_swap(slice->keys + (uint32_t)(w * slice->states.planes_apart + at), 0, key[w]);
        trying &= (found == 0) | (found == key[w]);
    }
    return trying;
}

/* The table's last slot is in no window, and is left to ga_probe_key. */
GA_INLINE uint32_t ga_windows_end(const ga_slice *slice) {
    return slice->slots / GA_WINDOW * GA_WINDOW;
}

/* Goes on after the first tries, as ga_probe_key would. Gives GA_UNSETTLED past the slice. All lanes must
 * call it. */
GA_INLINE uint32_t ga_probe_slice(const ga_worker *worker, const ga_slice *slice, uint32_t home,
                                  const uint64_t *key, int words, bool trying) {
    const uint32_t end = ga_windows_end(slice);
    uint32_t next = home / GA_WINDOW * GA_WINDOW + GA_FIRST_TRIES, slot = GA_UNSETTLED;
    trying &= home < end;
    do {
        const uint32_t at = ga_within_window(next++, home);
        const bool found = ga_try_in_slice(worker, slice, at, key, words, trying);
        slot = found ? at : slot;
        trying &= !found & (next < end);
    } while (ga_lanes_any(trying));
    return slot;
}

/* For the rows that are GA_UNSETTLED. */
GA_INLINE void ga_find_in_slice(const ga_layout *layout, const ga_worker *worker, const ga_slice *slice,
                                const ga_tile *tile, int words, uint32_t *targets) {
    uint64_t first[GA_LANE_ROWS], second[GA_LANE_ROWS];
    uint32_t homes[GA_LANE_ROWS];
    ga_pack_word(layout, tile, 0, words > 1, words == 0, first);
    if (words == 0) {
        GA_EACH_ROW (i, tile->count)
            if (targets[i] == GA_UNSETTLED && (uint32_t)first[i] - slice->first < slice->slots)
                targets[i] = (uint32_t)first[i] - slice->first;
        return;
    }
    if (words > 1)
        ga_pack_word(layout, tile, 1, true, false, second);
    GA_EACH_ROW (i, tile->count) {
        const uint64_t key[GA_SLICE_KEY_WORDS] = {first[i], words > 1 ? second[i] : 0};
        homes[i] = ga_home_slot(layout, key, words) - slice->first;
        first[i] = ga_stored_word(first[i]);
    }
    GA_UNROLLED for (uint32_t tried = 0; tried < GA_FIRST_TRIES; tried++) {
        GA_EACH_ROW (i, tile->count) {
            const uint64_t key[GA_SLICE_KEY_WORDS] = {first[i], words > 1 ? second[i] : 0};
            const uint32_t at = ga_within_window(homes[i], tried);
            const bool trying = (targets[i] == GA_UNSETTLED) & (homes[i] < ga_windows_end(slice));
            targets[i] = ga_try_in_slice(worker, slice, at, key, words, trying) ? at : targets[i];
        }
    }
    ga_subset rows;
    ga_choose_unsettled(&rows, targets, tile->count);
    for (int i; ga_lanes_any((i = ga_take_chosen_row(&rows)) >= 0);) {
        const uint64_t key[GA_SLICE_KEY_WORDS] = {ga_row_of(first, i), words > 1 ? ga_row_of(second, i) : 0};
        ga_set_row(targets, i, ga_probe_slice(worker, slice, ga_row_of(homes, i), key, words, i >= 0));
    }
}

GA_INLINE void ga_list_unsettled(const ga_slice_args *args, const ga_tile *tile, const uint32_t *targets) {
    ga_subset rows;
    ga_choose_unsettled(&rows, targets, tile->count);
    for (int i; ga_lanes_any((i = ga_take_chosen_row(&rows)) >= 0);)
        if (i >= 0)
            args->left[ga_fetch_add(&args->progress->next, 1)] = (int32_t)(tile->row + GA_AT(i));
}

GA_INLINE void ga_add_to_slice(const ga_slice_args *args, const ga_worker *worker, const ga_slice *slice,
                               uint32_t first_row, uint32_t rows) {
    const ga_layout *layout = &args->layout;
    ga_tile tile = {.columns = args->frame.columns};
    for (uint32_t number = worker->thread / GA_LANES; number * GA_TILE_ROWS < rows;
         number += GA_BLOCK_TILES) {
        uint32_t targets[GA_LANE_ROWS];
        ga_tile_cut(&tile, worker, number, rows);
        tile.row += first_row;
        ga_prefetch_tile(worker, tile.columns, args->frame.ahead, tile.row + GA_BLOCK_TILES * GA_TILE_ROWS,
                         first_row + rows);
        const int count = ga_tile_fill(&tile);
        GA_EACH_ROW (i, tile.count)
            targets[i] = i < count ? GA_UNSETTLED : GA_NO_SLOT;
        if (layout->key_words == 0)
            ga_find_in_slice(layout, worker, slice, &tile, 0, targets);
        else if (layout->key_words == 1)
            ga_find_in_slice(layout, worker, slice, &tile, 1, targets);
        else
            ga_find_in_slice(layout, worker, slice, &tile, GA_SLICE_KEY_WORDS, targets);
        ga_list_unsettled(args, &tile, targets);
        GA_EACH_ROW (i, tile.count)
            targets[i] = targets[i] < GA_UNSETTLED ? targets[i] : slice->states.spare + worker->lane;
        ga_add_tile(layout, worker, &slice->states, &tile, targets, true);
    }
}

GA_INLINE void ga_kernel_group_slices(const ga_slice_args *args, ga_worker *worker) {
    const ga_layout *layout = &args->layout;
    const uint32_t size = args->most_slots + GA_SPARE_SLOTS;
    ga_slice slice = {.keys = worker->local,
                      .states = {.planes = worker->local + (uint32_t)(layout->key_words * size),
                                 .planes_apart = size,
                                 .first_word = !layout->counts_rows,
                                 .spare = args->most_slots,
                                 .only_local = true}};
    for (uint32_t part, added = 0; ga_next_item(worker, 1u << args->bits, &part); added = 0) {
        const uint32_t first_row = part ? (uint32_t)args->ends[part - 1] : 0,
                       end = (uint32_t)args->ends[part];
        const uint32_t rows = end - first_row <= args->most_rows ? end - first_row : 0;
        if (rows == 0 && !args->blank)
            continue;
        ga_prefetch_tile(worker, args->frame.columns, args->frame.ahead,
                         first_row + worker->thread / GA_LANES * GA_TILE_ROWS + worker->lane,
                         first_row + rows);
        slice.first = ga_slice_start(args, part);
        slice.slots = ga_slice_start(args, part + 1) - slice.first;
        if (args->blank) {
            GA_UNROLLED_BY_FOUR for (uint32_t w = worker->thread; w < size * ga_slot_words(layout);
                                     w += GA_BLOCK_THREADS) worker->local[w] = 0;
        } else {
            added -= ga_copy_slice(args, worker, &slice, GA_READ_SLICE);
        }
        ga_block_sync();
        ga_add_to_slice(args, worker, &slice, first_row, rows);
        ga_block_sync();
        added += ga_copy_slice(args, worker, &slice, GA_WRITE_SLICE);
        ga_report_added(args->progress, worker, added);
        ga_block_sync();
    }
}

#endif
