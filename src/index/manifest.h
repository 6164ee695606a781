/* The list of an index's segments, and the one way to change it. */
#ifndef GA_MANIFEST_H
#define GA_MANIFEST_H

#include "index/blob.h"

typedef struct {
    ga_blob blobs[GA_BLOBS_PER_SEGMENT];
    uint64 oldest; /* the metapage's serial when the earliest of its rows came into a segment */
    uint32 rows, dead_rows, postings, tokens;
} GaSegmentEntry;

typedef struct {
    GaMeta meta;
    GaSegmentEntry *entries; /* the lightest first */
    uint32 count;
} GaManifest;

/* Returns the metapage, still share-locked. */
Buffer ga_manifest_read(Relation index, GaManifest *manifest);

/* Of all its blobs. */
uint64 ga_manifest_bytes(const GaManifest *manifest);

/* The memory that building a segment of this size takes. */
static inline uint64 ga_weight(uint64 rows, uint64 postings, uint64 tokens) {
    return 40 * rows + 8 * postings + 96 * tokens;
}

static inline uint64 ga_entry_weight(const GaSegmentEntry *entry) {
    return ga_weight(entry->rows, entry->postings, entry->tokens);
}

/* One backend at a time writes blobs. Nothing that it does is seen, or survives a crash, until it commits. */
typedef struct {
    Relation index;
    GaManifest manifest;
    ga_blob *taken; /* in order of block: what the last commit names, and all that was written since */
    uint32 ntaken;
    MemoryContext outer;
} GaWriter;

/* For an index that nobody else can write to yet. */
GaWriter *ga_writer_create(Relation index);

/* Returns NULL if it is not to wait and would have to. Until it is closed, memory comes from the writer. */
GaWriter *ga_writer_open(Relation index, bool wait);
void ga_writer_close(GaWriter *writer);

ga_blob ga_writer_write(GaWriter *writer, const void *data, size_t bytes);
void ga_writer_add(GaWriter *writer, const GaSegmentEntry *entry);
void ga_writer_remove(GaWriter *writer, uint32 first, uint32 count);

/* Stores the entries, which it sorts, and meta.tail_first. */
void ga_writer_commit(GaWriter *writer);

#endif
