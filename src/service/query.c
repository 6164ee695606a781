#include "service/query.h"

#include <poll.h>
#include <stdlib.h>

#include "service/map.h"
#include "service/memo.h"
#include "service/pipeline.h"

/* With no columns to compute, a round needs no scratch memory and can be longer. */
#define LONG_ROUND 16

static int compare_low(const void *a, const void *b) {
    return ga_compare(((const ga_value *)a)->low, ((const ga_value *)b)->low);
}

static void start_round(ga_query *query) {
    ga_round_reset(&query->pending, query->device, query->plan->row_kinds, ga_frame_columns(query->plan));
}

ga_column_list ga_kept_columns(const ga_plan *plan) {
    if (plan->keeps_rows)
        return ga_list_of(plan->operands, plan->noperands);
    ga_column_list columns = {0};
    for (int i = 0; i < plan->nkeys + plan->norders; i++) {
        const int column = i < plan->nkeys ? ga_key_column(plan, i) : plan->orders[i - plan->nkeys].column;
        ga_list_column_once(&columns, column);
    }
    return columns;
}

ga_column_list ga_columns_between(const ga_query *query, int made_before, int read_from) {
    ga_column_list columns = {0};
    for (int c = 0; c < ga_frame_columns(query->plan); c++)
        if (query->made_at[c] <= made_before && query->needed_until[c] > read_from)
            ga_list_column(&columns, c);
    return columns;
}

static void find_lifetimes(ga_query *query) {
    const ga_plan *plan = query->plan;
    for (uint16_t s = 0; s < plan->rows.count; s++) {
        const ga_step step = plan->steps[s];
        if (step.op == GA_OP_LOAD)
            query->needed_until[step.index] = s + 1;
        if (step.op == GA_OP_STORE)
            query->made_at[step.index] = s + 1;
        if (!ga_op_is_action(step.op))
            continue;
        const ga_action *action = &plan->actions[step.index];
        for (int i = 0; i < action->ninputs; i++)
            query->needed_until[action->inputs[i]] = s + 1;
        for (int c = plan->ncolumns; c < ga_frame_columns(plan); c++) {
            if (plan->origins[c].action == step.index)
                query->made_at[c] = s + 1;
            if (plan->origins[c].action == step.index && step.op == GA_OP_SETS && c != action->output)
                query->needed_until[plan->origins[c].from] = s + 1;
        }
    }
    for (int o = 0; o < plan->noperands; o++)
        query->needed_until[plan->operands[o]] = UINT16_MAX;
    for (int o = 0; o < plan->norders; o++)
        query->needed_until[plan->orders[o].column] = UINT16_MAX;
}

void ga_query_begin(ga_query *query, ga_request *request, ga_device *device, int leader_socket) {
    const ga_plan *plan = &request->plan;
    query->request = request;
    query->plan = query->groups.plan = plan;
    query->device = query->lasting.device = query->groups.scratch.device = device;
    query->groups.expected_rows = request->expected_rows;
    query->groups.expected_groups = request->expected_groups;
    query->groups.tuning = request->tuning;
    query->leader_socket = leader_socket;
    start_round(query);
    ga_round_reset(&query->kept, device, plan->row_kinds, ga_frame_columns(plan));
    find_lifetimes(query);

    size_t nsteps = (size_t)plan->rows.count + plan->groups.count;
    query->programs.plan = plan;
    if (nsteps == 0)
        return;
    ga_value *values = ga_request_values(request);
    for (int c = 0; c < plan->nconstants; c++)
        if (plan->constants[c].kind == GA_INT)
            qsort(values + plan->constants[c].first, plan->constants[c].count, sizeof *values, compare_low);
    ga_scratch *lasting = &query->lasting;
    query->programs.steps = ga_scratch_upload(lasting, plan->steps, nsteps * sizeof(ga_step));
    query->programs.constants =
        ga_scratch_upload(lasting, plan->constants, plan->nconstants * sizeof(ga_constant));
    query->programs.values = ga_scratch_upload(lasting, values, request->nvalues * sizeof *values);
    query->constant_text =
        ga_scratch_upload(lasting, ga_request_text(request), request->text_words * sizeof(uint64_t));
}

