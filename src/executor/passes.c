/*
 * When the groups do not fit the device, the jobs run again for one share of the keys at a time. The rows are
 * spooled, so that PostgreSQL's plan can still take over if a later pass fails.
 */
#include "executor/agg.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"
#include "utils/typcache.h"

#include "executor/nodes.h"

/* A job that cannot hold the groups of so few rows is short of working memory, which passes do not save. */
#define LEAST_ROWS 10000

/* A smaller share should get this much further through the rows. It may fail to so many times. */
#define PROGRESS 1.25
#define MAX_STALLS 2

/*
 * Whether the rows may differ from run to run. Nodes that are not listed can depend on order or on chance.
 * The planner has refused volatile functions, but for those in a CTE.
 */
static bool may_vary(PlanState *node, void *unused) {
    check_stack_depth();
    switch (nodeTag(node->plan)) {
    case T_CustomScan:
        if (((const CustomScan *)node->plan)->methods != &ga_feed_methods)
            return true;
        break;
    case T_CteScan:
        /* It reads stored rows, unless a parameter has them made again. */
        if (!bms_is_empty(((CteScanState *)node)->cteplanstate->plan->extParam))
            return true;
        break;
    case T_Result:
    case T_FunctionScan:
    case T_ValuesScan:
    case T_SeqScan:
    case T_IndexScan:
    case T_IndexOnlyScan:
    case T_BitmapHeapScan:
    case T_BitmapIndexScan:
    case T_BitmapAnd:
    case T_BitmapOr:
    case T_SubqueryScan:
    case T_Append:
    case T_MergeAppend:
    case T_Gather:
    case T_GatherMerge:
    case T_NestLoop:
    case T_MergeJoin:
    case T_HashJoin:
    case T_Hash:
    case T_Material:
    case T_Memoize:
    case T_Sort:
    case T_IncrementalSort:
    case T_ProjectSet:
        break;
    default:
        return true;
    }
    return planstate_tree_walker(node, may_vary, unused);
}

static bool lacked_room_for_groups(const GaAggState *state) {
    return state->connection->failure.number == GA_NO_MEMORY && state->last_started == state->njobs - 1;
}

static bool passes_may_help(const GaAggState *state) {
    const double rows = Max((double)state->rows_fed, state->jobs[state->njobs - 1].spec->expected_rows);
    if (!lacked_room_for_groups(state) || state->plan->nkeys == 0 || state->spec->load_only ||
        rows < LEAST_ROWS)
        return false;
    for (int j = 0; j < state->njobs; j++)
        if (may_vary(state->jobs[j].feeder, NULL))
            return false;
    return true;
}

static void begin_spool(GaAggState *state) {
    EState *estate = state->css.ss.ps.state;
    MemoryContext outer = MemoryContextSwitchTo(estate->es_query_cxt);
    if (!state->spooled)
        state->spooled = ExecInitExtraTupleSlot(estate, state->css.ss.ss_ScanTupleSlot->tts_tupleDescriptor,
                                                &TTSOpsMinimalTuple);
    state->spool = tuplestore_begin_heap(false, false, work_mem);
    MemoryContextSwitchTo(outer);
}

static bool spool_results(GaAggState *state) {
    GaReader *reader = &state->reader;
    const size_t width = state->spec->noutputs;
    while (ga_convert_rows(state))
        for (; reader->row < reader->converted; reader->row++)
            tuplestore_putvalues(state->spool, state->spooled->tts_tupleDescriptor,
                                 reader->values + reader->row * width, reader->nulls + reader->row * width);
    if (state->connection->failed)
        return false;
    ga_release(state->connection);
    state->passes++;
    return true;
}

