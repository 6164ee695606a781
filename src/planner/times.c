/* Timestamps are seldom repeated, so running a function once for each would gain nothing. These can do
 * better. */
#include "planner/compile.h"

#include "catalog/pg_type.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/datetime.h"
#include "utils/fmgroids.h"

/* A time plus an offset below this cannot overflow. */
#define LONGEST_UNIT (3653 * USECS_PER_DAY)

/* Nor can this many days in microseconds. */
#define MOST_DAYS 100000000

static const Const *known_value(const Expr *expr) {
    return IsA(expr, Const) && !((const Const *)expr)->constisnull ? (const Const *)expr : NULL;
}

static char *known_text(const Expr *expr) {
    return known_value(expr) ? TextDatumGetCString(known_value(expr)->constvalue) : NULL;
}

static Expr *int8_constant(int64 value) {
    return (Expr *)makeConst(INT8OID, -1, InvalidOid, sizeof value, Int64GetDatum(value), false, true);
}

/* For date_trunc and extract. 0 if the field is finer than any unit, or unknown. */
static int64 unit_of_field(const Expr *name, bool truncates) {
    char *field = known_text(name);
    int value;
    if (!field)
        return 0;
    field = downcase_truncate_identifier(field, (int)strlen(field), false);
    if (DecodeUnits(0, field, &value) != UNITS && DecodeSpecial(0, field, &value) != UNITS)
        return 0;
    switch (value) {
    case DTK_SECOND:
        return truncates ? USECS_PER_SEC : 0;
    case DTK_MINUTE:
        return USECS_PER_MINUTE;
    case DTK_HOUR:
        return USECS_PER_HOUR;
    case DTK_DAY:
    case DTK_DOW:
    case DTK_ISODOW:
    case DTK_DOY:
    case DTK_WEEK:
    case DTK_MONTH:
    case DTK_QUARTER:
    case DTK_YEAR:
    case DTK_ISOYEAR:
    case DTK_DECADE:
    case DTK_CENTURY:
    case DTK_MILLENNIUM:
        return USECS_PER_DAY;
    default:
        return 0;
    }
}

/* These letters make only patterns for years, quarters, months and days. */
static int64 unit_of_format(const Expr *format) {
    const char *text = known_text(format);
    return text && text[strspn(text, "YQMD-/. ")] == '\0' ? USECS_PER_DAY : 0;
}

/* Other names may be abbreviations, whose meaning is a setting. */
static bool use_zone(GaCoarseCall *coarse, Expr *name) {
    const char *text = known_text(name);
    coarse->role = GA_CONSTANT_ZONE;
    coarse->periods = name;
    return text && (strchr(text, '/') || pg_strcasecmp(text, "UTC") == 0);
}

static bool use_local_time(GaCoarseCall *coarse) {
    FuncExpr *conversion = (FuncExpr *)*coarse->time;
    if (ga_type_of(*coarse->time).family == GA_FAMILY_TIMESTAMPTZ) {
        coarse->role = GA_CONSTANT_ZONE;
        coarse->periods = (Expr *)makeNullConst(TEXTOID, -1, InvalidOid);
        return true;
    }
    if (!IsA(conversion, FuncExpr) || conversion->funcid != F_TIMEZONE_TEXT_TIMESTAMPTZ)
        return true;
    coarse->time = (Expr **)&lsecond(conversion->args);
    return use_zone(coarse, linitial(conversion->args));
}

static bool use_bins(GaCoarseCall *coarse, const Const *stride, const Const *origin) {
    const Interval *length = stride ? DatumGetIntervalP(stride->constvalue) : NULL;
    if (!length || !origin || length->month || length->day < 0 || length->day > MOST_DAYS ||
        length->time < 0 || length->time > LONGEST_UNIT)
        return false;
    coarse->unit = length->day * USECS_PER_DAY + length->time;
    if (coarse->unit == 0 || coarse->unit > LONGEST_UNIT)
        return false;
    coarse->periods = int8_constant(-(DatumGetTimestamp(origin->constvalue) % coarse->unit));
    return true;
}

