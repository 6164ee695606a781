/* The CPU device's sort and running sums, and the pool of threads that it lends them. */
#ifndef GA_CPU_SORT_H
#define GA_CPU_SORT_H

#include "service/device.h"

size_t ga_cpu_sort(void *work, size_t work_bytes, ga_pairs *pairs, int bits);
size_t ga_cpu_running_sums(void *work, size_t work_bytes, uint64_t *values, uint32_t count);

/* Calls body(args, part) once for each part, on several threads, and waits for all of them. */
void ga_cpu_each_part(void (*body)(void *args, uint32_t part), void *args, uint32_t nparts);

#endif
