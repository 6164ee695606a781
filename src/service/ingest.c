#include "service/ingest.h"

#include "service/share.h"

/* A plane of a batch, where the device can read it. */
static void *fetch_plane(ga_summary *summary, ga_rows *rows, ga_batch *batch, uint32_t offset, size_t bytes) {
    if (offset == 0)
        return NULL;
    GA_REQUIRE(offset >= GA_BATCH_HEADER && offset % sizeof(uint64_t) == 0 &&
               offset + bytes <= GA_SLOT_BYTES);
    summary->bytes_sent += bytes;
    char *plane = (char *)batch + offset;
    return rows->scratch.device->driver.host_memory ? plane : ga_scratch_upload(&rows->scratch, plane, bytes);
}

/* Returns the words of text in the batch. */
static uint64_t fetch_batch(ga_summary *summary, ga_rows *rows, const uint8_t *kinds, ga_batch *batch) {
    const size_t count = batch->rows, text_words = batch->text_words;
    GA_REQUIRE(count <= GA_SLOT_BYTES);
    int64_t *text = fetch_plane(summary, rows, batch, batch->text, text_words * sizeof(uint64_t));
    ga_column *columns = ga_rows_add(rows, (uint32_t)count);
    for (uint32_t c = 0; c < rows->frame.ncolumns; c++) {
        const ga_batch_column sent = batch->columns[c];
        GA_REQUIRE(sent.width <= 8 && !(sent.width & (sent.width - 1)) && (sent.data || sent.width == 0));
        columns[c] =
            (ga_column){.data = fetch_plane(summary, rows, batch, sent.data, count * sent.width),
                        .high = fetch_plane(summary, rows, batch, sent.high, count * sizeof(int64_t)),
                        .tags = fetch_plane(summary, rows, batch, sent.tags, count),
                        .width = sent.width,
                        .tag = sent.tag};
        if (kinds[c] == GA_TEXT) {
            GA_REQUIRE(sent.width == sizeof(uint32_t) && text);
            columns[c].high = text;
            columns[c].base = (int64_t)text_words;
        }
    }
    return text_words;
}

static void encode_texts(ga_rows *rows, const uint8_t *kinds, ga_dictionary *const *dictionaries,
                         uint64_t text_words) {
    bool uploaded = false;
    for (uint32_t c = 0; c < rows->frame.ncolumns; c++) {
        if (kinds[c] != GA_TEXT)
            continue;
        if (!uploaded)
            ga_rows_upload(rows);
        uploaded = true;
        if (rows->count)
            ga_dictionary_encode(dictionaries[c], rows, c, text_words);
        for (uint32_t p = 0; p < rows->frame.npieces; p++) {
            ga_rows_piece(rows, p)[c].high = NULL;
            ga_rows_piece(rows, p)[c].base = 0;
        }
    }
}

void ga_fetch_batches(ga_rows *rows, const uint8_t *kinds, ga_dictionary *const *dictionaries,
                      ga_batch *const *batches, size_t count, ga_summary *summary, const ga_query *sharing) {
    uint64_t text_words = 0;
    for (size_t b = 0; b < count; b++)
        text_words += fetch_batch(summary, rows, kinds, batches[b]);
    if (sharing)
        ga_share_batches(sharing, rows);
    encode_texts(rows, kinds, dictionaries, text_words);
    ga_rows_upload(rows);
    ga_rows_measure(rows, kinds);

    /* Text that lies outside its batch was given the first code, so there must be one. */
    for (size_t s = 0; s < (size_t)rows->frame.npieces * rows->frame.ncolumns; s++) {
        const size_t c = s % rows->frame.ncolumns;
        GA_REQUIRE(kinds[c] != GA_TEXT || rows->stats[s].tags == 0 ||
                   (rows->stats[s].tags == GA_BIT(0) && dictionaries[c]->ncodes > 0));
    }
}

void ga_ingest(ga_loader *loader, ga_rows *rows, ga_batch *const *batches, size_t count) {
    ga_residency *residency = loader->residency;
    ga_query *query = residency->query;
    uint64_t start = ga_now();
    ga_rows_reset(rows, query->plan->ncolumns);
    ga_fetch_batches(rows, query->plan->row_kinds, residency->source.dictionaries, batches, count,
                     &query->summary, query);
    query->summary.batches += count;
    query->summary.streamed_rows += rows->count;
    residency->streamed_rows += rows->count;
    ga_loader_keep(loader, rows, batches);
    ga_query_charge(query, GA_STAGE_INGEST, &start);
}

void ga_group_ingested(ga_residency *residency, const ga_rows *rows) {
    ga_query *query = residency->query;
    const uint32_t ncolumns = query->plan->ncolumns;
    for (uint32_t p = 0; p < rows->frame.npieces && !query->request->load_only; p++) {
        const ga_stats *stats[GA_MAX_COLUMNS];
        for (uint32_t c = 0; c < ncolumns; c++)
            stats[c] = &rows->stats[(size_t)p * ncolumns + c];
        if (rows->pieces[p].rows == 0 || (!rows->frame.live && ga_query_can_skip(query, stats)))
            continue;
        memcpy(ga_query_add(query, &residency->source, rows->pieces[p].rows, stats), ga_rows_piece(rows, p),
               ncolumns * sizeof(ga_column));

        /* No piece was skipped, so a round's mask is a run of this one. */
        if (rows->frame.live && query->pending.rows.frame.npieces == 1)
            query->pending.rows.frame.live =
                rows->frame.live + (size_t)rows->pieces[p].first_tile * GA_TILE_ROWS;
    }
    ga_query_flush(query);
}
