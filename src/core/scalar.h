/*
 * PostgreSQL's operators on single values that are neither NULL nor errors. Where PostgreSQL raises an error,
 * the result has GA_TAG_ERROR, and PostgreSQL's own plan is run to raise it.
 */
#ifndef GA_SCALAR_H
#define GA_SCALAR_H

#include "core/numeric.h"
#include "core/plan.h"

/* PostgreSQL's dates and timestamps count from 2000-01-01. The ends are exclusive. */
#define GA_FIRST_DATE (-2451545)
#define GA_END_DATE (2147483494 - 2451545)
#define GA_END_TIMESTAMP_DATE (109203528 - 2451545)
#define GA_MICROSECONDS_PER_DAY INT64_C(86400000000)
#define GA_MICROSECONDS_PER_SECOND 1000000

GA_INLINE ga_value ga_result_unless(bool failed, int64_t value) {
    return ga_make_value(value, failed ? GA_TAG_ERROR : 0);
}

GA_INLINE ga_value ga_int_checked(ga_i128 value, int bits) {
    int64_t low = (int64_t)value, sign = low >> 63;
    return ga_result_unless(ga_high(value) != sign || low >> (bits - 1) != sign, low);
}

GA_INLINE ga_value ga_int_arithmetic(int op, int bits, int64_t a, int64_t b) {
    switch (op) {
    case GA_OP_ADD:
        return ga_int_checked((ga_i128)a + b, bits);
    case GA_OP_SUBTRACT:
        return ga_int_checked((ga_i128)a - b, bits);
    case GA_OP_MULTIPLY:
        return ga_int_checked((ga_i128)a * b, bits);
    case GA_OP_DIVIDE:
        return b == 0 ? ga_result_unless(true, 0) : ga_int_checked(b == -1 ? -(ga_i128)a : a / b, bits);
    default:
        return ga_result_unless(b == 0, b == 0 || b == -1 ? 0 : a % b);
    }
}

GA_INLINE double ga_float_rounded(double x, int bits) {
    return bits == 32 ? (double)(float)x : x;
}

/* A double holds enough bits that rounding a float4 operation twice gives the float4 result. */
GA_INLINE ga_value ga_float_arithmetic(int op, int bits, double a, double b) {
    double x = op == GA_OP_ADD ? a + b : op == GA_OP_SUBTRACT ? a - b : op == GA_OP_MULTIPLY ? a * b : a / b;
    x = ga_float_rounded(x, bits);
    bool failed = isinf(x) && !isinf(a) && !isinf(b);
    if (op == GA_OP_MULTIPLY)
        failed |= x == 0 && a != 0 && b != 0;
    if (op == GA_OP_DIVIDE)
        failed |= (b == 0 && !isnan(a)) || (x == 0 && a != 0 && !isinf(b));
    return ga_result_unless(failed, ga_as_bits(x));
}

GA_INLINE ga_value ga_arithmetic(int op, int kind, int bits, ga_value a, ga_value b) {
    if (kind == GA_INT)
        return ga_int_arithmetic(op, bits, a.low, b.low);
    if (kind == GA_FLOAT)
        return ga_float_arithmetic(op, bits, ga_as_double(a.low), ga_as_double(b.low));
    if (op == GA_OP_MULTIPLY)
        return ga_numeric_multiply(a, b);
    return ga_numeric_add(a, op == GA_OP_SUBTRACT ? ga_numeric_negate(b) : b);
}

GA_INLINE ga_value ga_negate(int kind, int bits, ga_value a) {
    if (kind == GA_INT)
        return ga_int_checked(-(ga_i128)a.low, bits);
    return kind == GA_FLOAT ? ga_make_value(a.low ^ INT64_MIN, 0) : ga_numeric_negate(a);
}

GA_INLINE ga_value ga_abs(int kind, int bits, ga_value a) {
    return (kind == GA_NUMERIC ? ga_numeric_sign(a) < 0 : a.low < 0) ? ga_negate(kind, bits, a) : a;
}

/* Negative, zero or positive. */
GA_INLINE int ga_order(int kind, ga_value a, ga_value b) {
    if (kind == GA_NUMERIC)
        return ga_numeric_compare(a, b);
    if (kind == GA_UUID)
        return ga_compare(ga_digits(a), ga_digits(b));
    if (kind == GA_FLOAT) {
        a.low = ga_float_order(ga_float_canonical(a.low));
        b.low = ga_float_order(ga_float_canonical(b.low));
    }
    return (a.low > b.low) - (a.low < b.low);
}

