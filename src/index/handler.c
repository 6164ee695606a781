#include "index/handler.h"

#include "access/reloptions.h"
#include "commands/vacuum.h"
#include "utils/rel.h"

#include "core/search/encode.h"

typedef struct {
    int32 varlena_header;
    int codec;
} Options;

#define CODEC_OPTION(name, delta, body, tail) {#name, GA_CODEC(delta, body, tail)},
#define CODEC_NAME(name, delta, body, tail) ", \"" #name "\""

static relopt_enum_elt_def codecs[] = {{"auto", GA_CODEC_AUTO}, GA_CODECS(CODEC_OPTION){NULL, 0}};
static relopt_kind option_kind;

void ga_define_index_options(void) {
    option_kind = add_reloption_kind();
    add_enum_reloption(option_kind, "codec", "How posting lists are compressed", codecs, GA_CODEC_AUTO,
                       "Valid values are \"auto\"" GA_CODECS(CODEC_NAME) ".", ShareUpdateExclusiveLock);
}

static bytea *parse_options(Datum options, bool validate) {
    static const relopt_parse_elt fields[] = {{"codec", RELOPT_TYPE_ENUM, offsetof(Options, codec)}};
    return build_reloptions(options, validate, option_kind, sizeof(Options), fields, lengthof(fields));
}

uint32 ga_index_codec(Relation index) {
    return index->rd_options ? (uint32)((const Options *)index->rd_options)->codec : GA_CODEC_AUTO;
}

bool ga_is_similarity_index(Relation relation) {
    return relation->rd_indam && relation->rd_indam->ambuild == ga_build;
}

static bool property(Oid index, int column, IndexAMProperty wanted, const char *name, bool *result,
                     bool *null) {
    *result = true;
    return wanted == AMPROP_DISTANCE_ORDERABLE && column > 0;
}

PG_FUNCTION_INFO_V1(gpuagg_handler);
Datum gpuagg_handler(PG_FUNCTION_ARGS) {
    IndexAmRoutine *routine = palloc(sizeof *routine);
    *routine = (IndexAmRoutine){
        .type = T_IndexAmRoutine,
        .amcanorderbyop = true,
        .amoptionalkey = true,
        .amusemaintenanceworkmem = true,
        .amparallelvacuumoptions = VACUUM_OPTION_PARALLEL_BULKDEL | VACUUM_OPTION_PARALLEL_CLEANUP,
        .ambuild = ga_build,
        .ambuildempty = ga_build_empty,
        .ambuildphasename = ga_build_phase_name,
        .aminsert = ga_insert,
        .ambulkdelete = ga_bulk_delete,
        .amvacuumcleanup = ga_vacuum_cleanup,
        .amcostestimate = ga_cost_estimate,
        .amoptions = parse_options,
        .amproperty = property,
        .amvalidate = ga_validate,
        .ambeginscan = ga_begin_scan,
        .amrescan = ga_rescan,
        .amgettuple = ga_get_tuple,
        .amgetbitmap = ga_get_bitmap,
        .amendscan = ga_end_scan,
    };
    PG_RETURN_POINTER(routine);
}
