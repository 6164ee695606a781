/*
 * Copies rows into parts. A block stages some tiles in local memory and works out their order, so that it can
 * write each part's rows together. It reads a row's columns at one time, since they do not last in the cache.
 */
#ifndef GA_KERNELS_SCATTER_H
#define GA_KERNELS_SCATTER_H

#include "core/kernels/reorder.h"

typedef struct {
    uint32_t first_tile, end_tile, piece, nparts;
    uint32_t *ranks;  /* by row: its part, above its rank in the part */
    uint32_t *order;  /* by place: the part, above the row */
    uint32_t *starts; /* by part: its rows, and then its first place */
    uint32_t *count;
    uint32_t *shifts; /* by part: from a place to the row that is written */
    char *planes;     /* of a batch, by row. One of up to four bytes is staged as four. */
} ga_stage_area;

#define GA_EACH_STAGED_TILE(number, area, worker)                                                            \
    for (uint32_t number = (area)->first_tile + (worker)->thread / GA_LANES; (number) < (area)->end_tile;    \
         (number) += GA_BLOCK_TILES)

GA_INLINE uint32_t ga_staged_row(const ga_stage_area *area, const ga_worker *worker, uint32_t number) {
    return (number - area->first_tile) * GA_TILE_ROWS + worker->lane;
}

GA_INLINE void *ga_staged_plane(const ga_reorder_args *args, const ga_stage_area *area,
                                const ga_scattered_plane *plane) {
    return area->planes + (uint32_t)(plane->offset * args->staged_tiles * GA_TILE_ROWS);
}

GA_INLINE void ga_load_plane(const ga_scattered_plane *plane, const ga_tile *tile, int64_t *values) {
    const ga_column *from = &tile->columns[plane->column];
    if (plane->plane == GA_LOW_WORDS) {
        ga_load_low(from, tile->row, tile->count, (uint64_t)plane->to.base, values);
    } else if (plane->plane == GA_TAGS) {
        uint8_t tags[GA_LANE_ROWS];
        ga_load_tags(from, tile->row, tile->count, tags);
        GA_EACH_ROW (i, tile->count)
            values[i] = tags[i];
    } else {
        GA_EACH_ROW (i, tile->count)
            values[i] = ga_column_value(from, tile->row + GA_AT(i)).high;
    }
}

#define GA_STAGE_AS(type)                                                                                    \
    GA_EACH_ROW (i, tile->count)                                                                             \
    ((type *)ga_staged_plane(args, area, plane) + row)[GA_AT(i)] = (type)values[i]

/* Stages the batch that starts with plane `first`. */
GA_INLINE void ga_stage_tile(const ga_reorder_args *args, const ga_stage_area *area, const ga_tile *tile,
                             uint32_t row, uint32_t first) {
    for (uint32_t p = first; p < args->nplanes && (p == first || args->planes[p].offset); p++) {
        const ga_scattered_plane *plane = &args->planes[p];
        int64_t values[GA_LANE_ROWS];
        ga_load_plane(plane, tile, values);
        if (plane->to.width == 8) {
            GA_STAGE_AS(int64_t);
        } else {
            GA_STAGE_AS(int32_t);
        }
    }
}

GA_INLINE void ga_rank_in_parts(const ga_reorder_args *args, const ga_worker *worker,
                                const ga_stage_area *area, bool plain) {
    const ga_frame *frame = &args->group.frame;
    ga_tile tile = {.piece = area->piece};
    GA_EACH_STAGED_TILE (number, area, worker) {
        const uint32_t row = ga_staged_row(area, worker, number);
        uint32_t marks[GA_LANE_ROWS], orders[GA_LANE_ROWS];
        ga_tile_locate(&tile, worker, frame, number);
        ga_prefetch_tile(worker, tile.columns, frame->ahead, tile.row, frame->pieces[tile.piece].rows);
        ga_order_rows(args, &tile, plain, marks, orders);
        GA_EACH_ROW (i, GA_LANE_ROWS) {
            /* The rows that do not count are ranked in a word that is not otherwise used. */
            const bool live = i < tile.count && marks[i] != GA_NO_SLOT;
            const uint32_t part =
                live ? orders[i] >> (32 - args->bits) & (area->nparts - 1) : area->nparts + 1;
            area->ranks[row + GA_AT(i)] = part << 16 | ga_local_take(&area->starts[part]);
        }
        ga_stage_tile(args, area, &tile, row, 0);
    }
}

