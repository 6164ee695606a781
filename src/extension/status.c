/* The SQL functions that report on the service. */
#include "extension/settings.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "catalog/index.h"
#include "catalog/pg_authid.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/builtins.h"
#include "utils/rel.h"
#include "utils/rls.h"

#include "client/connection.h"
#include "executor/resident.h"
#include "index/handler.h"
#include "index/search.h"

static ga_status_report fetch_status(void) {
    GaConnection *connection = ga_connect_or_raise();
    ga_new_request(connection);
    ga_ask_or_raise(connection, GA_MSG_STATUS);
    ga_status_report report = *(ga_status_report *)connection->segment;
    ga_release(connection);
    report.no_gpu_reason[sizeof report.no_gpu_reason - 1] = 0;
    report.gpu.name[sizeof report.gpu.name - 1] = report.cpu.name[sizeof report.cpu.name - 1] = 0;
    return report;
}

/*
 * The bytes that a column takes tell the range of its values, and the work that one's own search took tells
 * how common its tokens are among rows that one cannot read.
 */
static bool hides_amounts(void) {
    return !has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS);
}

PG_FUNCTION_INFO_V1(gpuagg_status);
Datum gpuagg_status(PG_FUNCTION_ARGS) {
    TupleDesc description;
    if (get_call_result_type(fcinfo, NULL, &description) != TYPEFUNC_COMPOSITE)
        elog(ERROR, "return type must be a row type");
    ga_status_report report = fetch_status();
    bool on_gpu = report.gpu.present && ga_settings.device != GA_DEVICE_CPU;
    const ga_device_report *device = on_gpu ? &report.gpu : &report.cpu;
    Datum values[] = {
        CStringGetTextDatum(ga_device_name(on_gpu ? GA_DEVICE_GPU : GA_DEVICE_CPU)),
        CStringGetTextDatum(device->name),
        Int32GetDatum((int32)report.pid),
        UInt64GetDatum(device->memory_used),
        UInt64GetDatum(device->memory_limit),
        UInt64GetDatum(device->cache_used),
        UInt64GetDatum(device->cache_limit),
        CStringGetTextDatum(GA_VERSION),
        CStringGetTextDatum(psprintf("%u.%u", report.cuda_version / 1000, report.cuda_version % 1000 / 10)),
        CStringGetTextDatum(report.no_gpu_reason),
    };
    const bool hidden = hides_amounts();
    bool nulls[lengthof(values)] = {
        [3] = hidden, [5] = hidden, [lengthof(values) - 2] = report.cuda_version == 0, report.gpu.present};
    PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(description), values, nulls)));
}

/* `hidden` has a bit for each column that is NULL. */
static void return_row(FunctionCallInfo fcinfo, Datum *values, uint64 hidden) {
    ReturnSetInfo *set = (ReturnSetInfo *)fcinfo->resultinfo;
    bool *nulls = palloc(set->setDesc->natts * sizeof(bool));
    for (int c = 0; c < set->setDesc->natts; c++)
        nulls[c] = hidden >> c & 1;
    tuplestore_putvalues(set->setResult, set->setDesc, values, nulls);
}

static Datum milliseconds(uint64 nanoseconds) {
    return Float8GetDatum((double)nanoseconds / 1e6);
}

/* Anyone may see how many queries, failures, searches and launches there were. */
static void return_counters(FunctionCallInfo fcinfo, ga_device_choice device, const ga_counters *counters) {
    const uint64 shown = (GA_BIT(3) - 1) | GA_BIT(7) | GA_BIT(8);
    return_row(fcinfo,
               (Datum[]){CStringGetTextDatum(ga_device_name(device)), UInt64GetDatum(counters->queries),
                         UInt64GetDatum(counters->failures), UInt64GetDatum(counters->streamed_rows),
                         UInt64GetDatum(counters->resident_rows), UInt64GetDatum(counters->loaded_rows),
                         UInt64GetDatum(counters->evictions), UInt64GetDatum(counters->searches),
                         UInt64GetDatum(counters->launches), UInt64GetDatum(counters->postings),
                         milliseconds(counters->load_nanoseconds), milliseconds(counters->count_nanoseconds),
                         milliseconds(counters->merge_nanoseconds)},
               hides_amounts() ? ~shown : 0);
}

PG_FUNCTION_INFO_V1(gpuagg_list_stats);
Datum gpuagg_list_stats(PG_FUNCTION_ARGS) {
    ga_status_report report = fetch_status();
    InitMaterializedSRF(fcinfo, 0);
    if (report.gpu.present)
        return_counters(fcinfo, GA_DEVICE_GPU, &report.gpu.counters);
    return_counters(fcinfo, GA_DEVICE_CPU, &report.cpu.counters);
    PG_RETURN_VOID();
}

