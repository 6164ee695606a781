/*
 * Adds GpuProbes nodes to a finished plan. Reading ahead must not be noticed, so what can raise an error is
 * run early only if PostgreSQL would be sure to run it later.
 */
#include "index/join.h"

#include "access/parallel.h"
#include "jit/jit.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/planner.h"
#include "optimizer/tlist.h"
#include "tcop/pquery.h"
#include "utils/syscache.h"

#include "extension/settings.h"
#include "index/bounds.h"
#include "index/hazards.h"

/* How many of a node's rows will be fetched. */
typedef enum {
    PERHAPS_FEW,
    AS_THE_QUERY, /* all, if all of the query's are */
    ALL
} Demand;

typedef struct {
    GaSurvey survey;
    bool is_cursor;
} Pass;

/* A GpuProbes node in the making. */
typedef struct {
    const GaSurvey *survey;
    Demand demand;
    const Bitmapset *fixed;    /* the parameters that are the same for all outer rows */
    List *parameters, *values; /* on offer from the outer row, and what each is set to */
    List *scans, *used_parameters, *used_values;
    bool may_fail;
} Batching;

static planner_hook_type next_planner_hook;
static bool has_seen_a_statement;

/* The expressions that a scan of a gpuagg index evaluates before it searches, or NIL. */
static List *search_arguments(const Plan *plan) {
    List *clauses, *arguments = NIL;
    ListCell *cell;
    Oid oid;
    if (IsA(plan, IndexScan)) {
        const IndexScan *scan = (const IndexScan *)plan;
        clauses = list_concat_copy(scan->indexqual, scan->indexorderby);
        oid = scan->indexid;
    } else if (IsA(plan, BitmapIndexScan)) {
        clauses = ((const BitmapIndexScan *)plan)->indexqual;
        oid = ((const BitmapIndexScan *)plan)->indexid;
    } else {
        return NIL;
    }

    /* A hypothetical index, such as HypoPG shows to EXPLAIN, cannot be opened. */
    if (!SearchSysCacheExists1(RELOID, ObjectIdGetDatum(oid)))
        return NIL;
    Relation index = index_open(oid, NoLock);
    const bool ours = ga_is_similarity_index(index);
    foreach (cell, ours && IsA(plan, IndexScan) ? ga_scan_bounds((const IndexScan *)plan, index) : NIL)
        arguments = lappend(arguments, ((GaBound *)lfirst(cell))->limit);
    index_close(index, NoLock);
    foreach (cell, clauses) {
        if (!ours || !IsA(lfirst(cell), OpExpr))
            return NIL;
        arguments = lappend(arguments, get_rightop(lfirst(cell)));
    }
    return arguments;
}

static void consider_scan(Batching *batching, const Plan *scan, bool sure_to_run) {
    List *arguments = search_arguments(scan), *parameters = NIL, *values = NIL;
    if (!arguments || contain_subplans((Node *)arguments))
        return;
    Bitmapset *needed = pull_paramids((Expr *)arguments);
    ListCell *number, *value;
    forboth (number, batching->parameters, value, batching->values) {
        if (!bms_is_member(lfirst_int(number), needed) || !IsA(lfirst(value), Var))
            continue;
        needed = bms_del_member(needed, lfirst_int(number));
        parameters = lappend_int(parameters, lfirst_int(number));
        values = lappend(values, lfirst(value));
    }
    const GaHazard hazard = ga_expression_hazard(batching->survey, arguments);
    if (!parameters || !bms_is_subset(needed, batching->fixed) ||
        hazard > (sure_to_run && batching->demand != PERHAPS_FEW ? GA_MAY_FAIL : GA_HARMLESS))
        return;
    batching->scans = lappend_int(batching->scans, scan->plan_node_id);
    batching->used_parameters = list_concat(batching->used_parameters, parameters);
    batching->used_values = list_concat(batching->used_values, values);
    batching->may_fail |= hazard == GA_MAY_FAIL;
}

static bool always_runs_its_child(const Plan *plan) {
    if (IsA(plan, Limit)) {
        const Const *count = (const Const *)((const Limit *)plan)->limitCount;
        return !count || (IsA(count, Const) && (count->constisnull || DatumGetInt64(count->constvalue) > 0));
    }
    if (IsA(plan, Result))
        return !((const Result *)plan)->resconstantqual;
    return IsA(plan, SubqueryScan) || IsA(plan, Memoize) || IsA(plan, IncrementalSort) ||
           IsA(plan, BitmapHeapScan) || ga_reads_all_first(plan);
}

static void find_scans(Batching *batching, Plan *plan, bool sure_to_run) {
    ListCell *cell;
    consider_scan(batching, plan, sure_to_run);
    foreach (cell, ga_child_places(plan))
        find_scans(batching, *(Plan **)lfirst(cell), sure_to_run && always_runs_its_child(plan));
}

