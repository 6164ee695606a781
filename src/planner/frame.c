/* Keeps track of a job's columns and statements while they are compiled. */
#include "planner/compile.h"

#include "planner/costs.h"

bool ga_emit(GaCompiler *compiler, ga_op op, ga_kind kind, int mode, int index) {
    compiler->depth += ga_op_pushes(op) - ga_op_arguments(op);
    if (compiler->nsteps + compiler->npending >= GA_MAX_STEPS || compiler->depth > GA_MAX_DEPTH || index < 0)
        return false;
    compiler->job->pending[compiler->npending++] = (ga_step){op, kind, (uint8)mode, (uint16)index};
    return true;
}

bool ga_emit_load(GaCompiler *compiler, int column) {
    const ga_plan *plan = &compiler->job->spec.plan;
    return column >= 0 &&
           ga_emit(compiler, GA_OP_LOAD,
                   compiler->leaves == GA_READ_RESULTS ? plan->results[column].kind : plan->row_kinds[column],
                   0, column);
}

GaCompiler ga_begin_statement(GaCompiler *compiler) {
    const GaCompiler before = *compiler;
    compiler->depth = 0;
    return before;
}

bool ga_end_statement(GaCompiler *compiler, const GaCompiler *before, ga_op op, ga_kind kind, int index) {
    if (!ga_emit(compiler, op, kind, 0, index))
        return false;
    const int count = compiler->npending - before->npending;
    memcpy(compiler->job->spec.plan.steps + compiler->nsteps, compiler->job->pending + before->npending,
           count * sizeof(ga_step));
    compiler->nsteps += count;
    compiler->npending = before->npending;
    compiler->depth = before->depth;
    compiler->work += compiler->rows * count * (kind == GA_FLOAT ? GA_FLOAT_STEPS : 1);
    return true;
}

int ga_new_column(GaCompiler *compiler, GaColumn column, ga_kind kind, int action, int from) {
    ga_plan *plan = &compiler->job->spec.plan;
    if (compiler->ncolumns == GA_MAX_FRAME_COLUMNS || (column.sent && compiler->nsent == GA_MAX_COLUMNS) ||
        action < 0 || from < 0)
        return -1;
    compiler->nsent += column.sent;
    compiler->job->columns[compiler->ncolumns] = column;
    plan->row_kinds[compiler->ncolumns] = kind;
    plan->origins[compiler->ncolumns] = (ga_origin){(uint8)action, (uint8)from};
    return compiler->ncolumns++;
}

int ga_store(GaCompiler *compiler, const GaCompiler *before, bool compiled, GaColumn column, ga_kind kind) {
    const int stored = compiled ? ga_new_column(compiler, column, kind, GA_NONE, GA_NONE) : -1;
    if (ga_end_statement(compiler, before, GA_OP_STORE, kind, stored))
        return stored;
    *compiler = *before;
    return -1;
}

GaColumn ga_derived_by(ga_op op, int mode, int a, int b) {
    return (GaColumn){.derived = (uint32)(op + 1) << 24 | (uint8)mode << 16 | (uint8)a << 8 | (uint8)b};
}

int ga_find_derived(const GaJob *job, GaColumn column) {
    for (int c = 0; c < job->compiler.ncolumns; c++)
        if (job->columns[c].derived == column.derived)
            return c;
    return -1;
}

int ga_derive(GaJob *job, ga_op op, int mode, int a, int b, ga_kind result) {
    GaCompiler *compiler = &job->compiler;
    const GaColumn column = ga_derived_by(op, mode, a, b);
    if (a < 0 || b < 0 || ga_find_derived(job, column) >= 0)
        return a < 0 || b < 0 ? -1 : ga_find_derived(job, column);
    const GaCompiler before = ga_begin_statement(compiler);
    const bool compiled = ga_emit_load(compiler, a) &&
                          (ga_op_arguments(op) == 1 || ga_emit_load(compiler, b)) &&
                          ga_emit(compiler, op, job->spec.plan.row_kinds[a], mode, 0);
    return ga_store(compiler, &before, compiled, column, result);
}

int ga_add_action(GaCompiler *compiler, ga_op op, ga_action action) {
    const GaCompiler before = ga_begin_statement(compiler);
    if (compiler->nactions == GA_MAX_ACTIONS ||
        !ga_end_statement(compiler, &before, op, GA_INT, compiler->nactions)) {
        *compiler = before;
        return -1;
    }
    compiler->job->spec.plan.actions[compiler->nactions] = action;
    compiler->job->joined[compiler->nactions] = NULL;
    return compiler->nactions++;
}

int ga_operand_of(GaJob *job, int column) {
    ga_plan *plan = &job->spec.plan;
    for (int operand = 0; operand < plan->noperands; operand++)
        if (plan->operands[operand] == column)
            return operand;
    if (column < 0 || plan->noperands == GA_MAX_OPERANDS)
        return -1;
    plan->operands[plan->noperands] = (uint8)column;
    return plan->noperands++;
}

/* A Var is the same column whichever outer joins it has passed through. */
static bool is_same(const Expr *a, const Expr *b) {
    if (a && b && IsA(a, Var) && IsA(b, Var))
        return ((const Var *)a)->varno == ((const Var *)b)->varno &&
               ((const Var *)a)->varattno == ((const Var *)b)->varattno;
    return equal(a, b);
}

