#include "executor/heap_scan.h"

#include "access/heapam.h"
#include "access/parallel.h"
#include "access/visibilitymap.h"
#include "executor/instrument.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/bufmgr.h"
#include "storage/predicate.h"
#include "utils/rel.h"
#include "utils/timestamp.h"
#if GA_HAS_READ_STREAMS
#include "storage/read_stream.h"
#endif

#include "executor/check.h"
#include "executor/marshal.h"
#include "executor/resident.h"

#define PROGRESS_INTERVAL_MS 2000

/* Processes take the table in shares, small enough that they all finish at about the same time. */
#define SHARES_PER_RANGE 8

typedef struct {
    Relation table;
    Snapshot snapshot;
    GaWork *work;
    GaBatcher *batcher;
    GaMarshaller *marshaller;
    BufferAccessStrategy strategy;
    Buffer map_buffer;

    /* The blocks being read: those of `span` from `position` to `end` whose bit in `blocks` is `wanted`. */
    GaBlockRange span;
    const ga_block_set *blocks;
    bool wanted;
    uint32 position, end;
    Buffer ahead; /* the next of them, already pinned so that its memory can be fetched early */
    Buffer last_buffer;
    BlockNumber last_block;
#if GA_HAS_READ_STREAMS
    ReadStream *stream;
    int64 reads_before;
#endif

    HeapTupleHeader tuples[MaxHeapTuplesPerPage];
} HeapScan;

static BlockNumber next_block(HeapScan *scan) {
    const uint64 flip = scan->wanted ? 0 : PG_UINT64_MAX;
    for (; scan->position < scan->end; scan->position = (scan->position | 63) + 1) {
        uint64 rest = (scan->blocks->words[scan->position / 64] ^ flip) >> scan->position % 64;
        if (rest && (scan->position += ga_trailing_zeros(rest)) < scan->end)
            return scan->span.first + scan->position++;
    }
    return InvalidBlockNumber;
}

#if GA_HAS_READ_STREAMS
static BlockNumber next_block_for_stream(ReadStream *stream, void *scan, void *per_buffer) {
    return next_block(scan);
}
#endif

/*
 * Blocks that were written or read in order mostly lie in buffers in order. Trying the buffer that follows
 * the last one saves a look-up in the buffer table, which misses the processor's caches several times.
 */
static bool pin_guessed_buffer(HeapScan *scan, BlockNumber block) {
    int64 guess = (int64)scan->last_buffer + block - scan->last_block;
    if (scan->last_buffer <= 0 || guess <= 0 || guess > NBuffers ||
        !ReadRecentBuffer(GA_LOCATOR_OF(scan->table), MAIN_FORKNUM, block, (Buffer)guess))
        return false;
    pgstat_count_buffer_read(scan->table);
    pgstat_count_buffer_hit(scan->table);
    scan->last_buffer = (Buffer)guess;
    return true;
}

/* Once a block has had to be read in, a read stream takes over, to read ahead. */
static Buffer pin_next_block(HeapScan *scan) {
#if GA_HAS_READ_STREAMS
    if (pgBufferUsage.shared_blks_read + pgBufferUsage.local_blks_read != scan->reads_before)
        return read_stream_next_buffer(scan->stream, NULL);
#endif
    BlockNumber block = next_block(scan);
    if (!BlockNumberIsValid(block))
        return InvalidBuffer;
    if (!pin_guessed_buffer(scan, block))
        scan->last_buffer = ReadBufferExtended(scan->table, MAIN_FORKNUM, block, RBM_NORMAL, scan->strategy);
    scan->last_block = block;
    return scan->last_buffer;
}

static void start_reading(HeapScan *scan, const ga_block_set *blocks, bool wanted, uint32 first, uint32 end) {
    scan->blocks = blocks;
    scan->wanted = wanted;
    scan->position = first;
    scan->end = end;
#if GA_HAS_READ_STREAMS
    read_stream_reset(scan->stream);
    scan->reads_before = pgBufferUsage.shared_blks_read + pgBufferUsage.local_blks_read;
#endif
    scan->ahead = pin_next_block(scan);
}

/* Returns the next block pinned, or InvalidBuffer. */
static Buffer next_buffer(HeapScan *scan) {
    Buffer buffer = scan->ahead;
    CHECK_FOR_INTERRUPTS();
    if (BufferIsValid(buffer) && BufferIsValid(scan->ahead = pin_next_block(scan)))
        __builtin_prefetch(BufferGetPage(scan->ahead));
    return buffer;
}

/* Lists the tuples of a locked page in line-pointer order, which is what makes resident columns line up. */
static int list_all_tuples(HeapScan *scan, Page page) {
    int count = 0, lines = PageGetMaxOffsetNumber(page);
    for (int line = FirstOffsetNumber; line <= lines && count < MaxHeapTuplesPerPage; line++) {
        ItemId item = PageGetItemId(page, line);
        scan->tuples[count] = (HeapTupleHeader)((char *)page + ItemIdGetOffset(item));
        count += ItemIdIsNormal(item);
    }
    return count;
}

