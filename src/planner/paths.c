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

#include <sched.h>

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
#define READ_ROW_SHARE 0.3
#define SEND_VALUE_SHARE 0.3
#define SEND_BYTE_SHARE 0.02

/* The same for the device's work: on one thread of the CPU, and on all of a GPU. */
#define CPU_STEP_SHARE 0.024
#define GPU_STEP_SHARE 0.0001

/*
 * What it takes however few the rows, once the planner has connected to the service: for each job, for each
 * of its actions and orders, for choosing the first groups, and for each table or partition.
 */
#define JOB_COST 60.0
#define ACTION_COST 50.0
#define TOP_COST 100.0
#define SOURCE_COST 6.0

/* And besides, for a job or a source that has rows to send. */
#define STREAMING_JOB_COST 60.0
#define STREAMING_SOURCE_COST 25.0

/* A worker that connects to the service takes so many times as long to start. */
#define CONNECTING_LAUNCHES 2.5

/* The service is asked about so many of a table's partitions, and the others are taken to be like them. */
#define PROBED_PARTITIONS 4

/* A worker is started for each so many times parallel_setup_cost that functions may take. */
#define HELPER_SETUPS 8

/* Blocks that become resident are read for later queries too, so this one bears only a share of the cost. */
#define LOADING_SHARE 0.5

/* While it is a path, a node's custom_private is these. */
enum {
    PATH_PRIVATE,
    PATH_EXPRS,
    PATH_SCAN_TLIST,
    PATH_QUAL
};

/* What is added up over a query's feeders. */
typedef struct {
    Cost cost, warm_cost;
    double steps;
    int device;
    double resident_share; /* of the table that the service was last asked about */
} Estimate;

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

/* PostgreSQL has to hash and compare a key too, and counts nothing for its length. */
static double text_bytes(const GaJob *job) {
    const ga_plan *plan = &job->spec.plan;
    double bytes = 0;
    for (int c = 0, sent = 0; c < job->compiler.ncolumns; c++) {
        bool counts = job->columns[c].sent && plan->row_kinds[sent] == GA_TEXT;
        for (int k = 0; k < plan->nkeys; k++)
            counts &= ga_key_column(plan, k) != sent;
        bytes += counts ? ga_width_of(job->root, job->columns[c].expr) : 0;
        sent += job->columns[c].sent;
    }
    return bytes;
}

static Path *feed_from_table(const GaJob *job, RelOptInfo *rel, int workers, double processes, bool probe,
                             Estimate *estimate) {
    GaFeedSpec spec = job->feed;
    for (int c = 0, sent = 0; c < job->compiler.ncolumns; c++)
        if (job->columns[c].sent)
            spec.columns[sent++].attnum =
                castNode(Var, for_partition(job, rel, job->columns[c].expr))->varattno;
    Relation table = table_open(planner_rt_fetch(rel->relid, job->root)->relid, NoLock);
    if (probe)
        estimate->resident_share =
            Min((double)ga_probe_resident(table, &spec, &estimate->device) / Max(rel->pages, 1), 1);
    const double loadable = ga_residency_obstacle(table, NULL) ? 0 : rel->allvisfrac;
    table_close(table, NoLock);

    const double streamed = 1 - estimate->resident_share, bytes = text_bytes(job);
    const double borne = streamed - Max(streamed - (1 - loadable), 0) * (1 - LOADING_SHARE);
    double page_cost;
    get_tablespace_page_costs(rel->reltablespace, NULL, &page_cost);
    const Cost rows = rel->tuples *
                      (cpu_tuple_cost * READ_ROW_SHARE +
                       cpu_operator_cost * (spec.ncolumns * SEND_VALUE_SHARE + bytes * SEND_BYTE_SHARE)) /
                      processes;
    const Cost cost = borne * (rel->pages * page_cost + rows);
    estimate->warm_cost +=
        SOURCE_COST +
        streamed * (STREAMING_SOURCE_COST +
                    rel->pages * Min(page_cost, GA_WARM_PAGE_TUPLES * cpu_tuple_cost / processes) + rows);
    estimate->steps += streamed * rel->tuples * bytes * GA_ENCODE_BYTE_STEPS;
    return make_feed(job, rel, &spec, for_partition(job, rel, job->filters), cost, workers);
}

