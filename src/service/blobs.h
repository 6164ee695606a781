/* Resident pieces of indexes. They share the cache's lock and its budget with resident columns. */
#ifndef GA_BLOBS_H
#define GA_BLOBS_H

#include <sys/queue.h>

#include "core/search/request.h"
#include "service/recent.h"
#include "service/slabs.h"

typedef struct ga_cached_blob {
    TAILQ_ENTRY(ga_cached_blob) by_age;
    ga_device *device;
    ga_table_key index;
    ga_blob blob;
    ga_buffer buffer;
    uint64_t used_at; /* by ga_now */
    uint32_t users;

    /* For a segment's image. */
    ga_segment_header header;
    ga_band *bands;
    ga_slabs directory; /* if there was room */

    ga_recent *recent; /* in an index's one blob that has no bytes */
} ga_cached_blob;

/* For one that was never added. */
void ga_blob_free(ga_cached_blob *blob);

/* These need the cache's lock, exclusively. */

/* Returns NULL, or the blob with one more user. */
ga_cached_blob *ga_blobs_use(ga_device *device, const ga_table_key *index, const ga_blob *blob, uint64_t now);

/* The same for a blob that has just been loaded, which is freed if another search was quicker. */
ga_cached_blob *ga_blobs_add(ga_cached_blob *loaded, uint64_t now);

/* Drops what no search is using of an index, on one device or with NULL on both. Returns the bytes freed. */
uint64_t ga_blobs_drop_unused(const ga_device *device, const ga_table_key *index);

bool ga_blobs_evict_oldest(const ga_device *device, uint64_t before);

/* One report for each index and device. A shared lock is enough. */
size_t ga_blobs_list(uint32_t database, ga_resident_report *reports, size_t capacity);

#endif
