/*
 * Shares the measuring of many rows with parallel workers. The planner cannot foresee the need, which depends
 * on how near the nearest rows turn out to be.
 */
#ifndef GA_MEASURE_PARALLEL_H
#define GA_MEASURE_PARALLEL_H

#include "index/measure.h"

#include "access/parallel.h"

/* How many would pay for so many rows, if any can be used. */
int ga_workers_to_measure(const GaMeasuring *task, size_t count);

/* As ga_measure_rows, with a measurer that has been started on the task. The keys come back in another order.
 */
void ga_measure_in_parallel(GaMeasurer *measurer, const GaMeasuring *task, uint64 *keys, uint32 count,
                            uint32 limit, int workers);

PGDLLEXPORT void gpuagg_measure_main(dsm_segment *segment, shm_toc *contents);

#endif
