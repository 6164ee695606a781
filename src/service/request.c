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

/* The columns that a program has so far, and the kind that each has or will have. */
typedef struct {
    const ga_plan *plan;
    const ga_plan *const *earlier;
    const uint8_t *kinds;
    int ncolumns;
    bool made[GA_MAX_FRAME_COLUMNS];
    bool done[GA_MAX_ACTIONS];
    bool has_sets;
} frame;

static int kind_of(const frame *self, int column) {
    GA_REQUIRE(column < self->ncolumns && self->made[column]);
    return self->kinds[column];
}

static void make(frame *self, int column, int kind) {
    GA_REQUIRE(column < self->ncolumns && !self->made[column] && self->kinds[column] == kind);
    self->made[column] = true;
}

/* Columns are given their dictionaries in order. */
static void check_text_origin(const frame *self, int column) {
    const int from = self->plan->origins[column].from;
    GA_REQUIRE(from < column && kind_of(self, from) == GA_TEXT);
}

static const ga_plan *check_join(const frame *self, const ga_action *action) {
    GA_REQUIRE(action->number < GA_MAX_JOBS && self->earlier[action->number] &&
               action->join_type <= GA_JOIN_ANTI);
    const ga_plan *other = self->earlier[action->number];
    GA_REQUIRE(other->nkeys == action->ninputs && other->nkeys > 0);
    for (int k = 0; k < other->nkeys; k++)
        GA_REQUIRE(kind_of(self, action->inputs[k]) == other->row_kinds[ga_key_column(other, k)]);
    return other;
}

static void check_action(frame *self, ga_step step) {
    const ga_plan *plan = self->plan;
    GA_REQUIRE(self->kinds == plan->row_kinds && step.index < plan->nactions && !self->done[step.index]);
    const ga_action *action = &plan->actions[step.index];
    GA_REQUIRE(action->ninputs <= GA_MAX_INPUTS && action->expected >= 0 && action->expected < 0x1p62f);
    self->done[step.index] = true;
    for (int i = 0; i < action->ninputs; i++)
        kind_of(self, action->inputs[i]);
    const ga_plan *other = step.op == GA_OP_JOIN ? check_join(self, action) : NULL;
    if (!other)
        GA_REQUIRE(action->output >= plan->ncolumns && action->output < self->ncolumns &&
                   plan->origins[action->output].action == step.index);
    for (int k = 0; step.op == GA_OP_DISTINCT && k < plan->nkeys; k++)
        kind_of(self, ga_key_column(plan, k));
    if (step.op == GA_OP_DISTINCT)
        GA_REQUIRE(plan->nkeys < GA_MAX_KEYS && action->ninputs == 1 &&
                   plan->origins[action->output].from == action->inputs[0]);
    for (int k = 0; step.op == GA_OP_SETS && k < plan->nkeys; k++)
        GA_REQUIRE(plan->origins[ga_key_column(plan, k)].action == step.index &&
                   (ga_key_column(plan, k) == action->output) == (k == plan->nkeys - 1));
    self->has_sets |= step.op == GA_OP_SETS;

    for (int c = plan->ncolumns; c < self->ncolumns; c++) {
        const ga_origin origin = plan->origins[c];
        if (origin.action != step.index)
            continue;
        GA_REQUIRE(other ? origin.from < other->noperands : step.op == GA_OP_SETS || c == action->output);
        if (!other && step.op != GA_OP_MAP && self->kinds[c] == GA_TEXT)
            check_text_origin(self, c);
        make(self, c,
             other                                          ? other->row_kinds[other->operands[origin.from]]
             : step.op == GA_OP_MAP                         ? self->kinds[c]
             : step.op == GA_OP_SETS && c == action->output ? GA_INT
                                                            : kind_of(self, origin.from));
    }
}

