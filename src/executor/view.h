/* Reads a batch from the service. Everything that it sent is checked before it is followed. */
#ifndef GA_VIEW_H
#define GA_VIEW_H

#include "executor/nodes.h"

typedef struct {
    uint32 rows;
    size_t bytes; /* in its planes */
    const uint64 *text;
    uint32 text_words;
    ga_column columns[GA_MAX_RESULTS];
} GaView;

/* How much of its slot a batch takes. */
static inline size_t ga_batch_bytes(const ga_batch *batch) {
    const size_t bytes = batch->text + (size_t)batch->text_words * sizeof(uint64);
    return Min(Max(bytes, sizeof *batch), GA_SLOT_BYTES);
}

/* For a batch of so many bytes, with columns of these kinds. A malformed one fails the connection. */
bool ga_view_batch(GaConnection *connection, ga_batch *batch, size_t bytes, const uint8 *kinds, int ncolumns,
                   GaView *view);

static inline bool ga_is_short_text(const uint64 *text) {
    return VARATT_IS_1B(text) && !VARATT_IS_1B_E(text);
}

/* Raises an error unless there is a plain value at that offset, which ends within the text. */
void ga_check_text(const uint64 *text, uint64 words, uint64 offset);

/* The text is returned where it lies. */
static inline Datum ga_read_text(const uint64 *text, uint64 words, uint64 offset) {
    const uint64 short_words = GA_DIV_UP(VARATT_SHORT_MAX, sizeof(uint64));
    if (unlikely(offset >= words || words - offset < short_words || !ga_is_short_text(text + offset)))
        ga_check_text(text, words, offset);
    return PointerGetDatum(text + offset);
}

static inline Datum ga_view_datum(const GaView *view, int column, GaForm form, uint32 row, bool *null) {
    const ga_value value = ga_column_value(&view->columns[column], row);
    if ((*null = value.tag >= GA_TAG_NULL))
        return (Datum)0;
    return form == GA_FORM_TEXT ? ga_read_text(view->text, view->text_words, (uint64)value.low)
                                : ga_datum_from_value(form, value);
}

#endif
