#include "planner/hook.h"

#include "access/transam.h"
#include "commands/defrem.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "optimizer/cost.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/planner.h"
#include "parser/parsetree.h"
#include "tcop/utility.h"
#include "utils/lsyscache.h"

#include "client/connection.h"
#include "executor/resident.h"
#include "extension/settings.h"
#include "planner/joins.h"
#include "planner/paths.h"

/* A small query must gain this many times over, since on a busy machine it waits for the service's thread. */
#define SMALL_GAIN 2

#define CHEAPER_ALONE "PostgreSQL's own plan is estimated to be cheaper"

GaPrewarm ga_prewarm;

static create_upper_paths_hook_type next_upper_paths_hook;
static ProcessUtility_hook_type next_utility_hook;
static bool explaining_verbosely;

/* Being called has loaded the library, which is all that it is for. */
PG_FUNCTION_INFO_V1(gpuagg_support);
Datum gpuagg_support(PG_FUNCTION_ARGS) {
    PG_RETURN_POINTER(NULL);
}

/* The transition function of a gpu_* aggregate has a support function, as few others do. */
static bool may_ask_for_offload(const PlannerInfo *root) {
    ListCell *cell;
    foreach (cell, root->aggtransinfos) {
        const Oid step = ((const AggTransInfo *)lfirst(cell))->transfn_oid;
        if (step >= FirstNormalObjectId && OidIsValid(get_func_support(step)))
            return true;
    }
    return false;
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

/* To the end of the query: a path may have to be sorted, or may be read only up to a LIMIT. */
static Cost finished_cost(const GaPlanning *planning, const Path *path, Cost total) {
    PlannerInfo *root = planning->root;
    const Query *parse = root->parse;
    if (parse->hasWindowFuncs || parse->hasTargetSRFs ||
        (parse->distinctClause && !planning->query.is_distinct))
        return total;
    const double wanted = root->tuple_fraction;
    int presorted;
    if (!pathkeys_count_contained_in(root->sort_pathkeys, path->pathkeys, &presorted) && presorted == 0) {
        const SortPath *sort = create_sort_path(root, path->parent, (Path *)path, root->sort_pathkeys,
                                                wanted >= 1 ? wanted : -1);
        return total + sort->path.total_cost - path->total_cost;
    }
    const double read = wanted <= 0 ? 1 : Min(wanted >= 1 ? wanted / Max(path->rows, 1) : wanted, 1);
    return total * (read + (1 - read) * (path->total_cost > 0 ? path->startup_cost / path->total_cost : 0));
}

/* The costs of the plan that PostgreSQL would end up with. */
typedef struct {
    Cost cost, warm_cost;
} Rival;

static Oid table_at(const PlannerInfo *root, int place) {
    return root->simple_rel_array[place] ? root->simple_rte_array[place]->relid : InvalidOid;
}

/* Whether the session has just used resident columns of one of this level's tables. */
static bool has_familiar_table(const PlannerInfo *root) {
    for (int r = 1; r < root->simple_rel_array_size; r++)
        if (OidIsValid(table_at(root, r)) && ga_is_familiar(table_at(root, r)))
            return ga_is_connected();
    return false;
}

static void forget_tables(const PlannerInfo *root) {
    for (int r = 1; r < root->simple_rel_array_size; r++)
        ga_forget_familiar(table_at(root, r));
}

/* The warm cost is left out if the other is too small to matter. Pages from disk take no less time. */
static Rival find_rival(const GaPlanning *planning) {
    const Path *best = linitial(planning->output->pathlist);
    Cost least = finished_cost(planning, best, best->total_cost);
    ListCell *cell;
    for_each_from (cell, planning->output->pathlist, 1) {
        const Path *path = lfirst(cell);
        const Cost cost = finished_cost(planning, path, path->total_cost);
        if (cost < least) {
            best = path;
            least = cost;
        }
    }
    if (least < GA_FAMILIAR_COST)
        return (Rival){least, 0};
    const Cost warm = finished_cost(planning, best, ga_warm_cost(planning->root, best));
    return (Rival){Max(least, warm), warm};
}

/* With no rival, any will do. */
static Path *if_cheaper(const GaPlanning *planning, GaOffload offload, const Rival *rival,
                        const char **reason) {
    if (!offload.path || !rival ||
        (finished_cost(planning, offload.path, offload.path->total_cost) < rival->cost &&
         finished_cost(planning, offload.path, offload.warm_cost) < rival->warm_cost))
        return offload.path;
    *reason = CHEAPER_ALONE;
    return NULL;
}

/*
 * A child plan can use an index, and runs functions in parallel. If neither could make it cheaper, there is
 * no need to plan one.
 */
static Path *best_offload(const GaPlanning *planning, const Rival *rival, const char **reason) {
    const Cost scan_cost = ga_scan_cost(planning->input) + GA_STARTUP_COST;
    const bool uses_no_index =
        planning->input->cheapest_total_path->pathtype == T_SeqScan || planning->input->indexlist == NIL;
    const bool may_scan = enable_seqscan || planning->query.load_only || (!rival && uses_no_index);
    const GaOffload whole = may_scan ? ga_table_path(planning, reason) : (GaOffload){0};
    Path *table = if_cheaper(planning, whole, rival, reason);
    if (planning->query.load_only || (table && table->total_cost <= scan_cost) ||
        (rival && rival->warm_cost < GA_STARTUP_COST))
        return table;
    if (table && !rival && whole.map_cost <= scan_cost && uses_no_index)
        return table;
    const char *first_reason = *reason;
    Path *child = if_cheaper(planning, ga_child_path(planning, reason), rival, reason);
    if (whole.path && !child)
        *reason = first_reason;
    return !child || (table && table->total_cost <= child->total_cost) ? table : child;
}

/*
 * A query that is too small to gain does not pay for finding out more. A small one can gain from resident
 * columns, and is given one try for each time that the session has used its tables.
 */
static void consider_offload(GaPlanning *planning) {
    bool insist = ga_settings.mode >= GA_MODE_FORCE || planning->query.load_only;
    Rival rival = find_rival(planning);
    const bool small = rival.warm_cost < GA_STARTUP_COST;
    const bool familiar = rival.warm_cost >= GA_FAMILIAR_COST && has_familiar_table(planning->root);
    if (!insist && small && !familiar && !explaining_verbosely && !may_ask_for_offload(planning->root))
        return;
    if (!OidIsValid(get_extension_oid("gpuagg", true)))
        return;

    const char *reason = ga_describe_query(planning->root, planning->target, &planning->query);
    insist |= planning->query.asks_for_offload;
    if (!reason && !insist && small && !familiar)
        reason = CHEAPER_ALONE;
    /* GpuAgg's cost has that of connecting, which has been done. */
    if (small)
        rival = (Rival){rival.cost + GA_STARTUP_COST, rival.warm_cost / SMALL_GAIN};
    Path *offload = reason ? NULL : best_offload(planning, insist ? NULL : &rival, &reason);
    if (!offload) {
        if (small && familiar)
            forget_tables(planning->root);
        decline(planning, reason);
        return;
    }
    planning->output->pathlist = list_make1(offload);
    planning->output->partial_pathlist = NIL;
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
    planning.query.rows = planning.stock->rows;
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
