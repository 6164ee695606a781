/* Checks a query's keys and aggregates against the list of what is supported. */
#include "planner/shape.h"

#include "access/transam.h"
#include "catalog/dependency.h"
#include "catalog/pg_constraint.h"
#include "commands/extension.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/typcache.h"

#define OWN_PREFIX "gpu_"

GaAggregate ga_aggregate_of(const Aggref *call) {
    static const char *const names[] = {"count", "sum", "avg", "min", "max"};
    const char *name = get_func_name(call->aggfnoid);
    if (call->aggfnoid >= FirstGenbkiObjectId) {
        if (strncmp(name, OWN_PREFIX, strlen(OWN_PREFIX)) != 0 ||
            getExtensionOfObject(ProcedureRelationId, call->aggfnoid) != get_extension_oid("gpuagg", false))
            return GA_AGG_OTHER;
        name += strlen(OWN_PREFIX);
    }
    GaAggregate aggregate = 0;
    while (aggregate < GA_AGG_OTHER && strcmp(name, names[aggregate]) != 0)
        aggregate++;
    return aggregate;
}

static const char *check_aggregate(const Aggref *call) {
    GaAggregate aggregate = ga_aggregate_of(call);
    bool supported = aggregate == GA_AGG_COUNT;
    if (aggregate != GA_AGG_COUNT && aggregate != GA_AGG_OTHER) {
        GaType type = ga_type(linitial_oid(call->aggargtypes), -1);
        supported = ga_family_is_ordered(type.family) && ga_form_kind(type.form) <= GA_NUMERIC;
    }
    if (!supported)
        return psprintf("the aggregate %s is not supported", format_procedure(call->aggfnoid));
    if (call->aggdistinct || call->aggorder)
        return "an aggregate has DISTINCT or ORDER BY";
    return NULL;
}

/* The device groups values whose bytes are equal, apart from floats and numerics, which it knows about. */
static const char *check_key(const Expr *key, Oid equality) {
    GaType type = ga_type_of(key);
    Oid collation = exprCollation((const Node *)key);
    if (type.family == GA_FAMILY_NONE)
        return psprintf("grouping by type %s is not supported",
                        format_type_with_typemod(exprType((const Node *)key), -1));
    if (!OidIsValid(equality))
        return NULL;
    if (equality != lookup_type_cache(type.oid, TYPECACHE_EQ_OPR)->eq_opr)
        return "a key is compared with an operator that is not its type's own";
    if (type.form == GA_FORM_TEXT && type.family != GA_FAMILY_BYTEA &&
        !(OidIsValid(collation) && get_collation_isdeterministic(collation)))
        return "a key has a nondeterministic collation";
    return NULL;
}

static bool find_outputs(Node *node, GaQuery *query) {
    if (!node || list_member(query->keys, node))
        return false;
    if (IsA(node, Aggref)) {
        query->aggregates = list_append_unique(query->aggregates, node);
        return false;
    }
    if (IsA(node, Var) || IsA(node, PlaceHolderVar)) {
        query->keys = lappend(query->keys, node);
        return false;
    }
    return IsA(node, GroupingFunc) || expression_tree_walker(node, find_outputs, query);
}

/*
 * PostgreSQL takes a column that is not a key from any row of the group. Grouping by it too is the same only
 * if a primary key is among the keys: the planner's rewriting also leaves such columns, as in NOT (a = b)
 * over a = b.
 */
static bool depends_on_keys(PlannerInfo *root, const Expr *expr, List *keys) {
    if (!IsA(expr, Var))
        return false;
    const Var *column = (const Var *)expr;
    const RangeTblEntry *table = planner_rt_fetch(column->varno, root);
    return table->rtekind == RTE_RELATION && (!table->inh || table->relkind == RELKIND_PARTITIONED_TABLE) &&
           check_functional_grouping(table->relid, column->varno, 0, keys, &(List *){NIL});
}

/* A key that is the same for every row only makes an empty input give no group. The output computes it. */
static Expr *effective_key(Expr *key) {
    bool varies = contain_var_clause((Node *)key) || expression_returns_set((Node *)key);
    return varies ? key : (Expr *)makeBoolConst(true, false);
}

/* Falling back runs the input a second time. A CTE keeps its rows, so it may do as it likes. */
static bool is_repeatable(PlannerInfo *root) {
    ListCell *plan, *subroot;
    forboth (plan, root->glob->subplans, subroot, root->glob->subroots) {
        bool is_cte = false;
        for (const PlannerInfo *level = root; level; level = level->parent_root)
            is_cte |= list_member_int(level->cte_plan_ids, foreach_current_index(plan) + 1);
        if (!is_cte && lfirst(subroot) &&
            contain_volatile_functions((Node *)((PlannerInfo *)lfirst(subroot))->parse))
            return false;
    }
    Query without_ctes = *root->parse;
    without_ctes.cteList = NIL;
    return !contain_volatile_functions((Node *)&without_ctes);
}

List *ga_cheapest_first(PlannerInfo *root, List *conditions) {
    List *sorted = NIL;
    Cost *costs = palloc(list_length(conditions) * sizeof(Cost));
    ListCell *cell;
    foreach (cell, conditions) {
        QualCost cost;
        cost_qual_eval_node(&cost, lfirst(cell), root);
        int place = list_length(sorted);
        for (; place > 0 && costs[place - 1] > cost.per_tuple; place--)
            costs[place] = costs[place - 1];
        costs[place] = cost.per_tuple;
        sorted = list_insert_nth(sorted, place, lfirst(cell));
    }
    return sorted;
}

const char *ga_describe_query(PlannerInfo *root, const PathTarget *target, List *having, GaQuery *query) {
    const Query *parse = root->parse;
    const char *reason = NULL;
    ListCell *cell;
    if (parse->groupingSets)
        return "grouping sets are not supported";
    if (!parse->groupClause && !parse->hasAggs)
        return "it has neither keys nor aggregates";
    foreach (cell, parse->groupClause) {
        const SortGroupClause *clause = lfirst(cell);
        Expr *key = (Expr *)get_sortgroupclause_expr((SortGroupClause *)clause, root->processed_tlist);
        if ((reason = check_key(key, clause->eqop)))
            return reason;
        query->keys = list_append_unique(query->keys, effective_key(key));
    }
    List *declared = list_copy(query->keys);
    if (find_outputs((Node *)target->exprs, query) || find_outputs((Node *)having, query))
        return "GROUPING is not supported";
    for_each_from (cell, query->keys, list_length(declared)) {
        if (!depends_on_keys(root, lfirst(cell), declared))
            return "an output uses a column that is not a key";
        if ((reason = check_key(lfirst(cell), InvalidOid)))
            return reason;
    }
    if (list_length(query->keys) > GA_MAX_KEYS)
        return "it has more than " CppAsString2(GA_MAX_KEYS) " keys";
    foreach (cell, query->aggregates) {
        if ((reason = check_aggregate(lfirst(cell))))
            return reason;
        query->asks_for_offload |= lfirst_node(Aggref, cell)->aggfnoid >= FirstGenbkiObjectId;
    }
    query->having = ga_cheapest_first(root, having);
    return is_repeatable(root) ? NULL : "it calls a volatile function";
}
