/*
 * The access method API has no way to pass a LIMIT down or a distance up. So when a query starts, each of its
 * scans of a gpuagg index is linked to the Limit above it, and made to project the scan's own distance in
 * place of the ORDER BY expression. The plan itself is not changed.
 */
#include "index/hints.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "lib/ilist.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"

#include "index/operators.h"

struct GaScanLink {
    dlist_node among_all;
    MemoryContextCallback cleanup;
    IndexScanState *node;
    const LimitState *limit;
};

static ExecutorStart_hook_type next_start_hook;
static dlist_head links = DLIST_STATIC_INIT(links);

GaScanLink *ga_find_link(IndexScanDesc scan) {
    dlist_iter iterator;
    dlist_foreach(iterator, &links) {
        GaScanLink *link = dlist_container(GaScanLink, among_all, iterator.cur);
        if (link->node->iss_ScanDesc == scan)
            return link;
    }
    return NULL;
}

uint64 ga_rows_wanted(const GaScanLink *link) {
    const LimitState *limit = link ? link->limit : NULL;
    return limit && !limit->noCount ? (uint64)limit->count + (uint64)limit->offset : 0;
}

uint32 ga_search_for_scan(GaScanLink *link, const GaSearch *search) {
    ga_search(search);
    return search->k;
}

void ga_hand_over_distance(const GaScanLink *link, Datum distance, bool null) {
    if (!link)
        return;
    link->node->ss.ps.ps_ExprContext->domainValue_datum = distance;
    link->node->ss.ps.ps_ExprContext->domainValue_isNull = null;
}

/* Outside a domain's own constraints, this node reads a value from the expression context. */
static Node *replace_distance(Node *node, void *distance) {
    if (!equal(node, distance))
        return expression_tree_mutator(node, replace_distance, distance);
    CoerceToDomainValue *value = makeNode(CoerceToDomainValue);
    value->typeId = FLOAT4OID;
    value->typeMod = -1;
    value->location = -1;
    return (Node *)value;
}

/* A subplan would be set up a second time. */
static void project_own_distance(IndexScanState *node) {
    PlanState *state = &node->ss.ps;
    const IndexScan *plan = (const IndexScan *)state->plan;
    Node *targets = (Node *)state->plan->targetlist;
    if (!state->ps_ProjInfo || contain_subplans(targets))
        return;
    state->ps_ProjInfo = ExecBuildProjectionInfo(
        (List *)replace_distance(targets, linitial(plan->indexorderbyorig)), state->ps_ExprContext,
        state->ps_ResultTupleSlot, state, node->ss.ss_ScanTupleSlot->tts_tupleDescriptor);
}

static void forget_link(void *link) {
    dlist_delete(&((GaScanLink *)link)->among_all);
}

static void link_scan(IndexScanState *node, const LimitState *limit) {
    MemoryContext outer = MemoryContextSwitchTo(node->ss.ps.state->es_query_cxt);
    GaScanLink *link = palloc(sizeof *link);
    *link = (GaScanLink){.cleanup = {.func = forget_link, .arg = link}, .node = node, .limit = limit};
    dlist_push_head(&links, &link->among_all);
    MemoryContextRegisterResetCallback(CurrentMemoryContext, &link->cleanup);
    if (ga_operator(node->iss_OrderByKeys->sk_strategy)->role == GA_ROLE_DISTANCE)
        project_own_distance(node);
    MemoryContextSwitchTo(outer);
}

static bool visit(PlanState *node, void *limit) {
    if (IsA(node, IndexScanState)) {
        IndexScanState *scan = (IndexScanState *)node;
        if (scan->iss_NumOrderByKeys > 0 && ga_is_similarity_index(scan->iss_RelationDesc))
            link_scan(scan, limit);
    }
    if (IsA(node, LimitState))
        limit = node;
    else if (IsA(node, SortState) || IsA(node, AggState) || IsA(node, HashState))
        limit = NULL;
    return planstate_tree_walker(node, visit, limit);
}

static void start_executor(QueryDesc *query, int flags) {
    (next_start_hook ? next_start_hook : standard_ExecutorStart)(query, flags);
    if (!(flags & EXEC_FLAG_EXPLAIN_ONLY))
        visit(query->planstate, NULL);
}

void ga_install_executor_hook(void) {
    next_start_hook = ExecutorStart_hook;
    ExecutorStart_hook = start_executor;
}
