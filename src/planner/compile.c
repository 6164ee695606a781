#include "planner/compile.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"

bool ga_emit(GaCompiler *compiler, ga_op op, ga_kind kind, int mode, int index) {
    compiler->depth += ga_op_pushes(op) - ga_op_arguments(op);
    if (compiler->nsteps == GA_MAX_STEPS || compiler->depth > GA_MAX_DEPTH)
        return false;
    compiler->spec->plan.steps[compiler->nsteps++] = (ga_step){op, kind, (uint8)mode, (uint16)index};
    return true;
}

void ga_roll_back(GaCompiler *compiler, const GaCompiler *saved) {
    List *columns = list_truncate(compiler->columns, saved->ncolumns);
    List *constants = list_truncate(compiler->constants, saved->nconstants);
    List *functions = compiler->functions;
    *compiler = *saved;
    compiler->columns = columns;
    compiler->constants = constants;
    compiler->functions = functions;
}

Expr *ga_strip(const GaCompiler *compiler, Expr *expr) {
    for (;;) {
        if (IsA(expr, CaseTestExpr) && compiler->case_value)
            expr = compiler->case_value;
        else if (IsA(expr, RelabelType) &&
                 ga_type_of(expr).family == ga_type_of(((RelabelType *)expr)->arg).family)
            expr = ((RelabelType *)expr)->arg;
        else
            return expr;
    }
}

int ga_position(List *list, const Expr *expr) {
    ListCell *cell;
    foreach (cell, list)
        if (equal(lfirst(cell), expr))
            return foreach_current_index(cell);
    return -1;
}

static bool is_leaf(const GaCompiler *compiler, const Expr *expr) {
    if (compiler->leaves == GA_READ_HEAP)
        return IsA(expr, Var) && ((const Var *)expr)->varattno > 0;
    return list_member(compiler->available, expr);
}

bool ga_find_column(GaCompiler *compiler, Expr *expr, bool presence_only, int *column) {
    if (!is_leaf(compiler, expr))
        expr = ga_strip(compiler, expr);
    if (!is_leaf(compiler, expr))
        return false;
    GaForm form = ga_type_of(expr).form;
    if (compiler->leaves == GA_READ_RESULTS) {
        *column = ga_position(compiler->available, expr);
        return presence_only || form != GA_FORM_TEXT;
    }
    if (form == GA_FORM_PRESENCE && !presence_only)
        return false;

    /* Fixed-width values cost little and may be resident already. The rest can be too wide, or toasted. */
    presence_only &= form == GA_FORM_PRESENCE || form == GA_FORM_TEXT || form == GA_FORM_NUMERIC;
    for (*column = 0; *column < compiler->ncolumns; ++*column)
        if (equal(list_nth(compiler->columns, *column), expr) &&
            (compiler->presence >> *column & 1) == presence_only)
            return true;
    if (compiler->ncolumns == GA_MAX_COLUMNS)
        return false;
    compiler->columns = lappend(compiler->columns, expr);
    compiler->presence |= (uint64)presence_only << compiler->ncolumns;
    compiler->spec->plan.row_kinds[compiler->ncolumns++] = presence_only ? GA_INT : ga_form_kind(form);
    return true;
}

static bool uses_lazy_param(Node *node, Bitmapset *lazy) {
    if (node && IsA(node, Param))
        return ((Param *)node)->paramkind == PARAM_EXEC && bms_is_member(((Param *)node)->paramid, lazy);
    return expression_tree_walker(node, uses_lazy_param, lazy);
}

static bool is_harmless(Expr *expr) {
    ListCell *cell;
    if (IsA(expr, RelabelType))
        return is_harmless(((RelabelType *)expr)->arg);
    if (IsA(expr, ArrayExpr)) {
        foreach (cell, ((ArrayExpr *)expr)->elements)
            if (!is_harmless(lfirst(cell)))
                return false;
        return !((ArrayExpr *)expr)->multidims;
    }
    return IsA(expr, Const) || IsA(expr, Param);
}

bool ga_is_constant(const GaCompiler *compiler, Expr *expr) {
    if (uses_lazy_param((Node *)expr, compiler->lazy_params))
        return false;
    return is_harmless(expr) ||
           (compiler->in_where && !compiler->guarded && !contain_var_clause((Node *)expr) &&
            !contain_subplans((Node *)expr) && !contain_volatile_functions((Node *)expr));
}

bool ga_add_constant(GaCompiler *compiler, Expr *expr, GaType type, bool is_array, int text_column,
                     int *index) {
    if (compiler->nconstants == GA_MAX_CONSTANTS || type.family == GA_FAMILY_NONE ||
        (type.form == GA_FORM_TEXT && text_column < 0))
        return false;
    int32 padded_length = -1;
    if (type.family == GA_FAMILY_BPCHAR)
        padded_length = ga_type_of(list_nth(compiler->columns, text_column)).typmod - VARHDRSZ;
    *index = compiler->nconstants++;
    compiler->constants = lappend(compiler->constants, expr);
    compiler->spec->constants[*index] = (GaConstantSpec){type.form, is_array, padded_length};
    compiler->spec->plan.constants[*index] =
        (ga_constant){.kind = ga_form_kind(type.form), .column = (uint8)Max(text_column, 0)};
    return true;
}

static bool compile_constant(GaCompiler *compiler, Expr *expr) {
    GaType type = ga_type_of(expr);
    int index;
    return ga_add_constant(compiler, expr, type, false, -1, &index) &&
           ga_emit(compiler, GA_OP_CONSTANT, ga_form_kind(type.form), 0, index);
}

