#include "planner/fallback.h"

#include "optimizer/pathnode.h"
#include "optimizer/prep.h"
#include "optimizer/tlist.h"
#include "utils/selfuncs.h"

double ga_count_groups(const GaPlanning *planning) {
    if (!planning->query.keys)
        return 1;
    if (!planning->query.having)
        return planning->stock->rows;
    return estimate_num_groups(planning->root, planning->query.keys,
                               planning->input->cheapest_total_path->rows, NULL, NULL);
}

Path *ga_fallback_over(const GaPlanning *planning, Path *input) {
    PlannerInfo *root = planning->root;
    const bool distinct = planning->query.is_distinct, sets = IsA(planning->stock, GroupingSetsPath);
    List *clause = distinct ? GA_DISTINCT_CLAUSE(root) : GA_GROUP_CLAUSE(root);
    List *order = distinct ? root->distinct_pathkeys : root->group_pathkeys;
    const bool hashed = clause && !sets && root->numOrderedAggs == 0 && grouping_is_hashable(clause);
    if (!hashed && order)
        input = &create_sort_path(root, planning->output, input, order, -1)->path;
    if (sets) {
        GroupingSetsPath *copy = memcpy(palloc(sizeof *copy), planning->stock, sizeof *copy);
        copy->subpath = input;
        return &copy->path;
    }
    AggClauseCosts costs = {0};
    get_agg_clause_costs(root, AGGSPLIT_SIMPLE, &costs);
    const AggStrategy strategy = hashed                                 ? AGG_HASHED
                                 : distinct || root->parse->groupClause ? AGG_SORTED
                                                                        : AGG_PLAIN;
    return &create_agg_path(root, planning->output, input, planning->target, strategy, AGGSPLIT_SIMPLE,
                            clause, (List *)root->parse->havingQual, &costs, ga_count_groups(planning))
                ->path;
}

/* A min or max through an index would rewrite our Aggrefs. */
Path *ga_stock_fallback(const GaPlanning *planning) {
    return IsA(planning->stock, MinMaxAggPath)
               ? ga_fallback_over(planning, planning->input->cheapest_total_path)
               : planning->stock;
}
