/*
 * The kernel for programs that service/lower.c has reduced to arithmetic on 64-bit words that cannot fail.
 * With no tags to carry, the value being worked on stays in registers. It is arbitrary where it should be
 * NULL, until a step that masks those rows.
 */
#ifndef GA_KERNELS_INTEGERS_H
#define GA_KERNELS_INTEGERS_H

#include "core/kernels/tile.h"
#include "core/scalar.h"

/* No step reads a stack entry that was not pushed: service/lower.c sees to it. The analyzer cannot tell. */
/* NOLINTBEGIN(clang-analyzer-core.*) */

#define GA_COMBINE_FLOATS(result)                                                                            \
    GA_EACH_ROW (i, count) {                                                                                 \
        const double a = ga_as_double(value[i]), b = ga_as_double(operand[i] ^ step.factor);                 \
        value[i] = ga_as_bits(result);                                                                       \
    }

GA_INLINE void ga_integer_combine(ga_integer_step step, int count, int64_t *__restrict__ value,
                                  const int64_t *__restrict__ operand) {
    if (step.op == GA_INTEGER_MULTIPLY) {
        GA_EACH_ROW (i, count)
            value[i] = (int64_t)((uint64_t)value[i] * (uint64_t)operand[i]);
    } else if (step.op == GA_INTEGER_ADD) {
        GA_EACH_ROW (i, count)
            value[i] = (int64_t)((uint64_t)value[i] + (uint64_t)operand[i] * (uint64_t)step.factor);
    } else if (step.op == GA_INTEGER_FLOAT_ADD) {
        GA_COMBINE_FLOATS(a + b)
    } else if (step.op == GA_INTEGER_FLOAT_MULTIPLY) {
        GA_COMBINE_FLOATS(a * b)
    } else if (step.op == GA_INTEGER_FLOAT_LOST) {
        GA_COMBINE_FLOATS(fma(a, b, -(a * b)))
    } else {
        GA_COMBINE_FLOATS(a / b)
    }
}

GA_INLINE void ga_kernel_evaluate_integers(const ga_integer_args *args, ga_worker *worker) {
    int64_t stack[GA_INTEGER_DEPTH][GA_LANE_ROWS], value[GA_LANE_ROWS] = {0}, operand[GA_LANE_ROWS];
    uint8_t live[GA_LANE_ROWS], tags[GA_LANE_ROWS];
    ga_tile tile = {0};
    while (ga_next_frame_tile(worker, &args->frame, &tile)) {
        ga_tile_fill(&tile);
        const int count = tile.count;
        int depth = 0;
        ga_load_live(&args->frame, &tile, live);
        for (uint32_t s = 0; s < args->nsteps; s++) {
            const ga_integer_step step = args->steps[s];
            switch (step.op) {
            case GA_INTEGER_LOAD:
                ga_load_low(&tile.columns[step.column], tile.row, count, 0, value);
                break;
            case GA_INTEGER_PUSH:
                GA_EACH_ROW (i, count)
                    stack[depth][i] = value[i];
                depth++;
                break;
            case GA_INTEGER_SCALE:
                GA_EACH_ROW (i, count)
                    value[i] = (int64_t)((uint64_t)value[i] * (uint64_t)step.factor + (uint64_t)step.offset);
                break;
            case GA_INTEGER_TEST:
                GA_EACH_ROW (i, count)
                    value[i] =
                        ((uint64_t)value[i] - (uint64_t)step.offset <= (uint64_t)step.factor) != step.column;
                break;
            case GA_INTEGER_FILTER:
                GA_EACH_ROW (i, count)
                    live[i] &= (uint8_t)value[i];
                break;
            case GA_INTEGER_STORE:
                ga_store_low(&tile.columns[step.column], tile.row, count, value);
                break;
            case GA_INTEGER_MASK:
                ga_load_tags(&tile.columns[step.column], tile.row, count, tags);
                GA_EACH_ROW (i, count)
                    value[i] = tags[i] == GA_TAG_NULL ? step.offset : value[i];
                break;
            case GA_INTEGER_STORE_TAGS: {
                const ga_column plane = {.data = tile.columns[step.column].tags, .width = 1};
                ga_store_low(&plane, tile.row, count, value);
                break;
            }
            case GA_INTEGER_TIME_FLOOR:
                GA_EACH_ROW_IN_TURN (i, count)
                    ga_set_row(value, i,
                               ga_time_floor(ga_row_of(value, i), step.factor, args->values + step.offset,
                                             step.column)
                                   .low);
                break;
            case GA_INTEGER_TO_FLOAT:
                GA_EACH_ROW (i, count)
                    value[i] = ga_as_bits((double)value[i]);
                break;
            default:
                if (step.column == GA_INTEGER_POP) {
                    depth--;
                    GA_EACH_ROW (i, count)
                        operand[i] = stack[depth][i];
                } else if (step.column == GA_INTEGER_CONSTANT) {
                    GA_EACH_ROW (i, count)
                        operand[i] = step.offset;
                } else {
                    ga_load_low(&tile.columns[step.column], tile.row, count, 0, operand);
                }
                ga_integer_combine(step, count, value, operand);
            }
        }
        ga_store_live(args->live, &tile, live);
    }
}

/* NOLINTEND(clang-analyzer-core.*) */

#endif