/* What most tuples on a page that is only waiting for VACUUM are: never deleted, and older than the snapshot.
 */
static inline bool is_long_settled(HeapTupleHeader tuple, Snapshot snapshot) {
    const uint16 hints = HEAP_XMIN_FROZEN | HEAP_XMAX_INVALID;
    TransactionId xmin = HeapTupleHeaderGetRawXmin(tuple);
    return (tuple->t_infomask & hints) == (HEAP_XMIN_COMMITTED | HEAP_XMAX_INVALID) &&
           snapshot->snapshot_type == SNAPSHOT_MVCC && TransactionIdIsNormal(xmin) &&
           NormalTransactionIdPrecedes(xmin, snapshot->xmin);
}

/* On a standby, a page's own flag can be ahead of what the snapshot may see. */
static int list_visible_tuples(HeapScan *scan, Buffer buffer) {
    Page page = BufferGetPage(buffer);
    bool all_visible = PageIsAllVisible(page) && !scan->snapshot->takenDuringRecovery;
    bool serializable = CheckForSerializableConflictOutNeeded(scan->table, scan->snapshot);
#if GA_HAS_OLD_SNAPSHOT_THRESHOLD
    TestForOldSnapshot(scan->snapshot, scan->table, page);
#endif
    if (all_visible && !serializable)
        return list_all_tuples(scan, page);

    int count = 0, lines = PageGetMaxOffsetNumber(page);
    BlockNumber block = BufferGetBlockNumber(buffer);
    for (int line = FirstOffsetNumber; line <= lines && count < MaxHeapTuplesPerPage; line++) {
        ItemId item = PageGetItemId(page, line);
        if (!ItemIdIsNormal(item))
            continue;
        HeapTupleData tuple = {.t_len = ItemIdGetLength(item),
                               .t_tableOid = RelationGetRelid(scan->table),
                               .t_data = (HeapTupleHeader)PageGetItem(page, item)};
        ItemPointerSet(&tuple.t_self, block, line);
        bool visible = all_visible || is_long_settled(tuple.t_data, scan->snapshot) ||
                       HeapTupleSatisfiesVisibility(&tuple, scan->snapshot, buffer);
        if (serializable)
            HeapCheckForSerializableConflictOut(visible, scan->table, &tuple, buffer, scan->snapshot);
        if (visible)
            scan->tuples[count++] = tuple.t_data;
    }
    return count;
}

/* The pin alone keeps the tuples where they are. */
static void unlock_and_send(HeapScan *scan, Buffer buffer, int count) {
    LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
    ga_marshal_tuples(scan->marshaller, scan->tuples, count,
                      BufferIsValid(scan->ahead) ? BufferGetPage(scan->ahead) : NULL);
    ReleaseBuffer(buffer);
    if (pgstat_should_count_relation(scan->table))
        GA_TUPLES_RETURNED(scan->table) += count;
}

static void stream_all_but(HeapScan *scan, const ga_block_set *resident, uint32 first, uint32 end) {
    if (scan->work->load_only)
        return;
    start_reading(scan, resident, false, first, end);
    for (Buffer buffer; BufferIsValid(buffer = next_buffer(scan));) {
        heap_page_prune_opt(scan->table, buffer);
        LockBuffer(buffer, BUFFER_LOCK_SHARE);
        unlock_and_send(scan, buffer, list_visible_tuples(scan, buffer));
    }
}

/* Locks the page and returns its LSN, if it is all-visible by both accounts. Either alone can be wrong. */
static bool lock_if_all_visible(HeapScan *scan, Buffer buffer, XLogRecPtr *lsn) {
    BlockNumber block = BufferGetBlockNumber(buffer);
    if (!visibilitymap_pin_ok(block, scan->map_buffer))
        visibilitymap_get_status(scan->table, block, &scan->map_buffer);
    LockBuffer(buffer, BUFFER_LOCK_SHARE);
    *lsn = BufferGetLSNAtomic(buffer);
    if (PageIsAllVisible(BufferGetPage(buffer)) && VM_ALL_VISIBLE(scan->table, block, &scan->map_buffer))
        return true;
    UnlockReleaseBuffer(buffer);
    return false;
}