static void check_step(frame *self, ga_step step) {
    const ga_plan *plan = self->plan;
    if (step.op == GA_OP_LOAD)
        kind_of(self, step.index);
    if (step.op == GA_OP_STORE) {
        make(self, step.index, step.kind);
        GA_REQUIRE(self->kinds == plan->row_kinds ? plan->origins[step.index].action == GA_NONE
                                                  : step.kind != GA_TEXT);
        if (step.kind == GA_TEXT)
            check_text_origin(self, step.index);
    }
    if (step.op == GA_OP_CONSTANT || step.op == GA_OP_IN || step.op == GA_OP_TIME_FLOOR) {
        GA_REQUIRE(step.index < plan->nconstants);
        const uint32_t count = plan->constants[step.index].count;
        GA_REQUIRE(step.op == GA_OP_IN || (step.op == GA_OP_CONSTANT ? count == 1 : count > 0));
    }
    if (step.op == GA_OP_BUCKET)
        GA_REQUIRE(step.index < plan->nconstants && plan->constants[step.index].count == 3);
    if (step.op == GA_OP_ROUND)
        GA_REQUIRE(step.mode <= GA_MAX_SCALE);
}

/* The program reads a frame's first `inputs` columns, and makes the rest. */
static void check_program(frame *self, ga_program program, int inputs) {
    const ga_plan *plan = self->plan;
    int depth = 0;
    self->ncolumns = inputs + program.stores;
    memset(self->made, true, (size_t)inputs);
    GA_REQUIRE(program.first + program.count <= plan->rows.count + plan->groups.count);
    for (int s = program.first; s < program.first + program.count; s++) {
        const ga_step step = plan->steps[s];
        GA_REQUIRE(step.op < GA_OPS && step.kind < GA_KINDS && depth >= ga_op_arguments(step.op));
        depth += ga_op_pushes(step.op) - ga_op_arguments(step.op);
        GA_REQUIRE(depth <= (ga_op_is_action(step.op) ? 0 : GA_MAX_DEPTH));

        /* All grouping sets share one mask of live rows. */
        GA_REQUIRE(!self->has_sets || (step.op != GA_OP_FILTER && step.op != GA_OP_JOIN));
        (ga_op_is_action(step.op) ? check_action : check_step)(self, step);
    }
    GA_REQUIRE(depth == 0 && !memchr(self->made, false, (size_t)self->ncolumns));
}

static void check_constant(ga_request *request, const ga_constant *constant) {
    GA_REQUIRE((uint64_t)constant->first + constant->count <= request->nvalues);
    if (constant->kind != GA_TEXT)
        return;
    GA_REQUIRE(constant->column < ga_frame_columns(&request->plan) &&
               request->plan.row_kinds[constant->column] == GA_TEXT);
    for (uint32_t v = 0; v < constant->count; v++) {
        const ga_value *value = &ga_request_values(request)[constant->first + v];
        uint64_t at = (uint64_t)value->high;
        GA_REQUIRE(value->tag != 0 ||
                   (at < request->text_words &&
                    ga_text_words(ga_request_text(request)[at]) <= request->text_words - at));
    }
}

static int operand_kind(const ga_plan *plan, int operand) {
    GA_REQUIRE(operand < plan->noperands);
    return plan->row_kinds[plan->operands[operand]];
}

static void check_ordered_result(const ga_plan *plan, ga_result result) {
    GA_REQUIRE(result.source < plan->norders);
    const bool share = result.function == GA_RESULT_CONTINUOUS && result.mode == GA_UPPER_SHARE;
    GA_REQUIRE(result.kind == (share ? GA_FLOAT : plan->row_kinds[plan->orders[result.source].column]));
    GA_REQUIRE(result.function != GA_RESULT_CONTINUOUS || result.kind != GA_TEXT);
    if (result.function >= GA_RESULT_DISCRETE)
        GA_REQUIRE(result.others[0] < plan->nconstants && plan->constants[result.others[0]].count == 1);
}

