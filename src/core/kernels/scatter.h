/* Copies rows into parts. A block puts some tiles in order in local memory, so that it can write each part's
 * rows together. */
#ifndef GA_KERNELS_SCATTER_H
#define GA_KERNELS_SCATTER_H

#include "core/kernels/reorder.h"

typedef struct {
    uint32_t first_tile, end_tile, piece, nparts;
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
         (number) += GA_BLOCK_TILES)

GA_INLINE uint32_t ga_staged_row(const ga_stage_area *area, const ga_worker *worker, uint32_t number) {
    return (number - area->first_tile) * GA_TILE_ROWS + worker->lane;
}

GA_INLINE void ga_rank_in_parts(const ga_reorder_args *args, const ga_worker *worker,
                                const ga_stage_area *area) {
    const ga_frame *frame = &args->group.frame;
    ga_tile tile = {.piece = area->piece};
    GA_EACH_STAGED_TILE (number, area, worker) {
        uint32_t marks[GA_LANE_ROWS], *ranks = (uint32_t *)area->values + ga_staged_row(area, worker, number);
        uint32_t orders[GA_LANE_ROWS];
        ga_tile_locate(&tile, worker, frame, number);
        ga_prefetch_tile(worker, tile.columns, frame->ahead, tile.row, frame->pieces[tile.piece].rows);
        ga_order_rows(args, &tile, marks, orders);
        GA_EACH_ROW (i, GA_LANE_ROWS) {
            const bool live = i < tile.count && marks[i] != GA_NO_SLOT;
            const uint32_t part = live ? orders[i] >> (32 - args->bits) & (area->nparts - 1) : 0;
            ranks[GA_AT(i)] = live ? part << 16 | ga_local_take(&area->starts[part]) : GA_NO_SLOT;
        }
    }
}

GA_INLINE void ga_place_parts(const ga_reorder_args *args, const ga_worker *worker,
                              const ga_stage_area *area) {
    uint64_t *cursors = args->parts + (args->piece_bits ? area->piece * area->nparts : 0);
    for (uint32_t part = worker->thread; part < area->nparts; part += GA_BLOCK_THREADS) {
        const uint32_t rows = area->starts[part], total = ga_lanes_sum(rows);
        const uint32_t first = rows ? (uint32_t)ga_fetch_add(&cursors[part], rows) : 0;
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

#define GA_SCATTER_AS(type, staged_type)                                                                     \
    GA_UNROLLED_BY_FOUR for (uint32_t at = worker->thread; at < count; at += GA_BLOCK_THREADS)(              \
        (type *)data)[(uint32_t)(area->shifts[area->parts[at]] + at)] =                                      \
        (type)((staged_type *)area->values)[at]

#define GA_STAGE_AS(type)                                                                                    \
    GA_EACH_ROW (i, tile.count)                                                                              \
        if (places[GA_AT(i)] != GA_NO_PLACE)                                                                 \
    ((type *)area->values)[places[GA_AT(i)]] = (type)((uint64_t)values[i] - (uint64_t)to.base)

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
        if (to.width == 8) {
            GA_STAGE_AS(int64_t);
        } else {
            GA_STAGE_AS(int32_t);
        }
    }
    ga_block_sync();
    const uint32_t count = *area->count;
    void *data = ga_in_global_memory(to.data);
    if (to.width == 8) {
        GA_SCATTER_AS(int64_t, int64_t);
    } else if (to.width == 4) {
        GA_SCATTER_AS(int32_t, int32_t);
    } else if (to.width == 2) {
        GA_SCATTER_AS(int16_t, int32_t);
    } else {
        GA_SCATTER_AS(int8_t, int32_t);
    }
}

GA_INLINE void ga_scatter_tiles(const ga_reorder_args *args, const ga_worker *worker,
                                const ga_stage_area *area) {
    for (uint32_t part = worker->thread; part <= area->nparts; part += GA_BLOCK_THREADS)
        area->starts[part] = 0;
    ga_block_sync();
    ga_rank_in_parts(args, worker, area);
    ga_block_sync();
    ga_place_parts(args, worker, area);
    for (uint32_t p = 0; p < args->nplanes; p++)
        ga_scatter_plane(&args->group.frame, worker, area, args->planes[p].column, args->planes[p].plane,
                         args->planes[p].to);
    ga_block_sync();
}

GA_INLINE void ga_kernel_scatter(const ga_reorder_args *args, ga_worker *worker) {
    const ga_frame *frame = &args->group.frame;
    const uint32_t rows = args->staged_tiles * GA_TILE_ROWS;
    ga_stage_area area = {.nparts = 1u << (args->bits - args->piece_bits),
                          .values = (int64_t *)worker->local};
    area.places = (uint16_t *)(area.values + rows);
    area.parts = area.places + rows;
    area.starts = (uint32_t *)(area.parts + rows);
    area.count = area.starts + area.nparts;
    area.shifts = area.count + 1;
    for (uint32_t item; ga_next_item(worker, GA_DIV_UP(frame->ntiles, args->staged_tiles), &item);) {
        const uint32_t end = GA_MIN((item + 1) * args->staged_tiles, frame->ntiles);
        for (area.first_tile = item * args->staged_tiles; area.first_tile < end;
             area.first_tile = area.end_tile) {
            area.piece = ga_piece_of(frame, area.piece, area.first_tile);
            area.end_tile = args->piece_bits ? GA_MIN(end, frame->pieces[area.piece + 1].first_tile) : end;
            ga_scatter_tiles(args, worker, &area);
        }
    }
}

#endif
