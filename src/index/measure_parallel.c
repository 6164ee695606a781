#include "index/measure_parallel.h"

#include <math.h>

#include "access/table.h"
#include "access/xact.h"
#include "executor/instrument.h"
#include "miscadmin.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "pgstat.h"
#include "storage/condition_variable.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "index/heap_order.h"

/* Of fetching and measuring one row, on the scale of parallel_setup_cost. */
#define EDITS_COST 0.0125
#define WORDS_COST 0.05

/* Each worker adds this share of parallel_setup_cost. */
#define WORKER_SHARE 0.03

#define ROWS_PER_TURN 1024

enum {
    KEY_SHARED,
    KEY_PROBE,
    KEY_USAGE,
    KEYS
};

typedef struct {
    Oid table, index;
    int strategy;
    uint32 limit, count;
    pg_atomic_uint32 sorted, taken;
    ConditionVariable were_sorted;
    uint64 keys[];
} Shared;

/* Workers have the active snapshot. An index's expression need not be safe to run in them. */
static bool can_use_workers(const GaMeasuring *task) {
    return IsUnderPostmaster && !IsInParallelMode() && ActiveSnapshotSet() &&
           task->snapshot == GetActiveSnapshot() && !RelationUsesLocalBuffers(task->table) &&
           task->index->rd_index->indkey.values[0] != InvalidAttrNumber &&
           RelationGetParallelWorkers(task->table, -1) != 0;
}

/* The time is least when the workers' starts take as long as each one's share of the rows. */
int ga_workers_to_measure(const GaMeasuring *task, size_t count) {
    const double cost = (double)count * (task->strategy == GA_STRATEGY_EDITS ? EDITS_COST : WORDS_COST);
    if (cost <= parallel_setup_cost || !can_use_workers(task))
        return 0;
    return (int)Min(sqrt(cost / Max(parallel_setup_cost * WORKER_SHARE, 1)), max_parallel_workers_per_gather);
}

static void take_turns(GaMeasurer *measurer, Shared *shared) {
    for (uint32 first; (first = pg_atomic_fetch_add_u32(&shared->taken, ROWS_PER_TURN)) < shared->count;)
        ga_measure_rows(measurer, shared->keys + first, Min(shared->count - first, ROWS_PER_TURN),
                        shared->limit);
}

void gpuagg_measure_main(dsm_segment *segment, shm_toc *contents) {
    Shared *shared = shm_toc_lookup(contents, KEY_SHARED, false);
    BufferUsage *usage = shm_toc_lookup(contents, KEY_USAGE, false);
    Relation table = table_open(shared->table, AccessShareLock),
             index = index_open(shared->index, AccessShareLock);
    GaMeasurer *measurer = ga_measurer_create(table, index);
    ga_measurer_start(measurer, &(GaMeasuring){table, index, GetActiveSnapshot(), shared->strategy,
                                               PointerGetDatum(shm_toc_lookup(contents, KEY_PROBE, false))});
    while (!pg_atomic_read_u32(&shared->sorted))
        ConditionVariableSleep(&shared->were_sorted, PG_WAIT_EXTENSION);
    ConditionVariableCancelSleep();
    InstrStartParallelQuery();
    take_turns(measurer, shared);
    InstrEndParallelQuery(&usage[ParallelWorkerNumber], &(WalUsage){0});
    ga_measurer_free(measurer);
    index_close(index, AccessShareLock);
    table_close(table, AccessShareLock);
}

/* All but the keys is filled in. */
static Shared *share_task(ParallelContext *context, const GaMeasuring *task, uint32 count, uint32 limit) {
    const text *probe = DatumGetTextPP(task->probe);
    const size_t bytes[KEYS] = {[KEY_SHARED] = sizeof(Shared) + count * sizeof(uint64),
                                [KEY_PROBE] = VARSIZE_ANY(probe),
                                [KEY_USAGE] = context->nworkers * sizeof(BufferUsage)};
    void *parts[KEYS];
    shm_toc_estimate_keys(&context->estimator, KEYS);
    for (int key = 0; key < KEYS; key++)
        shm_toc_estimate_chunk(&context->estimator, bytes[key]);
    InitializeParallelDSM(context);
    for (int key = 0; key < KEYS; key++)
        shm_toc_insert(context->toc, key, parts[key] = shm_toc_allocate(context->toc, bytes[key]));
    memcpy(parts[KEY_PROBE], probe, bytes[KEY_PROBE]);
    memset(parts[KEY_USAGE], 0, bytes[KEY_USAGE]);
    Shared *shared = parts[KEY_SHARED];
    *shared =
        (Shared){RelationGetRelid(task->table), RelationGetRelid(task->index), task->strategy, limit, count};
    pg_atomic_init_u32(&shared->sorted, false);
    pg_atomic_init_u32(&shared->taken, 0);
    ConditionVariableInit(&shared->were_sorted);
    return shared;
}

/* The keys are sorted while the workers start. */
void ga_measure_in_parallel(GaMeasurer *measurer, const GaMeasuring *task, uint64 *keys, uint32 count,
                            uint32 limit, int workers) {
    EnterParallelMode();
    ParallelContext *context = CreateParallelContext("gpuagg", "gpuagg_measure_main", workers);
    Shared *shared = share_task(context, task, count, limit);
    LaunchParallelWorkers(context);
    if (ga_sort_by_position(keys, shared->keys, count) == keys)
        memcpy(shared->keys, keys, count * sizeof *keys);
    pg_atomic_exchange_u32(&shared->sorted, true);
    ConditionVariableBroadcast(&shared->were_sorted);
    if (parallel_leader_participation || context->nworkers_launched == 0)
        take_turns(measurer, shared);
    WaitForParallelWorkersToFinish(context);
    memcpy(keys, shared->keys, count * sizeof *keys);
    BufferUsage *usage = shm_toc_lookup(context->toc, KEY_USAGE, false);
    for (int w = 0; w < context->nworkers_launched; w++)
        InstrAccumParallelQuery(&usage[w], &(WalUsage){0});
    DestroyParallelContext(context);
    ExitParallelMode();
}
