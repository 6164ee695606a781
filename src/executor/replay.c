/* GpuReplay gives a fallback plan the rows of a node that belongs to GpuAgg, which also rescans and ends it.
 */
#include "executor/nodes.h"

#include "executor/executor.h"

typedef struct {
    CustomScanState css;
    PlanState *source;
} ReplayState;

static void begin(CustomScanState *node, EState *estate, int flags) {
    node->ss.ps.resultopsset = true;
    node->ss.ps.resultopsfixed = false;
}

static TupleTableSlot *execute(CustomScanState *node) {
    return ExecProcNode(((ReplayState *)node)->source);
}

static void do_nothing(CustomScanState *node) {
}

static const CustomExecMethods replay_execution = {.CustomName = "GpuReplay",
                                                   .BeginCustomScan = begin,
                                                   .ExecCustomScan = execute,
                                                   .EndCustomScan = do_nothing,
                                                   .ReScanCustomScan = do_nothing};

static Node *create_state(CustomScan *plan) {
    CustomScanState *state = (CustomScanState *)newNode(sizeof(ReplayState), T_CustomScanState);
    state->methods = &replay_execution;
    return (Node *)state;
}

const CustomScanMethods ga_replay_methods = {"GpuReplay", create_state};

static ReplayState *find_replay(PlanState *node) {
    while (node && !(IsA(node, CustomScanState) && ((CustomScanState *)node)->methods == &replay_execution))
        node = outerPlanState(node);
    return (ReplayState *)node;
}

void ga_connect_replay(PlanState *fallback, PlanState *source) {
    ReplayState *replay = find_replay(fallback);
    if (replay)
        replay->source = source;
}

/* A Sort may stand between. */
void ga_mark_replay_changed(PlanState *fallback, const Bitmapset *parameters) {
    for (PlanState *node = outerPlanState(fallback); find_replay(node); node = outerPlanState(node))
        node->chgParam = bms_add_members(node->chgParam, parameters);
}
