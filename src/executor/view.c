#include "executor/view.h"

static void *find_plane(GaView *view, ga_batch *batch, size_t batch_bytes, uint32 offset, size_t bytes,
                        bool *sound) {
    if (offset == 0)
        return NULL;
    *sound &= offset % sizeof(uint64) == 0 && offset + bytes <= batch_bytes;
    view->bytes += bytes;
    return (char *)batch + offset;
}

bool ga_view_batch(GaConnection *connection, ga_batch *batch, size_t bytes, const uint8 *kinds, int ncolumns,
                   GaView *view) {
    const size_t rows = view->rows = batch->rows;
    bool sound = rows > 0;
    view->bytes = 0;
    view->text_words = batch->text_words;
    view->text = find_plane(view, batch, bytes, batch->text, view->text_words * sizeof(uint64), &sound);
    for (int c = 0; c < ncolumns; c++) {
        const ga_batch_column sent = batch->columns[c];
        view->columns[c] =
            (ga_column){.data = find_plane(view, batch, bytes, sent.data, rows * sent.width, &sound),
                        .high = find_plane(view, batch, bytes, sent.high, rows * sizeof(int64), &sound),
                        .tags = find_plane(view, batch, bytes, sent.tags, rows, &sound),
                        .base = sent.base,
                        .width = sent.width,
                        .tag = sent.tag};
        sound &=
            sent.data && (kinds[c] == GA_TEXT ? sent.width == sizeof(uint32) : sent.width <= sizeof(int64));
    }
    if (!sound || !view->text)
        ga_set_failure(connection, GA_CANNOT_RUN, "the service sent a malformed batch");
    return !connection->failed;
}

void ga_check_text(const uint64 *text, uint64 words, uint64 offset) {
    if (offset >= words || ga_text_words(text[offset]) > words - offset)
        elog(ERROR, "gpuagg service sent text that is outside its batch");
    const uint64 *value = text + offset;
    if (!ga_is_short_text(value) && !(VARATT_IS_4B_U(value) && VARSIZE_4B(value) >= VARHDRSZ))
        elog(ERROR, "gpuagg service sent text with a malformed header");
}
