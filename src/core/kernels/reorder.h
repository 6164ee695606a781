/*
 * Kernels that bring the rows of a group together, in the order of the table's slots. A row's position in
 * that order is its key's hash, or for a table that the key indexes, the key stretched to 64 bits.
 */
#ifndef GA_KERNELS_REORDER_H
#define GA_KERNELS_REORDER_H

#include "core/kernels/row_keys.h"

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

/* `marks` is GA_NO_SLOT for the rows that are filtered out or done. */
GA_INLINE void ga_order_rows(const ga_reorder_args *args, ga_tile *tile, uint32_t *marks, uint64_t *orders) {
    const ga_layout *layout = &args->group.layout;
    const ga_tile unfilled = *tile;
    const int rows = ga_tile_fill(tile);
    if (layout->plain_keys) {
        ga_pack_keys(layout, tile, false, orders);
        if (args->stretch) {
            GA_EACH_ROW (i, tile->count)
                orders[i] *= args->stretch;
        } else {
            GA_EACH_ROW (i, tile->count)
                orders[i] = ga_hash_key(layout->seed, &orders[i], 1);
        }
    } else {
        const ga_lane_hashes made = ga_call_hash_rows(&args->group, unfilled);
        GA_EACH_ROW (i, tile->count)
            orders[i] = made.hashes[i];
    }
    ga_mark_live(&args->group.frame, tile, ga_is_done(&args->group, tile) ? 0 : rows, marks);
}

/* Only a share of the keys is sampled, but every row of those, so skew does not matter. Returns the new
 * cells. */
GA_INLINE uint32_t ga_fill_cells(const ga_reorder_args *args, int count, const uint32_t *marks,
                                 uint64_t *orders) {
    uint8_t sampled[GA_LANE_ROWS];
    uint32_t filled = 0;
    ga_subset rows;
    if (args->stretch) {
        GA_EACH_ROW (i, count)
            orders[i] = ga_hash_word(0, orders[i]);
    }
    GA_EACH_ROW (i, count)
        sampled[i] = (marks[i] != GA_NO_SLOT) & ((orders[i] >> 32 & args->sample_mask) == 0);
    ga_choose_rows(&rows, sampled, count);
    GA_EACH_CHOSEN_ROW (i, &rows) {
        uint64_t *cell = args->cells + (orders[i] >> (64 - GA_CELL_BITS));
        filled += ga_load_set_once(cell) == 0 && ga_claim_word(cell, 1) == 0;
    }
    return filled;
}

GA_INLINE void ga_kernel_survey(const ga_reorder_args *args, ga_worker *worker) {
    uint32_t filled = 0, pairs = 0, repeats = 0;

    /* The rows that do not count go to one more part. */
    for (uint32_t part = worker->thread; part <= GA_MOST_PARTS; part += GA_BLOCK_THREADS)
        worker->local[part] = 0;
    ga_block_sync();
    for (ga_tile tile = {0}; ga_next_frame_tile(worker, &args->group.frame, &tile);) {
        uint32_t marks[GA_LANE_ROWS];
        uint64_t orders[GA_LANE_ROWS];
        ga_order_rows(args, &tile, marks, orders);
        GA_EACH_ROW (i, tile.count)
            ga_local_count(worker->local, marks[i] == GA_NO_SLOT
                                              ? GA_MOST_PARTS
                                              : (uint32_t)(orders[i] >> (64 - GA_PART_BITS)));
        filled += ga_fill_cells(args, tile.count, marks, orders);
        const uint64_t beside =
            GA_LANES > 1 ? ga_lanes_from(orders[0], worker->lane ^ 1) : orders[tile.count > 1];
        pairs += marks[0] != GA_NO_SLOT;
        repeats += marks[0] != GA_NO_SLOT && orders[0] == beside;
    }
    ga_reserve(worker, &args->survey->filled, filled);
    ga_reserve(worker, &args->survey->pairs, pairs);
    ga_reserve(worker, &args->survey->repeats, repeats);
    ga_block_sync();
    for (uint32_t part = worker->thread; part < GA_MOST_PARTS; part += GA_BLOCK_THREADS)
        ga_atomic_add(&args->survey->rows[part], ga_local_sum(worker->local, GA_MOST_PARTS + 1, part));
}

