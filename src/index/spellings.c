/*
 * Each of these paths scans the index in order of distance. The conditions stay in the scan's filter, so the
 * answer does not depend on the scan's ending early, which hints.c sees to.
 */
#include "index/spellings.h"

#include <math.h>

#include "catalog/pg_opclass.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "utils/lsyscache.h"

#include "index/bounds.h"
#include "planner/compile.h"

#define UNKNOWN_BOUND_SHARE 0.005

static Expr *column_of(const IndexOptInfo *index) {
    return linitial_node(TargetEntry, index->indextlist)->expr;
}

static bool is_free_of_row(PlannerInfo *root, const IndexOptInfo *index, Expr *expression) {
    return !bms_is_member((int)index->rel->relid, pull_varnos(root, (Node *)expression));
}

/* Trigrams do not depend on the collation, but an array's elements do. */
static bool can_search(PlannerInfo *root, const IndexOptInfo *index, const GaMeasure *measure) {
    return is_free_of_row(root, index, measure->probe) &&
           (index->opcintype[0] == TEXTOID || measure->collation == index->indexcollations[0]);
}

static Expr *distance_of(const IndexOptInfo *index, const GaMeasure *measure) {
    Expr *column = canonicalize_ec_expression(copyObject(column_of(index)), index->opcintype[0],
                                              index->indexcollations[0]);
    Expr *distance = make_opclause(measure->distance, FLOAT4OID, false, column, copyObject(measure->probe),
                                   InvalidOid, index->indexcollations[0]);
    set_opfuncid((OpExpr *)distance);
    return distance;
}

/* A guess: a tenth of the rows share a token, and each quarter of the range leaves a tenth of those. */
static Selectivity share_within(PlannerInfo *root, const IndexOptInfo *index, const GaBound *bound) {
    const Const *limit = (const Const *)estimate_expression_value(root, (Node *)bound->limit);
    if (!IsA(limit, Const) || limit->constisnull)
        return UNKNOWN_BOUND_SHARE;
    int strategy;
    Oid left, right;
    get_op_opfamily_properties(bound->measure.distance, index->opfamily[0], true, &strategy, &left, &right);
    const ga_metric metric = ga_operator(strategy)->metric;
    const uint32 grades = ga_grades_within(bound, metric, limit->constvalue);
    if (grades == GA_GRADE_NULL)
        return 1;
    if (ga_grade_distance(metric, 0) != 0 || ga_grade_distance(metric, GA_GRADE_UNRELATED) != 1)
        return UNKNOWN_BOUND_SHARE;
    return pow(10, 4.0 * grades / GA_GRADE_UNRELATED - 5);
}

Selectivity ga_share_within_bounds(PlannerInfo *root, const IndexPath *path) {
    const IndexOptInfo *index = path->indexinfo;
    const ParamPathInfo *join = path->path.param_info;
    Selectivity least = 1;
    ListCell *cell;
    foreach (cell, list_concat_copy(index->indrestrictinfo, join ? join->ppi_clauses : NIL)) {
        GaBound bound;
        if (ga_bounds_order(lfirst_node(RestrictInfo, cell)->clause, index->opfamily[0],
                            linitial(path->indexorderbys), &bound) &&
            is_free_of_row(root, index, bound.limit))
            least = fmin(least, share_within(root, index, &bound));
    }
    return least;
}

static Path *ordered_scan(PlannerInfo *root, IndexOptInfo *index, Expr *distance, Relids outer,
                          double loops) {
    return &create_index_path(root, index, NIL, list_make1(distance), list_make1_int(0), NIL,
                              ForwardScanDirection, false, outer, loops, false)
                ->path;
}

static double fewest_rows(PlannerInfo *root, Relids tables) {
    double fewest = 0;
    for (int number = -1; (number = bms_next_member(tables, number)) >= 0;) {
        const RelOptInfo *table =
            number < root->simple_rel_array_size ? root->simple_rel_array[number] : NULL;
        if (table && table->rows > 0 && (fewest == 0 || table->rows < fewest))
            fewest = table->rows;
    }
    return Max(fewest, 1);
}

static void add_bounded_path(PlannerInfo *root, IndexOptInfo *index, const RestrictInfo *condition) {
    RelOptInfo *table = index->rel;
    GaBound bound;
    if (!ga_read_bound(condition->clause, index->opfamily[0], column_of(index), &bound) ||
        !can_search(root, index, &bound.measure) || !is_free_of_row(root, index, bound.limit))
        return;
    Relids outer = bms_union(bms_difference(condition->clause_relids, table->relids), table->lateral_relids);
    add_path(table,
             ordered_scan(root, index, distance_of(index, &bound.measure), outer, fewest_rows(root, outer)));
}

/* A key of our own, which no other expression is known to equal. */
static PathKey *ascending_key(const PathKey *like, Expr *expression, Relids tables) {
    EquivalenceMember *member = makeNode(EquivalenceMember);
    member->em_expr = expression;
    member->em_relids = tables;
    member->em_datatype = FLOAT4OID;
    PathKey *key = makeNode(PathKey);
    key->pk_eclass = makeNode(EquivalenceClass);
    key->pk_eclass->ec_opfamilies = like->pk_eclass->ec_opfamilies;
    key->pk_eclass->ec_members = list_make1(member);
    key->pk_eclass->ec_relids = tables;
    key->pk_opfamily = like->pk_opfamily;
    key->GA_KEY_DIRECTION = BTLessStrategyNumber;
    return key;
}

