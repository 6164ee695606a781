/* Looking rows up in a group table that nothing is being added to. */
#ifndef GA_LOOKUP_H
#define GA_LOOKUP_H

#include "service/groups.h"

/* For a set that is complete, and has this many keys. It makes one only if that helps. */
void ga_groups_make_sieve(ga_groups *groups, uint64_t keys);

/* Runs locate. Returns what it found, in the round's memory, and sets *kept. `live` may be NULL. */
int32_t *ga_groups_locate(const ga_groups *groups, ga_round *round, ga_keep keep, ga_lookup action,
                          uint8_t *live, uint64_t *kept);

#endif
