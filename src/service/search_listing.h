/* Searches for more keys than a block's local memory has room for. */
#ifndef GA_SEARCH_LISTING_H
#define GA_SEARCH_LISTING_H

#include "service/search_launch.h"

/*
 * For one probe. Leaves up to k keys in the peer's exchange, and returns how many. Returns GA_DECLINED if the
 * device's free memory is too little.
 */
uint64_t ga_list_keys(const ga_search_work *work);

#endif
