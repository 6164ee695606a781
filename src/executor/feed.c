/* GpuFeed sends its share of the rows to the job, and returns none. It runs in the leader and in each worker.
 */
#include "executor/nodes.h"

#include "access/parallel.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "executor/heap_scan.h"

void ga_rescan_child(const PlanState *parent, PlanState *child) {
    if (parent->chgParam)
        UpdateChangedParamSet(child, parent->chgParam);
    if (!child->chgParam)
        ExecReScan(child);
}

static void begin(CustomScanState *node, EState *estate, int flags) {
    GaFeedState *state = (GaFeedState *)node;
    const CustomScan *plan = (CustomScan *)node->ss.ps.plan;
    state->spec = ga_unwrap_spec(linitial(plan->custom_private));
    if (plan->custom_plans) {
        state->child = ExecInitNode(linitial(plan->custom_plans), estate, flags);
        node->custom_ps = list_make1(state->child);
        node->ss.ps.resultopsset = true;
        node->ss.ps.resultopsfixed = false;
    }
}

static void send_child_rows(GaFeedState *state, GaBatcher *batcher, MemoryContext query_memory) {
    int last = 0;
    for (int c = 0; c < batcher->ncolumns; c++)
        last = Max(last, batcher->columns[c].attnum);
    MemoryContextSwitchTo(query_memory);
    while (!batcher->connection->failed && (batcher->rows || !pg_atomic_read_u32(&state->work->failed))) {
        TupleTableSlot *row = ExecProcNode(state->child);
        if (TupIsNull(row))
            break;
        slot_getsomeattrs(row, last);
        ga_batcher_add_row(batcher, row->tts_values, row->tts_isnull);
    }
}

static GaConnection *join_job(uint64 job) {
    GaConnection *connection = ga_connect(false);
    if (ga_send(connection, &(ga_message){.type = GA_MSG_JOIN, .value = job}))
        ga_receive(connection, GA_MSG_READY, &(ga_message){0});
    return connection;
}

static void feed(GaFeedState *state) {
    GaWork *work = state->work;
    MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "gpuagg feed", ALLOCSET_DEFAULT_SIZES);
    MemoryContext outer = MemoryContextSwitchTo(memory);
    GaConnection *connection = state->connection ? state->connection : join_job(work->job);
    if (!connection->failed) {
        GaBatcher *batcher = ga_batcher_create(connection, state->spec, work->batch_rows);
        if (state->child)
            send_child_rows(state, batcher, outer);
        else
            ga_scan_heap(state->css.ss.ss_currentRelation, state->css.ss.ps.state->es_snapshot, work,
                         batcher);
        ga_batcher_finish(batcher);
        pg_atomic_fetch_add_u64(&work->rows_sent, (int64)batcher->rows_sent);
        pg_atomic_fetch_add_u64(&work->microseconds_waited, (int64)INSTR_TIME_GET_MICROSEC(batcher->waited));
    }
    if (!state->connection)
        ga_ask(connection, GA_MSG_LEAVE, &(ga_message){0});
    if (connection->failed && pg_atomic_exchange_u32(&work->failed, true) == 0)
        work->failure = connection->failure;
    MemoryContextSwitchTo(outer);
    MemoryContextDelete(memory);
}

static TupleTableSlot *execute(CustomScanState *node) {
    GaFeedState *state = (GaFeedState *)node;
    if (!state->work)
        return ExecProcNode(state->child);
    feed(state);
    return NULL;
}

static void end(CustomScanState *node) {
    ExecEndNode(((GaFeedState *)node)->child);
}

static void rescan(CustomScanState *node) {
    if (((GaFeedState *)node)->child)
        ga_rescan_child(&node->ss.ps, ((GaFeedState *)node)->child);
}

/* The work's size changes from one run to the next, so it has a segment of its own and only that is named
 * here. */
static Size estimate_shared(CustomScanState *node, ParallelContext *context) {
    return sizeof(dsm_handle);
}

static void fill_shared(CustomScanState *node, ParallelContext *context, void *shared) {
    dsm_segment *segment = ((GaFeedState *)node)->work_segment;
    *(dsm_handle *)shared = segment ? dsm_segment_handle(segment) : DSM_HANDLE_INVALID;
}

static void attach_shared(CustomScanState *node, shm_toc *toc, void *shared) {
    if (*(dsm_handle *)shared == DSM_HANDLE_INVALID)
        return;
    dsm_segment *segment = dsm_attach(*(dsm_handle *)shared);
    if (!segment)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("could not map dynamic shared memory segment"));
    dsm_pin_mapping(segment);
    ((GaFeedState *)node)->work = dsm_segment_address(segment);
}

static void explain(CustomScanState *node, List *ancestors, ExplainState *state) {
    ga_explain_expressions(node, "Device Filter", ((CustomScan *)node->ss.ps.plan)->custom_exprs, true,
                           ancestors, state);
}

static const CustomExecMethods feed_execution = {.CustomName = "GpuFeed",
                                                 .BeginCustomScan = begin,
                                                 .ExecCustomScan = execute,
                                                 .EndCustomScan = end,
                                                 .ReScanCustomScan = rescan,
                                                 .EstimateDSMCustomScan = estimate_shared,
                                                 .InitializeDSMCustomScan = fill_shared,
                                                 .ReInitializeDSMCustomScan = fill_shared,
                                                 .InitializeWorkerCustomScan = attach_shared,
                                                 .ExplainCustomScan = explain};

static Node *create_state(CustomScan *plan) {
    CustomScanState *state = (CustomScanState *)newNode(sizeof(GaFeedState), T_CustomScanState);
    state->methods = &feed_execution;
    return (Node *)state;
}

const CustomScanMethods ga_feed_methods = {"GpuFeed", create_state};
