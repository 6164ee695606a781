#include "service/lower.h"

#include <float.h>

#include "core/scalar.h"

/* Floats between 2^-this and 2^this are far from any error, and from the limits of an exact sum. */
#define FLOAT_REACH 300

typedef enum {
    CONSTANT, /* low and high are its value */
    COLUMN,
    COMPUTED /* in the kernel's registers if it is the topmost such, else on its stack */
} place;

/* What is known of an entry of the program's stack. */
typedef struct {
    place place;
    int column, scale;
    ga_i128 low, high; /* for a float, of its bits */

    /* A float is below 2^top, and a multiple of 2^-bottom. If `rough`, these may be far out, or it may be -0.
     */
    int top, bottom;
    bool rough;

    uint64_t nulls; /* it is NULL where any of these columns is, and the rest says nothing of those rows */
} term;

typedef struct {
    const ga_plan *plan;
    const ga_value *values;
    ga_round *round;
    uint8_t same_as[GA_MAX_FRAME_COLUMNS]; /* for a stored column that is only another one */
    bool rough[GA_MAX_FRAME_COLUMNS];      /* for a stored float, as in its term */
    bool filters;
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

/* For the topmost entry. */
static void replace_nulls(lowering *self, term *value, int64_t replacement) {
    if (!value->nulls)
        return;
    compute(self, value);
    for (; value->nulls; value->nulls &= value->nulls - 1)
        emit(self, GA_INTEGER_MASK, ga_trailing_zeros(value->nulls), 0, replacement);
    set_bounds(self, value, GA_MIN(value->low, replacement), GA_MAX(value->high, replacement));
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

static term computed_float(lowering *self, int top, int bottom, bool rough) {
    self->possible &= top <= FLOAT_REACH && bottom <= FLOAT_REACH && GA_MIN(top, bottom) >= -FLOAT_REACH;
    return (term){COMPUTED,   .low = INT64_MIN, .high = INT64_MAX,
                  .top = top, .bottom = bottom, .rough = rough};
}

/* Leaves a `op` b in the registers, or a `op` -b. Only a division by a constant does not commute. */
static void combine_floats(lowering *self, ga_integer_op op, term a, term b, bool negated) {
    const bool second = b.place != CONSTANT && works_on_second(&a, &b);
    term value = second ? b : a, other = second ? a : b;
    compute(self, &value);
    if (second && negated)
        emit(self, GA_INTEGER_SCALE, 0, 1, INT64_MIN);
    emit(self, op, other.place == CONSTANT ? GA_INTEGER_CONSTANT : operand_of(self, &other),
         negated && !second ? INT64_MIN : 0, other.low);
}

/* Adding zero changes only -0. */
static void clear_negative_zero(lowering *self) {
    emit(self, GA_INTEGER_FLOAT_ADD, GA_INTEGER_CONSTANT, 0, 0);
}

/* The two parts of ga_float_product. A product of few bits loses nothing. */
static term exact_product(lowering *self, term a, term b, bool lost) {
    const int top = a.top + b.top, bottom = a.bottom + b.bottom;
    term rounded = computed_float(self, top, bottom, a.rough || b.rough);
    if (lost && top + bottom <= DBL_MANT_DIG && a.place != COMPUTED && b.place != COMPUTED)
        return (term){CONSTANT};
    combine_floats(self, lost ? GA_INTEGER_FLOAT_LOST : GA_INTEGER_FLOAT_MULTIPLY, a, b, false);
    if (lost)
        return computed_float(self, GA_MAX(top - DBL_MANT_DIG, 1 - bottom), bottom, rounded.rough);
    clear_negative_zero(self);
    if (self->possible && a.low > 0 && b.low > 0) {
        const double least = ga_as_double((int64_t)a.low) * ga_as_double((int64_t)b.low);
        rounded.bottom = GA_MIN(bottom, DBL_MANT_DIG - 1 - ilogb(least));
    }
    return rounded;
}

static term lower_floats(lowering *self, ga_step step, term a, term b) {
    self->possible &= step.op > GA_OP_DIVIDE || step.mode == 64;
    switch (step.op) {
    case GA_OP_ADD:
    case GA_OP_SUBTRACT:
        combine_floats(self, GA_INTEGER_FLOAT_ADD, a, b, step.op == GA_OP_SUBTRACT);
        return computed_float(self, GA_MAX(a.top, b.top) + 1, GA_MAX(a.bottom, b.bottom), true);
    case GA_OP_MULTIPLY:
        combine_floats(self, GA_INTEGER_FLOAT_MULTIPLY, a, b, false);
        return computed_float(self, a.top + b.top, a.bottom + b.bottom, true);
    case GA_OP_DIVIDE:
        self->possible &= b.place == CONSTANT && b.low != 0;
        combine_floats(self, GA_INTEGER_FLOAT_DIVIDE, a, b, false);
        return computed_float(self, a.top - b.top + 2, a.bottom + b.top + DBL_MANT_DIG, true);
    case GA_OP_PRODUCT:
        return exact_product(self, a, b, step.mode);
    case GA_OP_COMPARE:
        /* The bits of the difference have its sign. */
        combine_floats(self, GA_INTEGER_FLOAT_ADD, a, b, true);
        clear_negative_zero(self);
        return test(self, (term){.place = COMPUTED}, 0, step.mode);
    default:
        self->possible &= step.op == GA_OP_UNLESS_NULL && b.place != COMPUTED;
        return a;
    }
}

static term integer_to_float(lowering *self, term value) {
    const int bits = GA_MAX(ga_magnitude_bits(value.low), ga_magnitude_bits(value.high));
    compute(self, &value);
    emit(self, GA_INTEGER_TO_FLOAT, 0, 0, 0);
    return computed_float(self, GA_MAX(bits, 1) + (bits > DBL_MANT_DIG), 0, bits > DBL_MANT_DIG);
}

static void bound_float(lowering *self, term *value, const ga_stats *stats) {
    const term bounds = stats->top ? computed_float(self, (int)stats->top - GA_EXPONENT_BIAS,
                                                    (int)stats->bottom - GA_EXPONENT_BIAS, false)
                                   : (term){CONSTANT};
    self->possible &= !(stats->seen & ~(uint64_t)GA_SEEN_NULL);
    value->top = bounds.top;
    value->bottom = bounds.bottom;
}

/* Only the periods that the times can be in are searched. */
static term floor_time(lowering *self, ga_step step, term time, term unit) {
    const ga_constant *list = &self->plan->constants[step.index];
    const ga_value *first = ga_last_not_above(self->values + list->first, list->count, (int64_t)time.low);
    const ga_value *last = ga_last_not_above(self->values + list->first, list->count, (int64_t)time.high);
    self->possible &= unit.place == CONSTANT && unit.low > 0 && first->low <= time.low && first <= last &&
                      last - first < UINT16_MAX;
    if (!self->possible)
        return time;
    compute(self, &time);
    emit(self, GA_INTEGER_TIME_FLOOR, (int)(last - first + 1), unit.low, first - self->values);
    set_bounds(self, &time, time.low - GA_MAX(unit.low, GA_MICROSECONDS_PER_SECOND), time.high);
    return time;
}

static term lower_binary(lowering *self, ga_step step, term a, term b) {
    switch (step.op) {
    case GA_OP_ADD:
    case GA_OP_SUBTRACT:
        return add(self, a, b, step.op == GA_OP_ADD ? 1 : -1);
    case GA_OP_MULTIPLY:
    case GA_OP_AND:
        return multiply(self, a, b);
    case GA_OP_UNLESS_NULL:
        b.scale = a.scale;
        return b.place == COMPUTED ? add(self, a, b, 0) : a;
    case GA_OP_TIME_FLOOR:
        return floor_time(self, step, a, b);
    case GA_OP_COALESCE:
        self->possible &= b.place == CONSTANT && !b.nulls && a.scale == b.scale;
        replace_nulls(self, &a, (int64_t)b.low);
        return a;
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

/* Both arms must have one scale, since the result's scale would otherwise vary from row to row. */
static term choose(lowering *self, term otherwise, term then, term condition) {
    self->possible &= otherwise.place == CONSTANT && otherwise.scale == then.scale &&
                      (then.place == CONSTANT || otherwise.low == 0);
    if (!self->possible)
        return then;
    term chosen = add(self, otherwise, multiply(self, add(self, then, otherwise, -1), condition), 1);
    chosen.top = GA_MAX(then.top, otherwise.top);
    chosen.bottom = GA_MAX(then.bottom, otherwise.bottom);
    chosen.rough = true;
    return chosen;
}

static term constant_of(lowering *self, int kind, ga_value value) {
    self->possible &= value.tag <= GA_MAX_SCALE && (kind != GA_NUMERIC || ga_is_narrow(value));
    term constant = {CONSTANT, .scale = value.tag, .low = value.low, .high = value.low};
    if (kind == GA_FLOAT) {
        ga_stats stats = {0};
        ga_stats_add(&stats, kind, value);
        bound_float(self, &constant, &stats);
    }
    return constant;
}

static term find_in_list(lowering *self, ga_step step, term value) {
    const ga_constant *list = &self->plan->constants[step.index];
    term found = {CONSTANT};
    self->possible &= value.place == COLUMN && step.kind != GA_NUMERIC && !list->has_null &&
                      list->count <= GA_LOWERED_LIST && (list->count || !value.nulls);
    for (uint32_t v = 0; v < list->count && self->possible; v++)
        found = add(self, found, test(self, value, self->values[list->first + v].low, GA_EQUAL), 1);
    return test(self, found, 0, GA_GREATER);
}

static void lower_unary(lowering *self, ga_step step, term *value) {
    if (step.op == GA_OP_TO_FLOAT) {
        self->possible &= step.mode == 64 && step.kind != GA_NUMERIC;
        *value = step.kind == GA_INT ? integer_to_float(self, *value) : *value;
    } else if (step.kind == GA_FLOAT) {
        self->possible &= step.op == GA_OP_NEGATE;
        compute(self, value);
        emit(self, GA_INTEGER_SCALE, 0, 1, INT64_MIN);
        *value = computed_float(self, value->top, value->bottom, true);
    } else if (step.op == GA_OP_IN) {
        *value = find_in_list(self, step, *value);
    } else if (step.op == GA_OP_IS_NULL) {
        value->place = value->place == COLUMN ? CONSTANT : value->place;
        value->scale = 0;
        scale(self, value, 0, 0);
        replace_nulls(self, value, 1);
    } else if (step.op == GA_OP_NOT || step.op == GA_OP_NEGATE) {
        scale(self, value, -1, step.op == GA_OP_NOT);
    } else if (step.op == GA_OP_DATE_TO_TIMESTAMP) {
        self->possible &= value->low >= GA_FIRST_DATE && value->high < GA_END_TIMESTAMP_DATE;
        scale(self, value, GA_MICROSECONDS_PER_DAY, 0);
    } else {
        self->possible &= step.op == GA_OP_TO_NUMERIC || (step.op == GA_OP_TO_INT && step.kind != GA_NUMERIC);
    }
}

static term load(lowering *self, int column) {
    const ga_stats *stats = &self->round->stats[column];
    const bool nullable = stats->seen == GA_SEEN_NULL && self->same_as[column] < 64;
    self->possible &= !self->round->unmeasured[column] && (!stats->seen || nullable) &&
                      ga_stats_has_values(stats) && !ga_stats_are_irregular(stats);
    term value = {COLUMN,
                  self->same_as[column],
                  ga_bit_length(stats->tags) - 1,
                  ga_stats_min(stats),
                  ga_stats_max(stats),
                  .rough = self->rough[column],
                  .nulls = nullable ? GA_BIT(self->same_as[column]) : 0};
    if (self->round->kinds[column] == GA_FLOAT)
        bound_float(self, &value, stats);
    return value;
}

static void describe(ga_stats *stats, int kind, term value) {
    stats->seen |= value.nulls ? GA_SEEN_NULL : 0;
    ga_stats_add(stats, kind == GA_FLOAT ? GA_INT : kind, ga_make_value(value.low, value.scale));
    ga_stats_add(stats, kind == GA_FLOAT ? GA_INT : kind, ga_make_value(value.high, value.scale));
    if (kind == GA_FLOAT && (value.low || value.high)) {
        stats->top = (uint64_t)(GA_EXPONENT_BIAS + value.top);
        stats->bottom = (uint64_t)(GA_EXPONENT_BIAS + value.bottom);
    }
}

static void consume(lowering *self, ga_step step, term value) {
    if (step.op == GA_OP_STORE) {
        ga_stats *stats = &self->round->stats[step.index];
        *stats = (ga_stats){0};
        self->round->unmeasured[step.index] = false;
        if (!self->possible)
            return;
        describe(stats, step.kind, value);
        self->rough[step.index] = step.kind == GA_FLOAT && value.rough;
        if (value.place == COLUMN &&
            (!value.nulls || (value.column < 64 && value.nulls == GA_BIT(value.column)))) {
            self->same_as[step.index] = (uint8_t)value.column;
            return;
        }
    } else if (value.place == CONSTANT && value.low) {
        return;
    }
    compute(self, &value);
    self->computed--;
    self->filters |= step.op == GA_OP_FILTER;
    emit(self, step.op == GA_OP_FILTER ? GA_INTEGER_FILTER : GA_INTEGER_STORE, step.index, 0, 0);
    if (value.nulls) {
        emit(self, GA_INTEGER_SCALE, 0, 0, value.scale);
        replace_nulls(self, &value, GA_TAG_NULL);
        emit(self, GA_INTEGER_STORE_TAGS, step.index, 0, 0);
    }
}

static bool has_integer_result(ga_step step) {
    return step.op == GA_OP_TO_INT ||
           (step.kind == GA_INT &&
            (step.op == GA_OP_NEGATE || (step.op >= GA_OP_ADD && step.op <= GA_OP_MULTIPLY)));
}

/* Marks the steps of whose results it matters only whether they are true. */
static void find_conditions(const ga_step *steps, int count, bool *conditions) {
    bool wanted[GA_MAX_DEPTH] = {0};
    for (int s = count - 1, depth = 0; s >= 0; s--) {
        const int op = steps[s].op;
        conditions[s] = ga_op_pushes(op) && depth > 0 && wanted[--depth];
        for (int a = 0; a < ga_op_arguments(op); a++)
            wanted[depth++] = op == GA_OP_FILTER || (op == GA_OP_CASE && a == 2) ||
                              ((op == GA_OP_AND || op == GA_OP_OR) && conditions[s]);
    }
}

static void lower_step(lowering *self, ga_step step, bool is_condition) {
    self->depth -= ga_op_arguments(step.op);
    term *top = &self->stack[self->depth];
    uint64_t nulls = 0;
    for (int a = 0; a < ga_op_arguments(step.op) && step.op != GA_OP_IS_NULL && step.op != GA_OP_COALESCE;
         a++)
        nulls |= top[a].nulls;
    self->possible &= !nulls || (step.op != GA_OP_AND && step.op != GA_OP_OR && step.op != GA_OP_CASE);
    self->depth += ga_op_pushes(step.op);
    self->possible &= step.kind != GA_UUID;
    if (step.op == GA_OP_LOAD)
        *top = load(self, step.index);
    else if (step.op == GA_OP_CONSTANT)
        *top = constant_of(self, step.kind, self->values[self->plan->constants[step.index].first]);
    else if (!ga_op_pushes(step.op))
        consume(self, step, *top);
    else if (step.op < GA_OP_ADD)
        lower_unary(self, step, top);
    else if (step.op < GA_OP_CASE)
        *top = (step.kind == GA_FLOAT ? lower_floats : lower_binary)(self, step, top[0], top[1]);
    else
        *top = choose(self, top[0], top[1], top[2]);
    if (self->possible && has_integer_result(step))
        self->possible =
            ga_int_checked(top->low, step.mode).tag == 0 && ga_int_checked(top->high, step.mode).tag == 0;
    top->nulls |= nulls;
    if (is_condition)
        replace_nulls(self, top, 0);
}

static void place_column(const lowering *self, int column) {
    ga_rows *rows = &self->round->rows;
    self->round->unmeasured[column] = self->rough[column];
    if (self->same_as[column] != column) {
        for (uint32_t p = 0; p < rows->frame.npieces; p++)
            ga_rows_piece(rows, p)[column] = ga_rows_piece(rows, p)[self->same_as[column]];
        return;
    }
    ga_rows_set_column(rows, (uint32_t)column,
                       ga_scratch_packed(&rows->scratch, &self->round->stats[column], ga_rows_padded(rows)));
}

bool ga_evaluate_lowered(ga_round *round, const ga_programs *programs, ga_program program,
                         const ga_value *values) {
    const ga_plan *plan = programs->plan;
    ga_rows *rows = &round->rows;
    const ga_step *steps = plan->steps + program.first;
    lowering self = {.plan = plan, .values = values, .round = round, .possible = true};
    for (uint32_t c = 0; c < rows->frame.ncolumns; c++)
        self.same_as[c] = (uint8_t)c;
    bool conditions[GA_MAX_STEPS];
    find_conditions(steps, program.count, conditions);
    for (int s = 0; s < program.count && self.possible; s++)
        lower_step(&self, steps[s], conditions[s]);
    if (!self.possible)
        return false;
    for (int s = 0; s < program.count; s++)
        if (steps[s].op == GA_OP_STORE)
            place_column(&self, steps[s].index);
    if (self.args.nsteps == 0)
        return true;
    ga_rows_upload(rows);
    self.args.frame = rows->frame;
    self.args.values = programs->values;
    ga_program_will_read(&self.args.frame, plan, program);
    self.args.live = self.filters ? ga_rows_mask(rows) : NULL;
    ga_rows_launch(rows, GA_KERNEL_evaluate_integers, &self.args);
    if (self.filters)
        rows->frame.live = self.args.live;
    return true;
}
