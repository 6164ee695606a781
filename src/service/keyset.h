/* A group table used as a set. Its keys are all the columns of the rounds that it is given. */
#ifndef GA_KEYSET_H
#define GA_KEYSET_H

#include "service/groups.h"

/* Starts out as zeros. */
typedef struct {
    ga_plan plan;
    ga_groups groups;
    uint64_t count;
} ga_keyset;

/* For the first rows, this says what to expect in all. */
typedef struct {
    uint64_t rows, keys;
    ga_tuning tuning;
} ga_expectation;

/* Adds the live rows' keys, and returns how many were new. See ga_enrol_args for `firsts` and `tags`. */
uint32_t ga_keyset_add(ga_keyset *set, ga_round *keys, ga_expectation expected, int32_t *firsts,
                       uint8_t *tags);

#endif
