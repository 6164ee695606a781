#include "service/join.h"

#include "service/lookup.h"
#include "service/ordered.h"
#include "service/pipeline.h"
#include "service/sort.h"

/* Looking up in a table that the key indexes is so much quicker that it may be this many times sparser. */
#define SPARSER 4

/* The rows that are left are copied together when they are no more than one in this many. */
#define FEW_LEFT 3

static void view_keys(ga_query *query) {
    const ga_column_list keys = ga_key_columns(query->plan);
    ga_round_view(&query->spare, &query->kept, &keys);
}

void ga_index_rows(ga_query *query) {
    ga_query_seal(query);
    const uint64_t rows = query->kept.rows.count;
    view_keys(query);
    ga_keyset_add(&query->index, &query->spare,
                  (ga_expectation){SPARSER * rows, rows, query->request->tuning}, NULL, NULL);
    ga_groups_make_sieve(&query->index.groups, query->index.count);
    query->summary.growths = query->index.groups.growths;
}

/* Brings the rows of each key together. A semi or anti join has no need of that. */
static void list_members(ga_query *query) {
    const uint32_t count = (uint32_t)query->kept.rows.count;
    view_keys(query);
    ga_order_args args = {.count = count, .ngroups = count};
    args.groups = ga_groups_locate(&query->index.groups, &query->spare, GA_KEEP_ALL, GA_FIND_NOTE, NULL,
                                   &(uint64_t){0});
    ga_sort_rows(&query->lasting, &query->spare.rows.scratch, &args, 0);
    query->runs = args.runs;
    query->members = args.rows;
    ga_rows_free(&query->spare.rows);
}

static void add_other_side(ga_query *query, ga_round *round, int step, ga_picks matches) {
    const ga_plan *plan = query->plan;
    const int number = plan->steps[step].index;
    ga_query *other = query->jobs[plan->actions[number].number];
    ga_column_list targets = {0}, sources = {0};
    for (int c = plan->ncolumns; c < ga_frame_columns(plan); c++) {
        if (plan->origins[c].action == number) {
            ga_list_column(&targets, c);
            ga_list_column(&sources, other->plan->operands[plan->origins[c].from]);
        }
    }
    ga_round_gather(round, &targets, &other->kept, &sources, matches);
    ga_run_pipeline(query, round, step + 1);
}

/* However many rows the duplicates make, they go on a round at a time. */
static void fan_out(ga_query *query, ga_round *round, int step, const int32_t *found, bool gaps) {
    const int number = query->plan->steps[step].index;
    ga_query *other = query->jobs[query->plan->actions[number].number];
    ga_scratch *scratch = &round->rows.scratch;
    if (!other->runs)
        list_members(other);
    ga_fan_args args = {.found = found,
                        .live = round->rows.frame.live,
                        .npositions = (uint32_t)ga_rows_padded(&round->rows),
                        .runs = other->runs,
                        .members = other->members};
    uint64_t total;
    args.sums = ga_scratch_take(scratch, args.npositions * sizeof total);
    ga_launch(query->device, GA_KERNEL_count_matches, &args, args.npositions);
    ga_running_sums(scratch, args.sums, args.npositions);
    ga_download(query->device, &total, args.sums + args.npositions - 1, sizeof total);

    const uint64_t most = GA_MIN(total, GA_MAX(ga_query_round_rows(query), GA_TILE_ROWS));
    const ga_column_list carried = ga_columns_between(query, step, step + 1);
    ga_round *made = &ga_query_action(query, number)->made;
    args.positions = ga_scratch_take(scratch, most * sizeof(int32_t));
    args.matches = ga_scratch_take(scratch, most * sizeof(int32_t));
    ga_round_measure(round, &carried);
    for (const size_t taken = scratch->taken; args.first < total; args.first += args.count) {
        ga_query_check_cancel(query);
        scratch->taken = taken;
        args.count = (uint32_t)GA_MIN(most, total - args.first);
        ga_launch(query->device, GA_KERNEL_list_matches, &args, args.count);
        ga_round_copy(made, round, &carried, (ga_picks){args.positions, args.count, false});
        add_other_side(query, made, step, (ga_picks){args.matches, args.count, gaps});
    }
}

/* Copies the live rows together, and returns what was found for them. */
static const int32_t *compact(ga_action_state *state, ga_round *round, const ga_column_list *carried,
                              const int32_t *found) {
    const ga_picks live = ga_round_list_live(round);
    ga_round_copy(&state->made, round, carried, live);

    /* The view of the keys has served, and takes their matches as a column. */
    ga_rows *view = &state->keys.rows;
    ga_scratch *scratch = &state->made.rows.scratch;
    const ga_gather_column column = {
        {.data = ga_scratch_take(scratch, live.count * sizeof *found), .width = sizeof *found}, 0};
    ga_rows_set_column(view, 0, (ga_column){.data = (void *)found, .width = sizeof *found});
    ga_rows_upload(view);
    const ga_gather_args args = {view->frame, live.positions,
                                 ga_scratch_upload(scratch, &column, sizeof column), 1, live.count};
    ga_launch(scratch->device, GA_KERNEL_gather, &args, live.count);
    return column.to.data;
}

void ga_join_rows(ga_query *query, ga_round *round, int step) {
    static const ga_keep keeps[] = {[GA_JOIN_INNER] = GA_KEEP_FOUND,
                                    [GA_JOIN_LEFT] = GA_KEEP_ALL,
                                    [GA_JOIN_SEMI] = GA_KEEP_FOUND,
                                    [GA_JOIN_ANTI] = GA_KEEP_MISSING};
    const int number = query->plan->steps[step].index;
    const ga_action *action = &query->plan->actions[number];
    ga_action_state *state = ga_query_action(query, number);
    ga_query *other = query->jobs[action->number];
    const ga_column_list keys = ga_list_of(action->inputs, action->ninputs);
    ga_round_view(&state->keys, round, &keys);
    for (int k = 0; k < keys.count; k++)
        if (state->keys.kinds[k] == GA_TEXT)
            ga_recode(&state->recodings[k], query->dictionaries[keys.numbers[k]],
                      other->dictionaries[ga_key_column(other->plan, k)], false, &state->keys, k);

    uint64_t left;
    uint8_t *live = ga_rows_mask(&round->rows);
    const int32_t *found = ga_groups_locate(&other->index.groups, &state->keys, keeps[action->join_type],
                                            GA_FIND_NOTE, live, &left);
    round->rows.frame.live = left < round->rows.count ? live : NULL;
    if (left == 0)
        return;
    const bool gaps = keeps[action->join_type] != GA_KEEP_FOUND;
    if (action->join_type <= GA_JOIN_LEFT && other->index.count < other->kept.rows.count) {
        round->rows.frame.live = live;
        fan_out(query, round, step, found, gaps);
    } else if (left <= round->rows.count / FEW_LEFT) {
        const ga_column_list carried = ga_columns_between(query, step, step + 1);
        found = compact(state, round, &carried, found);
        add_other_side(query, &state->made, step, (ga_picks){found, (uint32_t)left, gaps});
    } else {
        add_other_side(query, round, step, (ga_picks){found, (uint32_t)ga_rows_padded(&round->rows), gaps});
    }
}
