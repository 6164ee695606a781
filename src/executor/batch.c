#include "executor/batch.h"

#include "access/detoast.h"
#include "fmgr.h"
#include "utils/memutils.h"

#define WORD sizeof(uint64)

static uint32 take_plane(size_t *used, size_t bytes) {
    size_t offset = *used;
    *used += GA_ROUND_UP(bytes, PG_CACHE_LINE_SIZE);
    return (uint32)offset;
}

GaBatcher *ga_batcher_create(GaConnection *connection, const GaFeedSpec *spec, int max_rows) {
    GaBatcher *batcher = palloc0(sizeof *batcher);
    size_t row_bytes = 0, used = GA_BATCH_HEADER;
    batcher->connection = connection;
    batcher->row_memory = AllocSetContextCreate(CurrentMemoryContext, "gpuagg row", ALLOCSET_DEFAULT_SIZES);
    batcher->range = GA_NO_RANGE;
    batcher->ncolumns = spec->ncolumns;
    for (int c = 0; c < spec->ncolumns; c++) {
        GaForm form = spec->columns[c].form;
        batcher->columns[c] = (GaBatchColumn){.attnum = spec->columns[c].attnum, .form = form};
        batcher->ntexts += form == GA_FORM_TEXT;
        row_bytes += (size_t)ga_form_width(form) + 1 + (ga_kind_is_wide(ga_form_kind(form)) ? WORD : 0);
    }

    /* Besides padding for three planes a column, a slot keeps room for one row with the most text allowed. */
    size_t room = GA_SLOT_BYTES - used - (size_t)spec->ncolumns * (3 * PG_CACHE_LINE_SIZE + 2 * WORD) -
                  (batcher->ntexts ? GA_MAX_ROW_TEXT : 0);
    size_t capacity = batcher->capacity = (uint32)Min((size_t)max_rows, room / Max(row_bytes, 1));
    for (GaBatchColumn *column = batcher->columns; column < batcher->columns + spec->ncolumns; column++) {
        column->offsets.width = (uint8)ga_form_width(column->form);
        column->offsets.data = take_plane(&used, capacity * column->offsets.width);
        column->offsets.tags = take_plane(&used, capacity);
        if (ga_kind_is_wide(ga_form_kind(column->form)))
            column->offsets.high = take_plane(&used, capacity * WORD);
    }
    batcher->text_offset = (uint32)used;
    batcher->text_capacity = (uint32)((GA_SLOT_BYTES - used) / WORD);
    return batcher;
}

GaBatcher *ga_batcher_for_answers(GaConnection *connection, GaForm form) {
    GaBatcher *batcher = ga_batcher_create(connection, &(GaFeedSpec){1, {{1, form}}}, INT_MAX);
    batcher->answers = true;
    return batcher;
}

static void wait_for_slots(GaBatcher *batcher, uint32 most_in_flight) {
    ga_message freed;
    while (batcher->batches_sent - batcher->batches_freed > most_in_flight &&
           ga_receive(batcher->connection, batcher->answers ? GA_MSG_DONE : GA_MSG_FREE, &freed))
        batcher->batches_freed++;
}

static void open_batch(GaBatcher *batcher) {
    instr_time start, end;
    INSTR_TIME_SET_CURRENT(start);
    wait_for_slots(batcher, batcher->answers ? 0 : GA_SLOTS - 1);
    INSTR_TIME_SET_CURRENT(end);
    INSTR_TIME_ACCUM_DIFF(batcher->waited, end, start);
    batcher->batch = batcher->answers ? ga_mailbox(batcher->connection)
                                      : ga_slot(batcher->connection, batcher->batches_sent);
    char *slot = (char *)batcher->batch;
    batcher->batch->ends_range = false;
    batcher->text = (uint64 *)(slot + batcher->text_offset);
    for (GaBatchColumn *column = batcher->columns; column < batcher->columns + batcher->ncolumns; column++)
        column->planes = (ga_column){.data = slot + column->offsets.data, .width = column->offsets.width};
}

void ga_batcher_flush(GaBatcher *batcher) {
    ga_batch *batch = batcher->batch;
    if (!batch)
        return;
    batch->rows = batcher->rows;
    batch->range = batcher->range;
    batch->text = batcher->ntexts ? batcher->text_offset : 0;
    batch->text_words = batcher->text_words;
    for (int c = 0; c < batcher->ncolumns; c++) {
        const GaBatchColumn *column = &batcher->columns[c];
        batch->columns[c] = (ga_batch_column){.data = column->planes.width ? column->offsets.data : 0,
                                              .high = column->planes.high ? column->offsets.high : 0,
                                              .tags = column->planes.tags ? column->offsets.tags : 0,
                                              .width = column->planes.width,
                                              .tag = column->planes.tag};
    }
    ga_send(batcher->connection, &(ga_message){.type = batcher->answers ? GA_MSG_ANSWER : GA_MSG_BATCH,
                                               .number = batcher->batches_sent++ % GA_SLOTS,
                                               .value = batcher->source});
    batcher->rows_sent += batcher->rows;
    batcher->batch = NULL;
    batcher->rows = batcher->text_words = 0;
}

