#include "service/slabs.h"

#define PAIRS_PER_BUCKET 9

/* With that many, one bucket in 45 needs a second slab. */
#define BUCKETS_PER_SPARE 16

/* A chunk has the allocator's counters in a slab of their own, and then its slabs. The rest is for alignment.
 */
static void add_chunk(ga_slabs *self, uint32_t nbuckets, uint32_t nspare, bool cached) {
    if (self->nchunks == GA_SLAB_CHUNKS)
        ga_fail(GA_NO_MEMORY, "the device is out of memory");
    ga_buffer *chunk = &self->chunks[self->nchunks];
    chunk->cached = cached;
    char *memory =
        ga_buffer_allocate(self->device, chunk, ((size_t)nbuckets + nspare + 2) * GA_SLAB_BYTES, true);
    uint64_t *first = (uint64_t *)(memory + -(uintptr_t)memory % GA_SLAB_BYTES);
    self->nchunks++;
    self->nslabs += chunk->bytes / GA_SLAB_BYTES;
    self->counters = (ga_slab_counters *)first;
    self->spare = first + ((size_t)nbuckets + 1) * GA_SLAB_WORDS;
    self->nspare = nspare;
    if (nbuckets)
        self->view = (ga_slab_view){first + GA_SLAB_WORDS, nbuckets};
}

void ga_slabs_create(ga_slabs *self, ga_device *device, uint32_t pairs, bool cached) {
    const uint32_t nbuckets = pairs / PAIRS_PER_BUCKET + 1;
    *self = (ga_slabs){.device = device};
    add_chunk(self, nbuckets, nbuckets / BUCKETS_PER_SPARE + 2, cached);
}

void ga_slabs_free(ga_slabs *self) {
    for (uint32_t c = 0; c < self->nchunks; c++)
        ga_buffer_free(self->device, &self->chunks[c]);
    *self = (ga_slabs){0};
}

static void launch(const ga_slabs *self, ga_slab_args *args) {
    args->spare = self->spare;
    args->nspare = self->nspare;
    args->counters = self->counters;
    self->device->driver.launch(GA_KERNEL_apply_slabs, args,
                                (ga_launch_shape){.tiles = GA_DIV_UP(args->batch.count, GA_TILE_ROWS),
                                                  .local_bytes = GA_SLAB_LOCAL_BYTES});
}

/* A lane that finds no slab left stops until there is another chunk. Nothing is moved. */
void ga_slabs_apply(ga_slabs *self, const ga_slab_batch *batch, ga_scratch *scratch) {
    ga_slab_args args = {.batch = *batch, .table = self->view};
    if (batch->count == 0)
        return;
    if (batch->actions || batch->action != GA_SLAB_FIND)
        args.epoch = self->epoch = self->epoch % UINT32_MAX + 1;
    if (!batch->values) {
        launch(self, &args);
        self->device->driver.wait();
        return;
    }
    args.stops = ga_scratch_take(scratch, sizeof *args.stops * GA_DIV_UP(batch->count, GA_TILE_ROWS) *
                                              self->device->driver.lanes);
    for (ga_slab_counters counters;; args.resumes = true) {
        launch(self, &args);
        ga_download(self->device, &counters, self->counters, sizeof counters);
        if (counters.waiting == 0)
            return;
        const uint64_t wanted =
            GA_MAX(self->nslabs / 2, GA_MIN(counters.waiting / GA_SLAB_PAIRS, self->nslabs * 4)) + 1;
        add_chunk(self, 0, (uint32_t)GA_MIN(wanted, UINT32_MAX), self->chunks[0].cached);
    }
}
