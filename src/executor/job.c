/* The leader's part in a job: starts it, has it fed, and finishes it. */
#include "executor/agg.h"

#include "executor/executor.h"
#include "optimizer/paths.h"
#include "pgstat.h"
#include "storage/bufmgr.h"
#include "storage/predicate.h"
#include "utils/rel.h"

#include "executor/check.h"
#include "executor/resident.h"
#include "extension/settings.h"

/* Checking a block's LSN takes about this share of the time that sending its rows does. */
#define CHECK_SHARE 4

/* A table that is only streamed is cut into ranges too, at least this many for each process. */
#define RANGES_PER_PROCESS 2

static bool start_job(GaAggState *state, GaWork *work, bool may_be_resident) {
    GaConnection *connection = state->connection;
    Relation table = state->feed->css.ss.ss_currentRelation;
    Snapshot snapshot = state->css.ss.ps.state->es_snapshot;
    ga_request *request = ga_new_request(connection);
    request->plan = state->spec->plan;
    request->expected_rows = (uint64)Min(state->spec->expected_rows, 1e15);
    request->expected_groups = (uint64)Min(state->spec->expected_groups, 1e15);
    request->load_only = work->load_only = state->spec->load_only;
    ga_add_constants(state, request);
    if (table) {
        PredicateLockRelation(table, snapshot);
        pgstat_count_heap_scan(table);
        work->nblocks = RelationGetNumberOfBlocks(table);
        work->range_blocks =
            Min(work->nblocks / (RANGES_PER_PROCESS * (state->planned_workers + 1)) + 1, GA_RANGE_BLOCKS);
        if (may_be_resident && !ga_residency_obstacle(table, snapshot)) {
            ga_request_residency(request, table, state->feed->spec, work->nblocks);
            work->range_blocks = request->table.range_blocks;
            work->nranges = request->nranges;
        }
    }
    ga_message ready;
    if (!ga_send(connection, &(ga_message){.type = GA_MSG_START}) ||
        !ga_receive(connection, GA_MSG_READY, &ready))
        return false;
    work->job = ready.value;
    work->batch_rows = ga_settings.batch_rows;
    state->device = ready.number == GA_DEVICE_GPU ? GA_DEVICE_GPU : GA_DEVICE_CPU;
    return true;
}

/* Returns how much reading the table needs, in blocks, and cuts the workers down to what that is worth. */
static uint64 measure_work(GaAggState *state, const GaWork *work, const ga_range *ranges, int *workers) {
    uint64 resident = 0, checked = 0;
    for (uint32 r = 0; r < work->nranges; r++) {
        resident += ranges[r].action == GA_RANGE_LOAD ? 0 : ranges[r].count;
        checked += ranges[r].action == GA_RANGE_CHECK ? ranges[r].count : 0;
    }
    uint64 blocks = work->nblocks - Min(resident, work->nblocks) + GA_DIV_UP(checked, CHECK_SHARE);
    if (resident > 0)
        *workers = (int)Min((uint64)*workers, blocks / Max(2 * min_parallel_table_scan_size, 1));
    state->checked_blocks += checked;
    return blocks;
}

static void run_feeder(GaAggState *state, const GaWork *head, const ga_range *ranges, int workers) {
    GaFeedState *feed = state->feed;
    size_t bytes = sizeof *head + head->nranges * sizeof *ranges;
    if (state->gather)
        state->gather->num_workers = workers;
    if (workers > 0 && state->css.ss.ps.state->es_use_parallel_mode)
        feed->work_segment = dsm_create(bytes, 0);
    GaWork *work = feed->work_segment ? dsm_segment_address(feed->work_segment)
                                      : MemoryContextAlloc(state->run_memory, bytes);
    *work = *head;
    memcpy(work->ranges, ranges, head->nranges * sizeof *ranges);
    pg_atomic_init_u64(&work->rows_sent, 0);
    pg_atomic_init_u64(&work->microseconds_waited, 0);
    pg_atomic_init_u32(&work->failed, false);
    pg_atomic_init_u32(&work->next_share, 0);
    feed->work = work;
    feed->connection = state->connection;
    state->feeder_used = true;

    /* It returns no rows, and so returns only once every worker has finished. */
    ExecProcNode(state->feeder);

    state->wait_microseconds += pg_atomic_read_u64(&work->microseconds_waited);

    /* A worker that came late knows only that the job is gone. The service answers with what went wrong
     * first. */
    ga_message finish = {.type = GA_MSG_FINISH, .value = pg_atomic_read_u64(&work->rows_sent)};
    ga_send(state->connection, pg_atomic_read_u32(&work->failed) ? &work->failure : &finish);
    if (feed->work_segment)
        dsm_detach(feed->work_segment);
    feed->work_segment = NULL;
    feed->work = NULL;
}

static void feed_job(GaAggState *state, const GaWork *head) {
    ga_range *ranges = ga_request_ranges((ga_request *)state->connection->segment);
    Relation table = state->feed->css.ss.ss_currentRelation;
    int workers = state->planned_workers;
    state->checked_wal_bytes += ga_check_by_wal(state->connection, table, head, ranges, workers + 1);
    if (!table || measure_work(state, head, ranges, &workers) > 0)
        run_feeder(state, head, ranges, workers);
    else
        ga_send(state->connection, &(ga_message){.type = GA_MSG_FINISH});
}

static void add_summary(ga_summary *total, const ga_summary *run) {
    for (size_t i = 0; i < sizeof *total / sizeof(uint64); i++)
        ((uint64 *)total)[i] += ((const uint64 *)run)[i];
}

static bool try_job(GaAggState *state, GaWork *head, bool may_be_resident) {
    MemoryContext outer = MemoryContextSwitchTo(state->run_memory);
    GaConnection *connection = state->connection = ga_connect(true);
    MemoryContextSwitchTo(outer);
    *head = (GaWork){0};
    if (connection->failed || !start_job(state, head, may_be_resident))
        return false;

    instr_time start, elapsed;
    INSTR_TIME_SET_CURRENT(start);
    feed_job(state, head);
    INSTR_TIME_SET_CURRENT(elapsed);
    INSTR_TIME_SUBTRACT(elapsed, start);
    state->feed_microseconds += INSTR_TIME_GET_MICROSEC(elapsed);

    ga_message summary;
    if (!ga_receive(connection, GA_MSG_SUMMARY, &summary))
        return false;
    add_summary(&state->summary, &summary.summary);
    state->strategy = Min(summary.number, GA_STRATEGY_HASH);
    ga_start_reading(state, summary.summary.returned_groups);
    return !connection->failed;
}

/* Resident columns cannot be evicted to make room for the query that is reading them. */
bool ga_run_job(GaAggState *state) {
    GaWork head;
    if (try_job(state, &head, true))
        return true;
    if (state->connection->failure.number != GA_NO_MEMORY || head.nranges == 0 || head.load_only)
        return false;
    ga_disconnect(state->connection);
    if (state->feeder_used)
        ExecReScan(state->feeder);
    return try_job(state, &head, false);
}
