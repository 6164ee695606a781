#include "planner/costs.h"

#include <math.h>

#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"
#include "utils/spccache.h"

/* In cpu_tuple_cost: a page in memory that an index leads to; a value handed over and back, and each byte. */
#define WARM_RANDOM_PAGE_TUPLES 40
#define QUESTION_TUPLES 3
#define QUESTION_BYTE_TUPLES 0.03

/* For a page that a nested loop's index leads to again, which PostgreSQL takes to be free. */
#define REVISITED_PAGE_TUPLES 20

/* In parallel_setup_cost, for each worker. */
#define WORKER_SETUP_SHARE 0.04

/* What ANALYZE reads by default. */
#define SAMPLE_ROWS 30000

/* As the planner counts it: the leader helps less as it has more workers to look after. */
double ga_parallel_divisor(int workers) {
    return workers + (parallel_leader_participation || workers == 0 ? Max(1.0 - 0.3 * workers, 0) : 0);
}

/* The leader and each worker get at least min_parallel_table_scan_size. */
int ga_workers_for(uint64 blocks, int planned) {
    const uint64 least = (uint64)min_parallel_table_scan_size;
    return (int)Min((uint64)planned, least ? Max(blocks / least, 1) - 1 : blocks);
}

Cost ga_launch_cost(int workers) {
    return workers * WORKER_SETUP_SHARE * parallel_setup_cost;
}

double ga_processes_for(const RelOptInfo *rel) {
    return ga_parallel_divisor(
        rel->partial_pathlist ? ((Path *)linitial(rel->partial_pathlist))->parallel_workers : 0);
}

Cost ga_scan_cost(const RelOptInfo *rel) {
    const Path *partial = rel->partial_pathlist ? linitial(rel->partial_pathlist) : rel->cheapest_total_path;
    return Min(partial->total_cost, rel->cheapest_total_path->total_cost);
}

/* The planner lets workers share the work on rows, but not that on pages. */
static Cost warm_scan_cost(const Path *scan) {
    const RelOptInfo *table = scan->parent;
    double page_cost;
    get_tablespace_page_costs(table->reltablespace, NULL, &page_cost);
    const Cost warm_page = GA_WARM_PAGE_TUPLES * cpu_tuple_cost / ga_parallel_divisor(scan->parallel_workers);
    return scan->total_cost - table->pages * Max(page_cost - warm_page, 0);
}

/*
 * Whatever is not put down to the rows, or to descending the index, is taken to be for pages. Workers get no
 * quicker through a bitmap's: they take turns, and each has to map nearly all the buffers.
 */
static Cost warm_fetch_cost(const Path *scan, Selectivity fetched, Cost descent) {
    const RelOptInfo *table = scan->parent;
    const double processes = ga_parallel_divisor(scan->parallel_workers);
    double page_cost;
    get_tablespace_page_costs(table->reltablespace, &page_cost, NULL);
    const Cost rows = clamp_row_est(fetched * table->tuples) *
                      (cpu_tuple_cost + cpu_index_tuple_cost + table->baserestrictcost.per_tuple);
    const Cost pages = Max(scan->total_cost - descent - rows / processes, 0);
    const Cost warm_page =
        WARM_RANDOM_PAGE_TUPLES * cpu_tuple_cost / (IsA(scan, BitmapHeapPath) ? 1 : processes);
    return scan->total_cost - (page_cost > warm_page ? pages * (1 - warm_page / page_cost) : 0);
}

/* The cost of a scan's descent covers a leaf and a page of the table. Rows in order need no more than that.
 */
static Cost revisiting_cost(PlannerInfo *root, const IndexPath *scan) {
    IndexPath alone = *scan;
    double page_cost;
    if (!scan->path.param_info)
        return 0;
    cost_index(&alone, root, 1, false);
    get_tablespace_page_costs(scan->path.parent->reltablespace, &page_cost, NULL);
    const double pages = page_cost > 0 ? (alone.path.total_cost - scan->path.total_cost) / page_cost : 0;
    return Max(pages - 2, 0) * REVISITED_PAGE_TUPLES * cpu_tuple_cost;
}

static int workers_of(const Path *path) {
    return IsA(path, GatherPath)        ? ((const GatherPath *)path)->num_workers
           : IsA(path, GatherMergePath) ? ((const GatherMergePath *)path)->num_workers
                                        : 0;
}