/* Every process takes its share of each partition in turn. The Append is there to prune them. */
static Path *feed_from_partitions(const GaJob *job, int workers, double processes, Estimate *estimate) {
    const int stride = GA_DIV_UP(list_length(job->tables), PROBED_PARTITIONS);
    List *feeds = NIL;
    ListCell *cell;
    foreach (cell, job->tables)
        feeds = lappend(feeds, feed_from_table(job, lfirst(cell), workers, processes,
                                               foreach_current_index(cell) % stride == 0, estimate));
    Path *append = &create_append_path(job->root, job->rel, feeds, NIL, NIL, NULL, workers, false, 0)->path;
    append->pathtarget = create_empty_pathtarget();
    return append;
}

static Cost streaming_cost(int workers) {
    return STREAMING_JOB_COST + CONNECTING_LAUNCHES * ga_launch_cost(workers);
}

/* Workers are planned even for a resident table. The executor launches only as many as there is work for. */
static Path *feed_from_tables(const GaJob *job, Estimate *estimate) {
    RelOptInfo *rel = job->rel;
    double pages = 0;
    int workers = 0;
    ListCell *cell;
    foreach (cell, job->tables)
        pages += lfirst_node(RelOptInfo, cell)->pages;
    if (rel->consider_parallel && functions_are_parallel_safe(job))
        workers = compute_parallel_worker(rel, pages, -1, max_parallel_workers_per_gather);
    const int launched = ga_workers_for((uint64)pages, workers);
    const double processes = ga_parallel_divisor(launched);
    Path *feeder = linitial(job->tables) == rel
                       ? feed_from_table(job, rel, workers, processes, true, estimate)
                       : feed_from_partitions(job, workers, processes, estimate);
    Path *gathered = gather_feeder(job->root, feeder);
    const Cost launching = launched ? Min(gathered->total_cost - feeder->total_cost, feeder->total_cost) : 0;
    estimate->cost += feeder->total_cost + launching;
    estimate->warm_cost += launching + (1 - estimate->resident_share) * streaming_cost(launched);
    return gathered;
}

static Path *feed_from(const GaPlanning *planning, const GaJob *job, Path *input, int workers) {
    Path *child = &create_projection_path(job->root, job->rel, input, job->input)->path;
    const Cost sending = child->rows * (job->feed.ncolumns + 1) * cpu_operator_cost * SEND_VALUE_SHARE;
    Path *feed = make_feed(job, planning->output, &job->feed, NIL, child->total_cost + sending, workers);
    ((CustomPath *)feed)->custom_paths = list_make1(child);
    return gather_feeder(job->root, feed);
}

static Path *feed_from_child(const GaPlanning *planning, const GaJob *job, Estimate *estimate) {
    set_pathtarget_cost_width(job->root, job->input);
    Path *input = job->rel->cheapest_total_path, *feed = feed_from(planning, job, input, 0);
    if (job->rel->partial_pathlist && is_parallel_safe(job->root, (Node *)job->input->exprs) &&
        functions_are_parallel_safe(job)) {
        Path *partial = linitial(job->rel->partial_pathlist);
        Path *parallel = feed_from(planning, job, partial, partial->parallel_workers);
        if (parallel->total_cost <= feed->total_cost) {
            feed = parallel;
            input = partial;
        }
    }
    estimate->cost += feed->total_cost;
    estimate->warm_cost += streaming_cost(input->parallel_workers) + feed->total_cost - input->total_cost +
                           ga_warm_cost(job->root, input);
    return feed;
}

/* The CPU device has a thread for each processor. */
static Cost step_cost(int device) {
    static int threads;
    cpu_set_t processors;
    if (!threads)
        threads = sched_getaffinity(0, sizeof processors, &processors) == 0 ? CPU_COUNT(&processors) : 1;
    return cpu_operator_cost * (device == GA_DEVICE_GPU ? GPU_STEP_SHARE : CPU_STEP_SHARE / threads);
}

