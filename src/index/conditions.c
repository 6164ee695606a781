#include "index/conditions.h"

#include "access/detoast.h"
#include "access/htup_details.h"
#include "catalog/pg_amop.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/selfuncs.h"
#include "utils/syscache.h"

#include "index/operators.h"

/* With more of the rows than this, a LIMIT is soon filled. */
#define LOOSE_SHARE 0.05

/* A longer constant could be past the index's limits, which must not fail a plan that does not use it. */
#define MOST_EXAMINED_BYTES 65536

static const GaOperator *ordering_of(const IndexPath *path, const OpExpr *distance) {
    HeapTuple row = SearchSysCache3(AMOPOPID, ObjectIdGetDatum(distance->opno), CharGetDatum(AMOP_ORDER),
                                    ObjectIdGetDatum(path->indexinfo->opfamily[0]));
    if (!HeapTupleIsValid(row))
        elog(ERROR, "cache lookup failed for ordering operator %u", distance->opno);
    const int strategy = ((Form_pg_amop)GETSTRUCT(row))->amopstrategy;
    ReleaseSysCache(row);
    return ga_operator(strategy);
}

/* 0 for a condition that is not a plain operator. */
static int strategy_of(const Expr *clause, Oid family) {
    return IsA(clause, OpExpr) ? get_op_opfamily_strategy(((const OpExpr *)clause)->opno, family) : 0;
}

bool ga_condition_bounds(const IndexPath *path, const Expr *clause, const OpExpr *distance) {
    const int strategy = strategy_of(clause, path->indexinfo->opfamily[0]);
    return strategy && strategy != GA_STRATEGY_LIKE && strategy != GA_STRATEGY_ILIKE &&
           ga_operator(strategy)->metric == ordering_of(path, distance)->metric &&
           list_member(distance->args, get_rightop(clause));
}

static bool is_blind(Relation index, const Expr *clause, GaQuery *query) {
    const int strategy = strategy_of(clause, index->rd_opfamily[0]);
    if (!strategy)
        return false;
    const Const *argument = (const Const *)get_rightop(clause);
    if (!IsA(argument, Const) || argument->constisnull || ga_operator(strategy)->role != GA_ROLE_NEAREST)
        return false;
    if (toast_raw_datum_size(argument->constvalue) > MOST_EXAMINED_BYTES)
        return false;
    ga_read_query(query, index, strategy, argument->constvalue);
    return query->metric == GA_METRIC_CONTAINS && query->tokens.count == 0;
}

bool ga_conditions_are_blind(const IndexPath *path) {
    if (!path->indexclauses || path->indexinfo->hypothetical)
        return false;
    Relation index = index_open(path->indexinfo->indexoid, NoLock);
    GaQuery query = {.tokens = ga_tokens_create()};
    bool blind = true;
    ListCell *cell;
    foreach (cell, get_quals_from_indexclauses(path->indexclauses))
        blind = blind && is_blind(index, lfirst_node(RestrictInfo, cell)->clause, &query);
    index_close(index, NoLock);
    return blind;
}

/* Estimates for a threshold are too rough to rely on. */
bool ga_conditions_are_loose(PlannerInfo *root, const IndexPath *path) {
    List *conditions = get_quals_from_indexclauses(path->indexclauses);
    ListCell *cell;
    foreach (cell, conditions) {
        const int strategy =
            strategy_of(lfirst_node(RestrictInfo, cell)->clause, path->indexinfo->opfamily[0]);
        if (!strategy || ga_operator(strategy)->role == GA_ROLE_THRESHOLD)
            return false;
    }
    return ga_conditions_are_blind(path) ||
           (root->tuple_fraction > 0 &&
            clauselist_selectivity(root, conditions, (int)path->indexinfo->rel->relid, JOIN_INNER, NULL) >
                LOOSE_SHARE);
}
