/* Sums and scalar operators, against slower and plainer arithmetic. */
#include "core/scalar.h"
#include "core/state.h"
#include "unit.h"

#define TRIALS 20000

static void add_float(uint64_t *sum, int unit_exponent, double value) {
    int64_t digits[3];
    if (value == 0)
        return;
    int place = ga_float_digits(ga_as_bits(value), unit_exponent, digits);
    for (int d = 0; d < 3; d++)
        sum[place + d] += (uint64_t)digits[d];
}

/* The terms are multiples of one power of two, so a 128-bit integer holds their true sum. */
static bool float_sums_are_rounded_once(void) {
    for (int trial = 0; trial < TRIALS; trial++) {
        uint64_t sum[8] = {0};
        ga_i128 exact = 0;
        int exponent = (int)(draw() % 1800) - 1000;
        for (uint64_t terms = draw() % 9; terms > 0; terms--) {
            int64_t mantissa = draw_integer(53);
            int shift = (int)(draw() % 60);
            exact += (ga_i128)mantissa * ((ga_i128)1 << shift);
            add_float(sum, exponent, ldexp((double)mantissa, exponent + shift));
        }
        EXPECT(ga_sum_to_float(sum, 6, exponent, 64) == ldexp((double)exact, exponent));
        EXPECT(ga_sum_to_float(sum, 6, 0, 32) == (float)exact);
    }
    return true;
}

static bool float_sums_survive_cancellation(void) {
    uint64_t sum[70] = {0};
    const double terms[] = {1e300, 5e-324, -1e300, 1, 5e-324, -1};
    for (size_t i = 0; i < sizeof terms / sizeof *terms; i++)
        add_float(sum, -1074, terms[i]);
    EXPECT(ga_sum_to_float(sum, 68, -1074, 64) == 1e-323);
    return true;
}

/* A group can take 2^31 rows, far more than any test can send, before its digits must be carried. */
static bool full_digits_are_carried(void) {
    for (int trial = 0; trial < TRIALS; trial++) {
        ga_cells old = {.kind = GA_NUMERIC, .plain = true, .digits = 2, .sum = 1}, wider = old;
        wider.digits = 4;
        wider.scale = (uint8_t)(draw() % 8);
        uint64_t from[3] = {1, (uint64_t)draw_integer(64), (uint64_t)draw_integer(63)}, to[5] = {0};
        ga_i128 exact = (ga_i128)(int64_t)from[2] * (GA_DIGIT_MASK + 1) + (int64_t)from[1];
        ga_move_cells(&old, from, &wider, to);
        EXPECT(to[1] >> 32 == 0 && to[2] >> 32 == 0 && to[3] >> 32 == 0);
        EXPECT(ga_digits(ga_sum_to_numeric(to + 1, 4, wider.scale)) == exact * ga_power_of_ten(wider.scale));
    }
    return true;
}

static bool numerics_agree_across_scales(void) {
    for (int trial = 0; trial < TRIALS; trial++) {
        ga_value a = ga_make_value(draw_integer(64), (int)(draw() % 18));
        ga_value b = ga_make_value(draw_integer(64), (int)(draw() % 18));
        int scale = GA_MAX(a.tag, b.tag);
        ga_i128 x = a.low * ga_power_of_ten(scale - a.tag), y = b.low * ga_power_of_ten(scale - b.tag);
        ga_value sum = ga_numeric_add(a, b);
        EXPECT(sum.tag == scale && ga_digits(sum) == x + y);
        EXPECT(ga_numeric_compare(a, b) == ga_compare(x, y));
        EXPECT(ga_digits(ga_numeric_round(ga_numeric_widen(a, scale), a.tag)) == a.low);
    }
    return true;
}

static bool wide_numerics_are_refused(void) {
    ga_value large = ga_make_value(ga_power_of_ten(37), 0), small = ga_make_value(1, GA_MAX_SCALE);
    EXPECT(ga_numeric_add(large, small).tag == GA_TAG_TOO_WIDE);
    EXPECT(ga_numeric_multiply(large, large).tag == GA_TAG_TOO_WIDE);
    EXPECT(ga_numeric_multiply(small, small).tag == GA_TAG_TOO_WIDE);
    EXPECT(ga_numeric_compare(large, small) > 0 && ga_numeric_compare(ga_numeric_negate(large), small) < 0);
    return true;
}

static bool integers_overflow_where_their_type_does(void) {
    for (int trial = 0; trial < TRIALS; trial++) {
        int32_t a = (int32_t)draw_integer(32), b = (int32_t)draw_integer(32), narrow;
        int64_t c = draw_integer(64), d = draw_integer(64), wide;
        EXPECT((ga_int_arithmetic(GA_OP_ADD, 32, a, b).tag != 0) == __builtin_add_overflow(a, b, &narrow));
        EXPECT((ga_int_arithmetic(GA_OP_MULTIPLY, 32, a, b).tag != 0) ==
               __builtin_mul_overflow(a, b, &narrow));
        EXPECT((ga_int_arithmetic(GA_OP_MULTIPLY, 64, c, d).tag != 0) == __builtin_mul_overflow(c, d, &wide));
    }
    EXPECT(ga_int_arithmetic(GA_OP_DIVIDE, 64, INT64_MIN, -1).tag == GA_TAG_ERROR);
    EXPECT(ga_int_arithmetic(GA_OP_MODULO, 64, INT64_MIN, -1).tag == 0);
    return true;
}

void test_arithmetic(void) {
    RUN(float_sums_are_rounded_once);
    RUN(float_sums_survive_cancellation);
    RUN(full_digits_are_carried);
    RUN(numerics_agree_across_scales);
    RUN(wide_numerics_are_refused);
    RUN(integers_overflow_where_their_type_does);
}
