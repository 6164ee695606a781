#include "index/measure.h"

#include "access/tableam.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "index/edits.h"
#include "index/page.h"
#include "index/prefetch.h"
#include "index/words.h"

#define PREFETCHED_ROWS 16

struct GaMeasurer {
    EState *state;
    AttrNumber column;
    ExprState *expression; /* if the index is on no column */
    TupleTableSlot *slot;
    IndexFetchTableData *fetch;
    GaPrefetcher *prefetcher;

    GaMeasuring task;
    MemoryContext prepared; /* holds the rest */
    const text *probe;
    GaEdits *edits; /* or: */
    GaWords *words;
};

/* BuildIndexInfo would run the functions in a partial index's predicate, which a parallel worker must not. */
GaMeasurer *ga_measurer_create(Relation table, Relation index) {
    EState *state = CreateExecutorState();
    MemoryContext outer = MemoryContextSwitchTo(state->es_query_cxt);
    const List *expressions = RelationGetIndexExpressions(index);
    GaMeasurer *measurer = palloc(sizeof *measurer);
    *measurer = (GaMeasurer){
        .state = state,
        .column = index->rd_index->indkey.values[0],
        .expression = expressions ? ExecPrepareExpr(linitial(expressions), state) : NULL,
        .slot = table_slot_create(table, NULL),
        .fetch = table_index_fetch_begin(table),
        .prefetcher = ga_prefetcher_create(table, false),
        .prepared = AllocSetContextCreate(CurrentMemoryContext, "gpuagg probe", ALLOCSET_DEFAULT_SIZES)};
    GetPerTupleExprContext(state)->ecxt_scantuple = measurer->slot;
    MemoryContextSwitchTo(outer);
    return measurer;
}

void ga_measurer_free(GaMeasurer *measurer) {
    ExecDropSingleTupleTableSlot(measurer->slot);
    table_index_fetch_end(measurer->fetch);
    FreeExecutorState(measurer->state);
}

void ga_measurer_start(GaMeasurer *measurer, const GaMeasuring *task) {
    MemoryContextReset(measurer->prepared);
    MemoryContext outer = MemoryContextSwitchTo(measurer->prepared);
    measurer->task = *task;
    measurer->probe = DatumGetTextPP(task->probe);
    measurer->edits = NULL;
    measurer->words = NULL;
    if (task->strategy == GA_STRATEGY_EDITS) {
        measurer->edits = ga_edits_create(measurer->prepared);
        ga_edits_set_probe(measurer->edits, measurer->probe);
    } else {
        measurer->words =
            ga_words_create(measurer->probe, task->strategy == GA_STRATEGY_STRICT_WORD_DISTANCE ||
                                                 task->strategy == GA_STRATEGY_STRICT_WORD);
    }
    MemoryContextSwitchTo(outer);
}

static inline bool fetch_row(GaMeasurer *measurer, uint64 position, Datum *value, bool *null) {
    ItemPointerData tid = ga_tid_at(position);
    ResetPerTupleExprContext(measurer->state);
    if (!table_index_fetch_tuple(measurer->fetch, &tid, measurer->task.snapshot, measurer->slot,
                                 &(bool){false}, NULL))
        return false;
    pgstat_count_heap_fetch(measurer->task.index);
    *value = measurer->expression ? ExecEvalExprSwitchContext(measurer->expression,
                                                              GetPerTupleExprContext(measurer->state), null)
                                  : slot_getattr(measurer->slot, measurer->column, null);
    return true;
}

TupleTableSlot *ga_measurer_fetch(GaMeasurer *measurer, uint64 position, Datum *value) {
    if (!fetch_row(measurer, position, value, &(bool){false}))
        elog(ERROR, "a visible row of \"%s\" has gone", RelationGetRelationName(measurer->task.table));
    return measurer->slot;
}

static uint32 grade_of(GaMeasurer *measurer, const text *value, uint32 limit) {
    if (measurer->edits)
        return ga_too_long_for_edits(value, measurer->probe) ? GA_NO_GRADE
                                                             : ga_count_edits(measurer->edits, value, limit);
    if (VARSIZE_ANY(value) > GA_MOST_WORD_ROW_BYTES)
        return GA_NO_GRADE;
    return ga_distance_grade(GA_METRIC_CONTAINS, 1 - ga_word_similarity(measurer->words, value));
}

/* Rows are prefetched a group ahead of their turn. */
void ga_measure_rows(GaMeasurer *measurer, uint64 *keys, size_t count, uint32 limit) {
    MemoryContext outer = MemoryContextSwitchTo(GetPerTupleMemoryContext(measurer->state));
    for (size_t i = 0, ahead = 0; i < count; i++) {
        CHECK_FOR_INTERRUPTS();
        for (; measurer->prefetcher && ahead < Min(i + PREFETCHED_ROWS, count); ahead += PREFETCHED_ROWS)
            ga_prefetch_rows(measurer->prefetcher, keys + ahead, (uint32)Min(count - ahead, PREFETCHED_ROWS));
        const uint64 position = ga_key_position(keys[i]);
        Datum value;
        bool null;
        if (fetch_row(measurer, position, &value, &null))
            keys[i] =
                ga_key(null ? GA_GRADE_NULL : grade_of(measurer, DatumGetTextPP(value), limit), position);
        else
            keys[i] = GA_NO_KEY;
    }
    ExecClearTuple(measurer->slot);
    table_index_fetch_reset(measurer->fetch);
    MemoryContextSwitchTo(outer);
}
