/* Writes rows from the device into batches, for a backend to read. */
#ifndef GA_WRITER_H
#define GA_WRITER_H

#include "service/dictionary.h"

typedef struct {
    ga_scratch *scratch; /* reset for each batch */
    const ga_column *columns;
    ga_dictionary *dictionaries[GA_MAX_RESULTS]; /* for text */
    int ncolumns;
    const uint32_t *chosen; /* NULL for all */
    uint64_t count, sent;
    uint64_t text_words_per_row; /* a guess, corrected by each batch */
} ga_writer;

/* Fails unless any row is sure to fit a batch. Columns that were sent apart can make one that does not. */
void ga_check_row_size(const ga_writer *writer);

/* Writes at least one of the rows that are left. */
void ga_write_batch(ga_writer *writer, ga_batch *batch);

#endif
