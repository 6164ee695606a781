/* Fills unlogged tables from many backends at once. bench/filling.py builds and calls this module. */
#ifndef GA_BENCH_FILL_H
#define GA_BENCH_FILL_H

#include "postgres.h"

#include "common/pg_prng.h"
#include "fmgr.h"

/* Makes row `number` of `rows`, from random numbers that depend on `number` alone. */
typedef void (*RowMaker)(int64 number, int64 rows, pg_prng_state *random, Datum *values, bool *nulls);

/* The body of an SQL function of (table regclass, first bigint, stop bigint, rows bigint). */
Datum fill_with(FunctionCallInfo fcinfo, int columns, RowMaker make_row);

/* Numbers that look unrelated for each value and each salt. */
static inline uint64 scrambled(uint64 value, uint64 salt) {
    pg_prng_state state;
    pg_prng_seed(&state, value ^ salt << 48);
    return state.s0;
}

/* From 0 up to `limit`. The higher the power, the more it leans towards 0. */
static inline int64 skewed(double uniform, int power, double limit) {
    while (power-- > 0)
        limit *= uniform;
    return (int64)limit;
}

#endif
