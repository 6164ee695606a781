/* The built-in operators and functions that a device has, known by their names and their arguments' types. */
#include "planner/compile.h"

#include <math.h>

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/pg_locale.h"

/* Only lists of integers are searched by halving. PostgreSQL hashes long lists, and so does better on the
 * rest. */
#define MAX_UNSORTED_LIST 128

/* Dividing such a numeric's digits by its power of ten rounds once, as PostgreSQL's cast does. */
#define EXACT_FLOAT_DIGITS 15

typedef struct {
    const char *name;
    int meaning;
} Spelling;

static const Spelling comparisons[] = {
    {"=", GA_EQUAL},   {"<>", GA_LESS | GA_GREATER},  {"<", GA_LESS}, {"<=", GA_LESS | GA_EQUAL},
    {">", GA_GREATER}, {">=", GA_GREATER | GA_EQUAL}, {NULL, 0}};

static const Spelling binary_operations[] = {{"+", GA_OP_ADD},
                                             {"-", GA_OP_SUBTRACT},
                                             {"*", GA_OP_MULTIPLY},
                                             {"/", GA_OP_DIVIDE},
                                             {"%", GA_OP_MODULO},
                                             {"mod", GA_OP_MODULO},
                                             {NULL, 0}};

static const Spelling unary_operations[] = {{"-", GA_OP_NEGATE},
                                            {"@", GA_OP_ABS},
                                            {"abs", GA_OP_ABS},
                                            {"int2", GA_OP_TO_INT},
                                            {"int4", GA_OP_TO_INT},
                                            {"int8", GA_OP_TO_INT},
                                            {"float4", GA_OP_TO_FLOAT},
                                            {"float8", GA_OP_TO_FLOAT},
                                            {"numeric", GA_OP_TO_NUMERIC},
                                            {"timestamp", GA_OP_DATE_TO_TIMESTAMP},
                                            {NULL, 0}};

static const Spelling float_functions[] = {{"floor", GA_FLOAT_FLOOR},
                                           {"ceil", GA_FLOAT_CEILING},
                                           {"ceiling", GA_FLOAT_CEILING},
                                           {"trunc", GA_FLOAT_TRUNCATE},
                                           {"round", GA_FLOAT_ROUND},
                                           {"sqrt", GA_FLOAT_ROOT},
                                           {NULL, -1}};

static int look_up(const Spelling *names, const char *name) {
    while (names->name && strcmp(names->name, name) != 0)
        names++;
    return names->meaning;
}

static bool is_builtin(Oid object) {
    return object < FirstGenbkiObjectId;
}

static bool is_number(GaType type) {
    return type.family == GA_FAMILY_INTEGER || type.family == GA_FAMILY_FLOAT ||
           type.family == GA_FAMILY_NUMERIC;
}

static int typmod_precision(int32 typmod) {
    return (typmod - VARHDRSZ) >> 16 & 0xFFFF;
}

/* A negative scale comes out above 1000. */
static int typmod_scale(int32 typmod) {
    return (typmod - VARHDRSZ) & 0x7FF;
}

static bool unary_applies(ga_op op, GaType from, GaType to) {
    switch (op) {
    case GA_OP_TO_INT:
        return is_number(from) || from.family == GA_FAMILY_BOOL;
    case GA_OP_TO_FLOAT:
        if (from.family != GA_FAMILY_NUMERIC)
            return is_number(from);
        return to.bits == 64 && from.typmod >= VARHDRSZ &&
               typmod_precision(from.typmod) <= EXACT_FLOAT_DIGITS &&
               typmod_scale(from.typmod) <= EXACT_FLOAT_DIGITS;
    case GA_OP_TO_NUMERIC:
        return from.family == GA_FAMILY_INTEGER;
    case GA_OP_DATE_TO_TIMESTAMP:
        return from.family == GA_FAMILY_DATE;
    default:
        return (op == GA_OP_NEGATE || op == GA_OP_ABS) && is_number(from);
    }
}

static bool compile_unary(GaCompiler *compiler, const char *name, Expr *argument, GaType result) {
    ga_op op = look_up(unary_operations, name);
    GaType type = ga_type_of(argument);
    const int function = type.form == GA_FORM_FLOAT8 ? look_up(float_functions, name) : -1;
    if (function >= 0)
        return ga_compile_guarded(compiler, argument) &&
               ga_emit(compiler, GA_OP_FLOAT_FUNCTION, GA_FLOAT, function, 0);
    return unary_applies(op, type, result) && ga_compile_guarded(compiler, argument) &&
           ga_emit(compiler, op, ga_form_kind(type.form), result.bits, 0);
}

