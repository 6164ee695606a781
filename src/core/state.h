/* Turns values into state words and state words into results. See core/layout.h for the words themselves. */
#ifndef GA_STATE_H
#define GA_STATE_H

#include "core/layout.h"

#define GA_DIGIT_MASK INT64_C(0xFFFFFFFF)

/* Digit d of an integer that is cut into `digits`. The last one keeps the sign. */
GA_INLINE int64_t ga_sum_digit(ga_i128 value, int d, int digits) {
    int64_t rest = (int64_t)(value >> GA_MIN(32 * d, 127));
    return d == digits - 1 ? rest : rest & GA_DIGIT_MASK;
}

/* Cuts a finite, non-zero float into three digits, and returns the place of the first. */
GA_INLINE int ga_float_digits(int64_t bits, int unit_exponent, int64_t digits[3]) {
    int exponent;
    uint64_t mantissa = ga_float_split(bits, &exponent);
    int place = exponent - unit_exponent, shift = place & 31;
    uint64_t upper = mantissa >> (32 - shift);
    int64_t sign = bits >> 63;
    digits[0] = (((int64_t)(mantissa << shift) & GA_DIGIT_MASK) ^ sign) - sign;
    digits[1] = (((int64_t)upper & GA_DIGIT_MASK) ^ sign) - sign;
    digits[2] = ((int64_t)(upper >> 32) ^ sign) - sign;
    return place >> 5;
}

/* Multiplies a sum in place, and passes each digit's excess on to the next. */
GA_INLINE void ga_sum_multiply(uint64_t *sum, int digits, int64_t factor) {
    ga_i128 carry = 0;
    for (int d = 0; d < digits; d++) {
        carry += (ga_i128)(int64_t)sum[d] * factor;
        sum[d] = (uint64_t)ga_sum_digit(carry, 0, digits - d);
        carry >>= 32;
    }
}

GA_INLINE ga_value ga_sum_to_numeric(const uint64_t *sum, int digits, int scale) {
    ga_i128 total = 0;
    for (int d = digits - 1; d >= 0; d--) {
        if (ga_magnitude_bits(total) > GA_NUMERIC_BITS - 32)
            return ga_make_value(0, GA_TAG_TOO_WIDE);
        total = total * (GA_DIGIT_MASK + 1) + (int64_t)sum[d];
    }
    return ga_numeric_checked(total, scale);
}

/* The float4 or float8 nearest to the sum. */
GA_OUTLINE double ga_sum_to_float(const uint64_t *sum, int digits, int unit_exponent, int bits) {
    int64_t carry = 0;
    for (int d = 0; d < digits; d++)
        carry = (carry + (int64_t)sum[d]) >> 32;
    int64_t sign = carry < 0 ? -1 : 1;

    /* Carry through the sum's size, keeping the three digits that end with the last non-zero one. */
    ga_u128 window = 0, leading = 0;
    bool below_window = false, below_leading = false;
    int leading_place = 0;
    carry = 0;
    for (int d = 0; d <= digits; d++) {
        carry += d < digits ? sign * (int64_t)sum[d] : 0;
        below_window |= (uint32_t)window != 0;
        window = window >> 32 | (ga_u128)(uint32_t)carry << 64;
        if ((uint32_t)carry) {
            leading = window;
            below_leading = below_window;
            leading_place = d - 2;
        }
        carry >>= 32;
    }
    if (leading == 0)
        return 0;

    /* Whatever is dropped sets the lowest bit, which is all that rounding needs to know of it. */
    int dropped = ga_bit_length((uint64_t)(leading >> 64));
    uint64_t kept =
        (uint64_t)(leading >> dropped) | (below_leading || ((uint64_t)leading & (GA_BIT(dropped) - 1)));
    double rounded = bits == 32 ? (double)(float)kept : (double)kept;
    return (double)sign * ldexp(rounded, unit_exponent + 32 * leading_place + dropped);
}

/* A number that grows with the value for max and shrinks with it for min. */
GA_INLINE int64_t ga_extreme_rank(int64_t order, bool is_min) {
    return is_min ? ~order : order;
}

