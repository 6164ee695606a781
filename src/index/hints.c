/*
 * The access method API has no way to pass a LIMIT down or a distance up. So when a query starts, each of its
 * scans of a gpuagg index is linked to the Limit above it, and made to project the scan's own distance in
 * place of the ORDER BY expression. The link also lets a scan's filter narrow its search, and a batch answer
 * it. The plan itself is not changed.
 */
#include "index/hints.h"

#include "access/detoast.h"
#include "access/relscan.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "executor/nodeIndexscan.h"
#include "lib/ilist.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "pgstat.h"

#include "index/bounds.h"
#include "index/join.h"
#include "index/prefetch.h"

/* With no LIMIT, most scans in a join have few rows, and a batch has room for k keys for each. */
#define BATCHED_KEYS 16

/* A longer probe could be past the index's limits, and an error must wait for its row's turn. */
#define MOST_REHEARSED_BYTES 65536
#define MOST_REHEARSED_SEQUENCE_BYTES (GA_MAX_ALIGNED_TOKENS / 2)

/* An incremental sort reads this many rows at a time, and then to the end of a run of ties. */
#define SORTED_AHEAD 32

/* What stands above a node. */
typedef struct {
    const LimitState *limit;
    uint32 extra_rows;
    Relation table; /* if every row that the scan finds will be fetched from it */
} Above;

struct GaScanLink {
    dlist_node among_all;
    MemoryContextCallback cleanup;
    ScanState *node;
    IndexScanDesc *scan;
    Above above;

    /* What the filter leaves of the range of keys: GaBounds, and an ExprState for the limit of each. */
    List *bounds, *limits;
    bool wants_nulls;
    ExprState *filter; /* as planned, so it computes its own distances */

    /* The node's own, whichever kind of index scan it is. */
    Relation index;
    ScanKey keys, order;
    int nkeys, norder, nruntime_keys;
    IndexRuntimeKeyInfo *runtime_keys;
    ExprContext *runtime_context;

    /* For a scan whose probes are batched. A second scan of the index goes as far as its first search. */
    GaLookups *lookups;
    GaPrefetcher *prefetcher;
    IndexScanDesc rehearsal;
    size_t most_bytes;
    bool rehearsing;
};

static ExecutorStart_hook_type next_start_hook;
static dlist_head links = DLIST_STATIC_INIT(links);

GaScanLink *ga_find_link(IndexScanDesc scan) {
    dlist_iter iterator;
    dlist_foreach(iterator, &links) {
        GaScanLink *link = dlist_container(GaScanLink, among_all, iterator.cur);
        if (*link->scan == scan || link->rehearsal == scan)
            return link;
    }
    return NULL;
}

uint64 ga_rows_wanted(const GaScanLink *link) {
    const LimitState *limit = link ? link->above.limit : NULL;
    if (!limit || limit->noCount)
        return 0;
    const uint64 wanted = (uint64)limit->count + (uint64)limit->offset;
    return wanted < GA_MAX_DEVICE_KEYS ? Min(wanted + link->above.extra_rows, GA_MAX_DEVICE_KEYS) : wanted;
}

Relation ga_table_to_fetch(const GaScanLink *link) {
    return link ? link->above.table : NULL;
}

/* Returns false if no key is left. A comparison with NULL lets no row pass. */
static bool narrow_range(const GaScanLink *link, ga_metric metric, ga_probe *probe) {
    ListCell *bound, *limit;
    if (link->wants_nulls)
        probe->from = Max(probe->from, ga_key(GA_GRADE_NULL, 0));
    forboth (bound, link->bounds, limit, link->limits) {
        bool null = link->order->sk_flags & SK_ISNULL;
        const Datum value =
            null ? 0 : ExecEvalExprSwitchContext(lfirst(limit), link->node->ps.ps_ExprContext, &null);
        const uint32 grades = null ? 0 : ga_grades_within(lfirst(bound), metric, value);
        if (grades == 0)
            return false;
        probe->to = Min(probe->to, ga_key(grades - 1, GA_LAST_POSITION));
    }
    return probe->from <= probe->to;
}

