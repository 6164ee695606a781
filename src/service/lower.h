/*
 * Reduces a row program to plain integer arithmetic, where the statistics of a round's columns prove that
 * this gives the same values: no NULLs, one scale for each numeric, and no overflow. Most reporting queries
 * qualify.
 */
#ifndef GA_LOWER_H
#define GA_LOWER_H

#include "service/rows.h"

/*
 * Does the work of ga_rows_evaluate and returns true, if it can. `stats` has an entry for each column of the
 * frame, and those of the computed columns are then set to bounds on their values.
 */
bool ga_evaluate_lowered(ga_rows *rows, const ga_plan *plan, const ga_value *constants, ga_stats *stats);

#endif
