/* A group table: chooses its form, grows it, and runs the group kernels on it. */
#ifndef GA_GROUPS_H
#define GA_GROUPS_H

#include "service/fit.h"
#include "service/round.h"

typedef struct {
    const ga_plan *plan;                     /* for its operands, keys and results */
    uint64_t expected_rows, expected_groups; /* as in ga_request */
    ga_tuning tuning;
    ga_scratch scratch;
    ga_evidence evidence;
    ga_layout fitted; /* as ga_fit_layout last gave it */
    ga_layout layout; /* of the table */
    ga_buffer table, next_table;
    uint64_t era;
    uint64_t count;       /* of groups; in a direct table, as of the last ga_groups_count */
    uint64_t room, slack; /* a hash table grows past `room` groups, and can hold `slack` more */
    uint32_t blocks;      /* that may add to it at once */
    uint64_t growths;
    ga_strategy strategy;
    ga_sieve sieve; /* in the scratch memory */
} ga_groups;

/*
 * Adds the live rows. With no rows, it only sees to it that there is a table. For a set of keys, it runs
 * enrol with the given arguments, of which it fills in `group`.
 */
void ga_groups_add(ga_groups *groups, ga_round *round, ga_enrol_args *enrol);

/* Runs the finalize kernel, for which `args` needs only its columns and results. Returns the rows written. */
uint64_t ga_groups_finalize(ga_groups *groups, ga_finalize_args *args);

uint64_t ga_groups_count(ga_groups *groups);

void ga_groups_free(ga_groups *groups);

#endif