static uint32 take_from_batch(const GaScanLink *link, GaSearch search, bool first) {
    const uint64 wanted = first ? ga_rows_wanted(link) : search.k;
    if (wanted == 0)
        search.k = Min(search.k, BATCHED_KEYS);
    const uint32 count = ga_lookups_answer(link->lookups, &search);
    if (link->prefetcher)
        ga_prefetch_rows(link->prefetcher, search.keys, wanted ? Min(count, wanted) : count);
    return count;
}

uint32 ga_search_for_scan(GaScanLink *link, const GaSearch *asked) {
    ga_probe probe = *asked->probes;
    GaSearch search = *asked;
    search.probes = &probe;
    const bool empty = link && !narrow_range(link, search.metric, &probe);
    if (empty || (link && link->rehearsing)) {
        if (!empty)
            ga_lookups_add(link->lookups, &search);
        search.keys[0] = GA_NO_KEY;
        return 1;
    }
    const uint32 batched =
        link && link->lookups ? take_from_batch(link, search, asked->probes->from == 0) : 0;
    return batched ? batched : ga_search(&search);
}

GaScanLink *ga_batch_scan(const EState *query, int plan_node_id, GaRowsAhead *rows) {
    dlist_iter iterator;
    dlist_foreach(iterator, &links) {
        GaScanLink *link = dlist_container(GaScanLink, among_all, iterator.cur);
        if (link->node->ps.state != query || link->node->ps.plan->plan_node_id != plan_node_id ||
            link->lookups)
            continue;
        link->lookups = ga_lookups_create(rows);
        link->prefetcher = ga_prefetcher_create(link->node->ss_currentRelation, true);
        link->most_bytes = ga_index_form(link->index) == GA_TOKEN_SEQUENCE ? MOST_REHEARSED_SEQUENCE_BYTES
                                                                           : MOST_REHEARSED_BYTES;
        link->rehearsal = ga_begin_scan(link->index, link->nkeys, link->norder);
        link->rehearsal->heapRelation = link->node->ss_currentRelation;
        link->rehearsal->xs_snapshot = query->es_snapshot;
        return link;
    }
    return NULL;
}

GaLookups *ga_scan_lookups(const GaScanLink *link) {
    return link->lookups;
}

static bool has_long_key(const GaScanLink *link) {
    for (const IndexRuntimeKeyInfo *key = link->runtime_keys; key < link->runtime_keys + link->nruntime_keys;
         key++)
        if (key->key_toastable && !(key->scan_key->sk_flags & SK_ISNULL) &&
            toast_raw_datum_size(key->scan_key->sk_argument) > link->most_bytes)
            return true;
    return false;
}

void ga_rehearse_scan(GaScanLink *link) {
    if (link->nruntime_keys > 0) {
        ResetExprContext(link->runtime_context);
        ExecIndexEvalRuntimeKeys(link->runtime_context, link->runtime_keys, link->nruntime_keys);
    }
    if (has_long_key(link))
        return;
    if (link->limits)
        ResetExprContext(link->node->ps.ps_ExprContext);
    const bool counted = pgstat_should_count_relation(link->index);
    const int64 scans = counted ? GA_SCANS_COUNTED(link->index) : 0;
    link->rehearsing = true;
    ga_rescan(link->rehearsal, link->keys, link->nkeys, link->order, link->norder);
    ga_get_tuple(link->rehearsal, ForwardScanDirection);
    link->rehearsing = false;
    if (counted)
        GA_SCANS_COUNTED(link->index) = scans;
}

void ga_end_rehearsals(GaScanLink *link) {
    ga_end_scan(link->rehearsal);
}

bool ga_filter_rejects(const GaScanLink *link, TupleTableSlot *row) {
    if (!link)
        return false;
    ExprContext *context = link->node->ps.ps_ExprContext;
    context->ecxt_scantuple = row;
    return !ExecQualAndReset(link->filter, context);
}

void ga_hand_over_distance(const GaScanLink *link, Datum distance, bool null) {
    if (!link || link->norder == 0)
        return;
    link->node->ps.ps_ExprContext->domainValue_datum = distance;
    link->node->ps.ps_ExprContext->domainValue_isNull = null;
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
    Node *targets = (Node *)state->plan->targetlist, *filter = (Node *)state->plan->qual;
    Node *distance = linitial(plan->indexorderbyorig);
    if (state->ps_ProjInfo && !contain_subplans(targets))
        state->ps_ProjInfo = ExecBuildProjectionInfo((List *)replace_distance(targets, distance),
                                                     state->ps_ExprContext, state->ps_ResultTupleSlot, state,
                                                     node->ss.ss_ScanTupleSlot->tts_tupleDescriptor);
    if (filter && !contain_subplans(filter))
        state->qual = ExecInitQual((List *)replace_distance(filter, distance), state);
}