GA_INLINE void ga_place_parts(const ga_reorder_args *args, const ga_worker *worker,
                              const ga_stage_area *area) {
    uint64_t *cursors = args->parts + (args->piece_bits ? area->piece * area->nparts : 0);
    for (uint32_t part = worker->thread; part < GA_ROUND_UP(area->nparts, GA_LANES);
         part += GA_BLOCK_THREADS) {
        const uint32_t rows = part < area->nparts ? area->starts[part] : 0, total = ga_lanes_sum(rows);
        const uint32_t first = rows ? (uint32_t)ga_fetch_add(&cursors[part], rows) : 0;
        const uint32_t start =
            ga_lanes_sum_before(worker, rows) +
            (uint32_t)ga_lanes_first(worker->lane ? 0 : ga_local_reserve(area->count, total));
        if (rows) {
            area->starts[part] = start;
            area->shifts[part] = first - start;
        }
    }
    ga_block_sync();
    const uint32_t rows = (area->end_tile - area->first_tile) * GA_TILE_ROWS;
    GA_UNROLLED_BY_FOUR for (uint32_t row = worker->thread; row < rows; row += GA_BLOCK_THREADS) {
        const uint32_t rank = area->ranks[row], part = rank >> 16;
        if (part < area->nparts)
            area->order[area->starts[part] + (uint16_t)rank] = part << 16 | row;
    }
}

#define GA_SCATTER_AS(type, staged_type)                                                                     \
    GA_UNROLLED_BY_FOUR for (uint32_t at = worker->thread; at < count; at += GA_BLOCK_THREADS) {             \
        const uint32_t entry = area->order[at];                                                              \
        ((type *)data)[(uint32_t)(area->shifts[entry >> 16] + at)] =                                         \
            (type)((const staged_type *)staged)[(uint16_t)entry];                                            \
    }

GA_INLINE void ga_scatter_plane(const ga_reorder_args *args, const ga_worker *worker,
                                const ga_stage_area *area, const ga_scattered_plane *plane) {
    const uint32_t count = *area->count, width = plane->to.width;
    const void *staged = ga_staged_plane(args, area, plane);
    void *data = ga_in_global_memory(plane->to.data);
    if (width == 8) {
        GA_SCATTER_AS(int64_t, int64_t)
    } else if (width == 4) {
        GA_SCATTER_AS(int32_t, int32_t)
    } else if (width == 2) {
        GA_SCATTER_AS(int16_t, int32_t)
    } else {
        GA_SCATTER_AS(int8_t, int32_t)
    }
}

GA_INLINE void ga_scatter_tiles(const ga_reorder_args *args, const ga_worker *worker,
                                const ga_stage_area *area, bool plain) {
    for (uint32_t part = worker->thread; part < area->nparts + 2; part += GA_BLOCK_THREADS)
        area->starts[part] = 0;
    ga_block_sync();
    ga_rank_in_parts(args, worker, area, plain);
    ga_block_sync();
    ga_place_parts(args, worker, area);
    ga_block_sync();
    for (uint32_t p = 0; p < args->nplanes; p++) {
        if (p && args->planes[p].offset == 0) {
            ga_tile tile = {.piece = area->piece};
            ga_block_sync();
            GA_EACH_STAGED_TILE (number, area, worker) {
                ga_tile_locate(&tile, worker, &args->group.frame, number);
                ga_tile_fill(&tile);
                ga_stage_tile(args, area, &tile, ga_staged_row(area, worker, number), p);
            }
            ga_block_sync();
        }
        ga_scatter_plane(args, worker, area, &args->planes[p]);
    }
    ga_block_sync();
}

GA_INLINE void ga_scatter(const ga_reorder_args *args, ga_worker *worker, bool plain) {
    const ga_frame *frame = &args->group.frame;
    const uint32_t rows = args->staged_tiles * GA_TILE_ROWS;
    ga_stage_area area = {.nparts = 1u << (args->bits - args->piece_bits),
                          .ranks = (uint32_t *)worker->local};
    area.order = area.ranks + rows;
    area.starts = area.order + rows;
    area.count = area.starts + area.nparts;
    area.shifts = area.count + 2;
    area.planes = (char *)(area.shifts + area.nparts);
    for (uint32_t item; ga_next_item(worker, GA_DIV_UP(frame->ntiles, args->staged_tiles), &item);) {
        const uint32_t end = GA_MIN((item + 1) * args->staged_tiles, frame->ntiles);
        for (area.first_tile = item * args->staged_tiles; area.first_tile < end;
             area.first_tile = area.end_tile) {
            area.piece = ga_piece_of(frame, area.piece, area.first_tile);
            area.end_tile = args->piece_bits ? GA_MIN(end, frame->pieces[area.piece + 1].first_tile) : end;
            ga_scatter_tiles(args, worker, &area, plain);
        }
    }
}

GA_INLINE void ga_kernel_scatter(const ga_reorder_args *args, ga_worker *worker) {
    ga_scatter(args, worker, true);
}

GA_INLINE void ga_kernel_scatter_any(const ga_reorder_args *args, ga_worker *worker) {
    ga_scatter(args, worker, false);
}

#endif