/* Returns NULL if the child's rows cannot be read ahead. The scans' columns must be OUTER_VARs. */
static Plan *make_probes_node(Pass *pass, const Batching *batching, Plan *child, List *targets) {
    const GaHazard hazard = ga_plan_hazard(&pass->survey, child);
    if (hazard > (batching->demand == PERHAPS_FEW ? GA_HARMLESS : GA_MAY_FAIL))
        return NULL;
    List *columns = NIL;
    ListCell *cell;
    foreach (cell, batching->used_values)
        columns = lappend_int(columns, lfirst_node(Var, cell)->varattno);
    const bool needs_all = batching->demand == AS_THE_QUERY && (batching->may_fail || hazard == GA_MAY_FAIL);
    CustomScan *node = makeNode(CustomScan);
    node->scan.plan = (Plan){.type = T_CustomScan,
                             .startup_cost = child->startup_cost,
                             .total_cost = child->total_cost,
                             .plan_rows = child->plan_rows,
                             .plan_width = child->plan_width,
                             .parallel_safe = child->parallel_safe,
                             .plan_node_id = ++pass->survey.last_node_id,
                             .targetlist = targets,
                             .lefttree = child,
                             .extParam = bms_copy(child->extParam),
                             .allParam = bms_copy(child->allParam)};
    node->methods = &ga_probes_methods;
    node->custom_exprs = list_concat_unique(NIL, batching->used_values);
    node->custom_private =
        list_make4(batching->scans, batching->used_parameters, columns, makeBoolean(needs_all));

    /* The plan's cost is that of the searches and the fetches, which compiled expressions do not shorten. */
    pass->survey.statement->jitFlags = PGJIT_NONE;
    return &node->scan.plan;
}

/* Returns the join's outer plan, which is now perhaps beneath a new node. */
static Plan **batch_join(Pass *pass, NestLoop *join, Demand demand) {
    Plan **outer = &outerPlan(join);
    Batching batching = {.survey = &pass->survey, .demand = demand, .fixed = join->join.plan.extParam};
    List *targets = NIL;
    ListCell *cell;
    foreach (cell, join->nestParams) {
        batching.parameters = lappend_int(batching.parameters, lfirst_node(NestLoopParam, cell)->paramno);
        batching.values = lappend(batching.values, lfirst_node(NestLoopParam, cell)->paramval);
    }
    find_scans(&batching, innerPlan(join), true);
    if (!batching.scans)
        return outer;
    foreach (cell, (*outer)->targetlist) {
        TargetEntry *target = flatCopyTargetEntry(lfirst(cell));
        target->expr = (Expr *)makeVarFromTargetEntry(OUTER_VAR, target);
        targets = lappend(targets, target);
    }
    Plan *probes = make_probes_node(pass, &batching, *outer, targets);
    if (!probes)
        return outer;
    *outer = probes;
    return &probes->lefttree;
}

/* Leaves to the child what only it can compute. */
static Node *refer_to_child(Node *node, void *argument) {
    List **child_targets = argument;
    if (!node || !(IsA(node, Var) || IsA(node, Aggref) || IsA(node, GroupingFunc) || IsA(node, WindowFunc)))
        return expression_tree_mutator(node, refer_to_child, argument);
    TargetEntry *target = tlist_member((Expr *)node, *child_targets);
    if (!target) {
        target = makeTargetEntry((Expr *)node, (AttrNumber)(list_length(*child_targets) + 1), NULL, false);
        *child_targets = lappend(*child_targets, target);
    }
    return (Node *)makeVarFromTargetEntry(OUTER_VAR, target);
}

static void search_subquery(Batching *batching, const SubPlan *subquery, bool sure_to_run) {
    batching->parameters = subquery->parParam;
    batching->values = subquery->args;
    find_scans(batching, list_nth(batching->survey->statement->subplans, subquery->plan_id - 1), sure_to_run);
}

static bool search_subqueries(Node *node, void *batching) {
    if (node && IsA(node, TargetEntry) && IsA(((TargetEntry *)node)->expr, SubPlan))
        search_subquery(batching, (SubPlan *)((TargetEntry *)node)->expr, true);
    else if (node && IsA(node, SubPlan))
        search_subquery(batching, (SubPlan *)node, false);
    else
        return expression_tree_walker(node, search_subqueries, batching);
    return false;
}

