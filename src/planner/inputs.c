/* Builds the part of a plan that gets its rows: from tables and their partitions, child plans, and joins. */
#include "planner/shape.h"

#include "access/table.h"
#include "access/tableam.h"
#include "miscadmin.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"

#include "planner/costs.h"
#include "planner/joins.h"

/* Each level of joined subqueries may plan all those beneath it twice. */
#define MAX_SUBQUERY_DEPTH 4

Bitmapset *ga_lazy_params(const PlannerInfo *root) {
    Bitmapset *params = NULL;
    ListCell *plan, *param;
    for (; root; root = root->parent_root)
        foreach (plan, root->init_plans)
            foreach (param, lfirst_node(SubPlan, plan)->setParam)
                params = bms_add_member(params, lfirst_int(param));
    return params;
}

static GaJob *new_job(PlannerInfo *root, RelOptInfo *rel, GaLeaves leaves, double rows) {
    GaJob *job = palloc0(sizeof *job);
    job->root = root;
    job->rel = rel;
    job->relids = rel->relids;
    job->spec.expected_rows = rows;
    job->compiler = (GaCompiler){
        .job = job, .leaves = leaves, .rows = rows, .lazy_params = ga_lazy_params(root), .may_map = true};
    return job;
}

GaJob *ga_job_from_child(PlannerInfo *root, RelOptInfo *rel) {
    GaJob *job = new_job(root, rel, GA_READ_CHILD, rel->cheapest_total_path->rows);
    job->input = copy_pathtarget(rel->cheapest_total_path->pathtarget);
    return job;
}

/* Another extension's scan may find rows that are not in the heap. */
static bool has_custom_scan(const RelOptInfo *rel) {
    ListCell *cell;
    foreach (cell, rel->pathlist) {
        const Path *path = lfirst(cell);
        if (IsA(IsA(path, ProjectionPath) ? ((const ProjectionPath *)path)->subpath : path, CustomPath))
            return true;
    }
    return false;
}

/* Lists the heaps that hold a relation's rows, less the partitions that planning has pruned. */
static const char *find_tables(PlannerInfo *root, RelOptInfo *rel, List **tables) {
    const RangeTblEntry *entry = planner_rt_fetch(rel->relid, root);
    const char *reason = NULL;
    ListCell *cell;
    if (rel->rtekind != RTE_RELATION || entry->tablesample || has_custom_scan(rel))
        return "it does not read whole tables";
    if (IS_DUMMY_REL(rel))
        return NULL;
    foreach (cell, entry->inh ? root->append_rel_list : NIL) {
        const AppendRelInfo *link = lfirst(cell);
        RelOptInfo *child = root->simple_rel_array[link->child_relid];
        if (link->parent_relid == rel->relid && child && (reason = find_tables(root, child, tables)))
            return reason;
    }
    if (entry->inh)
        return NULL;
    Relation table = table_open(entry->relid, NoLock);
    const bool is_heap = table->rd_tableam == GetHeapamTableAmRoutine();
    table_close(table, NoLock);
    *tables = lappend(*tables, rel);
    return is_heap ? NULL : "the table is not a heap";
}

static bool add_filters(GaJob *job, List *conditions) {
    ListCell *cell;
    foreach (cell, conditions) {
        if (!ga_compile_statement(&job->compiler, lfirst(cell), GA_OP_FILTER, 0))
            return false;
        if (job->compiler.in_where)
            job->tested = lappend(job->tested, lfirst(cell));
    }
    job->tested = NIL;
    return true;
}

/* Conditions of a security policy must be tested before any others see the row, so PostgreSQL does that. */
static GaJob *read_table(PlannerInfo *root, RelOptInfo *rel, const char **reason) {
    List *tables = NIL;
    double rows = 0;
    ListCell *cell;
    if (rel->reloptkind != RELOPT_BASEREL)
        *reason = "its join is of a kind that the device does not do";
    else if (planner_rt_fetch(rel->relid, root)->securityQuals)
        *reason = "row security applies";
    else if (!(*reason = find_tables(root, rel, &tables)) && !tables)
        *reason = "it reads no rows";
    if (*reason)
        return NULL;
    foreach (cell, tables)
        rows += lfirst_node(RelOptInfo, cell)->tuples;
    GaJob *job = new_job(root, rel, GA_READ_HEAP, Max(rows, 1));
    job->tables = tables;
    job->filters = ga_cheapest_first(root, extract_actual_clauses(rel->baserestrictinfo, false));

    /* A parallel plan of PostgreSQL's runs the scan's InitPlans before it starts, and so may we. */
    if (rel->partial_pathlist)
        job->compiler.lazy_params = NULL;
    job->compiler.in_where = true;
    if (!add_filters(job, job->filters)) {
        *reason = "a condition is not supported";
        return NULL;
    }
    job->compiler.in_where = false;
    job->compiler.rows = rel->rows;
    return job;
}

/*
 * Making a subquery's plan changes some of what it is made from. With no GROUP BY, min and max may only then
 * become InitPlans, and of two alternative SubPlans, the one that is not used is dropped.
 */
