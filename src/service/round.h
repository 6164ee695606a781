/* Rows on their way through a job, with bounds on the values of each column. */
#ifndef GA_ROUND_H
#define GA_ROUND_H

#include "service/rows.h"

typedef struct {
    ga_rows rows;
    uint8_t kinds[GA_MAX_FRAME_COLUMNS];
    bool unmeasured[GA_MAX_FRAME_COLUMNS];
    ga_stats stats[GA_MAX_FRAME_COLUMNS]; /* they cover the live rows, at least */
} ga_round;

/* Some of a frame's columns. */
typedef struct {
    int count;
    uint8_t numbers[GA_MAX_FRAME_COLUMNS];
} ga_column_list;

static inline void ga_list_column(ga_column_list *list, int column) {
    list->numbers[list->count++] = (uint8_t)column;
}

static inline void ga_list_column_once(ga_column_list *list, int column) {
    if (!memchr(list->numbers, column, (size_t)list->count))
        ga_list_column(list, column);
}

ga_column_list ga_list_of(const uint8_t *numbers, int count);

ga_column_list ga_key_columns(const ga_plan *plan);

void ga_will_read_all(ga_frame *frame, ga_column_list columns);

/* Leaves it with no rows, and with columns of these kinds. */
void ga_round_reset(ga_round *round, ga_device *device, const uint8_t *kinds, int ncolumns);

/* Sees to it that these columns have statistics, which rows that were filtered out do not spoil. */
void ga_round_measure(ga_round *round, const ga_column_list *columns);

/* Makes `view` the same rows with only these columns, which it measures. Nothing is copied on the device. */
void ga_round_view(ga_round *view, ga_round *round, const ga_column_list *columns);

/* The rounds must have the same pieces. */
void ga_round_share(ga_round *to, int column, const ga_round *from, int source);

/* Gives every row of a column this value, which is narrow. */
void ga_round_fill(ga_round *round, int column, ga_value value);

/* Which rows of a round to copy: device memory. A negative position gives NULLs, if `gaps`. */
typedef struct {
    const int32_t *positions;
    uint32_t count;
    bool gaps;
} ga_picks;

ga_picks ga_round_list_live(ga_round *round);

/* Sets the `targets` of `to`, which has a pick for each position, to the `sources` of those rows of `from`.
 */
void ga_round_gather(ga_round *to, const ga_column_list *targets, ga_round *from,
                     const ga_column_list *sources, ga_picks picks);

/* Adds those rows of these columns to `to` as one piece. It must have the same columns as `from`. */
void ga_round_append(ga_round *to, ga_round *from, const ga_column_list *columns, ga_picks picks);

/* Adds the live rows, in any number of pieces. */
void ga_round_append_live(ga_round *to, ga_round *from, const ga_column_list *columns);

/* Empties `to`, and then appends. */
void ga_round_copy(ga_round *to, ga_round *from, const ga_column_list *columns, ga_picks picks);

#endif
