/* A group table, and the adding of rows to it. */
#ifndef GA_GROUPS_H
#define GA_GROUPS_H

#include "service/fit.h"
#include "service/round.h"

typedef struct {
    const ga_plan *plan;                     /* for its operands, keys and results */
    uint64_t expected_rows, expected_groups; /* as in ga_request, until a survey knows better */
    ga_tuning tuning;
    double load; /* of a hash table that has all it has room for; 0 to go by the memory */
    ga_scratch scratch;
    ga_evidence evidence;

    ga_layout fitted;   /* as ga_fit_layout last gave it, */
    uint64_t key_space; /* with this */
    bool outdated;      /* and the table is not yet of that layout */
    uint64_t era, seed;
    uint64_t limit; /* the device's when the round began, so that its choices hold to the end */

    ga_layout layout; /* of the table */
    ga_buffer table, next_table;
    uint64_t count;       /* of groups, or a few more; in a direct table, as of the last ga_groups_count */
    uint64_t size;        /* the groups that a hash table was made for */
    uint64_t room, slack; /* it grows past `room` groups, and can hold `slack` more */
    uint64_t growths;
    uint64_t slices; /* that have been built in local memory */

    ga_round copies[2], selection; /* of the rows, in other orders; and some pieces of a copy */
    ga_scratch surveying;
    uint64_t *part_starts; /* see ga_outlook */
    size_t parts_capacity;
    ga_strategy strategy; /* of the longest round, */
    uint64_t longest;     /* which had so many rows */
    ga_sieve sieve;       /* in the scratch memory */
} ga_groups;

/*
 * Adds the live rows. With no rows, it only sees to it that there is a table. For a set of keys, it runs
 * enrol with the given arguments, of which it fills in `group`.
 */
void ga_groups_add(ga_groups *groups, ga_round *round, ga_enrol_args *enrol);

/* Runs the finalize kernel, for which `args` needs only its columns and results. Returns the rows written. */
uint64_t ga_groups_finalize(ga_groups *groups, ga_finalize_args *args);

uint64_t ga_groups_count(ga_groups *groups);

/* Frees what only the adding of rows needs. */
void ga_groups_rest(ga_groups *groups);

void ga_groups_free(ga_groups *groups);

#endif