/* In a list that is sorted by `low`. It is the first if all are above. */
GA_INLINE const ga_value *ga_last_not_above(const ga_value *list, uint32_t count, int64_t low) {
    while (count > 1) {
        uint32_t half = count / 2;
        list += list[half].low <= low ? half : 0;
        count -= half;
    }
    return list;
}

/* Integer lists are sorted. */
GA_INLINE ga_value ga_in_list(int kind, ga_value a, const ga_value *list, uint32_t count, bool has_null) {
    bool found = false;
    if (kind == GA_INT && count > 1) {
        list = ga_last_not_above(list, count, a.low);
        count = 1;
    }
    for (uint32_t i = 0; i < count; i++)
        found |= ga_order(kind, a, list[i]) == 0;
    return ga_make_value(found, !found && has_null ? GA_TAG_NULL : 0);
}

GA_INLINE ga_value ga_to_int(int kind, int bits, ga_value a) {
    if (kind == GA_FLOAT) {
        double whole = rint(ga_as_double(a.low));
        return whole >= -0x1p63 && whole < 0x1p63 ? ga_int_checked((int64_t)whole, bits)
                                                  : ga_result_unless(true, 0);
    }
    if (kind == GA_NUMERIC)
        return a.tag > GA_MAX_SCALE ? ga_result_unless(true, 0)
                                    : ga_int_checked(ga_digits(ga_numeric_round(a, 0)), bits);
    return ga_int_checked(a.low, bits);
}

GA_INLINE ga_value ga_to_float(int kind, int bits, ga_value a) {
    if (kind == GA_INT)
        return ga_make_value(ga_as_bits(bits == 32 ? (double)(float)a.low : (double)a.low), 0);
    if (kind == GA_NUMERIC)
        return ga_make_value(ga_as_bits(ga_numeric_to_double(a)), 0);
    double x = ga_as_double(a.low), rounded = ga_float_rounded(x, bits);
    return ga_result_unless((isinf(rounded) && !isinf(x)) || (rounded == 0 && x != 0), ga_as_bits(rounded));
}

GA_INLINE ga_value ga_apply_to_float(int function, double x) {
    const double result = function == GA_FLOAT_FLOOR      ? floor(x)
                          : function == GA_FLOAT_CEILING  ? ceil(x)
                          : function == GA_FLOAT_TRUNCATE ? trunc(x)
                          : function == GA_FLOAT_ROUND    ? rint(x)
                                                          : sqrt(x);
    return ga_result_unless(function == GA_FLOAT_ROOT && x < 0, ga_as_bits(result));
}

/*
 * `terms` are the two bounds and the count, whose product with the distance between them is finite. Before
 * version 16, PostgreSQL multiplies before it divides, and lets rounding carry a value past the last bucket.
 */
GA_INLINE ga_value ga_width_bucket(double x, const ga_value *terms, bool multiplies_first) {
    const double from = ga_as_double(terms[0].low), to = ga_as_double(terms[1].low);
    const double count = ga_as_double(terms[2].low);
    const bool before = from < to ? x < from : x > from, after = from < to ? x >= to : x <= to;
    const double within = multiplies_first ? floor(count * (x - from) / (to - from) + 1)
                                           : fmin(floor(count * ((x - from) / (to - from))) + 1, count);
    const double bucket = before ? 0 : after ? count + 1 : within;
    const bool failed = isnan(x) || !(bucket >= 0 && bucket <= INT32_MAX);
    return ga_result_unless(failed, failed ? 0 : (int32_t)bucket);
}

/* A cast to numeric(precision, scale), or round() if precision is 0. */
GA_INLINE ga_value ga_round_to_type(ga_value a, int precision, int scale) {
    a = ga_numeric_round(a, scale);
    if (precision == 0 || a.tag >= GA_TAG_NAN)
        return a;
    ga_i128 size = a.high < 0 ? -ga_digits(a) : ga_digits(a);
    bool fits = a.tag <= GA_MAX_SCALE && (precision > 38 || size < ga_power_of_ten(precision));
    return fits ? a : ga_result_unless(true, 0);
}

GA_INLINE bool ga_date_is_infinite(int64_t date) {
    return date == INT32_MIN || date == INT32_MAX;
}

/* A comparison accepts a date past the last timestamp and a cast does not, so PostgreSQL gets both. */
GA_INLINE ga_value ga_date_to_timestamp(int64_t date) {
    if (ga_date_is_infinite(date))
        return ga_make_value(date < 0 ? INT64_MIN : INT64_MAX, 0);
    return date >= GA_END_TIMESTAMP_DATE ? ga_result_unless(true, 0)
                                         : ga_make_value((ga_i128)date * GA_MICROSECONDS_PER_DAY, 0);
}

