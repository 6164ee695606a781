/* Keeps the tail short and the segments few. Each of these commits what it does. */
#ifndef GA_MERGE_H
#define GA_MERGE_H

#include "index/manifest.h"

/* Makes a segment of the tail's pages but the last, or with `all` of every row that is there now. */
void ga_flush_tail(GaWriter *writer, bool all);

/*
 * Merges as many of the lightest segments as weigh at most `limit` together, if that gives one at least
 * `growth` times as heavy as any of them. Returns whether it did.
 */
bool ga_merge_lightest(GaWriter *writer, uint64 limit, double growth);

/* Replaces these entries with one that has no dead rows. */
void ga_merge(GaWriter *writer, uint32 first, uint32 count);

#endif
