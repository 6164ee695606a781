#include "index/blob.h"

#include "access/xloginsert.h"
#include "miscadmin.h"

static void write_page(Relation index, BlockNumber block, uint64 id, const char *data, size_t bytes) {
    Buffer buffer = ReadBufferExtended(index, MAIN_FORKNUM, block, RBM_ZERO_AND_LOCK, NULL);
    START_CRIT_SECTION();
    ga_page_init(BufferGetPage(buffer), id);
    ga_page_append(BufferGetPage(buffer), data, bytes);
    MarkBufferDirty(buffer);
    if (RelationNeedsWAL(index))
        log_newpage_buffer(buffer, true);
    END_CRIT_SECTION();
    UnlockReleaseBuffer(buffer);
}

ga_blob ga_blob_write(Relation index, BlockNumber block, const void *data, size_t bytes) {
    ga_blob blob = {.block = block, .bytes = (uint32)bytes};
    if (!pg_strong_random(&blob.id, sizeof blob.id))
        ereport(ERROR, errcode(ERRCODE_INTERNAL_ERROR), errmsg("could not generate a random number"));
    const BlockNumber file_end = RelationGetNumberOfBlocks(index);
    if (bytes > 0 && block > file_end)
        ga_raise_corrupt(index, file_end);
    for (size_t at = 0; at < bytes; at += GA_PAGE_ROOM, block++) {
        CHECK_FOR_INTERRUPTS();
        write_page(index, block < file_end ? block : P_NEW, blob.id + at / GA_PAGE_ROOM,
                   (const char *)data + at, Min(bytes - at, GA_PAGE_ROOM));
    }
    return blob;
}

BlockNumber ga_blob_read(Relation index, const ga_blob *blob, size_t offset, size_t bytes, void *out) {
    for (const size_t end = offset + bytes; offset < end;) {
        const size_t place = offset / GA_PAGE_ROOM, skipped = offset % GA_PAGE_ROOM;
        const size_t taken = Min(end - offset, GA_PAGE_ROOM - skipped);
        CHECK_FOR_INTERRUPTS();
        Buffer buffer = ga_lock_block(index, blob->block + place, BUFFER_LOCK_SHARE);
        Page page = BufferGetPage(buffer);
        const bool sound = ga_page_is(page, blob->id + place, true) && skipped + taken <= ga_page_used(page);
        memcpy(out, PageGetContents(page) + skipped, taken);
        UnlockReleaseBuffer(buffer);
        if (!sound)
            return blob->block + place;
        out = (char *)out + taken;
        offset += taken;
    }
    return InvalidBlockNumber;
}

uint8 *ga_blob_allocate(const ga_blob *blob) {
    uint8 *data = palloc((size_t)blob->bytes + GA_PACKET_REACH);
    memset(data + blob->bytes, 0, GA_PACKET_REACH);
    return data;
}

uint8 *ga_blob_read_whole(Relation index, const ga_blob *blob) {
    uint8 *data = ga_blob_allocate(blob);
    const BlockNumber damaged = ga_blob_read(index, blob, 0, blob->bytes, data);
    if (BlockNumberIsValid(damaged))
        ga_raise_corrupt(index, damaged);
    return data;
}
