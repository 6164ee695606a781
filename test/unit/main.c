/* Seeded properties of the row logic that both devices share, against slower and plainer arithmetic. */
#include <stdio.h>

#include "core/scalar.h"
#include "core/state.h"
#include "service/failure.h"
#include "service/fit.h"
#include "service/request.h"

#define TRIALS 20000

#define EXPECT(condition)                                                                                    \
    do {                                                                                                     \
        if (!(condition)) {                                                                                  \
            printf("%s:%d: %s\n", __FILE__, __LINE__, #condition);                                           \
            return false;                                                                                    \
        }                                                                                                    \
    } while (0)

static uint64_t draws;

static uint64_t draw(void) {
    uint64_t bits = ga_hash_word(1, ++draws);
    return bits ^ bits >> 29;
}

/* Of either sign and any length up to `bits`. */
static int64_t draw_integer(int bits) {
    return (int64_t)draw() >> (63 - (int)(draw() % (uint64_t)bits));
}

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

static ga_value draw_key(int kind, int bits) {
    if (draw() % 8 == 0)
        return ga_make_value(0, kind == GA_NUMERIC ? GA_TAG_NULL - (int)(draw() % 4) : GA_TAG_NULL);
    if (kind == GA_UUID)
        return (ga_value){(int64_t)draw(), (int64_t)draw(), 0};
    return ga_make_value(draw_integer(bits), kind == GA_NUMERIC ? (int)(draw() % 4) : 0);
}

static bool keys_come_back_as_they_went_in(void) {
    static const uint8_t kinds[] = {GA_INT, GA_INT, GA_NUMERIC, GA_UUID};
    for (int trial = 0; trial < TRIALS / 10; trial++) {
        ga_plan plan = {0};
        ga_evidence evidence = {0};
        ga_value rows[4][8];
        ga_layout layout;
        plan.nkeys = plan.noperands = (uint16_t)(1 + draw() % 8);
        for (int k = 0; k < plan.nkeys; k++) {
            int bits = 1 + (int)(draw() % 64);
            plan.keys[k] = plan.operands[k] = k;
            plan.row_kinds[k] = kinds[draw() % sizeof kinds];
            for (int r = 0; r < 4; r++)
                ga_stats_add(&evidence.stats[k], plan.row_kinds[k],
                             rows[r][k] = draw_key(plan.row_kinds[k], bits));
        }
        ga_fit_layout(&plan, &evidence, &layout);
        for (int r = 0; r < 4; r++) {
            uint64_t key[GA_MAX_KEY_WORDS] = {0};
            for (int k = 0; k < plan.nkeys; k++)
                ga_key_encode(&layout, k, rows[r][k], key);
            EXPECT(key[0] < GA_KEY_WORD_LIMIT);
            for (int k = 0; k < plan.nkeys; k++) {
                ga_value decoded = ga_key_decode(&layout, k, key[0], key);
                EXPECT(rows[r][k].tag > GA_MAX_SCALE ? decoded.tag == rows[r][k].tag
                                                     : ga_order(plan.row_kinds[k], decoded, rows[r][k]) == 0);
            }
        }
    }
    return true;
}

static void check_request(void *request) {
    ga_request_check(request);
}

static bool accepts_program(ga_step first, ga_step second) {
    static ga_request request;
    ga_message failure;
    request = (ga_request){.plan = {.ncolumns = 1, .rows = {.count = 2}, .steps = {first, second}}};
    return ga_try(check_request, &request, &failure);
}

static bool malformed_programs_are_refused(void) {
    const ga_step load = {.op = GA_OP_LOAD}, filter = {.op = GA_OP_FILTER};
    EXPECT(accepts_program(load, filter));
    EXPECT(!accepts_program(filter, load));
    EXPECT(!accepts_program(load, load));
    EXPECT(!accepts_program(load, (ga_step){.op = GA_OP_STORE}));
    EXPECT(!accepts_program((ga_step){.op = GA_OP_LOAD, .index = 1}, filter));
    EXPECT(!accepts_program((ga_step){.op = GA_OP_CONSTANT}, filter));
    return true;
}

int main(void) {
    static bool (*const tests[])(void) = {
        float_sums_are_rounded_once,    float_sums_survive_cancellation,
        full_digits_are_carried,        numerics_agree_across_scales,
        wide_numerics_are_refused,      integers_overflow_where_their_type_does,
        keys_come_back_as_they_went_in, malformed_programs_are_refused};
    int passed = 0, count = sizeof tests / sizeof *tests;
    for (int t = 0; t < count; t++)
        passed += tests[t]();
    printf("%d passed, %d failed\n", passed, count - passed);
    return passed != count;
}
