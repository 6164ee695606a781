/* Turns batches of results into tuples. Everything that the service sent is checked before it is followed. */
#include "executor/agg.h"

#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/numeric.h"

static void *find_plane(GaAggState *state, ga_batch *batch, uint32 offset, size_t bytes) {
    if (offset == 0)
        return NULL;
    if (offset % sizeof(uint64) != 0 || offset + bytes > GA_SLOT_BYTES)
        ga_set_failure(state->connection, GA_CANNOT_RUN, "the service sent a malformed batch");
    state->bytes_received += bytes;
    return (char *)batch + offset;
}

bool ga_next_batch(GaAggState *state) {
    GaReader *reader = &state->reader;
    GaConnection *connection = state->connection;
    ga_message message = {.type = GA_MSG_FREE};
    if (reader->left == 0 || (reader->batches > 0 && !ga_send(connection, &message)) ||
        !ga_receive(connection, GA_MSG_BATCH, &message))
        return false;
    ga_batch *batch = ga_slot(connection, message.number);
    size_t rows = batch->rows;
    reader->text_words = batch->text_words;
    reader->text = find_plane(state, batch, batch->text, reader->text_words * sizeof(uint64));
    bool complete = reader->text && rows > 0 && rows <= reader->left;
    for (int r = 0; r < state->spec->plan.nreturned; r++) {
        const ga_batch_column sent = batch->columns[r];
        reader->columns[r] = (ga_column){.data = find_plane(state, batch, sent.data, rows * sizeof(int64)),
                                         .high = find_plane(state, batch, sent.high, rows * sizeof(int64)),
                                         .tags = find_plane(state, batch, sent.tags, rows),
                                         .width = sizeof(int64),
                                         .tag = sent.tag};
        complete &= reader->columns[r].data != NULL;
    }
    if (!complete)
        ga_set_failure(connection, GA_CANNOT_RUN, "the service sent a malformed batch");
    if (connection->failed)
        return false;
    reader->batches++;
    reader->left -= rows;
    reader->rows = (uint32)rows;
    reader->row = 0;
    return true;
}

/* The text is returned where it lies, and stays there until the next batch is asked for. */
static inline Datum read_text(const GaReader *reader, uint64 offset) {
    const uint64 *text = (const uint64 *)reader->text + offset;
    if (unlikely(offset >= reader->text_words || ga_text_words(*text) > reader->text_words - offset))
        elog(ERROR, "gpuagg service sent text that is outside its batch");
    return PointerGetDatum(text);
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

static pg_noinline Datum build_datum(GaAggState *state, GaOutputSpec output, uint32 row) {
    const GaReader *reader = &state->reader;
    MemoryContext outer = MemoryContextSwitchTo(state->css.ss.ps.ps_ExprContext->ecxt_per_tuple_memory);
    ga_value value = ga_column_value(&reader->columns[output.result], row);
    Datum datum = output.form == GA_FORM_TEXT ? read_text(reader, (uint64)value.low)
                                              : ga_datum_from_value(output.form, value);
    if (output.partner != GA_ALONE) {
        ga_value partner = ga_column_value(&reader->columns[output.partner], row);
        datum = output.form == GA_FORM_TEXT
                    ? pad_text(datum, partner.low)
                    : DirectFunctionCall2(numeric_div, datum, ga_datum_from_value(GA_FORM_NUMERIC, partner));
    }
    MemoryContextSwitchTo(outer);
    return datum;
}

void ga_read_row(GaAggState *state, TupleTableSlot *slot) {
    GaReader *reader = &state->reader;
    const uint32 row = reader->row++;
    const int noutputs = state->spec->noutputs;
    const GaOutputSpec *outputs = state->spec->outputs;
    Datum *restrict values = slot->tts_values;
    bool *restrict nulls = slot->tts_isnull;
    ExecClearTuple(slot);
    for (int o = 0; o < noutputs; o++) {
        const GaOutputSpec output = outputs[o];
        const ga_column *column = &reader->columns[output.result];
        int64 low = ((const int64 *)column->data)[row];
        nulls[o] = column->tags && column->tags[row] >= GA_TAG_NULL;
        if (nulls[o] || (output.form <= GA_FORM_FLOAT8 && output.form != GA_FORM_FLOAT4))
            values[o] = Int64GetDatum(low);
        else
            values[o] = output.form == GA_FORM_TEXT && output.partner == GA_ALONE
                            ? read_text(reader, (uint64)low)
                            : build_datum(state, output, row);
    }
    ExecStoreVirtualTuple(slot);
}
