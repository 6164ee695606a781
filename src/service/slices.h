/* Adds many groups to a large table, by building each slice of it in a block's local memory. */
#ifndef GA_SLICES_H
#define GA_SLICES_H

#include "service/strategy.h"

/*
 * For surveyed rows, as in reorder.h. Returns the rows that are left for the usual kernels: those of hot
 * keys, and the few whose search leads out of their slice. Returns NULL, with no row added, if slices do not
 * suit.
 */
ga_round *ga_add_by_slices(ga_groups *groups, ga_round *round, const ga_group_args *rows,
                           ga_outlook *outlook);

#endif
