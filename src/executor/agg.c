/* GpuAgg returns the device's groups or, if anything goes wrong before the first, those of PostgreSQL's plan.
 */
#include "executor/agg.h"

#include "catalog/objectaccess.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "extension/settings.h"
#include "planner/hook.h"

static void check_function(Oid function, ObjectType type) {
    AclResult access = GA_FUNCTION_ACCESS(function, GetUserId());
    if (access != ACLCHECK_OK)
        aclcheck_error(access, type, get_func_name(function));
    InvokeFunctionExecuteHook(function);
}

/* The nodes that this one replaces would have made these checks. */
static void check_privileges(const CustomScan *plan) {
    ListCell *cell;
    foreach (cell, plan->custom_scan_tlist) {
        const Expr *output = lfirst_node(TargetEntry, cell)->expr;
        if (IsA(output, Aggref))
            check_function(((const Aggref *)output)->aggfnoid, OBJECT_AGGREGATE);
    }
    foreach (cell, (List *)list_nth(plan->custom_private, GA_PRIVATE_FUNCTIONS))
        check_function(lfirst_oid(cell), OBJECT_FUNCTION);
}

/* A condition that holds for all rows or none puts a Result above the GpuFeed. */
static List *find_feeds(PlanState *node) {
    if (IsA(node, CustomScanState))
        return list_make1(node);
    if (!IsA(node, AppendState))
        return find_feeds(outerPlanState(node));
    List *feeds = NIL;
    for (int p = 0; p < ((AppendState *)node)->as_nplans; p++)
        feeds = lappend(feeds, ((AppendState *)node)->appendplans[p]);
    return feeds;
}

static List *take_expressions(GaAggState *state, int count) {
    const CustomScan *plan = (CustomScan *)state->css.ss.ps.plan;
    state->nconstants += count;
    return ExecInitExprList(
        list_truncate(list_copy_tail(plan->custom_exprs, state->nconstants - count), count),
        &state->css.ss.ps);
}

static void begin_job(GaAggState *state, GaJobState *job, const Const *spec, Plan *feeder) {
    job->spec = ga_unwrap_spec(spec);
    job->constants = take_expressions(state, job->spec->plan.nconstants);
    if (IsA(feeder, Gather)) {
        job->gather = memcpy(palloc(sizeof(Gather)), feeder, sizeof(Gather));
        job->planned_workers = job->gather->num_workers;
        feeder = &job->gather->plan;
    }
    job->feeder = ExecInitNode(feeder, state->css.ss.ps.state, state->flags);
    job->feeds = find_feeds(job->feeder);
    state->css.custom_ps = lappend(state->css.custom_ps, job->feeder);
    state->plan = &job->spec->plan;
}

static void begin(CustomScanState *node, EState *estate, int flags) {
    GaAggState *state = (GaAggState *)node;
    const CustomScan *plan = (CustomScan *)node->ss.ps.plan;
    List *jobs = list_nth(plan->custom_private, GA_PRIVATE_JOBS);
    check_privileges(plan);
    state->spec = ga_unwrap_spec(list_nth(plan->custom_private, GA_PRIVATE_SPEC));
    state->device = state->spec->device;
    state->flags = flags & ~(EXEC_FLAG_REWIND | EXEC_FLAG_BACKWARD | EXEC_FLAG_MARK);
    state->run_memory = AllocSetContextCreate(CurrentMemoryContext, "gpuagg run", ALLOCSET_SMALL_SIZES);
    state->njobs = list_length(jobs);
    state->jobs = palloc0(state->njobs * sizeof(GaJobState));
    for (int j = 0; j < state->njobs; j++)
        begin_job(state, &state->jobs[j], list_nth(jobs, j), list_nth(plan->custom_plans, j));
    state->limit = take_expressions(state, state->plan->nsort_keys && !state->plan->sorts_groups ? 2 : 0);
    state->reader.finishers = palloc(state->spec->noutputs * sizeof(GaFinisher *));
    for (int o = 0; o < state->spec->noutputs; o++)
        state->reader.finishers[o] = ga_finisher_create(state->spec, state->plan, o);
}