/* For a finite numeric. A pair is offset so that it is positive and its top bit is free for a lock. */
GA_INLINE ga_u128 ga_numeric_extreme(const ga_cells *cells, ga_value value, bool is_min) {
    ga_i128 rank = ga_digits(ga_numeric_widen(value, cells->scale)) * (1 << GA_SCALE_BITS) + value.tag;
    return (ga_u128)(is_min ? ~rank : rank) + ((ga_u128)1 << (cells->two_words ? 126 : 63));
}

/* How many of the group's values are of a special class. */
GA_INLINE uint64_t ga_special_count(const ga_cells *cells, const uint64_t *state, int special) {
    return cells->specials ? state[cells->specials + special] : 0;
}

GA_INLINE uint64_t ga_value_count(const ga_cells *cells, const uint64_t *state) {
    return state[0] - (cells->nulls ? state[cells->nulls] : 0);
}

GA_INLINE uint64_t ga_finite_count(const ga_cells *cells, const uint64_t *state) {
    uint64_t count = ga_value_count(cells, state);
    for (int special = 0; special <= GA_SPECIAL_NAN; special++)
        count -= ga_special_count(cells, state, special);
    return count;
}

GA_INLINE int ga_display_scale(const ga_cells *cells, const uint64_t *state) {
    return cells->largest_scale ? (int)state[cells->largest_scale] : cells->scale;
}

/* The least or greatest of a group's finite numerics, or of all its values of any other kind. */
GA_INLINE ga_value ga_stored_extreme(const ga_cells *cells, const uint64_t *state, bool is_min) {
    const uint64_t *words = state + (is_min ? cells->min : cells->max);
    if (cells->kind != GA_NUMERIC || cells->plain) {
        int64_t order = ga_extreme_rank((int64_t)(words[0] ^ GA_SIGN), is_min);
        return ga_make_value(cells->kind == GA_FLOAT ? ga_float_order(order) : order, cells->scale);
    }
    ga_i128 rank = cells->two_words ? ga_join((int64_t)words[1], (int64_t)words[0]) - ((ga_i128)1 << 126)
                                    : (ga_i128)(int64_t)(words[0] ^ GA_SIGN);
    rank = is_min ? ~rank : rank;
    return ga_numeric_round(ga_make_value(rank >> GA_SCALE_BITS, cells->scale),
                            (int)(rank & ((1 << GA_SCALE_BITS) - 1)));
}

GA_INLINE ga_value ga_final_extreme(const ga_cells *cells, const uint64_t *state, bool is_min) {
    if (cells->kind == GA_NUMERIC && cells->specials) {
        /* In sort order: -Infinity, finite values, Infinity, NaN. */
        for (int i = 0; i < 4; i++) {
            int place = is_min ? i : 3 - i, special = GA_MAX(place - 1, 0);
            if (place == 1 && ga_finite_count(cells, state))
                break;
            if (place != 1 && ga_special_count(cells, state, special))
                return ga_make_value(0, GA_TAG_NEG_INF + special);
        }
    }
    return ga_stored_extreme(cells, state, is_min);
}

/* The result is a float if the operand is one, else a numeric. */
GA_INLINE ga_value ga_final_sum(const ga_cells *cells, const uint64_t *state, int float_bits) {
    bool below = ga_special_count(cells, state, GA_SPECIAL_NEG_INF);
    bool above = ga_special_count(cells, state, GA_SPECIAL_POS_INF);
    bool nan = ga_special_count(cells, state, GA_SPECIAL_NAN) || (below && above);
    if (nan || below || above) {
        ga_value special = ga_make_value(0, nan ? GA_TAG_NAN : below ? GA_TAG_NEG_INF : GA_TAG_POS_INF);
        return cells->kind == GA_FLOAT ? ga_make_value(ga_as_bits(ga_numeric_to_double(special)), 0)
                                       : special;
    }
    if (cells->kind == GA_FLOAT)
        return ga_make_value(
            ga_as_bits(ga_sum_to_float(state + cells->sum, cells->digits, cells->exponent, float_bits)), 0);
    ga_value total = cells->digits == 1 ? ga_make_value((int64_t)state[cells->sum], cells->scale)
                                        : ga_sum_to_numeric(state + cells->sum, cells->digits, cells->scale);
    return cells->largest_scale ? ga_numeric_round(total, ga_display_scale(cells, state)) : total;
}

GA_INLINE bool ga_only_negative_zeros(const ga_cells *cells, const uint64_t *state) {
    return ga_special_count(cells, state, GA_SPECIAL_NEG_ZERO) == ga_value_count(cells, state);
}

