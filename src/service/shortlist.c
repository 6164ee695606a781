#include "service/shortlist.h"

#include "service/ordered.h"
#include "service/sort.h"

#define LEAST_ROWS 4096

/* The counters should stay in a cache, unless that leaves a group too few. */
#define CACHED_BINS ((uint32_t)1 << 20)
#define USUAL_GROUP_BINS 24
#define LEAST_GROUP_BINS 12
#define MOST_GROUP_BINS 4096
#define LEAST_BIN_ROWS 4

#define GROUP_SAMPLES 24
#define LEAST_SAMPLES 16384
#define LEAST_STRIDE 12

/* Local counters for the hot bins, if there is no room for all. */
#define HOT_BINS 4096

static uint32_t local_counters(const ga_device *device) {
    return (uint32_t)(device->driver.local_bytes / sizeof(uint32_t));
}

uint32_t ga_bins_for(const ga_round *rows, uint32_t groups, ga_places places) {
    const uint32_t percentiles = (uint32_t)places.npercentiles;
    uint64_t bins = (local_counters(rows->rows.scratch.device) - 1) / groups;
    if (bins < (uint64_t)USUAL_GROUP_BINS * GA_MAX(percentiles, 1))
        bins = GA_MAX(CACHED_BINS / groups, USUAL_GROUP_BINS);
    bins = GA_MIN(GA_MIN(bins, MOST_GROUP_BINS), rows->rows.count / groups / LEAST_BIN_ROWS);
    return rows->rows.count >= LEAST_ROWS && bins >= LEAST_GROUP_BINS + 3 * percentiles ? (uint32_t)bins : 0;
}

void ga_set_groups(ga_round *rows, const int32_t *groups) {
    ga_rows_set_column(&rows->rows, GA_ORDERED_GROUPS,
                       (ga_column){.data = (void *)groups, .width = sizeof *groups});

    /* With these bounds, a copy is a plain array too. */
    ga_stats *stats = &rows->stats[GA_ORDERED_GROUPS];
    *stats = (ga_stats){0};
    rows->kinds[GA_ORDERED_GROUPS] = GA_INT;
    ga_stats_add(stats, GA_INT, ga_make_value(INT32_MIN, 0));
    ga_stats_add(stats, GA_INT, ga_make_value(INT32_MAX, 0));
}

void ga_sort_round(ga_round *rows, ga_order_args *args) {
    args->count = (uint32_t)rows->rows.count;
    if (args->count) {
        args->column = rows->rows.columns[GA_ORDERED_RANKS];
        args->groups = rows->rows.columns[GA_ORDERED_GROUPS].data;
    }
    ga_sort_rows(&rows->rows.scratch, &rows->rows.scratch, args, args->rank_bits);
}

static void sort_sample(ga_round *rows, ga_round *picked, ga_bin_args *args) {
    const uint64_t positions = ga_rows_padded(&rows->rows);
    const uint64_t wanted = GA_MAX((uint64_t)GROUP_SAMPLES * args->ngroups, LEAST_SAMPLES);
    ga_sample_args sample = {rows->rows.frame, .stride = (uint32_t)GA_MAX(positions / wanted, LEAST_STRIDE)};
    sample.count = (uint32_t)(positions / sample.stride);
    sample.positions = ga_scratch_take(&rows->rows.scratch, sample.count * sizeof(int32_t));
    ga_launch(rows->rows.scratch.device, GA_KERNEL_list_sample, &sample, sample.count);
    ga_round_copy(picked, rows, &(ga_column_list){2, {GA_ORDERED_RANKS, GA_ORDERED_GROUPS}},
                  (ga_picks){sample.positions, sample.count, false});
    ga_sort_round(picked, &args->sample);
}

void ga_count_bins(ga_round *rows, ga_round *picked, ga_bin_args *args, ga_places places) {
    ga_scratch *scratch = &rows->rows.scratch;
    const ga_device_driver *driver = &scratch->device->driver;
    ga_rows_upload(&rows->rows);
    sort_sample(rows, picked, args);
    args->least_fraction = GA_MIN(places.least_fraction, places.greatest_fraction);
    args->greatest_fraction = places.greatest_fraction;
    args->windows = ga_scratch_take(scratch, args->sample.ngroups * sizeof(ga_window));
    ga_launch(scratch->device, GA_KERNEL_place_windows, args, args->ngroups);

    ga_rows_upload(&rows->rows);
    args->frame = rows->rows.frame;
    ga_will_read(&args->frame, GA_ORDERED_RANKS);
    ga_will_read(&args->frame, GA_ORDERED_GROUPS);
    args->nbins = args->ngroups * args->group_bins;
    args->bins = ga_scratch_take(scratch, ga_rows_padded(&rows->rows) * sizeof(int32_t));
    args->totals = ga_scratch_zeroed(scratch, ((size_t)args->nbins + 2) * sizeof(uint64_t));
    args->wanted = ga_scratch_zeroed(scratch, (size_t)args->nbins + 1);
    const bool all_local = args->nbins < local_counters(scratch->device);
    args->local_bins = all_local ? args->nbins + 1 : HOT_BINS;
    driver->launch(
        GA_KERNEL_count_bins, args,
        (ga_launch_shape){.tiles = args->frame.ntiles,
                          .max_blocks = driver->group_blocks,
                          .local_bytes = sizeof(uint32_t) * args->local_bins * (all_local ? 1 : 3)});
    ga_running_sums(scratch, args->totals, args->nbins + 1);
    ga_set_groups(rows, args->bins);
}

void ga_copy_shortlist(ga_round *rows, ga_round *picked, ga_bin_args *args) {
    args->live = ga_rows_mask(&rows->rows);
    ga_rows_launch(&rows->rows, GA_KERNEL_mark_shortlist, args);
    rows->rows.frame.live = args->live;
    const ga_picks shortlist = ga_round_list_live(rows);
    rows->rows.frame.live = NULL;
    ga_round_copy(picked, rows,
                  &(ga_column_list){3, {GA_ORDERED_VALUES, GA_ORDERED_RANKS, GA_ORDERED_GROUPS}}, shortlist);
}
