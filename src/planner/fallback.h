/* The plans of PostgreSQL's that GpuAgg keeps, to run if the device cannot. */
#ifndef GA_FALLBACK_H
#define GA_FALLBACK_H

#include "planner/paths.h"

double ga_count_groups(const GaPlanning *planning);

/* One that gets its rows for itself. */
Path *ga_stock_fallback(const GaPlanning *planning);

/* One that groups the rows of this path. */
Path *ga_fallback_over(const GaPlanning *planning, Path *input);

#endif
