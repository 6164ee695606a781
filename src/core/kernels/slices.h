/*
 * Groups rows that are in the order of the table's slots. Each slice of the table has one block to itself,
 * which reads it into local memory, adds its part of the rows there, and writes it back. So the table is only
 * ever streamed. It must have plain states, and be direct or probed linearly.
 */
#ifndef GA_KERNELS_SLICES_H
#define GA_KERNELS_SLICES_H

#include "core/kernels/accumulate.h"
#include "core/kernels/row_keys.h"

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
    const uint32_t slot_step = GA_BLOCK_THREADS / slot_words, word_step = GA_BLOCK_THREADS % slot_words;
    uint64_t *table = (uint64_t *)ga_in_global_memory(ga_slot_at(layout, args->table, slice->first));
    uint32_t at = worker->thread / slot_words, word = worker->thread % slot_words, keys = 0;
    GA_UNROLLED_BY_FOUR for (uint32_t n = worker->thread; n < slice->slots * slot_words;
                             n += GA_BLOCK_THREADS) {
        uint64_t *plane = worker->local + (uint32_t)(word * size), value;
        const bool is_sum = word >= layout->key_words && word < sums_end;
        if (copy == GA_WRITE_SLICE)
            table[n] = value = is_sum ? ga_local_sum(plane, size, at) : plane[at];
        else if (value = table[n], is_sum)
            ga_local_set_sum(plane, size, at, value);
        else
            plane[at] = value;
        keys += word + 1 == layout->key_words && value;
        word += word_step;
        at += slot_step + (word >= slot_words);
        word -= word >= slot_words ? slot_words : 0;
    }
    return keys;
}

/* Whether a slot has another key. If not, `whole` says whether it has all of this one. */
GA_INLINE bool ga_is_taken(const ga_slice *slice, uint32_t at, const uint64_t *key, int words, bool *whole) {
    bool taken = false;
    for (int w = 0; w < words; w++) {
        const uint64_t found = ga_local_read(slice->keys + (uint32_t)(w * slice->states.planes_apart + at));
        *whole = found != 0;
        taken |= (found != 0) & (found != ga_word_to_store(key, w));
    }
    return taken;
}

/* Tries the slots that ga_probe_key would. Gives GA_UNSETTLED past the slice. All lanes must call it. */
GA_INLINE uint32_t ga_probe_slice(const ga_layout *layout, const ga_slice *slice, const uint64_t *key,
                                  int words, bool wanted) {
    const uint32_t home = ga_home_slot(layout, key, words) - slice->first, turn = home % GA_WINDOW;

    /* The table's last slot is in no window, and is left to ga_probe_key. */
    const uint32_t end = slice->slots / GA_WINDOW * GA_WINDOW;
    uint32_t next = home - turn;
    for (bool open = wanted; ga_lanes_any(open);) {
        bool whole = true;
        while (open && next < end && ga_is_taken(slice, ga_within_window(next, turn), key, words, &whole))
            next++;
        open &= next < end && !whole;
        ga_lanes_join();
        bool claimed = open;
        for (int w = 0; claimed && w < words; w++) {
            const uint64_t stored = ga_word_to_store(key, w);
            const uint64_t found = ga_local_swap(
                slice->keys + (uint32_t)(w * slice->states.planes_apart + ga_within_window(next, turn)), 0,
                stored);
            claimed = found == 0 || found == stored;
        }
        open &= !claimed;
    }
    return !wanted ? GA_NO_SLOT : next < end ? ga_within_window(next, turn) : GA_UNSETTLED;
}

GA_INLINE void ga_find_in_slice(const ga_layout *layout, const ga_slice *slice, const ga_tile *tile, int rows,
                                int words, uint32_t *targets) {
    uint64_t first[GA_LANE_ROWS], second[GA_LANE_ROWS];
    ga_pack_word(layout, tile, 0, words > 1, words == 0, first);
    if (words > 1)
        ga_pack_word(layout, tile, 1, true, false, second);
    GA_EACH_ROW (i, tile->count) {
        const uint64_t key[GA_SLICE_KEY_WORDS] = {first[i], words > 1 ? second[i] : 0};
        const uint32_t direct = (uint32_t)key[0] - slice->first;
        targets[i] = words                   ? ga_probe_slice(layout, slice, key, words, i < rows)
                     : i >= rows             ? GA_NO_SLOT
                     : direct < slice->slots ? direct
                                             : GA_UNSETTLED;
    }
}

GA_INLINE void ga_list_unsettled(const ga_slice_args *args, const ga_worker *worker, const ga_tile *tile,
                                 const uint32_t *targets) {
    uint32_t count = 0;
    GA_EACH_ROW (i, tile->count)
        count += targets[i] == GA_UNSETTLED;
    if (count == 0)
        return;
    int32_t *next = args->left + ga_fetch_add(&args->progress->next, count);
    GA_EACH_ROW (i, tile->count)
        if (targets[i] == GA_UNSETTLED)
            *next++ = (int32_t)(tile->row + GA_AT(i));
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
        if (layout->key_words == 0)
            ga_find_in_slice(layout, slice, &tile, count, 0, targets);
        else if (layout->key_words == 1)
            ga_find_in_slice(layout, slice, &tile, count, 1, targets);
        else
            ga_find_in_slice(layout, slice, &tile, count, GA_SLICE_KEY_WORDS, targets);
        ga_list_unsettled(args, worker, &tile, targets);
        ga_lanes_join();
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
        for (uint32_t w = worker->thread; args->blank && w < size * ga_slot_words(layout);
             w += GA_BLOCK_THREADS)
            worker->local[w] = 0;
        if (!args->blank)
            added -= ga_copy_slice(args, worker, &slice, GA_READ_SLICE);
        ga_block_sync();
        ga_add_to_slice(args, worker, &slice, first_row, rows);
        ga_block_sync();
        added += ga_copy_slice(args, worker, &slice, GA_WRITE_SLICE);
        ga_report_added(args->progress, worker, added);
        ga_block_sync();
    }
}

#endif