ga_action_state *ga_query_action(ga_query *query, int number) {
    if (!query->actions[number])
        query->actions[number] = ga_new(sizeof(ga_action_state));
    return query->actions[number];
}

static ga_dictionary *find_dictionary(ga_query *query, int column) {
    const ga_plan *plan = query->plan;
    const ga_origin origin = plan->origins[column];
    const int op = origin.action == GA_NONE ? GA_OP_STORE : plan->steps[query->made_at[column] - 1].op;
    if (op == GA_OP_MAP)
        return ga_map_dictionary(query, origin.action);
    if (op != GA_OP_JOIN)
        return query->dictionaries[origin.from];
    const ga_query *other = query->jobs[plan->actions[origin.action].number];
    return other->dictionaries[other->plan->operands[origin.from]];
}

void ga_query_add_source(ga_query *query, ga_source *source) {
    const ga_plan *plan = query->plan;
    if (query->source)
        return;
    query->source = source;
    for (int c = 0; c < ga_frame_columns(plan); c++) {
        if (plan->row_kinds[c] != GA_TEXT)
            continue;
        if (c >= plan->ncolumns)
            query->dictionaries[c] = find_dictionary(query, c);
        else if (query->request->nsources > 1)
            query->dictionaries[c] = query->merged[c] = ga_dictionary_create(query->device, false);
        else
            query->dictionaries[c] = source->dictionaries[c];
    }
}

static void free_working_memory(ga_device *device, ga_action_state *action) {
    ga_rows_free(&action->keys.rows);
    ga_rows_free(&action->made.rows);
    ga_rows_free(&action->answers.rows);
    ga_rows_free(&action->arriving.rows);
    ga_buffer_free(device, &action->spare);
    for (int i = 0; i < GA_MAX_INPUTS; i++)
        ga_recoding_free(device, &action->recodings[i]);
    ga_scratch_free(&action->asking);
    ga_groups_rest(&action->set.groups);
}

void ga_action_forget(ga_device *device, ga_action_state *action) {
    ga_buffer_free(device, &action->low);
    ga_buffer_free(device, &action->high);
    ga_buffer_free(device, &action->tags);
    ga_groups_free(&action->set.groups);
    memset(&action->set, 0, sizeof action->set);
}

void ga_action_free(ga_device *device, ga_action_state *action) {
    ga_action_forget(device, action);
    ga_dictionary_free(action->dictionary);
    free(action);
}

void ga_query_rest(ga_query *query) {
    for (size_t a = 0; a < sizeof query->actions / sizeof *query->actions; a++) {
        ga_action_state *action = query->actions[a];
        if (action)
            free_working_memory(query->device, action);
        if (action && !action->memo.owner)
            ga_action_forget(query->device, action);
    }
    ga_groups_rest(&query->groups);
    ga_rows_free(&query->pending.rows);
    ga_rows_free(&query->spare.rows);
    ga_rows_free(&query->picked.rows);
}

void ga_query_free(ga_query *query) {
    ga_query_rest(query);
    for (size_t a = 0; a < sizeof query->actions / sizeof *query->actions; a++)
        if (query->actions[a] && !ga_memo_put_back(query->actions[a]))
            ga_action_free(query->device, query->actions[a]);
    for (int c = 0; c < GA_MAX_COLUMNS; c++)
        ga_dictionary_free(query->merged[c]);
    ga_groups_free(&query->groups);
    ga_groups_free(&query->index.groups);
    ga_rows_free(&query->kept.rows);
    ga_scratch_free(&query->lasting);
}

void ga_query_seal(ga_query *query) {
    if (query->kept.rows.frame.npieces <= 1)
        return;
    const ga_column_list columns = ga_kept_columns(query->plan);
    ga_round_copy(&query->spare, &query->kept, &columns, ga_round_list_live(&query->kept));
    ga_rows_free(&query->kept.rows);
    query->kept.rows = query->spare.rows;
    query->spare.rows = (ga_rows){0};
}

ga_dictionary *ga_result_dictionary(const ga_query *query, ga_result result) {
    const ga_plan *plan = query->plan;
    if (result.kind != GA_TEXT)
        return NULL;
    return query->dictionaries[ga_result_is_ordered(result) ? plan->orders[result.source].column
                                                            : ga_key_column(plan, result.source)];
}

