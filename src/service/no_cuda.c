/* Stands in for cuda/ in a build without nvcc. */
#include <stdio.h>

#include "service/device.h"

bool ga_cuda_open(ga_device_driver *driver, int gpu, char *reason, size_t reason_size) {
    snprintf(reason, reason_size, "gpuagg was built without CUDA");
    return false;
}

int ga_cuda_version(void) {
    return 0;
}
