/*
 * The sum of (x - mean x) * (y - mean y) over a group, from which variance and correlation follow. It is
 * (n * sum xy - sum x * sum y) / n. The sums are exact and so is the subtraction, which in floats would lose
 * every digit when the values are large and nearly equal.
 */
#ifndef GA_MOMENT_H
#define GA_MOMENT_H

#include "core/state.h"

#define GA_MOMENT_DIGITS 64

/* A sum as core/layout.h has it, in units of 2^exponent. */
typedef struct {
    const uint64_t *words;
    int digits, exponent;
} ga_factor;

GA_INLINE ga_factor ga_factor_of(const ga_cells *cells, const uint64_t *state) {
    const ga_factor factor = {state + cells->sum, cells->digits, cells->exponent};
    return factor;
}

/* Takes a factor's digits in rising order, with the carry made. The one past its last has the sign. */
GA_INLINE int64_t ga_next_digit(ga_factor factor, int d, int64_t *carry) {
    const int64_t sum = *carry + (d < factor.digits ? (int64_t)factor.words[d] : 0);
    *carry = sum >> 32;
    return d < factor.digits ? sum & GA_DIGIT_MASK : sum;
}

/* Returns how many digits of the total it needs, and adds nothing if there are not so many. */
GA_OUTLINE int ga_add_product(uint64_t *total, int exponent, ga_factor a, ga_factor b, int sign) {
    const int shift = a.exponent + b.exponent - exponent, needed = a.digits + b.digits + shift / 32 + 3;
    int64_t a_carry = 0;
    for (int i = 0; i <= a.digits && needed <= GA_MOMENT_DIGITS; i++) {
        const ga_i128 scaled = (ga_i128)ga_next_digit(a, i, &a_carry) * sign * ((int64_t)1 << shift % 32);
        int64_t b_carry = 0;
        for (int j = 0; j <= b.digits; j++) {
            const ga_i128 product = scaled * ga_next_digit(b, j, &b_carry);
            for (int d = 0; d < 3; d++)
                total[i + j + shift / 32 + d] += (uint64_t)ga_sum_digit(product, d, 3);
        }
    }
    return needed;
}

/* x and y are NULL in the same rows. */
GA_OUTLINE ga_value ga_final_comoment(const ga_layout *layout, const uint64_t *state, ga_result result) {
    const ga_cells *x = &layout->cells[result.source], *y = &layout->cells[result.others[0]];
    const uint64_t count = ga_value_count(x, state);
    if (ga_finite_count(x, state) != count || ga_finite_count(y, state) != count)
        return ga_make_value(GA_FLOAT_NAN, 0);

    const ga_factor rows = {&count, 1, 0};
    const int parts = result.others[2] == GA_NONE ? 1 : 2;
    int exponent = x->exponent + y->exponent;
    for (int p = 1; p <= parts; p++)
        exponent = GA_MIN(exponent, (int)layout->cells[result.others[p]].exponent);
    uint64_t total[GA_MOMENT_DIGITS] = {0};
    int digits = ga_add_product(total, exponent, ga_factor_of(x, state), ga_factor_of(y, state), -1);
    for (int p = 1; p <= parts; p++) {
        const int needed =
            ga_add_product(total, exponent, rows, ga_factor_of(&layout->cells[result.others[p]], state), 1);
        digits = GA_MAX(digits, needed);
    }
    if (digits > GA_MOMENT_DIGITS)
        return ga_make_value(0, GA_TAG_TOO_WIDE);
    return ga_make_value(ga_as_bits(ga_sum_to_float(total, digits, exponent, 64) / (double)GA_MAX(count, 1)),
                         0);
}

#endif
