/* Zeroed memory that is followed by a page which cannot be touched. Sizes are rounded up to 8 bytes. */
#ifndef GA_FENCE_H
#define GA_FENCE_H

#include "core/base.h"

void *fenced_allocate(size_t bytes, bool zeroed);
void fenced_free(void *memory);

#endif
