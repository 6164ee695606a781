/* The aggregates that are offloaded, and how each is made of the results that a device has. */
#include "planner/shape.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/dependency.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/selfuncs.h"
#include "utils/syscache.h"

#include "planner/costs.h"
#include "planner/orders.h"

#define OWN_PREFIX "gpu_"

typedef enum {
    COUNT,
    SUM, /* `detail` is the ga_result_function, here and for the next three */
    EXTREME,
    BITS,
    ORDERED,
    VARIANCE, /* the flags of GaOutputSpec */
    PAIRS     /* the moments that it reads. Each has one of both arguments, which checks them for overflow. */
} Family;

enum {
    XX = 1,
    YY = 2,
    XY = 4
};

typedef struct {
    const char *name;
    Family family;
    int detail;
} Known;

static const Known known_aggregates[] = {{"count", COUNT, 0},
                                         {"sum", SUM, GA_RESULT_SUM},
                                         {"avg", SUM, GA_RESULT_MEAN},
                                         {"min", EXTREME, GA_RESULT_MIN},
                                         {"max", EXTREME, GA_RESULT_MAX},
                                         {"bool_and", EXTREME, GA_RESULT_MIN},
                                         {"every", EXTREME, GA_RESULT_MIN},
                                         {"bool_or", EXTREME, GA_RESULT_MAX},
                                         {"bit_and", BITS, GA_RESULT_BIT_NOR},
                                         {"bit_or", BITS, GA_RESULT_BIT_OR},
                                         {"bit_xor", BITS, GA_RESULT_BIT_XOR},
                                         {"percentile_cont", ORDERED, GA_RESULT_CONTINUOUS},
                                         {"median", ORDERED, GA_RESULT_CONTINUOUS},
                                         {"percentile_disc", ORDERED, GA_RESULT_DISCRETE},
                                         {"mode", ORDERED, GA_RESULT_MODE},
                                         {"top_k", ORDERED, GA_RESULT_NTH},
                                         {"var_pop", VARIANCE, 0},
                                         {"var_samp", VARIANCE, GA_OF_SAMPLE},
                                         {"variance", VARIANCE, GA_OF_SAMPLE},
                                         {"stddev_pop", VARIANCE, GA_SQUARE_ROOT},
                                         {"stddev_samp", VARIANCE, GA_OF_SAMPLE | GA_SQUARE_ROOT},
                                         {"stddev", VARIANCE, GA_OF_SAMPLE | GA_SQUARE_ROOT},
                                         {"regr_count", PAIRS, 0},
                                         {"covar_pop", PAIRS, XY},
                                         {"covar_samp", PAIRS, XY},
                                         {"regr_avgx", PAIRS, XY},
                                         {"regr_avgy", PAIRS, XY},
                                         {"regr_sxy", PAIRS, XY},
                                         {"regr_sxx", PAIRS, XX | XY},
                                         {"regr_slope", PAIRS, XX | XY},
                                         {"regr_intercept", PAIRS, XX | XY},
                                         {"regr_syy", PAIRS, YY | XY},
                                         {"corr", PAIRS, XX | YY | XY},
                                         {"regr_r2", PAIRS, XX | YY | XY}};

static const Known *identify(const Aggref *call) {
    const char *name = get_func_name(call->aggfnoid);
    if (call->aggfnoid >= FirstGenbkiObjectId) {
        if (strncmp(name, OWN_PREFIX, strlen(OWN_PREFIX)) != 0 ||
            getExtensionOfObject(ProcedureRelationId, call->aggfnoid) != get_extension_oid("gpuagg", false))
            return NULL;
        name += strlen(OWN_PREFIX);
    }
    for (const Known *known = known_aggregates; known < known_aggregates + lengthof(known_aggregates);
         known++)
        if (strcmp(name, known->name) == 0)
            return known;
    return NULL;
}

static Expr *argument_of(const Aggref *call, int number) {
    return list_nth_node(TargetEntry, call->args, number)->expr;
}

/* DISTINCT makes no difference to the least or the greatest. */
static bool needs_distinct(const Aggref *call, const Known *known) {
    return call->aggdistinct && known->family != EXTREME;
}

