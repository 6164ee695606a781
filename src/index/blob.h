/* Blobs: bytes that never change, in consecutive pages. The pages are reused as soon as no manifest names
 * them. */
#ifndef GA_BLOB_H
#define GA_BLOB_H

#include "index/page.h"

static inline uint32 ga_blob_pages(const ga_blob *blob) {
    return (uint32)GA_DIV_UP((size_t)blob->bytes, GA_PAGE_ROOM);
}

/* Whether it can be allocated, and its blocks asked for. */
static inline bool ga_blob_is_sound(const ga_blob *blob) {
    return blob->bytes <= GA_MAX_IMAGE_BYTES && blob->block <= MaxBlockNumber - ga_blob_pages(blob);
}

/* For the holder of the writer's lock. The pages may lie past the end of the file. */
ga_blob ga_blob_write(Relation index, BlockNumber block, const void *data, size_t bytes);

/* Returns the first block that is not as it was written, or else InvalidBlockNumber. */
BlockNumber ga_blob_read(Relation index, const ga_blob *blob, size_t offset, size_t bytes, void *out);

/* Room for a blob, with the padding that decoders need. Only the padding is set. */
uint8 *ga_blob_allocate(const ga_blob *blob);

/* For those whose locks keep the pages from being reused. */
uint8 *ga_blob_read_whole(Relation index, const ga_blob *blob);

#endif
