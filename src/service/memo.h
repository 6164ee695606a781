/*
 * What a function gave for a resident column's texts stays with the column's dictionary, for later queries. A
 * query takes such answers for itself, adds to them, and puts them back. In between, they count as resident.
 */
#ifndef GA_MEMO_H
#define GA_MEMO_H

#include "service/query.h"

/* Sets the state of a map or a ranking, numbered as for ga_query_action, if it has none. */
ga_action_state *ga_memo_take(ga_query *query, int number, int function, const ga_column_list *inputs,
                              int kind);

/* Returns false if the state is not kept, and is still the caller's. */
bool ga_memo_put_back(ga_action_state *state);

void ga_memo_forget(ga_dictionary *dictionary);

#endif