const char *ga_check_aggregate(const Aggref *call) {
    const Known *known = identify(call);
    if (!known || (known->family != COUNT && ga_type_of(argument_of(call, 0)).family == GA_FAMILY_NONE))
        return psprintf("the aggregate %s is not supported", format_procedure(call->aggfnoid));
    if (call->aggorder && call->aggkind == AGGKIND_NORMAL)
        return "an aggregate has ORDER BY";
    if (needs_distinct(call, known) && known->family == PAIRS)
        return "an aggregate of two arguments has DISTINCT";

    /* PostgreSQL raises its error only if it has two values to compare. */
    if ((known->family == EXTREME || known->family == ORDERED) && !call->aggorder &&
        !OidIsValid(call->inputcollid) && type_is_collatable(exprType((Node *)argument_of(call, 0))))
        return "an aggregate compares text whose collation is not determined";
    const char *reason = known->family == ORDERED ? ga_check_ordered(call, known->detail) : NULL;
    if (reason || !needs_distinct(call, known))
        return reason;
    return ga_check_key(argument_of(call, 0), linitial_node(SortGroupClause, call->aggdistinct)->eqop);
}

/* Integers that were only made floats for the call have exact products, and cost far less. */
static Expr *integer_under(Expr *expr) {
    const FuncExpr *cast = (FuncExpr *)expr;
    return IsA(expr, FuncExpr) && (cast->funcid == F_FLOAT8_INT4 || cast->funcid == F_FLOAT8_INT2)
               ? linitial(cast->args)
               : NULL;
}

/* Aggregates ignore NULL, so FILTER becomes a CASE around the argument. */
static int prepare_argument(GaJob *job, const Aggref *call, Expr *argument, bool presence_only) {
    Expr *present = (Expr *)makeBoolConst(true, false);
    const GaForm form = argument ? ga_type_of(argument).form : GA_FORM_BOOL;
    const int leaf =
        argument && !call->aggfilter ? ga_find_column(&job->compiler, argument, presence_only) : -1;
    if (leaf >= 0)
        return leaf;
    if (!argument)
        argument = present;
    else if (presence_only && (call->aggfilter || form == GA_FORM_PRESENCE || form == GA_FORM_TEXT))
        argument = ga_only_when(ga_null_test(argument, IS_NOT_NULL), present);
    return ga_column_of(&job->compiler, call->aggfilter ? ga_only_when(call->aggfilter, argument) : argument,
                        presence_only);
}

static bool device_has_extremes(GaType type) {
    return ga_family_is_ordered(type.family) && ga_form_kind(type.form) <= GA_NUMERIC;
}

bool ga_prepare_aggregate(GaJob *job, const GaQuery *query, const int *keys, const Aggref *call,
                          GaArguments *arguments) {
    const Known *known = identify(call);
    Expr *exprs[2] = {known->family == COUNT && !call->args ? NULL : argument_of(call, 0)};
    arguments->count = known->family == PAIRS ? 2 : exprs[0] || call->aggfilter;
    if (query->load_only)
        ga_find_column(&job->compiler, exprs[0], false);
    if (known->family == PAIRS) {
        exprs[1] = argument_of(call, 1);
        if (integer_under(exprs[0]) && integer_under(exprs[1]))
            for (int a = 0; a < 2; a++)
                exprs[a] = integer_under(exprs[a]);
    }
    if (known->family == COUNT && call->aggdistinct && ga_type_of(exprs[0]).family == GA_FAMILY_BPCHAR &&
        ga_type_of(exprs[0]).typmod < VARHDRSZ)
        exprs[0] = ga_unpadded(exprs[0]);
    for (int a = 0; a < arguments->count; a++)
        if ((arguments->columns[a] =
                 prepare_argument(job, call, exprs[a], known->family == COUNT && !call->aggdistinct)) < 0)
            return false;
    if (known->family == EXTREME && !device_has_extremes(ga_type_of(exprs[0])))
        ga_prepare_extreme(job, query, keys, call, known->detail, arguments);
    return true;
}

static ga_kind kind_of(const GaJob *job, int column) {
    return column < 0 ? GA_INT : job->spec.plan.row_kinds[column];
}

