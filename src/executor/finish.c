#include "executor/finish.h"

#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"

/* No variance that a device can make has a root with this many digits before the point. */
#define ROOT_DIGITS 44

struct GaFinisher {
    GaOutputSpec output;
    const uint8 *arguments;
    const ga_plan *plan;
    FmgrInfo final_function;
    ArrayType *moments; /* its argument, which it only reads */
    int16 element_length;
    bool element_by_value;
    char element_alignment;

    const GaView *view;
    uint32 row;
};

GaFinisher *ga_finisher_create(const GaAggSpec *spec, const ga_plan *plan, int output) {
    if (ga_plain_result(spec, output) != GA_NONE)
        return NULL;
    GaFinisher *self = palloc0(sizeof *self);
    self->output = spec->outputs[output];
    self->arguments = spec->arguments + self->output.first;
    self->plan = plan;
    if (self->output.finish == GA_FINISH_MOMENTS) {
        fmgr_info(self->output.oid, &self->final_function);
        self->moments = construct_array(palloc0(self->output.count * sizeof(Datum)), self->output.count,
                                        FLOAT8OID, sizeof(float8), true, TYPALIGN_DOUBLE);
    }
    if (self->output.nelements)
        get_typlenbyvalalign(self->output.oid, &self->element_length, &self->element_by_value,
                             &self->element_alignment);
    return self;
}

static ga_value value_of(const GaFinisher *self, int result) {
    return ga_column_value(&self->view->columns[result], self->row);
}

static Datum datum_of(const GaFinisher *self, int result, GaForm form) {
    return ga_datum_from_value(form, value_of(self, result));
}

static Datum pad_text(Datum trimmed, int64 length) {
    const text *source = (const text *)DatumGetPointer(trimmed);
    size_t kept = VARSIZE_ANY_EXHDR(source), bytes = Max((uint64)length, kept);
    text *padded = palloc(VARHDRSZ + Min(bytes, MaxAllocSize));
    SET_VARSIZE(padded, VARHDRSZ + bytes);
    memcpy(VARDATA(padded), VARDATA_ANY(source), kept);
    memset(VARDATA(padded) + kept, ' ', bytes - kept);
    return PointerGetDatum(padded);
}

static Datum grouping(const GaFinisher *self, const uint8 *arguments) {
    const uint32 keys = self->plan->sets[(uint64)value_of(self, arguments[0]).low % GA_MAX_SETS];
    uint32 absent = 0;
    for (int a = 1; a < self->output.count; a++)
        absent = absent << 1 | !(keys >> arguments[a] & 1);
    return Int32GetDatum((int32)absent);
}

static Datum rounded(Datum number, int scale) {
    return DirectFunctionCall2(numeric_round, number, Int32GetDatum(scale));
}

/*
 * PostgreSQL divides n * sum(x^2) - sum(x)^2 by n^2 or n(n - 1), and gives the root the scale of the
 * quotient. Here the root is first taken to so many more digits that rounding it again cannot change it.
 */
static Datum exact_variance(const GaFinisher *self, const uint8 *arguments, bool *null) {
    const int64 count = value_of(self, arguments[0]).low, sample = (self->output.flags & GA_OF_SAMPLE) != 0;
    if ((*null = count <= sample))
        return (Datum)0;
    if (value_of(self, arguments[1]).tag > GA_MAX_SCALE)
        return ga_datum_from_value(GA_FORM_NUMERIC, ga_make_value(0, GA_TAG_NAN));
    const Datum sum = datum_of(self, arguments[1], GA_FORM_NUMERIC),
                zero = NumericGetDatum(int64_to_numeric(0));
    const Datum spread =
        DirectFunctionCall2(numeric_sub,
                            DirectFunctionCall2(numeric_mul, NumericGetDatum(int64_to_numeric(count)),
                                                datum_of(self, arguments[2], GA_FORM_NUMERIC)),
                            DirectFunctionCall2(numeric_mul, sum, sum));
    if (DatumGetBool(DirectFunctionCall2(numeric_le, spread, zero)))
        return zero;
    const Datum variance = DirectFunctionCall2(
        numeric_div, spread,
        ga_datum_from_value(GA_FORM_NUMERIC, ga_make_value((ga_i128)count * (count - sample), 0)));
    if (!(self->output.flags & GA_SQUARE_ROOT))
        return variance;
    const int scale = DatumGetInt32(DirectFunctionCall1(numeric_scale, variance));
    return rounded(DirectFunctionCall1(numeric_sqrt, rounded(variance, 2 * scale + ROOT_DIGITS)), scale);
}

