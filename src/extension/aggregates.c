/* How PostgreSQL runs those gpu_* aggregates that are not copies of built-in ones. */
#include "extension/compat.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/float.h"
#include "utils/memutils.h"
#include "utils/sortsupport.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "extension/aggregates.h"

#define FIRST_CAPACITY 4

/* The memory that lasts as long as the group. */
static MemoryContext group_memory(FunctionCallInfo fcinfo) {
    MemoryContext memory;
    if (!AggCheckCallContext(fcinfo, &memory))
        elog(ERROR, "aggregate function called in non-aggregate context");
    return memory;
}

static void *state_argument(FunctionCallInfo fcinfo, int number) {
    return PG_ARGISNULL(number) ? NULL : PG_GETARG_POINTER(number);
}

static Datum state_result(FunctionCallInfo fcinfo, void *state) {
    fcinfo->isnull = !state;
    PG_RETURN_POINTER(state);
}

static bytea *new_bytea(size_t bytes) {
    bytea *result = palloc(VARHDRSZ + bytes);
    SET_VARSIZE(result, VARHDRSZ + bytes);
    return result;
}

/* gpu_median keeps every value. A parallel worker hands them over as one bytea. */

#define MAX_MEDIAN_VALUES 100000000

/* A window's frame gains a few values between results, and those are placed one by one. */
#define FEW_UNSORTED 16

typedef struct {
    float8 *values;
    size_t count, capacity;
    size_t sorted; /* how many of the first values are in order */
} Median;

#define ST_SORT sort_floats
#define ST_ELEMENT_TYPE float8
#define ST_COMPARE(a, b) (float8_gt(*(a), *(b)) - float8_lt(*(a), *(b)))
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

static Median *add_to_median(FunctionCallInfo fcinfo, Median *median, const void *values, size_t count) {
    if (!median) {
        MemoryContext memory = group_memory(fcinfo);
        median = MemoryContextAllocZero(memory, sizeof *median);
        median->capacity = FIRST_CAPACITY;
        median->values = MemoryContextAlloc(memory, FIRST_CAPACITY * sizeof(float8));
    }
    size_t needed = median->count + count;
    if (needed > MAX_MEDIAN_VALUES)
        ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
                errmsg("gpu_median cannot hold more than %d values of a group in memory", MAX_MEDIAN_VALUES),
                errhint("Use percentile_cont(0.5), which can sort on disk."));
    if (needed > median->capacity) {
        median->capacity = Min(Max(needed, 2 * median->capacity), MAX_MEDIAN_VALUES);
        median->values = repalloc(median->values, median->capacity * sizeof(float8));
    }
    memcpy(median->values + median->count, values, count * sizeof(float8));
    median->count = needed;
    return median;
}

static void sort_median(Median *median) {
    float8 *values = median->values;
    if (median->count - median->sorted > FEW_UNSORTED) {
        sort_floats(values, median->count);
        median->sorted = median->count;
    }
    for (; median->sorted < median->count; median->sorted++) {
        size_t place = median->sorted;
        float8 value = values[place];
        for (; place > 0 && float8_gt(values[place - 1], value); place--)
            values[place] = values[place - 1];
        values[place] = value;
    }
}

PG_FUNCTION_INFO_V1(gpuagg_median_step);
Datum gpuagg_median_step(PG_FUNCTION_ARGS) {
    Median *median = state_argument(fcinfo, 0);
    if (!PG_ARGISNULL(1))
        median = add_to_median(fcinfo, median, &(float8){PG_GETARG_FLOAT8(1)}, 1);
    return state_result(fcinfo, median);
}

PG_FUNCTION_INFO_V1(gpuagg_median_combine);
Datum gpuagg_median_combine(PG_FUNCTION_ARGS) {
    Median *median = state_argument(fcinfo, 0);
    const bytea *values = state_argument(fcinfo, 1);
    if (values)
        median =
            add_to_median(fcinfo, median, VARDATA(values), (VARSIZE(values) - VARHDRSZ) / sizeof(float8));
    return state_result(fcinfo, median);
}

PG_FUNCTION_INFO_V1(gpuagg_median_serialize);
Datum gpuagg_median_serialize(PG_FUNCTION_ARGS) {
    const Median *median = state_argument(fcinfo, 0);
    bytea *values = new_bytea(median->count * sizeof(float8));
    memcpy(VARDATA(values), median->values, median->count * sizeof(float8));
    PG_RETURN_BYTEA_P(values);
}

/* A deserialized state goes straight to the combine function, so those here read the serialized form. */
PG_FUNCTION_INFO_V1(gpuagg_deserialize);
Datum gpuagg_deserialize(PG_FUNCTION_ARGS) {
    PG_RETURN_POINTER(PG_GETARG_BYTEA_P(0));
}

