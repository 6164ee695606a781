/* Adds a tile's values to the state words of its rows' targets. */
#ifndef GA_KERNELS_ACCUMULATE_H
#define GA_KERNELS_ACCUMULATE_H

#include "core/kernels/table.h"

/* Counts the NULLs, and sends their rows to a spare slot. */
GA_INLINE void ga_drop_nulls(const ga_tables *tables, const ga_cells *cells, const ga_tile *tile,
                             uint32_t spare, uint32_t *targets) {
    uint8_t tags[GA_LANE_ROWS];
    ga_load_tags(&tile->columns[cells->column], tile->row, tile->count, tags);
    GA_EACH_ROW (i, tile->count) {
        bool null = tags[i] == GA_TAG_NULL;
        ga_count(tables, null ? targets[i] : spare, cells->nulls);
        targets[i] = null ? spare : targets[i];
    }
}

GA_INLINE void ga_add_extremes(const ga_tables *tables, const ga_cells *cells, int count,
                               const int64_t *orders, const uint32_t *targets) {
    const uint32_t min = cells->min, max = cells->max;
    if (min) {
        GA_EACH_ROW (i, count)
            ga_raise(tables, targets[i], min, (uint64_t)ga_extreme_rank(orders[i], true) ^ GA_SIGN);
    }
    if (max) {
        GA_EACH_ROW (i, count)
            ga_raise(tables, targets[i], max, (uint64_t)ga_extreme_rank(orders[i], false) ^ GA_SIGN);
    }
}

GA_INLINE void ga_add_integers(const ga_tables *tables, const ga_cells *cells, int count,
                               const int64_t *values, const uint32_t *targets) {
    const uint32_t sum = cells->sum;
    if (cells->digits == 1) {
        GA_EACH_ROW (i, count)
            ga_add(tables, targets[i], sum, values[i]);
    } else if (sum) {
        GA_EACH_ROW (i, count) {
            ga_add(tables, targets[i], sum, ga_sum_digit(values[i], 0, 2));
            ga_add(tables, targets[i], sum + 1, ga_sum_digit(values[i], 1, 2));
        }
    }
    ga_add_extremes(tables, cells, count, values, targets);
}

GA_INLINE void ga_add_floats(const ga_tables *tables, const ga_cells *cells, int count, int64_t *values,
                             const uint32_t *targets) {
    const uint32_t sum = cells->sum, specials = cells->specials, last = cells->digits - 1u;
    const int exponent = cells->exponent;
    GA_EACH_ROW (i, count) {
        if (ga_is_spare(tables, targets[i]))
            continue;
        if (specials && ga_float_special(values[i]) != GA_NOT_SPECIAL) {
            ga_count(tables, targets[i], specials + (uint32_t)ga_float_special(values[i]));
        } else if (sum && values[i]) {
            /* Digits past the sum's last are zero. */
            int64_t digits[3];
            uint32_t place = (uint32_t)ga_float_digits(values[i], exponent, digits);
            ga_add(tables, targets[i], sum + GA_MIN(place, last), digits[0]);
            ga_add(tables, targets[i], sum + GA_MIN(place + 1, last), digits[1]);
            ga_add(tables, targets[i], sum + GA_MIN(place + 2, last), digits[2]);
        }
    }
    if (cells->min || cells->max) {
        GA_EACH_ROW (i, count)
            values[i] = ga_float_order(ga_float_one_nan(values[i]));
        ga_add_extremes(tables, cells, count, values, targets);
    }
}

GA_INLINE void ga_add_bits(const ga_tables *tables, const ga_cells *cells, int count, const int64_t *values,
                           const uint32_t *targets) {
    GA_EACH_ROW (i, count) {
        if (cells->any_bits && !ga_is_spare(tables, targets[i]))
            ga_merge_bits(ga_target_word(tables, targets[i], cells->any_bits), (uint64_t)values[i], false);
        if (cells->odd_bits && !ga_is_spare(tables, targets[i]))
            ga_merge_bits(ga_target_word(tables, targets[i], cells->odd_bits), (uint64_t)values[i], true);
    }
}

/* One numeric of any scale and width. */
GA_OUTLINE void ga_add_numeric(ga_tables tables, const ga_cells *cells, const ga_column *column, uint32_t row,
                               uint32_t target) {
    ga_value value = ga_column_value(column, row);
    if (value.tag > GA_MAX_SCALE) {
        if (cells->specials && value.tag < GA_TAG_NULL)
            ga_count(&tables, target, (uint32_t)(cells->specials + value.tag - GA_TAG_NEG_INF));
        return;
    }
    if (cells->largest_scale)
        ga_raise(&tables, target, cells->largest_scale, value.tag);
    if (cells->sum) {
        ga_i128 digits = ga_digits(ga_numeric_widen(value, cells->scale));
        for (int d = 0; d < cells->digits; d++)
            ga_add(&tables, target, (uint32_t)(cells->sum + d), ga_sum_digit(digits, d, cells->digits));
    }
    for (int is_min = 0; is_min < 2; is_min++) {
        uint32_t word = is_min ? cells->min : cells->max;
        if (word && cells->two_words)
            ga_raise_wide(&tables, target, word, ga_numeric_extreme(cells, value, is_min));
        else if (word)
            ga_raise(&tables, target, word, (uint64_t)ga_numeric_extreme(cells, value, is_min));
    }
}

GA_INLINE void ga_add_operand(const ga_tables *tables, const ga_cells *cells, const ga_tile *tile,
                              uint32_t spare, const uint32_t *row_targets, bool plain) {
    const ga_column *column = &tile->columns[cells->column];
    const bool bits = !plain && (cells->any_bits | cells->odd_bits);
    uint32_t targets[GA_LANE_ROWS];
    GA_EACH_ROW (i, tile->count)
        targets[i] = row_targets[i];
    if (cells->nulls) {
        ga_drop_nulls(tables, cells, tile, spare, targets);
        if (!ga_cells_need_values(cells))
            return;
    }
    if (!plain && cells->kind == GA_NUMERIC && !cells->plain) {
        GA_EACH_ROW (i, tile->count)
            if (!ga_is_spare(tables, targets[i]))
                ga_add_numeric(*tables, cells, column, tile->row + GA_AT(i), targets[i]);
        return;
    }
    int64_t values[GA_LANE_ROWS];
    ga_load_low(column, tile->row, tile->count, 0, values);
    if (bits)
        ga_add_bits(tables, cells, tile->count, values, targets);
    if (cells->kind == GA_FLOAT)
        ga_add_floats(tables, cells, tile->count, values, targets);
    else
        ga_add_integers(tables, cells, tile->count, values, targets);
}

GA_INLINE void ga_add_tile(const ga_layout *layout, const ga_worker *worker, const ga_tables *tables,
                           const ga_tile *tile, const uint32_t *targets, bool plain) {
    if (layout->counts_rows) {
        GA_EACH_ROW (i, tile->count)
            ga_count(tables, targets[i], 0);
    }
    for (int s = 0; s < layout->nsummed; s++)
        ga_add_operand(tables, &layout->cells[layout->summed[s]], tile, tables->spare + worker->lane, targets,
                       plain);
}

#endif