/* A connection with results outstanding is closed, which is how the service learns to drop them. */
static void end_run(GaAggState *state) {
    if (state->connection && state->phase == GA_ON_DEVICE && state->reader.left == 0)
        ga_release(state->connection);
    ExecClearTuple(state->css.ss.ss_ScanTupleSlot);
    ga_end_spool(state);
    MemoryContextReset(state->run_memory);
    state->reader.row = state->reader.converted;
    state->connection = NULL;
}

static void set_up_fallback(GaAggState *state) {
    const CustomScan *plan = (CustomScan *)state->css.ss.ps.plan;
    EState *estate = state->css.ss.ps.state;
    MemoryContext outer = MemoryContextSwitchTo(estate->es_query_cxt);
    if (!state->fallback) {
        state->fallback = ExecInitNode(llast(plan->custom_plans), estate, state->flags);
        state->css.custom_ps = lappend(state->css.custom_ps, state->fallback);
        ga_connect_replay(state->fallback, state->jobs[0].feeder);
    }
    ga_rewind_feeders(state);
    MemoryContextSwitchTo(outer);
}

static void fall_back(GaAggState *state) {
    state->failure = state->connection->failure;
    end_run(state);
    if (state->spec->load_only)
        ereport(ERROR, errcode(ERRCODE_SYSTEM_ERROR),
                errmsg("could not load the table's columns: %s", state->failure.text));
    if (ga_settings.mode == GA_MODE_REQUIRE && state->failure.number != GA_DATA_ERROR)
        ga_raise_required(state->failure.text);
    set_up_fallback(state);
    state->phase = GA_FALLEN_BACK;

    /* An error in the data must be PostgreSQL's own, so its plan gets the chance to raise it first. */
    if (ga_settings.mode == GA_MODE_REQUIRE) {
        for (TupleTableSlot *row = ExecProcNode(state->fallback); !TupIsNull(row);)
            row = ExecProcNode(state->fallback);
        ga_raise_required(state->failure.text);
    }
}

/* The fallback plan has the same target list, but our parent counts on a virtual tuple. */
static TupleTableSlot *next_from_fallback(GaAggState *state) {
    TupleTableSlot *row = ExecProcNode(state->fallback), *result = state->css.ss.ps.ps_ResultTupleSlot;
    ExecClearTuple(result);
    if (TupIsNull(row))
        return NULL;
    slot_getallattrs(row);
    memcpy(result->tts_values, row->tts_values, result->tts_tupleDescriptor->natts * sizeof(Datum));
    memcpy(result->tts_isnull, row->tts_isnull, result->tts_tupleDescriptor->natts * sizeof(bool));
    return ExecStoreVirtualTuple(result);
}

static TupleTableSlot *finish_reading(GaAggState *state) {
    if (state->connection && state->connection->failed)
        ereport(ERROR, errcode(ERRCODE_SYSTEM_ERROR),
                errmsg("gpuagg failed after it had returned rows: %s", state->connection->failure.text),
                errhint("Run the query again."));
    if (state->spec->load_only)
        ga_prewarm.loaded_rows = state->summary.loaded_rows;
    end_run(state);
    return NULL;
}

/* The scan slot is pointed at each converted row in turn, which saves copying it. */
static inline TupleTableSlot *take_row(GaAggState *state) {
    TupleTableSlot *slot = state->css.ss.ss_ScanTupleSlot;
    size_t cell = (size_t)state->reader.row++ * state->spec->noutputs;
    slot->tts_values = state->reader.values + cell;
    slot->tts_isnull = state->reader.nulls + cell;
    slot->tts_nvalid = (AttrNumber)state->spec->noutputs;
    slot->tts_flags &= ~TTS_FLAG_EMPTY;
    return slot;
}

