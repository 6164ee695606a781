/* Builds the part of a plan that turns rows into groups. */
#include "planner/shape.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"

#include "planner/costs.h"

int ga_add_result(GaJob *job, ga_result result, int source) {
    ga_plan *plan = &job->spec.plan;
    if (source < 0)
        return -1;
    result.source = (uint8)source;
    for (int r = 0; r < plan->nresults; r++)
        if (memcmp(&plan->results[r], &result, sizeof result) == 0)
            return r;
    if (plan->nresults == GA_MAX_RESULTS)
        return -1;
    plan->results[plan->nresults] = result;
    return plan->nresults++;
}

bool ga_add_argument(GaAggSpec *spec, int argument) {
    if (argument < 0 || spec->narguments == GA_MAX_ARGUMENTS)
        return false;
    spec->arguments[spec->narguments++] = (uint8)argument;
    return true;
}

bool ga_add_output(GaAggSpec *spec, GaOutputSpec output) {
    if (spec->noutputs == GA_MAX_RESULTS)
        return false;
    if (spec->noutputs > 0) {
        const GaOutputSpec *last = &spec->outputs[spec->noutputs - 1];
        output.first = (uint16)(last->first + last->count * Max(last->nelements, 1));
    }
    output.count = (uint8)((spec->narguments - output.first) / Max(output.nelements, 1));
    spec->outputs[spec->noutputs++] = output;
    return true;
}

typedef struct {
    int column;
    int length; /* for a bpchar of no fixed length, which is grouped without its blanks: its bytes with them
                 */
} Key;

static bool prepare_key(GaJob *job, Expr *expr, Key *key) {
    const GaType type = ga_type_of(expr);
    key->length = -1;
    expr = GA_BEFORE_GROUPING(job->root, expr);
    if (type.family == GA_FAMILY_BPCHAR && type.typmod < VARHDRSZ) {
        Expr *length = (Expr *)makeFuncExpr(F_OCTET_LENGTH_BPCHAR, INT4OID, list_make1(expr), InvalidOid,
                                            exprCollation((Node *)expr), COERCE_EXPLICIT_CALL);
        if ((key->length = ga_column_of(&job->compiler, length, false)) < 0)
            return false;
        expr = ga_unpadded(expr);
    }
    return (key->column = ga_column_of(&job->compiler, expr, false)) >= 0;
}

/* Returns its result. */
static int add_key(GaJob *job, int column) {
    ga_plan *plan = &job->spec.plan;
    const int operand = ga_operand_of(job, column);
    if (operand < 0 || plan->nkeys == GA_MAX_KEYS)
        return -1;
    plan->keys[plan->nkeys] = (uint8)operand;
    return ga_add_result(job, (ga_result){.function = GA_RESULT_KEY, .kind = plan->row_kinds[column]},
                         plan->nkeys++);
}

static bool add_key_output(GaJob *job, GaAggSpec *spec, const Expr *expr, Key key) {
    const ga_result longest = {.function = GA_RESULT_MAX, .kind = GA_INT};
    return ga_add_argument(spec, add_key(job, key.column)) &&
           (key.length < 0 ||
            ga_add_argument(spec, ga_add_result(job, longest, ga_operand_of(job, key.length)))) &&
           ga_add_output(spec, (GaOutputSpec){.form = ga_type_of(expr).form,
                                              .finish = key.length < 0 ? GA_FINISH_NONE : GA_FINISH_PADDED});
}

static int key_number(const GaQuery *query, int reference) {
    int k = 0;
    while (list_nth_int(query->references, k) != reference)
        k++;
    return k;
}

/* Replaces each key's column by one that the sets make NULL. Returns the column of their numbers. */
static int add_sets(GaJob *job, const GaQuery *query, Key *keys) {
    GaCompiler *compiler = &job->compiler;
    ga_plan *plan = &job->spec.plan;
    ListCell *set, *reference;
    foreach (set, job->root->parse->groupingSets) {
        foreach (reference, (List *)lfirst(set))
            plan->sets[plan->nsets] |= 1u << key_number(query, lfirst_int(reference));
        plan->nsets++;
    }
    const int action = ga_add_action(compiler, GA_OP_SETS, (ga_action){.output = (uint8)compiler->ncolumns});
    const int numbers = ga_new_column(compiler, (GaColumn){0}, GA_INT, action, GA_NONE);
    for (int k = 0; k < list_length(query->keys); k++)
        keys[k].column =
            ga_new_column(compiler, (GaColumn){0}, plan->row_kinds[keys[k].column], action, keys[k].column);
    compiler->rows *= plan->nsets;
    return numbers;
}

