/* One query on one device: takes pieces of rows, streamed or resident alike, and filters and groups them. */
#ifndef GA_QUERY_H
#define GA_QUERY_H

#include "service/dictionary.h"
#include "service/groups.h"

typedef struct {
    ga_request *request;
    const ga_plan *plan;
    ga_device *device;
    int leader_socket; /* closed by the backend to cancel */
    ga_summary summary;
    bool finished; /* it has seen all its rows */

    ga_scratch lasting; /* never reset */
    ga_programs programs;
    const uint64_t *constant_text;
    ga_dictionary *dictionaries[GA_MAX_COLUMNS]; /* of text columns; not owned */

    ga_rows pending;
    ga_stats pending_stats[GA_MAX_COLUMNS + GA_MAX_OPERANDS];
    ga_groups groups;
} ga_query;

/* The query must start out as zeros. It can be freed even if this fails. */
void ga_query_begin(ga_query *query, ga_request *request, ga_device *device, int leader_socket);
void ga_query_free(ga_query *query);

/* Whether the filter is sure to reject every row of a piece. stats has one entry for each column. */
bool ga_query_can_skip(const ga_query *query, const ga_stats *const *stats);

/* Queues a piece, and returns its columns to be filled in. They must stay valid until ga_query_flush. */
ga_column *ga_query_add(ga_query *query, uint32_t rows, const ga_stats *const *stats);

void ga_query_flush(ga_query *query);

/* NULL unless the result is text. */
static inline ga_dictionary *ga_result_dictionary(const ga_query *query, ga_result result) {
    return result.kind == GA_TEXT
               ? query->dictionaries[query->plan->operands[query->plan->keys[result.source]]]
               : NULL;
}

/* Adds the time since *start to a stage, and restarts the clock. */
void ga_query_charge(ga_query *query, ga_stage stage, uint64_t *start);

#endif
