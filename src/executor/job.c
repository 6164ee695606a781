/* The leader's part in each job: starts it, has it fed, and finishes it. */
#include "executor/agg.h"

#include "miscadmin.h"
#include "executor/executor.h"
#include "pgstat.h"
#include "storage/bufmgr.h"
#include "storage/predicate.h"
#include "utils/rel.h"

#include "executor/answer.h"
#include "executor/check.h"
#include "executor/resident.h"
#include "extension/settings.h"
#include "planner/costs.h"

/* Checking a block's LSN takes about this share of the time that sending its rows does. */
#define CHECK_SHARE 4

/* A table that is only streamed is cut into ranges too, at least this many for each process. */
#define RANGES_PER_PROCESS 2

/* One run of one job. */
typedef struct {
    GaAggState *state;
    GaJobState *job;
    List *feeds; /* those that have not been pruned, */
    List *works; /* and a GaWork for each */
    uint64 id;
    int helpers;
    bool may_be_resident, any_resident;
} Run;

/* With nothing to do, a GpuFeed only notes that its Append has chosen it. */
static List *unpruned_feeds(const GaJobState *job) {
    PlanState *append = job->gather ? outerPlanState(job->feeder) : job->feeder;
    List *feeds = NIL;
    ListCell *cell;
    if (!IsA(append, AppendState))
        return job->feeds;
    if (job->feeder->chgParam)
        ExecReScan(job->feeder);
    foreach (cell, job->feeds)
        ((GaFeedState *)lfirst(cell))->reached = false;
    ExecProcNode(append);
    ExecReScan(append);
    foreach (cell, job->feeds)
        if (((GaFeedState *)lfirst(cell))->reached)
            feeds = lappend(feeds, lfirst(cell));
    return feeds;
}

static void describe_source(Run *run, const GaFeedState *feed, ga_request *request, GaWork *work) {
    Relation table = feed->css.ss.ss_currentRelation;
    Snapshot snapshot = feed->css.ss.ps.state->es_snapshot;
    PredicateLockRelation(table, snapshot);
    pgstat_count_heap_scan(table);
    run->state->tables_read++;
    work->nblocks = RelationGetNumberOfBlocks(table);
    work->range_blocks =
        Min(work->nblocks / (RANGES_PER_PROCESS * (run->job->planned_workers + 1)) + 1, GA_RANGE_BLOCKS);
    if (run->may_be_resident && !ga_residency_obstacle(table, snapshot)) {
        ga_request_residency(request, table, feed->spec, work->nblocks);
        work->range_blocks = request->table.range_blocks;
        work->nranges = request->nranges;
        run->any_resident |= work->nranges > 0;
    }
}

static bool needs_no_reading(const GaWork *work, const ga_range *ranges, uint32 r) {
    return ranges[r].action == GA_RANGE_STREAM &&
           ranges[r].count == ga_block_range(r, work->range_blocks, work->nblocks).count;
}

/* Sends the request in the segment, for this feed if there is one, and keeps what the service makes of its
 * ranges. */
static bool open_source(Run *run, const GaFeedState *feed, ga_message_type type, ga_message *reply) {
    GaConnection *connection = run->state->connection;
    ga_request *request = (ga_request *)connection->segment;
    GaWork head = {.source = list_length(run->works), .load_only = run->state->spec->load_only};
    request->load_only = head.load_only;
    if (feed && !feed->child)
        describe_source(run, feed, request, &head);
    const ga_range *ranges = ga_request_ranges(request);
    if (!ga_send(connection, &(ga_message){.type = type}) ||
        !ga_receive(connection, type == GA_MSG_START ? GA_MSG_READY : GA_MSG_DONE, reply))
        return false;
    for (; head.nranges > 0 && needs_no_reading(&head, ranges, head.skipped); head.skipped++)
        head.nranges--;
    GaWork *work = palloc(ga_work_bytes(&head));
    *work = head;
    memcpy(work->ranges, ranges + head.skipped, head.nranges * sizeof *ranges);
    for (uint32 r = 0; r < head.nranges; r++)
        ga_range_fill_in(&work->ranges[r]);
    run->works = feed ? lappend(run->works, work) : NIL;
    return true;
}

