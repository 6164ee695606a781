#include "planner/hook.h"

#include "commands/defrem.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "nodes/supportnodes.h"
#include "optimizer/cost.h"
#include "optimizer/pathnode.h"
#include "optimizer/planner.h"
#include "parser/parsetree.h"
#include "tcop/utility.h"

#include "extension/settings.h"
#include "planner/joins.h"
#include "planner/paths.h"

/* An index or a join that yields fewer rows than this beats reading a whole table, however fast. */
#define FEW_ROWS 20000

/* Unless it costs PostgreSQL this much to find them, as it can in a join. */
#define LARGE_COST (5 * GA_STARTUP_COST)

GaPrewarm ga_prewarm;

static create_upper_paths_hook_type next_upper_paths_hook;
static ProcessUtility_hook_type next_utility_hook;
static bool explaining_verbosely;

/* The last query level seen to have a gpu_* aggregate. Only ever compared, to save looking at the others. */
static const PlannerInfo *level_with_own_aggregate;

PG_FUNCTION_INFO_V1(gpuagg_support);
Datum gpuagg_support(PG_FUNCTION_ARGS) {
    const Node *request = (const Node *)PG_GETARG_POINTER(0);
    if (IsA(request, SupportRequestCost))
        level_with_own_aggregate = ((const SupportRequestCost *)request)->root;
    PG_RETURN_POINTER(NULL);
}

static void decline(const GaPlanning *planning, const char *reason) {
    if (planning->query.load_only)
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("cannot load the table's columns: %s", reason));
    if (ga_settings.mode == GA_MODE_REQUIRE)
        ga_raise_required(reason);
    if (explaining_verbosely)
        ereport(NOTICE, errmsg("gpuagg left this query to PostgreSQL: %s", reason));
}

static Path *cheapest_path(List *paths) {
    Path *cheapest = linitial(paths);
    ListCell *cell;
    foreach (cell, paths)
        if (((Path *)lfirst(cell))->total_cost < cheapest->total_cost)
            cheapest = lfirst(cell);
    return cheapest;
}

/*
 * A child plan can use an index, and runs functions in parallel. If neither could make it cheaper, there is
 * no need to plan one.
 */
static Path *best_offload(const GaPlanning *planning, bool insist, const char **reason) {
    Cost map_cost = 0;
    const Cost scan_cost = ga_scan_cost(planning->input) + GA_STARTUP_COST;
    const bool uses_no_index =
        planning->input->cheapest_total_path->pathtype == T_SeqScan || planning->input->indexlist == NIL;
    const bool may_scan = enable_seqscan || planning->query.load_only || (insist && uses_no_index);
    Path *table = may_scan ? ga_table_path(planning, &map_cost, reason) : NULL;
    if (planning->query.load_only || (table && table->total_cost <= scan_cost))
        return table;
    if (table && insist && map_cost <= scan_cost && uses_no_index)
        return table;
    Path *child = ga_child_path(planning, reason);
    return !child || (table && table->total_cost <= child->total_cost) ? table : child;
}

/* Under a LIMIT, a plan of PostgreSQL's that starts quickly may still be the best. */
static List *quick_starters(const GaPlanning *planning, const Path *offload) {
    List *kept = NIL;
    ListCell *cell;
    foreach (cell, planning->output->pathlist) {
        Path *path = lfirst(cell);
        if (planning->root->tuple_fraction <= 0 || path->startup_cost >= offload->startup_cost / 2)
            continue;

        /* If it loses later, what is freed is this projection, which does nothing. */
        if (path == planning->stock)
            path = &create_projection_path(planning->root, planning->output, path, path->pathtarget)->path;
        kept = lappend(kept, path);
    }
    return kept;
}

/* Tells quickly that offloading cannot pay, so that such a query does not pay for finding out. */
static bool is_too_small(const GaPlanning *planning) {
    const Path *input = planning->input->cheapest_total_path;
    bool scans_table = input->pathtype == T_SeqScan || input->pathtype == T_Gather;
    return planning->stock->total_cost <
           (!scans_table && input->rows < FEW_ROWS ? LARGE_COST : GA_STARTUP_COST);
}