static Datum from_moments(GaFinisher *self, const uint8 *arguments, bool *null) {
    float8 *state = (float8 *)ARR_DATA_PTR(self->moments);
    for (int a = 0; a < self->output.count; a++) {
        const ga_value value =
            arguments[a] == GA_NONE ? ga_make_value(0, GA_TAG_NULL) : value_of(self, arguments[a]);
        state[a] = value.tag == GA_TAG_NULL                             ? 0
                   : self->plan->results[arguments[a]].kind == GA_FLOAT ? ga_as_double(value.low)
                                                                        : ga_numeric_to_double(value);
    }
    LOCAL_FCINFO(call, 1);
    InitFunctionCallInfoData(*call, &self->final_function, 1, InvalidOid, NULL, NULL);
    call->args[0] = (NullableDatum){PointerGetDatum(self->moments), false};
    const Datum result = FunctionCallInvoke(call);
    *null = call->isnull;
    return result;
}

static Datum interval_of_parts(const GaFinisher *self, const uint8 *arguments) {
    Interval *sum = palloc(sizeof *sum);
    *sum = (Interval){.time = value_of(self, arguments[GA_PART_TIME]).low,
                      .day = (int32)value_of(self, arguments[GA_PART_DAYS]).low,
                      .month = (int32)value_of(self, arguments[GA_PART_MONTHS]).low};
    if (self->output.count == GA_PARTS)
        return IntervalPGetDatum(sum);
    return DirectFunctionCall2(interval_div, IntervalPGetDatum(sum),
                               Float8GetDatum((double)value_of(self, arguments[GA_PARTS]).low));
}

static Datum interval_between(const GaFinisher *self, const uint8 *arguments) {
    const Datum lower = datum_of(self, arguments[0], GA_FORM_INTERVAL),
                share = datum_of(self, arguments[2], GA_FORM_FLOAT8);
    if (DatumGetFloat8(share) == 0)
        return lower;
    const Datum gap = DirectFunctionCall2(interval_mi, datum_of(self, arguments[1], GA_FORM_INTERVAL), lower);
    return DirectFunctionCall2(interval_pl, DirectFunctionCall2(interval_mul, gap, share), lower);
}

static Datum finish_one(GaFinisher *self, const uint8 *arguments, bool *null) {
    if ((*null = value_of(self, arguments[0]).tag == GA_TAG_NULL))
        return (Datum)0;
    switch (self->output.finish) {
    case GA_FINISH_PADDED:
        return pad_text(
            ga_read_text(self->view->text, self->view->text_words, (uint64)value_of(self, arguments[0]).low),
            value_of(self, arguments[1]).low);
    case GA_FINISH_GROUPING:
        return grouping(self, arguments);
    case GA_FINISH_VARIANCE:
        return exact_variance(self, arguments, null);
    case GA_FINISH_MOMENTS:
        return from_moments(self, arguments, null);
    case GA_FINISH_INTERVAL:
        return interval_of_parts(self, arguments);
    case GA_FINISH_BETWEEN:
        return interval_between(self, arguments);
    default:
        return ga_view_datum(self->view, arguments[0], self->output.form, self->row, null);
    }
}

/* An array is NULL for a group that has no values, in which each element is NULL. */
static Datum finish_array(GaFinisher *self, bool *null) {
    Datum elements[UINT8_MAX];
    bool nulls[UINT8_MAX];
    int count = 0;
    *null = true;
    for (; count < self->output.nelements; count++) {
        elements[count] = finish_one(self, self->arguments + count * self->output.count, &nulls[count]);
        *null &= nulls[count];
        if (nulls[count] && self->output.flags & GA_ENDS_AT_NULL)
            break;
    }
    if (*null)
        return (Datum)0;
    return PointerGetDatum(construct_md_array(elements, nulls, 1, &count, &(int){1}, self->output.oid,
                                              self->element_length, self->element_by_value,
                                              self->element_alignment));
}

Datum ga_finish(GaFinisher *self, const GaView *view, uint32 row, bool *null) {
    self->view = view;
    self->row = row;
    return self->output.nelements ? finish_array(self, null) : finish_one(self, self->arguments, null);
}
