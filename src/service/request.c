#include "service/request.h"

#include "service/failure.h"

ga_request *ga_request_copy(const void *segment) {
    ga_request head = *(const ga_request *)segment;
    GA_REQUIRE(ga_request_bytes(&head) <= GA_SEGMENT_BYTES && head.plan.ncolumns <= GA_MAX_COLUMNS);
    size_t bytes = ga_request_bytes(&head) - head.nranges * sizeof(ga_range);
    ga_request *request = ga_new(bytes);
    memcpy(request + 1, (const ga_request *)segment + 1, bytes - sizeof head);
    *request = head;
    return request;
}

/* The program reads a frame's first `inputs` columns, and stores the next ones, which are of these kinds. */
static void check_program(const ga_plan *plan, ga_program program, int inputs, const uint8_t *kinds) {
    int depth = 0, stored = 0;
    GA_REQUIRE(program.first + program.count <= plan->rows.count + plan->groups.count);
    for (int s = program.first; s < program.first + program.count; s++) {
        ga_step step = plan->steps[s];
        GA_REQUIRE(step.op < GA_OPS && step.kind < GA_KINDS && depth >= ga_op_arguments(step.op));
        depth += ga_op_pushes(step.op) - ga_op_arguments(step.op);
        GA_REQUIRE(depth <= GA_MAX_DEPTH);
        if (step.op == GA_OP_LOAD)
            GA_REQUIRE(step.index < inputs);
        if (step.op == GA_OP_STORE)
            GA_REQUIRE(stored < program.stores && step.index == inputs + stored && step.kind != GA_TEXT &&
                       kinds[stored++] == step.kind);
        if (step.op == GA_OP_CONSTANT || step.op == GA_OP_IN)
            GA_REQUIRE(step.index < plan->nconstants &&
                       (step.op == GA_OP_IN || plan->constants[step.index].count == 1));
        if (step.op == GA_OP_ROUND)
            GA_REQUIRE(step.mode <= GA_MAX_SCALE);
    }
    GA_REQUIRE(depth == 0 && stored == program.stores);
}

static void check_constant(ga_request *request, const ga_constant *constant) {
    GA_REQUIRE((uint64_t)constant->first + constant->count <= request->nvalues);
    if (constant->kind != GA_TEXT)
        return;
    GA_REQUIRE(constant->column < request->plan.ncolumns &&
               request->plan.row_kinds[constant->column] == GA_TEXT);
    for (uint32_t v = 0; v < constant->count; v++) {
        const ga_value *value = &ga_request_values(request)[constant->first + v];
        uint64_t at = (uint64_t)value->high;
        GA_REQUIRE(value->tag != 0 ||
                   (at < request->text_words &&
                    ga_text_words(ga_request_text(request)[at]) <= request->text_words - at));
    }
}

static void check_result(const ga_plan *plan, ga_result result) {
    GA_REQUIRE(result.function < GA_RESULT_FUNCTIONS && result.kind < GA_KINDS);
    if (result.function == GA_RESULT_KEY) {
        GA_REQUIRE(result.source < plan->nkeys &&
                   result.kind == plan->row_kinds[plan->operands[plan->keys[result.source]]]);
        return;
    }
    GA_REQUIRE(result.kind <= GA_NUMERIC);
    if (result.function != GA_RESULT_ROWS)
        GA_REQUIRE(result.source < plan->noperands);
    if (result.function > GA_RESULT_COUNT)
        GA_REQUIRE(plan->row_kinds[plan->operands[result.source]] <= GA_NUMERIC);
}

void ga_request_check(ga_request *request) {
    const ga_plan *plan = &request->plan;
    GA_REQUIRE(plan->noperands <= GA_MAX_OPERANDS && plan->nkeys <= GA_MAX_KEYS &&
               plan->nresults <= GA_MAX_RESULTS && plan->nconstants <= GA_MAX_CONSTANTS &&
               plan->nsort_keys <= GA_MAX_SORT_KEYS &&
               plan->rows.count + plan->groups.count <= GA_MAX_STEPS &&
               plan->rows.stores <= GA_MAX_OPERANDS && plan->groups.stores <= GA_MAX_SORT_KEYS);
    for (int c = 0; c < plan->ncolumns; c++)
        GA_REQUIRE(plan->row_kinds[c] < GA_KINDS);
    for (int c = 0; c < plan->nconstants; c++)
        check_constant(request, &plan->constants[c]);
    check_program(plan, plan->rows, plan->ncolumns, plan->row_kinds + plan->ncolumns);
    check_program(plan, plan->groups, plan->nresults, plan->group_kinds);
    for (int o = 0; o < plan->noperands; o++)
        GA_REQUIRE(plan->operands[o] < plan->ncolumns + plan->rows.stores);
    for (int k = 0; k < plan->nkeys; k++)
        GA_REQUIRE(plan->keys[k] < plan->noperands);
    for (int r = 0; r < plan->nresults; r++)
        check_result(plan, plan->results[r]);
    for (int k = 0; k < plan->nsort_keys; k++)
        GA_REQUIRE(plan->sort_keys[k].column < plan->nresults + plan->groups.stores);
}
