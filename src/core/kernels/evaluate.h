/* The kernel that runs a program: each step is applied to a vector of rows before the next is decoded. */
#ifndef GA_KERNELS_EVALUATE_H
#define GA_KERNELS_EVALUATE_H

#include "core/kernels/tile.h"
#include "core/scalar.h"

/* No step reads a stack entry that was not pushed: service/request.c has checked. The analyzer cannot tell.
 */
/* NOLINTBEGIN(clang-analyzer-core.*) */

/* One entry of the stack. `high` is kept only for the kinds that need it. */
typedef struct {
    int64_t low[GA_LANE_ROWS], high[GA_LANE_ROWS];
    uint8_t tag[GA_LANE_ROWS];
} ga_vector;

GA_INLINE ga_value ga_vector_get(const ga_vector *vector, int i, int kind) {
    ga_value value = {vector->low[i], ga_kind_is_wide(kind) ? vector->high[i] : vector->low[i] >> 63,
                      vector->tag[i]};
    return value;
}

GA_INLINE void ga_vector_set(ga_vector *vector, int i, int kind, ga_value value) {
    vector->low[i] = value.low;
    if (ga_kind_is_wide(kind))
        vector->high[i] = value.high;
    vector->tag[i] = value.tag;
}

/* Replaces the top entry by `result`, an expression of a. NULLs and errors pass through. */
#define GA_STRICT1(kind, result_kind, result)                                                                \
    GA_EACH_STEP_ROW (i, count) {                                                                            \
        ga_value a = ga_vector_get(top, i, kind);                                                            \
        if (a.tag < GA_TAG_NULL)                                                                             \
            ga_vector_set(top, i, result_kind, result);                                                      \
    }

/* The same for the two top entries, a and b. An error outranks NULL. */
#define GA_STRICT2(kind, result_kind, result)                                                                \
    GA_EACH_STEP_ROW (i, count) {                                                                            \
        ga_value a = ga_vector_get(top - 1, i, kind), b = ga_vector_get(top, i, kind);                       \
        if ((a.tag | b.tag) < GA_TAG_NULL)                                                                   \
            ga_vector_set(top - 1, i, result_kind, result);                                                  \
        else                                                                                                 \
            top[-1].tag[i] = GA_MAX(a.tag, b.tag);                                                           \
    }

GA_INLINE void ga_step_arithmetic(int op, ga_step step, ga_vector *top, int count) {
    if (step.kind == GA_INT) {
        GA_STRICT2(GA_INT, GA_INT, ga_arithmetic(op, GA_INT, step.mode, a, b))
    } else if (step.kind == GA_FLOAT) {
        GA_STRICT2(GA_FLOAT, GA_FLOAT, ga_arithmetic(op, GA_FLOAT, step.mode, a, b))
    } else {
        GA_STRICT2(GA_NUMERIC, GA_NUMERIC, ga_arithmetic(op, GA_NUMERIC, step.mode, a, b))
    }
}

GA_INLINE void ga_step_compare(int kind, int outcomes, ga_vector *top, int count){
    GA_STRICT2(kind, GA_INT, ga_make_value(outcomes >> (ga_order(kind, a, b) + 1) & 1, 0))}

