/* Kernels that find the range of each column, and copy columns into the narrower form that it allows. */
#ifndef GA_KERNELS_MEASURE_H
#define GA_KERNELS_MEASURE_H

#include "core/kernels/tile.h"

/* For rows that all count and share one ordinary tag, the two ends say everything. */
GA_INLINE void ga_measure_ends(ga_stats *stats, int kind, int tag, int count, const int64_t *values) {
    int64_t least = INT64_MAX, greatest = INT64_MIN;
    GA_EACH_ROW (i, count) {
        least = GA_MIN(least, values[i]);
        greatest = GA_MAX(greatest, values[i]);
    }
    if (count > 0) {
        ga_stats_add(stats, kind, ga_make_value(least, tag));
        ga_stats_add(stats, kind, ga_make_value(greatest, tag));
    }
}

GA_INLINE void ga_measure_column(ga_stats *stats, int kind, const ga_column *column, const ga_tile *tile,
                                 const uint8_t *live) {
    int64_t low[GA_LANE_ROWS], high[GA_LANE_ROWS];
    uint8_t tags[GA_LANE_ROWS];
    ga_load_low(column, tile->row, tile->count, 0, low);
    if (kind != GA_FLOAT && !column->tags && !column->high && !live) {
        ga_measure_ends(stats, kind, column->tag, tile->count, low);
        return;
    }
    const int64_t *stored_high = column->high;
    ga_load_tags(column, tile->row, tile->count, tags);
    GA_EACH_ROW (i, tile->count)
        high[i] = stored_high ? stored_high[tile->row + GA_AT(i)] : low[i] >> 63;
    GA_EACH_ROW (i, tile->count) {
        ga_value value = {low[i], high[i], tags[i]};
        if (!live || live[GA_AT(i)])
            ga_stats_add(stats, kind, value);
    }
}

GA_INLINE void ga_kernel_measure(const ga_measure_args *args, ga_worker *worker) {
    const ga_frame *frame = &args->frame;
    ga_tile tile = {0};
    while (ga_next_frame_tile(worker, frame, &tile)) {
        const uint8_t *live = frame->live ? frame->live + tile.position : NULL;
        for (uint32_t c = 0; c < frame->ncolumns; c++) {
            ga_stats stats = {0}, *shared = &args->stats[(size_t)tile.piece * frame->ncolumns + c];
            int kind = args->kinds[c];
            if (kind == GA_UNMEASURED)
                continue;
            if (kind == GA_FLOAT)
                ga_measure_column(&stats, GA_FLOAT, &tile.columns[c], &tile, live);
            else if (kind == GA_NUMERIC)
                ga_measure_column(&stats, GA_NUMERIC, &tile.columns[c], &tile, live);
            else
                ga_measure_column(&stats, kind == GA_UUID ? GA_UUID : GA_INT, &tile.columns[c], &tile, live);

            /* Most tiles add nothing to what is known of their piece. */
            if (!ga_lanes_any(stats.below > ga_load_relaxed(&shared->below) ||
                              stats.above > ga_load_relaxed(&shared->above) ||
                              stats.top > ga_load_relaxed(&shared->top) ||
                              stats.bottom > ga_load_relaxed(&shared->bottom) ||
                              (stats.tags & ~ga_load_relaxed(&shared->tags)) ||
                              (stats.seen & ~ga_load_relaxed(&shared->seen))))
                continue;
            ga_publish_max(worker, &shared->below, stats.below);
            ga_publish_max(worker, &shared->above, stats.above);
            ga_publish_max(worker, &shared->top, stats.top);
            ga_publish_max(worker, &shared->bottom, stats.bottom);
            ga_publish_flags(worker, &shared->tags, stats.tags);
            ga_publish_flags(worker, &shared->seen, stats.seen);
        }
    }
}

/* Each piece has two columns: the source and the destination. */
GA_INLINE void ga_kernel_pack(const ga_frame *frame, ga_worker *worker) {
    ga_tile tile = {0};
    while (ga_next_frame_tile(worker, frame, &tile)) {
        const ga_column from = tile.columns[0], to = tile.columns[1];
        int64_t low[GA_LANE_ROWS];
        if (to.high || to.tags) {
            GA_EACH_ROW (i, tile.count)
                ga_column_store(&to, tile.row + GA_AT(i), ga_column_value(&from, tile.row + GA_AT(i)));
        } else {
            ga_load_low(&from, tile.row, tile.count, 0, low);
            ga_store_low(&to, tile.row, tile.count, low);
        }
    }
}

#endif