/* Rows that do not count sort after all the others. */
GA_INLINE void ga_kernel_sort_keys(const ga_reorder_args *args, ga_worker *worker) {
    for (ga_tile tile = {0}; ga_next_frame_tile(worker, &args->group.frame, &tile);) {
        uint32_t marks[GA_LANE_ROWS];
        uint64_t orders[GA_LANE_ROWS];
        ga_order_rows(args, &tile, marks, orders);
        GA_EACH_ROW (i, GA_LANE_ROWS) {
            const size_t at = tile.position + GA_AT(i);
            args->keys[at] = i < tile.count && marks[i] != GA_NO_SLOT ? orders[i] >> (64 - args->bits)
                                                                      : GA_BIT(args->bits);
            args->rows[at] = (uint32_t)at;
        }
    }
}

/* A block's tiles, which it puts in order in local memory so that it can write each part's rows together. */
typedef struct {
    uint32_t first_tile, end_tile, piece;
    int64_t *values;  /* of one plane, in order. Before that, each row's part above its rank in it. */
    uint16_t *places; /* by row */
    uint16_t *parts;  /* by place */
    uint32_t *starts; /* by part: its rows, and then its first place */
    uint32_t *shifts; /* by part: from a place to the row that is written */
    uint32_t *count;
} ga_stage_area;

#define GA_NO_PLACE UINT16_MAX

#define GA_EACH_STAGED_TILE(number, area, worker)                                                            \
    for (uint32_t number = (area)->first_tile + (worker)->thread / GA_LANES; (number) < (area)->end_tile;    \
         (number) += GA_BLOCK_THREADS / GA_LANES)

GA_INLINE uint32_t ga_staged_row(const ga_stage_area *area, const ga_worker *worker, uint32_t number) {
    return (number - area->first_tile) * GA_TILE_ROWS + worker->lane;
}

GA_INLINE void ga_rank_in_parts(const ga_reorder_args *args, const ga_worker *worker,
                                const ga_stage_area *area) {
    ga_tile tile = {.piece = area->piece};
    GA_EACH_STAGED_TILE (number, area, worker) {
        uint32_t marks[GA_LANE_ROWS], *ranks = (uint32_t *)area->values + ga_staged_row(area, worker, number);
        uint64_t orders[GA_LANE_ROWS];
        ga_tile_enter(&tile, worker, &args->group.frame, number);
        ga_order_rows(args, &tile, marks, orders);
        GA_EACH_ROW (i, GA_LANE_ROWS) {
            const bool live = i < tile.count && marks[i] != GA_NO_SLOT;
            const uint32_t part = live ? (uint32_t)(orders[i] >> (64 - args->bits)) : 0;
            ranks[GA_AT(i)] = live ? part << 16 | ga_local_take(&area->starts[part]) : GA_NO_SLOT;
        }
    }
}

GA_INLINE void ga_place_parts(const ga_reorder_args *args, const ga_worker *worker,
                              const ga_stage_area *area) {
    for (uint32_t part = worker->thread; part < 1u << args->bits; part += GA_BLOCK_THREADS) {
        const uint32_t rows = area->starts[part], total = ga_lanes_sum(rows);
        const uint32_t first = rows ? (uint32_t)ga_fetch_add(&args->cursors[part], rows) : 0;
        const uint32_t start =
            ga_lanes_sum_before(worker, rows) +
            (uint32_t)ga_lanes_first(worker->lane ? 0 : ga_local_reserve(area->count, total));
        area->starts[part] = start;
        area->shifts[part] = first - start;
    }
    ga_block_sync();
    GA_EACH_STAGED_TILE (number, area, worker) {
        GA_EACH_ROW (i, GA_LANE_ROWS) {
            const size_t row = ga_staged_row(area, worker, number) + GA_AT(i);
            const uint32_t rank = ((const uint32_t *)area->values)[row];
            const uint32_t place =
                rank == GA_NO_SLOT ? GA_NO_PLACE : area->starts[rank >> 16] + (uint16_t)rank;
            area->places[row] = (uint16_t)place;
            if (place != GA_NO_PLACE)
                area->parts[place] = (uint16_t)(rank >> 16);
        }
    }
}

