#include "index/access.h"

#include "access/relation.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/index.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "index/handler.h"
#include "index/page.h"
#include "index/prefetch.h"

static void refuse(Relation index, const char *reason) {
    ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("cannot search index \"%s\": %s", RelationGetRelationName(index), reason));
}

/* The planner's own conditions for using an index. */
static void check_usable(Relation index) {
    if (!index->rd_index->indisvalid)
        refuse(index, "it is not valid");
    if (index->rd_index->indcheckxmin &&
        !TransactionIdPrecedes(HeapTupleHeaderGetXmin(index->rd_indextuple->t_data), TransactionXmin))
        refuse(index, "it is newer than this transaction's snapshot allows");
    if (RELATION_IS_OTHER_TEMP(index))
        refuse(index, "it belongs to another session");
    if (!RelationIsPermanent(index) && RecoveryInProgress())
        refuse(index, "it is unlogged, and the server is in recovery");
}

static List *find_leaves(const GaAccess *access) {
    List *tables = access->table->rd_rel->relkind == RELKIND_PARTITIONED_TABLE
                       ? find_all_inheritors(RelationGetRelid(access->table), AccessShareLock, NULL)
                       : list_make1_oid(RelationGetRelid(access->table));
    List *leaves = NIL;
    ListCell *cell;
    foreach (cell, tables)
        if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_FOREIGN_TABLE)
            refuse(access->index, "a partition is a foreign table");
    foreach (cell, find_all_inheritors(RelationGetRelid(access->index), AccessShareLock, NULL)) {
        Relation index = index_open(lfirst_oid(cell), NoLock);
        check_usable(index);
        if (index->rd_rel->relkind == RELKIND_INDEX && list_member_oid(tables, index->rd_index->indrelid))
            leaves = lappend_oid(leaves, lfirst_oid(cell));
        index_close(index, NoLock);
    }
    return leaves;
}

static void raise_not_ours(Oid index) {
    const char *name = get_rel_name(index);
    ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
            errmsg("\"%s\" is not a gpuagg index", name ? name : psprintf("%u", index)));
}

/* The table is locked before its index, as everywhere else. */
GaAccess ga_open_access(Oid index) {
    const Oid table = IndexGetRelation(index, true);
    if (!OidIsValid(table))
        raise_not_ours(index);
    const AclResult permission = pg_class_aclcheck(table, GetUserId(), ACL_SELECT);
    if (permission != ACLCHECK_OK)
        aclcheck_error(permission, get_relkind_objtype(get_rel_relkind(table)), get_rel_name(table));
    GaAccess access = {.table = table_open(table, AccessShareLock)};
    access.index = index_open(index, AccessShareLock);
    if (!ga_is_similarity_index(access.index) || access.index->rd_index->indrelid != table)
        raise_not_ours(index);
    if (!RelationIsScannable(access.table))
        refuse(access.index, "its materialized view has not been populated");
    access.row_security = check_enable_rls(table, InvalidOid, false) == RLS_ENABLED;
    access.leaves = find_leaves(&access);
    return access;
}

void ga_close_access(GaAccess *access) {
    index_close(access->index, NoLock);
    table_close(access->table, NoLock);
}

static int compare_tids(const void *a, const void *b) {
    return ItemPointerCompare((ItemPointer)a, (ItemPointer)b);
}