bool ga_is_coarse_call(FuncExpr *call, GaCoarseCall *coarse) {
    List *arguments = call->args;
    if (!arguments)
        return false;
    *coarse = (GaCoarseCall){.time = (Expr **)&lfirst(list_nth_cell(arguments, list_length(arguments) > 1)),
                             .periods = int8_constant(0),
                             .role = GA_CONSTANT_OFFSET};
    switch (call->funcid) {
    case F_DATE_BIN_INTERVAL_TIMESTAMP_TIMESTAMP:
    case F_DATE_BIN_INTERVAL_TIMESTAMPTZ_TIMESTAMPTZ:
        return use_bins(coarse, known_value(linitial(arguments)), known_value(lthird(arguments)));
    case F_DATE_TRUNC_TEXT_TIMESTAMPTZ_TEXT:
        coarse->unit = unit_of_field(linitial(arguments), true);
        return coarse->unit && use_zone(coarse, lthird(arguments));
    case F_DATE_TRUNC_TEXT_TIMESTAMP:
    case F_DATE_TRUNC_TEXT_TIMESTAMPTZ:
        coarse->unit = unit_of_field(linitial(arguments), true);
        break;
    case F_EXTRACT_TEXT_TIMESTAMP:
    case F_EXTRACT_TEXT_TIMESTAMPTZ:
    case F_DATE_PART_TEXT_TIMESTAMP:
    case F_DATE_PART_TEXT_TIMESTAMPTZ:
        coarse->unit = unit_of_field(linitial(arguments), false);
        break;
    case F_TO_CHAR_TIMESTAMP_TEXT:
    case F_TO_CHAR_TIMESTAMPTZ_TEXT:
        coarse->time = (Expr **)&linitial(arguments);
        coarse->unit = unit_of_format(lsecond(arguments));
        break;
    case F_DATE_TIMESTAMP:
    case F_DATE_TIMESTAMPTZ:
        coarse->unit = USECS_PER_DAY;
        break;
    default:
        break;
    }
    return coarse->unit && use_local_time(coarse);
}

bool ga_compile_floor(GaCompiler *compiler, const GaCoarseCall *coarse) {
    return ga_compile(compiler, *coarse->time) && ga_compile(compiler, int8_constant(coarse->unit)) &&
           ga_emit(compiler, GA_OP_TIME_FLOOR, GA_INT, 0,
                   ga_add_constant(compiler, coarse->periods, ga_type_of(coarse->periods), coarse->role, -1));
}

static bool add_microseconds(GaCompiler *compiler, int64 microseconds) {
    return microseconds == 0 || (ga_compile(compiler, int8_constant(microseconds)) &&
                                 ga_emit(compiler, GA_OP_TIME_ADD, GA_INT, 0, 0));
}

/* Months differ in length, and so do days in a time zone. PostgreSQL checks the range after adding the days.
 */
bool ga_compile_time_arithmetic(GaCompiler *compiler, ga_op op, Expr *left, Expr *right) {
    const GaFamily family = ga_type_of(left).family, other = ga_type_of(right).family;
    if (op == GA_OP_SUBTRACT && other == family)
        return ga_compile_guarded(compiler, left) && ga_compile_guarded(compiler, right) &&
               ga_emit(compiler, GA_OP_TIME_DIFFERENCE, GA_INT, 0, 0);
    if ((op != GA_OP_ADD && op != GA_OP_SUBTRACT) || other != GA_FAMILY_INTERVAL || !known_value(right))
        return false;
    const Interval *interval = DatumGetIntervalP(known_value(right)->constvalue);
    const int sign = op == GA_OP_ADD ? 1 : -1, most_days = family == GA_FAMILY_TIMESTAMP ? MOST_DAYS : 0;
    return interval->month == 0 && interval->day >= -most_days && interval->day <= most_days &&
           interval->time != PG_INT64_MIN && ga_compile_guarded(compiler, left) &&
           add_microseconds(compiler, sign * USECS_PER_DAY * interval->day) &&
           add_microseconds(compiler, sign * interval->time);
}
