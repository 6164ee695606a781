/* Builds the part of a plan that thins out or sorts the groups before they are returned. */
#include "planner/shape.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/typcache.h"

#include "planner/costs.h"

/* PostgreSQL sorts fewer about as quickly. */
#define MANY_ROWS 10000

/* For each result, the key or aggregate that it is, or NULL. */
static List *result_expressions(const GaAggSpec *spec, const ga_plan *plan, List *outputs) {
    List *expressions = NIL;
    for (int r = 0; r < plan->nresults; r++) {
        const int o = ga_output_of_result(spec, r);
        expressions = lappend(expressions, o < spec->noutputs ? list_nth(outputs, o) : NULL);
    }
    return expressions;
}

/* LIMIT takes a bigint, so an integer parameter arrives under a cast. */
static bool is_plain_count(const Node *count) {
    if (count && IsA(count, FuncExpr) && ((const FuncExpr *)count)->funcformat == COERCE_IMPLICIT_CAST)
        count = linitial(((const FuncExpr *)count)->args);
    return !count || IsA(count, Const) || IsA(count, Param);
}

/* Nothing between the grouping and the sort may look at, drop or add rows. */
static bool order_applies_to_groups(const Query *parse, const GaQuery *query) {
    return query->keys && parse->sortClause && (query->is_distinct || !parse->distinctClause) &&
           !parse->hasWindowFuncs && !parse->hasTargetSRFs;
}

static bool has_plain_limit(const Query *parse) {
    return parse->limitCount && is_plain_count(parse->limitCount) && is_plain_count(parse->limitOffset);
}

/* Only PostgreSQL can sort text in any other order than that of its bytes. */
static bool can_rank(const Expr *expr, GaType type) {
    return ga_family_is_ordered(type.family) || ga_sorts_by_bytes(type, exprCollation((const Node *)expr));
}

/* Returns false if the device cannot sort by it. */
static bool add_sort_key(GaCompiler *compiler, SortGroupClause *clause) {
    ga_plan *plan = &compiler->job->spec.plan;
    Expr *expr = (Expr *)get_sortgroupclause_expr(clause, compiler->job->root->processed_tlist);
    GaType type = ga_type_of(expr);
    const TypeCacheEntry *operators = lookup_type_cache(type.oid, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
    if (plan->nsort_keys == GA_MAX_SORT_KEYS || !can_rank(expr, type) ||
        (clause->sortop != operators->lt_opr && clause->sortop != operators->gt_opr))
        return false;

    ga_sort_key key = {.descending = clause->sortop == operators->gt_opr, .nulls_first = clause->nulls_first};
    int column = ga_find_column(compiler, expr, true);
    if (column < 0) {
        plan->group_kinds[plan->groups.stores] = ga_form_kind(type.form);
        column = plan->nresults + plan->groups.stores;
        if (!ga_compile_statement(compiler, expr, GA_OP_STORE, column))
            return false;
        plan->groups.stores++;
    }
    key.column = (uint8)column;
    plan->sort_keys[plan->nsort_keys++] = key;
    return true;
}

/* Only integers and floats have ranks that always fit a word. */
static bool sort_by_results(GaCompiler *compiler, List *clauses) {
    ListCell *cell;
    foreach (cell, clauses) {
        Expr *expr = (Expr *)get_sortgroupclause_expr(lfirst(cell), compiler->job->root->processed_tlist);
        const int result = ga_find_column(compiler, expr, true);
        if (result < 0 || compiler->job->spec.plan.results[result].kind > GA_FLOAT ||
            !add_sort_key(compiler, lfirst(cell)))
            return false;
    }
    return true;
}

void ga_shape_groups(const GaQuery *query, GaJob *job, GaShape *shape) {
    GaCompiler *compiler = &job->compiler;
    ga_plan *plan = &job->spec.plan;
    const Query *parse = job->root->parse;
    ListCell *cell;
    compiler->leaves = GA_READ_RESULTS;
    compiler->available =
        result_expressions(&shape->spec, plan, list_concat_copy(query->keys, query->aggregates));
    compiler->may_map = false;
    compiler->rows = 0;
    plan->groups.first = (uint16)compiler->nsteps;

    /* Once a condition stays behind, so do the rest, which it may be there to guard. */
    foreach (cell, query->having) {
        if (!shape->host_having && ga_compile_statement(compiler, lfirst(cell), GA_OP_FILTER, 0))
            shape->device_having = lappend(shape->device_having, lfirst(cell));
        else
            shape->host_having = lappend(shape->host_having, lfirst(cell));
    }
    if (order_applies_to_groups(parse, query) && !shape->host_having && has_plain_limit(parse)) {
        foreach (cell, parse->sortClause)
            if (!add_sort_key(compiler, lfirst(cell)))
                break;
    }
    if (plan->nsort_keys) {
        Node *no_offset = (Node *)makeNullConst(exprType(parse->limitCount), -1, InvalidOid);
        shape->limit = list_make2(parse->limitCount, parse->limitOffset ? parse->limitOffset : no_offset);
    } else if (order_applies_to_groups(parse, query) && !parse->groupingSets && query->rows >= MANY_ROWS) {
        plan->sorts_groups = sort_by_results(compiler, parse->sortClause);
        plan->nsort_keys *= plan->sorts_groups;
        compiler->work += query->rows * plan->nsort_keys * GA_SORT_STEPS;
    }
    plan->groups.count = (uint16)(compiler->nsteps - plan->groups.first);
}
