#include "planner/compile.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "utils/fmgroids.h"

/*
 * NULLIF, CASE and guards compile a part more than once, and what fails is tried another way, so nesting
 * could take exponential time. After this many attempts, PostgreSQL computes whatever is left.
 */
#define MAX_ATTEMPTS (16 * GA_MAX_STEPS)

Expr *ga_strip(Expr *expr) {
    while (IsA(expr, RelabelType) && ga_type_of(expr).family == ga_type_of(((RelabelType *)expr)->arg).family)
        expr = ((RelabelType *)expr)->arg;
    return expr;
}

Expr *ga_only_when(Expr *condition, Expr *value) {
    CaseWhen *arm = makeNode(CaseWhen);
    CaseExpr *choice = makeNode(CaseExpr);
    arm->expr = condition;
    arm->result = value;
    arm->location = choice->location = -1;
    choice->casetype = exprType((Node *)value);
    choice->casecollid = exprCollation((Node *)value);
    choice->args = list_make1(arm);
    choice->defresult =
        (Expr *)makeNullConst(choice->casetype, exprTypmod((Node *)value), choice->casecollid);
    return (Expr *)choice;
}

Expr *ga_null_test(Expr *value, NullTestType type) {
    NullTest *test = makeNode(NullTest);
    test->arg = value;
    test->nulltesttype = type;
    test->location = -1;
    return (Expr *)test;
}

