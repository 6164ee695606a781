/* CUB's radix sort and reduction by key. */
#ifndef GA_BENCH_PEER_H
#define GA_BENCH_PEER_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Takes device memory, and times so many runs. Returns the number of groups. A build without CUDA lacks it.
 */
__attribute__((weak)) uint32_t bench_cub(const int32_t *keys, const int64_t *values, uint32_t count,
                                         double *ms, int runs);

#ifdef __cplusplus
}
#endif

#endif
