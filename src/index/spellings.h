/* Index paths for ways of writing a search that PostgreSQL does not match to an index by itself. */
#ifndef GA_SPELLINGS_H
#define GA_SPELLINGS_H

#include "extension/compat.h"

#include "nodes/pathnodes.h"

void ga_add_spelled_paths(PlannerInfo *root, IndexOptInfo *index);

/* The share of the index that an ordered scan goes through before a bound in its filter ends it. */
Selectivity ga_share_within_bounds(PlannerInfo *root, const IndexPath *path);

#endif
