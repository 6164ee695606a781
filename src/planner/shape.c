/* Builds the part of a plan that turns rows into groups. */
#include "planner/shape.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/tlist.h"
#include "utils/fmgroids.h"

#define TOO_LARGE "it has too many columns, aggregates or expressions"

typedef struct {
    GaCompiler compiler;
    GaShape *shape;
    List *operands;                 /* expressions */
    int stored_as[GA_MAX_OPERANDS]; /* each one's place among the computed columns, or -1 */
    uint8 kinds[GA_MAX_OPERANDS];   /* of the computed columns */
} Builder;

static bool compute_operand(Builder *builder, Expr *expr, int operand) {
    GaCompiler *compiler = &builder->compiler, saved = *compiler;
    ga_program *program = &compiler->spec->plan.rows;
    ga_kind kind = ga_form_kind(ga_type_of(expr).form);
    if (!ga_compile(compiler, expr) || !ga_emit(compiler, GA_OP_STORE, kind, 0, program->stores)) {
        ga_roll_back(compiler, &saved);
        return false;
    }
    builder->kinds[program->stores] = kind;
    builder->stored_as[operand] = program->stores++;
    return true;
}

/* Returns the operand's number, or -1. */
static int add_operand(Builder *builder, Expr *expr, bool presence_only) {
    GaCompiler *compiler = &builder->compiler;
    ga_plan *plan = &compiler->spec->plan;
    int column = 0, operand;
    bool leaf = ga_find_column(compiler, expr, presence_only, &column);
    for (operand = 0; operand < plan->noperands; operand++)
        if (leaf ? builder->stored_as[operand] < 0 && plan->operands[operand] == column
                 : equal(list_nth(builder->operands, operand), expr))
            return operand;
    if (operand == GA_MAX_OPERANDS)
        return -1;
    builder->stored_as[operand] = -1;
    if (!leaf && !compute_operand(builder, expr, operand)) {
        if (compiler->leaves != GA_READ_CHILD)
            return -1;
        add_new_column_to_pathtarget(builder->shape->input, expr);
        compiler->available = builder->shape->input->exprs;
        if (!ga_find_column(compiler, expr, presence_only, &column))
            return -1;
    }
    builder->operands = lappend(builder->operands, expr);
    plan->operands[plan->noperands++] = (uint8)column;
    return operand;
}

/* Finds or adds a result. Returns -1 if there are too many. */
static int add_result(ga_plan *plan, ga_result_function function, int source, ga_kind kind) {
    ga_result result = {function, (uint8)source, kind};
    for (int r = 0; r < plan->nresults; r++)
        if (memcmp(&plan->results[r], &result, sizeof result) == 0)
            return r;
    if (source < 0 || plan->nresults == GA_MAX_RESULTS)
        return -1;
    plan->results[plan->nresults] = result;
    return plan->nresults++;
}

static bool add_output(GaAggSpec *spec, GaForm form, ga_result_function function, int source,
                       int padded_length) {
    int result = source < 0 ? -1 : add_result(&spec->plan, function, source, ga_form_kind(form));
    if (result < 0 || padded_length < 0 || spec->noutputs == GA_MAX_RESULTS)
        return false;
    spec->outputs[spec->noutputs++] = (GaOutputSpec){form, (uint8)result, (uint8)padded_length};
    return true;
}

static Expr *call_on(Oid function, Oid type, Expr *argument) {
    Oid collation = exprCollation((Node *)argument);
    return (Expr *)makeFuncExpr(function, type, list_make1(argument),
                                type == TEXTOID ? collation : InvalidOid, collation, COERCE_EXPLICIT_CALL);
}

static bool add_key(Builder *builder, Expr *key) {
    GaAggSpec *spec = builder->compiler.spec;
    GaType type = ga_type_of(key);
    int padded_length = GA_UNPADDED;
    if (type.family == GA_FAMILY_BPCHAR && type.typmod < VARHDRSZ) {
        int length = add_operand(builder, call_on(F_OCTET_LENGTH_BPCHAR, INT4OID, key), false);
        padded_length = add_result(&spec->plan, GA_RESULT_MAX, length, GA_INT);
        key = call_on(F_TEXT_BPCHAR, TEXTOID, key);
    }
    int operand = add_operand(builder, key, false);
    spec->plan.keys[spec->plan.nkeys] = (uint8)operand;
    return operand >= 0 && add_output(spec, type.form, GA_RESULT_KEY, spec->plan.nkeys++, padded_length);
}

/* CASE WHEN condition THEN value END */
static Expr *only_when(Expr *condition, Expr *value) {
    CaseWhen *arm = makeNode(CaseWhen);
    CaseExpr *choice = makeNode(CaseExpr);
    arm->expr = condition;
    arm->result = value;
    arm->location = choice->location = -1;
    choice->casetype = exprType((Node *)value);
    choice->casecollid = exprCollation((Node *)value);
    choice->args = list_make1(arm);
    choice->defresult = (Expr *)makeNullConst(choice->casetype, -1, choice->casecollid);
    return (Expr *)choice;
}

/* Something small that is NULL whenever the value is. */
static Expr *presence_of(Expr *value) {
    NullTest *test = makeNode(NullTest);
    test->arg = value;
    test->nulltesttype = IS_NOT_NULL;
    test->location = -1;
    return only_when((Expr *)test, (Expr *)makeBoolConst(true, false));
}