static bool compile_binary(GaCompiler *compiler, const char *name, Expr *left, Expr *right, GaType result) {
    ga_op op = look_up(binary_operations, name);
    GaType a = ga_type_of(left), b = ga_type_of(right);
    int mode = result.bits;
    if (a.family == GA_FAMILY_TIMESTAMP || a.family == GA_FAMILY_TIMESTAMPTZ)
        return ga_compile_time_arithmetic(compiler, op, left, right);
    if (a.family == GA_FAMILY_DATE && b.family == GA_FAMILY_DATE && op == GA_OP_SUBTRACT) {
        op = GA_OP_DATE_DIFFERENCE;
    } else if (a.family == GA_FAMILY_DATE && b.family == GA_FAMILY_INTEGER && op) {
        mode = op == GA_OP_SUBTRACT;
        op = GA_OP_DATE_ADD;
    } else if (!op || !is_number(a) || a.family != b.family ||
               (a.family == GA_FAMILY_NUMERIC && op >= GA_OP_DIVIDE)) {
        return false;
    }
    return ga_compile_guarded(compiler, left) && ga_compile_guarded(compiler, right) &&
           ga_emit(compiler, op, ga_form_kind(a.form), mode, 0);
}

bool ga_compares_by_bytes(GaType type, Oid collation) {
    return type.form != GA_FORM_TEXT || type.family == GA_FAMILY_BYTEA ||
           (OidIsValid(collation) && get_collation_isdeterministic(collation));
}

bool ga_sorts_by_bytes(GaType type, Oid collation) {
    return type.family == GA_FAMILY_TEXT && OidIsValid(collation) && GA_SORTS_BY_BYTES(collation);
}

/* Pushes a column of text, if equality under this collation is equality of the bytes. */
static bool load_text(GaCompiler *compiler, Expr *expr, Oid collation, int *column) {
    if (compiler->leaves == GA_READ_RESULTS || (*column = ga_find_column(compiler, expr, false)) < 0)
        return false;
    const GaType type = ga_type_of(compiler->job->columns[*column].expr);
    return (type.family != GA_FAMILY_BPCHAR || type.typmod >= VARHDRSZ) &&
           ga_compares_by_bytes(type, collation) && ga_emit_load(compiler, *column);
}

static bool compile_side(GaCompiler *compiler, Expr *expr, GaType type, GaType other) {
    return ga_compile(compiler, expr) && (type.family == other.family || type.family != GA_FAMILY_DATE ||
                                          ga_emit(compiler, GA_OP_DATE_TO_TIMESTAMP, GA_INT, 0, 0));
}

static bool compile_comparison(GaCompiler *compiler, int outcomes, Expr *left, Expr *right, Oid collation) {
    if (ga_is_constant(compiler, left) && !ga_is_constant(compiler, right))
        return compile_comparison(compiler,
                                  (outcomes & GA_EQUAL) | (outcomes << 2 & GA_GREATER) | outcomes >> 2, right,
                                  left, collation);
    GaType a = ga_type_of(left), b = ga_type_of(right);
    bool equality = outcomes == GA_EQUAL || outcomes == (GA_LESS | GA_GREATER);
    bool date_and_timestamp =
        Min(a.family, b.family) == GA_FAMILY_DATE && Max(a.family, b.family) == GA_FAMILY_TIMESTAMP;
    if ((a.family != b.family && !date_and_timestamp) ||
        !(equality ? ga_family_has_equality : ga_family_is_ordered)(a.family))
        return false;
    int column;
    if (a.form == GA_FORM_TEXT)
        return ga_is_constant(compiler, right) && load_text(compiler, left, collation, &column) &&
               ga_emit(compiler, GA_OP_CONSTANT, GA_TEXT, 0,
                       ga_add_constant(compiler, right, b, GA_CONSTANT_VALUE, column)) &&
               ga_emit(compiler, GA_OP_COMPARE, GA_TEXT, outcomes, 0);
    return compile_side(compiler, left, a, b) && compile_side(compiler, right, b, a) &&
           ga_emit(compiler, GA_OP_COMPARE, ga_form_kind(a.form), outcomes, 0);
}

static bool note_function(GaCompiler *compiler, Oid function) {
    compiler->job->stood_in_for = list_append_unique_oid(compiler->job->stood_in_for, function);
    return true;
}

bool ga_compile_operator(GaCompiler *compiler, const OpExpr *call) {
    if (!is_builtin(call->opno))
        return false;
    const char *name = get_opname(call->opno);
    GaType result = ga_type(call->opresulttype, -1);
    Expr *first = linitial(call->args), *last = llast(call->args);
    int outcomes = look_up(comparisons, name);
    return (list_length(call->args) == 1 ? compile_unary(compiler, name, first, result)
            : outcomes ? compile_comparison(compiler, outcomes, first, last, call->inputcollid)
                       : compile_binary(compiler, name, first, last, result)) &&
           note_function(compiler, get_opcode(call->opno));
}