static bool start_job(Run *run) {
    GaAggState *state = run->state;
    const GaJobSpec *spec = run->job->spec;
    ga_request *request = ga_new_request(state->connection);
    ga_message reply;
    request->plan = spec->plan;

    /* A user must not be able to tell what others have asked. */
    for (int f = 0; f < GA_MAX_FUNCTIONS; f++)
        request->plan.identities[f].words[1] ^= GetUserId();
    if (!spec->plan.keeps_rows)
        request->share = state->share;
    request->expected_rows = (uint64)Min(ga_share_of(request->share, spec->expected_rows), 1e15);
    request->expected_groups = (uint64)Min(ga_share_of(request->share, spec->expected_groups), 1e15);
    state->last_started = (int)(run->job - state->jobs);
    state->rows_fed = 0;
    request->nsources = list_length(run->feeds);
    ga_add_constants(state, run->job, request);
    if (!open_source(run, run->feeds ? linitial(run->feeds) : NULL, GA_MSG_START, &reply))
        return false;
    run->id = reply.value;
    run->helpers = reply.summary.mapped_values && list_length(run->feeds) == 1 ? spec->helpers : 0;
    state->device = reply.number == GA_DEVICE_GPU ? GA_DEVICE_GPU : GA_DEVICE_CPU;
    for (int f = 1; f < list_length(run->feeds); f++) {
        ga_new_request(state->connection);
        if (!open_source(run, list_nth(run->feeds, f), GA_MSG_SOURCE, &reply))
            return false;
    }
    return true;
}

/* Returns whether anything must be read, and cuts the workers down to what that is worth. */
static bool measure_work(const Run *run, int *workers) {
    uint64 blocks = 0, resident = 0, checked = 0;
    ListCell *feed, *cell;
    forboth (feed, run->feeds, cell, run->works) {
        GaWork *work = lfirst(cell);
        Relation table = ((GaFeedState *)lfirst(feed))->css.ss.ss_currentRelation;
        if (!table)
            return true;
        run->state->checked_wal_bytes +=
            ga_check_by_wal(run->state->connection, table, work, work->ranges, *workers + 1);
        blocks += work->nblocks;
        resident +=
            Min(ga_block_range(work->skipped, work->range_blocks, work->nblocks).first, work->nblocks);
        for (const ga_range *range = work->ranges; range < work->ranges + work->nranges; range++) {
            resident += range->action == GA_RANGE_LOAD ? 0 : range->count;
            checked += range->action == GA_RANGE_CHECK ? range->count : 0;
        }
    }
    blocks += GA_DIV_UP(checked, CHECK_SHARE) - Min(resident, blocks);
    *workers = ga_workers_for(blocks, *workers);
    run->state->checked_blocks += checked;
    *workers = Max(*workers, Min(run->helpers, run->job->planned_workers));
    return blocks > 0 || *workers > 0;
}

static GaShared *share_work(const Run *run, dsm_segment **segment, int workers) {
    size_t bytes = sizeof(GaShared);
    ListCell *each, *cell;
    foreach (cell, run->works)
        bytes += ga_work_bytes(lfirst(cell));
    const bool parallel = workers > 0 && run->state->css.ss.ps.state->es_use_parallel_mode;
    *segment = parallel ? dsm_create(bytes, DSM_CREATE_NULL_IF_MAXSEGMENTS) : NULL;
    GaShared *shared =
        *segment ? dsm_segment_address(*segment) : MemoryContextAlloc(run->state->run_memory, bytes);
    *shared = (GaShared){.job = run->id, .batch_rows = ga_settings.batch_rows, .helps = run->helpers > 0};
    pg_atomic_init_u64(&shared->rows_sent, 0);
    pg_atomic_init_u64(&shared->microseconds_waited, 0);
    pg_atomic_init_u32(&shared->failed, false);
    char *next = (char *)(shared + 1);
    forboth (each, run->feeds, cell, run->works) {
        GaFeedState *feed = lfirst(each);
        feed->work = memcpy(next, lfirst(cell), ga_work_bytes(lfirst(cell)));
        pg_atomic_init_u32(&feed->work->next_share, 0);
        feed->shared = shared;
        feed->segment = *segment;
        feed->connection = run->state->connection;
        next += ga_work_bytes(feed->work);
    }
    return shared;
}

