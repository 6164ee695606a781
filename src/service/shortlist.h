/*
 * Finds the few rows that can be at the wanted places of each group's order. A sorted sample shows roughly
 * where in each group those places are, and all rows are counted in bins that are narrow there. The counts
 * tell exactly which bin has each place, so a misleading sample only makes the list longer.
 */
#ifndef GA_SHORTLIST_H
#define GA_SHORTLIST_H

#include "service/round.h"

/* What is wanted of one order. Nothing but NULLs is a least fraction above the greatest. */
typedef struct {
    double least_fraction, greatest_fraction;
    int npercentiles;
} ga_places;

/* How many bins each group should have, or 0 if sorting every row is as quick. */
uint32_t ga_bins_for(const ga_round *rows, uint32_t groups, ga_places places);

/*
 * Counts `rows`, which has the columns of ga_ordered_column, and replaces their groups by bins. `args` needs
 * its ngroups, slots, groups and group_bins, and in `sample` how to rank. `picked` is used meanwhile.
 */
void ga_count_bins(ga_round *rows, ga_round *picked, ga_bin_args *args, ga_places places);

/* Copies the rows of the bins that have been marked as wanted. */
void ga_copy_shortlist(ga_round *rows, ga_round *picked, ga_bin_args *args);

/* Gives each row, by position, its group or its bin. */
void ga_set_groups(ga_round *rows, const int32_t *groups);

/* Sorts a round of one piece with those columns. */
void ga_sort_round(ga_round *rows, ga_order_args *args);

#endif
