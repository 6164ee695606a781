/* Surveys the rows that are still to be grouped, and copies them into the order of the table's slots. */
#ifndef GA_REORDER_H
#define GA_REORDER_H

#include "service/strategy.h"

/* `rows` has the round's frame, and says which tiles are done. */
void ga_survey_rows(ga_groups *groups, const ga_group_args *rows, int bits, ga_outlook *outlook);

/* As in ga_reorder_args. */
uint64_t ga_stretch_of(const ga_groups *groups);

ga_column_list ga_operand_columns(const ga_groups *groups);

typedef struct {
    ga_round *copy;
    const uint64_t *ends; /* of each part, in device memory */
} ga_parts;

/* These need the survey, and leave the operands of the rows in one piece of one of the copies. */
ga_parts ga_partition_rows(ga_groups *groups, ga_round *round, const ga_group_args *rows,
                           const ga_outlook *outlook, int bits);
ga_round *ga_sort_by_key(ga_groups *groups, ga_round *round, const ga_group_args *rows,
                         const ga_outlook *outlook);

/* Adds a part of a copy to `selection` as a piece, which stays where it is. */
void ga_select_part(ga_round *selection, const ga_round *copy, const ga_outlook *outlook, int bits,
                    uint64_t part);

#endif