/* Of the spellings that compare equal to the key, one that occurs in the group. */
GA_INLINE ga_value ga_spell_key(const ga_cells *cells, const uint64_t *state, ga_value key) {
    if (cells->kind == GA_FLOAT && key.tag == 0 && ga_only_negative_zeros(cells, state))
        return ga_make_value(INT64_MIN, 0);
    return cells->largest_scale ? ga_numeric_round(key, ga_display_scale(cells, state)) : key;
}

GA_INLINE ga_value ga_final_aggregate(const ga_cells *cells, const uint64_t *state, int function, int bits) {
    uint64_t count = ga_value_count(cells, state);
    if (function == GA_RESULT_COUNT || count == 0)
        return ga_make_value(count, function == GA_RESULT_COUNT ? 0 : GA_TAG_NULL);
    if (function == GA_RESULT_MIN || function == GA_RESULT_MAX)
        return ga_final_extreme(cells, state, function == GA_RESULT_MIN);
    if (function >= GA_RESULT_BIT_OR) {
        const uint64_t word = state[function == GA_RESULT_BIT_XOR ? cells->odd_bits : cells->any_bits];
        return ga_make_value((int64_t)(function == GA_RESULT_BIT_NOR ? ~word : word), 0);
    }
    ga_value sum = ga_final_sum(cells, state, function == GA_RESULT_SUM_FLOAT4 ? 32 : 64);
    if (bits && ga_digits(sum) >= ((ga_i128)1 << (bits - 1)) - 1)
        return ga_make_value(0, GA_TAG_ERROR);
    if (function != GA_RESULT_MEAN)
        return ga_only_negative_zeros(cells, state) ? ga_make_value(INT64_MIN, 0) : sum;
    return cells->kind == GA_FLOAT ? ga_make_value(ga_as_bits(ga_as_double(sum.low) / (double)count), 0)
                                   : ga_numeric_mean(sum, count);
}

GA_INLINE void ga_move_extreme(const ga_cells *old, const uint64_t *from, const ga_cells *cells, uint64_t *to,
                               bool is_min) {
    uint64_t *words = to + (is_min ? cells->min : cells->max);
    if (cells->kind != GA_NUMERIC || cells->plain) {
        words[0] = from[is_min ? old->min : old->max];
    } else if (ga_finite_count(old, from)) {
        ga_u128 rank = ga_numeric_extreme(cells, ga_stored_extreme(old, from, is_min), is_min);
        words[0] = (uint64_t)rank;
        if (cells->two_words)
            words[1] = (uint64_t)(rank >> 64);
    }
}

/* Rewrites one operand's state for a layout that covers the old one. `to` starts out as zeros. */
GA_INLINE void ga_move_cells(const ga_cells *old, const uint64_t *from, const ga_cells *cells, uint64_t *to) {
    if (old->nulls)
        to[cells->nulls] = from[old->nulls];
    for (int special = 0; old->specials && special < GA_SPECIALS; special++)
        to[cells->specials + special] = from[old->specials + special];
    if (cells->largest_scale && ga_finite_count(old, from))
        to[cells->largest_scale] = (uint64_t)ga_display_scale(old, from);
    if (cells->min)
        ga_move_extreme(old, from, cells, to, true);
    if (cells->max)
        ga_move_extreme(old, from, cells, to, false);
    if (cells->any_bits)
        to[cells->any_bits] = from[old->any_bits];
    if (cells->odd_bits)
        to[cells->odd_bits] = from[old->odd_bits];
    if (!cells->sum)
        return;

    /* A sum of nothing but zeros may have any unit. */
    uint64_t *sum = to + cells->sum, any = 0;
    for (int d = 0; d < old->digits; d++)
        any |= from[old->sum + d];
    if (!any)
        return;
    int shift = old->exponent - cells->exponent;
    for (int d = 0; d < old->digits; d++)
        sum[d] = from[old->sum + d];
    do {
        ga_sum_multiply(sum, cells->digits, (int64_t)1 << GA_MIN(shift, 32));
        shift -= 32;
    } while (shift > 0);
    for (int scale = old->scale; scale < cells->scale; scale++)
        ga_sum_multiply(sum, cells->digits, 10);
}

#endif
