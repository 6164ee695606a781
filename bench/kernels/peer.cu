#include "peer.h"

#include <chrono>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>

#include "../../cuda/calls.cuh"

using ga_cuda::check;

namespace {

template <class T> struct array {
    T *data;
    explicit array(size_t count) {
        check(cudaMalloc(&data, count * sizeof(T)), "allocate device memory");
    }
    ~array() {
        cudaFree(data);
    }
};

} // namespace

uint32_t bench_cub(const int32_t *keys, const int64_t *values, uint32_t count, double *ms, int runs) {
    const array<int32_t> sorted_keys(count), groups(count);
    const array<int64_t> sorted_values(count), sums(count);
    const array<uint32_t> found(1);
    const auto sort = [&](void *work, size_t &bytes) {
        check(cub::DeviceRadixSort::SortPairs(work, bytes, keys, sorted_keys.data, values, sorted_values.data,
                                              count),
              "sort");
    };
    const auto reduce = [&](void *work, size_t &bytes) {
        check(cub::DeviceReduce::ReduceByKey(work, bytes, sorted_keys.data, groups.data, sorted_values.data,
                                             sums.data, found.data, cuda::std::plus<>(), count),
              "reduce");
    };
    size_t sort_bytes = 0, reduce_bytes = 0;
    sort(nullptr, sort_bytes);
    reduce(nullptr, reduce_bytes);
    const array<char> work(sort_bytes + reduce_bytes);
    for (int run = 0; run < runs; run++) {
        const auto start = std::chrono::steady_clock::now();
        sort(work.data, sort_bytes);
        reduce(work.data, reduce_bytes);
        check(cudaDeviceSynchronize(), "sort and reduce");
        ms[run] = std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
    }
    uint32_t ngroups;
    check(cudaMemcpy(&ngroups, found.data, sizeof ngroups, cudaMemcpyDefault), "copy memory");
    return ngroups;
}
