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
GA_INLINE double ga_height(bool is_float, double sign, int64_t low) {
    const double value = is_float ? ga_as_double(low) : (double)low, capped = GA_MIN(value, 1e300);
    return sign * GA_MAX(capped, -1e300);
}

GA_INLINE double ga_sampled_height(const ga_order_args *sample, ga_run run, double fraction, int side) {
    const double count = run.end - run.first, expected = fraction * count;
    const double place = expected + side * (GA_WINDOW_MARGIN * sqrt(expected * (1 - fraction)) + 2);
    const uint32_t row = sample->rows[run.first + (uint32_t)fmin(fmax(place, 0.0), count - 1)];
    return ga_height(sample->kind == GA_FLOAT, sample->reversed ? -1 : 1,
                     ga_column_low(&sample->column, row));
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
    const ga_window *windows = args->windows;
    const int32_t *groups = args->groups + tile->position;
    const double last = args->group_bins - 1, sign = args->sample.reversed ? -1 : 1;
    const bool is_float = args->sample.kind == GA_FLOAT;
    int64_t values[GA_LANE_ROWS];
    ga_load_low(ranks, tile->row, tile->count, 0, values);
    GA_EACH_ROW (i, tile->count) {
        const ga_window window = windows[groups[GA_AT(i)]];
        const double place = 1 + (ga_height(is_float, sign, values[i]) - window.low) * window.scale;
        const int64_t capped = ga_as_bits(GA_MIN(place, last));

        /* Half of the rows may be below zero, so that is no place for a branch. */
        bins[i] = window.first_bin + (uint32_t)(int32_t)ga_as_double(capped & ~(capped >> 63));
    }
    if (ranks->tags || ranks->tag == GA_TAG_NULL) {
        uint8_t tags[GA_LANE_ROWS];
        ga_load_tags(ranks, tile->row, tile->count, tags);
        GA_EACH_ROW (i, tile->count)
            bins[i] = tags[i] == GA_TAG_NULL ? args->nbins : bins[i];
    }
}

/* A local counter belongs to the first bin that asks for it, as a hot one does. */
GA_INLINE void ga_count_hot_bins(const ga_bin_args *args, uint32_t *counts, uint64_t *owners, int count,
                                 const uint32_t *bins) {
    GA_EACH_ROW (i, count)
        ga_prefetch(args->totals + bins[i] + 1);
    GA_EACH_ROW (i, count) {
        const uint32_t at = (uint32_t)((uint64_t)(bins[i] * 0x9E3779B1u) * args->local_bins >> 32);
        if (ga_local_claim(&owners[at], bins[i] + 1))
            ga_local_take(&counts[at]);
        else
            ga_atomic_add(args->totals + bins[i] + 1, 1);
    }
}

GA_INLINE void ga_kernel_count_bins(const ga_bin_args *args, ga_worker *worker) {
    const uint32_t size = args->local_bins;
    const bool all_local = size > args->nbins;
    uint32_t *counts = (uint32_t *)worker->local;
    uint64_t *owners = worker->local + size / 2;
    for (uint32_t at = worker->thread; at < (all_local ? size : 3 * size); at += GA_BLOCK_THREADS)
        counts[at] = 0;
    ga_block_sync();

    ga_tile tile = {0};
    while (ga_next_frame_tile(worker, &args->frame, &tile)) {
        uint32_t bins[GA_LANE_ROWS];
        int32_t *found = args->bins + tile.position;
        ga_find_bins(args, &tile, bins);
        GA_EACH_ROW (i, tile.count)
            found[GA_AT(i)] = (int32_t)bins[i];
        if (all_local) {
            GA_EACH_ROW (i, tile.count)
                ga_local_take(&counts[bins[i]]);
        } else {
            ga_count_hot_bins(args, counts, owners, tile.count, bins);
        }
    }

    ga_block_sync();
    for (uint32_t at = worker->thread; at < size; at += GA_BLOCK_THREADS)
        if (counts[at])
            ga_atomic_add(args->totals + (all_local ? at + 1 : owners[at]), counts[at]);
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
