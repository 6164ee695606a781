/* Exact decimal arithmetic with PostgreSQL's display scales. Arguments are never NULL or errors. */
#ifndef GA_NUMERIC_H
#define GA_NUMERIC_H

#include "core/value.h"

/* exponent is at most 38. */
GA_INLINE ga_i128 ga_power_of_ten(int exponent) {
    ga_i128 power = 1;
    for (; exponent >= 4; exponent -= 4)
        power *= 10000;
    return power * (exponent & 2 ? 100 : 1) * (exponent & 1 ? 10 : 1);
}

/* log2(10), rounded up, in 1024ths. */
#define GA_DIGIT_BITS 3402

GA_INLINE ga_value ga_numeric_checked(ga_i128 digits, int scale) {
    return ga_make_value(digits, ga_magnitude_bits(digits) > GA_NUMERIC_BITS ? GA_TAG_TOO_WIDE : scale);
}

/* Appends zeros to a finite value until it has the given scale. */
GA_INLINE ga_value ga_numeric_widen(ga_value a, int scale) {
    ga_i128 digits = ga_digits(a);
    int zeros = scale - a.tag;
    if (zeros == 0 || digits == 0)
        return ga_make_value(digits, scale);
    if (ga_magnitude_bits(digits) * 1024 + zeros * GA_DIGIT_BITS > GA_NUMERIC_BITS * 1024)
        return ga_make_value(0, GA_TAG_TOO_WIDE);
    return ga_make_value(digits * ga_power_of_ten(zeros), scale);
}

/* Rounds half away from zero, or widens, to the given scale. */
GA_OUTLINE ga_value ga_numeric_round(ga_value a, int scale) {
    if (a.tag > GA_MAX_SCALE)
        return a;
    if (a.tag <= scale)
        return ga_numeric_widen(a, scale);
    if (a.tag - scale > 38)
        return ga_make_value(0, scale);
    ga_i128 unit = ga_power_of_ten(a.tag - scale), digits = ga_digits(a);
    return ga_make_value((digits + (digits < 0 ? -unit : unit) / 2) / unit, scale);
}

GA_INLINE int ga_numeric_sign(ga_value a) {
    if (a.tag > GA_MAX_SCALE)
        return a.tag == GA_TAG_NEG_INF ? -1 : 1;
    return a.high < 0 ? -1 : (a.high | a.low) != 0;
}

GA_INLINE ga_value ga_numeric_negate(ga_value a) {
    if (a.tag == GA_TAG_NEG_INF || a.tag == GA_TAG_POS_INF)
        return ga_make_value(0, GA_TAG_NEG_INF + GA_TAG_POS_INF - a.tag);
    return ga_make_value(-ga_digits(a), a.tag);
}

GA_INLINE bool ga_is_narrow(ga_value a) {
    return a.high == a.low >> 63;
}

GA_OUTLINE ga_value ga_numeric_add_any(ga_value a, ga_value b) {
    int scale = GA_MAX(a.tag, b.tag);
    if (scale > GA_MAX_SCALE)
        return ga_make_value(0,
                             GA_MIN(a.tag, b.tag) == GA_TAG_NEG_INF && a.tag != b.tag ? GA_TAG_NAN : scale);
    a = ga_numeric_widen(a, scale);
    b = ga_numeric_widen(b, scale);
    if (a.tag != scale || b.tag != scale)
        return ga_make_value(0, GA_TAG_TOO_WIDE);
    return ga_numeric_checked(ga_digits(a) + ga_digits(b), scale);
}

GA_INLINE ga_value ga_numeric_add(ga_value a, ga_value b) {
    int scale = GA_MAX(a.tag, b.tag), zeros = scale - GA_MIN(a.tag, b.tag);
    if (scale > GA_MAX_SCALE || zeros > 9 || !ga_is_narrow(a) || !ga_is_narrow(b))
        return ga_numeric_add_any(a, b);
    int64_t unit = (int64_t)(zeros & 8 ? 100000000 : 1) * (zeros & 4 ? 10000 : 1) * (zeros & 2 ? 100 : 1) *
                   (zeros & 1 ? 10 : 1);
    return ga_make_value(a.tag < scale ? (ga_i128)a.low * unit + b.low : (ga_i128)b.low * unit + a.low,
                         scale);
}

GA_OUTLINE ga_value ga_numeric_multiply_any(ga_value a, ga_value b) {
    if (a.tag > GA_MAX_SCALE || b.tag > GA_MAX_SCALE) {
        int sign = a.tag == GA_TAG_NAN || b.tag == GA_TAG_NAN ? 0 : ga_numeric_sign(a) * ga_numeric_sign(b);
        return ga_make_value(0, sign == 0 ? GA_TAG_NAN : sign < 0 ? GA_TAG_NEG_INF : GA_TAG_POS_INF);
    }
    if (a.tag + b.tag > GA_MAX_SCALE ||
        ga_magnitude_bits(ga_digits(a)) + ga_magnitude_bits(ga_digits(b)) > GA_NUMERIC_BITS)
        return ga_make_value(0, GA_TAG_TOO_WIDE);
    return ga_make_value(ga_digits(a) * ga_digits(b), a.tag + b.tag);
}