/* With no grouping sets, no key is ever left out, and any result that is never NULL will do for the set. */
static bool add_grouping_call(GaJob *job, GaAggSpec *spec, const GaQuery *query, const GroupingFunc *call,
                              int set) {
    const bool has_sets = job->spec.plan.nsets > 0;
    bool added = ga_add_argument(
        spec, has_sets ? set : ga_add_result(job, (ga_result){.function = GA_RESULT_ROWS}, 0));
    ListCell *cell;
    foreach (cell, has_sets ? call->refs : NIL)
        added = added && ga_add_argument(spec, key_number(query, lfirst_int(cell)));
    return added && ga_add_output(spec, (GaOutputSpec){.form = GA_FORM_INT4, .finish = GA_FINISH_GROUPING});
}

static int grouping_steps(const ga_plan *plan) {
    int steps = GA_ADD_STEPS;
    for (int o = 0; o < plan->noperands; o++) {
        const ga_kind kind = plan->row_kinds[plan->operands[o]];
        steps += kind == GA_FLOAT || kind == GA_NUMERIC ? GA_ADD_WIDE_STEPS : GA_ADD_STEPS;
    }
    return steps;
}

static const char *build(const GaQuery *query, GaJob *job, GaShape *shape) {
    static const char *const unsupported = "a key or an argument is not supported, or there are too many";
    GaAggSpec *spec = &shape->spec;
    const bool has_sets = job->root->parse->groupingSets && !query->is_distinct;
    Key keys[GA_MAX_KEYS] = {0};
    GaArguments *arguments = palloc0((list_length(query->aggregates) + 1) * sizeof *arguments);
    ListCell *cell;
    foreach (cell, query->keys)
        if (!prepare_key(job, lfirst(cell), &keys[foreach_current_index(cell)]))
            return job->child_computes ? GA_TOO_LARGE : unsupported;
    int key_columns[GA_MAX_KEYS];
    for (int k = 0; k < GA_MAX_KEYS; k++)
        key_columns[k] = keys[k].column;
    foreach (cell, query->aggregates)
        if (IsA(lfirst(cell), Aggref) && !ga_prepare_aggregate(job, query, key_columns, lfirst(cell),
                                                               &arguments[foreach_current_index(cell)]))
            return job->child_computes ? GA_TOO_LARGE : unsupported;

    const int numbers = has_sets ? add_sets(job, query, keys) : -1;
    foreach (cell, query->keys)
        if (!add_key_output(job, spec, lfirst(cell), keys[foreach_current_index(cell)]))
            return GA_TOO_LARGE;
    const int set = has_sets ? add_key(job, numbers) : 0;
    foreach (cell, query->aggregates)
        if (!(IsA(lfirst(cell), Aggref)
                  ? ga_add_aggregate(job, spec, query, lfirst(cell), arguments[foreach_current_index(cell)])
                  : add_grouping_call(job, spec, query, lfirst(cell), set)))
            return GA_TOO_LARGE;
    if (set < 0)
        return GA_TOO_LARGE;

    spec->nkeys = list_length(query->keys);
    spec->load_only = query->load_only;
    job->compiler.work += job->compiler.rows * grouping_steps(&job->spec.plan);
    job->compiler.lazy_params = ga_lazy_params(job->root);
    ga_shape_groups(query, job, shape);
    shape->jobs = lappend(shape->jobs, job);
    foreach (cell, shape->jobs)
        ga_finish_job(lfirst(cell));
    return NULL;
}

const char *ga_shape_from_tables(PlannerInfo *root, const GaQuery *query, RelOptInfo *input, GaShape *shape) {
    const char *reason = NULL;
    GaJob *job = ga_job_from_tables(root, input, shape, &reason);
    return job ? build(query, job, shape) : reason;
}

const char *ga_shape_from_child(PlannerInfo *root, const GaQuery *query, RelOptInfo *input, GaShape *shape) {
    GaJob *job = ga_job_from_child(root, input);
    job->child_computes = true;
    job->compiler.may_map = false;
    return build(query, job, shape);
}