static void run_feeder(const Run *run, int workers) {
    GaAggState *state = run->state;
    dsm_segment *segment;
    GaShared *shared = share_work(run, &segment, workers);
    ListCell *cell;
    if (run->job->gather)
        run->job->gather->num_workers = segment ? workers : 0;
    run->job->feeder_used = true;

    /* It returns no rows, and so returns only once every worker has finished. */
    ExecProcNode(run->job->feeder);

    state->wait_microseconds += pg_atomic_read_u64(&shared->microseconds_waited);

    /* A worker that came late knows only that the job is gone. The service answers with what went wrong
     * first. */
    ga_message finish = {.type = GA_MSG_FINISH, .value = pg_atomic_read_u64(&shared->rows_sent)};
    state->rows_fed = finish.value;
    ga_send(state->connection, pg_atomic_read_u32(&shared->failed) ? &shared->failure : &finish);
    if (segment)
        dsm_detach(segment);
    foreach (cell, run->feeds) {
        ((GaFeedState *)lfirst(cell))->segment = NULL;
        ((GaFeedState *)lfirst(cell))->work = NULL;
    }
}

static void feed_job(const Run *run) {
    int workers = run->job->planned_workers;
    instr_time start, elapsed;
    INSTR_TIME_SET_CURRENT(start);
    if (measure_work(run, &workers))
        run_feeder(run, workers);
    else
        ga_send(run->state->connection, &(ga_message){.type = GA_MSG_FINISH});
    INSTR_TIME_SET_CURRENT(elapsed);
    INSTR_TIME_SUBTRACT(elapsed, start);
    run->state->feed_microseconds += INSTR_TIME_GET_MICROSEC(elapsed);
}

static void add_summary(ga_summary *total, const ga_summary *run) {
    for (size_t i = 0; i < sizeof *total / sizeof(uint64); i++)
        ((uint64 *)total)[i] += ((const uint64 *)run)[i];
}

static bool run_job(Run *run, ga_message *summary) {
    GaAggState *state = run->state;
    MemoryContext outer = MemoryContextSwitchTo(state->css.ss.ps.state->es_query_cxt);
    run->feeds = unpruned_feeds(run->job);
    run->works = NIL;
    MemoryContextSwitchTo(state->run_memory);
    const bool started = start_job(run);
    MemoryContextSwitchTo(outer);
    if (started) {
        feed_job(run);
        ga_listen(state->connection, run->feeds ? ((GaFeedState *)linitial(run->feeds))->answerer : NULL);
    }
    if (run->feeds != run->job->feeds)
        list_free(run->feeds);
    if (!started || !ga_receive(state->connection, GA_MSG_SUMMARY, summary))
        return false;
    add_summary(&state->summary, &summary->summary);
    return true;
}

static bool try_jobs(Run *run) {
    GaAggState *state = run->state;
    MemoryContext outer = MemoryContextSwitchTo(state->run_memory);
    ga_message summary = {0};
    state->connection = ga_connect(true);
    MemoryContextSwitchTo(outer);
    for (run->job = state->jobs; run->job < state->jobs + state->njobs; run->job++)
        if (state->connection->failed || !run_job(run, &summary))
            return false;
    state->strategy = Min(summary.number, GA_STRATEGIES - 1);
    state->probing = Min(summary.value, GA_PROBINGS - 1);
    ga_start_reading(state, summary.summary.returned_groups);
    return !state->connection->failed;
}

void ga_rewind_feeders(GaAggState *state) {
    for (GaJobState *job = state->jobs; job < state->jobs + state->njobs; job++) {
        if (job->feeder_used)
            ExecReScan(job->feeder);
        job->feeder_used = false;
    }
}

/* Resident columns cannot be evicted to make room for the query that is reading them. */
bool ga_run_jobs(GaAggState *state) {
    Run run = {.state = state, .may_be_resident = !state->share.parts};
    if (try_jobs(&run))
        return true;
    if (state->connection->failure.number != GA_NO_MEMORY || !run.any_resident || state->spec->load_only)
        return false;
    ga_disconnect(state->connection);
    ga_rewind_feeders(state);
    run.may_be_resident = false;
    return try_jobs(&run);
}
