/* Sums and scalar operators, against slower and plainer arithmetic. */
#include "core/moment.h"
#include "core/scalar.h"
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

/* The comoment of pairs whose sums have these units and words: x, y, their product, and what that lost. */
static ga_value comoment(const double (*pairs)[2], int count, const int exponents[4], uint8_t digits) {
    ga_layout layout = {0};
    uint64_t state[1 + 4 * GA_MOMENT_DIGITS] = {(uint64_t)count};
    for (int c = 0; c < 4; c++) {
        layout.cells[c] = (ga_cells){.kind = GA_FLOAT,
                                     .digits = digits,
                                     .exponent = (int16_t)exponents[c],
                                     .sum = (uint16_t)(1 + c * GA_MOMENT_DIGITS)};
        for (int r = 0; r < count; r++)
            add_float(state + layout.cells[c].sum, exponents[c],
                      c < 2 ? pairs[r][c]
                            : ga_as_double(ga_float_product(pairs[r][0], pairs[r][1], c == 3).low));
    }
    return ga_final_comoment(&layout, state, (ga_result){.source = 0, .others = {1, 2, 3}});
}

/* Moving all the values by the same amount changes nothing, so the small offsets give the true answer. */
static bool comoments_survive_cancellation(void) {
    for (int trial = 0; trial < TRIALS; trial++) {
        const int count = 1 + (int)(draw() % 9),
                  units[] = {(int)(draw() % 600) - 300, (int)(draw() % 600) - 300};
        const int64_t centres[] = {draw_integer(52), draw_integer(52)};
        int64_t sums[2] = {0}, products = 0;
        double pairs[9][2];
        for (int r = 0; r < count; r++) {
            const int64_t offsets[] = {draw_integer(20), draw_integer(20)};
            for (int c = 0; c < 2; c++) {
                pairs[r][c] = ldexp((double)(centres[c] + offsets[c]), units[c]);
                sums[c] += offsets[c];
            }
            products += offsets[0] * offsets[1];
        }
        const int unit = units[0] + units[1];
        const int exponents[] = {units[0] - (int)(draw() % 70), units[1] - (int)(draw() % 70),
                                 unit - (int)(draw() % 70), unit - (int)(draw() % 70)};
        const ga_value got = comoment(pairs, count, exponents, 6);
        EXPECT(got.tag == 0);
        EXPECT(ga_as_double(got.low) == ldexp((double)(count * products - sums[0] * sums[1]), unit) / count);
    }
    return true;
}

static bool comoments_with_too_many_digits_are_refused(void) {
    const double pairs[][2] = {{1, 2}, {3, 8}};
    EXPECT(ga_as_double(comoment(pairs, 2, (int[4]){0}, 30).low) == 6);
    EXPECT(comoment(pairs, 2, (int[4]){0}, 31).tag == GA_TAG_TOO_WIDE);
    EXPECT(comoment(pairs, 2, (int[4]){0, 0, 0, -200}, 30).tag == GA_TAG_TOO_WIDE);
    return true;
}

static bool times_are_floored_within_their_period(void) {
    const ga_value periods[] = {{-1000, 7, 0}, {-95, -31, 0}, {4, 0, 0}, {5, 250, 0}, {333, -1, 0}};
    for (int64_t unit = 1; unit < 130; unit += 3) {
        const ga_value *period = periods;
        for (int64_t time = period->low, first = time; time < 1000; time++) {
            period += period + 1 < periods + COUNT_OF(periods) && time == period[1].low;
            if (time == period->low || (time + period->high) % unit == 0)
                first = time;
            EXPECT(ga_time_floor(time, unit, periods, COUNT_OF(periods)).low == first);
        }
    }
    return true;
}

static bool times_with_no_known_offset_are_floored_to_seconds(void) {
    const ga_value unknown = {GA_FIRST_DATE * GA_MICROSECONDS_PER_DAY, 0, 1};
    EXPECT(ga_time_floor(-2500000, GA_MICROSECONDS_PER_DAY, &unknown, 1).low == -3000000);
    EXPECT(ga_time_floor(2500000, GA_MICROSECONDS_PER_DAY, &unknown, 1).low == 2000000);
    EXPECT(ga_time_floor(INT64_MIN, GA_MICROSECONDS_PER_DAY, &unknown, 1).low == INT64_MIN);
    EXPECT(ga_time_floor(INT64_MAX, GA_MICROSECONDS_PER_DAY, &unknown, 1).low == INT64_MAX);
    return true;
}

void test_arithmetic(void) {
    RUN(float_sums_are_rounded_once);
    RUN(float_sums_survive_cancellation);
    RUN(full_digits_are_carried);
    RUN(numerics_agree_across_scales);
    RUN(wide_numerics_are_refused);
    RUN(integers_overflow_where_their_type_does);
    RUN(comoments_survive_cancellation);
    RUN(comoments_with_too_many_digits_are_refused);
    RUN(times_are_floored_within_their_period);
    RUN(times_with_no_known_offset_are_floored_to_seconds);
}
