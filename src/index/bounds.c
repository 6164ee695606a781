#include "index/bounds.h"

#include <math.h>

#include "catalog/pg_language.h"
#include "catalog/pg_opclass.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

static bool has_text(HeapTuple function, AttrNumber column, const char *wanted) {
    bool null;
    const Datum value = SysCacheGetAttr(PROCOID, function, column, &null);
    return !null && strcmp(TextDatumGetCString(value), wanted) == 0;
}

/* By its code, since its name and schema can be anything. */
static bool is_trgm_function(Oid function, const char *symbol) {
    HeapTuple row = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
    if (!HeapTupleIsValid(row))
        elog(ERROR, "cache lookup failed for function %u", function);
    const bool same = ((Form_pg_proc)GETSTRUCT(row))->prolang == ClanguageId &&
                      has_text(row, Anum_pg_proc_prosrc, symbol) &&
                      (has_text(row, Anum_pg_proc_probin, "$libdir/pg_trgm") ||
                       has_text(row, Anum_pg_proc_probin, "pg_trgm"));
    ReleaseSysCache(row);
    return same;
}

static const Expr *without_label(const Expr *expression) {
    while (IsA(expression, RelabelType))
        expression = ((const RelabelType *)expression)->arg;
    return expression;
}

static bool is_same_value(const Expr *a, const Expr *b) {
    return equal(without_label(a), without_label(b));
}

static Oid text_jaccard(Oid family) {
    return get_opfamily_member(family, TEXTOID, TEXTOID, GA_STRATEGY_JACCARD);
}

/* The index's operator with the same result, if it has one. pg_trgm's <-> is <~> in any family. */
static Oid distance_in_family(Oid op, Oid family) {
    if (!OidIsValid(op))
        return InvalidOid;
    if (is_trgm_function(get_opcode(op), "similarity_dist"))
        return text_jaccard(family);
    return OidIsValid(get_op_opfamily_sortfamily(op, family)) ? op : InvalidOid;
}

bool ga_read_measure(const Expr *expression, Oid family, const Expr *column, GaMeasure *measure) {
    const FuncExpr *call = IsA(expression, FuncExpr) ? (const FuncExpr *)expression : NULL;
    const OpExpr *op = IsA(expression, OpExpr) ? (const OpExpr *)expression : NULL;
    const List *arguments = call ? call->args : op ? op->args : NIL;
    if (list_length(arguments) != 2 || exprType((const Node *)expression) != FLOAT4OID)
        return false;
    const bool column_first = is_same_value(linitial(arguments), column);
    if (!column_first && !is_same_value(lsecond(arguments), column))
        return false;
    *measure = (GaMeasure){.collation = exprInputCollation((const Node *)expression),
                           .probe = list_nth(arguments, column_first),
                           .is_similarity = call != NULL};
    if (op)
        measure->distance = distance_in_family(column_first ? op->opno : get_commutator(op->opno), family);
    else if (is_trgm_function(call->funcid, "similarity"))
        measure->distance = text_jaccard(family);
    return OidIsValid(measure->distance) && !contain_volatile_functions((Node *)measure->probe) &&
           !contain_subplans((Node *)measure->probe);
}

bool ga_read_bound(const Expr *condition, Oid family, const Expr *column, GaBound *bound) {
    if (!is_opclause(condition) || list_length(((const OpExpr *)condition)->args) != 2)
        return false;
    const OpExpr *comparison = (const OpExpr *)condition;
    const bool measure_first = ga_read_measure(linitial(comparison->args), family, column, &bound->measure);
    if (!measure_first && !ga_read_measure(lsecond(comparison->args), family, column, &bound->measure))
        return false;
    const int strategy = get_op_opfamily_strategy(comparison->opno, get_opclass_family(FLOAT8_BTREE_OPS_OID));
    const bool less = measure_first != bound->measure.is_similarity;
    bound->limit = list_nth(comparison->args, measure_first);
    bound->strict = strategy == (less ? BTLessStrategyNumber : BTGreaterStrategyNumber);
    return (bound->strict || strategy == (less ? BTLessEqualStrategyNumber : BTGreaterEqualStrategyNumber)) &&
           !contain_volatile_functions((Node *)bound->limit) && !contain_subplans((Node *)bound->limit);
}

bool ga_bounds_order(const Expr *condition, Oid family, const OpExpr *order, GaBound *bound) {
    return ga_read_bound(condition, family, linitial(order->args), bound) &&
           bound->measure.distance == distance_in_family(order->opno, family) &&
           (bound->measure.collation == order->inputcollid ||
            bound->measure.distance == text_jaccard(family)) &&
           is_same_value(bound->measure.probe, lsecond(order->args));
}

/* In a finished plan, other tables' columns have become parameters. */
List *ga_scan_bounds(const IndexScan *scan, Relation index) {
    List *bounds = NIL;
    ListCell *cell;
    foreach (cell, scan->indexorderbyorig ? scan->scan.plan.qual : NIL) {
        GaBound bound;
        if (ga_bounds_order(lfirst(cell), index->rd_opfamily[0], linitial(scan->indexorderbyorig), &bound) &&
            !contain_var_clause((Node *)bound.limit))
            bounds = lappend(bounds, memcpy(palloc(sizeof bound), &bound, sizeof bound));
    }
    return bounds;
}

bool ga_scan_wants_nulls(const IndexScan *scan) {
    ListCell *cell;
    foreach (cell, scan->indexorderbyorig ? scan->scan.plan.qual : NIL) {
        const NullTest *test = lfirst(cell);
        if (IsA(test, NullTest) && test->nulltesttype == IS_NULL &&
            is_same_value(test->arg, (Expr *)get_leftop(linitial(scan->indexorderbyorig))))
            return true;
    }
    return false;
}

/*
 * A distance is one less the similarity, rounded by at most half a grade. It is 1 only if the similarity is
 * 0. PostgreSQL puts NaN above every number.
 */
static bool could_meet(const GaBound *bound, double distance, double limit) {
    if (!bound->measure.is_similarity)
        return isnan(limit) || (bound->strict ? distance < limit : distance <= limit);
    const double most = distance == 1 ? 0 : 1 - distance + 0.5 / GA_GRADE_UNRELATED;
    return bound->strict && distance == 1 ? most > limit : most >= limit;
}

uint32 ga_grades_within(const GaBound *bound, ga_metric metric, Datum limit) {
    const double value =
        exprType((Node *)bound->limit) == FLOAT4OID ? DatumGetFloat4(limit) : DatumGetFloat8(limit);
    uint32 low = 0, high = GA_GRADE_NULL;
    while (low < high) {
        const uint32 middle = (low + high) / 2;
        if (could_meet(bound, ga_grade_distance(metric, middle), value))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