GA_INLINE void ga_load_plane(const ga_column *from, const ga_tile *tile, ga_column_plane plane,
                             int64_t *values) {
    if (plane == GA_LOW_WORDS) {
        ga_load_low(from, tile->row, tile->count, 0, values);
        return;
    }
    GA_EACH_ROW (i, tile->count) {
        const ga_value value = ga_column_value(from, tile->row + GA_AT(i));
        values[i] = plane == GA_TAGS ? value.tag : value.high;
    }
}

#define GA_SCATTER_AS(type)                                                                                  \
    for (uint32_t at = worker->thread; at < count; at += GA_BLOCK_THREADS)                                   \
    ((type *)data)[(uint32_t)(area->shifts[area->parts[at]] + at)] =                                         \
        (type)((uint64_t)area->values[at] - (uint64_t)to.base)

GA_INLINE void ga_scatter_plane(const ga_frame *frame, const ga_worker *worker, const ga_stage_area *area,
                                uint32_t column, ga_column_plane plane, ga_column to) {
    ga_tile tile = {.piece = area->piece};
    ga_block_sync();
    GA_EACH_STAGED_TILE (number, area, worker) {
        const uint16_t *places = area->places + ga_staged_row(area, worker, number);
        int64_t values[GA_LANE_ROWS];
        ga_tile_locate(&tile, worker, frame, number);
        ga_tile_fill(&tile);
        ga_load_plane(&tile.columns[column], &tile, plane, values);
        GA_EACH_ROW (i, tile.count)
            if (places[GA_AT(i)] != GA_NO_PLACE)
                area->values[places[GA_AT(i)]] = values[i];
    }
    ga_block_sync();
    const uint32_t count = *area->count;
    void *data = ga_in_global_memory(to.data);
    if (to.width == 8) {
        GA_SCATTER_AS(int64_t);
    } else if (to.width == 4) {
        GA_SCATTER_AS(int32_t);
    } else if (to.width == 2) {
        GA_SCATTER_AS(int16_t);
    } else {
        GA_SCATTER_AS(int8_t);
    }
}

GA_INLINE void ga_kernel_scatter(const ga_reorder_args *args, ga_worker *worker) {
    const ga_frame *frame = &args->group.frame;
    const uint32_t rows = args->staged_tiles * GA_TILE_ROWS, nparts = 1u << args->bits;
    ga_stage_area area = {.values = (int64_t *)worker->local};
    area.places = (uint16_t *)(area.values + rows);
    area.parts = area.places + rows;
    area.starts = (uint32_t *)(area.parts + rows);
    area.count = area.starts + nparts;
    area.shifts = area.count + 1;
    for (uint32_t item; ga_next_item(worker, GA_DIV_UP(frame->ntiles, args->staged_tiles), &item);) {
        area.first_tile = item * args->staged_tiles;
        area.end_tile = GA_MIN(area.first_tile + args->staged_tiles, frame->ntiles);
        area.piece = ga_piece_of(frame, area.piece, area.first_tile);
        for (uint32_t part = worker->thread; part <= nparts; part += GA_BLOCK_THREADS)
            area.starts[part] = 0;
        ga_block_sync();
        ga_rank_in_parts(args, worker, &area);
        ga_block_sync();
        ga_place_parts(args, worker, &area);
        for (uint32_t p = 0; p < args->nplanes; p++)
            ga_scatter_plane(frame, worker, &area, args->planes[p].column, args->planes[p].plane,
                             args->planes[p].to);
        ga_block_sync();
    }
}

#endif