/* The scan that PostgreSQL would use for ORDER BY this key, with whatever conditions the index can serve. */
static Path *plan_scan(PlannerInfo *root, IndexOptInfo *index, PathKey *key) {
    RelOptInfo *table = index->rel;
    const RelOptInfo before = *table;
    List *query_keys = root->query_pathkeys;
    root->query_pathkeys = list_make1(key);
    table->indexlist = list_make1(index);
    table->pathlist = table->partial_pathlist = NIL;
    create_index_paths(root, table);
    Path *scan =
        get_cheapest_path_for_pathkeys(table->pathlist, root->query_pathkeys, NULL, TOTAL_COST, false);
    root->query_pathkeys = query_keys;
    table->indexlist = before.indexlist;
    table->pathlist = before.pathlist;
    table->partial_pathlist = before.partial_pathlist;
    return scan;
}

static IndexOptInfo *with_filter(PlannerInfo *root, const IndexOptInfo *index, Expr *condition) {
    IndexOptInfo *copy = memcpy(palloc(sizeof *copy), index, sizeof *copy);
    copy->indrestrictinfo =
        lappend(list_copy(index->indrestrictinfo), make_simple_restrictinfo(root, condition));
    return copy;
}

static Path *scan_of_nulls(PlannerInfo *root, const IndexOptInfo *index, Expr *distance, List *keys) {
    Expr *test = ga_null_test(copyObject(column_of(index)), IS_NULL);
    Path *scan = ordered_scan(root, with_filter(root, index, test), distance, NULL, 1);
    const Selectivity share = clause_selectivity(root, (Node *)test, 0, JOIN_INNER, NULL);
    scan->total_cost = scan->startup_cost + share * (scan->total_cost - scan->startup_cost);
    scan->rows = clamp_row_est(share * scan->rows);
    scan->pathkeys = keys;
    return scan;
}

/*
 * ORDER BY similarity() DESC. Similarities that differ can round to one distance, so each run of equal
 * distances is sorted. NULLs come first by default and last in the index, so they get a scan of their own.
 */
static void add_descending_path(PlannerInfo *root, IndexOptInfo *index, PathKey *key) {
    RelOptInfo *table = index->rel;
    if (key->GA_KEY_DIRECTION != BTGreaterStrategyNumber || key->pk_eclass->ec_has_volatile ||
        key->pk_opfamily != get_opclass_family(FLOAT8_BTREE_OPS_OID))
        return;
    const EquivalenceMember *member =
        find_computable_ec_member(root, key->pk_eclass, table->reltarget->exprs, table->relids, false);
    GaMeasure measure;
    if (!member || !ga_read_measure(member->em_expr, index->opfamily[0], column_of(index), &measure) ||
        !measure.is_similarity || contain_var_clause((Node *)measure.probe))
        return;
    Expr *distance = distance_of(index, &measure);
    Expr *not_null = ga_null_test(copyObject(column_of(index)), IS_NOT_NULL);
    const bool nulls_first =
        key->pk_nulls_first && !predicate_implied_by(list_make1(not_null), table->baserestrictinfo, false);

    /* A row that another transaction has changed is rechecked by the table's first scan alone. */
    if (nulls_first && root->rowMarks)
        return;
    PathKey *nearness = ascending_key(key, distance, table->relids);
    Path *scan = plan_scan(root, nulls_first ? with_filter(root, index, not_null) : index, nearness);
    if (!scan)
        return;
    Path *sort = (Path *)create_incremental_sort_path(root, table, scan, list_make2(nearness, key), 1, -1);
    Path *sorted = &create_projection_path(root, table, sort, table->reltarget)->path;
    List *keys = sorted->pathkeys = list_make1(key), *parts = list_make1(sorted);
    if (nulls_first)
        parts = lcons(scan_of_nulls(root, index, distance, keys), parts);

    /* Even one part goes under an Append, which keeps its keys. With no conditions, it prunes no partitions.
     */
    RelOptInfo *unfiltered = memcpy(palloc(sizeof *table), table, sizeof *table);
    unfiltered->baserestrictinfo = NIL;
    add_path(table, &create_append_path(root, unfiltered, parts, NIL, keys, NULL, 0, false, -1)->path);
}

void ga_add_spelled_paths(PlannerInfo *root, IndexOptInfo *index) {
    RelOptInfo *table = index->rel;
    ListCell *cell;
    if (index->indpred && !index->predOK)
        return;
    foreach (cell, index->indrestrictinfo)
        add_bounded_path(root, index, lfirst(cell));

    /* A join of partitions would not change the outer table's columns in the ORDER BY to its partition's. */
    foreach (cell, enable_partitionwise_join && IS_OTHER_REL(table) ? NIL : table->joininfo)
        if (join_clause_is_movable_to(lfirst(cell), table))
            add_bounded_path(root, index, lfirst(cell));
    if (root->query_pathkeys && enable_incremental_sort && !table->lateral_relids)
        add_descending_path(root, index, linitial(root->query_pathkeys));
}
