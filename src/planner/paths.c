/*
 *   GpuAgg                         GpuAgg
 *     [Gather] GpuFeed on a table    [Gather] GpuFeed over a child plan
 *     PostgreSQL's own plan          Agg over GpuReplay
 *
 * The second child runs only as a fallback. A child plan cannot be planned twice, so GpuReplay reads the
 * first child again, whose GpuFeed then passes its rows up.
 */
#include "planner/paths.h"

#include "access/table.h"
#include "access/tableam.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/prep.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "utils/selfuncs.h"
#include "utils/spccache.h"

#include "executor/nodes.h"
#include "executor/resident.h"
#include "extension/settings.h"

/* Shares of cpu_tuple_cost for reading a row from a page, and of cpu_operator_cost for the rest. */
#define READ_ROW_SHARE 0.2
#define SEND_VALUE_SHARE 0.25
#define CPU_STEP_SHARE 0.05
#define GPU_STEP_SHARE 0.001

/* While it is a path, a node's custom_private is these. */
enum {
    PATH_PRIVATE,
    PATH_EXPRS,
    PATH_SCAN_TLIST,
    PATH_QUAL
};

static Plan *make_scan(const CustomScanMethods *methods, const CustomPath *path, List *tlist,
                       List *children) {
    CustomScan *scan = makeNode(CustomScan);
    scan->methods = methods;
    scan->scan.plan.targetlist = tlist;
    scan->scan.plan.qual = list_nth(path->custom_private, PATH_QUAL);
    scan->custom_plans = children;
    scan->custom_private = list_nth(path->custom_private, PATH_PRIVATE);
    scan->custom_exprs = list_nth(path->custom_private, PATH_EXPRS);
    scan->custom_scan_tlist = add_to_flat_tlist(NIL, list_nth(path->custom_private, PATH_SCAN_TLIST));
    return &scan->scan.plan;
}

static Plan *plan_agg(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist, List *clauses,
                      List *children) {
    return make_scan(&ga_agg_methods, path, tlist, children);
}

static Plan *plan_feed(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist, List *clauses,
                       List *children) {
    CustomScan *scan = (CustomScan *)make_scan(&ga_feed_methods, path, tlist, children);
    scan->scan.scanrelid = children ? 0 : rel->relid;
    scan->custom_scan_tlist = copyObject(tlist);
    return &scan->scan.plan;
}

static Plan *plan_replay(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist, List *clauses,
                         List *children) {
    CustomScan *scan = (CustomScan *)make_scan(&ga_replay_methods, path, tlist, children);
    scan->custom_scan_tlist = copyObject(tlist);
    return &scan->scan.plan;
}

static const CustomPathMethods agg_path = {.CustomName = "GpuAgg", .PlanCustomPath = plan_agg};
static const CustomPathMethods feed_path = {.CustomName = "GpuFeed", .PlanCustomPath = plan_feed};
static const CustomPathMethods replay_path = {.CustomName = "GpuReplay", .PlanCustomPath = plan_replay};

static CustomPath *make_path(const CustomPathMethods *methods, RelOptInfo *rel, PathTarget *target,
                             Cost cost) {
    CustomPath *path = makeNode(CustomPath);
    path->methods = methods;
    path->path.pathtype = T_CustomScan;
    path->path.parent = rel;
    path->path.pathtarget = target;
    path->path.startup_cost = path->path.total_cost = cost;
    path->custom_private = list_make4(NIL, NIL, NIL, NIL);
    return path;
}

/* Feeders send no rows up, so the Gather only starts the workers and waits for them. */
static Path *make_feed(const GaPlanning *planning, GaShape *shape, Path *child, Cost cost, int workers) {
    RelOptInfo *rel = child ? planning->output : planning->input;
    CustomPath *feed = make_path(&feed_path, rel, child ? shape->input : create_empty_pathtarget(), cost);
    feed->custom_private =
        list_make4(list_make1(ga_wrap_spec(&shape->feed, sizeof shape->feed)), shape->filters, NIL, NIL);
    feed->custom_paths = child ? list_make1(child) : NIL;
    if (workers == 0)
        return &feed->path;
    feed->path.parallel_aware = feed->path.parallel_safe = true;
    feed->path.parallel_workers = workers;
    return &create_gather_path(planning->root, rel, &feed->path, feed->path.pathtarget, NULL, &(double){0})
                ->path;
}

static double count_groups(const GaPlanning *planning) {
    if (!planning->query.keys)
        return 1;
    if (!planning->having)
        return planning->stock->rows;
    return estimate_num_groups(planning->root, planning->query.keys,
                               planning->input->cheapest_total_path->rows, NULL, NULL);
}

static Path *make_plain_agg(const GaPlanning *planning, Path *input) {
    PlannerInfo *root = planning->root;
    List *clause = GA_GROUP_CLAUSE(root);
    AggClauseCosts costs = {0};
    get_agg_clause_costs(root, AGGSPLIT_SIMPLE, &costs);
    AggStrategy strategy = clause ? AGG_HASHED : root->parse->groupClause ? AGG_SORTED : AGG_PLAIN;
    return &create_agg_path(root, planning->output, input, planning->output->reltarget, strategy,
                            AGGSPLIT_SIMPLE, clause, planning->having, &costs, count_groups(planning))
                ->path;
}

/* A copy, because add_path frees paths that lose. A min or max through an index would rewrite our Aggrefs. */
static Path *copy_stock_path(const GaPlanning *planning) {
    const Path *stock = planning->stock;
    size_t bytes = IsA(stock, AggPath) ? sizeof(AggPath) : IsA(stock, GroupPath) ? sizeof(GroupPath) : 0;
    return bytes ? memcpy(palloc(bytes), stock, bytes)
                 : make_plain_agg(planning, planning->input->cheapest_total_path);
}