static void link_order(GaScanLink *link, IndexScanState *node, Above above) {
    const IndexScan *plan = (const IndexScan *)node->ss.ps.plan;
    ListCell *cell;
    link->order = node->iss_OrderByKeys;
    link->norder = node->iss_NumOrderByKeys;
    link->above = above;
    link->wants_nulls = ga_scan_wants_nulls(plan);
    link->bounds = ga_scan_bounds(plan, link->index);
    foreach (cell, link->bounds)
        link->limits = lappend(link->limits, ExecInitExpr(((GaBound *)lfirst(cell))->limit, &node->ss.ps));
    link->filter = node->ss.ps.qual;
    project_own_distance(node);
}

static void forget_link(void *link) {
    dlist_delete(&((GaScanLink *)link)->among_all);
}

/* The two kinds of index scan name the same fields with different prefixes. */
#define LINK_OF(state, prefix)                                                                               \
    ((GaScanLink){.node = &(state)->ss,                                                                      \
                  .scan = &(state)->prefix##ScanDesc,                                                        \
                  .index = (state)->prefix##RelationDesc,                                                    \
                  .keys = (state)->prefix##ScanKeys,                                                         \
                  .nkeys = (state)->prefix##NumScanKeys,                                                     \
                  .runtime_keys = (state)->prefix##RuntimeKeys,                                              \
                  .nruntime_keys = (state)->prefix##NumRuntimeKeys,                                          \
                  .runtime_context = (state)->prefix##RuntimeContext})

static void link_scan(GaScanLink fields, Above above) {
    MemoryContext outer = MemoryContextSwitchTo(fields.node->ps.state->es_query_cxt);
    GaScanLink *link = palloc(sizeof *link);
    *link = fields;
    link->above.table = above.table;
    link->cleanup = (MemoryContextCallback){.func = forget_link, .arg = link};
    dlist_push_head(&links, &link->among_all);
    MemoryContextRegisterResetCallback(CurrentMemoryContext, &link->cleanup);
    if (IsA(link->node, IndexScanState) && ((IndexScanState *)link->node)->iss_NumOrderByKeys > 0)
        link_order(link, (IndexScanState *)link->node, above);
    MemoryContextSwitchTo(outer);
}

/* A node that is only to be explained opens no index. */
static bool is_ours(Relation index) {
    return index && ga_is_similarity_index(index);
}

static bool visit(PlanState *node, void *outer) {
    Above above = *(const Above *)outer;
    if (IsA(node, IndexScanState) || IsA(node, BitmapHeapScanState))
        above.table = ((ScanState *)node)->ss_currentRelation;
    else if (IsA(node, BitmapAndState))
        above.table = NULL;
    if (IsA(node, IndexScanState) && is_ours(((IndexScanState *)node)->iss_RelationDesc))
        link_scan(LINK_OF((IndexScanState *)node, iss_), above);
    if (IsA(node, BitmapIndexScanState) && is_ours(((BitmapIndexScanState *)node)->biss_RelationDesc))
        link_scan(LINK_OF((BitmapIndexScanState *)node, biss_), above);
    if (IsA(node, LimitState))
        above = (Above){.limit = (LimitState *)node};
    else if (IsA(node, IncrementalSortState))
        above.extra_rows = SORTED_AHEAD;
    else if (IsA(node, SortState) || IsA(node, AggState) || IsA(node, HashState))
        above = (Above){0};
    return planstate_tree_walker(node, visit, &above);
}

static void start_executor(QueryDesc *query, int flags) {
    ga_batch_first_statement(query->plannedstmt);
    (next_start_hook ? next_start_hook : standard_ExecutorStart)(query, flags);
    if (!(flags & EXEC_FLAG_EXPLAIN_ONLY))
        visit(query->planstate, &(Above){0});
}

void ga_install_executor_hook(void) {
    next_start_hook = ExecutorStart_hook;
    ExecutorStart_hook = start_executor;
}
