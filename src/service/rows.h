/* Builds a ga_frame on the host, and runs the kernels that work on any frame. */
#ifndef GA_ROWS_H
#define GA_ROWS_H

#include "service/memory.h"

typedef struct {
    ga_scratch scratch; /* reset with the rows */
    ga_frame frame;     /* its pointers are set by ga_rows_upload */
    uint64_t count;
    ga_piece *pieces;
    ga_column *columns;
    ga_stats *stats; /* [piece][column], set by ga_rows_measure */
    size_t piece_capacity, column_capacity, stats_capacity;
} ga_rows;

void ga_rows_reset(ga_rows *rows, uint32_t ncolumns);
void ga_rows_free(ga_rows *rows);

/* Adds a piece, and returns its columns for the caller to fill. */
ga_column *ga_rows_add(ga_rows *rows, uint32_t count);

static inline ga_column *ga_rows_piece(const ga_rows *rows, uint32_t piece) {
    return rows->columns + (size_t)piece * rows->frame.ncolumns;
}

/* Call after the last change to the columns, and before any kernel. */
void ga_rows_upload(ga_rows *rows);

/* How many rows there would be if every tile were full. */
static inline uint64_t ga_rows_padded(const ga_rows *rows) {
    return (uint64_t)rows->frame.ntiles * GA_TILE_ROWS;
}

/* Gives every piece its part of a column of that many rows. */
void ga_rows_set_column(ga_rows *rows, uint32_t column, ga_column whole);

/* Where a program that filters is to mark the rows that are left. It becomes the frame's after the launch. */
uint8_t *ga_rows_mask(ga_rows *rows);

static inline void ga_rows_launch(const ga_rows *rows, ga_kernel kernel, const void *args) {
    ga_launch(rows->scratch.device, kernel, args, ga_rows_padded(rows));
}

/* Measures the live rows of each column whose kind is not GA_UNMEASURED. */
void ga_rows_measure(ga_rows *rows, const uint8_t *kinds);

/* A plan's programs and constants, in device memory. */
typedef struct {
    const ga_plan *plan;
    const ga_step *steps;
    const ga_constant *constants;
    ga_value *values;
} ga_programs;

void ga_program_will_read(ga_frame *frame, const ga_plan *plan, ga_program program);

/* Uploads the rows and runs a program that has no actions. */
void ga_rows_evaluate(ga_rows *rows, const ga_programs *programs, ga_program program);

/* A column of 8-byte values in scratch memory. */
ga_column ga_scratch_column(ga_scratch *scratch, uint64_t rows, bool high, bool tags);

/* The narrowest form for values with these statistics, with no memory yet. */
typedef struct {
    ga_column column;
    bool high, tags;
    size_t row_bytes;
} ga_packing;

ga_packing ga_choose_packing(const ga_stats *stats);

/* The column of so many rows in `memory`, which has row_bytes for each. */
ga_column ga_packed_column(ga_packing packing, char *memory, size_t rows);

/* Such a column in scratch memory. */
ga_column ga_scratch_packed(ga_scratch *scratch, const ga_stats *stats, size_t rows);

#endif
