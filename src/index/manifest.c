#include "index/manifest.h"

#include "access/generic_xlog.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"

static bool is_sound(const GaSegmentEntry *entry) {
    const ga_blob *image = &entry->blobs[GA_BLOB_IMAGE], *dead = &entry->blobs[GA_BLOB_DEAD];
    return ga_blob_is_sound(image) && ga_blob_is_sound(dead) && image->bytes >= sizeof(ga_segment_header) &&
           entry->rows <= GA_MAX_SEGMENT_ROWS && entry->dead_rows < entry->rows &&
           dead->bytes == (entry->dead_rows ? GA_DIV_UP(entry->rows, 8) : 0);
}

Buffer ga_manifest_read(Relation index, GaManifest *manifest) {
    Buffer buffer = ga_lock_meta(index, BUFFER_LOCK_SHARE, &manifest->meta);
    const ga_blob *blob = &manifest->meta.manifest;
    if (!ga_blob_is_sound(blob))
        ga_raise_corrupt(index, GA_META_BLOCK);
    manifest->entries = (GaSegmentEntry *)ga_blob_read_whole(index, blob);
    manifest->count = blob->bytes / sizeof(GaSegmentEntry);
    for (uint32 e = 0; e < manifest->count; e++)
        if (!is_sound(&manifest->entries[e]))
            ga_raise_corrupt(index, blob->block);
    return buffer;
}

uint64 ga_manifest_bytes(const GaManifest *manifest) {
    uint64 bytes = 0;
    for (const GaSegmentEntry *entry = manifest->entries; entry < manifest->entries + manifest->count;
         entry++)
        bytes += (uint64)entry->blobs[GA_BLOB_IMAGE].bytes + entry->blobs[GA_BLOB_DEAD].bytes;
    return bytes;
}

static int compare_blocks(const void *left, const void *right) {
    const ga_blob *a = left, *b = right;
    return (a->block > b->block) - (a->block < b->block);
}

/* There is no free list to go wrong in a crash: whatever the manifest does not name is free. */
static void list_taken(GaWriter *writer) {
    const GaManifest *manifest = &writer->manifest;
    writer->taken = repalloc(writer->taken, (manifest->count * GA_BLOBS_PER_SEGMENT + 1) * sizeof(ga_blob));
    writer->taken[0] = manifest->meta.manifest;
    writer->ntaken = manifest->count > 0;
    for (const GaSegmentEntry *entry = manifest->entries; entry < manifest->entries + manifest->count;
         entry++)
        for (int role = 0; role < GA_BLOBS_PER_SEGMENT; role++)
            if (entry->blobs[role].bytes)
                writer->taken[writer->ntaken++] = entry->blobs[role];
    qsort(writer->taken, writer->ntaken, sizeof(ga_blob), compare_blocks);
}

GaWriter *ga_writer_create(Relation index) {
    GaWriter *writer = palloc(sizeof *writer);
    *writer = (GaWriter){.index = index, .taken = palloc(0)};
    UnlockReleaseBuffer(ga_manifest_read(index, &writer->manifest));
    list_taken(writer);
    return writer;
}

GaWriter *ga_writer_open(Relation index, bool wait) {
    if (wait)
        LockPage(index, GA_META_BLOCK, ExclusiveLock);
    else if (!ConditionalLockPage(index, GA_META_BLOCK, ExclusiveLock))
        return NULL;
    MemoryContext outer = MemoryContextSwitchTo(
        AllocSetContextCreate(CurrentMemoryContext, "gpuagg writer", ALLOCSET_DEFAULT_SIZES));
    GaWriter *writer = ga_writer_create(index);
    writer->outer = outer;
    return writer;
}

void ga_writer_close(GaWriter *writer) {
    UnlockPage(writer->index, GA_META_BLOCK, ExclusiveLock);
    MemoryContextDelete(MemoryContextSwitchTo(writer->outer));
}

/* Into the first gap that is large enough. */
ga_blob ga_writer_write(GaWriter *writer, const void *data, size_t bytes) {
    const uint32 pages = ga_blob_pages(&(ga_blob){.bytes = (uint32)bytes});
    BlockNumber block = GA_FIRST_BLOB_BLOCK;
    uint32 place = 0;
    for (; place < writer->ntaken && writer->taken[place].block < block + pages; place++)
        block = writer->taken[place].block + ga_blob_pages(&writer->taken[place]);
    writer->taken = repalloc(writer->taken, (writer->ntaken + 1) * sizeof(ga_blob));
    memmove(writer->taken + place + 1, writer->taken + place, (writer->ntaken++ - place) * sizeof(ga_blob));
    return writer->taken[place] = ga_blob_write(writer->index, block, data, bytes);
}

void ga_writer_add(GaWriter *writer, const GaSegmentEntry *entry) {
    GaManifest *manifest = &writer->manifest;
    manifest->entries = repalloc(manifest->entries, (manifest->count + 1) * sizeof *entry);
    manifest->entries[manifest->count++] = *entry;
}

void ga_writer_remove(GaWriter *writer, uint32 first, uint32 count) {
    GaManifest *manifest = &writer->manifest;
    manifest->count -= count;
    memmove(manifest->entries + first, manifest->entries + first + count,
            (manifest->count - first) * sizeof(GaSegmentEntry));
}

static int compare_weights(const void *left, const void *right) {
    const uint64 a = ga_entry_weight(left), b = ga_entry_weight(right);
    return (a > b) - (a < b);
}

void ga_writer_commit(GaWriter *writer) {
    GaManifest *manifest = &writer->manifest;
    qsort(manifest->entries, manifest->count, sizeof(GaSegmentEntry), compare_weights);
    manifest->meta.manifest =
        ga_writer_write(writer, manifest->entries, manifest->count * sizeof(GaSegmentEntry));
    manifest->meta.serial++;

    GaMeta current;
    Buffer buffer = ga_lock_meta(writer->index, BUFFER_LOCK_EXCLUSIVE, &current);
    manifest->meta.tail_last = current.tail_last;
    GenericXLogState *record = GenericXLogStart(writer->index);
    ga_page_set_meta(GenericXLogRegisterBuffer(record, buffer, GENERIC_XLOG_FULL_IMAGE), &manifest->meta);
    GenericXLogFinish(record);
    UnlockReleaseBuffer(buffer);
    list_taken(writer);
}