PG_FUNCTION_INFO_V1(gpuagg_median_final);
Datum gpuagg_median_final(PG_FUNCTION_ARGS) {
    Median *median = state_argument(fcinfo, 0);
    sort_median(median);
    float8 low = median->values[(median->count - 1) / 2], high = median->values[median->count / 2];
    /* percentile_cont rounds and overflows like this, and not like the mean of the two. */
    PG_RETURN_FLOAT8(median->count % 2 ? low : low + 0.5 * (high - low));
}

/* gpu_top_k collects up to 2k values, keeps the largest k, and from then on takes only larger ones. */

typedef struct {
    const TypeCacheEntry *type;
    SortSupportData descending;
} Order;

typedef struct {
    Order *order;
    Datum *values;
    int32 k, count, capacity;
    bool trimmed; /* the first k values are in order, and the others are larger than the last of those */
} TopK;

/* In the serialized form, an array of the values follows this. */
typedef struct {
    int32 vl_len_;
    int32 k;
} TopKHeader;

/* The groups of one aggregate call share an order. */
static Order *order_of(FunctionCallInfo fcinfo, Oid type_id) {
    if (fcinfo->flinfo->fn_extra)
        return fcinfo->flinfo->fn_extra;
    const TypeCacheEntry *type = lookup_type_cache(type_id, TYPECACHE_GT_OPR);
    if (!OidIsValid(type->gt_opr))
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
                errmsg("could not identify an ordering operator for type %s", format_type_be(type_id)));
    Order *order = MemoryContextAllocZero(fcinfo->flinfo->fn_mcxt, sizeof *order);
    order->type = type;
    order->descending.ssup_cxt = fcinfo->flinfo->fn_mcxt;
    order->descending.ssup_collation = PG_GET_COLLATION();
    PrepareSortSupportFromOrderingOp(type->gt_opr, &order->descending);
    fcinfo->flinfo->fn_extra = order;
    return order;
}

static int compare_values(const void *a, const void *b, void *order) {
    CHECK_FOR_INTERRUPTS();
    return ApplySortComparator(*(const Datum *)a, false, *(const Datum *)b, false,
                               &((Order *)order)->descending);
}

static TopK *new_top_k(FunctionCallInfo fcinfo, Oid type_id, int32 k) {
    if (k < 1 || k > GA_MAX_TOP_K)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("k of gpu_top_k must be between 1 and %d, not %d", GA_MAX_TOP_K, k));
    MemoryContext memory = group_memory(fcinfo);
    TopK *top = MemoryContextAlloc(memory, sizeof *top);
    *top = (TopK){.order = order_of(fcinfo, type_id), .k = k, .capacity = Min(FIRST_CAPACITY, 2 * k)};
    top->values = MemoryContextAlloc(memory, top->capacity * sizeof(Datum));
    return top;
}

static void check_same_k(const TopK *top, int32 k) {
    if (k != top->k)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("k of gpu_top_k must be the same in all rows of a group"),
                errdetail("It is %d in one row and %d in another.", Min(k, top->k), Max(k, top->k)));
}

static void trim_top_k(TopK *top) {
    qsort_arg(top->values, top->count, sizeof(Datum), compare_values, top->order);
    for (; top->count > top->k; top->count--)
        if (!top->order->type->typbyval)
            pfree(DatumGetPointer(top->values[top->count - 1]));
    top->trimmed = top->count == top->k;
}

static void add_to_top_k(FunctionCallInfo fcinfo, TopK *top, Datum value) {
    const TypeCacheEntry *type = top->order->type;
    /* Short headers go too, or making an array would put its own short-lived copies into the state. */
    if (type->typlen == -1)
        value = PointerGetDatum(PG_DETOAST_DATUM(value));
    if (top->trimmed && compare_values(&value, &top->values[top->k - 1], top->order) >= 0)
        return;
    if (top->count == top->capacity) {
        top->capacity = Min(2 * top->capacity, 2 * top->k);
        top->values = repalloc(top->values, top->capacity * sizeof(Datum));
    }
    MemoryContext outer = MemoryContextSwitchTo(group_memory(fcinfo));
    top->values[top->count++] = datumCopy(value, type->typbyval, type->typlen);
    MemoryContextSwitchTo(outer);
    if (top->count == 2 * top->k)
        trim_top_k(top);
}

static ArrayType *top_k_array(TopK *top) {
    const TypeCacheEntry *type = top->order->type;
    trim_top_k(top);
    return construct_array(top->values, top->count, type->type_id, type->typlen, type->typbyval,
                           type->typalign);
}

