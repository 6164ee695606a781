/* Checks a query's keys and aggregates against the list of what is supported. */
#include "planner/shape.h"

#include "access/transam.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/typcache.h"

/* The device groups values whose bytes are equal, apart from floats and numerics, which it knows about. */
const char *ga_check_key(const Expr *key, Oid equality) {
    GaType type = ga_type_of(key);
    Oid collation = exprCollation((const Node *)key);
    if (!ga_family_has_equality(type.family))
        return psprintf("grouping by type %s is not supported",
                        format_type_with_typemod(exprType((const Node *)key), -1));
    if (!OidIsValid(equality))
        return NULL;
    if (equality != lookup_type_cache(type.oid, TYPECACHE_EQ_OPR)->eq_opr)
        return "a key is compared with an operator that is not its type's own";
    if (!ga_compares_by_bytes(type, collation))
        return "a key has a nondeterministic collation";
    return NULL;
}

static bool find_outputs(Node *node, GaQuery *query) {
    if (!node || list_member(query->keys, node))
        return false;
    if (IsA(node, Aggref) || IsA(node, GroupingFunc)) {
        query->aggregates = list_append_unique(query->aggregates, node);
        return false;
    }
    if (IsA(node, Var) || IsA(node, PlaceHolderVar)) {
        query->keys = lappend(query->keys, node);
        return false;
    }
    return expression_tree_walker(node, find_outputs, query);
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

/* EXPLAIN can name a field of a subquery's anonymous record only in a node that is above the subquery's scan.
 */
static bool takes_field_of_record(Node *node, void *context) {
    const Node *record = node && IsA(node, FieldSelect) ? (Node *)((FieldSelect *)node)->arg : NULL;
    if (record && (IsA(record, Var) || IsA(record, PlaceHolderVar)) && exprType(record) == RECORDOID)
        return true;
    return expression_tree_walker(node, takes_field_of_record, context);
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

/* A set can make a key NULL, so the outputs must be able to tell each from the others and from a constant. */
static const char *add_declared_key(PlannerInfo *root, SortGroupClause *clause, GaQuery *query) {
    Expr *key = (Expr *)get_sortgroupclause_expr(clause, root->processed_tlist);
    if (root->parse->groupingSets && !query->is_distinct) {
        if (effective_key(key) != key || list_member(query->keys, key))
            return "a key of its grouping sets is constant or repeated";
        query->references = lappend_int(query->references, (int)clause->tleSortGroupRef);
    }
    query->keys = list_append_unique(query->keys, effective_key(key));
    return ga_check_key(key, clause->eqop);
}

const char *ga_describe_query(PlannerInfo *root, const PathTarget *target, GaQuery *query) {
    const Query *parse = root->parse;
    List *having = (List *)parse->havingQual,
         *clauses = query->is_distinct ? parse->distinctClause : parse->groupClause;
    const char *reason = NULL;
    ListCell *cell;
    if (!clauses && !parse->hasAggs)
        return "it has neither keys nor aggregates";
    if (list_length(parse->groupingSets) > GA_MAX_SETS)
        return "it has more than " CppAsString2(GA_MAX_SETS) " grouping sets";
    foreach (cell, clauses)
        if ((reason = add_declared_key(root, lfirst(cell), query)))
            return reason;
    List *declared = list_copy(query->keys);
    find_outputs((Node *)target->exprs, query);
    find_outputs((Node *)having, query);
    for_each_from (cell, query->keys, list_length(declared)) {
        if (parse->groupingSets || !depends_on_keys(root, lfirst(cell), declared))
            return "an output uses a column that is not a key";
        if ((reason = ga_check_key(lfirst(cell), InvalidOid)))
            return reason;
    }
    if (list_length(query->keys) > GA_MAX_KEYS)
        return "it has more than " CppAsString2(GA_MAX_KEYS) " keys";
    foreach (cell, query->aggregates) {
        if (!IsA(lfirst(cell), Aggref))
            continue;
        if ((reason = ga_check_aggregate(lfirst(cell))))
            return reason;
        query->asks_for_offload |= lfirst_node(Aggref, cell)->aggfnoid >= FirstGenbkiObjectId;
    }
    if (takes_field_of_record((Node *)list_make2(query->keys, query->aggregates), NULL))
        return "it takes a field of an anonymous record";
    query->having = ga_cheapest_first(root, having);
    return is_repeatable(root) ? NULL : "it calls a volatile function";
}