static bool run_shares(GaAggState *state) {
    ga_share *share = &state->share;
    const uint64 groups_before = state->summary.groups;
    uint64 reached = state->rows_fed;
    uint32 widest_done = 0;
    int stalls = 0;
    *share = (ga_share){0, GA_SHARE_PARTS / 2};
    while (share->first < GA_SHARE_PARTS) {
        CHECK_FOR_INTERRUPTS();
        MemoryContextReset(state->run_memory);
        state->connection = NULL;
        ga_rewind_feeders(state);
        if (ga_run_jobs(state)) {
            if (!spool_results(state))
                return false;
            widest_done = Max(widest_done, share->parts);
            share->first += share->parts;
            share->parts = Min(widest_done, GA_SHARE_PARTS - share->first);
            reached = stalls = 0;
            continue;
        }
        state->abandoned_passes++;
        const bool stalled = (double)state->rows_fed <= PROGRESS * (double)reached;
        stalls += stalled;
        if (!lacked_room_for_groups(state) || share->parts == 1 || stalls > MAX_STALLS)
            return false;

        /* A size of share that fits only sometimes wastes whole passes. */
        widest_done = Min(widest_done, share->parts / 2);
        reached = state->rows_fed;
        share->parts = Max(share->parts / (stalled ? 4 : 2), 1);
    }

    /* With no rows at all an empty grouping set still has a group, which is in nobody's share. */
    if (state->plan->nsets && state->summary.groups == groups_before)
        ga_set_failure(state->connection, GA_NO_MEMORY, "the device ran out of memory");
    return !state->connection->failed;
}

static Tuplesortstate *begin_sort(const GaAggState *state) {
    TupleDesc description = state->spooled->tts_tupleDescriptor;
    AttrNumber columns[GA_MAX_SORT_KEYS];
    Oid operators[GA_MAX_SORT_KEYS], collations[GA_MAX_SORT_KEYS] = {0};
    bool nulls_first[GA_MAX_SORT_KEYS];
    for (int k = 0; k < state->plan->nsort_keys; k++) {
        const ga_sort_key key = state->plan->sort_keys[k];
        const int output = ga_output_of_result(state->spec, key.column);
        const TypeCacheEntry *type = lookup_type_cache(
            getBaseType(TupleDescAttr(description, output)->atttypid), TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
        columns[k] = (AttrNumber)(output + 1);
        operators[k] = key.descending ? type->gt_opr : type->lt_opr;
        nulls_first[k] = key.nulls_first;
    }
    return tuplesort_begin_heap(description, state->plan->nsort_keys, columns, operators, collations,
                                nulls_first, work_mem, NULL, TUPLESORT_NONE);
}

/* The device sorts only within a pass. */
static void sort_spool(GaAggState *state) {
    Tuplesortstate *sort = begin_sort(state);
    while (ga_read_spool(state))
        tuplesort_puttupleslot(sort, state->spooled);
    tuplestore_clear(state->spool);
    tuplesort_performsort(sort);
    while (tuplesort_gettupleslot(sort, true, false, state->spooled, NULL)) {
        CHECK_FOR_INTERRUPTS();
        tuplestore_puttupleslot(state->spool, state->spooled);
    }
    tuplesort_end(sort);
    state->reader.row = state->reader.converted;
}

bool ga_run_passes(GaAggState *state) {
    if (!passes_may_help(state))
        return false;
    state->abandoned_passes++;
    begin_spool(state);
    const bool done = run_shares(state);
    state->share = (ga_share){0};
    if (done && state->plan->sorts_groups)
        sort_spool(state);
    return done;
}

bool ga_read_spool(GaAggState *state) {
    CHECK_FOR_INTERRUPTS();
    if (!tuplestore_gettupleslot(state->spool, true, false, state->spooled))
        return false;
    slot_getallattrs(state->spooled);
    state->reader.values = state->spooled->tts_values;
    state->reader.nulls = state->spooled->tts_isnull;
    state->reader.row = 0;
    state->reader.converted = 1;
    return true;
}

void ga_end_spool(GaAggState *state) {
    if (!state->spool)
        return;
    ExecClearTuple(state->spooled);
    tuplestore_end(state->spool);
    state->spool = NULL;
}
