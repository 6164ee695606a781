/*
 *   GpuAgg                                        GpuAgg
 *     for each table or joined child plan:          [Gather] GpuFeed over a child plan
 *       [Gather] [Append] GpuFeed                   Agg over GpuReplay
 *     PostgreSQL's own plan
 *
 * The last child runs only as a fallback. Not every child plan can be planned twice, so GpuReplay reads the
 * first child again, whose GpuFeed then passes its rows up.
 */
#include "planner/paths.h"

#include "access/table.h"
#include "optimizer/appendinfo.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "utils/spccache.h"

#include "executor/nodes.h"
#include "executor/resident.h"
#include "extension/settings.h"
#include "planner/fallback.h"

/* Shares of cpu_tuple_cost for reading a row from a page, and of cpu_operator_cost for the rest. */
#define READ_ROW_SHARE 0.2
#define SEND_VALUE_SHARE 0.25
#define CPU_STEP_SHARE 0.05
#define GPU_STEP_SHARE 0.001

/* Blocks that become resident are read for later queries too, so this one bears only a share of the cost. */
#define LOADING_SHARE 0.5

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

static List *list_of_exprs(Expr *const *exprs, int count) {
    List *list = NIL;
    for (int i = 0; i < count; i++)
        list = lappend(list, exprs[i]);
    return list;
}

static Path *make_feed(const GaJob *job, RelOptInfo *rel, const GaFeedSpec *spec, List *filters, Cost cost,
                       int workers) {
    CustomPath *feed = make_path(&feed_path, rel, job->tables ? create_empty_pathtarget() : job->input, cost);
    List *functions = NIL;
    for (int f = 0; f < job->compiler.nfunctions; f++)
        functions = lappend(functions, ga_wrap_spec(&job->functions[f], sizeof(GaFunctionSpec)));
    feed->custom_private = list_make4(
        list_make2(ga_wrap_spec(spec, sizeof *spec), functions),
        list_concat(list_of_exprs(job->function_bodies, job->compiler.nfunctions), filters), NIL, NIL);
    feed->path.parallel_aware = feed->path.parallel_safe = workers > 0;
    feed->path.parallel_workers = workers;
    return &feed->path;
}

/* Feeders send no rows up, so the Gather only starts the workers and waits for them. */
static Path *gather_feeder(PlannerInfo *root, Path *feeder) {
    if (feeder->parallel_workers == 0)
        return feeder;
    return &create_gather_path(root, feeder->parent, feeder, feeder->pathtarget, NULL, &(double){0})->path;
}

/* Any process that feeds a job may be asked to run its functions. */
static bool functions_are_parallel_safe(const GaJob *job) {
    for (int c = 0; c < job->compiler.ncolumns; c++)
        if (!job->columns[c].sent && !is_parallel_safe(job->root, (Node *)job->columns[c].expr))
            return false;
    return true;
}

/* As the planner counts it: the leader helps less as it has more workers to look after. */
static double parallel_divisor(int workers) {
    return workers + (parallel_leader_participation || workers == 0 ? Max(1.0 - 0.3 * workers, 0) : 0);
}

/* A partition may have its columns in any order. */
static void *for_partition(const GaJob *job, RelOptInfo *table, void *expr) {
    if (table == job->rel)
        return expr;
#if PG_VERSION_NUM >= 160000
    return adjust_appendrel_attrs_multilevel(job->root, expr, table, job->rel);
#else
    return adjust_appendrel_attrs_multilevel(job->root, expr, table->relids, job->rel->relids);
#endif
}

static Path *feed_from_table(const GaJob *job, RelOptInfo *rel, int workers, int *device) {
    GaFeedSpec spec = job->feed;
    for (int c = 0, sent = 0; c < job->compiler.ncolumns; c++)
        if (job->columns[c].sent)
            spec.columns[sent++].attnum =
                castNode(Var, for_partition(job, rel, job->columns[c].expr))->varattno;
    Relation table = table_open(planner_rt_fetch(rel->relid, job->root)->relid, NoLock);
    const double resident = (double)ga_probe_resident(table, &spec, device);
    const double loadable = ga_residency_obstacle(table, NULL) ? 0 : rel->allvisfrac;
    table_close(table, NoLock);

    double streamed = 1 - Min(resident / Max(rel->pages, 1), 1), page_cost;
    streamed -= Max(streamed - (1 - loadable), 0) * (1 - LOADING_SHARE);
    get_tablespace_page_costs(rel->reltablespace, NULL, &page_cost);
    const Cost per_row =
        cpu_tuple_cost * READ_ROW_SHARE + spec.ncolumns * cpu_operator_cost * SEND_VALUE_SHARE;
    const Cost cost = streamed * (rel->pages * page_cost + rel->tuples * per_row / parallel_divisor(workers));
    return make_feed(job, rel, &spec, for_partition(job, rel, job->filters), cost, workers);
}

/* Every process takes its share of each partition in turn. The Append is there to prune them. */
static Path *feed_from_partitions(const GaJob *job, int workers, int *device) {
    List *feeds = NIL;
    ListCell *cell;
    foreach (cell, job->tables)
        feeds = lappend(feeds, feed_from_table(job, lfirst(cell), workers, device));
    Path *append = &create_append_path(job->root, job->rel, feeds, NIL, NIL, NULL, workers, false, 0)->path;
    append->pathtarget = create_empty_pathtarget();
    return append;
}

