/* Runs the search kernel in the backend, on one segment at a time. Of the lists, it reads only the probes'.
 */
#include "index/search.h"

#include "miscadmin.h"

#include "core/cpu_lanes.h"

#include "core/kernels/search.h"

typedef struct {
    Relation index;
    const ga_blob *blob;
    uint8 *image;
    bool *page_read;
    BlockNumber changed;
} Reader;

static bool fetch(Reader *reader, size_t from, size_t to) {
    for (size_t at = from - from % GA_PAGE_ROOM; at < to && !BlockNumberIsValid(reader->changed);
         at += GA_PAGE_ROOM) {
        if (!reader->page_read[at / GA_PAGE_ROOM])
            reader->changed = ga_blob_read(reader->index, reader->blob, at,
                                           Min(reader->blob->bytes - at, GA_PAGE_ROOM), reader->image + at);
        reader->page_read[at / GA_PAGE_ROOM] = true;
    }
    return !BlockNumberIsValid(reader->changed);
}

static void require_sound(const Reader *reader, bool sound) {
    if (!sound)
        ga_raise_corrupt(reader->index, reader->blob->block);
}

/* Sets a segment that has no dead rows yet. */
static bool fetch_segment(Reader *reader, const GaSearch *search, uint32 rows, ga_segment *segment) {
    const ga_segment_header *header = (const ga_segment_header *)reader->image;
    const uint32 bytes = reader->blob->bytes;
    if (!fetch(reader, 0, sizeof *header))
        return false;
    require_sound(reader, ga_header_is_sound(header, bytes) && header->rows == rows);
    const size_t front = ga_segment_front_bytes(header);
    *segment = ga_segment_at(header, reader->image, NULL);
    if (!fetch(reader, 0, front))
        return false;
    for (uint32 t = 0; t < search->ntokens; t++) {
        const ga_directory_entry *entry = ga_segment_find(segment, search->tokens[t]);
        if (entry && !fetch(reader, front + entry->offset, Min(front + entry[1].offset, bytes)))
            return false;
        require_sound(reader, !entry || ga_list_is_sound(segment, entry, bytes));
    }
    return true;
}

/* Each probe is bounded by what the earlier segments gave it. */
static void search_segment(const GaSearch *search, const ga_segment *segment, uint64 *local, uint64 *found) {
    ga_band bands[GA_MAX_SEGMENT_ROWS / GA_BAND_ROWS];
    ga_cut_bands(segment, bands);
    for (uint32 p = 0; p < search->nprobes; p++) {
        uint64 *best = search->keys + (size_t)p * search->k;
        ga_probe probe = search->probes[p];
        probe.to = Min(probe.to, best[search->k - 1]);
        const ga_search_args args = {.segments = segment,
                                     .bands = bands,
                                     .probes = &probe,
                                     .tokens = search->tokens,
                                     .found = found,
                                     .nbands = ga_band_count(&segment->header),
                                     .nprobes = 1,
                                     .parts = 1,
                                     .k = search->k,
                                     .metric = search->metric};
        CHECK_FOR_INTERRUPTS();
        ga_worker worker = {.local = local, .taken = &(uint32){0}};
        if (search->metric == GA_METRIC_ALIGNED)
            ga_kernel_align(&args, &worker);
        else
            ga_kernel_search(&args, &worker);
        ga_merge_keys(best, found, search->k);
    }
}

static BlockNumber search_entry(const GaSearch *search, const GaSegmentEntry *entry, uint64 *local,
                                uint64 *found) {
    const ga_blob *image = &entry->blobs[GA_BLOB_IMAGE], *dead = &entry->blobs[GA_BLOB_DEAD];
    uint8 *marks = palloc(dead->bytes);
    Reader reader = {.index = search->index,
                     .blob = image,
                     .image = ga_blob_allocate(image),
                     .page_read = palloc0(ga_blob_pages(image)),
                     .changed = ga_blob_read(search->index, dead, 0, dead->bytes, marks)};
    ga_segment segment;
    if (fetch_segment(&reader, search, entry->rows, &segment)) {
        segment.dead = dead->bytes ? marks : NULL;
        search_segment(search, &segment, local, found);
    }
    pfree(marks);
    pfree(reader.image);
    pfree(reader.page_read);
    return reader.changed;
}

BlockNumber ga_search_locally(const GaSearch *search, const GaManifest *manifest) {
    uint64 *local = palloc(GA_SEARCH_LOCAL_BYTES(search->k)),
           *found = palloc((search->k + 1) * sizeof *found);
    BlockNumber changed = InvalidBlockNumber;
    for (size_t i = 0; i < (size_t)search->nprobes * search->k; i++)
        search->keys[i] = GA_NO_KEY;
    for (uint32 e = 0; e < manifest->count && !BlockNumberIsValid(changed); e++)
        changed = search_entry(search, &manifest->entries[e], local, found);
    return changed;
}
