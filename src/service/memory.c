#include "service/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "service/cache.h"
#include "service/watch.h"

static ga_device gpu = {.id = GA_DEVICE_GPU}, cpu = {.id = GA_DEVICE_CPU};
static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;
static bool cpu_open, gpu_tried, gpu_open;
static char no_gpu_reason[sizeof((ga_status_report *)0)->no_gpu_reason];

/* Starting CUDA takes a while, so it waits until someone may want the GPU. */
static void open_devices(const ga_request *request, bool wants_gpu) {
    pthread_mutex_lock(&opening);
    if (!cpu_open)
        ga_cpu_open(&cpu.driver);
    cpu_open = true;
    if (wants_gpu && !gpu_tried) {
        const uint32_t token = ga_watch_begin();
        gpu_open = ga_cuda_open(&gpu.driver, (int)request->gpu, no_gpu_reason, sizeof no_gpu_reason);
        ga_watch_end(token);
        gpu_tried = true;
    }
    pthread_mutex_unlock(&opening);
}

static ga_device *with_limits(ga_device *device, const ga_request *request) {
    uint64_t limit =
        request->memory_limit < 0 ? device->driver.memory_bytes : (uint64_t)request->memory_limit;
    device->limit = limit;
    device->cache_limit =
        request->cache_limit < 0 ? limit / 3 * 2 : GA_MIN((uint64_t)request->cache_limit, limit);
    ga_cache_make_room(device, 0, UINT64_MAX);
    return device;
}

ga_device *ga_device_for(const ga_request *request) {
    open_devices(request, request->device != GA_DEVICE_CPU);
    if (request->device == GA_DEVICE_GPU && !gpu_open)
        ga_fail(GA_CANNOT_RUN, "there is no GPU: %s", no_gpu_reason);
    return with_limits(request->device != GA_DEVICE_CPU && gpu_open ? &gpu : &cpu, request);
}

static void report_device(const ga_device *device, ga_device_report *report) {
    *report = (ga_device_report){.present = true,
                                 .memory_used = device->used,
                                 .memory_limit = device->limit,
                                 .cache_used = device->cache_used,
                                 .cache_limit = device->cache_limit,
                                 .counters = {device->queries, device->failures, device->streamed_rows,
                                              device->resident_rows, device->loaded_rows, device->evictions,
                                              device->searches, device->launches, device->postings,
                                              device->load_nanoseconds, device->count_nanoseconds,
                                              device->merge_nanoseconds}};
    memcpy(report->name, device->driver.name, sizeof report->name);
}

void ga_report_status(const ga_request *request, ga_status_report *report) {
    open_devices(request, true);
    *report = (ga_status_report){.pid = (uint32_t)getpid(), .cuda_version = (uint32_t)ga_cuda_version()};
    memcpy(report->no_gpu_reason, no_gpu_reason, sizeof no_gpu_reason);
    report_device(with_limits(&cpu, request), &report->cpu);
    if (gpu_open)
        report_device(with_limits(&gpu, request), &report->gpu);
}

void *ga_buffer_allocate(ga_device *device, ga_buffer *buffer, size_t bytes, bool zeroed) {
    bytes = GA_MAX(bytes, 8);
    for (;;) {
        uint64_t used = atomic_fetch_add(&device->used, bytes);
        bool within_limit = used + bytes <= device->limit;
        if (within_limit && !ga_allocation_is_refused() &&
            (buffer->data = device->driver.allocate(bytes, zeroed)))
            break;
        device->used -= bytes;
        if (bytes <= device->limit && ga_cache_evict_oldest(device, UINT64_MAX))
            continue;
        if (within_limit)
            ga_fail(GA_NO_MEMORY, "the device is out of memory");
        ga_fail(GA_NO_MEMORY, "the query needs more device memory than gpuagg.memory_limit allows");
    }
    buffer->bytes = bytes;
    if (buffer->cached)
        device->cache_used += bytes;
    return buffer->data;
}

void ga_buffer_free(ga_device *device, ga_buffer *buffer) {
    if (!buffer->data)
        return;
    device->driver.release(buffer->data);
    device->used -= buffer->bytes;
    if (buffer->cached)
        device->cache_used -= buffer->bytes;
    buffer->data = NULL;
    buffer->bytes = 0;
}

void ga_buffer_replace(ga_device *device, ga_buffer *buffer, ga_buffer *replacement) {
    ga_buffer_free(device, buffer);
    *buffer = *replacement;
    replacement->data = NULL;
    replacement->bytes = 0;
}

void ga_buffer_grow(ga_device *device, ga_buffer *buffer, ga_buffer *spare, size_t bytes) {
    if (buffer->data && bytes <= buffer->bytes)
        return;
    ga_buffer_allocate(device, spare, GA_MAX(bytes, 2 * buffer->bytes), false);
    if (buffer->data)
        device->driver.copy(spare->data, buffer->data, buffer->bytes);
    ga_buffer_replace(device, buffer, spare);
}

void *ga_scratch_take(ga_scratch *scratch, size_t bytes) {
    GA_RESERVE(scratch->buffers, scratch->capacity, scratch->taken + 1);
    ga_buffer *buffer = &scratch->buffers[scratch->taken++];
    if (buffer->data && buffer->bytes >= bytes)
        return buffer->data;
    ga_buffer_free(scratch->device, buffer);
    return ga_buffer_allocate(scratch->device, buffer, bytes, false);
}

void *ga_scratch_zeroed(ga_scratch *scratch, size_t bytes) {
    void *data = ga_scratch_take(scratch, bytes);
    scratch->device->driver.clear(data, bytes);
    return data;
}

void *ga_scratch_upload(ga_scratch *scratch, const void *host, size_t bytes) {
    void *data = ga_scratch_take(scratch, bytes);
    if (bytes)
        scratch->device->driver.copy(data, host, bytes);
    return data;
}

void ga_scratch_free(ga_scratch *scratch) {
    for (size_t i = 0; i < scratch->capacity; i++)
        ga_buffer_free(scratch->device, &scratch->buffers[i]);
    free(scratch->buffers);
    *scratch = (ga_scratch){.device = scratch->device};
}

void ga_launch(const ga_device *device, ga_kernel kernel, const void *args, uint64_t rows) {
    if (rows)
        device->driver.launch(kernel, args,
                              (ga_launch_shape){.tiles = (uint32_t)GA_DIV_UP(rows, GA_TILE_ROWS)});
}
