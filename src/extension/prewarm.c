/* The SQL functions that load and drop the resident data of a table or an index. */
#include "extension/settings.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "optimizer/cost.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "client/connection.h"
#include "executor/resident.h"
#include "index/access.h"
#include "index/search.h"
#include "planner/hook.h"

/* Each table column can take two of a plan's: its values and its NULLs. */
#define COLUMNS_PER_PASS (GA_MAX_COLUMNS / 2)

static List *named_columns(Relation relation, ArrayType *array) {
    List *names = NIL;
    Datum *elements;
    int count;
    deconstruct_array(array, NAMEOID, NAMEDATALEN, false, TYPALIGN_CHAR, &elements, NULL, &count);
    for (int i = 0; i < count; i++) {
        char *name = NameStr(*DatumGetName(elements[i]));
        if (get_attnum(RelationGetRelid(relation), name) <= 0)
            ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
                    errmsg("column \"%s\" of relation \"%s\" does not exist", name,
                           RelationGetRelationName(relation)));
        names = lappend(names, name);
    }
    return names;
}

static List *stored_columns(Relation relation) {
    List *names = NIL;
    for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++) {
        Form_pg_attribute column = TupleDescAttr(RelationGetDescr(relation), i);
        if (!column->attisdropped &&
            (!column->attgenerated || column->attgenerated == ATTRIBUTE_GENERATED_STORED))
            names = lappend(names, pstrdup(NameStr(column->attname)));
    }
    return names;
}

/* An ordinary query does the loading, so that PostgreSQL checks privileges and runs the workers. */
static uint64 load_columns(Relation relation, List *names) {
    StringInfoData query;
    ListCell *cell;
    initStringInfo(&query);
    foreach (cell, names)
        appendStringInfo(&query, "%s pg_catalog.count(%s)", query.len ? "," : "SELECT",
                         quote_identifier(lfirst(cell)));
    appendStringInfo(&query, " FROM ONLY %s AS \"" GA_PREWARM_ALIAS "\"",
                     quote_qualified_identifier(get_namespace_name(RelationGetNamespace(relation)),
                                                RelationGetRelationName(relation)));
    ga_prewarm.loaded_rows = 0;
    ga_prewarm.relation = RelationGetRelid(relation);
    PG_TRY();
    {
        if (SPI_execute(query.data, true, 0) != SPI_OK_SELECT)
            elog(ERROR, "could not run \"%s\"", query.data);
    }
    PG_FINALLY();
    { ga_prewarm.relation = InvalidOid; }
    PG_END_TRY();
    return ga_prewarm.loaded_rows;
}

static void set_for_now(const char *name, const char *value) {
    set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
}

static bool is_index(Oid relation) {
    const char kind = get_rel_relkind(relation);
    return kind == RELKIND_INDEX || kind == RELKIND_PARTITIONED_INDEX;
}

/* Returns the rows in its segments. */
static uint64 load_index(Oid relation) {
    GaAccess access = ga_open_access(relation);
    uint64 rows = 0;
    ListCell *cell;
    if (access.row_security)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("cannot make \"%s\" resident: row security applies",
                       RelationGetRelationName(access.index)));
    foreach (cell, access.leaves) {
        Relation leaf = index_open(lfirst_oid(cell), NoLock);
        GaManifest manifest;
        ga_search(&(GaSearch){.index = leaf, .k = 1});
        UnlockReleaseBuffer(ga_manifest_read(leaf, &manifest));
        for (uint32 e = 0; e < manifest.count; e++)
            rows += manifest.entries[e].rows;
        index_close(leaf, NoLock);
    }
    ga_close_access(&access);
    return rows;
}

PG_FUNCTION_INFO_V1(gpuagg_prewarm);
Datum gpuagg_prewarm(PG_FUNCTION_ARGS) {
    if (PG_ARGISNULL(0))
        PG_RETURN_NULL();
    if (is_index(PG_GETARG_OID(0))) {
        if (!PG_ARGISNULL(1))
            ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                    errmsg("columns cannot be named for an index"));
        PG_RETURN_INT64((int64)load_index(PG_GETARG_OID(0)));
    }
    Relation relation = table_open(PG_GETARG_OID(0), AccessShareLock);
    int outer_settings = NewGUCNestLevel();
    set_for_now("gpuagg.residency", "on");
    set_for_now("max_parallel_workers_per_gather",
                psprintf("%d", Max(max_parallel_workers_per_gather, max_parallel_maintenance_workers)));
    const char *obstacle = ga_residency_obstacle(relation, GetActiveSnapshot());
    if (!obstacle && check_enable_rls(RelationGetRelid(relation), InvalidOid, true) == RLS_ENABLED)
        obstacle = "row security applies";
    if (obstacle)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("cannot make \"%s\" resident: %s", RelationGetRelationName(relation), obstacle));

    List *names =
        PG_ARGISNULL(1) ? stored_columns(relation) : named_columns(relation, PG_GETARG_ARRAYTYPE_P(1));
    uint64 rows = 0;
    SPI_connect();
    for (int first = 0; first < list_length(names); first += COLUMNS_PER_PASS) {
        uint64 loaded = load_columns(relation, list_truncate(list_copy_tail(names, first), COLUMNS_PER_PASS));
        rows = Max(rows, loaded);
    }
    SPI_finish();
    AtEOXact_GUC(true, outer_settings);
    table_close(relation, NoLock);
    PG_RETURN_INT64((int64)rows);
}

PG_FUNCTION_INFO_V1(gpuagg_evict);
Datum gpuagg_evict(PG_FUNCTION_ARGS) {
    Oid relation = PG_GETARG_OID(0);
    if (!GA_OWNS_RELATION(relation, GetUserId()))
        aclcheck_error(ACLCHECK_NOT_OWNER, is_index(relation) ? OBJECT_INDEX : OBJECT_TABLE,
                       get_rel_name(relation));
    GaConnection *connection = ga_connect_or_raise();
    uint64 bytes = 0;
    ListCell *cell;
    foreach (cell,
             is_index(relation) ? find_all_inheritors(relation, NoLock, NULL) : list_make1_oid(relation)) {
        ga_new_request(connection)->table =
            (ga_table_key){.database = MyDatabaseId, .relation = lfirst_oid(cell)};
        bytes += ga_ask_or_raise(connection, GA_MSG_EVICT).value;
    }
    ga_release(connection);
    PG_RETURN_INT64((int64)bytes);
}
