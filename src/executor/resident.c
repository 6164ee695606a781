#include "executor/resident.h"

#include "access/htup_details.h"
#include "access/parallel.h"
#include "access/tableam.h"
#include "access/visibilitymap.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "access/xlogrecovery.h"
#include "catalog/catalog.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/datum.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "client/connection.h"
#include "extension/settings.h"

/* Of a word of the visibility map. The others are the all-frozen bits. */
#define ALL_VISIBLE_BITS UINT64CONST(0x5555555555555555)

#define FAMILIAR_TABLES 251

static Oid familiar[FAMILIAR_TABLES];

bool ga_is_familiar(Oid table) {
    return familiar[table % FAMILIAR_TABLES] == table;
}

void ga_forget_familiar(Oid table) {
    familiar[table % FAMILIAR_TABLES] = InvalidOid;
}

const char *ga_residency_obstacle(Relation table, Snapshot snapshot) {
    if (!ga_settings.residency)
        return "gpuagg.residency is off";
    if (table->rd_tableam != GetHeapamTableAmRoutine())
        return "it is not a heap table";
    /* Their pages have no LSNs to go by. */
    if (!RelationIsPermanent(table))
        return "it is temporary or unlogged";
    /* Updates in place leave the visibility map alone. */
    if (IsCatalogRelation(table))
        return "it is a system catalog";
    /* COPY FREEZE can add rows to its all-visible pages. */
    if (table->rd_createSubid != InvalidSubTransactionId ||
        GA_NEW_FILE_SUBID(table) != InvalidSubTransactionId)
        return "it was created, truncated or rewritten in this transaction";
    /* A worker that runs a query of its own, in a function, cannot tell whether that is so. */
    if (IsParallelWorker())
        return "it is read by a parallel worker";
    /* A writer relies on the heap page's lock to keep readers out after it has checked for their predicate
     * locks. */
    if (IsolationIsSerializable())
        return "the transaction is serializable";
    if (snapshot && snapshot->snapshot_type != SNAPSHOT_MVCC)
        return "the snapshot is not an MVCC snapshot";
    if (GA_SNAPSHOTS_EXPIRE)
        return "old_snapshot_threshold is set";
    return NULL;
}

/* An OID or file number can be used again, but not by a catalog row of the same transaction. */
static TransactionId row_xmin(HeapTuple row) {
    if (!HeapTupleIsValid(row))
        elog(ERROR, "cache lookup failed for a table or one of its columns");
    TransactionId xmin = HeapTupleHeaderGetRawXmin(row->t_data);
    ReleaseSysCache(row);
    return xmin;
}

ga_table_key ga_table_key_of(Relation table) {
    return (ga_table_key){
        .database = MyDatabaseId,
        .relation = RelationGetRelid(table),
        .tablespace = GA_TABLESPACE_OF(table),
        .file = GA_FILE_OF(table),
        .database_xmin = row_xmin(SearchSysCache1(DATABASEOID, ObjectIdGetDatum(MyDatabaseId))),
        .relation_xmin = row_xmin(SearchSysCache1(RELOID, ObjectIdGetDatum(RelationGetRelid(table)))),
        .range_blocks = (uint32)ga_settings.range_blocks};
}

ga_column_key ga_column_key_of(Relation table, AttrNumber attnum, bool presence_only) {
    Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), attnum - 1);
    ga_column_key key = {.attnum = (uint32)attnum,
                         .presence_only = presence_only,
                         .type = column->atttypid,
                         .typmod = (uint32)column->atttypmod,
                         .collation = column->attcollation,
                         .xmin = row_xmin(SearchSysCache2(ATTNUM, ObjectIdGetDatum(RelationGetRelid(table)),
                                                          Int16GetDatum(attnum)))};

    /* Rows older than the column read as this value. */
    bool null;
    Datum missing = getmissingattr(RelationGetDescr(table), attnum, &null);
    if (!null)
        key.default_hash = GA_SIGN | datum_image_hash(missing, column->attbyval, column->attlen);
    return key;
}

static void describe_table(ga_request *request, Relation table, const GaFeedSpec *feed) {
    request->table = ga_table_key_of(table);
    request->plan.ncolumns = (uint16)feed->ncolumns;
    for (int c = 0; c < feed->ncolumns; c++)
        request->columns[c] =
            ga_column_key_of(table, feed->columns[c].attnum, feed->columns[c].form == GA_FORM_PRESENCE);
}