static GaOffload make_agg(const GaPlanning *planning, GaShape *shape, Path *fallback) {
    GaAggSpec *spec = &shape->spec;
    GaJob *last = llast(shape->jobs);
    List *children = NIL, *jobs = NIL, *constants = NIL, *functions = NIL;
    double rows = planning->stock->rows;
    if (shape->limit && planning->root->tuple_fraction >= 1)
        rows = Min(rows, planning->root->tuple_fraction);
    last->spec.expected_groups = ga_count_groups(planning);
    last->spec.expected_rows =
        Max(last->spec.expected_rows, planning->input->rows * Max(last->spec.plan.nsets, 1));

    Estimate estimate = {.warm_cost = (shape->limit ? TOP_COST : 0) - GA_STARTUP_COST,
                         .steps = last->spec.expected_groups * (GA_GROUP_STEPS + last->spec.plan.nresults),
                         .device = ga_settings.device};
    Cost own_cost = GA_STARTUP_COST + planning->target->cost.startup, map_cost = 0;
    ListCell *cell;
    foreach (cell, shape->jobs) {
        GaJob *job = lfirst(cell);
        job->spec.helpers = (int)Min(job->compiler.call_cost / Max(HELPER_SETUPS * parallel_setup_cost, 1),
                                     max_parallel_workers_per_gather);
        children = lappend(children, job->tables ? feed_from_tables(job, &estimate)
                                                 : feed_from_child(planning, job, &estimate));
        jobs = lappend(jobs, ga_wrap_spec(&job->spec, sizeof job->spec));
        constants = list_concat(constants, list_of_exprs(job->constants, job->compiler.nconstants));
        functions = list_concat_unique_oid(functions, job->stood_in_for);
        estimate.steps += job->compiler.work;
        estimate.warm_cost += JOB_COST + ACTION_COST * (job->spec.plan.nactions + job->spec.plan.norders);
        map_cost += job->compiler.map_cost;
        own_cost += job->compiler.rank_cost;
    }
    spec->device = estimate.device;
    own_cost += map_cost + estimate.steps * step_cost(estimate.device);
    CustomPath *agg = make_path(&agg_path, planning->output, planning->target, own_cost + estimate.cost);
    agg->path.rows = rows;
    agg->path.total_cost += rows * (cpu_tuple_cost / 2 + planning->target->cost.per_tuple);
    agg->path.pathkeys = last->spec.plan.sorts_groups ? planning->root->sort_pathkeys : NIL;
    if (!pathkeys_contained_in(agg->path.pathkeys, fallback->pathkeys))
        fallback =
            &create_sort_path(planning->root, planning->output, fallback, agg->path.pathkeys, -1)->path;
    agg->custom_paths = lappend(children, fallback);
    agg->custom_private =
        list_make4(list_make4(ga_wrap_spec(spec, sizeof *spec), jobs, functions, shape->joins),
                   list_concat(list_concat(constants, shape->limit), shape->device_having),
                   list_concat_copy(planning->query.keys, planning->query.aggregates), shape->host_having);
    return (GaOffload){&agg->path, agg->path.total_cost - estimate.cost + estimate.warm_cost, map_cost};
}

GaOffload ga_table_path(const GaPlanning *planning, const char **reason) {
    GaShape *shape = palloc0(sizeof *shape);
    if ((*reason = ga_shape_from_tables(planning->root, &planning->query, planning->input, shape)))
        return (GaOffload){0};
    return make_agg(planning, shape, ga_stock_fallback(planning));
}

GaOffload ga_child_path(const GaPlanning *planning, const char **reason) {
    const Path *input = planning->input->cheapest_total_path;
    GaShape *shape = palloc0(sizeof *shape);
    if ((*reason = ga_shape_from_child(planning->root, &planning->query, planning->input, shape)))
        return (GaOffload){0};
    const GaJob *job = linitial(shape->jobs);
    CustomPath *replay = make_path(&replay_path, planning->output, job->input, input->total_cost);
    replay->path.rows = input->rows;
    return make_agg(planning, shape, ga_fallback_over(planning, &replay->path));
}
