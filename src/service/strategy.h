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
    bool left_over; /* by slices, so they are in no useful order */
    int bits;
    const uint64_t *starts; /* of 2^bits parts, and the end, if the rows were in order */
} ga_outlook;

/* The same for coarser parts. */
static inline uint64_t ga_part_start(const ga_outlook *outlook, int bits, uint64_t part) {
    return outlook->starts[part << (outlook->bits - bits)];
}

ga_strategy ga_choose_strategy(const ga_groups *groups, const ga_round *round, const ga_outlook *outlook);

/* How many parts the survey should count, as a power of two. */
int ga_choose_survey_bits(const ga_groups *groups, const ga_outlook *outlook);

/* The same for the slices of a table with so many slots, or 0 if these rows should not be added by slices. */
int ga_choose_slice_bits(const ga_groups *groups, const ga_outlook *outlook, uint64_t slots);

static inline uint32_t ga_most_slice_slots(uint64_t slots, int bits) {
    return (uint32_t)(slots >> bits) + 2 * GA_WINDOW;
}

/* Into how many parts, as a power of two, the rows should be partitioned otherwise. */
int ga_choose_part_bits(const ga_groups *groups, const ga_outlook *outlook);

#define GA_MOST_RUNS 4096

/* With too many groups for a local table, it only needs to catch the hot ones. */
#define GA_HOT_NAMES 1024

/* How many new groups a block can have that the table does not yet know of. */
static inline uint64_t ga_groups_in_hand(const ga_groups *groups, uint64_t names) {
    return groups->scratch.device->driver.group_block_tiles * GA_TILE_ROWS + names;
}

typedef struct {
    ga_group_method method;
    bool narrow; /* the local table's names */
    ga_local_shape local;
    size_t local_bytes;
    bool in_order;
    uint32_t nruns, runs[GA_MOST_RUNS + 1]; /* as in ga_group_args */
} ga_tactics;

/* For rows that are in the order that the strategy asks for. */
void ga_choose_tactics(const ga_groups *groups, const ga_outlook *outlook, ga_strategy strategy,
                       uint32_t ntiles, ga_tactics *tactics);

#endif
