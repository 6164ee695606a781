#include "index/search.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "extension/settings.h"

/* Searching this much in the backend is as quick as asking the service. */
#define SMALL_INDEX_BYTES (128 * 1024)

/* For each key: the answer, one segment's answer, and room for four candidates. */
#define BYTES_PER_KEY (6 * sizeof(uint64))

uint32 ga_most_keys(void) {
    return (uint32)Min(Max((size_t)work_mem * 1024 / BYTES_PER_KEY, 16 * GA_MAX_DEVICE_KEYS), 1 << 22);
}

uint32 ga_more_keys(uint32 k) {
    const uint32 most = k < GA_MAX_DEVICE_KEYS ? GA_MAX_DEVICE_KEYS : ga_most_keys();
    return Min(Max(k * 8, 64), most);
}

ga_table_key ga_index_key(Relation index) {
    return (ga_table_key){
        .database = MyDatabaseId, .relation = RelationGetRelid(index), .file = GA_FILE_OF(index)};
}

static bool wants_device(const GaSearch *search, const GaManifest *manifest) {
    if (manifest->count == 0 || (search->k > GA_MAX_DEVICE_KEYS && !search->k_may_fall))
        return false;
    return search->nprobes == 0 || ga_settings.mode >= GA_MODE_FORCE ||
           (ga_settings.mode == GA_MODE_AUTO &&
            ga_manifest_bytes(manifest) * search->nprobes > SMALL_INDEX_BYTES);
}

static uint64 count_rows(const GaManifest *manifest) {
    uint64 rows = 0;
    for (uint32 e = 0; e < manifest->count; e++)
        rows += manifest->entries[e].rows;
    return rows;
}

static BlockNumber search_segments(GaSearch *search, const GaManifest *manifest, GaTail *tail) {
    if (wants_device(search, manifest)) {
        GaRemoteOutcome outcome = {0};
        const BlockNumber changed = ga_search_remotely(search, manifest, tail, &outcome);
        if (outcome.done || BlockNumberIsValid(changed))
            return changed;
        if (search->nprobes == 0)
            ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                    errmsg("cannot make \"%s\" resident: %s", RelationGetRelationName(search->index),
                           outcome.obstacle));
        if (ga_settings.mode == GA_MODE_REQUIRE && outcome.obstacle)
            ga_raise_required(outcome.obstacle);
    }
    if (search->k_may_fall && search->k > GA_MAX_DEVICE_KEYS)
        search->k = (uint32)Min(search->k, count_rows(manifest) + tail->rows + 1);
    return ga_search_locally(search, manifest);
}

/* No lock is held while the segments are read. If one is replaced meanwhile, the search starts again. */
uint32 ga_search(const GaSearch *asked) {
    GaSearch attempt = *asked, *search = &attempt;
    MemoryContext memory =
        AllocSetContextCreate(CurrentMemoryContext, "gpuagg search", ALLOCSET_DEFAULT_SIZES);
    MemoryContext outer = MemoryContextSwitchTo(memory);
    const uint32 width = ga_tail_width(search->index);
    BlockNumber changed = InvalidBlockNumber;
    for (uint64 serial = 0;; MemoryContextReset(memory)) {
        GaManifest manifest;
        Buffer meta = ga_manifest_read(search->index, &manifest);
#if GA_HAS_OLD_SNAPSHOT_THRESHOLD
        /* VACUUM changes the metapage whenever it removes rows. */
        TestForOldSnapshot(search->snapshot, search->index, BufferGetPage(meta));
#endif
        GaTail tail =
            ga_tail_read(search->index, manifest.meta.tail_first, manifest.meta.tail_last + 1, width);
        UnlockReleaseBuffer(meta);
        if (BlockNumberIsValid(changed) && manifest.meta.serial == serial)
            ga_raise_corrupt(search->index, changed);
        serial = manifest.meta.serial;
        attempt.k = asked->k;
        changed = search_segments(search, &manifest, &tail);
        if (!BlockNumberIsValid(changed)) {
            ga_search_tail(search, &tail);
            break;
        }
    }
    MemoryContextSwitchTo(outer);
    MemoryContextDelete(memory);
    return attempt.k;
}
