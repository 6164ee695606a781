/*
 * Every change to a block of an eligible table is a WAL record that names the block. A block whose bit is set
 * was last changed before its map page's LSN, so the records up to there, from when the service last knew the
 * block to be unchanged, say all there is to know.
 */
#include "executor/check.h"

#include <fcntl.h>
#include <unistd.h>

#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "access/xlogreader.h"
#include "access/xlogrecovery.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/rel.h"

#include "executor/resident.h"

/* Reading this much WAL takes about as long as looking at one block. */
#define WAL_BYTES_PER_BLOCK 1024

void ga_conclude_check(GaConnection *connection, const GaWork *work, uint32 number, ga_range *range,
                       uint32 changed) {
    range->count = ga_block_set_count(&range->blocks);
    if (ga_worth_reloading(changed, range->count, work->load_only)) {
        ga_send(connection, &(ga_message){.type = GA_MSG_RELOAD, .number = number, .value = work->source});
        range->action = GA_RANGE_LOAD;
        memset(&range->blocks, 0xFF, sizeof range->blocks);
    } else {
        ga_send(connection, &(ga_message){.type = GA_MSG_CHECKED,
                                          .number = number,
                                          .value = work->source,
                                          .blocks = range->blocks});
        range->action = GA_RANGE_STREAM;
    }
}

typedef struct {
    XLogRecPtr end;
    TimeLineID timeline;
    XLogSegNo segment;
    int file;
} WalSource;

/* PostgreSQL's own page reader raises an error if the file is gone. The caller checks each page's address. */
static int read_wal_page(XLogReaderState *reader, XLogRecPtr page, int wanted, XLogRecPtr record,
                         char *buffer) {
    WalSource *source = reader->private_data;
    if (source->file < 0 || !XLByteInSeg(page, source->segment, wal_segment_size)) {
        char path[MAXPGPATH];
        if (source->file >= 0)
            CloseTransientFile(source->file);
        XLByteToSeg(page, source->segment, wal_segment_size);
        XLogFilePath(path, source->timeline, source->segment, wal_segment_size);
        source->file = OpenTransientFile(path, O_RDONLY | PG_BINARY);
    }
    if (source->file < 0 || page + wanted > source->end ||
        pread(source->file, buffer, XLOG_BLCKSZ, XLogSegmentOffset(page, wal_segment_size)) != XLOG_BLCKSZ)
        return -1;
    return (int)Min(source->end - page, XLOG_BLCKSZ);
}

static void drop_written_blocks(const XLogReaderState *reader, Relation table, const GaWork *work,
                                ga_range *ranges) {
    for (int id = 0; id <= XLogRecMaxBlockId(reader); id++) {
        const DecodedBkpBlock *block = XLogRecGetBlock(reader, id);
        if (!block->in_use || block->forknum != MAIN_FORKNUM || !GA_BLOCK_IS_OF(block, table))
            continue;
        const uint32 number = ga_range_of_block(block->blkno, work->range_blocks), r = number - work->skipped;
        if (number < work->skipped || r >= work->nranges || ranges[r].action != GA_RANGE_CHECK ||
            reader->EndRecPtr <= ranges[r].unchanged_at)
            continue;
        uint32 place = block->blkno % GA_BLOCKS_PER_MAP_PAGE % work->range_blocks;
        ranges[r].blocks.words[place / 64] &= ~GA_BIT(place % 64);
    }
}

/* Blocks that it drops before it gives up have been written all the same. */
static bool read_wal(Relation table, const GaWork *work, ga_range *ranges, XLogRecPtr start, XLogRecPtr end) {
    WalSource source = {.end = end, .file = -1};
    if (RecoveryInProgress()) {
        GetXLogReplayRecPtr(&source.timeline);
    } else {
        XLogFlush(end);
        source.timeline = GetWALInsertionTimeLine();
    }
    XLogReaderState *reader =
        XLogReaderAllocate(wal_segment_size, NULL, XL_ROUTINE(.page_read = read_wal_page), &source);
    if (!reader)
        return false;
    char *problem;
    bool complete = true;
    XLogBeginRead(reader, start);
    while (reader->EndRecPtr < end && (complete = XLogReadRecord(reader, &problem) != NULL)) {
        CHECK_FOR_INTERRUPTS();
        drop_written_blocks(reader, table, work, ranges);
    }
    XLogReaderFree(reader);
    if (source.file >= 0)
        CloseTransientFile(source.file);
    return complete;
}

uint64 ga_check_by_wal(GaConnection *connection, Relation table, const GaWork *work, ga_range *ranges,
                       int processes) {
    XLogRecPtr start = PG_UINT64_MAX, end = InvalidXLogRecPtr;
    uint64 blocks = 0;
    for (const ga_range *range = ranges; range < ranges + work->nranges; range++) {
        if (range->action == GA_RANGE_CHECK) {
            start = Min(start, range->unchanged_at);
            end = Max(end, range->stamp);
            blocks += range->count;
        }
    }
    if (blocks == 0 || end <= start || end - start > blocks * WAL_BYTES_PER_BLOCK / processes ||
        !read_wal(table, work, ranges, start, end))
        return 0;
    for (uint32 r = 0; r < work->nranges; r++)
        if (ranges[r].action == GA_RANGE_CHECK)
            ga_conclude_check(connection, work, work->skipped + r, &ranges[r],
                              ranges[r].count - ga_block_set_count(&ranges[r].blocks));
    return end - start;
}
