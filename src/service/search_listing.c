/*
 * Each launch adds every key within the bound, from a few more bands, to a list in device memory. When the
 * list is long enough, it is sorted and cut to k, which tightens the bound.
 */
#include "service/search_listing.h"

#include "service/sort.h"

#define BANDS_PER_BLOCK 4
#define MOST_ROWS_AT_ONCE (128 * GA_BAND_ROWS)

/* A sort has two of each key, and two of a number that goes with it. */
#define BYTES_PER_KEY (2 * (sizeof(uint64_t) + sizeof(uint32_t)))

/* For the kernel's arguments and the sort's counts. */
#define OTHER_BYTES ((uint64_t)2 << 20)

typedef struct {
    const ga_search_work *work;
    ga_key_list_args args;
    uint64_t count;
} listing;

static void keep_least(listing *self, ga_scratch *scratch) {
    ga_key_list_args *args = &self->args;
    const size_t taken = scratch->taken;
    uint32_t *unused = ga_scratch_zeroed(scratch, 2 * self->count * sizeof *unused);
    ga_pairs pairs = {args->search.found, args->staged, unused, unused + self->count, (uint32_t)self->count};
    ga_sort_pairs(scratch, &pairs, 64);
    scratch->taken = taken;
    args->search.found = pairs.keys;
    args->staged = pairs.spare_keys;
    self->count = GA_MIN(self->count, self->work->k);
}

static void list_bands(listing *self) {
    ga_device *device = self->work->device;
    ga_key_list_args *args = &self->args;
    ga_key_list_totals totals;
    device->driver.clear(args->totals, sizeof totals);
    args->listed = self->count;
    device->driver.launch(GA_KERNEL_list_keys, args,
                          (ga_launch_shape){.items = args->nsteps, .local_bytes = sizeof(ga_search_local)});
    device->launches++;
    ga_download(device, &totals, args->totals, sizeof totals);
    device->postings += totals.postings;
    self->count += totals.keys;
}

static void run(ga_search_launch *launch, void *argument) {
    listing *self = argument;
    const ga_search_work *work = self->work;
    ga_device *device = work->device;
    ga_key_list_args *args = &self->args;
    const ga_band_plan plan = ga_plan_bands(work);
    uint64_t rows = 0;
    for (uint32_t s = 0; s < work->nsegments; s++) {
        const uint32_t more = work->blobs[s * GA_BLOBS_PER_SEGMENT + GA_BLOB_IMAGE]->header.rows;
        rows += more;
        args->band_rows = GA_MIN(GA_MAX(args->band_rows, more), plan.rows);
    }
    const uint32_t at_once = GA_MIN(
        GA_MIN(device->driver.search_blocks * BANDS_PER_BLOCK, MOST_ROWS_AT_ONCE / plan.rows), plan.count);
    const uint64_t most_kept = 2 * (uint64_t)work->k,
                   room = GA_MIN(most_kept, rows) + (uint64_t)at_once * args->band_rows;
    if (device->used + room * BYTES_PER_KEY + OTHER_BYTES > device->limit) {
        self->count = GA_DECLINED;
        return;
    }
    args->search = ga_upload_search(launch);
    args->search.k = GA_BAND_ROWS + 1;
    args->search.found = ga_scratch_take(&launch->scratch, room * sizeof(uint64_t));
    args->staged = ga_scratch_take(&launch->scratch, room * sizeof(uint64_t));
    args->totals = ga_scratch_take(&launch->scratch, sizeof *args->totals);
    for (args->to = work->probes->to; args->first_step < plan.count; args->first_step += args->nsteps) {
        if (args->first_step > 0)
            ga_check_search_is_wanted(work);
        if (self->count > most_kept) {
            keep_least(self, &launch->scratch);
            ga_download(device, &args->to, args->search.found + work->k - 1, sizeof args->to);
        }
        args->nsteps = GA_MIN(at_once, plan.count - args->first_step);
        list_bands(self);
    }
    if (self->count == 0)
        return;
    keep_least(self, &launch->scratch);
    ga_download(device, ga_exchange_of(work->peer), args->search.found, self->count * sizeof(uint64_t));
}

uint64_t ga_list_keys(const ga_search_work *work) {
    listing self = {.work = work};
    const uint64_t started_at = ga_now();
    ga_with_search_launch(work, run, &self);
    work->device->count_nanoseconds += ga_now() - started_at;
    return self.count;
}