static int distinct_values(GaJob *job, const GaQuery *query, const Aggref *call, int column) {
    GaCompiler *compiler = &job->compiler;
    const GaColumn made = ga_derived_by(GA_OP_DISTINCT, 0, column, 0);
    if (ga_find_derived(job, made) >= 0 || job->spec.plan.nkeys == GA_MAX_KEYS)
        return ga_find_derived(job, made);
    const double pairs = estimate_num_groups(job->root, lappend(list_copy(query->keys), argument_of(call, 0)),
                                             compiler->rows, NULL, NULL);
    compiler->work += compiler->rows * GA_KEEP_STEPS;
    const ga_action action = {(float)Min(pairs, 1e15), 1, {(uint8)column}, (uint8)compiler->ncolumns, 0, 0};
    return ga_new_column(compiler, made, kind_of(job, column),
                         ga_add_action(compiler, GA_OP_DISTINCT, action), column);
}

static int result_of(GaJob *job, ga_result_function function, ga_kind kind, int column) {
    return ga_add_result(job, (ga_result){.function = function, .kind = kind}, ga_operand_of(job, column));
}

/* PostgreSQL's running sum may overflow in some orders of the rows, unless the sum of the sizes does not. */
static int bounded_sum(GaJob *job, int column, int bits) {
    const ga_result sizes = {.function = GA_RESULT_SUM, .kind = GA_INT, .mode = (uint8)bits};
    if (ga_add_result(job, sizes, ga_operand_of(job, ga_derive(job, GA_OP_ABS, 64, column, 0, GA_INT))) < 0)
        return -1;
    return result_of(job, GA_RESULT_SUM, GA_INT, column);
}

static bool add_sum(GaJob *job, GaAggSpec *spec, ga_result_function function, int column, GaType type,
                    GaOutputSpec *output) {
    if (type.family == GA_FAMILY_MONEY)
        return ga_add_argument(spec, bounded_sum(job, column, 64));
    if (function == GA_RESULT_SUM && type.form == GA_FORM_FLOAT4)
        function = GA_RESULT_SUM_FLOAT4;
    if (type.family != GA_FAMILY_INTERVAL)
        return ga_add_argument(spec, result_of(job, function, ga_form_kind(type.form), column));
    output->finish = GA_FINISH_INTERVAL;
    for (int part = 0; part < GA_PARTS; part++)
        if (!ga_add_argument(spec,
                             bounded_sum(job, ga_derive(job, GA_OP_INTERVAL_PART, part, column, 0, GA_INT),
                                         part == GA_PART_TIME ? 64 : 32)))
            return false;
    return function == GA_RESULT_SUM ||
           ga_add_argument(spec, result_of(job, GA_RESULT_COUNT, GA_INT, column));
}

/* The AND of some values is the NOR of their complements, and a complement is -1 less the value. */
static bool add_bits(GaJob *job, GaAggSpec *spec, ga_result_function function, int column) {
    if (function == GA_RESULT_BIT_NOR) {
        Expr *ones =
            (Expr *)makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(-1), false, true);
        const GaCompiler before = ga_begin_statement(&job->compiler);
        const bool compiled = ga_compile(&job->compiler, ones) && ga_emit_load(&job->compiler, column) &&
                              ga_emit(&job->compiler, GA_OP_SUBTRACT, GA_INT, 64, 0);
        column = ga_store(&job->compiler, &before, compiled, (GaColumn){0}, GA_INT);
    }
    return ga_add_argument(spec, result_of(job, function, GA_INT, column));
}

static int comoment(GaJob *job, int x, int y) {
    const bool floats = kind_of(job, x) == GA_FLOAT;
    const int others[] = {ga_operand_of(job, y),
                          ga_operand_of(job, floats ? ga_derive(job, GA_OP_PRODUCT, 0, x, y, GA_FLOAT)
                                                    : ga_derive(job, GA_OP_MULTIPLY, 64, x, y, GA_INT)),
                          floats ? ga_operand_of(job, ga_derive(job, GA_OP_PRODUCT, 1, x, y, GA_FLOAT))
                                 : GA_NONE};
    if (others[0] < 0 || others[1] < 0 || others[2] < 0)
        return -1;
    return ga_add_result(job,
                         (ga_result){GA_RESULT_COMOMENT, 0, GA_FLOAT, 0, {others[0], others[1], others[2]}},
                         ga_operand_of(job, x));
}