/* A Result must stay next to a LIMIT, which reaches through it to bound a sort. */
static bool can_give_up_targets(const Plan *plan, Demand demand) {
    switch (nodeTag(plan)) {
    case T_SeqScan:
    case T_IndexScan:
    case T_IndexOnlyScan:
    case T_BitmapHeapScan:
    case T_SubqueryScan:
    case T_FunctionScan:
    case T_ValuesScan:
    case T_CteScan:
    case T_NamedTuplestoreScan:
    case T_NestLoop:
    case T_HashJoin:
    case T_MergeJoin:
    case T_Agg:
    case T_Group:
    case T_Gather:
    case T_GatherMerge:
        return true;
    case T_WindowAgg:
        /* A run condition reads the node's own result, by position. */
        return !((const WindowAgg *)plan)->runCondition;
    case T_Result:
        return plan->lefttree && demand != PERHAPS_FEW;
    default:
        return false;
    }
}

/* A node with subqueries in its target list hands that list to a new node above it. */
static void batch_subqueries(Pass *pass, Plan **place, Demand demand) {
    Plan *plan = *place;
    List *all_targets = plan->targetlist, *child_targets = NIL;
    if (pass->is_cursor || !can_give_up_targets(plan, demand) || !contain_subplans((Node *)all_targets))
        return;
    List *targets = (List *)refer_to_child((Node *)all_targets, &child_targets);
    Batching batching = {.survey = &pass->survey, .demand = demand, .fixed = plan->extParam};
    search_subqueries((Node *)targets, &batching);
    if (!batching.scans)
        return;
    plan->targetlist = child_targets;
    Plan *probes = make_probes_node(pass, &batching, plan, targets);
    if (!probes) {
        plan->targetlist = all_targets;
        return;
    }
    probes->initPlan = plan->initPlan;
    plan->initPlan = NIL;
    *place = probes;
}

static Demand demand_on_child(const Plan *plan, Demand demand) {
    if (ga_reads_all_first(plan))
        return ALL;
    switch (nodeTag(plan)) {
    case T_ModifyTable:
        return ALL;
    case T_CustomScan:
        return strncmp(((const CustomScan *)plan)->methods->CustomName, "Gpu", 3) == 0 ? demand : PERHAPS_FEW;
    case T_Result:
    case T_ProjectSet:
    case T_SubqueryScan:
    case T_Append:
    case T_MergeAppend:
    case T_Material:
    case T_IncrementalSort:
    case T_Unique:
    case T_Group:
    case T_Agg:
    case T_LockRows:
    case T_Gather:
    case T_GatherMerge:
        return demand;
    default:
        return PERHAPS_FEW;
    }
}

/* A merge join may go back in its inner plan, and another extension's node may count on what its child is. */
static void batch_plan(Pass *pass, Plan **place, Demand demand, bool must_stay) {
    Plan *plan = *place;
    ListCell *cell;
    if (!plan)
        return;
    if (!must_stay)
        batch_subqueries(pass, place, demand);
    if (IsA(plan, NestLoop)) {
        batch_plan(pass, batch_join(pass, (NestLoop *)plan, demand), demand, false);
        batch_plan(pass, &plan->righttree, PERHAPS_FEW, false);
        return;
    }
    foreach (cell, ga_child_places(plan)) {
        Plan **child = lfirst(cell);
        batch_plan(pass, child, demand_on_child(plan, demand),
                   IsA(plan, CustomScan) || (IsA(plan, MergeJoin) && child == &plan->righttree) ||
                       (must_stay && IsA(plan, Result)));
    }
}

/* A cursor over a plain scan can move backwards and serve WHERE CURRENT OF, and must remain such a one. */
static void batch_statement(PlannedStmt *statement, int cursor_options) {
    has_seen_a_statement = true;
    if (!statement->paramExecTypes || ga_settings.mode == GA_MODE_OFF)
        return;
    Pass pass = {.survey = ga_survey(statement),
                 .is_cursor = cursor_options & (CURSOR_OPT_FAST_PLAN | CURSOR_OPT_SCROLL)};
    ListCell *cell;
    batch_plan(&pass, &statement->planTree, AS_THE_QUERY, false);
    foreach (cell, statement->subplans)
        batch_plan(&pass, (Plan **)&lfirst(cell), PERHAPS_FEW, false);
}

/* A plan that uses the index is younger than the library, so nothing can be running it yet. */
void ga_batch_first_statement(PlannedStmt *statement) {
    if (has_seen_a_statement || IsParallelWorker())
        return;
    MemoryContext outer = MemoryContextSwitchTo(GetMemoryChunkContext(statement));
    batch_statement(statement, ActivePortal ? ActivePortal->cursorOptions : 0);
    MemoryContextSwitchTo(outer);
}

static PlannedStmt *plan_statement(Query *query, const char *text, int cursor_options,
                                   ParamListInfo parameters) {
    PlannedStmt *statement =
        (next_planner_hook ? next_planner_hook : standard_planner)(query, text, cursor_options, parameters);
    batch_statement(statement, cursor_options);
    return statement;
}

void ga_install_join_planner(void) {
    next_planner_hook = planner_hook;
    planner_hook = plan_statement;
}
