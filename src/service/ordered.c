#include "service/ordered.h"

#include "service/lookup.h"
#include "service/map.h"
#include "service/sort.h"

static void sort_pass(ga_scratch *working, ga_order_args *args, ga_pairs *pairs, int bits) {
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
        sort_pass(working, args, &pairs, value_bits);
        args->groups = groups;
        args->shift = 0;
    }
    sort_pass(working, args, &pairs, args->shift + group_bits);
    args->keys = pairs.keys;
    args->rows = pairs.rows;
    ga_launch(working->device, GA_KERNEL_find_runs, args, count);
}

/* Sets what is to be sorted by, and returns how many bits its ranks have. */
static int choose_ranks(ga_query *query, int order, ga_order_args *args) {
    const ga_order_spec spec = query->plan->orders[order];
    ga_stats stats = query->kept.stats[spec.column];
    ga_check_seen(stats.seen);
    args->column = query->kept.rows.columns[spec.column];
    args->kind = query->kept.kinds[spec.column];
    args->reversed = spec.descending;
    if (args->kind == GA_FLOAT)
        return 64;
    if (spec.ranking != GA_NONE && (args->kind != GA_NUMERIC || ga_stats_are_irregular(&stats)))
        args->column = ga_rank_values(query, order, &stats);
    if (!ga_stats_has_values(&stats))
        return 0;
    args->least = spec.descending ? ~stats.above : ~stats.below;
    return ga_bit_length(stats.above - ~stats.below);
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

static void finish_order(ga_query *query, int order, const int32_t *groups, const ga_column *results,
                         uint32_t count) {
    const ga_plan *plan = query->plan;
    ga_scratch *scratch = &query->spare.rows.scratch;
    ga_order_args args = {
        .groups = groups, .count = (uint32_t)query->kept.rows.count, .ngroups = query->groups.layout.slots};
    ga_pick_args pick = {.count = count};
    ga_query_check_cancel(query);
    ga_round_reset(&query->spare, query->device, plan->row_kinds, 0);
    ga_sort_rows(scratch, scratch, &args, args.count ? choose_ranks(query, order, &args) : 0);
    if (args.count)
        pick.from = query->kept.rows.columns[plan->orders[order].column];
    for (int r = 0; r < plan->nresults; r++) {
        pick.result = plan->results[r];
        if (!ga_result_is_ordered(pick.result) || pick.result.source != order)
            continue;
        if (pick.result.function == GA_RESULT_MODE) {
            pick.modes = args.modes = ga_scratch_zeroed(scratch, args.ngroups * sizeof(uint64_t));
            ga_launch(query->device, GA_KERNEL_find_modes, &args, args.count);
        }
        pick.to = results[r];
        pick.rows = args.rows;
        pick.runs = args.runs;
        pick.fraction = fraction_of(query, pick.result);
        ga_launch(query->device, GA_KERNEL_pick, &pick, count);
    }
}

void ga_finish_ordered(ga_query *query, const ga_column *results, uint32_t count) {
    const int32_t *groups = NULL;
    if (query->plan->norders == 0 || count == 0)
        return;
    ga_query_seal(query);
    if (query->kept.rows.count)
        groups = ga_groups_locate(&query->groups, &query->kept, GA_KEEP_ALL, true, NULL, &(uint64_t){0});
    for (int order = 0; order < query->plan->norders; order++)
        finish_order(query, order, groups, results, count);
    ga_rows_free(&query->kept.rows);
}
