// What the files of the CUDA device share.
#ifndef GA_CALLS_CUH
#define GA_CALLS_CUH

#include "service/device.h"

namespace ga_cuda {

// Ends the process unless the call succeeded.
void check(cudaError_t status, const char *action);

// Comes before a thread's first call to CUDA.
void enter();

size_t sort(void *work, size_t work_bytes, ga_pairs *pairs, int bits);
size_t running_sums(void *work, size_t work_bytes, uint64_t *values, uint32_t count);

} // namespace ga_cuda

#endif
