#include "service/blobs.h"

#include <search.h>
#include <stdlib.h>

static void *by_name;

/* The one used longest ago first. */
static TAILQ_HEAD(, ga_cached_blob) blobs = TAILQ_HEAD_INITIALIZER(blobs);

static int compare_names(const void *left, const void *right) {
    const ga_cached_blob *a = left, *b = right;
    if (a->blob.id != b->blob.id)
        return a->blob.id < b->blob.id ? -1 : 1;
    if (a->blob.bytes != b->blob.bytes)
        return a->blob.bytes < b->blob.bytes ? -1 : 1;
    if (a->device != b->device)
        return (int)a->device->id - (int)b->device->id;
    return memcmp(&a->index, &b->index, sizeof a->index);
}

void ga_blob_free(ga_cached_blob *blob) {
    if (!blob)
        return;
    ga_buffer_free(blob->device, &blob->buffer);
    ga_slabs_free(&blob->directory);
    ga_recent_free(blob->recent);
    free(blob->bands);
    free(blob);
}

static void drop(ga_cached_blob *blob) {
    tdelete(blob, &by_name, compare_names);
    TAILQ_REMOVE(&blobs, blob, by_age);
    ga_blob_free(blob);
}

static ga_cached_blob *use(ga_cached_blob *blob, uint64_t now) {
    blob->users++;
    blob->used_at = now;
    TAILQ_REMOVE(&blobs, blob, by_age);
    TAILQ_INSERT_TAIL(&blobs, blob, by_age);
    return blob;
}

ga_cached_blob *ga_blobs_use(ga_device *device, const ga_table_key *index, const ga_blob *blob,
                             uint64_t now) {
    const ga_cached_blob name = {.device = device, .index = *index, .blob = *blob};
    ga_cached_blob **found = tfind(&name, &by_name, compare_names);
    return found ? use(*found, now) : NULL;
}

ga_cached_blob *ga_blobs_add(ga_cached_blob *loaded, uint64_t now) {
    ga_cached_blob **found = tsearch(loaded, &by_name, compare_names);
    if (!found)
        ga_fail(GA_CANNOT_RUN, "the service is out of memory");
    if (*found == loaded)
        TAILQ_INSERT_TAIL(&blobs, loaded, by_age);
    else
        ga_blob_free(loaded);
    return use(*found, now);
}

uint64_t ga_blobs_drop_unused(const ga_device *device, const ga_table_key *index) {
    uint64_t bytes = 0;
    for (ga_cached_blob *blob = TAILQ_FIRST(&blobs), *next; blob; blob = next) {
        next = TAILQ_NEXT(blob, by_age);
        if (blob->users == 0 && (!device || blob->device == device) &&
            blob->index.database == index->database && blob->index.relation == index->relation) {
            bytes += blob->buffer.bytes;
            drop(blob);
        }
    }
    return bytes;
}

bool ga_blobs_evict_oldest(const ga_device *device, uint64_t before) {
    ga_cached_blob *blob;
    TAILQ_FOREACH (blob, &blobs, by_age)
        if (blob->users == 0 && blob->device == device)
            break;
    if (!blob || blob->used_at >= before)
        return false;
    drop(blob);
    return true;
}

size_t ga_blobs_list(uint32_t database, ga_resident_report *reports, size_t capacity) {
    size_t count = 0;
    const ga_cached_blob *blob;
    TAILQ_FOREACH (blob, &blobs, by_age) {
        size_t r = 0;
        while (r < count && (reports[r].device != blob->device->id ||
                             memcmp(&reports[r].table, &blob->index, sizeof blob->index) != 0))
            r++;
        if (blob->index.database != database || blob->recent || r == capacity)
            continue;
        if (r == count)
            reports[count++] = (ga_resident_report){.table = blob->index, .device = blob->device->id};
        reports[r].rows += blob->header.rows;
        reports[r].bytes += blob->blob.bytes;
    }
    return count;
}