static void consider_offload(GaPlanning *planning) {
    static const char *const not_cheaper = "PostgreSQL's own plan is estimated to be cheaper";
    RelOptInfo *output = planning->output;
    bool insist = ga_settings.mode >= GA_MODE_FORCE || planning->query.load_only;
    bool too_small = !insist && is_too_small(planning);
    if (too_small && !explaining_verbosely && planning->root != level_with_own_aggregate)
        return;
    if (!OidIsValid(get_extension_oid("gpuagg", true)))
        return;

    const char *reason = ga_describe_query(planning->root, planning->target, &planning->query);
    insist |= planning->query.asks_for_offload;
    Path *offload = reason ? NULL : best_offload(planning, insist, &reason);
    if (!offload || (!insist && (too_small || offload->total_cost >= planning->stock->total_cost))) {
        decline(planning, offload ? not_cheaper : reason);
        return;
    }
    output->pathlist = lcons(offload, insist ? NIL : quick_starters(planning, offload));
    output->partial_pathlist = NIL;
}

static bool is_prewarming(PlannerInfo *root, const RelOptInfo *input) {
    if (!OidIsValid(ga_prewarm.relation) || !IS_SIMPLE_REL(input))
        return false;
    const RangeTblEntry *table = planner_rt_fetch(input->relid, root);
    return table->relid == ga_prewarm.relation && strcmp(table->eref->aliasname, GA_PREWARM_ALIAS) == 0;
}

/* SELECT DISTINCT is grouping, unless it has ON or is of rows that some other step makes. */
static bool is_plain_distinct(const Query *parse, const RelOptInfo *input) {
    return !parse->hasDistinctOn && !parse->hasTargetSRFs && !IS_UPPER_REL(input);
}

static void add_upper_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input, RelOptInfo *output,
                            void *extra) {
    if (next_upper_paths_hook)
        next_upper_paths_hook(root, stage, input, output, extra);
    const bool distinct = stage == UPPERREL_DISTINCT && is_plain_distinct(root->parse, input);
    if ((stage != UPPERREL_GROUP_AGG && !distinct) || IS_OTHER_REL(output) || !output->pathlist ||
        IsBinaryUpgrade)
        return;
    bool prewarming = is_prewarming(root, input);
    if (ga_settings.mode == GA_MODE_OFF && !prewarming)
        return;
    GaPlanning planning = {.root = root,
                           .input = input,
                           .output = output,
                           .target = distinct ? input->cheapest_total_path->pathtarget : output->reltarget,
                           .query = {.is_distinct = distinct, .load_only = prewarming},
                           .stock = cheapest_path(output->pathlist)};
    consider_offload(&planning);
}

static bool is_verbose(const ExplainStmt *explain) {
    bool verbose = false;
    ListCell *cell;
    foreach (cell, explain->options)
        if (strcmp(lfirst_node(DefElem, cell)->defname, "verbose") == 0)
            verbose = defGetBoolean(lfirst(cell));
    return verbose;
}

static void watch_explain(PlannedStmt *statement, const char *text, bool read_only_tree,
                          ProcessUtilityContext context, ParamListInfo parameters,
                          QueryEnvironment *environment, DestReceiver *receiver,
                          QueryCompletion *completion) {
    ProcessUtility_hook_type next = next_utility_hook ? next_utility_hook : standard_ProcessUtility;
    bool outer = explaining_verbosely;
    if (IsA(statement->utilityStmt, ExplainStmt))
        explaining_verbosely = is_verbose((ExplainStmt *)statement->utilityStmt);
    PG_TRY();
    { next(statement, text, read_only_tree, context, parameters, environment, receiver, completion); }
    PG_FINALLY();
    { explaining_verbosely = outer; }
    PG_END_TRY();
}

void ga_install_hooks(void) {
    next_upper_paths_hook = create_upper_paths_hook;
    create_upper_paths_hook = add_upper_paths;
    ga_install_join_hook();
    next_utility_hook = ProcessUtility_hook;
    ProcessUtility_hook = watch_explain;
}
