/* Turns batches of results into tuples. */
#include "executor/agg.h"

#include "miscadmin.h"
#include "utils/memutils.h"

/* A last batch this small is copied, so that a node that is never read to its end holds no connection. */
#define SMALL_RESULT ((size_t)64 << 10)

static bool next_batch(GaAggState *state) {
    GaReader *reader = &state->reader;
    GaConnection *connection = state->connection;
    ga_message message = {.type = GA_MSG_FREE};
    if (reader->left == 0 || (reader->batches > 0 && !ga_send(connection, &message)) ||
        !ga_receive(connection, GA_MSG_BATCH, &message))
        return false;
    ga_batch *batch = ga_slot(connection, message.number);
    const size_t bytes = ga_batch_bytes(batch);
    if (batch->rows == reader->left && bytes <= SMALL_RESULT) {
        batch = memcpy(MemoryContextAlloc(state->run_memory, bytes), batch, bytes);
        ga_release(connection);
    }
    uint8 kinds[GA_MAX_RESULTS];
    for (int r = 0; r < state->plan->nresults; r++)
        kinds[r] = state->plan->results[r].kind;
    if (ga_view_batch(connection, batch, bytes, kinds, state->plan->nresults, &reader->view) &&
        reader->view.rows > reader->left)
        ga_set_failure(connection, GA_CANNOT_RUN, "the service sent too many rows");
    if (connection->failed) {
        reader->taken = reader->view.rows = 0;
        return false;
    }
    state->bytes_received += reader->view.bytes;
    reader->batches++;
    reader->left -= reader->view.rows;
    reader->taken = 0;
    return true;
}

void ga_start_reading(GaAggState *state, uint64 rows) {
    GaReader *reader = &state->reader;
    size_t cells = Min(rows, GA_CONVERT_ROWS) * state->spec->noutputs;
    reader->left = rows;
    reader->batches = reader->taken = reader->view.rows = reader->row = reader->converted = 0;
    reader->values = MemoryContextAlloc(state->run_memory, cells * sizeof(Datum));
    reader->nulls = MemoryContextAllocZero(state->run_memory, cells * sizeof(bool));
    reader->datum_memory = AllocSetContextCreate(state->run_memory, "gpuagg results", ALLOCSET_DEFAULT_SIZES);
    next_batch(state);
}

#define CONVERT_AS(type)                                                                                     \
    _Pragma("GCC unroll 4") for (size_t i = 0; i < count; i++) values[i * stride] =                          \
        Int64GetDatum(column.base + ((const type *)column.data)[i])

/*
 * A result has tags in all of its batches or in none, so `nulls` stays false if it has none. Text stays where
 * it lies until the next batch is asked for.
 */
static void convert_column(GaReader *reader, int result, GaForm form, Datum *restrict values, bool *nulls,
                           size_t stride) {
    const ga_column column = ga_column_from(reader->view.columns[result], reader->taken);
    const size_t count = reader->converted;
    for (size_t i = 0; column.tags && i < count; i++)
        nulls[i * stride] = column.tags[i] >= GA_TAG_NULL;

    if (ga_form_is_datum(form) && column.width == sizeof(int64)) {
        CONVERT_AS(int64);
    } else if (ga_form_is_datum(form) && column.width == sizeof(int32)) {
        CONVERT_AS(int32);
    } else if (ga_form_is_datum(form) && column.width == sizeof(int16)) {
        CONVERT_AS(int16);
    } else if (ga_form_is_datum(form) && column.width == sizeof(int8)) {
        CONVERT_AS(int8);
    } else if (form == GA_FORM_TEXT && !column.tags) {
        const uint64 *text = reader->view.text, words = reader->view.text_words;
        for (size_t i = 0; i < count; i++)
            values[i * stride] = ga_read_text(text, words, ((const uint32 *)column.data)[i]);
    } else {
        for (size_t i = 0; i < count; i++)
            values[i * stride] =
                ga_view_datum(&reader->view, result, form, reader->taken + i, &nulls[i * stride]);
    }
}

bool ga_convert_rows(GaAggState *state) {
    GaReader *reader = &state->reader;
    CHECK_FOR_INTERRUPTS();
    if (reader->taken == reader->view.rows && !next_batch(state))
        return false;
    MemoryContextReset(reader->datum_memory);
    MemoryContext outer = MemoryContextSwitchTo(reader->datum_memory);
    reader->row = 0;
    reader->converted = Min(reader->view.rows - reader->taken, GA_CONVERT_ROWS);
    const GaAggSpec *spec = state->spec;
    for (int o = 0; o < spec->noutputs; o++) {
        if (!reader->finishers[o])
            convert_column(reader, ga_plain_result(spec, o), spec->outputs[o].form, reader->values + o,
                           reader->nulls + o, spec->noutputs);
        for (size_t i = 0, cell = o; reader->finishers[o] && i < reader->converted;
             i++, cell += spec->noutputs)
            reader->values[cell] =
                ga_finish(reader->finishers[o], &reader->view, reader->taken + i, &reader->nulls[cell]);
    }
    reader->taken += reader->converted;
    MemoryContextSwitchTo(outer);
    return true;
}
