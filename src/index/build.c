/* CREATE INDEX: a segment for each maintenance_work_mem of rows. */
#include "index/handler.h"

#include "access/tableam.h"
#include "commands/progress.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "index/builder.h"
#include "index/tail.h"

#define PHASE_SCANNING 2
#define PHASE_WRITING 3

typedef struct {
    GaWriter *writer;
    GaBuilder *builder;
    GaTokens tokens;
    MemoryContext row_memory;
    int64 rows;
} Build;

char *ga_build_phase_name(int64 phase) {
    switch (phase) {
    case PROGRESS_CREATEIDX_SUBPHASE_INITIALIZE:
        return "initializing";
    case PHASE_SCANNING:
        return "scanning table";
    case PHASE_WRITING:
        return "writing posting lists";
    default:
        return NULL;
    }
}

static void write_rows(Build *build) {
    pgstat_progress_update_param(PROGRESS_CREATEIDX_SUBPHASE, PHASE_WRITING);
    ga_builder_finish(build->builder);
    pgstat_progress_update_param(PROGRESS_CREATEIDX_TUPLES_DONE, build->rows);
}

static void start_rows(Build *build) {
    pgstat_progress_update_param(PROGRESS_CREATEIDX_SUBPHASE, PHASE_SCANNING);
    build->builder = ga_builder_create(build->writer);
}

static void add_row(Relation index, ItemPointer tid, Datum *values, bool *nulls, bool alive, void *argument) {
    Build *build = argument;
    MemoryContext outer = MemoryContextSwitchTo(build->row_memory);
    if (!nulls[0])
        ga_tokenize_for_index(&build->tokens, values[0], index);
    MemoryContextSwitchTo(outer);
    MemoryContextReset(build->row_memory);

    const uint64 word = ga_row_word(nulls[0] ? NULL : &build->tokens, ga_position_of(index, tid));
    const uint32 count = ga_row_word_tokens(word);
    if (ga_builder_weight(build->builder) + ga_weight(1, count, count) >
        ga_weight_limit(maintenance_work_mem)) {
        write_rows(build);
        start_rows(build);
    }
    ga_builder_add_row(build->builder, word, build->tokens.items);
    build->rows++;
}

IndexBuildResult *ga_build(Relation table, Relation index, IndexInfo *info) {
    if (!ga_token_width(index->rd_opcintype[0]))
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("gpuagg cannot index type %s", format_type_be(index->rd_opcintype[0])));
    if (RelationGetNumberOfBlocks(index) != 0)
        elog(ERROR, "index \"%s\" already contains data", RelationGetRelationName(index));
    IndexBuildResult *result = palloc(sizeof *result);
    ga_create_fork(index, MAIN_FORKNUM);

    Build build = {.writer = ga_writer_create(index)};
    build.tokens = ga_tokens_create();
    build.tokens.rough = true;
    build.row_memory = AllocSetContextCreate(CurrentMemoryContext, "gpuagg row", ALLOCSET_DEFAULT_SIZES);
    start_rows(&build);
    result->heap_tuples = table_index_build_scan(table, index, info, false, true, add_row, &build, NULL);
    result->index_tuples = (double)build.rows;
    write_rows(&build);
    ga_writer_commit(build.writer);
    MemoryContextDelete(build.row_memory);
    return result;
}

void ga_build_empty(Relation index) {
    ga_create_fork(index, INIT_FORKNUM);
}
