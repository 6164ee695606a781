/* A slab hash on a device, and the memory that it grows into. */
#ifndef GA_SERVICE_SLABS_H
#define GA_SERVICE_SLABS_H

#include "service/memory.h"

/* Each is half as large as all before it, so there cannot be more. */
#define GA_SLAB_CHUNKS 48

/* All zero when it holds nothing. */
typedef struct {
    ga_device *device;
    ga_slab_view view;
    ga_buffer chunks[GA_SLAB_CHUNKS];
    uint32_t nchunks;
    uint64_t nslabs; /* in all the chunks, with their overhead */
    uint64_t *spare;
    ga_slab_counters *counters;
    uint32_t nspare, epoch;
} ga_slabs;

/* So many pairs will fill three fifths of the buckets' first slabs. With `cached`, it counts as resident
 * data. */
void ga_slabs_create(ga_slabs *self, ga_device *device, uint32_t pairs, bool cached);
void ga_slabs_free(ga_slabs *self);

static inline uint64_t ga_slabs_bytes(const ga_slabs *self) {
    return self->nslabs * GA_SLAB_BYTES;
}

/*
 * Returns when the batch is done. Other threads may search meanwhile, but not change the table. If it fails,
 * any of the operations may have been done.
 */
void ga_slabs_apply(ga_slabs *self, const ga_slab_batch *batch, ga_scratch *scratch);

#endif
