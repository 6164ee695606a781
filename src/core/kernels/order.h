/* Kernels around the sorting of rows by group and value: for percentiles, and for duplicate keys in a join.
 */
#ifndef GA_KERNELS_ORDER_H
#define GA_KERNELS_ORDER_H

#include "core/kernels/tile.h"

GA_INLINE uint64_t ga_value_order(const ga_order_args *args, int64_t low) {
    const int64_t order = args->kind != GA_FLOAT ? low
                          : args->to_integer     ? (int64_t)(ga_as_double(low) * args->to_integer)
                                                 : ga_float_order(ga_float_canonical(low));
    return (uint64_t)(args->reversed ? ~order : order) ^ GA_SIGN;
}

GA_INLINE void ga_kernel_order_keys(const ga_order_args *args, ga_worker *worker) {
    ga_tile tile;
    while (ga_next_span(worker, args->count, &tile)) {
        GA_EACH_ROW (i, tile.count) {
            const uint32_t at = (uint32_t)(tile.row + GA_AT(i)),
                           row = args->numbers_rows ? at : args->rows[at];
            const bool null = (args->column.tags ? args->column.tags[row] : args->column.tag) == GA_TAG_NULL;
            uint64_t key = 0;
            if (args->by_nulls)
                key = null != args->reversed;
            else if (args->shift && !null)
                key = ga_value_order(args, ga_column_low(&args->column, row)) - args->least;
            if (args->groups)
                key |= (uint64_t)(null ? args->ngroups : (uint32_t)args->groups[row]) << args->shift;
            args->keys[at] = key;
            args->rows[at] = row;
        }
    }
}

GA_INLINE void ga_kernel_find_runs(const ga_order_args *args, ga_worker *worker) {
    ga_tile tile;
    while (ga_next_span(worker, args->count, &tile)) {
        GA_EACH_ROW (i, tile.count) {
            const uint32_t at = (uint32_t)(tile.row + GA_AT(i));
            const uint64_t group = args->keys[at] >> args->shift;
            if (at == 0 || args->keys[at - 1] >> args->shift != group)
                args->runs[group].first = at;
            if (at + 1 == args->count || args->keys[at + 1] >> args->shift != group)
                args->runs[group].end = at + 1;
        }
    }
}

GA_INLINE bool ga_sorted_row_has(const ga_order_args *args, uint32_t at, uint64_t order) {
    return ga_value_order(args, ga_column_low(&args->column, args->rows[at])) == order;
}

/* Of values that are equally common, the first wins. */
GA_INLINE void ga_kernel_find_modes(const ga_order_args *args, ga_worker *worker) {
    ga_tile tile;
    while (ga_next_span(worker, args->count, &tile)) {
        for (int i = 0; i < tile.count; i++) {
            const uint32_t at = (uint32_t)(tile.row + GA_AT(i));
            const uint64_t group = args->keys[at] >> args->shift;
            const uint64_t order = ga_value_order(args, ga_column_low(&args->column, args->rows[at]));
            const ga_run run = args->runs[group];
            if (group == args->ngroups || (at > run.first && ga_sorted_row_has(args, at - 1, order)))
                continue;
            uint32_t count = 1, step = 1;
            for (; step <= run.end - at - count && ga_sorted_row_has(args, at + count + step - 1, order);
                 step *= 2)
                count += step;
            for (step /= 2; step > 0; step /= 2)
                if (step <= run.end - at - count && ga_sorted_row_has(args, at + count + step - 1, order))
                    count += step;
            const uint64_t score = (uint64_t)count << 32 | (uint32_t)~at;
            if (score > ga_load_relaxed(&args->modes[group]))
                ga_atomic_max(&args->modes[group], score);
        }
    }
}

/* `run` is where the group's rows would be if all were sorted. */
GA_INLINE ga_value ga_value_at(const ga_pick_args *args, size_t row, ga_run run, uint64_t place) {
    if (place >= run.end - run.first)
        return ga_make_value(0, GA_TAG_NULL);
    uint64_t at = run.first + place;
    if (args->totals) {
        size_t bin = row * args->group_bins;
        for (uint32_t count = args->group_bins; count > 1; count -= count / 2)
            bin += args->totals[bin + count / 2] <= at ? count / 2 : 0;
        if (args->wanted) {
            args->wanted[bin] = true;
            return ga_make_value(0, 0);
        }
        at += args->runs[bin].first - args->totals[bin];
    }
    return ga_column_value(&args->from, args->rows[at]);
}

/* The arithmetic is that of PostgreSQL's percentile_cont, step for step. */
GA_INLINE ga_value ga_pick_between(const ga_pick_args *args, size_t row, ga_run run) {
    const double place = args->fraction * (double)(run.end - run.first - 1), share = place - floor(place);
    const ga_value lower = ga_value_at(args, row, run, (uint64_t)place);
    const ga_value upper = ga_value_at(args, row, run, (uint64_t)ceil(place));
    if (args->result.mode == GA_UPPER_SHARE)
        return ga_make_value(ga_as_bits(share), 0);
    if (args->result.mode != GA_INTERPOLATED || share == 0)
        return args->result.mode == GA_UPPER_VALUE ? upper : lower;
    const double low = ga_as_double(lower.low);
    return ga_make_value(ga_as_bits(low + share * (ga_as_double(upper.low) - low)), 0);
}

GA_INLINE ga_run ga_run_of_bins(const ga_pick_args *args, size_t row) {
    const uint64_t *totals = args->totals + row * args->group_bins;
    const ga_run run = {(uint32_t)totals[0], (uint32_t)totals[args->group_bins]};
    return run;
}

GA_INLINE ga_value ga_pick_value(const ga_pick_args *args, size_t row) {
    const int64_t group = ga_column_low(&args->to, row);
    const ga_run run = args->totals ? ga_run_of_bins(args, row) : args->runs[group];
    const uint32_t count = run.end - run.first;
    if (count == 0 || args->fraction < 0)
        return ga_make_value(0, GA_TAG_NULL);
    switch (args->result.function) {
    case GA_RESULT_NTH:
        return ga_value_at(args, row, run, args->result.mode);
    case GA_RESULT_LAST:
        return ga_value_at(args, row, run, count - 1);
    case GA_RESULT_MODE:
        return ga_value_at(args, row, run, (uint32_t)~args->modes[group] - run.first);
    case GA_RESULT_DISCRETE:
        return ga_value_at(args, row, run, (uint64_t)fmax(ceil(args->fraction * count), 1.0) - 1);
    default:
        return ga_pick_between(args, row, run);
    }
}

GA_INLINE void ga_kernel_pick(const ga_pick_args *args, ga_worker *worker) {
    ga_tile tile;
    while (ga_next_span(worker, args->count, &tile)) {
        for (int i = 0; i < tile.count; i++) {
            const size_t row = tile.row + GA_AT(i);
            const ga_value value = ga_pick_value(args, row);
            if (!args->wanted)
                ga_column_store(&args->to, row, value);
        }
    }
}

#endif
