#include "service/sort.h"

void ga_sort_pairs(ga_scratch *scratch, ga_pairs *pairs, int bits) {
    if (bits == 0 || pairs->count < 2)
        return;
    const ga_device_driver *driver = &scratch->device->driver;
    size_t bytes = driver->sort(NULL, 0, pairs, bits);
    driver->sort(ga_scratch_take(scratch, bytes), bytes, pairs, bits);
}

void ga_running_sums(ga_scratch *scratch, uint64_t *values, uint32_t count) {
    if (count < 2)
        return;
    const ga_device_driver *driver = &scratch->device->driver;
    size_t bytes = driver->running_sums(NULL, 0, values, count);
    driver->running_sums(ga_scratch_take(scratch, bytes), bytes, values, count);
}