static bool is_changed_by_planning(const PlannerInfo *root) {
    return root->append_rel_list || root->init_plans || root->rowMarks || root->hasAlternativeSubPlans ||
           root->parse->groupingSets || (root->parse->hasAggs && !root->parse->groupClause);
}

static bool can_plan_twice(const PlannerInfo *root, int depth) {
    for (int r = 1; r < root->simple_rel_array_size; r++) {
        const RelOptInfo *rel = root->simple_rel_array[r];
        const PlannerInfo *inner = rel && rel->rtekind == RTE_SUBQUERY ? rel->subroot : NULL;
        if (inner && (depth == MAX_SUBQUERY_DEPTH || is_changed_by_planning(inner) ||
                      !can_plan_twice(inner, depth + 1)))
            return false;
    }
    return true;
}

typedef struct {
    PlannerInfo *root;
    GaShape *shape;
    HTAB *choices;
    const char *reason;
} Joining;

/* What a child plan reads, the fallback plan reads too. */
static GaJob *read_side(Joining *self, RelOptInfo *rel) {
    GaJob *job = IS_SIMPLE_REL(rel) && ga_is_better_fetched(rel)
                     ? NULL
                     : read_table(self->root, rel, &(const char *){0});
    if (job && job->compiler.map_cost <= GA_STARTUP_COST + ga_scan_cost(rel))
        return job;
    if (can_plan_twice(self->root, 0))
        return ga_job_from_child(self->root, rel);
    self->reason = "it joins a subquery that cannot be planned twice";
    return job;
}

/* NULL matches nothing, so such rows are not kept. */
static bool keep_for_join(GaJob *job, List *keys) {
    GaCompiler *compiler = &job->compiler;
    ga_plan *plan = &job->spec.plan;
    ListCell *cell;
    plan->keeps_rows = true;
    foreach (cell, keys) {
        const int column = ga_column_of(compiler, lfirst(cell), false), operand = ga_operand_of(job, column);
        const GaCompiler before = ga_begin_statement(compiler);
        if (operand < 0 || !ga_emit(compiler, GA_OP_LOAD, GA_INT, 0, column) ||
            !ga_emit(compiler, GA_OP_IS_NULL, GA_INT, 0, 0) || !ga_emit(compiler, GA_OP_NOT, GA_INT, 0, 0) ||
            !ga_end_statement(compiler, &before, GA_OP_FILTER, GA_INT, 0))
            return false;
        plan->keys[plan->nkeys++] = (uint8)operand;
    }
    compiler->work += compiler->rows * GA_KEEP_STEPS;
    return true;
}

static bool add_join(Joining *self, GaJob *job, GaJob *kept, const GaJoin *join) {
    GaCompiler *compiler = &job->compiler;
    ga_action action = {
        .number = (uint8)list_length(self->shape->jobs), .join_type = join->type, .output = GA_NONE};
    ListCell *cell;
    if (action.number + 1 >= GA_MAX_JOBS || !keep_for_join(kept, join->inner_keys))
        return false;
    foreach (cell, join->outer_keys) {
        const int column = ga_column_of(compiler, lfirst(cell), false);
        if (column < 0)
            return false;
        action.inputs[action.ninputs++] = (uint8)column;
    }
    const int number = ga_add_action(compiler, GA_OP_JOIN, action);
    if (number < 0)
        return false;
    job->joined[number] = kept;
    job->relids = join->rel->relids;
    job->stood_in_for = list_concat_unique_oid(job->stood_in_for, join->functions);
    compiler->work += (compiler->rows + join->rel->rows) * GA_JOIN_STEPS;
    compiler->rows = join->rel->rows;
    self->shape->jobs = lappend(self->shape->jobs, kept);
    self->shape->joins = lappend(self->shape->joins, makeString(ga_describe_join(self->root, join)));
    return add_filters(job, ga_cheapest_first(self->root, join->filters));
}

static GaJob *make_rows(Joining *self, RelOptInfo *rel) {
    const GaJoin *join = hash_search(self->choices, &rel, HASH_FIND, NULL);
    check_stack_depth();
    if (!join)
        return read_side(self, rel);
    GaJob *job = make_rows(self, join->outer), *kept = job ? make_rows(self, join->inner) : NULL;
    if (kept && add_join(self, job, kept, join))
        return job;
    if (kept)
        self->reason = "a join has a condition that is not supported, or there are too many";
    return NULL;
}

GaJob *ga_job_from_tables(PlannerInfo *root, RelOptInfo *rel, GaShape *shape, const char **reason) {
    *reason = "it does not read whole tables";
    if (root->hasPseudoConstantQuals || root->rowMarks || IS_UPPER_REL(rel))
        return NULL;
    if (!IS_JOIN_REL(rel))
        return read_table(root, rel, reason);
    *reason = "its join is of a kind that the device does not do";
    if (root->hasLateralRTEs)
        return NULL;
    Joining joining = {root, shape, ga_choose_joins(root, rel), NULL};
    if (!hash_search(joining.choices, &rel, HASH_FIND, NULL))
        return NULL;
    GaJob *job = make_rows(&joining, rel);
    *reason = joining.reason;
    return job;
}
