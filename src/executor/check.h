/* Finds out which of a range's resident blocks have been written, once its visibility map page has moved on.
 */
#ifndef GA_CHECK_H
#define GA_CHECK_H

#include "executor/nodes.h"

/*
 * Tells the service that `range->blocks` are unchanged, and that `changed` more are all-visible but not as it
 * has them. The range is left to be streamed or loaded.
 */
void ga_conclude_check(GaConnection *connection, const GaWork *work, uint32 number, ga_range *range,
                       uint32 changed);

/*
 * Concludes every range that is to be checked, by reading the WAL, if that is there and is quicker than
 * having so many processes look at the blocks. Returns how many bytes it read.
 */
uint64 ga_check_by_wal(GaConnection *connection, Relation table, const GaWork *work, ga_range *ranges,
                       int processes);

#endif