/* numeric(x, typmod) is the cast to numeric(p, s). */
static bool compile_rounding(GaCompiler *compiler, const char *name, List *arguments) {
    const Const *second = list_length(arguments) == 2 ? lsecond(arguments) : NULL;
    if (second && (!IsA(second, Const) || second->constisnull))
        return false;
    int precision = 0, scale = second ? DatumGetInt32(second->constvalue) : 0;
    if (strcmp(name, "numeric") == 0) {
        if (scale < VARHDRSZ)
            return false;
        precision = typmod_precision(scale);
        scale = typmod_scale(scale);
    }
    return scale >= 0 && scale <= GA_MAX_SCALE && ga_compile_guarded(compiler, linitial(arguments)) &&
           ga_emit(compiler, GA_OP_ROUND, GA_NUMERIC, scale, precision);
}

/* Bounds that are not constants, or that PostgreSQL refuses, are left to it. */
static bool compile_bucket(GaCompiler *compiler, List *arguments) {
    Datum terms[3];
    for (int t = 0; t < 3; t++) {
        const Const *term = list_nth(arguments, t + 1);
        if (!IsA(term, Const) || term->constisnull)
            return false;
        terms[t] = t < 2 ? term->constvalue : Float8GetDatum(DatumGetInt32(term->constvalue));
    }
    const double width = DatumGetFloat8(terms[1]) - DatumGetFloat8(terms[0]),
                 count = DatumGetFloat8(terms[2]);
    const ArrayType *array = construct_array(terms, 3, FLOAT8OID, sizeof(float8), true, TYPALIGN_DOUBLE);
    Expr *list = (Expr *)makeConst(FLOAT8ARRAYOID, -1, InvalidOid, -1, PointerGetDatum(array), false, false);
    return count > 0 && width != 0 && isfinite(count * width) &&
           ga_compile_guarded(compiler, linitial(arguments)) &&
           ga_emit(compiler, GA_OP_BUCKET, GA_FLOAT, GA_BUCKET_MULTIPLIES_FIRST,
                   ga_add_constant(compiler, list, ga_type(FLOAT8OID, -1), GA_CONSTANT_LIST, -1));
}

bool ga_compile_function(GaCompiler *compiler, const FuncExpr *call) {
    int count = list_length(call->args);
    if (call->funcid == F_WIDTH_BUCKET_FLOAT8_FLOAT8_FLOAT8_INT4)
        return compile_bucket(compiler, call->args) && note_function(compiler, call->funcid);
    if (!is_builtin(call->funcid) || count < 1 || count > 2)
        return false;
    const char *name = get_func_name(call->funcid);
    GaType result = ga_type(call->funcresulttype, -1);
    Expr *first = linitial(call->args);
    bool rounds = ga_type_of(first).family == GA_FAMILY_NUMERIC &&
                  (strcmp(name, "round") == 0 || strcmp(name, "numeric") == 0);
    return (rounds       ? compile_rounding(compiler, name, call->args)
            : count == 1 ? compile_unary(compiler, name, first, result)
                         : compile_binary(compiler, name, first, lsecond(call->args), result)) &&
           note_function(compiler, call->funcid);
}

static bool is_long_list(const Expr *list) {
    if (!IsA(list, Const) || ((const Const *)list)->constisnull)
        return false;
    ArrayType *array = DatumGetArrayTypeP(((const Const *)list)->constvalue);
    return ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array)) > MAX_UNSORTED_LIST;
}

/* = ANY and <> ALL, which are how IN and NOT IN arrive. */
bool ga_compile_list_test(GaCompiler *compiler, const ScalarArrayOpExpr *test) {
    Expr *value = linitial(test->args), *list = lsecond(test->args);
    if (!is_builtin(test->opno) || strcmp(get_opname(test->opno), test->useOr ? "=" : "<>") != 0 ||
        !ga_is_constant(compiler, list))
        return false;
    GaType type = ga_type_of(value), element = ga_type(get_base_element_type(exprType((Node *)list)), -1);
    ga_kind kind = ga_form_kind(type.form);
    int column = -1;
    return type.family == element.family && ga_family_has_equality(type.family) &&
           (kind == GA_INT || !is_long_list(list)) &&
           (kind == GA_TEXT ? load_text(compiler, value, test->inputcollid, &column)
                            : ga_compile(compiler, value)) &&
           ga_emit(compiler, GA_OP_IN, kind, 0,
                   ga_add_constant(compiler, list, element, GA_CONSTANT_LIST, column)) &&
           (test->useOr || ga_emit(compiler, GA_OP_NOT, GA_INT, 0, 0)) &&
           note_function(compiler, get_opcode(test->opno));
}