static ga_block_set load_range(HeapScan *scan, uint32 number, const ga_block_set *blocks) {
    GaBatcher *batcher = scan->batcher;
    ga_block_set loaded = {0};
    uint16 block_rows[GA_RANGE_BLOCKS] = {0};
    XLogRecPtr newest = InvalidXLogRecPtr, lsn;
    ga_batcher_flush(batcher);
    batcher->range = number;
    start_reading(scan, blocks, true, 0, scan->span.count);
    for (Buffer buffer; BufferIsValid(buffer = next_buffer(scan));) {
        uint32 place = BufferGetBlockNumber(buffer) - scan->span.first;
        if (!lock_if_all_visible(scan, buffer, &lsn))
            continue;
        newest = Max(newest, lsn);
        ga_block_set_add(&loaded, place);
        block_rows[place] = (uint16)list_all_tuples(scan, BufferGetPage(buffer));
        unlock_and_send(scan, buffer, block_rows[place]);
    }
    ga_batcher_reserve(batcher, 0, 0);
    batcher->batch->ends_range = true;
    batcher->batch->newest_lsn = newest;
    batcher->batch->blocks = loaded;
    memcpy(batcher->batch->block_rows, block_rows, sizeof block_rows);
    ga_batcher_flush(batcher);
    batcher->range = GA_NO_RANGE;
    return loaded;
}

static void check_range(HeapScan *scan, uint32 number, ga_range *range) {
    ga_block_set unchanged = {0};
    uint32 changed = 0;
    start_reading(scan, &range->blocks, true, 0, scan->span.count);
    for (Buffer buffer; BufferIsValid(buffer = next_buffer(scan));) {
        XLogRecPtr lsn;
        if (!lock_if_all_visible(scan, buffer, &lsn))
            continue;
        if (lsn <= range->loaded_at)
            ga_block_set_add(&unchanged, BufferGetBlockNumber(buffer) - scan->span.first);
        else
            changed++;
        UnlockReleaseBuffer(buffer);
    }
    range->blocks = unchanged;
    ga_conclude_check(scan->batcher->connection, scan->work, number, range, changed);
}

/* A range that is checked or loaded goes whole to whoever takes its first share. */
static void scan_share(HeapScan *scan, uint32 number, uint32 share) {
    static const ga_range nothing_resident = {.action = GA_RANGE_STREAM};
    const uint32 place = number - scan->work->skipped;
    const ga_range *range = place < scan->work->nranges ? &scan->work->ranges[place] : &nothing_resident;
    const uint32 count = scan->span.count;
    if (range->action == GA_RANGE_STREAM) {
        if (range->count < count)
            stream_all_but(scan, &range->blocks, count * share / SHARES_PER_RANGE,
                           count * (share + 1) / SHARES_PER_RANGE);
    } else if (share == 0) {
        ga_range own = *range;
        if (own.action == GA_RANGE_CHECK)
            check_range(scan, number, &own);
        if (own.action == GA_RANGE_LOAD)
            own.blocks = load_range(scan, number, &own.blocks);
        stream_all_but(scan, &own.blocks, 0, count);
    }
}

static void report_progress(const HeapScan *scan, TimestampTz *last) {
    if (!TimestampDifferenceExceeds(*last, GetCurrentTimestamp(), PROGRESS_INTERVAL_MS))
        return;
    *last = GetCurrentTimestamp();
    ereport(NOTICE,
            errmsg("loading \"%s\": block %u of %u", RelationGetRelationName(scan->table), scan->span.first,
                   scan->work->nblocks),
            errhidecontext(true));
}

void ga_scan_heap(Relation table, Snapshot snapshot, GaShared *shared, GaWork *work, GaBatcher *batcher) {
    HeapScan *scan = palloc0(sizeof *scan);
    TimestampTz reported = GetCurrentTimestamp();
    scan->table = table;
    scan->snapshot = snapshot;
    scan->work = work;
    scan->batcher = batcher;
    scan->marshaller = ga_marshaller_create(batcher, RelationGetDescr(table));

    /* As a sequential scan does, a large table is kept from pushing everything else out of shared buffers. */
    if (work->nblocks > (BlockNumber)NBuffers / 4 && !RelationUsesLocalBuffers(table))
        scan->strategy = GetAccessStrategy(BAS_BULKREAD);
#if GA_HAS_READ_STREAMS
    scan->stream = read_stream_begin_relation(READ_STREAM_DEFAULT, scan->strategy, table, MAIN_FORKNUM,
                                              next_block_for_stream, scan, 0);
#endif
    while (!batcher->connection->failed && !pg_atomic_read_u32(&shared->failed)) {
        uint32 taken = pg_atomic_fetch_add_u32(&work->next_share, 1),
               number = work->skipped + taken / SHARES_PER_RANGE;
        scan->span = ga_block_range(number, work->range_blocks, work->nblocks);
        if (scan->span.count == 0)
            break;
        if (work->load_only && !IsParallelWorker())
            report_progress(scan, &reported);
        scan_share(scan, number, taken % SHARES_PER_RANGE);
    }
#if GA_HAS_READ_STREAMS
    read_stream_end(scan->stream);
#endif
    if (BufferIsValid(scan->map_buffer))
        ReleaseBuffer(scan->map_buffer);
}
