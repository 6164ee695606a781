#include "service/memo.h"

#include <stdlib.h>

/* For one dictionary. Queries that run at the same time each leave a copy. */
#define MAX_MEMOS 8

/* Guards every dictionary's list. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* NULL unless just one input is text, and its dictionary is resident. */
static ga_dictionary *owner_of(const ga_query *query, const ga_column_list *inputs) {
    ga_dictionary *owner = NULL;
    int texts = 0;
    for (int i = 0; i < inputs->count; i++) {
        if (query->plan->row_kinds[inputs->numbers[i]] == GA_TEXT) {
            owner = query->dictionaries[inputs->numbers[i]];
            texts++;
        }
    }
    return texts == 1 && owner && owner->cached ? owner : NULL;
}

static ga_action_state *unlink_match(ga_dictionary *owner, const ga_memo_key *key) {
    pthread_mutex_lock(&lock);
    ga_action_state **link = &owner->memos;
    while (*link && memcmp(&(*link)->memo.key, key, sizeof *key) != 0)
        link = &(*link)->memo.next;
    ga_action_state *found = *link;
    if (found) {
        *link = found->memo.next;
        owner->device->cache_used -= found->memo.bytes;
    }
    pthread_mutex_unlock(&lock);
    return found;
}

ga_action_state *ga_memo_take(ga_query *query, int number, int function, const ga_column_list *inputs,
                              int kind) {
    if (query->actions[number])
        return query->actions[number];
    GA_REQUIRE(function < GA_MAX_FUNCTIONS);
    ga_memo_key key = {query->plan->identities[function],
                       {(uint8_t)kind, (uint8_t)inputs->count, number >= GA_MAX_ACTIONS}};
    for (int i = 0; i < inputs->count; i++)
        key.form[3 + i] = query->plan->row_kinds[inputs->numbers[i]];
    ga_dictionary *owner = key.identity.words[0] ? owner_of(query, inputs) : NULL;
    query->actions[number] = owner ? unlink_match(owner, &key) : NULL;
    ga_action_state *state = ga_query_action(query, number);
    query->summary.remembered_values += state->set.count;
    state->memo.key = key;
    state->memo.owner = owner;
    return state;
}

static void free_list(ga_device *device, ga_action_state *state) {
    for (ga_action_state *next; state; state = next) {
        next = state->memo.next;
        device->cache_used -= state->memo.bytes;
        ga_action_free(device, state);
    }
}

static uint64_t bytes_of(const ga_action_state *state) {
    const ga_dictionary *texts = state->dictionary;
    return state->set.groups.table.bytes + state->low.bytes + state->high.bytes + state->tags.bytes +
           (texts ? texts->slots.bytes + texts->entries.bytes + texts->offsets.bytes : 0);
}

/* An answer that was too long would spoil the statistics of a query that does not meet it. */
bool ga_memo_put_back(ga_action_state *state) {
    ga_dictionary *owner = state->memo.owner;
    if (!owner || !state->memo.complete || state->set.count == 0 ||
        state->answers.stats[0].seen & ~(uint64_t)GA_SEEN_NULL)
        return false;
    ga_device *device = owner->device;
    state->memo.bytes = bytes_of(state);
    if (device->cache_used + state->memo.bytes > device->cache_limit)
        return false;
    device->cache_used += state->memo.bytes;
    pthread_mutex_lock(&lock);
    state->memo.next = owner->memos;
    owner->memos = state;
    for (int kept = 1; kept < MAX_MEMOS && state->memo.next; kept++)
        state = state->memo.next;
    ga_action_state *oldest = state->memo.next;
    state->memo.next = NULL;
    pthread_mutex_unlock(&lock);
    free_list(device, oldest);
    return true;
}

void ga_memo_forget(ga_dictionary *dictionary) {
    free_list(dictionary->device, dictionary->memos);
}
