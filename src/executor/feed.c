/* GpuFeed sends its share of the rows to the job, and returns none. It runs in the leader and in each worker.
 */
#include "executor/nodes.h"

#include "access/parallel.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "executor/answer.h"
#include "executor/heap_scan.h"

/* Where a GpuFeed's work is. */
typedef struct {
    dsm_handle segment;
    size_t offset;
} Address;

/* A worker feeds one job, and uses the same connection for each of its partitions. */
static GaConnection *worker_connection;

void ga_rescan_child(const PlanState *parent, PlanState *child) {
    if (parent->chgParam)
        UpdateChangedParamSet(child, parent->chgParam);
    if (!child->chgParam)
        ExecReScan(child);
}

static void begin(CustomScanState *node, EState *estate, int flags) {
    GaFeedState *state = (GaFeedState *)node;
    const CustomScan *plan = (CustomScan *)node->ss.ps.plan;
    state->spec = ga_unwrap_spec(list_nth(plan->custom_private, GA_FEED_SPEC));
    state->answerer = ga_answerer_create(node);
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
    while (!batcher->connection->failed && (batcher->rows || !pg_atomic_read_u32(&state->shared->failed))) {
        TupleTableSlot *row = ExecProcNode(state->child);
        if (TupIsNull(row))
            break;
        slot_getsomeattrs(row, last);
        ga_batcher_add_row(batcher, row->tts_values, row->tts_isnull);
    }
}

static GaConnection *join_job(uint64 job) {
    if (!worker_connection) {
        worker_connection = ga_connect(false);
        if (ga_send(worker_connection, &(ga_message){.type = GA_MSG_JOIN, .value = job}))
            ga_receive(worker_connection, GA_MSG_READY, &(ga_message){0});
    }
    return worker_connection;
}

static void feed(GaFeedState *state) {
    GaShared *shared = state->shared;
    EState *estate = state->css.ss.ps.state;
    MemoryContext outer = MemoryContextSwitchTo(estate->es_query_cxt);
    GaConnection *connection = state->connection ? state->connection : join_job(shared->job);
    MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "gpuagg feed", ALLOCSET_DEFAULT_SIZES);
    MemoryContextSwitchTo(memory);
    if (!connection->failed) {
        GaBatcher *batcher = ga_batcher_create(connection, state->spec, shared->batch_rows);
        batcher->source = state->work->source;
        ga_listen(connection, state->answerer);
        if (state->child)
            send_child_rows(state, batcher, outer);
        else
            ga_scan_heap(state->css.ss.ss_currentRelation, estate->es_snapshot, shared, state->work, batcher);
        ga_batcher_finish(batcher);
        if (shared->helps)
            ga_ask(connection, GA_MSG_HELP, &(ga_message){0});
        pg_atomic_fetch_add_u64(&shared->rows_sent, (int64)batcher->rows_sent);
        pg_atomic_fetch_add_u64(&shared->microseconds_waited,
                                (int64)INSTR_TIME_GET_MICROSEC(batcher->waited));
    }
    if (connection->failed && pg_atomic_exchange_u32(&shared->failed, true) == 0)
        shared->failure = connection->failure;

    /* The service may be waiting for the leader's answer, and the workers for the service. */
    if (connection->failed && state->connection)
        ga_disconnect(connection);
    MemoryContextSwitchTo(outer);
    MemoryContextDelete(memory);
}

static TupleTableSlot *execute(CustomScanState *node) {
    GaFeedState *state = (GaFeedState *)node;
    state->reached = true;
    if (!state->work)
        return state->child ? ExecProcNode(state->child) : NULL;
    feed(state);
    return NULL;
}

static void end(CustomScanState *node) {
    const GaFeedState *state = (GaFeedState *)node;
    if (state->work && !state->connection && worker_connection) {
        ga_ask(worker_connection, GA_MSG_LEAVE, &(ga_message){0});
        worker_connection = NULL;
    }
    ExecEndNode(state->child);
}

static void rescan(CustomScanState *node) {
    if (((GaFeedState *)node)->child)
        ga_rescan_child(&node->ss.ps, ((GaFeedState *)node)->child);
}

/* The work's size changes from one run to the next, so it has a segment of its own and only that is named
 * here. */
static Size estimate_shared(CustomScanState *node, ParallelContext *context) {
    return sizeof(Address);
}

static void fill_shared(CustomScanState *node, ParallelContext *context, void *address) {
    const GaFeedState *state = (GaFeedState *)node;
    *(Address *)address = state->segment ? (Address){dsm_segment_handle(state->segment),
                                                     (char *)state->work - (char *)state->shared}
                                         : (Address){DSM_HANDLE_INVALID, 0};
}

static void attach_shared(CustomScanState *node, shm_toc *toc, void *shared) {
    GaFeedState *state = (GaFeedState *)node;
    const Address *address = shared;
    if (address->segment == DSM_HANDLE_INVALID)
        return;
    dsm_segment *segment = dsm_find_mapping(address->segment);
    if (!segment && !(segment = dsm_attach(address->segment)))
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("could not map dynamic shared memory segment"));
    dsm_pin_mapping(segment);
    state->shared = dsm_segment_address(segment);
    state->work = (GaWork *)((char *)state->shared + address->offset);
}

static void explain(CustomScanState *node, List *ancestors, ExplainState *state) {
    const CustomScan *plan = (CustomScan *)node->ss.ps.plan;
    List *filters =
        list_copy_tail(plan->custom_exprs, list_length(list_nth(plan->custom_private, GA_FEED_FUNCTIONS)));
    ga_explain_expressions(node, "Device Filter", filters, true, ancestors, state);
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
