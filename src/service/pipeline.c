#include "service/pipeline.h"

#include "service/join.h"
#include "service/lower.h"
#include "service/map.h"
#include "service/share.h"

ga_expectation ga_expect(const ga_query *query, const ga_action *action) {
    return (ga_expectation){query->request->expected_rows, (uint64_t)action->expected,
                            query->request->tuning};
}

/* A constant text may have entered its dictionary since the last round. */
static void look_up_text(ga_query *query, const ga_constant *constant) {
    ga_value *values = query->programs.values + constant->first;
    ga_dictionary_find(query->dictionaries[constant->column], query->constant_text, values, constant->count);
    if (constant->count && constant->count <= GA_LOWERED_LIST)
        ga_download(query->device, ga_request_values(query->request) + constant->first, values,
                    constant->count * sizeof *values);
}

static void evaluate(ga_query *query, ga_round *round, ga_program program) {
    const ga_plan *plan = query->plan;
    const ga_step *steps = plan->steps + program.first;
    for (const ga_step *step = steps; step < steps + program.count; step++)
        if ((step->op == GA_OP_CONSTANT || step->op == GA_OP_IN) &&
            plan->constants[step->index].kind == GA_TEXT)
            look_up_text(query, &plan->constants[step->index]);
    if (ga_evaluate_lowered(round, &query->programs, program, ga_request_values(query->request)))
        return;
    ga_rows_evaluate(&round->rows, &query->programs, program);
    for (const ga_step *step = steps; step < steps + program.count; step++)
        if (step->op == GA_OP_STORE)
            round->unmeasured[step->index] = true;
}

/* The output is the input with other tags. */
static void mark_distinct(ga_query *query, ga_round *round, int number) {
    const ga_plan *plan = query->plan;
    const ga_action *action = &plan->actions[number];
    ga_action_state *state = ga_query_action(query, number);
    ga_rows *rows = &round->rows;
    ga_column_list columns = ga_key_columns(plan);
    ga_list_column(&columns, action->inputs[0]);
    ga_round_view(&state->keys, round, &columns);
    uint8_t *tags = ga_scratch_take(&rows->scratch, ga_rows_padded(rows));
    ga_expectation expected = ga_expect(query, action);
    expected.keys = (uint64_t)ga_share_of(query->request->share, action->expected);
    ga_keyset_add(&state->set, &state->keys, expected, NULL, tags);
    ga_round_share(round, action->output, round, action->inputs[0]);
    round->stats[action->output].seen |= GA_SEEN_NULL;
    for (uint32_t p = 0; p < rows->frame.npieces; p++)
        ga_rows_piece(rows, p)[action->output].tags =
            tags + (size_t)rows->pieces[p].first_tile * GA_TILE_ROWS;
}

/* Returns the live rows by themselves, if that saves enough over all the sets. */
static ga_round *without_dead_rows(ga_query *query, ga_round *round, int step) {
    if (!round->rows.frame.live)
        return round;
    const ga_picks live = ga_round_list_live(round);
    if ((round->rows.count - live.count) * query->plan->nsets < round->rows.count)
        return round;
    const ga_column_list carried = ga_columns_between(query, step, step);
    ga_round *made = &ga_query_action(query, query->plan->steps[step].index)->made;
    ga_round_copy(made, round, &carried, live);
    return made;
}

/* Each set is given the statistics of them all, so that the group table is laid out once. */
static void run_sets(ga_query *query, ga_round *round, int step) {
    const ga_plan *plan = query->plan;
    const int last = plan->nkeys - 1, numbers = ga_key_column(plan, last);
    ga_column_list shown = {0};
    uint32_t always = UINT32_MAX;
    round = without_dead_rows(query, round, step);
    if (round->rows.count == 0)
        return;
    for (int k = 0; k < last; k++)
        ga_list_column(&shown, plan->origins[ga_key_column(plan, k)].from);
    for (int s = 0; s < plan->nsets; s++)
        always &= plan->sets[s];
    ga_round_measure(round, &shown);
    for (int o = 0; o < plan->noperands; o++)
        if (query->made_at[plan->operands[o]] <= step)
            ga_round_measure(round, &(ga_column_list){1, {plan->operands[o]}});

    const size_t taken = round->rows.scratch.taken;
    for (int s = 0; s < plan->nsets; s++) {
        ga_query_check_cancel(query);
        round->rows.scratch.taken = taken;
        for (int k = 0; k < last; k++) {
            const int column = ga_key_column(plan, k);
            if (plan->sets[s] >> k & 1)
                ga_round_share(round, column, round, shown.numbers[k]);
            else
                ga_round_fill(round, column, ga_make_value(0, GA_TAG_NULL));
            round->stats[column] = round->stats[shown.numbers[k]];
            round->stats[column].seen |= always >> k & 1 ? 0 : GA_SEEN_NULL;
        }
        ga_round_fill(round, numbers, ga_make_value(s, 0));
        ga_stats_add(&round->stats[numbers], GA_INT, ga_make_value(0, 0));
        ga_stats_add(&round->stats[numbers], GA_INT, ga_make_value(plan->nsets - 1, 0));
        ga_run_pipeline(query, round, step + 1);
    }
}

static void take_rows(ga_query *query, ga_round *round) {
    const ga_plan *plan = query->plan;
    uint64_t start = ga_now();
    if (!plan->keeps_rows)
        ga_groups_add(&query->groups, round, NULL);
    if (plan->keeps_rows || plan->norders) {
        const ga_column_list columns = ga_kept_columns(plan);
        if (plan->keeps_rows)
            ga_round_append(&query->kept, round, &columns, ga_round_list_live(round));
        else
            ga_round_append_live(&query->kept, round, &columns);
    }
    ga_query_charge(query, GA_STAGE_GROUP, &start);
}

void ga_run_pipeline(ga_query *query, ga_round *round, int step) {
    const ga_plan *plan = query->plan;
    for (const int share_step = ga_share_step(query);;) {
        if (step == share_step && (round = ga_take_share(query, round, step))->rows.count == 0)
            return;
        if (step == plan->rows.count)
            break;
        const ga_step at = plan->steps[step];
        ga_program program = {.first = (uint16_t)step};
        while (step < plan->rows.count && !ga_op_is_action(plan->steps[step].op))
            step++;
        program.count = (uint16_t)(step - program.first);
        if (program.count) {
            evaluate(query, round, program);
        } else if (at.op == GA_OP_MAP) {
            ga_map(query, round, at.index);
            step++;
        } else if (at.op == GA_OP_DISTINCT) {
            mark_distinct(query, round, at.index);
            step++;
        } else {
            (at.op == GA_OP_JOIN ? ga_join_rows : run_sets)(query, round, step);
            return;
        }
    }
    take_rows(query, round);
}
