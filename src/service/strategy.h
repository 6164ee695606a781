/* Chooses how a round of rows is to be grouped, and shapes the launch for it. */
#ifndef GA_SERVICE_STRATEGY_H
#define GA_SERVICE_STRATEGY_H

#include "service/groups.h"

/* What is known of a round. Until it is surveyed, these are all its rows and the groups expected in the end.
 */
typedef struct {
    uint64_t rows, groups;
    bool surveyed;
    bool clustered; /* neighbouring rows often have the same key */
    uint64_t parts[GA_MOST_PARTS];
} ga_outlook;

ga_strategy ga_choose_strategy(const ga_groups *groups, const ga_round *round, const ga_outlook *outlook);

/* Into how many parts, as a power of two, the rows should be partitioned. */
int ga_choose_part_bits(const ga_groups *groups, const ga_outlook *outlook);

#define GA_MOST_RUNS 4096

typedef struct {
    ga_group_method method;
    ga_local_shape local;
    size_t local_bytes;
    bool in_order;
    uint32_t nruns, runs[GA_MOST_RUNS + 1]; /* as in ga_group_args */
} ga_tactics;

/* For rows that are in the order that the strategy asks for. */
void ga_choose_tactics(const ga_groups *groups, const ga_outlook *outlook, ga_strategy strategy,
                       uint32_t ntiles, ga_tactics *tactics);

#endif
