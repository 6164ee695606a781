/* One job on one device: takes pieces of rows, streamed or resident alike, and runs its plan on them. */
#ifndef GA_QUERY_H
#define GA_QUERY_H

#include "service/dictionary.h"
#include "service/keyset.h"
#include "service/peer.h"

/* A table or other input. Each has its own codes for text. */
typedef struct {
    ga_dictionary *dictionaries[GA_MAX_COLUMNS];
    ga_recoding recodings[GA_MAX_COLUMNS]; /* into the query's, if it has several sources */
} ga_source;

typedef struct {
    ga_identity identity;
    uint8_t form[2 * GA_MAX_INPUTS]; /* the kinds that go in and out */
} ga_memo_key;

/* What an action keeps from one round to the next. */
typedef struct ga_action_state {
    ga_round keys; /* a view of its inputs */
    ga_round made; /* the rows that a join makes, or the inputs that a map asks about */
    ga_keyset set;
    ga_recoding recodings[GA_MAX_INPUTS];

    /* A map's answers, by the numbers of its keys. */
    ga_round answers, arriving;
    ga_buffer low, high, tags, spare;
    ga_scratch asking;
    ga_dictionary *dictionary;
    bool settled; /* the last round had no new key */
    struct {
        ga_memo_key key;
        ga_dictionary *owner; /* NULL if the answers are not to be kept */
        struct ga_action_state *next;
        uint64_t bytes, expected;
        bool complete; /* every key has its answer */
    } memo;
} ga_action_state;

/* The first drops only the keys and their answers. */
void ga_action_forget(ga_device *device, ga_action_state *action);
void ga_action_free(ga_device *device, ga_action_state *action);

typedef struct ga_query {
    ga_request *request;
    const ga_plan *plan;
    ga_device *device;
    struct ga_query *jobs[GA_MAX_JOBS]; /* those before this one */
    int leader_socket;                  /* closed by the backend to cancel */
    ga_peer *listener;                  /* a backend that will wait for these rows to be done with */

    /* Lists every backend that would hear a question now, that one first. Returns how many. */
    size_t (*find_listeners)(void *job, ga_peer **listeners, size_t most);
    void *job;

    ga_summary summary;
    bool finished; /* it has seen all its rows */

    ga_scratch lasting; /* never reset */
    ga_programs programs;
    const uint64_t *constant_text;
    ga_dictionary *dictionaries[GA_MAX_FRAME_COLUMNS]; /* of text columns; not owned */
    ga_dictionary *merged[GA_MAX_COLUMNS];             /* for several sources */
    uint16_t made_at[GA_MAX_FRAME_COLUMNS];            /* each column exists from this step on, */
    uint16_t needed_until[GA_MAX_FRAME_COLUMNS];       /* and is not read from this one on */
    ga_action_state *actions[GA_MAX_ACTIONS + GA_MAX_ORDERS];

    ga_source *source; /* of the pending rows */
    ga_round pending;
    ga_groups groups;

    /* Rows for a join or for sorting. ga_query_seal puts them in one piece. */
    ga_round kept, spare;
    ga_round picked; /* the rows of a pass's share, and at the end those of a sample or a shortlist */

    /* For a join. A key notes one of its rows, and with duplicates that row has a run of `members`. */
    ga_keyset index;
    const ga_run *runs;
    const uint32_t *members;
} ga_query;

/* The query must start out as zeros, but for its `jobs`. It can be freed even if this fails. */
void ga_query_begin(ga_query *query, ga_request *request, ga_device *device, int leader_socket);

/* Frees what a job that keeps its rows does not need for them. */
void ga_query_rest(ga_query *query);

void ga_query_free(ga_query *query);

/* Call for each source once it has its dictionaries, and before any rows. */
void ga_query_add_source(ga_query *query, ga_source *source);

/* Whether the filter is sure to reject every row of a piece. stats has one entry for each column. */
bool ga_query_can_skip(const ga_query *query, const ga_stats *const *stats);

/* Queues a piece, and returns its columns to be filled in. They must stay valid until ga_query_flush. */
ga_column *ga_query_add(ga_query *query, ga_source *source, uint32_t rows, const ga_stats *const *stats);

void ga_query_flush(ga_query *query);

/* The most rows to compute columns for at once. */
uint64_t ga_query_round_rows(const ga_query *query);

/* The state of an action, or of order `number - GA_MAX_ACTIONS`. */
ga_action_state *ga_query_action(ga_query *query, int number);

/* The keys, and the other operands or the columns to be sorted. */
ga_column_list ga_kept_columns(const ga_plan *plan);

/* The columns that are made before one step, and read by the other or later. */
ga_column_list ga_columns_between(const ga_query *query, int made_before, int read_from);

void ga_query_seal(ga_query *query);

/* Whether it may put questions to a backend before it has seen all its rows. */
bool ga_query_asks(const ga_query *query);

void ga_query_check_cancel(const ga_query *query);

/* NULL unless the result is text. */
ga_dictionary *ga_result_dictionary(const ga_query *query, ga_result result);

/* Adds the time since *start to a stage, and restarts the clock. */
void ga_query_charge(ga_query *query, ga_stage stage, uint64_t *start);

#endif
