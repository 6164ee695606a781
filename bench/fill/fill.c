/*
 * Rows go frozen into shared buffers, as COPY FREEZE would leave them, but from many backends and with no
 * ring of buffers. So nothing is written to disk or read back, and VACUUM has next to nothing to do.
 */
#include "fill.h"

#include "access/heapam.h"
#include "access/hio.h"
#include "access/visibilitymap.h"
#include "access/xact.h"
#include "commands/copy.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "storage/bufmgr.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/rel.h"

PG_MODULE_MAGIC;

#define BATCH_ROWS 512

typedef struct {
    Relation table;
    BulkInsertState inserting;
    MemoryContext outer, batch;
    Datum *values;
    bool *nulls;
    TupleTableSlot *slots[BATCH_ROWS];
    int count;
} Filler;

/* Until finish_filling(), memory lasts for one batch of rows. */
static void start_filling(Filler *filler, Relation table) {
    TupleDesc columns = RelationGetDescr(table);
    *filler =
        (Filler){.table = table,
                 .inserting = GetBulkInsertState(),
                 .batch = AllocSetContextCreate(CurrentMemoryContext, "rows", 1 << 20, 1 << 20, 1 << 23),
                 .values = palloc(columns->natts * sizeof(Datum)),
                 .nulls = palloc0(columns->natts)};
    filler->inserting->strategy = NULL;
    for (int s = 0; s < BATCH_ROWS; s++)
        filler->slots[s] = MakeSingleTupleTableSlot(CreateTupleDescCopy(columns), &TTSOpsHeapTuple);
    filler->outer = MemoryContextSwitchTo(filler->batch);
}

static void insert_batch(Filler *filler) {
    CHECK_FOR_INTERRUPTS();
    heap_multi_insert(filler->table, filler->slots, filler->count, GetCurrentCommandId(true),
                      HEAP_INSERT_FROZEN | HEAP_INSERT_SKIP_FSM, filler->inserting);
    while (filler->count > 0)
        ExecClearTuple(filler->slots[--filler->count]);
    MemoryContextReset(filler->batch);
}

static void add_row(Filler *filler) {
    HeapTuple row = heap_form_tuple(RelationGetDescr(filler->table), filler->values, filler->nulls);
    ExecStoreHeapTuple(row, filler->slots[filler->count++], true);
    if (filler->count == BATCH_ROWS)
        insert_batch(filler);
}

static void finish_filling(Filler *filler) {
    insert_batch(filler);
    MemoryContextSwitchTo(filler->outer);
    FreeBulkInsertState(filler->inserting);
    table_close(filler->table, NoLock);
}

Datum fill_with(FunctionCallInfo fcinfo, int columns, RowMaker make_row) {
    Filler filler;
    start_filling(&filler, table_open(PG_GETARG_OID(0), RowExclusiveLock));
    if (RelationGetNumberOfAttributes(filler.table) != columns)
        elog(ERROR, "the generator makes %d columns", columns);
    for (int64 number = PG_GETARG_INT64(1); number < PG_GETARG_INT64(2); number++) {
        pg_prng_state random;
        pg_prng_seed(&random, scrambled(number, 1));
        make_row(number, PG_GETARG_INT64(3), &random, filler.values, filler.nulls);
        add_row(&filler);
    }
    finish_filling(&filler);
    PG_RETURN_VOID();
}

/* (table regclass, file text): the file is CSV with a header line. */
PG_FUNCTION_INFO_V1(fill_from_csv);
Datum fill_from_csv(PG_FUNCTION_ARGS) {
    Filler filler;
    Relation table = table_open(PG_GETARG_OID(0), RowExclusiveLock);
    List *options =
        list_make2(makeDefElem("format", (Node *)makeString("csv"), -1), makeDefElem("header", NULL, -1));
    CopyFromState file =
        BeginCopyFrom(NULL, table, NULL, text_to_cstring(PG_GETARG_TEXT_PP(1)), false, NULL, NIL, options);
    start_filling(&filler, table);
    while (NextCopyFrom(file, NULL, filler.values, filler.nulls))
        add_row(&filler);
    EndCopyFrom(file);
    finish_filling(&filler);
    PG_RETURN_VOID();
}

/* (table regclass): formats the pages that were added and not needed, which lets VACUUM mark them visible. */
PG_FUNCTION_INFO_V1(fill_spare_pages);
Datum fill_spare_pages(PG_FUNCTION_ARGS) {
    Relation table = table_open(PG_GETARG_OID(0), AccessExclusiveLock);
    const BlockNumber blocks = RelationGetNumberOfBlocks(table);
    Buffer map = InvalidBuffer;
    for (BlockNumber block = 0; block < blocks; block++) {
        if (VM_ALL_VISIBLE(table, block, &map))
            continue;
        Buffer buffer = ReadBuffer(table, block);
        LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
        if (PageIsNew(BufferGetPage(buffer))) {
            PageInit(BufferGetPage(buffer), BLCKSZ, 0);
            MarkBufferDirty(buffer);
        }
        UnlockReleaseBuffer(buffer);
    }
    if (BufferIsValid(map))
        ReleaseBuffer(map);
    table_close(table, NoLock);
    PG_RETURN_VOID();
}
