/* GpuProbes: reads its child's rows ahead, rehearses the scans for each, and then returns them in order. */
#include "index/join.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/ruleutils.h"

#include "index/hints.h"

/* It starts with few rows, in case few are wanted. */
#define FIRST_ROWS 16
#define MOST_ROWS 4096

typedef struct {
    CustomScanState css;
    List *links;
    bool linked, ended;
    GaRowsAhead ahead;
    MinimalTuple *rows;
    uint32 count, next;
    TupleTableSlot *slot;
} ProbesState;

static ExecutorRun_hook_type next_run_hook;

/* The query that is running, unless it is to stop after some number of rows. Only ever compared. */
static const EState *running_to_its_end;

static void *private_item(const ProbesState *self, GaProbesItem item) {
    return list_nth(((CustomScan *)self->css.ss.ps.plan)->custom_private, item);
}

static void begin(CustomScanState *node, EState *estate, int flags) {
    ProbesState *self = (ProbesState *)node;
    PlanState *child = outerPlanState(node) = ExecInitNode(outerPlan(node->ss.ps.plan), estate, flags);
    self->slot = ExecInitExtraTupleSlot(estate, ExecGetResultType(child), &TTSOpsMinimalTuple);
    self->ahead.memory = AllocSetContextCreate(CurrentMemoryContext, "gpuagg probes", ALLOCSET_DEFAULT_SIZES);
}

/* The scans start after this node does. When a row is rechecked for an update, they have no links. */
static void find_scans(ProbesState *self) {
    ListCell *cell;
    foreach (cell, (List *)private_item(self, GA_PROBES_SCANS)) {
        GaScanLink *link = ga_batch_scan(self->css.ss.ps.state, lfirst_int(cell), &self->ahead);
        if (link)
            self->links = lappend(self->links, link);
    }
    self->linked = true;
}

/* The scans are idle, and their parameters will be set again before they next run. */
static void rehearse_row(ProbesState *self, TupleTableSlot *row) {
    ListCell *number, *column;
    forboth (number, (List *)private_item(self, GA_PROBES_PARAMETERS), column,
             (List *)private_item(self, GA_PROBES_COLUMNS)) {
        ParamExecData *parameter = &self->css.ss.ps.state->es_param_exec_vals[lfirst_int(number)];
        parameter->value = slot_getattr(row, lfirst_int(column), &parameter->isnull);
    }
    foreach (number, self->links)
        ga_rehearse_scan(lfirst(number));
}

static bool may_read_ahead(const ProbesState *self) {
    return self->links &&
           (running_to_its_end == self->css.ss.ps.state || !boolVal(private_item(self, GA_PROBES_NEEDS_ALL)));
}

static void forget_rows(ProbesState *self) {
    ListCell *cell;
    ExecClearTuple(self->slot);
    MemoryContextReset(self->ahead.memory);
    foreach (cell, self->links)
        ga_lookups_clear(ga_scan_lookups(lfirst(cell)));
    self->count = self->next = 0;
}

static void read_rows(ProbesState *self) {
    GaRowsAhead *ahead = &self->ahead;
    if (!self->linked)
        find_scans(self);
    const bool many = may_read_ahead(self);
    ahead->capacity = many ? Min(Max(self->count * 4, FIRST_ROWS), MOST_ROWS) : 1;
    forget_rows(self);
    self->rows = MemoryContextAlloc(ahead->memory, ahead->capacity * sizeof *self->rows);
    do {
        TupleTableSlot *row = ExecProcNode(outerPlanState(self));
        self->ended = TupIsNull(row);
        if (self->ended)
            break;
        MemoryContext outer = MemoryContextSwitchTo(ahead->memory);
        ahead->row = self->count;
        self->rows[self->count++] = ExecCopySlotMinimalTuple(row);
        MemoryContextSwitchTo(outer);
        if (many)
            rehearse_row(self, row);
    } while (self->count < ahead->capacity &&
             MemoryContextMemAllocated(ahead->memory, false) < (size_t)work_mem * 1024);
}

static TupleTableSlot *execute(CustomScanState *node) {
    ProbesState *self = (ProbesState *)node;
    ExprContext *context = node->ss.ps.ps_ExprContext;
    if (self->next == self->count && !self->ended)
        read_rows(self);
    if (self->next == self->count)
        return NULL;
    ResetExprContext(context);
    self->ahead.row = self->next++;
    context->ecxt_outertuple = ExecStoreMinimalTuple(self->rows[self->ahead.row], self->slot, false);
    return ExecProject(node->ss.ps.ps_ProjInfo);
}

static void rescan(CustomScanState *node) {
    ProbesState *self = (ProbesState *)node;
    forget_rows(self);
    self->ended = false;
    if (!outerPlanState(node)->chgParam)
        ExecReScan(outerPlanState(node));
}

static void end(CustomScanState *node) {
    ListCell *cell;
    foreach (cell, ((ProbesState *)node)->links)
        ga_end_rehearsals(lfirst(cell));
    ExecEndNode(outerPlanState(node));
}

static void explain(CustomScanState *node, List *ancestors, ExplainState *output) {
    const GaRowsAhead *ahead = &((ProbesState *)node)->ahead;
    List *context = set_deparse_context_plan(output->deparse_cxt, node->ss.ps.plan, ancestors), *names = NIL;
    ListCell *cell;
    foreach (cell, ((CustomScan *)node->ss.ps.plan)->custom_exprs)
        names = lappend(names, deparse_expression(lfirst(cell), context, true, false));
    ExplainPropertyList("Probe Key", names, output);
    if (output->analyze) {
        ExplainPropertyUInteger("Probes", NULL, ahead->probes, output);
        ExplainPropertyUInteger("Batches", NULL, ahead->searches, output);
    }
}

static const CustomExecMethods execution = {.CustomName = "GpuProbes",
                                            .BeginCustomScan = begin,
                                            .ExecCustomScan = execute,
                                            .EndCustomScan = end,
                                            .ReScanCustomScan = rescan,
                                            .ExplainCustomScan = explain};

static Node *create_state(CustomScan *plan) {
    CustomScanState *state = (CustomScanState *)newNode(sizeof(ProbesState), T_CustomScanState);
    state->methods = &execution;
    return (Node *)state;
}

const CustomScanMethods ga_probes_methods = {"GpuProbes", create_state};

static void run_executor(QueryDesc *query, ScanDirection direction, uint64 count GA_RUN_ONCE(bool once)) {
    const EState *outer = running_to_its_end;
    running_to_its_end = count == 0 ? query->estate : NULL;
    (next_run_hook ? next_run_hook : standard_ExecutorRun)(query, direction, count GA_RUN_ONCE(once));
    running_to_its_end = outer;
}

void ga_install_join_executor(void) {
    RegisterCustomScanMethods(&ga_probes_methods);
    next_run_hook = ExecutorRun_hook;
    ExecutorRun_hook = run_executor;
}
