/* What the planner needs to know about the index. */
#include "index/handler.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"

#include "index/conditions.h"
#include "index/search.h"
#include "index/spellings.h"

/* In units of cpu_operator_cost: one search, each row of the index in it, and each key that it returns. */
#define SEARCH_COST 1000
#define ROW_COST 0.04
#define KEY_COST 4

/* Few rows can be passed over for a large batch of keys, so it takes as long as this many searches. */
#define LARGE_BATCH_FACTOR 4

/* Whether one of the path's conditions ends a search for this distance. */
static bool is_bounded(const IndexPath *path, const OpExpr *distance) {
    ListCell *cell;
    foreach (cell, get_quals_from_indexclauses(path->indexclauses))
        if (ga_condition_bounds(path, lfirst_node(RestrictInfo, cell)->clause, distance))
            return true;
    return false;
}

/* The planner offers any sort key that is not volatile, even one that only a later node can compute. */
static bool scan_can_compute(Node *distance) {
    return !expression_returns_set(distance) && !contain_window_function(distance);
}

/*
 * A search has one probe, so the path keeps at most one of its sort keys and the planner sorts by the rest.
 * The executor's own reordering will not do: it ignores the keys that follow a NULL one. If the conditions
 * have another probe, they get the search, or it would run through the whole index when few rows meet them.
 */
static void keep_one_probe(PlannerInfo *root, IndexPath *path) {
    if (!path->indexorderbys)
        return;
    OpExpr *distance = linitial_node(OpExpr, path->indexorderbys);
    const int keys =
        scan_can_compute((Node *)distance) &&
        (!path->indexclauses || is_bounded(path, distance) || ga_conditions_are_loose(root, path));
    path->indexorderbys = list_truncate(list_copy(path->indexorderbys), keys);
    path->indexorderbycols = list_truncate(list_copy(path->indexorderbycols), keys);
    path->path.pathkeys = list_truncate(list_copy(path->path.pathkeys), keys);
}

void ga_cost_estimate(PlannerInfo *root, IndexPath *path, double loop_count, Cost *startup_cost,
                      Cost *total_cost, Selectivity *selectivity, double *correlation, double *pages) {
    keep_one_probe(root, path);
    GenericCosts generic = {0};
    genericcostestimate(root, path, loop_count, &generic);
    if (path->indexorderbys ? !is_bounded(path, linitial(path->indexorderbys))
                            : ga_conditions_are_blind(path)) {
        generic.numIndexTuples = path->indexinfo->tuples;
        generic.indexSelectivity = path->indexinfo->tuples / Max(path->indexinfo->rel->tuples, 1);
    }
    const Selectivity share = path->indexorderbys ? ga_share_within_bounds(root, path) : 1;
    generic.numIndexTuples = Min(generic.numIndexTuples, clamp_row_est(share * path->indexinfo->tuples));
    generic.indexSelectivity = Min(generic.indexSelectivity, share);
    const Cost search = (SEARCH_COST + ROW_COST * path->indexinfo->tuples) * cpu_operator_cost;
    const double keys = generic.numIndexTuples,
                 large_batches = keys / Min(ga_most_keys(), GA_MOST_LISTED_KEYS);
    *startup_cost = generic.indexStartupCost + search;
    *total_cost = *startup_cost + keys * (cpu_index_tuple_cost + KEY_COST * cpu_operator_cost) +
                  large_batches * LARGE_BATCH_FACTOR * search;
    *selectivity = generic.indexSelectivity;
    *correlation = 0;
    *pages = 1;

    /* With no operator, the planner may want an index-only scan of no columns, which cannot be given. */
    if (!path->indexclauses && !path->indexorderbys) {
        *startup_cost = *total_cost = 1e30;
        GA_DISABLE_PATH(&path->path);
    }
}

/* Before version 17, an index is used for a distance only if it gives every sort key. The first is enough. */
static void add_paths_for_first_key(PlannerInfo *root, RelOptInfo *table, List *ours) {
    List *all_keys = root->query_pathkeys, *all_indexes = table->indexlist;
    root->query_pathkeys = list_make1(linitial(all_keys));
    table->indexlist = ours;
    create_index_paths(root, table);
    root->query_pathkeys = all_keys;
    table->indexlist = all_indexes;
}

static set_rel_pathlist_hook_type next_pathlist_hook;

static void add_paths(PlannerInfo *root, RelOptInfo *table, Index number, RangeTblEntry *entry) {
    List *ours = NIL;
    ListCell *cell;
    if (next_pathlist_hook)
        next_pathlist_hook(root, table, number, entry);
    foreach (cell, table->indexlist)
        if (lfirst_node(IndexOptInfo, cell)->amcostestimate == ga_cost_estimate)
            ours = lappend(ours, lfirst(cell));
    if (!ours || entry->inh || entry->tablesample || IS_DUMMY_REL(table))
        return;
    if (PG_VERSION_NUM < 170000 && list_length(root->query_pathkeys) > 1)
        add_paths_for_first_key(root, table, ours);
    foreach (cell, ours)
        ga_add_spelled_paths(root, lfirst(cell));
}

void ga_install_path_hook(void) {
    next_pathlist_hook = set_rel_pathlist_hook;
    set_rel_pathlist_hook = add_paths;
}