/* Workers are planned even for a resident table. The executor launches only as many as there is work for. */
static Path *feed_from_tables(const GaJob *job, int *device, Cost *cost) {
    RelOptInfo *rel = job->rel;
    double pages = 0;
    int workers = 0;
    ListCell *cell;
    foreach (cell, job->tables)
        pages += lfirst_node(RelOptInfo, cell)->pages;
    if (rel->consider_parallel && functions_are_parallel_safe(job))
        workers = compute_parallel_worker(rel, pages, -1, max_parallel_workers_per_gather);
    Path *feeder = linitial(job->tables) == rel ? feed_from_table(job, rel, workers, device)
                                                : feed_from_partitions(job, workers, device);
    Path *gathered = gather_feeder(job->root, feeder);
    *cost = Min(gathered->total_cost, 2 * feeder->total_cost);
    return gathered;
}

static Path *feed_from(const GaPlanning *planning, const GaJob *job, Path *input, int workers) {
    Path *child = &create_projection_path(job->root, job->rel, input, job->input)->path;
    const Cost sending = child->rows * (job->feed.ncolumns + 1) * cpu_operator_cost * SEND_VALUE_SHARE;
    Path *feed = make_feed(job, planning->output, &job->feed, NIL, child->total_cost + sending, workers);
    ((CustomPath *)feed)->custom_paths = list_make1(child);
    return gather_feeder(job->root, feed);
}

static Path *feed_from_child(const GaPlanning *planning, const GaJob *job, Cost *cost) {
    set_pathtarget_cost_width(job->root, job->input);
    Path *feed = feed_from(planning, job, job->rel->cheapest_total_path, 0);
    if (job->rel->partial_pathlist && is_parallel_safe(job->root, (Node *)job->input->exprs) &&
        functions_are_parallel_safe(job)) {
        Path *partial = linitial(job->rel->partial_pathlist);
        Path *parallel = feed_from(planning, job, partial, partial->parallel_workers);
        if (parallel->total_cost <= feed->total_cost)
            feed = parallel;
    }
    *cost = feed->total_cost;
    return feed;
}

Cost ga_scan_cost(const RelOptInfo *rel) {
    const Path *partial = rel->partial_pathlist ? linitial(rel->partial_pathlist) : rel->cheapest_total_path;
    return Min(partial->total_cost, rel->cheapest_total_path->total_cost);
}

static Path *make_agg(const GaPlanning *planning, GaShape *shape, Path *fallback, Cost *map_cost) {
    GaAggSpec *spec = &shape->spec;
    GaJob *last = llast(shape->jobs);
    List *children = NIL, *jobs = NIL, *constants = NIL, *functions = NIL;
    double rows = planning->stock->rows;
    if (shape->limit && planning->root->limit_tuples > 0)
        rows = Min(rows, planning->root->limit_tuples);
    last->spec.expected_groups = ga_count_groups(planning);
    last->spec.expected_rows =
        Max(last->spec.expected_rows, planning->input->rows * Max(last->spec.plan.nsets, 1));
    spec->device = ga_settings.device;

    double steps = last->spec.expected_groups * last->spec.plan.nresults;
    Cost cost = GA_STARTUP_COST + planning->target->cost.startup, feed_cost;
    ListCell *cell;
    *map_cost = 0;
    foreach (cell, shape->jobs) {
        const GaJob *job = lfirst(cell);
        children = lappend(children, job->tables ? feed_from_tables(job, &spec->device, &feed_cost)
                                                 : feed_from_child(planning, job, &feed_cost));
        jobs = lappend(jobs, ga_wrap_spec(&job->spec, sizeof job->spec));
        constants = list_concat(constants, list_of_exprs(job->constants, job->compiler.nconstants));
        functions = list_concat_unique_oid(functions, job->stood_in_for);
        cost += feed_cost;
        steps += job->compiler.work;
        *map_cost += job->compiler.map_cost;
    }
    cost += *map_cost +
            steps * cpu_operator_cost * (spec->device == GA_DEVICE_GPU ? GPU_STEP_SHARE : CPU_STEP_SHARE);
    CustomPath *agg = make_path(&agg_path, planning->output, planning->target, cost);
    agg->path.rows = rows;
    agg->path.total_cost += rows * (cpu_tuple_cost / 2 + planning->target->cost.per_tuple);
    agg->custom_paths = lappend(children, fallback);
    agg->custom_private =
        list_make4(list_make4(ga_wrap_spec(spec, sizeof *spec), jobs, functions, shape->joins),
                   list_concat(list_concat(constants, shape->limit), shape->device_having),
                   list_concat_copy(planning->query.keys, planning->query.aggregates), shape->host_having);
    return &agg->path;
}

Path *ga_table_path(const GaPlanning *planning, Cost *map_cost, const char **reason) {
    GaShape *shape = palloc0(sizeof *shape);
    if ((*reason = ga_shape_from_tables(planning->root, &planning->query, planning->input, shape)))
        return NULL;
    return make_agg(planning, shape, ga_stock_fallback(planning), map_cost);
}

Path *ga_child_path(const GaPlanning *planning, const char **reason) {
    const Path *input = planning->input->cheapest_total_path;
    GaShape *shape = palloc0(sizeof *shape);
    if ((*reason = ga_shape_from_child(planning->root, &planning->query, planning->input, shape)))
        return NULL;
    const GaJob *job = linitial(shape->jobs);
    CustomPath *replay = make_path(&replay_path, planning->output, job->input, input->total_cost);
    replay->path.rows = input->rows;
    return make_agg(planning, shape, ga_fallback_over(planning, &replay->path), &(Cost){0});
}