GA_INLINE ga_value ga_numeric_multiply(ga_value a, ga_value b) {
    if (a.tag + b.tag > GA_MAX_SCALE || !ga_is_narrow(a) || !ga_is_narrow(b) || a.low == INT64_MIN)
        return ga_numeric_multiply_any(a, b);
    return ga_make_value((ga_i128)a.low * b.low, a.tag + b.tag);
}

/* Neither is negative. A GPU divides in software, and takes far longer over wider words. */
GA_INLINE ga_i128 ga_quotient(ga_i128 a, ga_i128 b) {
    if (b == 1)
        return a;
    if ((a | b) >> 32 == 0)
        return (uint32_t)a / (uint32_t)b;
    return ga_high(a | b) ? a / b : (ga_i128)((uint64_t)a / (uint64_t)b);
}

/* The power of 10000 of a number's first base-10000 digit, and that digit. Both are 0 for zero. */
GA_INLINE int ga_numeric_weight(ga_i128 size, int scale, int *first_digit) {
    int decimals = ga_magnitude_bits(size) * 1233 >> 12;
    decimals += size >= ga_power_of_ten(decimals);
    int weight = size ? (decimals - 1 - scale) >> 2 : 0, place = size ? 4 * weight + scale : 0;
    *first_digit =
        (int)(place < 0 ? size * ga_power_of_ten(-place) : ga_quotient(size, ga_power_of_ten(place)));
    return weight;
}

/* PostgreSQL gives a quotient at least 16 significant digits, judging its size by the operands' first digits.
 */
GA_OUTLINE ga_value ga_numeric_mean(ga_value sum, uint64_t count) {
    if (sum.tag > GA_MAX_SCALE)
        return sum;
    int sum_digit, count_digit, sign = sum.high < 0 ? -1 : 1;
    int weight = ga_numeric_weight(sign * ga_digits(sum), sum.tag, &sum_digit) -
                 ga_numeric_weight(count, 0, &count_digit);
    int scale = GA_MAX(16 - 4 * (weight - (sum_digit <= count_digit)), (int)sum.tag);
    sum = scale > GA_MAX_SCALE ? ga_make_value(0, GA_TAG_TOO_WIDE) : ga_numeric_widen(sum, scale);
    return ga_make_value(sign * ga_quotient(sign * ga_digits(sum) + count / 2, count), sum.tag);
}

GA_INLINE int ga_compare(ga_i128 a, ga_i128 b) {
    return (a > b) - (a < b);
}

GA_OUTLINE int ga_numeric_compare_any(ga_value a, ga_value b) {
    if (a.tag > GA_MAX_SCALE || b.tag > GA_MAX_SCALE)
        return ga_compare(a.tag == GA_TAG_NEG_INF ? -1 : a.tag, b.tag == GA_TAG_NEG_INF ? -1 : b.tag);
    int scale = GA_MAX(a.tag, b.tag), sign = a.tag < scale ? 1 : -1;
    ga_i128 coarse = ga_digits(sign > 0 ? a : b), fine = ga_digits(sign > 0 ? b : a);
    /* Once the coarser value outgrows every possible numeric, further zeros cannot change the outcome. */
    for (int zeros = scale - GA_MIN(a.tag, b.tag); zeros > 0; zeros--) {
        if ((coarse < 0 ? -coarse : coarse) > ((ga_i128)1 << GA_NUMERIC_BITS) / 10)
            return coarse < 0 ? -sign : sign;
        coarse *= 10;
    }
    return sign * ga_compare(coarse, fine);
}

GA_INLINE int ga_numeric_compare(ga_value a, ga_value b) {
    return a.tag == b.tag && a.tag <= GA_MAX_SCALE ? ga_compare(ga_digits(a), ga_digits(b))
                                                   : ga_numeric_compare_any(a, b);
}

/* Correctly rounded for up to 15 digits and a scale up to 22; otherwise within a few units in the last place.
 */
GA_INLINE double ga_numeric_to_double(ga_value a) {
    if (a.tag > GA_MAX_SCALE)
        return ga_as_double(a.tag == GA_TAG_NAN       ? GA_FLOAT_NAN
                            : a.tag == GA_TAG_POS_INF ? GA_FLOAT_INF
                                                      : GA_FLOAT_INF | INT64_MIN);
    double unit = 1;
    for (int i = 0; i < a.tag; i++)
        unit *= 10;
    return (ga_is_narrow(a) ? (double)a.low : (double)a.high * 0x1p64 + (double)(uint64_t)a.low) / unit;
}

#endif
