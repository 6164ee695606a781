#include "service/lower.h"

#include "core/scalar.h"

typedef enum {
    CONSTANT, /* low and high are its value */
    COLUMN,
    COMPUTED /* in the kernel's registers if it is the topmost such, else on its stack */
} place;

/* What is known of an entry of the program's stack. */
typedef struct {
    place place;
    int column, scale;
    ga_i128 low, high;
} term;

typedef struct {
    ga_integer_args args;
    term stack[GA_MAX_DEPTH];
    int depth, computed;
    bool possible;
} lowering;

static void emit(lowering *self, ga_integer_op op, int column, ga_i128 factor, ga_i128 offset) {
    self->possible &= self->args.nsteps < GA_INTEGER_STEPS;
    if (self->possible)
        self->args.steps[self->args.nsteps++] =
            (ga_integer_step){(int64_t)factor, (int64_t)offset, op, (uint16_t)column};
}

static void set_bounds(lowering *self, term *value, ga_i128 a, ga_i128 b) {
    self->possible &= GA_MIN(a, b) >= INT64_MIN && GA_MAX(a, b) <= INT64_MAX;
    value->low = self->possible ? GA_MIN(a, b) : 0;
    value->high = self->possible ? GA_MAX(a, b) : 0;
}

/* No entry above this one may be computed. */
static void compute(lowering *self, term *value) {
    if (value->place == COMPUTED)
        return;
    if (self->computed++)
        emit(self, GA_INTEGER_PUSH, 0, 0, 0);
    self->possible &= self->computed <= GA_INTEGER_DEPTH + 1;
    if (value->place == COLUMN)
        emit(self, GA_INTEGER_LOAD, value->column, 0, 0);
    else
        emit(self, GA_INTEGER_SCALE, 0, 0, value->low);
    value->place = COMPUTED;
}

static void scale(lowering *self, term *value, ga_i128 factor, ga_i128 offset) {
    self->possible &= ga_magnitude_bits(factor) < 64 && ga_magnitude_bits(offset) < 64;
    if (!self->possible || (factor == 1 && offset == 0))
        return;
    if (value->place != CONSTANT) {
        compute(self, value);
        emit(self, GA_INTEGER_SCALE, 0, factor, offset);
    }
    set_bounds(self, value, value->low * factor + offset, value->high * factor + offset);
}

/* The one of two entries to work on in registers. The other becomes the operand of a step. */
static bool works_on_second(const term *a, const term *b) {
    return b->place == COMPUTED || a->place == CONSTANT;
}

static int operand_of(lowering *self, const term *value) {
    self->computed -= value->place == COMPUTED;
    return value->place == COMPUTED ? GA_INTEGER_POP : value->column;
}

/* a + sign * b, at the larger of their scales. */
static term add(lowering *self, term a, term b, int sign) {
    int common = GA_MAX(a.scale, b.scale);
    self->possible &= common - GA_MIN(a.scale, b.scale) <= 18;
    if (!self->possible)
        return a;
    ga_i128 factors[2] = {ga_power_of_ten(common - a.scale), sign * ga_power_of_ten(common - b.scale)};
    bool second = works_on_second(&a, &b);
    term sum = second ? b : a, other = second ? a : b;
    set_bounds(self, &other, other.low * factors[!second], other.high * factors[!second]);
    scale(self, &sum, factors[second], other.place == CONSTANT ? other.low : 0);
    if (other.place != CONSTANT) {
        compute(self, &sum);
        emit(self, GA_INTEGER_ADD, operand_of(self, &other), factors[!second], 0);
        set_bounds(self, &sum, sum.low + other.low, sum.high + other.high);
    }
    sum.scale = common;
    return sum;
}

static term multiply(lowering *self, term a, term b) {
    term product = works_on_second(&a, &b) ? b : a, other = works_on_second(&a, &b) ? a : b;
    if (other.place == CONSTANT) {
        scale(self, &product, other.low, 0);
    } else {
        compute(self, &product);
        emit(self, GA_INTEGER_MULTIPLY, operand_of(self, &other), 0, 0);
        ga_i128 w = a.low * b.low, x = a.low * b.high, y = a.high * b.low, z = a.high * b.high;
        set_bounds(self, &product, GA_MIN(GA_MIN(w, x), GA_MIN(y, z)), GA_MAX(GA_MAX(w, x), GA_MAX(y, z)));
    }
    product.scale = a.scale + b.scale;
    self->possible &= product.scale <= GA_MAX_SCALE;
    return product;
}

/* Whether comparing the value with `pivot` has one of these outcomes. */
static term test(lowering *self, term value, ga_i128 pivot, int outcomes) {
    bool outside = outcomes == (GA_LESS | GA_GREATER);
    ga_i128 first = outcomes & GA_LESS && !outside ? INT64_MIN : pivot + (outcomes == GA_GREATER);
    ga_i128 last = outcomes & GA_GREATER && !outside ? INT64_MAX : pivot - (outcomes == GA_LESS);
    self->possible &= first <= last;
    compute(self, &value);
    emit(self, GA_INTEGER_TEST, outside, last - first, first);
    return (term){.place = COMPUTED, .high = 1};
}