static pg_noinline TupleTableSlot *next_row(GaAggState *state) {
    PlanState *self = &state->css.ss.ps;
    if (unlikely(state->phase != GA_ON_DEVICE)) {
        if (state->phase == GA_NOT_STARTED && (ga_run_jobs(state) || ga_run_passes(state)))
            state->phase = GA_ON_DEVICE;
        else if (state->phase == GA_NOT_STARTED)
            fall_back(state);
        if (state->phase == GA_FALLEN_BACK)
            return next_from_fallback(state);
    }
    for (;;) {
        if (state->reader.row == state->reader.converted &&
            !(state->spool ? ga_read_spool : ga_convert_rows)(state))
            return finish_reading(state);
        if (!self->ps_ExprContext->ecxt_per_tuple_memory->isReset)
            ResetExprContext(self->ps_ExprContext);
        if (TTS_SHOULDFREE(state->css.ss.ss_ScanTupleSlot))
            ExecClearTuple(state->css.ss.ss_ScanTupleSlot);
        TupleTableSlot *row = self->ps_ExprContext->ecxt_scantuple = take_row(state);
        if (ExecQual(self->qual, self->ps_ExprContext))
            return self->ps_ProjInfo ? ExecProject(self->ps_ProjInfo) : row;
        InstrCountFiltered1(self, 1);
    }
}

static TupleTableSlot *execute(CustomScanState *node) {
    GaAggState *state = (GaAggState *)node;
    if (likely(state->reader.row < state->reader.converted && !node->ss.ps.qual && !node->ss.ps.ps_ProjInfo &&
               !TTS_SHOULDFREE(node->ss.ss_ScanTupleSlot)))
        return take_row(state);
    return next_row(state);
}

static void end(CustomScanState *node) {
    GaAggState *state = (GaAggState *)node;
    end_run(state);
    ExecEndNode(state->fallback);
    for (int j = 0; j < state->njobs; j++)
        ExecEndNode(state->jobs[j].feeder);
}

/*
 * A hashed SubPlan that the fallback uses too has a table for each use, but one flag to say that its
 * parameters have changed, which the first to run clears. So once there is a fallback, every rescan changes
 * them all.
 */
static void change_all_parameters(PlanState *self) {
    ListCell *cell;
    self->chgParam = bms_add_members(self->chgParam, self->plan->allParam);
    foreach (cell, self->subPlan)
        UpdateChangedParamSet(lfirst_node(SubPlanState, cell)->planstate, self->chgParam);
}

/* The same rows would only fail again, and twice as often at each level of nested aggregates. */
static void rescan(CustomScanState *node) {
    GaAggState *state = (GaAggState *)node;
    end_run(state);
    if (state->phase != GA_FALLEN_BACK || node->ss.ps.chgParam)
        state->phase = GA_NOT_STARTED;
    if (state->fallback && state->phase == GA_NOT_STARTED)
        change_all_parameters(&node->ss.ps);
    for (int j = 0; j < state->njobs; j++) {
        ga_rescan_child(&node->ss.ps, state->jobs[j].feeder);
        state->jobs[j].feeder_used = false;
    }
    if (state->fallback) {
        ga_mark_replay_changed(state->fallback, node->ss.ps.chgParam);
        ga_rescan_child(&node->ss.ps, state->fallback);
    }
}

static const CustomExecMethods agg_execution = {.CustomName = "GpuAgg",
                                                .BeginCustomScan = begin,
                                                .ExecCustomScan = execute,
                                                .EndCustomScan = end,
                                                .ReScanCustomScan = rescan,
                                                .ExplainCustomScan = ga_explain_agg};

static Node *create_state(CustomScan *plan) {
    CustomScanState *state = (CustomScanState *)newNode(sizeof(GaAggState), T_CustomScanState);
    state->methods = &agg_execution;
    return (Node *)state;
}

const CustomScanMethods ga_agg_methods = {"GpuAgg", create_state};
