/*
 * The executor can reorder rows itself, but those that pass through its queue lose their ctid, which breaks
 * FOR UPDATE too. It also copies each of them, where this keeps only a key.
 */
#include "index/verify.h"

#include "access/relscan.h"
#include "access/tableam.h"
#include "catalog/index.h"
#include "executor/executor.h"
#include "lib/pairingheap.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/memutils.h"

#include "index/hints.h"
#include "index/page.h"
#include "index/tokens.h"

typedef struct {
    pairingheap_node node;
    uint64 key;
} Waiting;

struct GaVerifier {
    IndexScanDesc scan;
    EState *state;
    IndexInfo *index;
    TupleTableSlot *slot;
    MemoryContext memory; /* of the rows that wait */
    pairingheap *waiting;
    uint32 reached; /* no later row has a lower grade */
};

static int compare_waiting(const pairingheap_node *left, const pairingheap_node *right, void *unused) {
    const uint64 a = ((const Waiting *)left)->key, b = ((const Waiting *)right)->key;
    return (a < b) - (a > b);
}

GaVerifier *ga_verifier_create(IndexScanDesc scan) {
    MemoryContext outer = MemoryContextSwitchTo(GetMemoryChunkContext(scan));
    EState *state = CreateExecutorState();
    MemoryContextSwitchTo(state->es_query_cxt);
    GaVerifier *verifier = palloc(sizeof *verifier);
    *verifier = (GaVerifier){
        .scan = scan,
        .state = state,
        .index = BuildIndexInfo(scan->indexRelation),
        .slot = table_slot_create(scan->heapRelation, NULL),
        .memory = AllocSetContextCreate(CurrentMemoryContext, "gpuagg verified rows", ALLOCSET_DEFAULT_SIZES),
        .waiting = pairingheap_allocate(compare_waiting, NULL)};
    GetPerTupleExprContext(state)->ecxt_scantuple = verifier->slot;
    MemoryContextSwitchTo(outer);
    return verifier;
}

void ga_verifier_reset(GaVerifier *verifier) {
    MemoryContextReset(verifier->memory);
    pairingheap_reset(verifier->waiting);
    verifier->reached = 0;
}

void ga_verifier_free(GaVerifier *verifier) {
    ExecDropSingleTupleTableSlot(verifier->slot);
    FreeExecutorState(verifier->state);
}

/* The operator's error must not tell of a row that the filter or a policy keeps from the query. */
static bool would_fail_for_nothing(const GaVerifier *verifier, ga_metric metric, Datum *value) {
    if (metric != GA_METRIC_EDITS)
        return false;
    const text *plain = DatumGetTextPP(*value);
    *value = PointerGetDatum(plain);
    return ga_too_long_for_edits(plain, DatumGetTextPP(verifier->scan->orderByData->sk_argument)) &&
           ga_filter_rejects(ga_find_link(verifier->scan), verifier->slot);
}

/* GA_NO_KEY if the row is to be left out. */
static uint64 true_key(const GaVerifier *verifier, ga_metric metric, uint64 position) {
    ScanKey order = verifier->scan->orderByData;
    Datum value;
    bool null;
    FormIndexDatum(verifier->index, verifier->slot, verifier->state, &value, &null);
    if (null)
        return ga_key(GA_GRADE_NULL, position);
    if (would_fail_for_nothing(verifier, metric, &value))
        return GA_NO_KEY;
    const Datum distance = FunctionCall2Coll(&order->sk_func, order->sk_collation, value, order->sk_argument);
    return ga_key(ga_distance_grade(metric, DatumGetFloat4(distance)), position);
}

void ga_verifier_add(GaVerifier *verifier, ga_metric metric, uint64 bound) {
    IndexScanDesc scan = verifier->scan;
    ItemPointerData tid = ga_tid_at(ga_key_position(bound));
    CHECK_FOR_INTERRUPTS();
    verifier->reached = ga_key_grade(bound);
    if (bound == GA_NO_KEY || !table_index_fetch_tuple(scan->xs_heapfetch, &tid, scan->xs_snapshot,
                                                       verifier->slot, &(bool){false}, NULL))
        return;
    pgstat_count_heap_fetch(scan->indexRelation);
    MemoryContext outer = MemoryContextSwitchTo(GetPerTupleMemoryContext(verifier->state));
    const uint64 key = true_key(verifier, metric, ga_key_position(bound));
    MemoryContextSwitchTo(outer);
    ResetPerTupleExprContext(verifier->state);
    ExecClearTuple(verifier->slot);
    if (key == GA_NO_KEY)
        return;
    Waiting *row = MemoryContextAlloc(verifier->memory, sizeof *row);
    row->key = key;
    pairingheap_add(verifier->waiting, &row->node);
}

bool ga_verifier_take(GaVerifier *verifier, uint64 *key) {
    *key = pairingheap_is_empty(verifier->waiting) ? GA_NO_KEY
                                                   : ((Waiting *)pairingheap_first(verifier->waiting))->key;
    if (ga_key_grade(*key) > verifier->reached)
        return false;
    if (*key != GA_NO_KEY)
        pfree(pairingheap_remove_first(verifier->waiting));
    return true;
}
