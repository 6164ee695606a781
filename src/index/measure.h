/* Fetches rows, and computes a distance of which the index has only a bound. */
#ifndef GA_MEASURE_H
#define GA_MEASURE_H

#include "index/handler.h"

#include "core/search/key.h"

typedef struct {
    Relation table, index;
    Snapshot snapshot;
    int strategy; /* edit distance, or one of word similarity's */
    Datum probe;
} GaMeasuring;

typedef struct GaMeasurer GaMeasurer;

/* It is made in the current memory context, and must be freed before that is. */
GaMeasurer *ga_measurer_create(Relation table, Relation index);
void ga_measurer_free(GaMeasurer *measurer);

/* The probe must last until the next start. */
void ga_measurer_start(GaMeasurer *measurer, const GaMeasuring *task);

/*
 * Replaces each key by GA_NO_KEY if its row is not visible, and otherwise sets its grade to that of the
 * distance. A number of edits above `limit` may be too low. A value that is too long gets GA_NO_GRADE.
 */
void ga_measure_rows(GaMeasurer *measurer, uint64 *keys, size_t count, uint32 limit);

/* Fetches a row that got GA_NO_GRADE, and sets its indexed value. Both last until more rows are measured. */
TupleTableSlot *ga_measurer_fetch(GaMeasurer *measurer, uint64 position, Datum *value);

#endif