/* The all-visible bits of 32 blocks, or of those that the map's page has. */
static uint64 visible_bits(const char *map, uint32 first) {
    ga_u128 window = 0;
    if (first + 4 * sizeof window <= GA_BLOCKS_PER_MAP_PAGE)
        memcpy(&window, map + first / 4, sizeof window);
    else
        memcpy(&window, map + first / 4, GA_BLOCKS_PER_MAP_PAGE / 4 - first / 4);
    uint64 bits = (uint64)(window >> first % 4 * 2) & ALL_VISIBLE_BITS;
    bits = (bits | bits >> 1) & UINT64CONST(0x3333333333333333);
    bits = (bits | bits >> 2) & UINT64CONST(0x0F0F0F0F0F0F0F0F);
    bits = (bits | bits >> 4) & UINT64CONST(0x00FF00FF00FF00FF);
    bits = (bits | bits >> 8) & UINT64CONST(0x0000FFFF0000FFFF);
    return (uint32)(bits | bits >> 16);
}

/* A quick test for the usual case. It says no for few blocks, or if they do not fill whole bytes of the map.
 */
static bool is_all_visible(const char *map, uint32 first, uint32 count) {
    uint64 bits = PG_UINT64_MAX, words[4];
    if (first % 4 != 0 || count % 4 != 0 || count / 4 < sizeof words)
        return false;
    const char *last = map + (first + count) / 4 - sizeof words;
    for (const char *at = map + first / 4; at < last + sizeof words; at += sizeof words) {
        memcpy(words, Min(at, last), sizeof words);
        bits &= (words[0] & words[1]) & (words[2] & words[3]);
    }
    return (bits & ALL_VISIBLE_BITS) == ALL_VISIBLE_BITS;
}

/* A page of the map that does not exist has no bit set. */
static void read_visible_blocks(const char *map, uint32 first, uint32 count, ga_range *range) {
    range->whole = !map || is_all_visible(map, first, count);
    range->count = (uint16)(map ? count : 0);
    if (range->whole)
        return;
    memset(&range->blocks, 0, sizeof range->blocks);
    for (uint32 b = 0; b < count; b += 32)
        range->blocks.words[b / 64] |= (visible_bits(map, first + b) & (GA_BIT(Min(count - b, 32)) - 1))
                                       << b % 64;
    range->count = (uint16)ga_block_set_count(&range->blocks);
}

/* Adds the ranges of the next page of the map, whose LSN and bits are read under one lock. */
static void read_map_page(ga_request *request, Relation table, BlockNumber nblocks, size_t most) {
    GaBlockRange span = ga_block_range(request->nranges, request->table.range_blocks, nblocks);
    const BlockNumber first = span.first;
    Buffer buffer = InvalidBuffer;
    visibilitymap_get_status(table, first, &buffer);
    if (BufferIsValid(buffer))
        LockBuffer(buffer, BUFFER_LOCK_SHARE);
    const char *map = BufferIsValid(buffer) ? PageGetContents(BufferGetPage(buffer)) : NULL;
    const XLogRecPtr lsn = map ? BufferGetLSNAtomic(buffer) : InvalidXLogRecPtr;
    while (span.count && span.first - first < GA_BLOCKS_PER_MAP_PAGE && request->nranges < most) {
        ga_range *range = &ga_request_ranges(request)[request->nranges++];
        range->stamp = lsn;
        read_visible_blocks(map, span.first - first, span.count, range);
        span = ga_block_range(request->nranges, request->table.range_blocks, nblocks);
    }
    if (map)
        UnlockReleaseBuffer(buffer);
}

void ga_request_residency(ga_request *request, Relation table, const GaFeedSpec *feed, BlockNumber nblocks) {
    describe_table(request, table, feed);
    familiar[request->table.relation % FAMILIAR_TABLES] = request->table.relation;
    request->horizon = RecoveryInProgress() ? GetXLogReplayRecPtr(NULL) : GetXLogInsertRecPtr();
    const size_t most = (GA_SEGMENT_BYTES - ga_request_bytes(request)) / sizeof(ga_range);
    while (request->nranges < most &&
           ga_block_range(request->nranges, request->table.range_blocks, nblocks).count)
        read_map_page(request, table, nblocks, most);
}

uint64 ga_probe_resident(Relation table, const GaFeedSpec *feed, int *device) {
    ga_message reply = {.number = (uint32)ga_settings.device};
    GaConnection *connection = ga_residency_obstacle(table, NULL) ? NULL : ga_connect(false);
    if (connection && !connection->failed) {
        describe_table(ga_new_request(connection), table, feed);
        if (!ga_ask(connection, GA_MSG_PROBE, &reply) || reply.number > GA_DEVICE_CPU)
            reply = (ga_message){.number = (uint32)ga_settings.device};
        ga_release(connection);
    }
    *device = (int)reply.number;
    return reply.value;
}
