/* Runs a job's row program, with its actions, and groups or keeps the rows that come out. */
#ifndef GA_PIPELINE_H
#define GA_PIPELINE_H

#include "service/query.h"

/* Starts at this step. An action that makes other rows calls it again for those. */
void ga_run_pipeline(ga_query *query, ga_round *round, int step);

/* What an action's set of keys is to be ready for. */
ga_expectation ga_expect(const ga_query *query, const ga_action *action);

#endif