bool ga_query_asks(const ga_query *query) {
    for (int s = 0; s < query->plan->rows.count; s++)
        if (query->plan->steps[s].op == GA_OP_MAP)
            return true;
    return false;
}

void ga_query_check_cancel(const ga_query *query) {
    struct pollfd leader = {.fd = query->leader_socket, .events = POLLRDHUP};
    if (poll(&leader, 1, 0) > 0)
        ga_fail(GA_CANNOT_RUN, "the query was cancelled");
}

void ga_query_charge(ga_query *query, ga_stage stage, uint64_t *start) {
    uint64_t now = ga_now();
    query->summary.nanoseconds[stage] += now - *start;
    *start = now;
}

/* The outcomes that comparing a piece's values with a constant can have. */
static int possible_outcomes(const ga_stats *stats, ga_value constant) {
    if (!ga_stats_has_values(stats) || constant.tag != 0)
        return 0;
    int64_t low = ga_stats_min(stats), high = ga_stats_max(stats);
    return (low < constant.low ? GA_LESS : 0) | (high > constant.low ? GA_GREATER : 0) |
           (low <= constant.low && constant.low <= high ? GA_EQUAL : 0);
}

/* Looks for filters of the form "integer column compared with a constant", up to the first that could fail.
 */
bool ga_query_can_skip(const ga_query *query, const ga_stats *const *stats) {
    const ga_plan *plan = query->plan;
    const ga_step *steps = plan->steps + plan->rows.first;
    for (int s = 0; s + 3 < plan->rows.count && !ga_op_may_fail(steps[s].op) && !ga_op_is_action(steps[s].op);
         s++) {
        const ga_step *at = steps + s;
        if (at[0].op != GA_OP_LOAD || at[1].op != GA_OP_CONSTANT || at[2].op != GA_OP_COMPARE ||
            at[3].op != GA_OP_FILTER || at[2].kind != GA_INT || at[0].index >= plan->ncolumns)
            continue;
        ga_value constant = ga_request_values(query->request)[plan->constants[at[1].index].first];
        if (!(possible_outcomes(stats[at[0].index], constant) & at[2].mode))
            return true;
    }
    return false;
}

uint64_t ga_query_round_rows(const ga_query *query) {
    const ga_plan *plan = query->plan;
    const uint64_t columns = plan->nactions || query->request->share.parts
                                 ? (uint64_t)ga_frame_columns(plan) + plan->nactions
                                 : plan->rows.stores;
    const uint64_t rows = query->device->driver.round_rows *
                          (plan->rows.count || plan->keeps_rows || plan->norders ? 1 : LONG_ROUND);
    return columns ? GA_MIN(rows, query->device->limit / 8 / (columns * sizeof(ga_value))) : rows;
}

ga_column *ga_query_add(ga_query *query, ga_source *source, uint32_t rows, const ga_stats *const *stats) {
    const ga_plan *plan = query->plan;
    const bool other_codes = source != query->source && memchr(plan->row_kinds, GA_TEXT, plan->ncolumns);
    if (other_codes || ga_rows_padded(&query->pending.rows) + rows > ga_query_round_rows(query))
        ga_query_flush(query);
    query->source = source;
    for (int c = 0; c < plan->ncolumns; c++)
        ga_stats_merge(&query->pending.stats[c], stats[c]);
    return ga_rows_add(&query->pending.rows, rows);
}

void ga_query_flush(ga_query *query) {
    if (query->pending.rows.count == 0)
        return;
    uint64_t start = ga_now();
    const uint64_t grouping = query->summary.nanoseconds[GA_STAGE_GROUP];
    ga_query_check_cancel(query);
    for (int c = 0; c < query->plan->ncolumns; c++)
        if (query->merged[c])
            ga_recode(&query->source->recodings[c], query->source->dictionaries[c], query->merged[c], true,
                      &query->pending, c);
    ga_run_pipeline(query, &query->pending, 0);

    /* The caller may now free what the rows are in. */
    query->device->driver.wait();
    start += query->summary.nanoseconds[GA_STAGE_GROUP] - grouping;
    ga_query_charge(query, GA_STAGE_EVALUATE, &start);
    start_round(query);
}