Expr *ga_unpadded(Expr *value) {
    const Oid collation = exprCollation((Node *)value);
    return (Expr *)makeFuncExpr(F_TEXT_BPCHAR, TEXTOID, list_make1(value), collation, collation,
                                COERCE_EXPLICIT_CALL);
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

int ga_add_constant(GaCompiler *compiler, Expr *expr, GaType type, GaConstantRole role, int text_column) {
    GaJob *job = compiler->job;
    const ga_kind kind = role >= GA_CONSTANT_ZONE ? GA_UUID : ga_form_kind(type.form);
    if (compiler->nconstants == GA_MAX_CONSTANTS || type.family == GA_FAMILY_NONE ||
        (kind == GA_TEXT && text_column < 0))
        return -1;
    int32 padded_length = -1;
    if (type.family == GA_FAMILY_BPCHAR)
        padded_length = ga_type_of(job->columns[text_column].expr).typmod - VARHDRSZ;
    job->constants[compiler->nconstants] = expr;
    job->spec.constants[compiler->nconstants] = (GaConstantSpec){type.form, role, padded_length};
    job->spec.plan.constants[compiler->nconstants] =
        (ga_constant){.kind = kind, .column = (uint8)Max(text_column, 0)};
    return compiler->nconstants++;
}

static bool compile_constant(GaCompiler *compiler, Expr *expr) {
    const GaType type = ga_type_of(expr);
    return ga_emit(compiler, GA_OP_CONSTANT, ga_form_kind(type.form), 0,
                   ga_add_constant(compiler, expr, type, GA_CONSTANT_VALUE, -1));
}

/* For a part that is reached only if these conditions hold, besides those for the whole. */
static bool compile_under(GaCompiler *compiler, Expr *expr, List *guards, bool guarded) {
    const bool was_guarded = compiler->guarded;
    List *outer = compiler->guards;
    compiler->guarded |= guarded || guards;
    compiler->guards = guards ? list_concat_copy(outer, guards) : outer;
    const bool compiled = ga_compile(compiler, expr);
    compiler->guarded = was_guarded;
    compiler->guards = outer;
    return compiled;
}

bool ga_compile_guarded(GaCompiler *compiler, Expr *expr) {
    return compile_under(compiler, expr, NIL, true);
}

/* A guard is never NULL, and stays as it is when it is itself guarded, so that its columns can be used again.
 */
static Expr *guard_of(Expr *condition, BoolTestType type) {
    if ((IsA(condition, BooleanTest) || IsA(condition, NullTest)) &&
        (type == IS_TRUE || type == IS_NOT_FALSE))
        return condition;
    BooleanTest *test = makeNode(BooleanTest);
    test->arg = condition;
    test->booltesttype = type;
    test->location = -1;
    return (Expr *)test;
}

/* AND, OR and COALESCE look at an argument only if those before it did not decide. */
static bool compile_chain(GaCompiler *compiler, List *arguments, ga_op op, ga_kind kind, int mode) {
    List *guards = NIL;
    ListCell *cell;
    foreach (cell, arguments) {
        if (!compile_under(compiler, lfirst(cell), guards, op == GA_OP_EXTREME) ||
            (foreach_current_index(cell) > 0 && !ga_emit(compiler, op, kind, mode, 0)))
            return false;
        if (op == GA_OP_COALESCE)
            guards = lappend(guards, ga_null_test(lfirst(cell), IS_NULL));
        else if (op != GA_OP_EXTREME)
            guards = lappend(guards, guard_of(lfirst(cell), op == GA_OP_AND ? IS_NOT_FALSE : IS_NOT_TRUE));
    }
    return true;
}

/* In CASE x WHEN y, the test is `=` of a placeholder for x, perhaps under casts. NULL if it is anything else.
 */
static Expr *with_case_value(Expr *test, Expr *value) {
    Expr *copy = copyObject(test), **place = &copy;
    for (;;) {
        if (IsA(*place, OpExpr))
            place = (Expr **)&linitial(((OpExpr *)*place)->args);
        else if (IsA(*place, FuncExpr) && ((FuncExpr *)*place)->args)
            place = (Expr **)&linitial(((FuncExpr *)*place)->args);
        else if (IsA(*place, RelabelType))
            place = &((RelabelType *)*place)->arg;
        else
            break;
    }
    if (!IsA(*place, CaseTestExpr))
        return NULL;
    *place = value;
    return copy;
}

static bool compile_arms(GaCompiler *compiler, const CaseExpr *expr, int first, List *guards, ga_kind kind) {
    check_stack_depth();
    if (first == list_length(expr->args))
        return compile_under(compiler, expr->defresult, guards, true);
    const CaseWhen *arm = list_nth(expr->args, first);
    Expr *test = expr->arg ? with_case_value(arm->expr, expr->arg) : arm->expr;
    return test &&
           compile_arms(compiler, expr, first + 1, lappend(list_copy(guards), guard_of(test, IS_NOT_TRUE)),
                        kind) &&
           compile_under(compiler, arm->result, lappend(list_copy(guards), guard_of(test, IS_TRUE)), true) &&
           compile_under(compiler, test, guards, expr->arg) && ga_emit(compiler, GA_OP_CASE, kind, 0, 0);
}

static bool compile_null_test(GaCompiler *compiler, Expr *argument, bool negated) {
    const int column = ga_find_column(compiler, argument, true);
    return (column >= 0 ? ga_emit(compiler, GA_OP_LOAD, GA_INT, 0, column)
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
        return compile_chain(compiler, logic->args, logic->boolop == OR_EXPR ? GA_OP_OR : GA_OP_AND, GA_INT,
                             0) &&
               (logic->boolop != NOT_EXPR || ga_emit(compiler, GA_OP_NOT, GA_INT, 0, 0));
    }
    case T_NullTest: {
        const NullTest *test = (NullTest *)expr;
        return !test->argisrow && compile_null_test(compiler, test->arg, test->nulltesttype == IS_NOT_NULL);
    }
    case T_BooleanTest:
        return compile_boolean_test(compiler, (BooleanTest *)expr);
    case T_CaseExpr:
        return compile_arms(compiler, (CaseExpr *)expr, 0, NIL, ga_form_kind(type.form));
    case T_CoalesceExpr:
        return compile_chain(compiler, ((CoalesceExpr *)expr)->args, GA_OP_COALESCE, ga_form_kind(type.form),
                             0);
    case T_MinMaxExpr: {
        const MinMaxExpr *extreme = (MinMaxExpr *)expr;
        return ga_family_is_ordered(type.family) &&
               compile_chain(compiler, extreme->args, GA_OP_EXTREME, ga_form_kind(type.form),
                             extreme->op == IS_LEAST ? GA_LESS : GA_GREATER);
    }
    case T_NullIfExpr:
        return compile_null_if(compiler, (NullIfExpr *)expr, type);
    default:
        return false;
    }
}

