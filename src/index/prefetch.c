/* No buffer is pinned, so one may hold another page by now. What is read from it only aims a prefetch. */
#include "index/prefetch.h"

#include "access/tableam.h"
#include "port/pg_bitutils.h"
#include "storage/buf_internals.h"

#include "core/search/key.h"
#include "index/page.h"

#define MOST_PLACES (1 << 16)
#define MOST_ROWS 128
#define MOST_PAGES 16
#define MOST_ROW_BYTES 128

typedef struct {
    BlockNumber block;
    Buffer buffer;
} Place;

struct GaPrefetcher {
    Relation table;
    uint32 mask;
    Place places[]; /* where blocks were last seen */
};

GaPrefetcher *ga_prefetcher_create(Relation table, bool any_order) {
    if (!table || table->rd_tableam != GetHeapamTableAmRoutine() || RelationUsesLocalBuffers(table))
        return NULL;
    const uint32 count =
        any_order ? pg_nextpower2_32(Min((uint32)table->rd_rel->relpages, MOST_PLACES - 1) + 1) : 1;
    GaPrefetcher *prefetcher = palloc0(sizeof *prefetcher + count * sizeof(Place));
    prefetcher->table = table;
    prefetcher->mask = count - 1;
    return prefetcher;
}

static Buffer likely_buffer(GaPrefetcher *prefetcher, BlockNumber block) {
    Place *place = &prefetcher->places[block & prefetcher->mask];
    if (place->block != block || place->buffer == InvalidBuffer)
        *place = (Place){block, PrefetchBuffer(prefetcher->table, MAIN_FORKNUM, block).recent_buffer};
    return place->buffer;
}

static const ItemIdData *prefetch_line(Buffer buffer, OffsetNumber number) {
    const ItemIdData *line = PageGetItemId(BufferGetPage(buffer), number);
    __builtin_prefetch(GetBufferDescriptor(buffer - 1), 1);
    __builtin_prefetch(BufferGetPage(buffer));
    __builtin_prefetch(line);
    return line;
}

uint32 ga_prefetch_lines(Relation table, const uint64 *positions, uint32 count) {
    BlockNumber block = InvalidBlockNumber;
    Buffer buffer = InvalidBuffer;
    uint32 i = 0;
    if (RelationUsesLocalBuffers(table))
        return count;
    for (uint32 pages = 0; i < count; i++) {
        const ItemPointerData tid = ga_tid_at(positions[i]);
        if (ItemPointerGetBlockNumberNoCheck(&tid) != block) {
            if (pages++ == MOST_PAGES)
                break;
            block = ItemPointerGetBlockNumberNoCheck(&tid);
            buffer = PrefetchBuffer(table, MAIN_FORKNUM, block).recent_buffer;
        }
        if (buffer != InvalidBuffer)
            prefetch_line(buffer, tid.ip_posid);
    }
    return i;
}

void ga_prefetch_rows(GaPrefetcher *prefetcher, const uint64 *keys, uint32 count) {
    const char *pages[MOST_ROWS];
    const ItemIdData *lines[MOST_ROWS];
    uint32 found = 0;
    for (const uint64 *key = keys; key < keys + Min(count, MOST_ROWS) && *key != GA_NO_KEY; key++) {
        const ItemPointerData tid = ga_tid_at(ga_key_position(*key));
        const Buffer buffer = likely_buffer(prefetcher, ItemPointerGetBlockNumberNoCheck(&tid));
        if (buffer == InvalidBuffer)
            continue;
        pages[found] = BufferGetPage(buffer);
        lines[found++] = prefetch_line(buffer, tid.ip_posid);
    }
    for (uint32 i = 0; i < found; i++) {
        const char *row = pages[i] + ItemIdGetOffset(lines[i]);
        const uint32 last = Min(ItemIdGetLength(lines[i]), MOST_ROW_BYTES) - 1;
        __builtin_prefetch(row);
        __builtin_prefetch(row + last / 2);
        __builtin_prefetch(row + last);
    }
}