static Path *make_agg(const GaPlanning *planning, GaShape *shape, Path *feed, Path *fallback,
                      Cost feed_cost) {
    GaAggSpec *spec = &shape->spec;
    const ga_plan *plan = &spec->plan;
    PathTarget *target = planning->output->reltarget;
    double rows = planning->stock->rows;
    if (shape->limit && planning->root->limit_tuples > 0)
        rows = Min(rows, planning->root->limit_tuples);
    spec->expected_groups = count_groups(planning);

    double steps = spec->expected_rows * (1 + plan->noperands + plan->rows.count) +
                   spec->expected_groups * plan->nresults;
    Cost cost = GA_STARTUP_COST + feed_cost + target->cost.startup +
                steps * cpu_operator_cost * (spec->device == GA_DEVICE_GPU ? GPU_STEP_SHARE : CPU_STEP_SHARE);
    CustomPath *agg = make_path(&agg_path, planning->output, target, cost);
    agg->path.rows = rows;
    agg->path.total_cost += rows * (cpu_tuple_cost / 2 + target->cost.per_tuple);
    agg->custom_paths = list_make2(feed, fallback);
    agg->custom_private =
        list_make4(list_make2(ga_wrap_spec(spec, sizeof *spec), shape->functions),
                   list_concat(list_concat_copy(shape->constants, shape->limit), shape->device_having),
                   list_concat_copy(planning->query.keys, planning->query.aggregates), shape->host_having);
    return &agg->path;
}

/* As the planner counts it: the leader helps less as it has more workers to look after. */
static double parallel_divisor(int workers) {
    return workers + (parallel_leader_participation || workers == 0 ? Max(1.0 - 0.3 * workers, 0) : 0);
}

/* Conditions of a security policy must be tested before any others see the row, so PostgreSQL does that. */
static const char *check_table(const GaPlanning *planning) {
    RelOptInfo *rel = planning->input;
    if (rel->reloptkind != RELOPT_BASEREL || rel->rtekind != RTE_RELATION)
        return "it does not read one table";
    const RangeTblEntry *entry = planner_rt_fetch(rel->relid, planning->root);
    if (entry->inh || entry->tablesample || !RELKIND_HAS_TABLE_AM(entry->relkind) || IS_DUMMY_REL(rel) ||
        planning->root->hasPseudoConstantQuals || planning->root->rowMarks)
        return "it does not read one whole table";
    if (entry->securityQuals || planning->root->qual_security_level > 0)
        return "row security applies";
    return NULL;
}

Path *ga_table_path(const GaPlanning *planning, const char **reason) {
    RelOptInfo *rel = planning->input;
    GaShape *shape = palloc0(sizeof *shape);
    if ((*reason = check_table(planning)) ||
        (*reason = ga_shape_from_table(planning->root, &planning->query, rel, shape)))
        return NULL;
    Relation table = table_open(planner_rt_fetch(rel->relid, planning->root)->relid, NoLock);
    bool is_heap = table->rd_tableam == GetHeapamTableAmRoutine();
    double resident = is_heap ? (double)ga_probe_resident(table, &shape->feed, &shape->spec.device) : 0;
    table_close(table, NoLock);
    if (!is_heap) {
        *reason = "the table is not a heap";
        return NULL;
    }

    /* Workers are planned even for a resident table. The executor launches only as many as there is work for.
     */
    int workers = rel->consider_parallel
                      ? compute_parallel_worker(rel, rel->pages, -1, max_parallel_workers_per_gather)
                      : 0;
    double streamed = 1 - Min(resident / Max(rel->pages, 1), 1), page_cost;
    get_tablespace_page_costs(rel->reltablespace, NULL, &page_cost);
    Cost per_row =
        cpu_tuple_cost * READ_ROW_SHARE + shape->feed.ncolumns * cpu_operator_cost * SEND_VALUE_SHARE;
    Cost cost = streamed * (rel->pages * page_cost + rel->tuples * per_row / parallel_divisor(workers));
    Path *feed = make_feed(planning, shape, NULL, cost, workers);
    shape->spec.expected_rows = rel->tuples;
    return make_agg(planning, shape, feed, copy_stock_path(planning), Min(feed->total_cost, 2 * cost));
}

static Path *feed_from(const GaPlanning *planning, GaShape *shape, Path *input, int workers) {
    Path *child = &create_projection_path(planning->root, planning->input, input, shape->input)->path;
    Cost sending = child->rows * (shape->feed.ncolumns + 1) * cpu_operator_cost * SEND_VALUE_SHARE;
    return make_feed(planning, shape, child, child->total_cost + sending, workers);
}

Path *ga_child_path(const GaPlanning *planning, const char **reason) {
    PlannerInfo *root = planning->root;
    Path *input = planning->input->cheapest_total_path;
    GaShape *shape = palloc0(sizeof *shape);
    if ((*reason = ga_shape_from_child(root, &planning->query, input->pathtarget, shape)))
        return NULL;
    set_pathtarget_cost_width(root, shape->input);
    Path *feed = feed_from(planning, shape, input, 0);
    if (planning->input->partial_pathlist && is_parallel_safe(root, (Node *)shape->input->exprs)) {
        Path *partial = linitial(planning->input->partial_pathlist);
        Path *parallel = feed_from(planning, shape, partial, partial->parallel_workers);
        if (parallel->total_cost <= feed->total_cost)
            feed = parallel;
    }
    CustomPath *replay = make_path(&replay_path, planning->output, shape->input, input->total_cost);
    shape->spec.device = ga_settings.device;
    shape->spec.expected_rows = replay->path.rows = input->rows;
    return make_agg(planning, shape, feed, make_plain_agg(planning, &replay->path), feed->total_cost);
}
