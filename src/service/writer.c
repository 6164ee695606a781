#include "service/writer.h"

#define WORD sizeof(uint64_t)

/* The most that a batch spends on whole dictionaries. */
#define WHOLE_WORDS ((uint64_t)8192)

void ga_check_row_size(const ga_writer *writer) {
    uint64_t words = WHOLE_WORDS;
    for (int c = 0; c < writer->ncolumns; c++)
        words += 4 + (writer->dictionaries[c] ? writer->dictionaries[c]->longest : 0);
    if (GA_BATCH_HEADER + words * WORD > GA_SLOT_BYTES)
        ga_fail(GA_CANNOT_RUN, "its text keys are too long");
}

/* The planes that a column has in a batch, each marked by an offset of 1. */
static ga_batch_column form_in_batch(const ga_writer *writer, int c) {
    const ga_column *from = &writer->columns[c];
    ga_batch_column form = {.data = 1,
                            .high = from->high != NULL,
                            .tags = from->tags || from->tag >= GA_TAG_NULL,
                            .width = from->width,
                            .tag = from->tag,
                            .base = (int32_t)from->base};
    if (writer->dictionaries[c] || form.base != from->base) {
        form.width = writer->dictionaries[c] ? sizeof(uint32_t) : WORD;
        form.base = 0;
    }
    return form;
}

/* Lays out a batch of so many rows whose bytes are at `image` on the device. Returns where its text starts.
 */
static size_t lay_out_batch(const ga_writer *writer, uint32_t rows, ga_batch *batch, char *image,
                            ga_emit_column *columns) {
    size_t at = GA_BATCH_HEADER;
    for (int c = 0; c < writer->ncolumns; c++) {
        ga_batch_column sent = form_in_batch(writer, c);
        sent.data = (uint32_t)at;
        columns[c].from = writer->columns[c];
        columns[c].to = (ga_column){.data = image + at, .base = sent.base, .width = sent.width};
        at += GA_ROUND_UP((size_t)rows * sent.width, WORD);
        if (sent.high) {
            sent.high = (uint32_t)at;
            columns[c].to.high = (int64_t *)(image + at);
            at += rows * WORD;
        }
        if (sent.tags) {
            sent.tags = (uint32_t)at;
            columns[c].to.tags = (uint8_t *)image + at;
            at += GA_ROUND_UP(rows, WORD);
        }
        batch->columns[c] = sent;
    }
    return at;
}

/*
 * Points text columns at their dictionaries, which stay locked. Returns how many there are. A dictionary that
 * is much smaller than the rows goes into each batch whole, and *whole_words is the room that those take.
 */
static int lock_dictionaries(ga_writer *writer, ga_emit_column *columns, uint64_t *whole_words) {
    uint64_t average_words = 0;
    int locked = 0;
    for (int r = 0; r < writer->ncolumns; r++) {
        columns[r] = (ga_emit_column){.copied_to = -1};
        ga_dictionary *dictionary = writer->dictionaries[r];
        if (!dictionary)
            continue;
        ga_lock_shared(&dictionary->lock);
        locked++;
        columns[r].entries = dictionary->entries.data;
        columns[r].offsets = dictionary->offsets.data;
        if (*whole_words + dictionary->words <= GA_MIN(WHOLE_WORDS, writer->count / 4)) {
            columns[r].copied_to = (int64_t)*whole_words;
            *whole_words += dictionary->words;
        } else if (dictionary->ncodes) {
            average_words += GA_DIV_UP(dictionary->words, dictionary->ncodes) - 1;
        }
    }
    if (writer->sent == 0)
        writer->text_words_per_row = average_words;
    return locked;
}

static void copy_whole_dictionaries(const ga_writer *writer, const ga_emit_column *columns, uint64_t *text) {
    for (int r = 0; r < writer->ncolumns; r++)
        if (columns[r].entries && columns[r].copied_to >= 0)
            writer->scratch->device->driver.copy(text + columns[r].copied_to, columns[r].entries,
                                                 writer->dictionaries[r]->words * WORD);
}

void ga_write_batch(ga_writer *writer, ga_batch *batch) {
    const ga_device *device = writer->scratch->device;
    ga_scratch *scratch = writer->scratch;
    ga_emit_column columns[GA_MAX_RESULTS] = {0};
    uint64_t whole_words = 0;
    int locked = lock_dictionaries(writer, columns, &whole_words);
    size_t row_bytes = 1,
           room = GA_SLOT_BYTES - GA_BATCH_HEADER - (2 * writer->ncolumns + whole_words) * WORD;
    for (int c = 0; c < writer->ncolumns; c++) {
        const ga_batch_column form = form_in_batch(writer, c);
        row_bytes += form.width + form.high * WORD + form.tags;
    }

    uint64_t rows = writer->count - writer->sent, text_used = 0;
    for (;; rows /= 2) {
        if (rows == 0)
            ga_fail(GA_CANNOT_RUN, "a result row is too large");
        rows = GA_MIN(rows, GA_MAX(room / (row_bytes + writer->text_words_per_row * WORD * 9 / 8), 1));
        ga_scratch_reset(scratch);
        char *image = device->driver.host_memory ? (char *)batch : ga_scratch_take(scratch, GA_SLOT_BYTES);
        size_t text = lay_out_batch(writer, (uint32_t)rows, batch, image, columns);
        ga_emit_args args = {.columns =
                                 ga_scratch_upload(scratch, columns, writer->ncolumns * sizeof *columns),
                             .rows = writer->chosen,
                             .text = (uint64_t *)(image + text),
                             .text_used = locked ? ga_scratch_upload(scratch, &whole_words, WORD) : NULL,
                             .text_words = (GA_SLOT_BYTES - text) / WORD,
                             .ncolumns = writer->ncolumns,
                             .first = (uint32_t)writer->sent,
                             .count = (uint32_t)rows};
        copy_whole_dictionaries(writer, columns, args.text);
        ga_launch(device, GA_KERNEL_emit, &args, rows);
        if (locked)
            ga_download(device, &text_used, args.text_used, WORD);
        writer->text_words_per_row = GA_DIV_UP(text_used - whole_words, rows);
        if (text_used > args.text_words)
            continue;
        if (image != (char *)batch)
            ga_download(device, (char *)batch + GA_BATCH_HEADER, image + GA_BATCH_HEADER,
                        text + text_used * WORD - GA_BATCH_HEADER);
        batch->rows = (uint32_t)rows;
        batch->text = (uint32_t)text;
        batch->text_words = (uint32_t)text_used;
        break;
    }
    while (locked--)
        ga_unlock();
    writer->sent += rows;
}