static List *inputs_of(const Path *path) {
    switch (nodeTag(path)) {
#define ONE_INPUT(type)                                                                                      \
    case T_##type:                                                                                           \
        return list_make1(((const type *)path)->subpath)
        ONE_INPUT(AggPath);
        ONE_INPUT(GatherMergePath);
        ONE_INPUT(GatherPath);
        ONE_INPUT(GroupPath);
        ONE_INPUT(GroupingSetsPath);
        ONE_INPUT(LimitPath);
        ONE_INPUT(MaterialPath);
        ONE_INPUT(MemoizePath);
        ONE_INPUT(ProjectionPath);
        ONE_INPUT(SortPath);
        ONE_INPUT(SubqueryScanPath);
        ONE_INPUT(UniquePath);
        ONE_INPUT(UpperUniquePath);
        ONE_INPUT(WindowAggPath);
    case T_IncrementalSortPath:
        return list_make1(((const SortPath *)path)->subpath);
    case T_HashPath:
    case T_MergePath:
    case T_NestPath:
        return list_make2(((const JoinPath *)path)->outerjoinpath, ((const JoinPath *)path)->innerjoinpath);
    case T_AppendPath:
        return ((const AppendPath *)path)->subpaths;
    case T_MergeAppendPath:
        return ((const MergeAppendPath *)path)->subpaths;
    default:
        return NIL;
    }
}

/* The share of a path's cost that pages in memory save. */
static double saved_share(PlannerInfo *root, const Path *path) {
    return path->total_cost > 0 ? 1 - ga_warm_cost(root, path) / path->total_cost : 0;
}

Cost ga_warm_cost(PlannerInfo *root, const Path *path) {
    check_stack_depth();
    if (path->pathtype == T_SeqScan)
        return warm_scan_cost(path);
    if (IsA(path, IndexPath))
        return warm_fetch_cost(path, ((const IndexPath *)path)->indexselectivity, path->startup_cost) +
               revisiting_cost(root, (const IndexPath *)path);
    if (IsA(path, BitmapHeapPath)) {
        Selectivity fetched;
        cost_bitmap_tree_node(((const BitmapHeapPath *)path)->bitmapqual, &(Cost){0}, &fetched);
        return warm_fetch_cost(path, fetched, 0);
    }

    /* A node may read only part of its inputs, and a nested loop reads one many times. */
    List *inputs = inputs_of(path);
    Cost spent = 0, saved = 0;
    ListCell *cell;
    foreach (cell, inputs) {
        const Path *input = lfirst(cell);
        const bool repeated =
            IsA(path, NestPath) && foreach_current_index(cell) == 1 && PATH_REQ_OUTER(input);
        const Cost cost =
            repeated ? Max(path->total_cost - spent - path->rows * cpu_tuple_cost, 0) : input->total_cost;
        spent += cost;
        saved += cost * saved_share(IsA(path, SubqueryScanPath) ? path->parent->subroot : root, input);
    }
    return path->total_cost + ga_launch_cost(workers_of(path)) -
           (spent > path->total_cost ? saved * path->total_cost / spent : saved);
}

int ga_width_of(PlannerInfo *root, const Expr *expr) {
    const Var *column = (const Var *)expr;
    const RelOptInfo *table =
        IsA(expr, Var) && column->varlevelsup == 0 ? root->simple_rel_array[column->varno] : NULL;
    int width = table && column->varattno >= table->min_attr && column->varattno <= table->max_attr
                    ? table->attr_widths[column->varattno - table->min_attr]
                    : 0;
    if (width <= 0 && table && table->rtekind == RTE_RELATION && column->varattno > 0)
        width = get_attavgwidth(root->simple_rte_array[column->varno]->relid, column->varattno);
    return width > 0 ? width : get_typavgwidth(exprType((const Node *)expr), exprTypmod((const Node *)expr));
}

Cost ga_question_cost(PlannerInfo *root, List *inputs) {
    double tuples = QUESTION_TUPLES;
    ListCell *cell;
    foreach (cell, inputs)
        tuples += ga_width_of(root, lfirst(cell)) * QUESTION_BYTE_TUPLES;
    return tuples * cpu_tuple_cost;
}

/* If few values repeat in ANALYZE's sample, it finds far too few for a skewed column. */
double ga_most_distinct(PlannerInfo *root, List *expressions, double rows) {
    const double estimate = estimate_num_groups(root, expressions, rows, NULL, NULL);
    return estimate * pow(rows / estimate, Min(estimate / SAMPLE_ROWS, 1) / 2);
}