/* Aggregates ignore NULL, so FILTER becomes a CASE around the argument. */
static bool add_aggregate(Builder *builder, const Aggref *call, bool load_only) {
    GaAggSpec *spec = builder->compiler.spec;
    GaAggregate aggregate = ga_aggregate_of(call);
    GaForm form = ga_type(call->aggtype, -1).form;
    Expr *argument = call->args ? linitial_node(TargetEntry, call->args)->expr : NULL;
    if (!argument && !call->aggfilter)
        return add_output(spec, form, GA_RESULT_ROWS, 0, GA_UNPADDED);
    if (load_only)
        ga_find_column(&builder->compiler, argument, false, &(int){0});
    if (call->aggfilter && aggregate == GA_AGG_COUNT)
        argument = argument ? presence_of(argument) : (Expr *)makeBoolConst(true, false);
    if (call->aggfilter)
        argument = only_when(call->aggfilter, argument);

    int operand = add_operand(builder, argument, aggregate == GA_AGG_COUNT);
    static const ga_result_function functions[] = {[GA_AGG_COUNT] = GA_RESULT_COUNT,
                                                   [GA_AGG_SUM] = GA_RESULT_SUM,
                                                   [GA_AGG_AVG] = GA_RESULT_MEAN,
                                                   [GA_AGG_MIN] = GA_RESULT_MIN,
                                                   [GA_AGG_MAX] = GA_RESULT_MAX};
    bool float4_sum = aggregate == GA_AGG_SUM && form == GA_FORM_FLOAT4;
    return add_output(spec, form, float4_sum ? GA_RESULT_SUM_FLOAT4 : functions[aggregate], operand,
                      GA_UNPADDED);
}

/* Computed columns follow the ones that are sent, so they get their numbers only now. */
static void finish_row_program(Builder *builder) {
    GaCompiler *compiler = &builder->compiler;
    ga_plan *plan = &compiler->spec->plan;
    GaFeedSpec *feed = &builder->shape->feed;
    int ncolumns = feed->ncolumns = plan->ncolumns = (uint16)compiler->ncolumns;
    plan->rows.count = (uint16)compiler->nsteps;
    memcpy(plan->row_kinds + ncolumns, builder->kinds, plan->rows.stores);
    for (int s = 0; s < plan->rows.count; s++)
        if (plan->steps[s].op == GA_OP_STORE)
            plan->steps[s].index += ncolumns;
    for (int o = 0; o < plan->noperands; o++)
        if (builder->stored_as[o] >= 0)
            plan->operands[o] = (uint8)(ncolumns + builder->stored_as[o]);
    for (int c = 0; c < ncolumns; c++) {
        Expr *expr = list_nth(compiler->columns, c);
        feed->columns[c].form = compiler->presence >> c & 1 ? GA_FORM_PRESENCE : ga_type_of(expr).form;
        feed->columns[c].attnum = compiler->leaves == GA_READ_HEAP
                                      ? ((Var *)expr)->varattno
                                      : ga_position(compiler->available, expr) + 1;
    }
}

static Bitmapset *lazy_params(const PlannerInfo *root) {
    Bitmapset *params = NULL;
    ListCell *plan, *param;
    for (; root; root = root->parent_root)
        foreach (plan, root->init_plans)
            foreach (param, lfirst_node(SubPlan, plan)->setParam)
                params = bms_add_member(params, lfirst_int(param));
    return params;
}

static const char *build(PlannerInfo *root, const GaQuery *query, Builder *builder) {
    GaShape *shape = builder->shape;
    GaAggSpec *spec = &shape->spec;
    ga_plan *plan = &spec->plan;
    ListCell *cell;
    foreach (cell, query->keys)
        if (!add_key(builder, lfirst(cell)))
            return TOO_LARGE;
    foreach (cell, query->aggregates)
        if (!add_aggregate(builder, lfirst(cell), query->load_only))
            return TOO_LARGE;
    spec->load_only = query->load_only;
    finish_row_program(builder);
    builder->compiler.lazy_params = lazy_params(root);
    ga_shape_groups(root, query, &builder->compiler, shape);
    plan->nconstants = (uint16)builder->compiler.nconstants;
    shape->constants = builder->compiler.constants;
    shape->functions = builder->compiler.functions;
    return NULL;
}

const char *ga_shape_from_table(PlannerInfo *root, const GaQuery *query, const RelOptInfo *table,
                                GaShape *shape) {
    Builder builder = {.compiler = {.spec = &shape->spec, .leaves = GA_READ_HEAP, .in_where = true},
                       .shape = shape};
    ListCell *cell;

    /* A parallel plan of PostgreSQL's runs the scan's InitPlans before it starts, and so may we. */
    builder.compiler.lazy_params = table->partial_pathlist ? NULL : lazy_params(root);
    shape->filters = ga_cheapest_first(root, extract_actual_clauses(table->baserestrictinfo, false));
    foreach (cell, shape->filters)
        if (!ga_compile(&builder.compiler, lfirst(cell)) ||
            !ga_emit(&builder.compiler, GA_OP_FILTER, GA_INT, 0, 0))
            return "a condition is not supported";
    builder.compiler.in_where = false;
    return build(root, query, &builder);
}

const char *ga_shape_from_child(PlannerInfo *root, const GaQuery *query, PathTarget *input, GaShape *shape) {
    shape->input = copy_pathtarget(input);
    Builder builder = {.compiler = {.spec = &shape->spec,
                                    .leaves = GA_READ_CHILD,
                                    .available = shape->input->exprs,
                                    .lazy_params = lazy_params(root)},
                       .shape = shape};
    return build(root, query, &builder);
}
