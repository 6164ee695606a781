#include "planner/orders.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"
#include "utils/typcache.h"

#include "planner/costs.h"

/* Each element of an array is a result of its own. */
#define MAX_ELEMENTS 128

/* A comparison in the backend takes as long as this many operators. */
#define COMPARISON_OPERATORS 3

static Expr *value_of(const Aggref *call) {
    return linitial_node(TargetEntry, call->args)->expr;
}

static const TypeCacheEntry *operators_of(const Aggref *call) {
    return lookup_type_cache(ga_type_of(value_of(call)).oid, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
}

static Expr *fraction_constant(Datum value, bool null) {
    return (Expr *)makeConst(FLOAT8OID, -1, InvalidOid, sizeof(float8), value, null, true);
}

/* One expression for each percentile asked for, or NIL if they cannot be known before the scan. */
static List *fractions_of(const Aggref *call) {
    if (!call->aggdirectargs)
        return list_make1(fraction_constant(Float8GetDatum(0.5), false));
    Expr *given = linitial(call->aggdirectargs);
    if (exprType((Node *)given) == FLOAT8OID)
        return IsA(given, Const) || (IsA(given, Param) && ((Param *)given)->paramkind == PARAM_EXTERN)
                   ? list_make1(given)
                   : NIL;
    if (!IsA(given, Const) || ((Const *)given)->constisnull)
        return NIL;
    ArrayType *array = DatumGetArrayTypeP(((Const *)given)->constvalue);
    if (ARR_NDIM(array) != 1 || ARR_LBOUND(array)[0] != 1 || ARR_DIMS(array)[0] > MAX_ELEMENTS)
        return NIL;
    List *fractions = NIL;
    Datum value;
    bool null, any = false;
    for (ArrayIterator elements = array_create_iterator(array, 0, NULL);
         array_iterate(elements, &value, &null);) {
        fractions = lappend(fractions, fraction_constant(value, null));
        any |= !null;
    }

    /* The executor takes an array of nothing but NULLs to mean a group with no values. */
    return any ? fractions : NIL;
}

/* 0 unless it is a constant within the limit. */
static int k_of(const Aggref *call) {
    const Const *k = (Const *)lsecond_node(TargetEntry, call->args)->expr;
    const int value = IsA(k, Const) && !k->constisnull ? DatumGetInt32(k->constvalue) : 0;
    return value > 0 && value <= MAX_ELEMENTS ? value : 0;
}

const char *ga_check_ordered(const Aggref *call, ga_result_function function) {
    const Oid order = call->aggorder ? linitial_node(SortGroupClause, call->aggorder)->sortop : InvalidOid;
    if (call->aggorder && order != operators_of(call)->lt_opr && order != operators_of(call)->gt_opr)
        return "an aggregate sorts with an operator that is not its type's own";
    if (function == GA_RESULT_NTH && k_of(call) == 0)
        return "the k of gpu_top_k is not a constant from 1 to " CppAsString2(MAX_ELEMENTS);
    if (function >= GA_RESULT_DISCRETE && !fractions_of(call))
        return "a percentile is not a constant, or a constant list of up to " CppAsString2(MAX_ELEMENTS);
    return NULL;
}

static double count_values(const GaJob *job, const Aggref *call) {
    return ga_most_distinct(job->root, list_make1(value_of(call)), job->compiler.rows);
}

static Cost ranking_cost(const GaJob *job, const Aggref *call, double distinct) {
    return distinct * (ga_question_cost(job->root, list_make1(value_of(call))) +
                       log2(distinct) * COMPARISON_OPERATORS * cpu_operator_cost);
}

static bool is_extreme_of_bytes(const Aggref *call, ga_result_function function) {
    const GaType type = ga_type_of(value_of(call));
    return (function == GA_RESULT_MIN || function == GA_RESULT_MAX) &&
           (type.family == GA_FAMILY_BYTEA || ga_sorts_by_bytes(type, call->inputcollid));
}

/* A text key goes as its code. The backend needs only to tell keys apart. */
static int sift(GaJob *job, const GaQuery *query, const int *keys, const Aggref *call, Oid order,
                int column) {
    ga_plan *plan = &job->spec.plan;
    Expr *value = value_of(call);
    GaFunctionSpec function = {.ninputs = 1,
                               .inputs = {ga_type_of(value).form},
                               .form = GA_FORM_BOOL,
                               .sifts = true,
                               .sort_operator = order,
                               .collation = call->inputcollid};
    int columns[GA_MAX_INPUTS] = {column};
    ListCell *cell;
    foreach (cell, query->keys) {
        const int key = keys[foreach_current_index(cell)];
        const bool text = plan->row_kinds[key] == GA_TEXT;
        columns[function.ninputs] = text ? ga_derive(job, GA_OP_TO_INT, 64, key, 0, GA_INT) : key;
        function.inputs[function.ninputs++] = text ? GA_FORM_INT8 : ga_type_of(lfirst(cell)).form;
    }
    const int firsts =
        ga_ask_about(&job->compiler, function, columns, lappend(list_copy(query->keys), value),
                     make_opclause(order, BOOLOID, false, value, value, InvalidOid, InvalidOid));
    const int sifted = ga_derive(job, GA_OP_UNLESS_NULL, 0, column, firsts, plan->row_kinds[column]);
    if (sifted >= 0 && plan->row_kinds[column] == GA_TEXT)
        plan->origins[sifted].from = (uint8)column;
    return sifted;
}

/*
 * Of n values in random order, about ln n come before all the earlier ones. Ranks can be remembered, so they
 * are preferred unless they take longer than PostgreSQL's pass over the rows.
 */
void ga_prepare_extreme(GaJob *job, const GaQuery *query, const int *keys, const Aggref *call,
                        ga_result_function function, GaArguments *arguments) {
    const GaCompiler before = job->compiler;
    if (is_extreme_of_bytes(call, function) || list_length(query->keys) >= GA_MAX_INPUTS)
        return;
    const double values = count_values(job, call), processes = ga_processes_for(job->rel);
    const Cost ranking = ranking_cost(job, call, values);
    if (ranking < GA_STARTUP_COST + before.rows * cpu_tuple_cost / processes)
        return;
    const double runs = processes * estimate_num_groups(job->root, query->keys, before.rows, NULL, NULL);
    const double left = Min(runs * (1 + log1p(values / runs)), values);
    const int sifted =
        sift(job, query, keys, call,
             function == GA_RESULT_MIN ? operators_of(call)->lt_opr : operators_of(call)->gt_opr,
             arguments->columns[0]);
    if (sifted >= 0 && job->compiler.map_cost - before.map_cost + ranking_cost(job, call, left) < ranking / 2)
        *arguments = (GaArguments){1, {sifted}, left};
    else
        job->compiler = before;
}

static int find_order(GaJob *job, const Aggref *call, GaArguments arguments, bool descending, bool by_bytes) {
    const int column = arguments.columns[0];
    ga_plan *plan = &job->spec.plan;
    const GaType type = ga_type_of(value_of(call));
    const Oid collation = call->aggorder ? exprCollation((Node *)value_of(call)) : call->inputcollid;
    for (int o = 0; o < plan->norders; o++) {
        const ga_order_spec order = plan->orders[o];
        if (order.column == column && order.descending == descending &&
            ga_order_is_of_bytes(plan, o) == by_bytes &&
            (order.ranking == GA_NONE || job->functions[order.ranking].collation == collation))
            return o;
    }
    int ranking = GA_NONE;
    if (!by_bytes && (!ga_family_is_ordered(type.family) || ga_kind_is_wide(ga_form_kind(type.form))))
        ranking = ga_add_function(
            &job->compiler,
            (GaFunctionSpec){1, {type.form}, GA_FORM_INT4, false, operators_of(call)->lt_opr, collation},
            (Expr *)makeBoolConst(false, true));
    if (ranking < 0 || plan->norders == GA_MAX_ORDERS)
        return -1;
    if (ranking != GA_NONE)
        job->compiler.rank_cost +=
            ranking_cost(job, call, arguments.sifted ? arguments.sifted : count_values(job, call));
    job->compiler.work += job->compiler.rows * (by_bytes ? GA_COMPARE_TEXT_STEPS : GA_SORT_STEPS);
    plan->orders[plan->norders] = (ga_order_spec){(uint8)column, descending, (uint8)ranking};
    return plan->norders++;
}

static bool add_percentile(GaJob *job, GaAggSpec *spec, ga_result result, int order, Expr *fraction) {
    const int constant =
        ga_add_constant(&job->compiler, fraction, ga_type_of(fraction), GA_CONSTANT_VALUE, -1);
    result.others[0] = (uint8)constant;
    if (constant < 0 || result.function == GA_RESULT_DISCRETE || result.kind == GA_FLOAT)
        return constant >= 0 && ga_add_argument(spec, ga_add_result(job, result, order));
    for (result.mode = GA_LOWER_VALUE; result.mode <= GA_UPPER_SHARE; result.mode++) {
        result.kind = result.mode == GA_UPPER_SHARE ? GA_FLOAT : result.kind;
        if (!ga_add_argument(spec, ga_add_result(job, result, order)))
            return false;
    }
    return true;
}

bool ga_add_ordered(GaJob *job, GaAggSpec *spec, const Aggref *call, ga_result_function function,
                    GaArguments arguments, GaOutputSpec *output) {
    const bool descending =
        call->aggorder ? linitial_node(SortGroupClause, call->aggorder)->sortop == operators_of(call)->gt_opr
                       : function == GA_RESULT_NTH;
    const int order = find_order(job, call, arguments, descending, is_extreme_of_bytes(call, function));
    ga_result result = {.function = function, .kind = job->spec.plan.row_kinds[arguments.columns[0]]};
    output->form = ga_type_of(value_of(call)).form;
    output->oid = get_element_type(call->aggtype);
    if (function == GA_RESULT_NTH) {
        output->nelements = (uint8)k_of(call);
        output->flags = GA_ENDS_AT_NULL;
        for (; result.mode < output->nelements; result.mode++)
            if (!ga_add_argument(spec, ga_add_result(job, result, order)))
                return false;
        return true;
    }
    if (function < GA_RESULT_DISCRETE) {
        result.function = function == GA_RESULT_MIN   ? GA_RESULT_NTH
                          : function == GA_RESULT_MAX ? GA_RESULT_LAST
                                                      : function;
        return ga_add_argument(spec, ga_add_result(job, result, order));
    }
    List *fractions = fractions_of(call);
    ListCell *cell;
    output->nelements = OidIsValid(output->oid) ? (uint8)list_length(fractions) : 0;
    if (function == GA_RESULT_CONTINUOUS && result.kind != GA_FLOAT)
        output->finish = GA_FINISH_BETWEEN;
    foreach (cell, fractions)
        if (!add_percentile(job, spec, result, order, lfirst(cell)))
            return false;
    return true;
}