/* Row counts and sizes are shown only to those who could read every row of the column. */
static bool may_see(const ga_resident_report *report) {
    Oid relation =
        report->column.attnum ? report->table.relation : IndexGetRelation(report->table.relation, true);
    bool missing = false;
    return (pg_class_aclcheck_ext(relation, GetUserId(), ACL_SELECT, &missing) == ACLCHECK_OK ||
            pg_attribute_aclcheck_ext(relation, (AttrNumber)report->column.attnum, GetUserId(), ACL_SELECT,
                                      &missing) == ACLCHECK_OK) &&
           check_enable_rls(relation, InvalidOid, true) != RLS_ENABLED;
}

/* The cache may still hold dropped tables, old storage and old definitions of columns. */
static bool is_current(Relation relation, const ga_resident_report *report) {
    int attnum = (int)report->column.attnum;
    if (!RELKIND_HAS_TABLE_AM(relation->rd_rel->relkind) || attnum < 1 ||
        attnum > RelationGetNumberOfAttributes(relation) ||
        TupleDescAttr(RelationGetDescr(relation), attnum - 1)->attisdropped)
        return false;
    ga_table_key table = ga_table_key_of(relation);
    ga_column_key column = ga_column_key_of(relation, (AttrNumber)attnum, report->column.presence_only);
    table.range_blocks = report->table.range_blocks;
    return memcmp(&table, &report->table, sizeof table) == 0 &&
           memcmp(&column, &report->column, sizeof column) == 0;
}

/* A column can be held twice: with its values, and as only its NULLs. */
static bool is_outranked(const ga_resident_report *reports, size_t count, const ga_resident_report *report) {
    for (size_t i = 0; i < count && report->column.presence_only; i++)
        if (!reports[i].column.presence_only && reports[i].table.relation == report->table.relation &&
            reports[i].column.attnum == report->column.attnum && reports[i].device == report->device)
            return true;
    return false;
}

static void return_resident(FunctionCallInfo fcinfo, Relation relation, int attnum,
                            const ga_resident_report *report, uint64 blocks, uint64 all_blocks) {
    Form_pg_attribute column = TupleDescAttr(RelationGetDescr(relation), attnum - 1);
    ga_device_choice device = report->device == GA_DEVICE_GPU ? GA_DEVICE_GPU : GA_DEVICE_CPU;
    return_row(fcinfo,
               (Datum[]){ObjectIdGetDatum(report->table.relation), NameGetDatum(&column->attname),
                         CStringGetTextDatum(ga_device_name(device)), UInt64GetDatum(report->rows),
                         UInt64GetDatum(blocks), UInt64GetDatum(all_blocks), UInt64GetDatum(report->bytes)},
               0);
}

/* Its blocks are those of its segments alone. */
static void return_index(FunctionCallInfo fcinfo, Relation index, const ga_resident_report *report) {
    const ga_table_key key = ga_is_similarity_index(index) ? ga_index_key(index) : (ga_table_key){0};
    if (memcmp(&key, &report->table, sizeof key) != 0 || RELATION_IS_OTHER_TEMP(index))
        return;
    GaManifest manifest;
    UnlockReleaseBuffer(ga_manifest_read(index, &manifest));
    return_resident(fcinfo, index, 1, report, GA_DIV_UP(report->bytes, BLCKSZ),
                    GA_DIV_UP(ga_manifest_bytes(&manifest), BLCKSZ));
}

PG_FUNCTION_INFO_V1(gpuagg_list_resident);
Datum gpuagg_list_resident(PG_FUNCTION_ARGS) {
    InitMaterializedSRF(fcinfo, 0);
    GaConnection *connection = ga_connect_or_raise();
    ga_new_request(connection)->table.database = MyDatabaseId;
    size_t count = ga_ask_or_raise(connection, GA_MSG_LIST).value;
    const ga_resident_report *reports = (const ga_resident_report *)connection->segment;
    count = Min(count, GA_SEGMENT_BYTES / sizeof *reports);
    for (const ga_resident_report *report = reports; report < reports + count; report++) {
        if (!may_see(report) || is_outranked(reports, count, report))
            continue;
        Relation relation = try_relation_open(report->table.relation, AccessShareLock);
        if (!relation)
            continue;
        if (report->column.attnum == 0)
            return_index(fcinfo, relation, report);
        else if (is_current(relation, report))
            return_resident(fcinfo, relation, (int)report->column.attnum, report, report->blocks,
                            RelationGetNumberOfBlocks(relation));
        relation_close(relation, AccessShareLock);
    }
    ga_release(connection);
    PG_RETURN_VOID();
}