GA_INLINE ga_value ga_date_add(int64_t date, int64_t days) {
    if (ga_date_is_infinite(date))
        return ga_make_value(date, 0);
    return ga_result_unless(date + days < GA_FIRST_DATE || date + days >= GA_END_DATE, date + days);
}

GA_INLINE ga_value ga_date_difference(int64_t a, int64_t b) {
    return ga_result_unless(ga_date_is_infinite(a) || ga_date_is_infinite(b), (int32_t)(a - b));
}

GA_INLINE bool ga_time_is_infinite(int64_t time) {
    return time == INT64_MIN || time == INT64_MAX;
}

GA_INLINE ga_value ga_time_add(int64_t time, int64_t microseconds) {
    const ga_i128 sum = (ga_i128)time + microseconds;
    if (ga_time_is_infinite(time))
        return ga_make_value(time, 0);
    return ga_result_unless(sum < GA_FIRST_DATE * GA_MICROSECONDS_PER_DAY ||
                                sum >= GA_END_TIMESTAMP_DATE * GA_MICROSECONDS_PER_DAY,
                            (int64_t)sum);
}

/* An interval's words are as PostgreSQL stores them: the microseconds, then the days below the months. */
GA_INLINE ga_value ga_interval_field(ga_value interval, int part) {
    return ga_make_value(part == GA_PART_TIME   ? interval.low
                         : part == GA_PART_DAYS ? (int32_t)interval.high
                                                : interval.high >> 32,
                         0);
}

/* What infinity or an overflow gives depends on PostgreSQL's version. */
GA_INLINE ga_value ga_time_difference(int64_t a, int64_t b) {
    const ga_value whole = ga_int_checked((ga_i128)a - b, 64);
    const ga_value interval = {
        whole.low % GA_MICROSECONDS_PER_DAY, (uint32_t)(whole.low / GA_MICROSECONDS_PER_DAY),
        ga_time_is_infinite(a) || ga_time_is_infinite(b) ? (uint8_t)GA_TAG_ERROR : whole.tag};
    return interval;
}

/*
 * The first instant that has the same offset from UTC as this one, and lies in the same `unit` of local time.
 * A function such as date_trunc gives the same for both, so PostgreSQL need only run it once for each unit.
 *
 * A period starts at `low` and has the offset `high`. One with a tag has offsets that are only known to be
 * whole seconds, and to change on whole seconds.
 */
GA_INLINE ga_value ga_time_floor(int64_t time, int64_t unit, const ga_value *periods, uint32_t count) {
    if (ga_time_is_infinite(time) || unit <= 0)
        return ga_make_value(time, 0);
    const ga_value period = *ga_last_not_above(periods, count, time);
    unit = period.tag ? GA_MICROSECONDS_PER_SECOND : unit;
    const int64_t rest = (int64_t)((uint64_t)time + (uint64_t)period.high) % unit;
    const int64_t first = (int64_t)((uint64_t)time - (uint64_t)(rest < 0 ? rest + unit : rest));
    return ga_make_value(GA_MAX(first, period.low), 0);
}

/* The two parts add up to the exact product, unless that is so small that the second would be rounded. */
GA_INLINE ga_value ga_float_product(double a, double b, bool lost) {
    const double rounded = a * b;
    if (fabs(rounded) < 0x1p-900 && a != 0 && b != 0)
        return ga_make_value(0, GA_TAG_TOO_WIDE);
    return ga_make_value(isfinite(rounded) ? ga_as_bits((lost ? fma(a, b, -rounded) : rounded) + 0.0) : 0, 0);
}

/* The rest take any value. PostgreSQL evaluates from the left and stops as soon as it knows the answer. */

/* AND if `decisive` is false, OR if it is true. */
GA_INLINE ga_value ga_connective(bool decisive, ga_value a, ga_value b) {
    if (a.tag > GA_TAG_NULL || (a.tag == 0 && a.low == decisive))
        return a;
    return b.tag != 0 || b.low == decisive ? b : a;
}

/* LEAST and GREATEST work out all their arguments. */
GA_INLINE ga_value ga_extreme(int kind, int outcome, ga_value a, ga_value b) {
    if (a.tag > GA_TAG_NULL || b.tag == GA_TAG_NULL)
        return a;
    return a.tag == GA_TAG_NULL || b.tag > GA_TAG_NULL || outcome >> (ga_order(kind, b, a) + 1) & 1 ? b : a;
}

GA_INLINE ga_value ga_case(ga_value condition, ga_value then, ga_value otherwise) {
    if (condition.tag > GA_TAG_NULL)
        return condition;
    return condition.tag == 0 && condition.low ? then : otherwise;
}

#endif
