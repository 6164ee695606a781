/* The rows of the tables in workloads/sweep-tables.sql. */
#include "fill.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "datatype/timestamp.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/numeric.h"
#include "utils/uuid.h"

#define NULL_SHARE 0.05
#define FIRST_DAY 8000
#define DAYS 1000

static int64 below(pg_prng_state *random, int64 limit) {
    return (int64)(pg_prng_double(random) * (double)limit);
}

/* Each value is about as frequent as one over its rank. */
static int64 zipf_below(pg_prng_state *random, int64 limit) {
    return (int64)pow((double)limit + 1, pg_prng_double(random)) - 1;
}

/* Spells out a number, so that no two give the same. Returns the end. */
static char *put_word(char *text, uint64 number) {
    do {
        *text++ = "bdfghklmnprstvwz"[number % 16];
        *text++ = "aeiou"[number / 16 % 5];
    } while ((number /= 80) > 0);
    return text;
}

static Datum text_up_to(const char *text, const char *end) {
    return PointerGetDatum(cstring_to_text_with_len(text, (int)(end - text)));
}

/* At least `length` bytes, which start the same for every number. */
static Datum padded_word(uint64 number, int length) {
    char text[512];
    return text_up_to(text, put_word((char *)memset(text, '-', length) + length, number));
}

static void copy_row(const Datum *row, int count, int never_null, pg_prng_state *random, Datum *values,
                     bool *nulls) {
    memcpy(values, row, count * sizeof *row);
    for (int c = never_null; c < count; c++)
        nulls[c] = pg_prng_double(random) < NULL_SHARE;
}

#define FACT_COLUMNS 14

static void make_fact(int64 number, int64 rows, pg_prng_state *random, Datum *values, bool *nulls) {
    const int64 day = FIRST_DAY + number * DAYS / rows;
    Datum row[FACT_COLUMNS], *next = row;
    *next++ = Int64GetDatum(number);
    *next++ = Int32GetDatum(day);
    *next++ = Int32GetDatum(number / 8);
    *next++ = Int64GetDatum(day * USECS_PER_DAY + below(random, USECS_PER_DAY));
    *next++ = UInt64GetDatum(scrambled(below(random, rows / 7), 2));
    *next++ = Float8GetDatum(exp(pg_prng_double(random) * 9) - 40);
    *next++ = Int32GetDatum(below(random, 700));
    *next++ = Int32GetDatum(below(random, rows / 20));
    *next++ = Int32GetDatum(scrambled(zipf_below(random, rows / 10), 3));
    *next++ = Int32GetDatum(1 + skewed(pg_prng_double(random), 3, 500));
    *next++ = Int16GetDatum(below(random, 12));
    *next++ = BoolGetDatum(below(random, 3) == 0);
    *next++ = NumericGetDatum(int64_div_fast_to_numeric(skewed(pg_prng_double(random), 2, 90000), 2));
    *next++ = padded_word(1000 + 37 * zipf_below(random, 300), 0);
    copy_row(row, FACT_COLUMNS, 3, random, values, nulls);
}

#define WIDE_COLUMNS 12

static void make_wide(int64 number, int64 rows, pg_prng_state *random, Datum *values, bool *nulls) {
    const int64 owner = below(random, rows / 30);
    uint64 *token = palloc(UUID_LEN);
    Interval *span = palloc(sizeof *span);
    token[0] = scrambled(owner, 4);
    token[1] = scrambled(owner, 5);
    *span = (Interval){.time = below(random, USECS_PER_DAY), .day = (int32)below(random, 40)};
    Datum row[WIDE_COLUMNS], *next = row;
    *next++ = padded_word(number, 300);
    *next++ = padded_word(below(random, rows / 9), 200);
    *next++ = padded_word(number, 20);
    *next++ = padded_word(owner, 6);
    *next++ = padded_word(80 + below(random, 400), 0);
    *next++ = PointerGetDatum(token);
    *next++ = PointerGetDatum(span);
    *next++ = Int64GetDatum(below(random, 400) * 25);
    *next++ = Int64GetDatum(below(random, 288) * 5 * USECS_PER_MINUTE);
    *next++ = Int64GetDatum(FIRST_DAY * USECS_PER_DAY + below(random, 900) * USECS_PER_HOUR);
    *next++ = Float4GetDatum((float)below(random, 600) / 8);
    *next++ = Int32GetDatum(below(random, 90));
    copy_row(row, WIDE_COLUMNS, 1, random, values, nulls);
}

static void make_document(int64 number, int64 rows, pg_prng_state *random, Datum *values, bool *nulls) {
    char text[200], *end = text;
    Datum tags[24];
    const int count = 2 + (int)skewed(pg_prng_double(random), 2, lengthof(tags) - 2);
    for (int64 words = 1 + skewed(pg_prng_double(random), 3, 8); words > 0; words--) {
        end = put_word(end, scrambled(zipf_below(random, 200000), 6) % 5000000);
        *end++ = ' ';
    }
    for (int t = 0; t < count; t++)
        tags[t] = Int32GetDatum(zipf_below(random, 50000));
    const Datum row[] = {text_up_to(text, end - 1),
                         PointerGetDatum(construct_array(tags, count, INT4OID, 4, true, TYPALIGN_INT))};
    copy_row(row, lengthof(row), 0, random, values, nulls);
}

PG_FUNCTION_INFO_V1(fill_facts);
Datum fill_facts(PG_FUNCTION_ARGS) {
    return fill_with(fcinfo, FACT_COLUMNS, make_fact);
}

PG_FUNCTION_INFO_V1(fill_wide);
Datum fill_wide(PG_FUNCTION_ARGS) {
    return fill_with(fcinfo, WIDE_COLUMNS, make_wide);
}

PG_FUNCTION_INFO_V1(fill_documents);
Datum fill_documents(PG_FUNCTION_ARGS) {
    return fill_with(fcinfo, 2, make_document);
}
