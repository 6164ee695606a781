// What the files of the CUDA device share.
#ifndef GA_CALLS_CUH
#define GA_CALLS_CUH

#include "service/device.h"
#include "service/watch.h"

namespace ga_cuda {

// Ends the process unless the call succeeded.
void check(cudaError_t status, const char *action);

// One of these exists during each use of CUDA. It selects the GPU, and has the call watched.
struct call {
    const uint32_t token = ga_watch_begin();
    call();
    ~call() {
        ga_watch_end(token);
    }
};

size_t sort(void *work, size_t work_bytes, ga_pairs *pairs, int bits);
size_t running_sums(void *work, size_t work_bytes, uint64_t *values, uint32_t count);

} // namespace ga_cuda

#endif
