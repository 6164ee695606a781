#include "service/query.h"

#include <poll.h>
#include <stdlib.h>

#include "service/lower.h"

/* With no columns to compute, a round needs no scratch memory and can be longer. */
#define LONG_ROUND 16

/* Floats below 2^this cannot overflow any sum. */
#define HARMLESS_FLOAT 64

static int compare_low(const void *a, const void *b) {
    return ga_compare(((const ga_value *)a)->low, ((const ga_value *)b)->low);
}

static void start_round(ga_query *query) {
    ga_rows_reset(&query->pending, (uint32_t)query->plan->ncolumns + query->plan->rows.stores);
    memset(query->pending_stats, 0, query->plan->ncolumns * sizeof(ga_stats));
}

void ga_query_begin(ga_query *query, ga_request *request, ga_device *device, int leader_socket) {
    const ga_plan *plan = &request->plan;
    query->request = request;
    query->plan = plan;
    query->device = query->lasting.device = query->pending.scratch.device = query->groups.scratch.device =
        device;
    query->groups.request = request;
    query->leader_socket = leader_socket;
    start_round(query);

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

void ga_query_free(ga_query *query) {
    ga_groups_free(&query->groups);
    ga_rows_free(&query->pending);
    ga_scratch_free(&query->lasting);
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

static bool may_fail(ga_step step) {
    return step.op > GA_OP_IN && step.op != GA_OP_COMPARE && step.op < GA_OP_AND;
}

/* Looks for filters of the form "integer column compared with a constant", up to the first that could fail.
 */
bool ga_query_can_skip(const ga_query *query, const ga_stats *const *stats) {
    const ga_plan *plan = query->plan;
    const ga_step *steps = plan->steps + plan->rows.first;
    for (int s = 0; s + 3 < plan->rows.count && !may_fail(steps[s]); s++) {
        const ga_step *at = steps + s;
        if (at[0].op != GA_OP_LOAD || at[1].op != GA_OP_CONSTANT || at[2].op != GA_OP_COMPARE ||
            at[3].op != GA_OP_FILTER || at[2].kind != GA_INT)
            continue;
        ga_value constant = ga_request_values(query->request)[plan->constants[at[1].index].first];
        if (!(possible_outcomes(stats[at[0].index], constant) & at[2].mode))
            return true;
    }
    return false;
}

ga_column *ga_query_add(ga_query *query, uint32_t rows, const ga_stats *const *stats) {
    const ga_plan *plan = query->plan;
    uint64_t round = query->device->driver.round_rows * (plan->rows.count ? 1 : LONG_ROUND);
    if (plan->rows.stores)
        round = GA_MIN(round, query->device->limit / 8 / (plan->rows.stores * sizeof(ga_value)));
    if (ga_rows_padded(&query->pending) + rows > round)
        ga_query_flush(query);
    for (int c = 0; c < plan->ncolumns; c++)
        ga_stats_merge(&query->pending_stats[c], stats[c]);
    return ga_rows_add(&query->pending, rows);
}

/* Whether rows that are filtered out could make a column's statistics cost more, or fail. */
static bool worth_measuring_again(int kind, const ga_stats *stats) {
    if (kind == GA_FLOAT)
        return stats->top > GA_EXPONENT_BIAS + HARMLESS_FLOAT;
    return stats->seen & GA_SEEN_TOO_WIDE || (kind == GA_NUMERIC && ga_stats_are_irregular(stats));
}

static void gather_evidence(ga_query *query, bool computed_are_known) {
    const ga_plan *plan = query->plan;
    ga_rows *rows = &query->pending;
    uint8_t kinds[GA_MAX_FRAME_COLUMNS];
    bool any = false;
    memset(kinds, GA_UNMEASURED, sizeof kinds);
    for (int o = 0; o < plan->noperands; o++) {
        int c = plan->operands[o];
        if (c >= plan->ncolumns
                ? !computed_are_known
                : (rows->frame.live && worth_measuring_again(plan->row_kinds[c], &query->pending_stats[c]))) {
            kinds[c] = plan->row_kinds[c];
            any = true;
        }
    }
    if (any)
        ga_rows_measure(rows, kinds);
    for (int o = 0; o < plan->noperands; o++) {
        int c = plan->operands[o];
        ga_stats *evidence = &query->groups.evidence.stats[o];
        if (kinds[c] == GA_UNMEASURED)
            ga_stats_merge(evidence, &query->pending_stats[c]);
        for (uint32_t p = 0; kinds[c] != GA_UNMEASURED && p < rows->frame.npieces; p++)
            ga_stats_merge(evidence, &rows->stats[(size_t)p * rows->frame.ncolumns + c]);
    }
}

/* A constant text may have entered its dictionary since the last round. */
static void look_up_texts(ga_query *query) {
    for (int c = 0; c < query->plan->nconstants; c++) {
        const ga_constant *constant = &query->plan->constants[c];
        if (constant->kind != GA_TEXT)
            continue;
        ga_value *values = query->programs.values + constant->first;
        ga_dictionary_find(query->dictionaries[constant->column], query->constant_text, values,
                           constant->count);
        if (constant->count == 1)
            ga_download(query->device, ga_request_values(query->request) + constant->first, values,
                        sizeof *values);
    }
}

void ga_query_flush(ga_query *query) {
    const ga_plan *plan = query->plan;
    if (query->pending.count == 0)
        return;
    struct pollfd leader = {.fd = query->leader_socket, .events = POLLRDHUP};
    if (poll(&leader, 1, 0) > 0)
        ga_fail(GA_CANNOT_RUN, "the query was cancelled");

    uint64_t start = ga_now();
    look_up_texts(query);
    bool lowered =
        ga_evaluate_lowered(&query->pending, plan, ga_request_values(query->request), query->pending_stats);
    if (!lowered)
        ga_rows_evaluate(&query->pending, &query->programs, plan->rows, plan->row_kinds + plan->ncolumns);
    gather_evidence(query, lowered);
    ga_query_charge(query, GA_STAGE_EVALUATE, &start);
    ga_groups_add(&query->groups, &query->pending);
    ga_query_charge(query, GA_STAGE_GROUP, &start);
    start_round(query);
}
