#include "service/ordered.h"

#include <float.h>

#include "service/lookup.h"
#include "service/map.h"
#include "service/shortlist.h"
#include "service/sort.h"

void ga_sort_pass(ga_scratch *working, ga_order_args *args, ga_pairs *pairs, int bits) {
    args->keys = pairs->keys;
    args->rows = pairs->rows;
    ga_launch(working->device, GA_KERNEL_order_keys, args, args->count);
    ga_sort_pairs(working, pairs, bits);
    args->numbers_rows = false;
}

void ga_sort_rows(ga_scratch *lasting, ga_scratch *working, ga_order_args *args, int value_bits) {
    const size_t count = args->count;
    const int group_bits = ga_bit_length(args->ngroups);
    const int32_t *groups = args->groups;
    ga_pairs pairs = {.count = args->count};
    pairs.keys = ga_scratch_take(working, count * sizeof(uint64_t));
    pairs.spare_keys = ga_scratch_take(working, count * sizeof(uint64_t));
    pairs.rows = ga_scratch_take(lasting, count * sizeof(uint32_t));
    pairs.spare_rows = ga_scratch_take(lasting, count * sizeof(uint32_t));
    args->runs = ga_scratch_zeroed(lasting, ((size_t)args->ngroups + 1) * sizeof(ga_run));
    args->numbers_rows = true;
    args->shift = (uint8_t)value_bits;
    if (value_bits + group_bits > 64) {
        args->groups = NULL;
        ga_sort_pass(working, args, &pairs, value_bits);
        args->groups = groups;
        args->shift = 0;
    }
    ga_sort_pass(working, args, &pairs, args->shift + group_bits);
    args->keys = pairs.keys;
    args->rows = pairs.rows;
    ga_launch(working->device, GA_KERNEL_find_runs, args, count);
}

/* Floats that are small multiples of one power of two, as those made from integers are, have few bits. */
static void rank_floats(const ga_stats *stats, ga_order_args *args) {
    const int top = (int)stats->top - GA_EXPONENT_BIAS, bottom = (int)stats->bottom - GA_EXPONENT_BIAS;
    args->rank_bits = 64;
    if (!stats->top || stats->seen & GA_SEEN_SPECIAL || top + bottom > 60 || bottom >= DBL_MAX_EXP)
        return;
    args->to_integer = ldexp(1, bottom);
    args->rank_bits = (uint8_t)(top + bottom + 1);
    args->least = GA_SIGN - GA_BIT(top + bottom);
}

void ga_fit_ranks(const ga_stats *stats, ga_order_args *args) {
    if (args->kind == GA_FLOAT) {
        rank_floats(stats, args);
    } else if (ga_stats_has_values(stats)) {
        args->least = args->reversed ? ~stats->above : ~stats->below;
        args->rank_bits = (uint8_t)ga_bit_length(stats->above - ~stats->below);
    }
}

/* Makes the spare round a view of the kept rows with the columns of ga_ordered_column. */
static ga_order_args view_order(ga_query *query, int order, const int32_t *groups) {
    const ga_order_spec spec = query->plan->orders[order];
    ga_round *view = &query->spare;
    ga_stats *stats = &view->stats[GA_ORDERED_RANKS];
    ga_order_args args = {.ngroups = query->groups.layout.slots,
                          .kind = query->kept.kinds[spec.column],
                          .reversed = spec.descending};
    ga_round_view(view, &query->kept, &(ga_column_list){3, {spec.column, spec.column, spec.column}});
    ga_set_groups(view, groups);
    ga_check_seen(stats->seen);
    if (view->rows.count == 0)
        return args;
    if (args.kind != GA_FLOAT && spec.ranking != GA_NONE &&
        (args.kind != GA_NUMERIC || ga_stats_are_irregular(stats)))
        ga_rows_set_column(&view->rows, GA_ORDERED_RANKS, ga_rank_values(query, order, stats));
    ga_fit_ranks(stats, &args);
    return args;
}

static double fraction_of(ga_query *query, ga_result result) {
    if (result.function < GA_RESULT_DISCRETE)
        return 0;
    const ga_value value = ga_request_values(query->request)[query->plan->constants[result.others[0]].first];
    const double fraction = ga_as_double(value.low);
    if (value.tag == 0 && !(fraction >= 0 && fraction <= 1))
        ga_fail(GA_DATA_ERROR, "a percentile is not between 0 and 1");
    return value.tag == 0 ? fraction : -1;
}

void ga_check_percentiles(ga_query *query) {
    for (int r = 0; r < query->plan->nresults; r++)
        fraction_of(query, query->plan->results[r]);
}

static bool is_of_order(ga_result result, int order) {
    return ga_result_is_ordered(result) && result.source == order;
}

