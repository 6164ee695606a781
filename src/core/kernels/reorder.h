/*
 * Kernels that bring the rows of a group together, in the order of the table's slots. A row's position in
 * that order is the high half of its key's hash, or for a table that the key indexes, of the key stretched to
 * 64 bits.
 */
#ifndef GA_KERNELS_REORDER_H
#define GA_KERNELS_REORDER_H

#include "core/kernels/row_slots.h"

typedef struct {
    uint64_t hashes[GA_LANE_ROWS];
} ga_lane_hashes;

/* A call, as ga_call_claim_wide is. */
GA_OUTLINE ga_lane_hashes ga_call_hash_rows(const ga_group_args *args, ga_tile tile) {
    ga_lane_hashes made;
    uint32_t marks[GA_LANE_ROWS];
    const int rows = ga_tile_fill(&tile);
    ga_mark_live(&args->frame, &tile, rows, marks);
    ga_hash_rows(&args->layout, &tile, marks, made.hashes);
    return made;
}

GA_INLINE void ga_order_plain_keys(const ga_reorder_args *args, const ga_tile *tile, bool narrow,
                                   uint32_t *orders) {
    uint64_t keys[GA_LANE_ROWS];
    ga_pack_keys(&args->group.layout, tile, narrow, keys);
    if (narrow && args->stretch) {
        GA_EACH_ROW (i, tile->count)
            orders[i] = (uint32_t)(keys[i] * args->stretch >> 32);
    } else {
        GA_EACH_ROW (i, tile->count)
            orders[i] = (uint32_t)(ga_hash_key(args->group.layout.seed, &keys[i], 1) >> 32);
    }
}

/*
 * `marks` is GA_NO_SLOT for the rows that are filtered out or done. `plain` is whether the keys are, and as a
 * constant it spares the kernel the registers that the call needs.
 */
GA_INLINE void ga_order_rows(const ga_reorder_args *args, ga_tile *tile, bool plain, uint32_t *marks,
                             uint32_t *orders) {
    const ga_tile unfilled = *tile;
    const int rows = ga_tile_fill(tile);
    if (plain && args->narrow) {
        ga_order_plain_keys(args, tile, true, orders);
    } else if (plain) {
        ga_order_plain_keys(args, tile, false, orders);
    } else {
        const ga_lane_hashes made = ga_call_hash_rows(&args->group, unfilled);
        GA_EACH_ROW (i, tile->count)
            orders[i] = (uint32_t)(made.hashes[i] >> 32);
    }
    ga_mark_live(&args->group.frame, tile, ga_is_done(&args->group, tile) ? 0 : rows, marks);
}

/* Only a share of the keys is sampled, but every row of those, so skew does not matter. Returns the new
 * cells. */
GA_INLINE uint32_t ga_fill_cells(const ga_reorder_args *args, int count, const uint32_t *marks,
                                 uint32_t *orders) {
    uint8_t sampled[GA_LANE_ROWS];
    uint32_t filled = 0;
    ga_subset rows;
    if (args->stretch) {
        GA_EACH_ROW (i, count)
            orders[i] = (uint32_t)(ga_hash_word(0, orders[i]) >> 32);
    }
    GA_EACH_ROW (i, count)
        sampled[i] = (marks[i] != GA_NO_SLOT) & ((orders[i] & args->sample_mask) == 0);
    ga_choose_rows(&rows, sampled, count);
    for (int i; (i = ga_take_chosen_row(&rows)) >= 0;) {
        uint64_t *cell = args->cells + (ga_row_of(orders, i) >> (32 - GA_CELL_BITS));
        filled += ga_load_cached(cell) == 0 && ga_claim_word(cell, 1) == 0;
    }
    ga_lanes_join();
    return filled;
}

GA_INLINE void ga_survey_keys(const ga_reorder_args *args, ga_worker *worker, bool plain) {
    const uint32_t nparts = 1u << args->bits;
    uint32_t *counts = (uint32_t *)worker->local, filled = 0, pairs = 0, repeats = 0;

    /* The rows that do not count go to one more part. */
    for (uint32_t part = worker->thread; part <= nparts; part += GA_BLOCK_THREADS)
        counts[part] = 0;
    ga_block_sync();
    for (ga_tile tile = {0}; ga_next_frame_tile(worker, &args->group.frame, &tile);) {
        uint32_t marks[GA_LANE_ROWS], orders[GA_LANE_ROWS];
        ga_order_rows(args, &tile, plain, marks, orders);
        GA_EACH_ROW (i, tile.count)
            ga_local_take(&counts[marks[i] == GA_NO_SLOT ? nparts : orders[i] >> (32 - args->bits)]);
        filled += ga_fill_cells(args, tile.count, marks, orders);
        const uint64_t beside =
            GA_LANES > 1 ? ga_lanes_from(orders[0], worker->lane ^ 1) : orders[tile.count > 1];
        pairs += marks[0] != GA_NO_SLOT;
        repeats += marks[0] != GA_NO_SLOT && orders[0] == (uint32_t)beside;
    }
    ga_reserve(worker, &args->survey->filled, filled);
    ga_reserve(worker, &args->survey->pairs, pairs);
    ga_reserve(worker, &args->survey->repeats, repeats);
    ga_block_sync();
    for (uint32_t part = worker->thread; part < nparts; part += GA_BLOCK_THREADS)
        ga_atomic_add(&args->parts[part], counts[part]);
}

GA_INLINE void ga_kernel_survey(const ga_reorder_args *args, ga_worker *worker) {
    ga_survey_keys(args, worker, true);
}

GA_INLINE void ga_kernel_survey_any(const ga_reorder_args *args, ga_worker *worker) {
    ga_survey_keys(args, worker, false);
}

/* Rows that do not count sort after all the others. */
GA_INLINE void ga_kernel_sort_keys(const ga_reorder_args *args, ga_worker *worker) {
    for (ga_tile tile = {0}; ga_next_frame_tile(worker, &args->group.frame, &tile);) {
        uint32_t marks[GA_LANE_ROWS], orders[GA_LANE_ROWS];
        ga_order_rows(args, &tile, args->group.layout.plain_keys, marks, orders);
        GA_EACH_ROW (i, GA_LANE_ROWS) {
            const size_t at = tile.position + GA_AT(i);
            args->keys[at] = i < tile.count && marks[i] != GA_NO_SLOT ? orders[i] >> (32 - args->bits)
                                                                      : GA_BIT(args->bits);
            args->rows[at] = (uint32_t)at;
        }
    }
}

#endif
