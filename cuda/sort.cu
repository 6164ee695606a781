// The CUDA device's sort and running sums.
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include "calls.cuh"

namespace ga_cuda {

// CUB reports the thread's last error as its own, even one that was handled, such as a refused allocation.
struct cub_call : call {
    cub_call() {
        cudaGetLastError();
    }
};

size_t sort(void *work, size_t work_bytes, ga_pairs *pairs, int bits) {
    const cub_call watched;
    cub::DoubleBuffer<uint64_t> keys(pairs->keys, pairs->spare_keys);
    cub::DoubleBuffer<uint32_t> rows(pairs->rows, pairs->spare_rows);
    check(cub::DeviceRadixSort::SortPairs(work, work_bytes, keys, rows, pairs->count, 0, bits,
                                          cudaStreamPerThread),
          "sort");
    if (work)
        *pairs = {keys.Current(), keys.Alternate(), rows.Current(), rows.Alternate(), pairs->count};
    return work_bytes;
}

size_t running_sums(void *work, size_t work_bytes, uint64_t *values, uint32_t count) {
    const cub_call watched;
    check(cub::DeviceScan::InclusiveSum(work, work_bytes, values, values, count, cudaStreamPerThread),
          "compute running sums");
    return work_bytes;
}

} // namespace ga_cuda
