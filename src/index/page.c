#include "index/page.h"

#include "access/xloginsert.h"
#include "miscadmin.h"
#include "port/pg_crc32c.h"

/* Unlike the last two bytes of any built-in index's pages. */
#define MAGIC 0xFF9A

static GaPageTrailer *trailer_of(Page page) {
    return (GaPageTrailer *)((char *)page + BLCKSZ) - 1;
}

void ga_page_init(Page page, uint64 id) {
    PageInit(page, BLCKSZ, sizeof(GaPageTrailer));
    *trailer_of(page) = (GaPageTrailer){.id = id, .version = GA_FORMAT_VERSION, .magic = MAGIC};
    INIT_CRC32C(trailer_of(page)->crc);
}

void ga_page_append(Page page, const void *data, size_t bytes) {
    memcpy(PageGetContents(page) + ga_page_used(page), data, bytes);
    ((PageHeader)page)->pd_lower += bytes;
    COMP_CRC32C(trailer_of(page)->crc, data, bytes);
}

bool ga_page_is(Page page, uint64 id, bool thorough) {
    const GaPageTrailer *trailer = trailer_of(page);
    if (trailer->magic != MAGIC || trailer->version != GA_FORMAT_VERSION || trailer->id != id ||
        ga_page_used(page) > GA_PAGE_ROOM || ((PageHeader)page)->pd_upper != BLCKSZ - sizeof *trailer)
        return false;
    if (!thorough)
        return true;
    pg_crc32c crc;
    INIT_CRC32C(crc);
    COMP_CRC32C(crc, PageGetContents(page), ga_page_used(page));
    return EQ_CRC32C(crc, trailer->crc);
}

void ga_raise_corrupt(Relation index, BlockNumber block) {
    ereport(ERROR, errcode(ERRCODE_INDEX_CORRUPTED),
            errmsg("index \"%s\" is damaged at block %u", RelationGetRelationName(index), block),
            errhint("Rebuild it with REINDEX."));
}

Buffer ga_lock_block(Relation index, BlockNumber block, int mode) {
    Buffer buffer = ReadBuffer(index, block);
    LockBuffer(buffer, mode);
    return buffer;
}

Buffer ga_lock_meta(Relation index, int mode, GaMeta *meta) {
    Buffer buffer = ga_lock_block(index, GA_META_BLOCK, mode);
    Page page = BufferGetPage(buffer);
    const GaPageTrailer *trailer = trailer_of(page);
    if (trailer->magic == MAGIC && trailer->version != GA_FORMAT_VERSION)
        ereport(ERROR, errcode(ERRCODE_INDEX_CORRUPTED),
                errmsg("index \"%s\" has format version %u, and this gpuagg reads version %d",
                       RelationGetRelationName(index), trailer->version, GA_FORMAT_VERSION),
                errhint("Install a newer gpuagg, or rebuild the index with REINDEX."));
    memcpy(meta, PageGetContents(page), sizeof *meta);
    if (!ga_page_is(page, 0, true) || ga_page_used(page) != sizeof *meta ||
        meta->tail_last - meta->tail_first >= GA_TAIL_PAGES)
        ga_raise_corrupt(index, GA_META_BLOCK);
    return buffer;
}

void ga_page_set_meta(Page page, const GaMeta *meta) {
    ga_page_init(page, 0);
    ga_page_append(page, meta, sizeof *meta);
}

void ga_create_fork(Relation index, ForkNumber fork) {
    for (BlockNumber block = 0; block < GA_FIRST_BLOB_BLOCK; block++) {
        Buffer buffer = ReadBufferExtended(index, fork, P_NEW, RBM_ZERO_AND_LOCK, NULL);
        START_CRIT_SECTION();
        if (block == GA_META_BLOCK)
            ga_page_set_meta(BufferGetPage(buffer),
                             &(GaMeta){.tail_first = GA_TAIL_PAGES, .tail_last = GA_TAIL_PAGES});
        else
            ga_page_init(BufferGetPage(buffer), GA_TAIL_PAGES + block - 1);
        MarkBufferDirty(buffer);
        if (fork == INIT_FORKNUM || RelationNeedsWAL(index))
            log_newpage_buffer(buffer, true);
        END_CRIT_SECTION();
        UnlockReleaseBuffer(buffer);
    }
}

uint64 ga_position_of(Relation index, ItemPointer tid) {
    const uint64 position =
        (uint64)ItemPointerGetBlockNumber(tid) * GA_BLOCK_POSITIONS + ItemPointerGetOffsetNumber(tid);
    if (position > GA_LAST_POSITION || ItemPointerGetOffsetNumber(tid) >= GA_BLOCK_POSITIONS)
        ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
                errmsg("index \"%s\" cannot hold row (%u,%u)", RelationGetRelationName(index),
                       ItemPointerGetBlockNumber(tid), ItemPointerGetOffsetNumber(tid)),
                errdetail("It needs a heap table of at most %u blocks.",
                          (uint32)(GA_LAST_POSITION / GA_BLOCK_POSITIONS)));
    return position;
}
