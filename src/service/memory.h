/* The devices, and the device memory that each has handed out. */
#ifndef GA_MEMORY_H
#define GA_MEMORY_H

#include <stdatomic.h>

#include "service/device.h"
#include "service/failure.h"

typedef struct {
    ga_device_driver driver;
    ga_device_choice id;
    _Atomic uint64_t used, limit;             /* everything */
    _Atomic uint64_t cache_used, cache_limit; /* the resident part of it */
    _Atomic uint64_t queries, failures, streamed_rows, resident_rows, loaded_rows, evictions;
    _Atomic uint64_t searches, launches, postings, load_nanoseconds, count_nanoseconds, merge_nanoseconds;
} ga_device;

/* The device that a request asks for, with the request's limits in force. */
ga_device *ga_device_for(const ga_request *request);

void ga_report_status(const ga_request *request, ga_status_report *report);

/* All zero when it holds nothing. Set `cached` first to count it as resident data. */
typedef struct {
    void *data;
    size_t bytes;
    bool cached;
} ga_buffer;

/* The buffer must be empty. Resident data is evicted to make room. */
void *ga_buffer_allocate(ga_device *device, ga_buffer *buffer, size_t bytes, bool zeroed);
void ga_buffer_free(ga_device *device, ga_buffer *buffer);

/* Frees `buffer` and moves `replacement` into its place. */
void ga_buffer_replace(ga_device *device, ga_buffer *buffer, ga_buffer *replacement);

/* Sees to it that a buffer has so many bytes, keeping what it holds. `spare` is empty, and is used meanwhile.
 */
void ga_buffer_grow(ga_device *device, ga_buffer *buffer, ga_buffer *spare, size_t bytes);

/* Buffers that last until the next reset, and are then handed out again in the same order. */
typedef struct {
    ga_device *device;
    ga_buffer *buffers;
    size_t capacity, taken;
} ga_scratch;

void *ga_scratch_take(ga_scratch *scratch, size_t bytes);
void *ga_scratch_zeroed(ga_scratch *scratch, size_t bytes);
void *ga_scratch_upload(ga_scratch *scratch, const void *host, size_t bytes);
void ga_scratch_free(ga_scratch *scratch);

static inline void ga_scratch_reset(ga_scratch *scratch) {
    scratch->taken = 0;
}

/* Waits for everything queued so far. */
static inline void ga_download(const ga_device *device, void *host, const void *from, size_t bytes) {
    device->driver.copy(host, from, bytes);
    device->driver.wait();
}

/* Runs a kernel that needs no local memory over this many rows, if there are any. */
void ga_launch(const ga_device *device, ga_kernel kernel, const void *args, uint64_t rows);

#endif
