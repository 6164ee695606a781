/*
 * What the device has no step for, PostgreSQL works out, once for each distinct row of the expression's
 * inputs. Those are its columns, or larger parts of it that the device can compute.
 */
#include "planner/compile.h"

#include "access/transam.h"
#include "datatype/timestamp.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"

#include "planner/costs.h"

/*
 * The planner puts most functions at one operator, though a regular expression takes hundreds. That matters
 * where one backend makes more calls than each of PostgreSQL's workers would. In cpu_tuple_cost.
 */
#define HIDDEN_CALL_TUPLES 20

/* The service's own part in a question, which workers do not share. */
#define SERIAL_SHARE 0.15

/* Times are taken to span at most ten years. */
#define USUAL_SPAN (3653 * USECS_PER_DAY)

typedef struct {
    GaCompiler *compiler;
    const Expr *whole;
    ga_action action;
    GaFunctionSpec function;
    List *exact;      /* the inputs that are not units of time */
    double units;     /* distinct rows of the others */
    bool conditional; /* the part at hand may never be reached */
    bool failed;
} Mapping;

int ga_add_function(GaCompiler *compiler, GaFunctionSpec function, Expr *body) {
    if (compiler->nfunctions == GA_MAX_FUNCTIONS)
        return -1;
    compiler->job->functions[compiler->nfunctions] = function;
    compiler->job->function_bodies[compiler->nfunctions] = body;
    compiler->job->spec.plan.identities[compiler->nfunctions] = ga_identify_function(&function, body);
    return compiler->nfunctions++;
}

/* Returns the parameter that stands for a column, which holds values of this expression's type. */
static Node *take_input(Mapping *self, int column, const Node *expr) {
    Param *input = makeNode(Param);
    while (input->paramid < self->action.ninputs && self->action.inputs[input->paramid] != column)
        input->paramid++;
    self->failed |= column < 0 || input->paramid == GA_MAX_INPUTS;
    if (!self->failed && input->paramid == self->action.ninputs) {
        self->action.inputs[self->action.ninputs++] = (uint8)column;
        self->function.inputs[self->function.ninputs++] = ga_type_of(expr).form;
    }
    input->paramkind = PARAM_SUBLINK;
    input->paramtype = exprType(expr);
    input->paramtypmod = exprTypmod(expr);
    input->paramcollid = exprCollation(expr);
    input->location = -1;
    return (Node *)input;
}

/* An input is computed for every live row, so one that might not have been reached must not be able to fail.
 */
static int keep_if_safe(const Mapping *self, const GaCompiler *before, int column) {
    GaCompiler *compiler = self->compiler;
    for (int s = before->nsteps; s < compiler->nsteps && self->conditional; s++)
        if (ga_op_may_fail(compiler->job->spec.plan.steps[s].op))
            column = -1;
    if (column < 0)
        *compiler = *before;
    return column;
}

static bool may_be_input(const Node *node) {
    static const NodeTag tags[] = {T_Var,      T_OpExpr,     T_FuncExpr,    T_ScalarArrayOpExpr,
                                   T_BoolExpr, T_NullTest,   T_BooleanTest, T_CoalesceExpr,
                                   T_CaseExpr, T_MinMaxExpr, T_NullIfExpr};
    for (size_t i = 0; i < lengthof(tags); i++)
        if (nodeTag(node) == tags[i])
            return contain_var_clause((Node *)node);
    return false;
}

static Node *replace_coarse_time(Mapping *self, const FuncExpr *call) {
    GaCompiler *compiler = self->compiler;
    FuncExpr *copy = copyObjectImpl(call);
    GaCoarseCall coarse;
    if (!ga_is_coarse_call(copy, &coarse) || !contain_var_clause((Node *)*coarse.time))
        return NULL;
    const GaCompiler before = ga_begin_statement(compiler);
    const int column =
        keep_if_safe(self, &before,
                     ga_store(compiler, &before, ga_compile_floor(compiler, &coarse), (GaColumn){0}, GA_INT));
    if (column < 0)
        return NULL;
    self->units *=
        Min(estimate_num_groups(compiler->job->root, list_make1(*coarse.time), compiler->rows, NULL, NULL),
            (double)USUAL_SPAN / (double)coarse.unit);
    *coarse.time = (Expr *)take_input(self, column, (Node *)*coarse.time);
    return (Node *)copy;
}

/* pg_column_size and its kin look at how a value is stored, which a device does not keep. */
static bool looks_at_storage(const Node *node) {
    static const char prefix[] = "pg_column_";
    const FuncExpr *call = (const FuncExpr *)node;
    return IsA(node, FuncExpr) && call->funcid < FirstGenbkiObjectId &&
           strncmp(get_func_name(call->funcid), prefix, strlen(prefix)) == 0;
}