/* Returns the bins for each group, or 0 if every row must be sorted. */
static uint32_t find_places(ga_query *query, int order, uint32_t groups, ga_places *places) {
    *places = (ga_places){.least_fraction = 1};
    for (int r = 0; r < query->plan->nresults; r++) {
        const ga_result result = query->plan->results[r];
        if (!is_of_order(result, order))
            continue;
        if (result.function == GA_RESULT_MODE)
            return 0;
        const double fraction = result.function == GA_RESULT_LAST ? 1 : fraction_of(query, result);
        if (fraction < 0)
            continue;
        places->least_fraction = GA_MIN(places->least_fraction, fraction);
        places->greatest_fraction = GA_MAX(places->greatest_fraction, fraction);
        places->npercentiles += result.function >= GA_RESULT_DISCRETE && result.mode <= GA_LOWER_VALUE;
    }
    return ga_bins_for(&query->kept, groups, *places);
}

static void pick_results(ga_query *query, int order, ga_pick_args *pick, const ga_column *results) {
    for (int r = 0; r < query->plan->nresults; r++) {
        pick->result = query->plan->results[r];
        if (!is_of_order(pick->result, order))
            continue;
        pick->to = results[r];
        pick->fraction = fraction_of(query, pick->result);
        ga_launch(query->device, GA_KERNEL_pick, pick, pick->count);
    }
}

/* The samples go first, or all the lanes would fight over each group for as long as the rows are in order. */
static void find_extreme(ga_query *query, ga_result result, const int32_t *groups, ga_column to,
                         uint32_t count) {
    const int column = query->plan->orders[result.source].column;
    ga_dictionary *dictionary = query->dictionaries[column];
    ga_rows *rows = &query->kept.rows;
    ga_check_seen(query->kept.stats[column].seen);
    ga_extreme_args args = {
        .frame = rows->frame,
        .groups = groups,
        .best = ga_scratch_zeroed(&rows->scratch, query->groups.layout.slots * sizeof(uint64_t)),
        .to = to,
        .column = (uint32_t)column,
        .count = count,
        .greatest = result.function == GA_RESULT_LAST,
        .samples = true};
    ga_lock_shared(&dictionary->lock);
    args.entries = dictionary->entries.data;
    args.offsets = dictionary->offsets.data;
    ga_rows_launch(rows, GA_KERNEL_find_extremes, &args);
    args.samples = false;
    ga_rows_launch(rows, GA_KERNEL_find_extremes, &args);
    ga_launch(query->device, GA_KERNEL_pick_extremes, &args, count);
    query->device->driver.wait();
    ga_unlock();
}

static void finish_order(ga_query *query, int order, const int32_t *groups, const ga_column *results,
                         uint32_t count) {
    const ga_plan *plan = query->plan;
    ga_places places;
    ga_column slots = {0};
    bool has_mode = false;
    for (int r = 0; r < plan->nresults; r++) {
        slots = is_of_order(plan->results[r], order) ? results[r] : slots;
        has_mode |= is_of_order(plan->results[r], order) && plan->results[r].function == GA_RESULT_MODE;
    }
    if (!slots.data || ga_order_is_of_bytes(plan, order))
        return;
    ga_query_check_cancel(query);
    ga_round *rows = &query->spare;
    ga_order_args args = view_order(query, order, groups);
    ga_pick_args pick = {.count = count, .group_bins = find_places(query, order, count, &places)};
    if (pick.group_bins) {
        ga_bin_args bins = {.sample = args,
                            .slots = slots,
                            .groups = groups,
                            .ngroups = count,
                            .group_bins = pick.group_bins};
        ga_count_bins(rows, &query->picked, &bins, places);
        pick.totals = bins.totals;
        pick.wanted = bins.wanted;
        pick_results(query, order, &pick, results);
        pick.wanted = NULL;
        ga_copy_shortlist(rows, &query->picked, &bins);
        rows = &query->picked;
        args.ngroups = bins.nbins;
    }
    ga_sort_round(rows, &args);
    query->summary.sorted_rows += args.count;
    if (has_mode) {
        pick.modes = args.modes = ga_scratch_zeroed(&rows->rows.scratch, args.ngroups * sizeof(uint64_t));
        ga_launch(query->device, GA_KERNEL_find_modes, &args, args.count);
    }
    if (args.count)
        pick.from = rows->rows.columns[GA_ORDERED_VALUES];
    pick.rows = args.rows;
    pick.runs = args.runs;
    pick_results(query, order, &pick, results);
}

void ga_finish_ordered(ga_query *query, const ga_column *results, uint32_t count) {
    const int32_t *groups = NULL;
    if (query->plan->norders == 0 || count == 0)
        return;
    for (int order = 0; order < query->plan->norders; order++)
        if (!ga_order_is_of_bytes(query->plan, order) && !find_places(query, order, count, &(ga_places){0}))
            ga_query_seal(query);
    if (query->kept.rows.count)
        groups =
            ga_groups_locate(&query->groups, &query->kept, GA_KEEP_ALL, GA_FIND_SLOT, NULL, &(uint64_t){0});
    for (int r = 0; r < query->plan->nresults; r++) {
        const ga_result result = query->plan->results[r];
        if (ga_result_is_ordered(result) && ga_order_is_of_bytes(query->plan, result.source))
            find_extreme(query, result, groups, results[r], count);
    }
    for (int order = 0; order < query->plan->norders; order++)
        finish_order(query, order, groups, results, count);
    ga_rows_free(&query->kept.rows);
}
