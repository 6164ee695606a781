#include "index/merge.h"

#include "index/builder.h"
#include "index/tail.h"

static void flush_full_pages(GaWriter *writer) {
    GaMeta meta;
    UnlockReleaseBuffer(ga_lock_meta(writer->index, BUFFER_LOCK_SHARE, &meta));
    if (meta.tail_first == meta.tail_last)
        return;
    const GaTail tail =
        ga_tail_read(writer->index, meta.tail_first, meta.tail_last, ga_tail_width(writer->index));
    GaBuilder *builder = ga_builder_create(writer);
    for (const uint64 *row = tail.words; row < tail.end; row = ga_next_recent_row(row))
        ga_builder_add_row(builder, *row, row + 1);
    ga_builder_finish(builder);
    pfree(tail.words);
    writer->manifest.meta.tail_first = meta.tail_last;
    ga_writer_commit(writer);
}

void ga_flush_tail(GaWriter *writer, bool all) {
    while (all && !ga_tail_seal(writer->index))
        flush_full_pages(writer);
    flush_full_pages(writer);
}

void ga_merge(GaWriter *writer, uint32 first, uint32 count) {
    GaBuilder *builder = ga_builder_create(writer);
    for (uint32 e = first; e < first + count; e++)
        ga_builder_add_segment(builder, &writer->manifest.entries[e]);
    ga_writer_remove(writer, first, count);
    ga_builder_finish(builder);
    ga_writer_commit(writer);
}

bool ga_merge_lightest(GaWriter *writer, uint64 limit, double growth) {
    const GaManifest *manifest = &writer->manifest;
    uint64 total = 0;
    uint32 chosen = 0;
    for (uint32 e = 0; e < manifest->count; e++) {
        const uint64 weight = ga_entry_weight(&manifest->entries[e]);
        total += weight;
        if (total <= limit && (double)total >= growth * (double)weight)
            chosen = e + 1;
    }
    if (chosen > 1)
        ga_merge(writer, 0, chosen);
    return chosen > 1;
}
