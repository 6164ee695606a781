/* Surveys the rows that are still to be grouped, and copies them into the order of the table's slots. */
#ifndef GA_REORDER_H
#define GA_REORDER_H

#include "service/strategy.h"

/* `rows` has the round's frame, and says which tiles are done. */
void ga_survey_rows(ga_groups *groups, const ga_group_args *rows, ga_outlook *outlook);

/* These need the survey, and leave the operands of the rows in groups->reordered. */
void ga_partition_rows(ga_groups *groups, ga_round *round, const ga_group_args *rows,
                       const ga_outlook *outlook);
void ga_sort_by_key(ga_groups *groups, ga_round *round, const ga_group_args *rows, const ga_outlook *outlook);

#endif
