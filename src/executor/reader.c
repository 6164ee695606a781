/* Turns batches of results into tuples. Everything that the service sent is checked before it is followed. */
#include "executor/agg.h"

#include "miscadmin.h"
#include "utils/memutils.h"

/* A last batch this small is copied, so that a node that is never read to its end holds no connection. */
#define SMALL_RESULT ((size_t)64 << 10)

static void *find_plane(GaAggState *state, ga_batch *batch, uint32 offset, size_t bytes) {
    if (offset == 0)
        return NULL;
    if (offset % sizeof(uint64) != 0 || offset + bytes > state->reader.batch_bytes)
        ga_set_failure(state->connection, GA_CANNOT_RUN, "the service sent a malformed batch");
    state->bytes_received += bytes;
    return (char *)batch + offset;
}

static bool next_batch(GaAggState *state) {
    GaReader *reader = &state->reader;
    GaConnection *connection = state->connection;
    ga_message message = {.type = GA_MSG_FREE};
    if (reader->left == 0 || (reader->batches > 0 && !ga_send(connection, &message)) ||
        !ga_receive(connection, GA_MSG_BATCH, &message))
        return false;
    ga_batch *batch = ga_slot(connection, message.number);
    size_t rows = batch->rows, bytes = batch->text + (size_t)batch->text_words * sizeof(uint64);
    if (rows == reader->left && bytes >= sizeof *batch && bytes <= SMALL_RESULT) {
        batch = memcpy(MemoryContextAlloc(state->run_memory, bytes), batch, bytes);
        ga_release(connection);
    }
    reader->batch_bytes = Min(bytes, GA_SLOT_BYTES);
    reader->text_words = batch->text_words;
    reader->text = find_plane(state, batch, batch->text, reader->text_words * sizeof(uint64));
    bool complete = reader->text && rows > 0 && rows <= reader->left;
    for (int r = 0; r < state->spec->plan.nresults; r++) {
        const ga_batch_column sent = batch->columns[r];
        reader->columns[r] = (ga_column){.data = find_plane(state, batch, sent.data, rows * sent.width),
                                         .high = find_plane(state, batch, sent.high, rows * sizeof(int64)),
                                         .tags = find_plane(state, batch, sent.tags, rows),
                                         .base = sent.base,
                                         .width = sent.width,
                                         .tag = sent.tag};
        complete &= reader->columns[r].data &&
                    (state->spec->plan.results[r].kind == GA_TEXT ? sent.width == sizeof(uint32)
                                                                  : sent.width <= sizeof(int64));
    }
    if (!complete)
        ga_set_failure(connection, GA_CANNOT_RUN, "the service sent a malformed batch");
    if (connection->failed)
        return false;
    reader->batches++;
    reader->left -= rows;
    reader->rows = (uint32)rows;
    reader->taken = 0;
    return true;
}

void ga_start_reading(GaAggState *state, uint64 rows) {
    GaReader *reader = &state->reader;
    size_t cells = Min(rows, GA_CONVERT_ROWS) * state->spec->noutputs;
    reader->left = rows;
    reader->batches = reader->taken = reader->rows = reader->row = reader->converted = 0;
    reader->values = MemoryContextAlloc(state->run_memory, cells * sizeof(Datum));
    reader->nulls = MemoryContextAllocZero(state->run_memory, cells * sizeof(bool));
    reader->datum_memory = AllocSetContextCreate(state->run_memory, "gpuagg results", ALLOCSET_DEFAULT_SIZES);
    next_batch(state);
}

/* The text is returned where it lies, and stays there until the next batch is asked for. */
static inline Datum read_text(const uint64 *text, uint64 words, uint64 offset) {
    const uint64 short_words = GA_DIV_UP(VARATT_SHORT_MAX, sizeof(uint64));
    bool surely_inside = offset < words && words - offset >= short_words && VARATT_IS_1B(text + offset);
    if (unlikely(!surely_inside) && (offset >= words || ga_text_words(text[offset]) > words - offset))
        elog(ERROR, "gpuagg service sent text that is outside its batch");
    return PointerGetDatum(text + offset);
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

static Datum build_datum(const GaReader *reader, GaOutputSpec output, uint32 row) {
    ga_value value = ga_column_value(&reader->columns[output.result], row);
    Datum datum = output.form == GA_FORM_TEXT ? read_text(reader->text, reader->text_words, (uint64)value.low)
                                              : ga_datum_from_value(output.form, value);
    if (output.padded_length == GA_UNPADDED)
        return datum;
    return pad_text(datum, ga_column_low(&reader->columns[output.padded_length], row));
}

#define CONVERT_AS(type)                                                                                     \
    _Pragma("GCC unroll 4") for (size_t i = 0; i < count; i++) values[i * stride] =                          \
        Int64GetDatum(column.base + ((const type *)column.data)[i])

/* A result has tags in all of its batches or in none, so `nulls` stays false if it has none. */
static void convert_column(GaReader *reader, GaOutputSpec output, Datum *restrict values, bool *nulls,
                           size_t stride) {
    const ga_column column = ga_column_from(reader->columns[output.result], reader->taken);
    const size_t count = reader->converted;
    for (size_t i = 0; column.tags && i < count; i++)
        nulls[i * stride] = column.tags[i] >= GA_TAG_NULL;

    if (ga_form_is_datum(output.form) && column.width == sizeof(int64)) {
        CONVERT_AS(int64);
    } else if (ga_form_is_datum(output.form) && column.width == sizeof(int32)) {
        CONVERT_AS(int32);
    } else if (ga_form_is_datum(output.form) && column.width == sizeof(int16)) {
        CONVERT_AS(int16);
    } else if (ga_form_is_datum(output.form) && column.width == sizeof(int8)) {
        CONVERT_AS(int8);
    } else if (output.form == GA_FORM_TEXT && output.padded_length == GA_UNPADDED && !column.tags) {
        const uint64 *text = reader->text, words = reader->text_words;
        for (size_t i = 0; i < count; i++)
            values[i * stride] = read_text(text, words, ((const uint32 *)column.data)[i]);
    } else {
        for (size_t i = 0; i < count; i++)
            values[i * stride] =
                nulls[i * stride] ? (Datum)0 : build_datum(reader, output, reader->taken + i);
    }
}

bool ga_convert_rows(GaAggState *state) {
    GaReader *reader = &state->reader;
    CHECK_FOR_INTERRUPTS();
    if (reader->taken == reader->rows && !next_batch(state))
        return false;
    MemoryContextReset(reader->datum_memory);
    MemoryContext outer = MemoryContextSwitchTo(reader->datum_memory);
    reader->row = 0;
    reader->converted = Min(reader->rows - reader->taken, GA_CONVERT_ROWS);
    for (int o = 0; o < state->spec->noutputs; o++)
        convert_column(reader, state->spec->outputs[o], reader->values + o, reader->nulls + o,
                       state->spec->noutputs);
    reader->taken += reader->converted;
    MemoryContextSwitchTo(outer);
    return true;
}