static void check_result(const ga_plan *plan, ga_result result) {
    GA_REQUIRE(result.function < GA_RESULT_FUNCTIONS && result.kind < GA_KINDS);
    if (ga_result_is_ordered(result)) {
        check_ordered_result(plan, result);
    } else if (result.function == GA_RESULT_KEY) {
        GA_REQUIRE(result.source < plan->nkeys &&
                   result.kind == operand_kind(plan, plan->keys[result.source]));
    } else {
        const int kind = result.function == GA_RESULT_ROWS ? GA_INT : operand_kind(plan, result.source);
        GA_REQUIRE(result.kind <= GA_NUMERIC && result.mode <= 64 &&
                   (result.function == GA_RESULT_COUNT || kind <= GA_NUMERIC));
        for (int o = 0; result.function == GA_RESULT_COMOMENT && o < 3; o++)
            GA_REQUIRE((o == 2 && result.others[o] == GA_NONE) ||
                       operand_kind(plan, result.others[o]) == kind);
    }
}

void ga_request_check(ga_request *request, const ga_plan *const *earlier) {
    const ga_plan *plan = &request->plan;
    const int ncolumns = ga_frame_columns(plan);
    GA_REQUIRE(plan->noperands <= GA_MAX_OPERANDS && plan->nkeys <= GA_MAX_KEYS &&
               plan->nresults <= GA_MAX_RESULTS && plan->nconstants <= GA_MAX_CONSTANTS &&
               plan->nsort_keys <= GA_MAX_SORT_KEYS && plan->nactions <= GA_MAX_ACTIONS &&
               plan->nsets <= GA_MAX_SETS && plan->norders <= GA_MAX_ORDERS && plan->rows.first == 0 &&
               plan->rows.count + plan->groups.count <= GA_MAX_STEPS && ncolumns <= GA_MAX_FRAME_COLUMNS &&
               plan->groups.stores <= GA_MAX_SORT_KEYS);
    GA_REQUIRE((unsigned)request->tuning.strategy < GA_STRATEGIES &&
               (unsigned)request->tuning.probing < GA_PROBINGS && request->tuning.initial_groups >= 0);
    for (int c = 0; c < ncolumns; c++)
        GA_REQUIRE(plan->row_kinds[c] < GA_KINDS);
    for (int c = 0; c < plan->nconstants; c++)
        check_constant(request, &plan->constants[c]);
    for (int o = 0; o < plan->noperands; o++)
        GA_REQUIRE(plan->operands[o] < ncolumns);
    for (int o = 0; o < plan->norders; o++)
        GA_REQUIRE(plan->orders[o].column < ncolumns);
    for (int k = 0; k < plan->nkeys; k++)
        GA_REQUIRE(plan->keys[k] < plan->noperands);

    frame rows = {plan, earlier, plan->row_kinds, 0, {0}, {0}, false};
    check_program(&rows, plan->rows, plan->ncolumns);
    GA_REQUIRE(plan->nkeys > 0 || !plan->keeps_rows);
    GA_REQUIRE(!request->share.parts || (plan->nkeys > 0 && !plan->keeps_rows && request->nranges == 0));
    GA_REQUIRE(rows.has_sets == (plan->nsets > 0) && (plan->nsets == 0 || plan->nkeys > 0));

    uint8_t kinds[GA_MAX_FRAME_COLUMNS];
    for (int r = 0; r < plan->nresults; r++) {
        check_result(plan, plan->results[r]);
        kinds[r] = plan->results[r].kind;
    }
    memcpy(kinds + plan->nresults, plan->group_kinds, plan->groups.stores);
    check_program(&(frame){.plan = plan, .kinds = kinds}, plan->groups, plan->nresults);
    for (int k = 0; k < plan->nsort_keys; k++)
        GA_REQUIRE(plan->sort_keys[k].column < plan->nresults + plan->groups.stores);
}
