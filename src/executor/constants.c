/* Works out a plan's constants for one run, and writes them into its request. */
#include "executor/agg.h"

#include "executor/executor.h"
#include "mb/pg_wchar.h"
#include "pgtime.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/datetime.h"
#include "utils/lsyscache.h"

/* The rest of the segment is for the visibility map. */
#define MAX_CONSTANT_BYTES (GA_SEGMENT_BYTES / 2)

typedef struct {
    StringInfoData values, text;
} Pool;

/* Every value of a char(n) column has n characters, so the constant is given as many. */
static void add_text(Pool *pool, const GaConstantSpec *spec, Datum datum) {
    const struct varlena *text = PG_DETOAST_DATUM_PACKED(datum);
    StringInfoData bytes;
    initStringInfo(&bytes);
    appendBinaryStringInfo(&bytes, VARDATA_ANY(text), (int)VARSIZE_ANY_EXHDR(text));
    if (spec->padded_length >= 0) {
        bytes.len = bpchartruelen(bytes.data, bytes.len);
        appendStringInfoSpaces(&bytes, spec->padded_length - pg_mbstrlen_with_len(bytes.data, bytes.len));
    }
    int size = (int)(ga_text_size(bytes.len) * sizeof(uint64));
    enlargeStringInfo(&pool->text, size);
    ga_write_text((uint64 *)(pool->text.data + pool->text.len), bytes.data, bytes.len);
    pool->text.len += size;
    pfree(bytes.data);
}

static ga_value add_value(Pool *pool, const GaConstantSpec *spec, Datum datum, bool null) {
    ga_value value = ga_make_value(0, GA_TAG_NULL);
    if (!null && spec->form == GA_FORM_TEXT) {
        value = (ga_value){.low = -1, .high = pool->text.len / (int)sizeof(uint64)};
        add_text(pool, spec, datum);
    } else if (!null) {
        value = ga_value_from_datum(spec->form, datum);
    }
    appendBinaryStringInfo(&pool->values, (const char *)&value, sizeof value);
    return value;
}

static bool is_full(const Pool *pool) {
    return (size_t)pool->values.len + (size_t)pool->text.len > MAX_CONSTANT_BYTES;
}

/* Returns false if an element is too wide. */
static bool add_list(Pool *pool, const GaConstantSpec *spec, Datum datum, ga_constant *constant) {
    ArrayIterator elements = array_create_iterator(DatumGetArrayTypeP(datum), 0, NULL);
    bool null;
    while (!is_full(pool) && array_iterate(elements, &datum, &null)) {
        constant->has_null |= null;
        if (!null && add_value(pool, spec, datum, false).tag == GA_TAG_TOO_WIDE)
            return false;
    }
    return true;
}

static void add_period(Pool *pool, Timestamp start, int64 offset, bool known) {
    const ga_value period = {start, offset, !known};
    appendBinaryStringInfo(&pool->values, (const char *)&period, sizeof period);
}

/* A zone's rules may go on for ever in both directions, so only the years that data mostly has are listed. */
static void add_periods(Pool *pool, const pg_tz *zone) {
    pg_time_t at = (pg_time_t)(date2j(1800, 1, 1) - UNIX_EPOCH_JDATE) * SECS_PER_DAY, next;
    const pg_time_t end = (pg_time_t)(date2j(2100, 1, 1) - UNIX_EPOCH_JDATE) * SECS_PER_DAY;
    long offset, next_offset;
    int summer, next_summer, found = 1;
    add_period(pool, MIN_TIMESTAMP, 0, false);
    for (; zone && found == 1; at = next) {
        found = at < end
                    ? pg_next_dst_boundary(&at, &offset, &summer, &next, &next_offset, &next_summer, zone)
                    : -1;
        add_period(pool, time_t_to_timestamptz(at), found < 0 ? 0 : offset * USECS_PER_SEC, found >= 0);
        next = found == 1 ? next : at;
    }
}

/* A LIMIT that PostgreSQL will reject, or that is NULL, asks for all the groups. */
static uint64 top_n(ExprState *count, ExprState *offset, ExprContext *context) {
    bool no_count, no_offset;
    int64 wanted = DatumGetInt64(ExecEvalExpr(count, context, &no_count));
    int64 skipped = DatumGetInt64(ExecEvalExpr(offset, context, &no_offset));
    skipped = no_offset ? 0 : skipped;
    return no_count || wanted <= 0 || skipped < 0 ? 0 : (uint64)wanted + (uint64)skipped;
}

void ga_add_constants(GaAggState *state, const GaJobState *job, ga_request *request) {
    ExprContext *context = state->css.ss.ps.ps_ExprContext;
    MemoryContext outer = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
    int nconstants = request->plan.nconstants;
    Pool pool;
    initStringInfo(&pool.values);
    initStringInfo(&pool.text);
    for (int c = 0; c < nconstants; c++) {
        const GaConstantSpec *spec = &job->spec->constants[c];
        ga_constant *constant = &request->plan.constants[c];
        bool null;
        Datum datum = ExecEvalExpr(list_nth(job->constants, c), context, &null);
        constant->first = (uint32)(pool.values.len / sizeof(ga_value));
        constant->has_null = null;
        if (spec->role == GA_CONSTANT_VALUE)
            add_value(&pool, spec, datum, null);
        else if (spec->role == GA_CONSTANT_ZONE)
            add_periods(&pool, null ? session_timezone : pg_tzset(TextDatumGetCString(datum)));
        else if (spec->role == GA_CONSTANT_OFFSET)
            add_period(&pool, MIN_TIMESTAMP, DatumGetInt64(datum), true);
        else if (!null && !add_list(&pool, spec, datum, constant))
            ga_set_failure(state->connection, GA_CANNOT_RUN, "a value is too wide for the device");
        constant->count = (uint32)(pool.values.len / sizeof(ga_value)) - constant->first;
    }
    if (is_full(&pool)) {
        ga_set_failure(state->connection, GA_CANNOT_RUN, "its constants take more than %zu MB",
                       MAX_CONSTANT_BYTES >> 20);
    } else {
        request->nvalues = (uint32)(pool.values.len / sizeof(ga_value));
        request->text_words = (uint32)(pool.text.len / sizeof(uint64));
        memcpy(ga_request_values(request), pool.values.data, pool.values.len);
        memcpy(ga_request_text(request), pool.text.data, pool.text.len);
    }
    if (request->plan.nsort_keys && !request->plan.sorts_groups)
        request->top_n = top_n(linitial(state->limit), lsecond(state->limit), context);
    MemoryContextSwitchTo(outer);
}
