#include "index/handler.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "index/builder.h"
#include "index/merge.h"
#include "index/tail.h"

/* One insert empties this many pages while others go on filling the rest of the ring. */
#define FLUSH_PAGES (GA_TAIL_PAGES / 2)

/* Bounds how long an insert can take. Heavier merges are left to VACUUM. */
#define MERGE_KILOBYTES (64 * 1024)

/* A row is written once more each time that the index grows this much. */
#define MERGE_GROWTH 4

static void merge_and_close(GaWriter *writer) {
    ga_merge_lightest(writer, ga_weight_limit(Min(maintenance_work_mem, MERGE_KILOBYTES)), MERGE_GROWTH);
    ga_writer_close(writer);
}

/* Another backend may have done it in the meantime. */
static void flush_tail(Relation index, bool wait) {
    GaWriter *writer = ga_writer_open(index, wait);
    if (!writer)
        return;
    if (writer->manifest.meta.tail_last - writer->manifest.meta.tail_first >= FLUSH_PAGES)
        ga_flush_tail(writer, false);
    merge_and_close(writer);
}

static void insert_as_segment(Relation index, const GaTokens *tokens, uint64 position) {
    GaWriter *writer = ga_writer_open(index, true);
    GaBuilder *builder = ga_builder_create(writer);
    ga_builder_add_row(builder, ga_row_word(tokens, position), tokens->items);
    ga_builder_finish(builder);
    ga_writer_commit(writer);
    merge_and_close(writer);
}

static void insert_row(Relation index, const GaTokens *tokens, uint64 position) {
    if (tokens && !ga_tail_can_hold(index, tokens)) {
        insert_as_segment(index, tokens, position);
        return;
    }
    uint32 pages;
    while ((pages = ga_tail_append(index, tokens, position)) == 0)
        flush_tail(index, true);
    if (pages > FLUSH_PAGES)
        flush_tail(index, false);
}

bool ga_insert(Relation index, Datum *values, bool *nulls, ItemPointer tid, Relation table,
               IndexUniqueCheck check, bool unchanged, IndexInfo *info) {
    MemoryContext memory =
        AllocSetContextCreate(CurrentMemoryContext, "gpuagg insert", ALLOCSET_DEFAULT_SIZES);
    MemoryContext outer = MemoryContextSwitchTo(memory);
    GaTokens tokens = ga_tokens_create();
    if (!nulls[0])
        ga_tokenize_for_index(&tokens, values[0], index);
    insert_row(index, nulls[0] ? NULL : &tokens, ga_position_of(index, tid));
    MemoryContextSwitchTo(outer);
    MemoryContextDelete(memory);
    return false;
}
