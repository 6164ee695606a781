/* Answers one GA_MSG_SEARCH. */
#ifndef GA_SEARCH_H
#define GA_SEARCH_H

#include "service/peer.h"

void ga_search_run(ga_peer *peer);

#endif