int ga_position(List *list, const Expr *expr) {
    ListCell *cell;
    foreach (cell, list)
        if (equal(lfirst(cell), expr))
            return foreach_current_index(cell);
    return -1;
}

static int place_in_child(const GaJob *job, const Expr *expr) {
    ListCell *cell;
    foreach (cell, job->input->exprs)
        if (is_same(lfirst(cell), expr))
            return foreach_current_index(cell);
    return -1;
}

static bool is_sent(const GaCompiler *compiler, const Expr *expr) {
    if (compiler->leaves == GA_READ_CHILD)
        return place_in_child(compiler->job, expr) >= 0;
    return IsA(expr, Var) && ((const Var *)expr)->varno == (int)compiler->job->rel->relid &&
           ((const Var *)expr)->varattno > 0;
}

static int add_leaf(GaCompiler *compiler, Expr *expr, bool presence, ga_kind kind) {
    const GaColumn column = {.expr = expr, .presence = presence, .sent = is_sent(compiler, expr)};
    if (column.sent)
        return ga_new_column(compiler, column, kind, GA_NONE, GA_NONE);
    for (int a = 0; a < compiler->nactions && IsA(expr, Var); a++) {
        GaJob *other = compiler->job->joined[a];
        if (other && bms_is_member(((Var *)expr)->varno, other->relids))
            return ga_new_column(compiler, column, kind, a,
                                 ga_operand_of(other, ga_find_column(&other->compiler, expr, presence)));
    }
    return -1;
}

static int find_exactly(GaCompiler *compiler, Expr *expr, bool presence_only) {
    const GaForm form = ga_type_of(expr).form;
    if (compiler->leaves == GA_READ_RESULTS)
        return presence_only || form != GA_FORM_TEXT ? ga_position(compiler->available, expr) : -1;
    if (form == GA_FORM_PRESENCE && !presence_only)
        return -1;

    /* Fixed-width values cost little and may be resident already. The rest can be too wide, or toasted. */
    const bool presence =
        presence_only && (form == GA_FORM_PRESENCE || form == GA_FORM_TEXT || form == GA_FORM_NUMERIC);
    for (int c = 0; c < compiler->ncolumns; c++) {
        const GaColumn *column = &compiler->job->columns[c];
        if (column->presence == presence && is_same(column->expr, expr) &&
            (!column->guards || equal(column->guards, compiler->guards)))
            return c;
    }
    return add_leaf(compiler, expr, presence, presence ? GA_INT : ga_form_kind(form));
}

int ga_find_column(GaCompiler *compiler, Expr *expr, bool presence_only) {
    const int column = find_exactly(compiler, expr, presence_only);
    Expr *stripped = ga_strip(expr);
    return column >= 0 || stripped == expr ? column : find_exactly(compiler, stripped, presence_only);
}

static void renumber(ga_plan *plan, const uint8 *numbers) {
    for (ga_step *step = plan->steps; step < plan->steps + plan->rows.count; step++)
        if (step->op == GA_OP_LOAD || step->op == GA_OP_STORE)
            step->index = numbers[step->index];
    for (ga_action *action = plan->actions; action < plan->actions + plan->nactions; action++) {
        for (int i = 0; i < action->ninputs; i++)
            action->inputs[i] = numbers[action->inputs[i]];
        action->output = numbers[action->output];
    }
    for (int c = 0; c < plan->nconstants; c++)
        plan->constants[c].column = numbers[plan->constants[c].column];
    for (int o = 0; o < plan->noperands; o++)
        plan->operands[o] = numbers[plan->operands[o]];
    for (int o = 0; o < plan->norders; o++)
        plan->orders[o].column = numbers[plan->orders[o].column];
}

void ga_finish_job(GaJob *job) {
    const GaCompiler *compiler = &job->compiler;
    ga_plan *plan = &job->spec.plan;
    uint8 numbers[GA_NONE + 1] = {[GA_NONE] = GA_NONE}, kinds[GA_MAX_FRAME_COLUMNS];
    ga_origin origins[GA_MAX_FRAME_COLUMNS];
    int next_sent = 0, next_made = compiler->nsent;
    for (int c = 0; c < compiler->ncolumns; c++)
        numbers[c] = (uint8)(job->columns[c].sent ? next_sent++ : next_made++);
    memcpy(kinds, plan->row_kinds, sizeof kinds);
    memcpy(origins, plan->origins, sizeof origins);
    for (int c = 0; c < compiler->ncolumns; c++) {
        const GaColumn *column = &job->columns[c];
        if (origins[c].action == GA_NONE || !job->joined[origins[c].action])
            origins[c].from = numbers[origins[c].from];
        plan->row_kinds[numbers[c]] = kinds[c];
        plan->origins[numbers[c]] = origins[c];
        if (!column->sent)
            continue;
        job->feed.columns[numbers[c]].form =
            column->presence ? GA_FORM_PRESENCE : ga_type_of(column->expr).form;
        job->feed.columns[numbers[c]].attnum =
            job->tables ? ((Var *)column->expr)->varattno : place_in_child(job, column->expr) + 1;
    }
    job->feed.ncolumns = plan->ncolumns = (uint16)compiler->nsent;
    plan->rows.count = (uint16)(compiler->nsteps - plan->groups.count);
    plan->rows.stores = (uint16)(compiler->ncolumns - compiler->nsent);
    plan->nactions = (uint16)compiler->nactions;
    plan->nconstants = (uint16)compiler->nconstants;
    renumber(plan, numbers);
}