static bool compile_guarded(GaCompiler *compiler, Expr *expr, bool guarded) {
    bool outer = compiler->guarded;
    compiler->guarded |= guarded;
    bool compiled = ga_compile(compiler, expr);
    compiler->guarded = outer;
    return compiled;
}

bool ga_compile_guarded(GaCompiler *compiler, Expr *expr) {
    return compile_guarded(compiler, expr, true);
}

/* AND, OR and COALESCE, which look at an argument only if those before it did not decide. */
static bool compile_chain(GaCompiler *compiler, List *arguments, ga_op op, ga_kind kind) {
    ListCell *cell;
    foreach (cell, arguments) {
        bool later = foreach_current_index(cell) > 0;
        if (!compile_guarded(compiler, lfirst(cell), later) || (later && !ga_emit(compiler, op, kind, 0, 0)))
            return false;
    }
    return true;
}

static bool compile_case(GaCompiler *compiler, const CaseExpr *expr, ga_kind kind) {
    Expr *outer = compiler->case_value;
    bool compiled = compile_guarded(compiler, expr->defresult, true);
    for (int i = list_length(expr->args) - 1; i >= 0 && compiled; i--) {
        const CaseWhen *arm = list_nth(expr->args, i);
        compiled = compile_guarded(compiler, arm->result, true);
        compiler->case_value = expr->arg;
        compiled = compiled && compile_guarded(compiler, arm->expr, i > 0 || expr->arg) &&
                   ga_emit(compiler, GA_OP_CASE, kind, 0, 0);
        compiler->case_value = outer;
    }
    return compiled;
}

static bool compile_null_test(GaCompiler *compiler, Expr *argument, bool negated) {
    int column;
    return (ga_find_column(compiler, argument, true, &column)
                ? ga_emit(compiler, GA_OP_LOAD, GA_INT, 0, column)
                : ga_compile(compiler, argument)) &&
           ga_emit(compiler, GA_OP_IS_NULL, GA_INT, 0, 0) &&
           (!negated || ga_emit(compiler, GA_OP_NOT, GA_INT, 0, 0));
}

static bool compile_boolean_test(GaCompiler *compiler, const BooleanTest *test) {
    BoolTestType type = test->booltesttype;
    if (type == IS_UNKNOWN || type == IS_NOT_UNKNOWN)
        return compile_null_test(compiler, test->arg, type == IS_NOT_UNKNOWN);
    bool if_null = type == IS_NOT_TRUE || type == IS_NOT_FALSE;
    return ga_compile(compiler, test->arg) &&
           (type == IS_TRUE || type == IS_NOT_FALSE || ga_emit(compiler, GA_OP_NOT, GA_INT, 0, 0)) &&
           compile_constant(compiler, (Expr *)makeBoolConst(if_null, false)) &&
           ga_emit(compiler, GA_OP_COALESCE, GA_INT, 0, 0);
}

/* A NullIfExpr is laid out as the OpExpr of its comparison. */
static bool compile_null_if(GaCompiler *compiler, const NullIfExpr *expr, GaType type) {
    return ga_compile(compiler, linitial(expr->args)) &&
           compile_constant(compiler, (Expr *)makeNullConst(type.oid, -1, InvalidOid)) &&
           ga_compile_operator(compiler, expr) &&
           ga_emit(compiler, GA_OP_CASE, ga_form_kind(type.form), 0, 0);
}

static bool compile_node(GaCompiler *compiler, Expr *expr, GaType type) {
    switch (nodeTag(expr)) {
    case T_OpExpr:
        return ga_compile_operator(compiler, (OpExpr *)expr);
    case T_FuncExpr:
        return ga_compile_function(compiler, (FuncExpr *)expr);
    case T_ScalarArrayOpExpr:
        return ga_compile_list_test(compiler, (ScalarArrayOpExpr *)expr);
    case T_BoolExpr: {
        const BoolExpr *logic = (BoolExpr *)expr;
        return compile_chain(compiler, logic->args, logic->boolop == OR_EXPR ? GA_OP_OR : GA_OP_AND,
                             GA_INT) &&
               (logic->boolop != NOT_EXPR || ga_emit(compiler, GA_OP_NOT, GA_INT, 0, 0));
    }
    case T_NullTest: {
        const NullTest *test = (NullTest *)expr;
        return !test->argisrow && compile_null_test(compiler, test->arg, test->nulltesttype == IS_NOT_NULL);
    }
    case T_BooleanTest:
        return compile_boolean_test(compiler, (BooleanTest *)expr);
    case T_CaseExpr:
        return compile_case(compiler, (CaseExpr *)expr, ga_form_kind(type.form));
    case T_CoalesceExpr:
        return compile_chain(compiler, ((CoalesceExpr *)expr)->args, GA_OP_COALESCE, ga_form_kind(type.form));
    case T_NullIfExpr:
        return compile_null_if(compiler, (NullIfExpr *)expr, type);
    default:
        return false;
    }
}

/* Text has no value on the device but a code in its own column, so only comparisons with constants take it.
 */
bool ga_compile(GaCompiler *compiler, Expr *expr) {
    GaType type = ga_type_of(expr);
    int column;
    check_stack_depth();
    if (type.family == GA_FAMILY_NONE || type.form == GA_FORM_TEXT)
        return false;
    if (ga_find_column(compiler, expr, false, &column))
        return ga_emit(compiler, GA_OP_LOAD, ga_form_kind(type.form), 0, column);
    expr = ga_strip(compiler, expr);

    /* The device is tried first, because there a failure counts only if a row reaches it. */
    GaCompiler saved = *compiler;
    if (compile_node(compiler, expr, type))
        return true;
    ga_roll_back(compiler, &saved);
    return ga_is_constant(compiler, expr) && compile_constant(compiler, expr);
}
