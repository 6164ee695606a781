/* For a job that runs in passes: drops the rows whose keys are not in this pass's share. */
#ifndef GA_SHARE_H
#define GA_SHARE_H

#include "service/query.h"

/*
 * If all the keys are sent columns, marks the share's rows among these, which are uploaded and not yet
 * encoded. The texts of the others then stay out of the dictionaries.
 */
void ga_share_batches(const ga_query *query, ga_rows *rows);

/* The first action after all the keys are made, or else the end. -1 if the job has only one pass. */
int ga_share_step(const ga_query *query);

/* Returns a copy of the live rows that are in the share, as they are before that step. */
ga_round *ga_take_share(ga_query *query, ga_round *round, int step);

#endif
