// The CUDA device. It is compiled with a default stream for each thread.
#include <cstdio>
#include <initializer_list>
#include <unistd.h>

#include "lanes.cuh"

#include "core/kernels/all.h"
#include "service/device.h"

#include "calls.cuh"

// How many blocks must fit a multiprocessor, which limits their registers. 0 leaves it to nvcc.
constexpr int least_blocks(ga_kernel kernel, int threads) {
    switch (kernel) {
    // These wait on memory and barriers, so they need 32 warps.
    case GA_KERNEL_search:
    case GA_KERNEL_survey:
    case GA_KERNEL_survey_any:
    case GA_KERNEL_scatter:
    case GA_KERNEL_scatter_any:
    case GA_KERNEL_locate:
    case GA_KERNEL_locate_any:
    case GA_KERNEL_copy_groups:
        return 1024 / threads;
    // One slice is written while another is built.
    case GA_KERNEL_group_slices:
        return 2;
    default:
        return threads > 512;
    }
}

#define GA_DEFINE_KERNEL(name, args_type, threads)                                                           \
    __global__ void __launch_bounds__(threads, least_blocks(GA_KERNEL_##name, threads))                      \
        name(const __grid_constant__ args_type args) {                                                       \
        extern __shared__ uint64_t local[];                                                                  \
        ga_worker worker = {threadIdx.x % GA_LANES, threadIdx.x, local, 0, 0};                               \
        ga_kernel_##name(&args, &worker);                                                                    \
    }
GA_KERNELS(GA_DEFINE_KERNEL)

__global__ void trap() {
    __trap();
}

static int chosen_gpu;

void ga_cuda::check(cudaError_t status, const char *action) {
    if (status == cudaSuccess)
        return;
    fprintf(stderr, "could not %s: %s\n", action, cudaGetErrorString(status));
    _exit(1);
}

// The current GPU is a property of each thread.
ga_cuda::call::call() {
    static thread_local bool entered;
    if (!entered)
        check(cudaSetDevice(chosen_gpu), "select the GPU");
    entered = true;

    // A launch of no blocks is refused.
    if (const ga_fault_kind fault = ga_fault_in_call())
        check(cudaLaunchKernel(reinterpret_cast<const void *>(trap), fault == GA_FAULT_STICKY, 1, nullptr, 0),
              "launch a kernel");
}

using ga_cuda::check, ga_cuda::call;

namespace {

struct kernel_info {
    const void *function;
    int threads;
    int blocks; // as many as the GPU runs at once
};

#define GA_KERNEL_INFO(name, args_type, threads) {reinterpret_cast<const void *>(name), threads, 0},
kernel_info kernels[] = {GA_KERNELS(GA_KERNEL_INFO)};

void clear(void *memory, size_t bytes) {
    const call watched;
    check(cudaMemsetAsync(memory, 0, bytes), "clear device memory");
}

void *allocate(size_t bytes, bool zeroed) {
    const call watched;
    void *memory = nullptr;
    cudaError_t status =
        cudaMallocAsync(&memory, bytes + GA_TILE_ROWS * sizeof(int64_t), cudaStreamPerThread);
    if (status == cudaErrorMemoryAllocation)
        return nullptr;
    check(status, "allocate device memory");
    if (zeroed)
        clear(memory, bytes);
    return memory;
}

void release(void *memory) {
    const call watched;
    check(cudaFreeAsync(memory, cudaStreamPerThread), "free device memory");
}

void copy(void *to, const void *from, size_t bytes) {
    const call watched;
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault), "copy memory");
}

void launch(ga_kernel kernel, const void *args, ga_launch_shape shape) {
    const call watched;
    const kernel_info &info = kernels[kernel];
    uint32_t blocks = GA_MIN(GA_DIV_UP(shape.tiles, info.threads / GA_LANES), (uint32_t)info.blocks);
    if (shape.max_blocks)
        blocks = GA_MIN(blocks, shape.max_blocks);
    // Items differ in cost, so each gets a block, and the hardware balances them.
    if (shape.items)
        blocks = shape.items;
    void *arguments[] = {const_cast<void *>(args)};
    check(cudaLaunchKernel(info.function, blocks, info.threads, arguments, shape.local_bytes),
          "launch a kernel");
}

void wait() {
    const call watched;
    check(cudaStreamSynchronize(cudaStreamPerThread), "run a kernel");
}

bool pin(void *memory, size_t bytes) {
    const call watched;
    return cudaHostRegister(memory, bytes, cudaHostRegisterDefault) == cudaSuccess;
}

void unpin(void *memory) {
    const call watched;
    check(cudaHostUnregister(memory), "unpin host memory");
}

#define GA_TRY(attempt)                                                                                      \
    if (cudaError_t status = (attempt); status != cudaSuccess)                                               \
    return status

cudaError_t set_up(ga_device_driver *driver) {
    cudaDeviceProp properties;
    size_t free_bytes, total_bytes;
    GA_TRY(cudaSetDevice(chosen_gpu));
    GA_TRY(cudaGetDeviceProperties(&properties, chosen_gpu));
    for (kernel_info &info : kernels) {
        GA_TRY(cudaFuncSetAttribute(info.function, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                    (int)properties.sharedMemPerBlockOptin));
        GA_TRY(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&info.blocks, info.function, info.threads, 0));
        info.blocks *= properties.multiProcessorCount;
    }

    // Searches differ in length, so these have blocks to spare for the multiprocessors that finish first.
    for (ga_kernel uneven : {GA_KERNEL_locate, GA_KERNEL_locate_any, GA_KERNEL_copy_groups})
        kernels[uneven].blocks *= 8;
    GA_TRY(cudaMemGetInfo(&free_bytes, &total_bytes));

    // Freed memory stays in the pool, because getting it from the driver again takes longer than a query.
    cudaMemPool_t pool;
    uint64_t keep = free_bytes / 2;
    GA_TRY(cudaDeviceGetDefaultMemPool(&pool, chosen_gpu));
    GA_TRY(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep));

    snprintf(driver->name, sizeof driver->name, "%.127s", properties.name);
    driver->memory_bytes = free_bytes / 10 * 9;
    driver->round_rows = GA_MIN(free_bytes / 2048, (size_t)1 << 25);
    driver->reorder_rows = (uint64_t)properties.multiProcessorCount << 15;
    driver->local_bytes = properties.sharedMemPerBlockOptin;
    driver->cache_bytes = properties.l2CacheSize / 2; // each half keeps its own copy of what it reads
    driver->group_blocks = properties.multiProcessorCount;
    driver->search_blocks = kernels[GA_KERNEL_search].blocks;
    driver->search_bands = 1;
    return cudaSuccess;
}

} // namespace

bool ga_cuda_open(ga_device_driver *driver, int gpu, char *reason, size_t reason_size) {
    chosen_gpu = gpu;
    if (cudaError_t status = set_up(driver); status != cudaSuccess) {
        int driver_version = 0;
        cudaDriverGetVersion(&driver_version);
        snprintf(reason, reason_size, "%s",
                 driver_version ? cudaGetErrorString(status) : "no NVIDIA driver is installed");
        return false;
    }
    driver->host_memory = false;
    driver->lanes = GA_LANES;
    driver->group_block_tiles = kernels[GA_KERNEL_group_hash].threads / GA_LANES;
    driver->allocate = allocate;
    driver->release = release;
    driver->clear = clear;
    driver->copy = copy;
    driver->launch = launch;
    driver->wait = wait;
    driver->pin = pin;
    driver->unpin = unpin;
    driver->sort = ga_cuda::sort;
    driver->running_sums = ga_cuda::running_sums;
    return true;
}

int ga_cuda_version(void) {
    return CUDART_VERSION;
}