GA_INLINE void ga_step_unary(const ga_evaluate_args *args, ga_step step, ga_vector *top, int count) {
    int kind = step.kind;
    switch (step.op) {
    case GA_OP_NOT:
        GA_STRICT1(GA_INT, GA_INT, ga_make_value(!a.low, 0))
        break;
    case GA_OP_IS_NULL:
        GA_EACH_STEP_ROW (i, count)
            ga_vector_set(
                top, i, GA_INT,
                ga_make_value(top->tag[i] == GA_TAG_NULL, top->tag[i] > GA_TAG_NULL ? top->tag[i] : 0));
        break;
    case GA_OP_IN: {
        const ga_constant list = args->constants[step.index];
        /* Nothing is in an empty list, not even NULL. */
        if (list.count == 0 && !list.has_null) {
            GA_EACH_STEP_ROW (i, count)
                if (top->tag[i] <= GA_TAG_NULL)
                    ga_vector_set(top, i, GA_INT, ga_make_value(0, 0));
        } else {
            GA_STRICT1(kind, GA_INT,
                       ga_in_list(kind, a, args->values + list.first, list.count, list.has_null))
        }
        break;
    }
    case GA_OP_NEGATE:
        GA_STRICT1(kind, kind, ga_negate(kind, step.mode, a))
        break;
    case GA_OP_ABS:
        GA_STRICT1(kind, kind, ga_abs(kind, step.mode, a))
        break;
    case GA_OP_TO_INT:
        GA_STRICT1(kind, GA_INT, ga_to_int(kind, step.mode, a))
        break;
    case GA_OP_TO_FLOAT:
        GA_STRICT1(kind, GA_FLOAT, ga_to_float(kind, step.mode, a))
        break;
    case GA_OP_TO_NUMERIC:
        GA_EACH_STEP_ROW (i, count)
            top->high[i] = top->low[i] >> 63;
        break;
    case GA_OP_ROUND:
        GA_STRICT1(GA_NUMERIC, GA_NUMERIC, ga_round_to_type(a, step.index, step.mode))
        break;
    case GA_OP_FLOAT_FUNCTION:
        GA_STRICT1(GA_FLOAT, GA_FLOAT, ga_apply_to_float(step.mode, ga_as_double(a.low)))
        break;
    case GA_OP_BUCKET: {
        const ga_value *terms = args->values + args->constants[step.index].first;
        GA_STRICT1(GA_FLOAT, GA_INT, ga_width_bucket(ga_as_double(a.low), terms, step.mode))
        break;
    }
    case GA_OP_INTERVAL_PART:
        GA_STRICT1(GA_UUID, GA_INT, ga_interval_field(a, step.mode))
        break;
    default:
        GA_STRICT1(GA_INT, GA_INT, ga_date_to_timestamp(a.low))
    }
}

GA_INLINE void ga_step_binary(const ga_evaluate_args *args, ga_step step, ga_vector *top, int count) {
    switch (step.op) {
    case GA_OP_ADD:
        ga_step_arithmetic(GA_OP_ADD, step, top, count);
        break;
    case GA_OP_SUBTRACT:
        ga_step_arithmetic(GA_OP_SUBTRACT, step, top, count);
        break;
    case GA_OP_MULTIPLY:
        ga_step_arithmetic(GA_OP_MULTIPLY, step, top, count);
        break;
    case GA_OP_DIVIDE:
        ga_step_arithmetic(GA_OP_DIVIDE, step, top, count);
        break;
    case GA_OP_MODULO:
        GA_STRICT2(GA_INT, GA_INT, ga_int_arithmetic(GA_OP_MODULO, step.mode, a.low, b.low))
        break;
    case GA_OP_DATE_ADD:
        GA_STRICT2(GA_INT, GA_INT, ga_date_add(a.low, step.mode ? -b.low : b.low))
        break;
    case GA_OP_DATE_DIFFERENCE:
        GA_STRICT2(GA_INT, GA_INT, ga_date_difference(a.low, b.low))
        break;
    case GA_OP_TIME_ADD:
        GA_STRICT2(GA_INT, GA_INT, ga_time_add(a.low, b.low))
        break;
    case GA_OP_TIME_DIFFERENCE:
        GA_STRICT2(GA_INT, GA_UUID, ga_time_difference(a.low, b.low))
        break;
    case GA_OP_PRODUCT:
        GA_STRICT2(GA_FLOAT, GA_FLOAT, ga_float_product(ga_as_double(a.low), ga_as_double(b.low), step.mode))
        break;
    case GA_OP_TIME_FLOOR: {
        const ga_constant periods = args->constants[step.index];
        GA_STRICT2(GA_INT, GA_INT, ga_time_floor(a.low, b.low, args->values + periods.first, periods.count))
        break;
    }
    case GA_OP_EXTREME:
        GA_EACH_STEP_ROW (i, count)
            ga_vector_set(top - 1, i, step.kind,
                          ga_extreme(step.kind, step.mode, ga_vector_get(top - 1, i, step.kind),
                                     ga_vector_get(top, i, step.kind)));
        break;
    case GA_OP_UNLESS_NULL:
        GA_EACH_ROW (i, count)
            if (top->tag[i] >= GA_TAG_NULL)
                ga_vector_set(top - 1, i, step.kind, ga_make_value(0, GA_MAX(top[-1].tag[i], top->tag[i])));
        break;
    case GA_OP_COMPARE:
        if (step.kind == GA_INT || step.kind == GA_TEXT)
            ga_step_compare(GA_INT, step.mode, top, count);
        else
            ga_step_compare(step.kind, step.mode, top, count);
        break;
    case GA_OP_COALESCE:
        GA_EACH_STEP_ROW (i, count)
            if (top[-1].tag[i] == GA_TAG_NULL)
                ga_vector_set(top - 1, i, step.kind, ga_vector_get(top, i, step.kind));
        break;
    default:
        GA_EACH_STEP_ROW (i, count)
            ga_vector_set(top - 1, i, GA_INT,
                          ga_connective(step.op == GA_OP_OR, ga_vector_get(top - 1, i, GA_INT),
                                        ga_vector_get(top, i, GA_INT)));
    }
}