static term lower_binary(lowering *self, ga_step step, term a, term b) {
    switch (step.op) {
    case GA_OP_ADD:
    case GA_OP_SUBTRACT:
        return add(self, a, b, step.op == GA_OP_ADD ? 1 : -1);
    case GA_OP_MULTIPLY:
    case GA_OP_AND:
        return multiply(self, a, b);
    case GA_OP_OR:
        return test(self, add(self, a, b, 1), 0, GA_GREATER);
    case GA_OP_COMPARE:
        return b.place == CONSTANT && a.scale == b.scale ? test(self, a, b.low, step.mode)
                                                         : test(self, add(self, a, b, -1), 0, step.mode);
    default:
        self->possible = false;
        return a;
    }
}

static void lower_unary(lowering *self, ga_step step, term *value) {
    if (step.op == GA_OP_NOT || step.op == GA_OP_NEGATE) {
        scale(self, value, -1, step.op == GA_OP_NOT);
    } else if (step.op == GA_OP_DATE_TO_TIMESTAMP) {
        self->possible &= value->low >= GA_FIRST_DATE && value->high < GA_END_TIMESTAMP_DATE;
        scale(self, value, GA_MICROSECONDS_PER_DAY, 0);
    } else {
        self->possible &= step.op == GA_OP_TO_NUMERIC || (step.op == GA_OP_TO_INT && step.kind == GA_INT);
    }
}

static term load(lowering *self, int column, const ga_stats *stats) {
    self->possible &= !stats->seen && ga_stats_has_values(stats) && !ga_stats_are_irregular(stats);
    return (term){COLUMN, column, ga_bit_length(stats->tags) - 1, ga_stats_min(stats), ga_stats_max(stats)};
}

static void consume(lowering *self, ga_step step, term value, ga_stats *stats) {
    compute(self, &value);
    self->computed--;
    emit(self, step.op == GA_OP_FILTER ? GA_INTEGER_FILTER : GA_INTEGER_STORE, step.index, 0, 0);
    if (step.op == GA_OP_STORE) {
        stats[step.index] = (ga_stats){0};
        ga_stats_add(&stats[step.index], step.kind, ga_make_value(value.low, value.scale));
        ga_stats_add(&stats[step.index], step.kind, ga_make_value(value.high, value.scale));
    }
}

static bool has_integer_result(ga_step step) {
    return step.op == GA_OP_TO_INT ||
           (step.kind == GA_INT &&
            (step.op == GA_OP_NEGATE || (step.op >= GA_OP_ADD && step.op <= GA_OP_MULTIPLY)));
}

static void lower_step(lowering *self, ga_step step, const ga_value *constant, ga_stats *stats) {
    self->depth -= ga_op_arguments(step.op);
    term *top = &self->stack[self->depth];
    self->depth += ga_op_pushes(step.op);
    self->possible &= step.kind != GA_FLOAT && step.kind != GA_UUID && step.op != GA_OP_CASE;
    if (step.op == GA_OP_LOAD) {
        *top = load(self, step.index, &stats[step.index]);
    } else if (constant) {
        self->possible &=
            constant->tag <= GA_MAX_SCALE && (step.kind != GA_NUMERIC || ga_is_narrow(*constant));
        *top = (term){CONSTANT, 0, constant->tag, constant->low, constant->low};
    } else if (!ga_op_pushes(step.op)) {
        consume(self, step, *top, stats);
    } else if (step.op < GA_OP_ADD) {
        lower_unary(self, step, top);
    } else {
        *top = lower_binary(self, step, top[0], top[1]);
    }
    if (self->possible && has_integer_result(step))
        self->possible =
            ga_int_checked(top->low, step.mode).tag == 0 && ga_int_checked(top->high, step.mode).tag == 0;
}

bool ga_evaluate_lowered(ga_rows *rows, const ga_plan *plan, const ga_value *constants, ga_stats *stats) {
    lowering self = {.possible = plan->rows.count > 0};
    for (int s = 0; s < plan->rows.count && self.possible; s++) {
        ga_step step = plan->steps[plan->rows.first + s];
        lower_step(&self, step,
                   step.op == GA_OP_CONSTANT ? &constants[plan->constants[step.index].first] : NULL, stats);
    }
    if (!self.possible)
        return false;
    for (uint32_t c = plan->ncolumns; c < rows->frame.ncolumns; c++) {
        ga_column whole = ga_scratch_column(&rows->scratch, ga_rows_padded(rows), false, false);
        if (ga_stats_min(&stats[c]) >= INT32_MIN && ga_stats_max(&stats[c]) <= INT32_MAX)
            whole.width = sizeof(int32_t);
        whole.tag = (uint8_t)ga_trailing_zeros(stats[c].tags);
        ga_rows_set_column(rows, c, whole);
    }
    ga_rows_prepare(rows, plan, plan->rows);
    self.args.frame = rows->frame;
    ga_rows_launch(rows, GA_KERNEL_evaluate_integers, &self.args);
    return true;
}
