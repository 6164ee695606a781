/* Fills a connection's slots with columns, and sends each when it is full. */
#ifndef GA_BATCH_H
#define GA_BATCH_H

#include "executor/nodes.h"

typedef struct {
    AttrNumber attnum;
    GaForm form;
    ga_batch_column offsets; /* of its planes in a slot, used or not */
    ga_column planes;        /* `high` and `tags` stay NULL until a value needs them */
} GaBatchColumn;

typedef struct {
    GaConnection *connection;
    uint32 source;
    bool answers; /* they go through the mailbox, one batch at a time */
    MemoryContext row_memory;
    int ncolumns, ntexts;
    GaBatchColumn columns[GA_MAX_COLUMNS];
    uint32 capacity, text_offset, text_capacity;

    ga_batch *batch; /* being filled, or NULL */
    uint32 range;    /* that its rows are to be kept for, or GA_NO_RANGE */
    uint32 rows;
    uint64 *text;
    uint32 text_words;

    uint32 batches_sent, batches_freed;
    uint64 rows_sent;
    instr_time waited; /* for a free slot */
} GaBatcher;

/* After the connection fails, rows are accepted and thrown away. */
GaBatcher *ga_batcher_create(GaConnection *connection, const GaFeedSpec *spec, int max_rows);
GaBatcher *ga_batcher_for_answers(GaConnection *connection, GaForm form);

/* Sees to it that the open batch has room for so many more, which must fit an empty one. */
void ga_batcher_reserve(GaBatcher *batcher, uint32 rows, size_t text_words);

/* The arrays are indexed by attribute number, less one. */
void ga_batcher_add_row(GaBatcher *batcher, const Datum *values, const bool *nulls);

/* Sends the open batch, even an empty one. */
void ga_batcher_flush(GaBatcher *batcher);

/* Flushes, and waits until the service has taken everything. */
void ga_batcher_finish(GaBatcher *batcher);

/* These write a row of the open batch that has been reserved. */

void ga_batcher_add_planes(GaBatcher *batcher, GaBatchColumn *column, uint32 row, ga_value value);

static inline void ga_batcher_put(GaBatcher *batcher, GaBatchColumn *column, uint32 row, ga_value value) {
    const ga_column *planes = &column->planes;
    if (unlikely((value.tag != planes->tag && !planes->tags) || (!ga_is_narrow(value) && !planes->high)))
        ga_batcher_add_planes(batcher, column, row, value);
    ga_column_store(planes, row, value);
}

static inline void ga_batcher_put_null(GaBatcher *batcher, GaBatchColumn *column, uint32 row) {
    ga_batcher_put(batcher, column, row, ga_make_value(0, GA_TAG_NULL));
}

/* Text must not be toasted. */
void ga_batcher_put_datum(GaBatcher *batcher, GaBatchColumn *column, uint32 row, Datum datum);

#endif