GA_INLINE void ga_step_load(const ga_column *column, const ga_tile *tile, int kind, ga_vector *top) {
    const int64_t *high = column->high;
    ga_load_low(column, tile->row, tile->count, 0, top->low);
    ga_load_tags(column, tile->row, tile->count, top->tag);
    if (ga_kind_is_wide(kind)) {
        GA_EACH_ROW (i, tile->count)
            top->high[i] = high ? high[tile->row + GA_AT(i)] : top->low[i] >> 63;
    }
}

/* The greatest tag among the rows that count, which tells whether any of them failed. */
GA_INLINE uint8_t ga_worst_tag(const ga_vector *top, const uint8_t *live, int count, uint8_t worst) {
    GA_EACH_ROW (i, count) {
        uint8_t tag = live[i] ? top->tag[i] : 0;
        worst = GA_MAX(worst, tag);
    }
    return worst;
}

/* Computed columns are 8 bytes wide, with tags. Rows that are filtered out keep whatever they hold. */
GA_INLINE void ga_step_store(const ga_column *column, const ga_tile *tile, const ga_vector *top) {
    int64_t *low = (int64_t *)column->data + tile->row, *high = column->high;
    uint8_t *tags = column->tags + tile->row;
    GA_EACH_ROW (i, tile->count)
        low[GA_AT(i)] = top->low[i];
    GA_EACH_ROW (i, tile->count)
        tags[GA_AT(i)] = top->tag[i];
    if (high) {
        GA_EACH_ROW (i, tile->count)
            high[tile->row + GA_AT(i)] = top->high[i];
    }
}

GA_INLINE void ga_kernel_evaluate(const ga_evaluate_args *args, ga_worker *worker) {
    ga_vector stack[GA_MAX_DEPTH];
    uint8_t live[GA_LANE_ROWS], worst = 0;
    ga_tile tile = {0};
    while (ga_next_frame_tile(worker, &args->frame, &tile)) {
        const int count = tile.count;
        int depth = 0;
        ga_load_live(&args->frame, &tile, live);
        for (uint32_t s = 0; s < args->nsteps; s++) {
            const ga_step step = args->steps[s];
            if (step.op == GA_OP_LOAD) {
                ga_step_load(&tile.columns[step.index], &tile, step.kind, &stack[depth++]);
                continue;
            }
            if (step.op == GA_OP_CONSTANT) {
                const ga_value value = args->values[args->constants[step.index].first];
                GA_EACH_ROW (i, count)
                    ga_vector_set(&stack[depth], i, step.kind, value);
                depth++;
                continue;
            }
            ga_vector *top = &stack[depth - 1];
            if (step.op == GA_OP_FILTER) {
                worst = ga_worst_tag(top, live, count, worst);
                GA_EACH_ROW (i, count)
                    live[i] &= (top->tag[i] == 0) & (top->low[i] != 0);
                depth--;
            } else if (step.op == GA_OP_STORE) {
                worst = ga_worst_tag(top, live, count, worst);
                ga_step_store(&tile.columns[step.index], &tile, top);
                depth--;
            } else if (step.op < GA_OP_ADD) {
                ga_step_unary(args, step, top, count);
            } else if (step.op < GA_OP_CASE) {
                ga_step_binary(args, step, top, count);
                depth--;
            } else {
                GA_EACH_STEP_ROW (i, count)
                    ga_vector_set(top - 2, i, step.kind,
                                  ga_case(ga_vector_get(top, i, GA_INT), ga_vector_get(top - 1, i, step.kind),
                                          ga_vector_get(top - 2, i, step.kind)));
                depth -= 2;
            }
        }
        ga_store_live(args->live, &tile, live);
    }
    ga_publish_flags(worker, args->seen, worst > GA_TAG_NULL ? ga_seen_flag(worst) : 0);
}

/* NOLINTEND(clang-analyzer-core.*) */

#endif
