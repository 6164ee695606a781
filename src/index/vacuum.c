/* VACUUM takes the writer's lock for one segment at a time, so that inserts wait no longer than that. */
#include "index/handler.h"

#include "commands/vacuum.h"
#include "miscadmin.h"
#include "postmaster/autovacuum.h"

#include "index/builder.h"
#include "index/merge.h"

#define MERGE_GROWTH 1.5

/* A segment is written again once this share of its rows is dead. */
#define DEAD_SHARE 5

typedef struct {
    IndexBulkDeleteCallback is_dead;
    void *argument;
    IndexBulkDeleteResult *stats;
    uint64 serial; /* segments whose rows all came from then on have none that this VACUUM removes */
    uint64 *done;  /* the ids of the images that it has been through */
    uint32 ndone;
} Sweep;

/* Returns the serial from which on segments have only later rows. */
static uint64 empty_tail(Relation index) {
    GaWriter *writer = ga_writer_open(index, true);
    ga_flush_tail(writer, true);
    const uint64 serial = writer->manifest.meta.serial;
    ga_writer_close(writer);
    return serial;
}

static void sweep_segment(Sweep *sweep, GaWriter *writer, uint32 number) {
    GaSegmentEntry *entry = &writer->manifest.entries[number];
    const ga_segment segment = ga_read_segment(writer->index, entry, false);
    const size_t bytes = GA_DIV_UP(entry->rows, 8);
    uint8 *dead = segment.dead ? (uint8 *)segment.dead : palloc0(bytes);
    uint32 removed = 0;
    for (uint32 row = 0; row < entry->rows; row++) {
        ItemPointerData tid = ga_tid_at(ga_row_position(&segment, row));
        if (!ga_row_is_dead(&segment, row) && sweep->is_dead(&tid, sweep->argument)) {
            dead[row / 8] |= 1 << row % 8;
            removed++;
        }
    }
    if (removed == 0)
        return;
    sweep->stats->tuples_removed += removed;
    entry->dead_rows += removed;
    if (entry->dead_rows == entry->rows)
        ga_writer_remove(writer, number, 1);
    else
        entry->blobs[GA_BLOB_DEAD] = ga_writer_write(writer, dead, bytes);
    ga_writer_commit(writer);
}

static bool needs_sweep(const Sweep *sweep, const GaSegmentEntry *entry) {
    for (uint32 d = 0; d < sweep->ndone; d++)
        if (sweep->done[d] == entry->blobs[GA_BLOB_IMAGE].id)
            return false;
    return entry->oldest < sweep->serial;
}

/* The heaviest first, since an insert may merge the light ones, and then they are gone through again. */
static bool sweep_next(Sweep *sweep, Relation index) {
    GaWriter *writer = ga_writer_open(index, true);
    uint32 left = writer->manifest.count;
    while (left > 0 && !needs_sweep(sweep, &writer->manifest.entries[left - 1]))
        left--;
    if (left > 0) {
        sweep->done = repalloc(sweep->done, (sweep->ndone + 1) * sizeof *sweep->done);
        sweep->done[sweep->ndone++] = writer->manifest.entries[left - 1].blobs[GA_BLOB_IMAGE].id;
        sweep_segment(sweep, writer, left - 1);
    }
    ga_writer_close(writer);
    return left > 0;
}

static IndexBulkDeleteResult *take_stock(Relation index, IndexBulkDeleteResult *stats) {
    GaManifest manifest;
    UnlockReleaseBuffer(ga_manifest_read(index, &manifest));
    BlockNumber used = GA_FIRST_BLOB_BLOCK + ga_blob_pages(&manifest.meta.manifest);
    stats->num_index_tuples = 0;
    for (const GaSegmentEntry *entry = manifest.entries; entry < manifest.entries + manifest.count; entry++) {
        stats->num_index_tuples += entry->rows - entry->dead_rows;
        used += ga_blob_pages(&entry->blobs[GA_BLOB_IMAGE]) + ga_blob_pages(&entry->blobs[GA_BLOB_DEAD]);
    }
    stats->num_pages = RelationGetNumberOfBlocks(index);
    stats->pages_deleted = stats->pages_free = stats->num_pages - Min(used, stats->num_pages);
    pfree(manifest.entries);
    return stats;
}

IndexBulkDeleteResult *ga_bulk_delete(IndexVacuumInfo *info, IndexBulkDeleteResult *stats,
                                      IndexBulkDeleteCallback is_dead, void *argument) {
    Sweep sweep = {.is_dead = is_dead,
                   .argument = argument,
                   .stats = stats ? stats : palloc0(sizeof *stats),
                   .serial = empty_tail(info->index),
                   .done = palloc(0)};
    while (sweep_next(&sweep, info->index))
        GA_VACUUM_DELAY();
    pfree(sweep.done);
    return take_stock(info->index, sweep.stats);
}

static bool tidy_once(Relation index) {
    const int kilobytes = MyBackendType == B_AUTOVAC_WORKER && autovacuum_work_mem >= 0
                              ? autovacuum_work_mem
                              : maintenance_work_mem;
    GaWriter *writer = ga_writer_open(index, true);
    const GaSegmentEntry *entries = writer->manifest.entries;
    uint32 stale = 0;
    while (stale < writer->manifest.count && entries[stale].dead_rows * DEAD_SHARE < entries[stale].rows)
        stale++;
    bool tidied = stale < writer->manifest.count;
    if (tidied)
        ga_merge(writer, stale, 1);
    else
        tidied = ga_merge_lightest(writer, ga_weight_limit(kilobytes), MERGE_GROWTH);
    ga_writer_close(writer);
    return tidied;
}

IndexBulkDeleteResult *ga_vacuum_cleanup(IndexVacuumInfo *info, IndexBulkDeleteResult *stats) {
    if (info->analyze_only)
        return stats;
    GaManifest manifest;
    empty_tail(info->index);
    UnlockReleaseBuffer(ga_manifest_read(info->index, &manifest));
    pfree(manifest.entries);

    /* Each step drops a segment or its dead rows. Without a bound, inserts could keep it going for ever. */
    for (uint32 step = 0; step < 2 * manifest.count && tidy_once(info->index); step++)
        GA_VACUUM_DELAY();
    return take_stock(info->index, stats ? stats : palloc0(sizeof *stats));
}