PG_FUNCTION_INFO_V1(gpuagg_top_k_step);
Datum gpuagg_top_k_step(PG_FUNCTION_ARGS) {
    TopK *top = state_argument(fcinfo, 0);
    if (PG_ARGISNULL(2))
        ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("k of gpu_top_k must not be null"));
    if (!top)
        top = new_top_k(fcinfo, get_fn_expr_argtype(fcinfo->flinfo, 1), PG_GETARG_INT32(2));
    check_same_k(top, PG_GETARG_INT32(2));
    if (!PG_ARGISNULL(1))
        add_to_top_k(fcinfo, top, PG_GETARG_DATUM(1));
    PG_RETURN_POINTER(top);
}

PG_FUNCTION_INFO_V1(gpuagg_top_k_combine);
Datum gpuagg_top_k_combine(PG_FUNCTION_ARGS) {
    TopK *top = state_argument(fcinfo, 0);
    const TopKHeader *header = state_argument(fcinfo, 1);
    if (!header)
        return state_result(fcinfo, top);
    /* A bytea is not aligned enough for every type of element. */
    ArrayType *array = palloc(VARSIZE(header) - sizeof *header);
    memcpy(array, header + 1, VARSIZE(header) - sizeof *header);
    if (!top)
        top = new_top_k(fcinfo, ARR_ELEMTYPE(array), header->k);
    check_same_k(top, header->k);

    const TypeCacheEntry *type = top->order->type;
    Datum *values;
    int count;
    deconstruct_array(array, type->type_id, type->typlen, type->typbyval, type->typalign, &values, NULL,
                      &count);
    for (int i = 0; i < count; i++)
        add_to_top_k(fcinfo, top, values[i]);
    PG_RETURN_POINTER(top);
}

PG_FUNCTION_INFO_V1(gpuagg_top_k_serialize);
Datum gpuagg_top_k_serialize(PG_FUNCTION_ARGS) {
    TopK *top = state_argument(fcinfo, 0);
    const ArrayType *array = top_k_array(top);
    TopKHeader *header = (TopKHeader *)new_bytea(sizeof *header - VARHDRSZ + VARSIZE(array));
    header->k = top->k;
    memcpy(header + 1, array, VARSIZE(array));
    PG_RETURN_POINTER(header);
}

PG_FUNCTION_INFO_V1(gpuagg_top_k_final);
Datum gpuagg_top_k_final(PG_FUNCTION_ARGS) {
    TopK *top = state_argument(fcinfo, 0);
    if (!top || top->count == 0)
        PG_RETURN_NULL();
    PG_RETURN_ARRAYTYPE_P(top_k_array(top));
}

/* gpu_avg of intervals. PostgreSQL 17 dropped the built-in step, so a copy of it would stop pg_upgrade. */

typedef struct {
    int32 vl_len_;
    Interval sum;
    int64 count;
} IntervalMean;

static IntervalMean *add_to_mean(FunctionCallInfo fcinfo, IntervalMean *mean, Interval sum, int64 count) {
    if (!mean) {
        mean = MemoryContextAllocZero(group_memory(fcinfo), sizeof *mean);
        SET_VARSIZE(mean, sizeof *mean);
    }
    mean->sum = *DatumGetIntervalP(
        DirectFunctionCall2(interval_pl, IntervalPGetDatum(&mean->sum), IntervalPGetDatum(&sum)));
    mean->count += count;
    return mean;
}

PG_FUNCTION_INFO_V1(gpuagg_avg_interval_step);
Datum gpuagg_avg_interval_step(PG_FUNCTION_ARGS) {
    IntervalMean *mean = state_argument(fcinfo, 0);
    if (!PG_ARGISNULL(1))
        mean = add_to_mean(fcinfo, mean, *PG_GETARG_INTERVAL_P(1), 1);
    return state_result(fcinfo, mean);
}

PG_FUNCTION_INFO_V1(gpuagg_avg_interval_combine);
Datum gpuagg_avg_interval_combine(PG_FUNCTION_ARGS) {
    IntervalMean *mean = state_argument(fcinfo, 0), other;
    if (!PG_ARGISNULL(1)) {
        memcpy(&other, PG_GETARG_POINTER(1), sizeof other);
        mean = add_to_mean(fcinfo, mean, other.sum, other.count);
    }
    return state_result(fcinfo, mean);
}

PG_FUNCTION_INFO_V1(gpuagg_avg_interval_serialize);
Datum gpuagg_avg_interval_serialize(PG_FUNCTION_ARGS) {
    PG_RETURN_BYTEA_P(PG_GETARG_BYTEA_P_COPY(0));
}

PG_FUNCTION_INFO_V1(gpuagg_avg_interval_final);
Datum gpuagg_avg_interval_final(PG_FUNCTION_ARGS) {
    const IntervalMean *mean = state_argument(fcinfo, 0);
    return DirectFunctionCall2(interval_div, IntervalPGetDatum(&mean->sum),
                               Float8GetDatum((float8)mean->count));
}