static bool reads_one_text(Expr *expr) {
    List *columns = list_concat_unique(NIL, pull_var_clause((Node *)expr, PVC_INCLUDE_PLACEHOLDERS));
    return list_length(columns) == 1 && ga_type_of(linitial(columns)).form == GA_FORM_TEXT;
}

/* The device is tried before a constant, because there a failure counts only if a row reaches it. */
static bool compile_on_device(GaCompiler *compiler, Expr *expr, GaType type) {
    const GaCompiler saved = *compiler;
    CHECK_FOR_INTERRUPTS();
    const bool compiled = compiler->job->attempts++ < MAX_ATTEMPTS && compile_node(compiler, expr, type);

    /* Several functions of one column are better mapped as one. */
    if (compiled && (compiler->nactions <= saved.nactions + 1 || !reads_one_text(expr)))
        return true;
    *compiler = saved;
    return ga_is_constant(compiler, expr) && compile_constant(compiler, expr);
}

/* Text has no value on the device but a code in its own column, so only comparisons with constants take it.
 */
bool ga_compile(GaCompiler *compiler, Expr *expr) {
    const GaType type = ga_type_of(expr);
    check_stack_depth();
    if (type.family == GA_FAMILY_NONE || type.form == GA_FORM_TEXT)
        return false;
    const GaCompiler saved = *compiler;
    const int column = ga_find_column(compiler, expr, false);
    if (column >= 0 ? ga_emit_load(compiler, column) : compile_on_device(compiler, ga_strip(expr), type))
        return true;
    *compiler = saved;
    return ga_emit_load(compiler, ga_map_column(compiler, ga_strip(expr)));
}

bool ga_compile_statement(GaCompiler *compiler, Expr *expr, ga_op op, int index) {
    const GaCompiler before = ga_begin_statement(compiler);
    if (ga_compile(compiler, expr) &&
        ga_end_statement(compiler, &before, op, ga_form_kind(ga_type_of(expr).form), index))
        return true;
    *compiler = before;
    return false;
}

/* A CASE with one arm, which is what FILTER becomes, can keep the codes of its text. */
static int store_text(GaCompiler *compiler, Expr *expr) {
    const CaseExpr *choice = (CaseExpr *)expr;
    if (!IsA(expr, CaseExpr) || choice->arg || list_length(choice->args) != 1 || compiler->guards ||
        !IsA(choice->defresult, Const) || !((Const *)choice->defresult)->constisnull)
        return -1;
    const CaseWhen *arm = linitial(choice->args);
    const GaCompiler before = ga_begin_statement(compiler);
    const int text = ga_find_column(compiler, arm->result, false);
    const bool compiled = compile_constant(compiler, (Expr *)makeNullConst(INT4OID, -1, InvalidOid)) &&
                          ga_emit_load(compiler, text) && ga_compile(compiler, arm->expr) &&
                          ga_emit(compiler, GA_OP_CASE, GA_TEXT, 0, 0);
    const int column = ga_store(compiler, &before, compiled, (GaColumn){.expr = expr}, GA_TEXT);
    if (column >= 0)
        compiler->job->spec.plan.origins[column].from = (uint8)text;
    return column;
}

static int store(GaCompiler *compiler, Expr *expr) {
    const GaType type = ga_type_of(expr);
    if (type.family == GA_FAMILY_NONE)
        return -1;
    if (type.form == GA_FORM_TEXT)
        return store_text(compiler, expr);
    const GaCompiler before = ga_begin_statement(compiler);
    return ga_store(compiler, &before, compile_on_device(compiler, expr, type), (GaColumn){.expr = expr},
                    ga_form_kind(type.form));
}

int ga_column_of(GaCompiler *compiler, Expr *expr, bool presence_only) {
    int column = ga_find_column(compiler, expr, presence_only);
    if (column < 0 && presence_only)
        column = ga_find_column(compiler, expr, false);
    if (column < 0)
        column = store(compiler, ga_strip(expr));
    if (column < 0)
        column = ga_map_column(compiler, ga_strip(expr));
    if (column >= 0 || !compiler->job->child_computes || compiler->guards || compiler->npending)
        return column;
    add_new_column_to_pathtarget(compiler->job->input, expr);
    return ga_find_column(compiler, expr, presence_only);
}
