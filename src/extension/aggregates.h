#ifndef GA_AGGREGATES_H
#define GA_AGGREGATES_H

/* The largest k of gpu_top_k. */
#define GA_MAX_TOP_K 10000

#endif
