/* A query's group table: chooses its form, grows it, and runs the group kernels on it. */
#ifndef GA_GROUPS_H
#define GA_GROUPS_H

#include "service/fit.h"
#include "service/rows.h"

typedef struct {
    const ga_request *request;
    ga_scratch scratch;
    ga_evidence evidence; /* the caller merges in the statistics of rows before it adds them */
    ga_layout fitted;     /* as ga_fit_layout last gave it */
    ga_layout layout;     /* of the table */
    ga_buffer table, next_table;
    uint64_t era;
    uint64_t count;       /* of groups; in a direct table, as of the last ga_groups_count */
    uint64_t room, slack; /* a hash table grows past `room` groups, and can hold `slack` more */
    uint32_t blocks;      /* that may add to it at once */
    uint64_t growths;
    ga_strategy strategy;
} ga_groups;

/* Adds the live ones of uploaded rows. With no rows, it only sees to it that there is a table. */
void ga_groups_add(ga_groups *groups, const ga_rows *rows);

/* Runs the finalize kernel, for which `args` needs only its columns and results. Returns the rows written. */
uint64_t ga_groups_finalize(ga_groups *groups, ga_finalize_args *args);

uint64_t ga_groups_count(ga_groups *groups);

void ga_groups_free(ga_groups *groups);

#endif
