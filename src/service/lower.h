/*
 * Reduces a row program to plain arithmetic on 64-bit words, where the statistics of a round's columns prove
 * that this gives the same values: one scale for each numeric, ordinary floats, no overflow, and NULLs only
 * where they pass straight through to a result or count as false. Most reporting queries qualify.
 */
#ifndef GA_LOWER_H
#define GA_LOWER_H

#include "service/round.h"

/* Does the work of ga_rows_evaluate and returns true, if it can. Most computed columns get statistics too. */
bool ga_evaluate_lowered(ga_round *round, const ga_programs *programs, ga_program program,
                         const ga_value *values);

/* It needs the values of lists up to this long. */
#define GA_LOWERED_LIST 8

#endif