/* An ordinary query applies the policies of the table that the user named. */
static void apply_policies(const GaAccess *access, Relation leaf, ItemPointerData *tids, uint32 count) {
    SPI_connect();
    Datum *elements = palloc(count * sizeof *elements);
    int nelements = 0;
    for (uint32 i = 0; i < count; i++)
        if (ItemPointerIsValid(&tids[i]))
            elements[nelements++] = PointerGetDatum(&tids[i]);
    Oid types[] = {TIDARRAYOID, OIDOID};
    Datum arguments[] = {
        PointerGetDatum(construct_array(elements, nelements, TIDOID, sizeof *tids, false, TYPALIGN_SHORT)),
        ObjectIdGetDatum(RelationGetRelid(leaf))};
    const char *query =
        psprintf("SELECT ctid FROM %s WHERE ctid OPERATOR(pg_catalog.=) ANY ($1) "
                 "AND tableoid OPERATOR(pg_catalog.=) $2",
                 quote_qualified_identifier(get_namespace_name(RelationGetNamespace(access->table)),
                                            RelationGetRelationName(access->table)));
    if (SPI_execute_with_args(query, lengthof(types), types, arguments, NULL, true, 0) != SPI_OK_SELECT)
        elog(ERROR, "could not run \"%s\"", query);
    ItemPointerData *allowed = palloc(SPI_processed * sizeof *allowed);
    for (uint64 r = 0; r < SPI_processed; r++) {
        bool null;
        allowed[r] = *(ItemPointer)DatumGetPointer(
            SPI_getbinval(SPI_tuptable->vals[r], SPI_tuptable->tupdesc, 1, &null));
    }
    qsort(allowed, SPI_processed, sizeof *allowed, compare_tids);
    for (uint32 i = 0; i < count; i++)
        if (ItemPointerIsValid(&tids[i]) &&
            !bsearch(&tids[i], allowed, SPI_processed, sizeof *allowed, compare_tids))
            ItemPointerSetInvalid(&tids[i]);
    SPI_finish();
}

/*
 * On an all-visible page, a line that holds a tuple needs no further look. Sets those TIDs, for the positions
 * that share the first one's block, and returns how many those are.
 */
static uint32 take_settled(Relation leaf, const uint64 *positions, uint32 count, ItemPointerData *tids) {
    const BlockNumber block = (BlockNumber)(positions[0] / GA_BLOCK_POSITIONS);
    Buffer buffer = ga_lock_block(leaf, block, BUFFER_LOCK_SHARE);
    Page page = BufferGetPage(buffer);
    const uint64 first = (uint64)block * GA_BLOCK_POSITIONS;
    const OffsetNumber lines = PageIsAllVisible(page) ? PageGetMaxOffsetNumber(page) : 0;
    uint32 i = 0;
    for (uint64 line; i < count && (line = positions[i] - first) < GA_BLOCK_POSITIONS; i++)
        if (line >= FirstOffsetNumber && line <= lines && ItemIdIsNormal(PageGetItemId(page, line)))
            ItemPointerSet(&tids[i], block, line);
    UnlockReleaseBuffer(buffer);
    return i;
}

/* The index holds the root of each chain of updates. The fetch moves the TID on to the visible version. */
void ga_find_visible(const GaAccess *access, Relation leaf, const uint64 *positions, uint32 count,
                     ItemPointerData *tids) {
    IndexFetchTableData *fetch = table_index_fetch_begin(leaf);
    TupleTableSlot *slot = table_slot_create(leaf, NULL);
    Snapshot snapshot = GetActiveSnapshot();
    /* Serializable transactions must lock what they read. On a standby, a page's flag can run ahead. */
    const bool trusts_pages = leaf->rd_tableam == GetHeapamTableAmRoutine() && !IsolationIsSerializable() &&
                              !snapshot->takenDuringRecovery && !GA_SNAPSHOTS_EXPIRE;
    memset(tids, 0, count * sizeof *tids);
    for (uint32 i = 0, fetched = 0; i < count && trusts_pages;
         i += take_settled(leaf, positions + i, count - i, tids + i)) {
        CHECK_FOR_INTERRUPTS();
        if (i >= fetched)
            fetched = i + ga_prefetch_lines(leaf, positions + i, count - i);
    }
    for (uint32 i = 0; i < count; i++) {
        if (ItemPointerIsValid(&tids[i]))
            continue;
        CHECK_FOR_INTERRUPTS();
        tids[i] = ga_tid_at(positions[i]);
        if (!table_index_fetch_tuple(fetch, &tids[i], snapshot, slot, &(bool){false}, NULL))
            ItemPointerSetInvalid(&tids[i]);
    }
    ExecDropSingleTupleTableSlot(slot);
    table_index_fetch_end(fetch);
    if (access->row_security)
        apply_policies(access, leaf, tids, count);
}