void ga_batcher_finish(GaBatcher *batcher) {
    ga_batcher_flush(batcher);
    wait_for_slots(batcher, 0);
}

void ga_batcher_reserve(GaBatcher *batcher, uint32 rows, size_t text_words) {
    if (batcher->rows + rows > batcher->capacity || batcher->text_words + text_words > batcher->text_capacity)
        ga_batcher_flush(batcher);
    if (!batcher->batch)
        open_batch(batcher);
}

/* Rows that need no plane of their own may be written without one, so a new plane is filled in for all rows.
 */
void ga_batcher_add_planes(GaBatcher *batcher, GaBatchColumn *column, uint32 row, ga_value value) {
    ga_column *planes = &column->planes;
    char *slot = (char *)batcher->batch;
    if (row == 0 && column->form == GA_FORM_NUMERIC && !planes->tags)
        planes->tag = value.tag;
    if (value.tag != planes->tag && !planes->tags)
        planes->tags = memset(slot + column->offsets.tags, planes->tag, batcher->capacity);
    if (!ga_is_narrow(value) && !planes->high) {
        planes->high = (int64 *)(slot + column->offsets.high);
        for (uint32 earlier = 0; earlier < row; earlier++)
            planes->high[earlier] = ((int64 *)planes->data)[earlier] >> 63;
    }
}

void ga_batcher_put_datum(GaBatcher *batcher, GaBatchColumn *column, uint32 row, Datum datum) {
    if (column->form != GA_FORM_TEXT) {
        ga_batcher_put(batcher, column, row, ga_value_from_datum(column->form, datum));
        return;
    }
    const struct varlena *text = (const struct varlena *)DatumGetPointer(datum);
    ga_batcher_put(batcher, column, row, ga_make_value(batcher->text_words, 0));
    ga_write_text(batcher->text + batcher->text_words, VARDATA_ANY(text), VARSIZE_ANY_EXHDR(text));
    batcher->text_words += (uint32)ga_text_size(VARSIZE_ANY_EXHDR(text));
}

static bool is_toasted(Datum datum) {
    return VARATT_IS_EXTERNAL(DatumGetPointer(datum)) || VARATT_IS_COMPRESSED(DatumGetPointer(datum));
}

/* A value past the limit is marked as too wide, and not fetched. That only matters if its row counts. */
void ga_batcher_add_row(GaBatcher *batcher, const Datum *values, const bool *nulls) {
    size_t text_bytes = 0;
    uint64 too_long = 0;
    for (int c = 0; c < batcher->ncolumns && batcher->ntexts; c++) {
        int at = batcher->columns[c].attnum - 1;
        if (batcher->columns[c].form != GA_FORM_TEXT || nulls[at])
            continue;
        size_t bytes = is_toasted(values[at]) ? toast_raw_datum_size(values[at]) - VARHDRSZ
                                              : VARSIZE_ANY_EXHDR(DatumGetPointer(values[at]));
        if (bytes > GA_MAX_ROW_TEXT)
            too_long |= GA_BIT(c);
        else
            text_bytes += bytes;
    }
    if (text_bytes > GA_MAX_ROW_TEXT) {
        ga_set_failure(batcher->connection, GA_CANNOT_RUN, "a row has more than %zu MB of text",
                       GA_MAX_ROW_TEXT >> 20);
        return;
    }
    ga_batcher_reserve(batcher, 1, text_bytes / WORD + 2 * (size_t)batcher->ntexts);

    uint32 row = batcher->rows++;
    for (int c = 0; c < batcher->ncolumns; c++) {
        GaBatchColumn *column = &batcher->columns[c];
        Datum datum = values[column->attnum - 1];
        if (nulls[column->attnum - 1]) {
            ga_batcher_put_null(batcher, column, row);
        } else if (too_long & GA_BIT(c)) {
            ga_batcher_put(batcher, column, row, ga_make_value(0, GA_TAG_TOO_WIDE));
        } else if ((column->form == GA_FORM_TEXT || column->form == GA_FORM_NUMERIC) && is_toasted(datum)) {
            MemoryContext outer = MemoryContextSwitchTo(batcher->row_memory);
            ga_batcher_put_datum(batcher, column, row, PointerGetDatum(PG_DETOAST_DATUM_PACKED(datum)));
            MemoryContextSwitchTo(outer);
            MemoryContextReset(batcher->row_memory);
        } else {
            ga_batcher_put_datum(batcher, column, row, datum);
        }
    }
}
