/* Kernels that put each group's values into bins, so that only the bins that hold a wanted place are sorted.
 */
#ifndef GA_KERNELS_SHORTLIST_H
#define GA_KERNELS_SHORTLIST_H

#include "core/kernels/tile.h"

/* A window reaches this many standard deviations past where the sample puts a percentile. */
#define GA_WINDOW_MARGIN 2.5

/* One row from each stretch of positions, at a place that no period in the data can follow. */
GA_INLINE void ga_kernel_list_sample(const ga_sample_args *args, ga_worker *worker) {
    ga_tile tile;
    while (ga_next_span(worker, args->count, &tile)) {
        for (int i = 0; i < tile.count; i++) {
            const uint32_t at = (uint32_t)(tile.row + GA_AT(i));
            const uint32_t position = at * args->stride + ga_hash_range(ga_hash_word(0, at), args->stride);
            const ga_piece piece = args->frame.pieces[ga_piece_of(&args->frame, 0, position / GA_TILE_ROWS)];
            const uint32_t first = piece.first_tile * GA_TILE_ROWS;
            args->positions[at] = (int32_t)(first + (position - first) % piece.rows);
        }
    }
}

/* A finite number that never falls as the rank rises. NaN sorts last. */
GA_INLINE double ga_height(const ga_order_args *order, int64_t low) {
    const double value = order->kind == GA_FLOAT ? ga_as_double(low) : (double)low;
    const double capped = GA_MIN(value, 1e300), finite = GA_MAX(capped, -1e300);
    return order->reversed ? -finite : finite;
}

GA_INLINE double ga_sampled_height(const ga_order_args *sample, ga_run run, double fraction, int side) {
    const double count = run.end - run.first, expected = fraction * count;
    const double place = expected + side * (GA_WINDOW_MARGIN * sqrt(expected * (1 - fraction)) + 2);
    const uint32_t row = sample->rows[run.first + (uint32_t)fmin(fmax(place, 0.0), count - 1)];
    return ga_height(sample, ga_column_low(&sample->column, row));
}

GA_INLINE void ga_kernel_place_windows(const ga_bin_args *args, ga_worker *worker) {
    ga_tile tile;
    while (ga_next_span(worker, args->ngroups, &tile)) {
        for (int i = 0; i < tile.count; i++) {
            const uint32_t group = (uint32_t)(tile.row + GA_AT(i));
            const int64_t slot = ga_column_low(&args->slots, group);
            const ga_run run = args->sample.runs[slot];
            ga_window window = {0, 0, group * args->group_bins};
            if (run.first < run.end) {
                window.low = ga_sampled_height(&args->sample, run, args->least_fraction, -1);
                const double high = ga_sampled_height(&args->sample, run, args->greatest_fraction, 1);
                window.scale = (float)((args->group_bins - 3) / fmax(high - window.low, 1e-30));
            }
            args->windows[slot] = window;
        }
    }
}

GA_INLINE void ga_find_bins(const ga_bin_args *args, const ga_tile *tile, uint32_t *__restrict__ bins) {
    const ga_column *ranks = &tile->columns[GA_ORDERED_RANKS];
    const double last = args->group_bins - 1;
    int64_t values[GA_LANE_ROWS];
    uint8_t tags[GA_LANE_ROWS];
    ga_load_low(ranks, tile->row, tile->count, 0, values);
    ga_load_tags(ranks, tile->row, tile->count, tags);
    GA_EACH_ROW (i, tile->count) {
        const ga_window window = args->windows[args->groups[tile->position + GA_AT(i)]];
        const double above = ga_height(&args->sample, values[i]) - window.low;
        const double inside = 1 + above * window.scale, bin = above < 0 ? 0 : GA_MIN(inside, last);
        bins[i] = tags[i] == GA_TAG_NULL ? args->nbins : window.first_bin + (uint32_t)(int32_t)bin;
    }
}

/* A local counter belongs to the first bin that asks for it, as a hot one does. */
GA_INLINE void ga_kernel_count_bins(const ga_bin_args *args, ga_worker *worker) {
    const uint32_t size = args->local_bins;
    uint32_t *owners = (uint32_t *)worker->local, *counts = owners + size;
    for (uint32_t at = worker->thread; at < 2 * size; at += GA_BLOCK_THREADS)
        owners[at] = 0;
    ga_block_sync();

    ga_tile tile = {0};
    while (ga_next_frame_tile(worker, &args->frame, &tile)) {
        uint32_t bins[GA_LANE_ROWS];
        ga_find_bins(args, &tile, bins);
        GA_EACH_ROW (i, tile.count) {
            args->bins[tile.position + GA_AT(i)] = (int32_t)bins[i];
            ga_prefetch(args->totals + bins[i] + 1);
        }
        GA_EACH_ROW (i, tile.count) {
            const uint32_t at =
                args->nbins < size ? bins[i] : (uint32_t)((uint64_t)(bins[i] * 0x9E3779B1u) * size >> 32);
            if (ga_local_claim(&owners[at], bins[i] + 1))
                ga_local_take(&counts[at]);
            else
                ga_atomic_add(args->totals + bins[i] + 1, 1);
        }
    }

    ga_block_sync();
    for (uint32_t at = worker->thread; at < size; at += GA_BLOCK_THREADS)
        if (owners[at])
            ga_atomic_add(args->totals + owners[at], counts[at]);
}

GA_INLINE void ga_kernel_mark_shortlist(const ga_bin_args *args, ga_worker *worker) {
    ga_tile tile = {0};
    while (ga_next_frame_tile(worker, &args->frame, &tile)) {
        uint8_t live[GA_LANE_ROWS];
        GA_EACH_ROW (i, tile.count)
            live[i] = args->wanted[args->bins[tile.position + GA_AT(i)]];
        ga_store_live(args->live, &tile, live);
    }
}

#endif
