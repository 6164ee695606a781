/* What the parts of the kernel benchmark share. */
#ifndef GA_BENCH_H
#define GA_BENCH_H

#include <stdio.h>

#include "service/round.h"

/* Each figure is the median of so many runs. */
#define BENCH_RUNS 5

double bench_median(double *runs);

/* Notes a wrong result, which makes the benchmark fail. */
void bench_check(bool right, const char *what);

/* While this is on, each launch is waited for and its time is added up. Turning it on clears the sums. */
void bench_time_kernels(ga_device *device, bool on);
double bench_kernel_ms(ga_kernel kernel);
void bench_print_kernels(void);

/* Sets values[i] = make(i, argument) on every core. */
void bench_fill(int64_t *values, uint32_t count, int64_t (*make)(uint64_t i, const void *argument),
                const void *argument);

/* Puts integers on the device as a column of 4 or 8 bytes. The round must have one piece, of that many rows.
 */
void bench_upload(ga_round *round, int column, const int64_t *values, int width);

/* These scatter numbers over all 32 or 64 bits, and no two give the same. */
int64_t bench_sparse32(uint64_t number);
int64_t bench_sparse64(uint64_t number);

void bench_grouping(ga_device *device, uint32_t rows);
void bench_tables(ga_device *device, unsigned log2_pairs);
void bench_slabs(ga_device *device, unsigned log2_pairs);

#endif
