/* What the fuzz targets share. */
#ifndef GA_FUZZ_INPUT_H
#define GA_FUZZ_INPUT_H

#include <stdlib.h>

#include "core/base.h"

typedef struct {
    const uint8_t *data;
    size_t size;
} input;

/* Zeros follow the end. */
static inline uint32_t take(input *in, size_t bytes) {
    uint32_t value = 0;
    bytes = GA_MIN(bytes, in->size);
    memcpy(&value, in->data, bytes);
    in->data += bytes;
    in->size -= bytes;
    return value;
}

static inline void require(bool condition) {
    if (!condition)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#endif