static bool add_moments_of(GaJob *job, GaAggSpec *spec, int column, bool squares) {
    const ga_kind kind = kind_of(job, column) == GA_FLOAT ? GA_FLOAT : GA_NUMERIC;
    return ga_add_argument(spec, result_of(job, GA_RESULT_SUM, kind, column)) &&
           ga_add_argument(spec, squares ? comoment(job, column, column) : GA_NONE);
}

static void use_final_function(GaOutputSpec *output, const Aggref *call) {
    output->finish = GA_FINISH_MOMENTS;
    output->oid = GetSysCacheOid1(AGGFNOID, Anum_pg_aggregate_aggfinalfn, ObjectIdGetDatum(call->aggfnoid));
}

static bool add_variance(GaJob *job, GaAggSpec *spec, const Aggref *call, int column, GaOutputSpec *output) {
    if (kind_of(job, column) == GA_INT)
        column = ga_derive(job, GA_OP_TO_NUMERIC, 0, column, 0, GA_NUMERIC);
    if (!ga_add_argument(spec, result_of(job, GA_RESULT_COUNT, GA_INT, column)))
        return false;
    if (kind_of(job, column) == GA_FLOAT) {
        use_final_function(output, call);
        return add_moments_of(job, spec, column, true);
    }
    output->finish = GA_FINISH_VARIANCE;
    const int squares = ga_derive(job, GA_OP_MULTIPLY, 0, column, column, GA_NUMERIC);
    return ga_add_argument(spec, result_of(job, GA_RESULT_SUM, GA_NUMERIC, column)) &&
           ga_add_argument(spec, result_of(job, GA_RESULT_SUM, GA_NUMERIC, squares));
}

/* The arguments are y and then x, and a row counts only if it has both. */
static bool add_pairs(GaJob *job, GaAggSpec *spec, const Aggref *call, int moments, const int *columns,
                      GaOutputSpec *output) {
    const ga_kind kind = kind_of(job, columns[0]);
    const int x = ga_derive(job, GA_OP_UNLESS_NULL, 0, columns[1], columns[0], kind);
    if (!ga_add_argument(spec, result_of(job, GA_RESULT_COUNT, GA_INT, x)))
        return false;
    if (moments == 0)
        return true;
    const int y = ga_derive(job, GA_OP_UNLESS_NULL, 0, columns[0], columns[1], kind);
    use_final_function(output, call);
    return add_moments_of(job, spec, x, moments & XX) && add_moments_of(job, spec, y, moments & YY) &&
           ga_add_argument(spec, comoment(job, x, y));
}

bool ga_add_aggregate(GaJob *job, GaAggSpec *spec, const GaQuery *query, const Aggref *call,
                      GaArguments arguments) {
    const Known *known = identify(call);
    const GaType type = ga_type(call->aggtype, -1);
    GaOutputSpec output = {.form = type.form};
    int column = arguments.columns[0];
    if (needs_distinct(call, known) && (column = distinct_values(job, query, call, column)) < 0)
        return false;
    arguments.columns[0] = column;
    bool added;
    switch (known->family) {
    case COUNT:
        added = ga_add_argument(spec, arguments.count
                                          ? result_of(job, GA_RESULT_COUNT, GA_INT, column)
                                          : ga_add_result(job, (ga_result){.function = GA_RESULT_ROWS}, 0));
        break;
    case SUM:
        added = add_sum(job, spec, known->detail, column, type, &output);
        break;
    case BITS:
        added = add_bits(job, spec, known->detail, column);
        break;
    case VARIANCE:
        output.flags = (uint8)known->detail;
        added = add_variance(job, spec, call, column, &output);
        break;
    case PAIRS:
        added = add_pairs(job, spec, call, known->detail, arguments.columns, &output);
        break;
    default:
        if (known->family == EXTREME && device_has_extremes(type))
            added = ga_add_argument(spec, result_of(job, known->detail, kind_of(job, column), column));
        else
            added = ga_add_ordered(job, spec, call, known->detail, arguments, &output);
    }
    return added && ga_add_output(spec, output);
}