static Node *replace_inputs(Node *node, void *mapping) {
    Mapping *self = mapping;
    if (!node || self->failed)
        return node;
    if (may_be_input(node) && (node != (const Node *)self->whole || IsA(node, Var))) {
        const GaCompiler before = *self->compiler;
        const int column = keep_if_safe(self, &before, ga_column_of(self->compiler, (Expr *)node, false));
        if (column >= 0 || IsA(node, Var)) {
            self->exact = lappend(self->exact, node);
            return take_input(self, column, node);
        }
    }
    Node *replaced = IsA(node, FuncExpr) ? replace_coarse_time(self, (FuncExpr *)node) : NULL;
    if (replaced)
        return replaced;
    const bool conditional = self->conditional;
    self->failed |= IsA(node, PlaceHolderVar) || looks_at_storage(node);
    self->conditional |=
        IsA(node, CaseExpr) || IsA(node, BoolExpr) || IsA(node, CoalesceExpr) || IsA(node, RowCompareExpr);
    replaced = expression_tree_mutator(node, replace_inputs, self);
    self->conditional = conditional;
    return replaced;
}

static void charge(Mapping *self, Expr *expr) {
    GaCompiler *compiler = self->compiler;
    PlannerInfo *root = compiler->job->root;
    QualCost cost;
    const double rows = clamp_row_est(
        compiler->rows * clauselist_selectivity(root, compiler->job->tested, 0, JOIN_INNER, NULL));
    const double distinct = Min(self->units * estimate_num_groups(root, self->exact, rows, NULL, NULL), rows);
    const double most = Min(self->units * ga_most_distinct(root, self->exact, rows), rows);
    cost_qual_eval_node(&cost, (Node *)expr, root);

    /* Units of time are mostly far fewer than this estimate, and not worth starting workers for. */
    const bool shared =
        self->units == 1 && list_length(compiler->job->tables) == 1 && is_parallel_safe(root, (Node *)expr);
    const double processes = ga_processes_for(compiler->job->rel), helping = shared ? processes : 1;
    const Cost each = ga_question_cost(root, self->exact) + cost.per_tuple;
    const double excess = Max(most / helping - rows / processes, 0);
    if (shared)
        compiler->call_cost += most * Max(each, HIDDEN_CALL_TUPLES * cpu_tuple_cost);
    compiler->map_cost += distinct * each * Max(1 / helping, SERIAL_SHARE) +
                          excess * Max(HIDDEN_CALL_TUPLES * cpu_tuple_cost - cost.per_tuple, 0);
    compiler->work += rows * GA_KEEP_STEPS;
    self->action.expected = (float)Min(distinct, 1e15);
}

static int add_map(Mapping *self, Expr *call, Expr *body, GaColumn output) {
    GaCompiler *compiler = self->compiler;
    const int function = ga_add_function(compiler, self->function, body);
    if (function < 0)
        return -1;
    charge(self, call);
    self->action.number = (uint8)function;
    self->action.output = (uint8)compiler->ncolumns;
    return ga_new_column(compiler, output, ga_form_kind(self->function.form),
                         ga_add_action(compiler, GA_OP_MAP, self->action), GA_NONE);
}

int ga_ask_about(GaCompiler *compiler, GaFunctionSpec function, const int *columns, List *inputs,
                 Expr *call) {
    Mapping self = {.compiler = compiler, .function = function, .exact = inputs, .units = 1};
    for (; self.action.ninputs < function.ninputs; self.action.ninputs++) {
        if (columns[self.action.ninputs] < 0)
            return -1;
        self.action.inputs[self.action.ninputs] = (uint8)columns[self.action.ninputs];
    }
    return add_map(&self, call, (Expr *)makeBoolConst(false, true), (GaColumn){0});
}

/* The conditions under which PostgreSQL would reach the expression are one more input. */
int ga_map_column(GaCompiler *compiler, Expr *expr) {
    const GaType type = ga_type_of(expr);
    if (!compiler->may_map || type.family == GA_FAMILY_NONE || IsA(expr, Var) ||
        contain_subplans((Node *)expr) || expression_returns_set((Node *)expr))
        return -1;
    const GaCompiler before = *compiler;
    Mapping self = {.compiler = compiler, .whole = expr, .units = 1, .conditional = before.guards != NIL};
    Expr *guard = before.guards ? make_ands_explicit(before.guards) : NULL;
    compiler->guards = NIL;
    compiler->guarded = true;
    if (guard)
        guard = (Expr *)take_input(&self, ga_column_of(compiler, guard, false), (Node *)guard);
    compiler->may_map = false;
    Expr *body = (Expr *)replace_inputs((Node *)expr, &self);
    compiler->may_map = true;
    compiler->guarded = before.guarded;
    compiler->guards = before.guards;

    self.function.form = type.form;
    const int column = self.failed ? -1
                                   : add_map(&self, expr, guard ? ga_only_when(guard, body) : body,
                                             (GaColumn){.expr = expr, .guards = before.guards});
    if (column < 0)
        *compiler = before;
    return column;
}
