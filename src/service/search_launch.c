#include "service/search_launch.h"

#include <poll.h>
#include <stdlib.h>

/* A launch has at most this many items for each block that the device runs, so that a cancel is soon seen. */
#define ITEMS_PER_BLOCK 16

#define LEAST_BAND_ROWS (GA_BAND_ROWS / 8)

typedef struct {
    ga_search_launch launch;
    void (*body)(ga_search_launch *, void *);
    void *argument;
} launch_call;

static int compare_bands(const void *left, const void *right) {
    const ga_band *a = left, *b = right;
    return (int)a->most_length - (int)b->most_length;
}

static uint32_t count_bands(const ga_search_work *work, uint32_t band_rows) {
    uint32_t count = 0;
    for (uint32_t b = 0; b < work->nsegments * GA_BLOBS_PER_SEGMENT; b += GA_BLOBS_PER_SEGMENT) {
        const ga_cached_blob *image = work->blobs[b + GA_BLOB_IMAGE], *dead = work->blobs[b + GA_BLOB_DEAD];
        GA_REQUIRE(image && image->bands && (!dead || dead->blob.bytes == GA_DIV_UP(image->header.rows, 8)));
        count += GA_DIV_UP(image->header.rows, band_rows);
    }
    return count;
}

/*
 * Nearly every row has some of an edit probe's tokens, and a listing passes over few. One block is slow over
 * so many postings, so those bands are cut smaller while other blocks would be idle.
 */
ga_band_plan ga_plan_bands(const ga_search_work *work) {
    const bool dense = work->metric == GA_METRIC_EDITS || work->k > GA_MAX_DEVICE_KEYS;
    ga_band_plan plan = {GA_BAND_ROWS, count_bands(work, GA_BAND_ROWS)};
    while (dense && plan.rows > LEAST_BAND_ROWS &&
           2 * (uint64_t)plan.count * work->nprobes <= work->device->driver.search_blocks)
        plan = (ga_band_plan){plan.rows / 2, count_bands(work, plan.rows / 2)};
    return plan;
}

/* All that the kernel reads goes to the device in one copy. */
ga_search_args ga_upload_search(ga_search_launch *self) {
    const ga_search_work *work = self->work;
    const ga_band_plan plan = ga_plan_bands(work);
    const uint32_t nsegments = work->nsegments, nbands = plan.count;
    const size_t probes_at = nsegments * sizeof(ga_segment),
                 tokens_at = probes_at + work->nprobes * sizeof(ga_probe),
                 bands_at = tokens_at + work->ntokens * sizeof(uint64_t),
                 bytes = bands_at + nbands * sizeof(ga_band);
    self->staging = ga_new(bytes);
    ga_band *band = (ga_band *)(self->staging + bands_at);
    for (uint32_t s = 0; s < nsegments; s++) {
        ga_cached_blob *const *blobs = work->blobs + s * GA_BLOBS_PER_SEGMENT;
        const ga_cached_blob *image = blobs[GA_BLOB_IMAGE], *dead = blobs[GA_BLOB_DEAD];
        ((ga_segment *)self->staging)[s] =
            ga_segment_at(&image->header, image->buffer.data, dead ? dead->buffer.data : NULL);
        ((ga_segment *)self->staging)[s].hashed = image->directory.view;
        for (uint32_t row = 0; row < image->header.rows; row += plan.rows, band++) {
            *band = image->bands[row / GA_BAND_ROWS];
            band->first_row = row;
            band->rows = GA_MIN(image->header.rows - row, plan.rows);
            band->segment = s;
        }
    }
    qsort(self->staging + bands_at, nbands, sizeof *band, compare_bands);
    memcpy(self->staging + probes_at, work->probes, tokens_at - probes_at);
    memcpy(self->staging + tokens_at, work->tokens, bands_at - tokens_at);
    char *uploaded = ga_scratch_upload(&self->scratch, self->staging, bytes);
    return (ga_search_args){.segments = (const ga_segment *)uploaded,
                            .probes = (ga_probe *)(uploaded + probes_at),
                            .tokens = (const uint64_t *)(uploaded + tokens_at),
                            .bands = (const ga_band *)(uploaded + bands_at),
                            .nbands = nbands,
                            .k = work->k,
                            .metric = work->metric,
                            .recent = work->recent};
}

void ga_check_search_is_wanted(const ga_search_work *work) {
    if (poll(&(struct pollfd){.fd = work->peer->socket, .events = POLLIN}, 1, 0) > 0)
        ga_fail(GA_CANNOT_RUN, "the search was cancelled");
}

/* Returns how many parts each probe was cut into. Their findings are in the exchange. */
static uint32_t run_kernel(ga_search_launch *self) {
    const ga_search_work *work = self->work;
    const ga_device_driver *driver = &work->device->driver;
    const uint32_t nprobes = work->nprobes;
    ga_search_args args = ga_upload_search(self);
    const size_t worthwhile = GA_MIN(driver->search_blocks / nprobes,
                                     (args.nbands + (args.recent.rows > 0)) / driver->search_bands);
    args.parts = (uint32_t)GA_MAX(GA_MIN(worthwhile, ga_search_room(nprobes, args.k)), 1);
    const size_t words = (size_t)args.parts * (args.k + 1);
    uint64_t *found = args.found = ga_scratch_take(&self->scratch, nprobes * words * sizeof(uint64_t));
    for (uint32_t done = 0; done < nprobes; done += args.nprobes) {
        if (done > 0) {
            driver->wait();
            ga_check_search_is_wanted(work);
        }
        args.nprobes = GA_MIN(nprobes - done, driver->search_blocks * ITEMS_PER_BLOCK);
        driver->launch(args.metric == GA_METRIC_ALIGNED ? GA_KERNEL_align : GA_KERNEL_search, &args,
                       (ga_launch_shape){.items = args.nprobes * args.parts,
                                         .local_bytes = GA_SEARCH_LOCAL_BYTES(args.k)});
        work->device->launches++;
        args.probes += args.nprobes;
        args.found += args.nprobes * words;
    }
    ga_download(work->device, ga_exchange_of(work->peer), found, nprobes * words * sizeof(uint64_t));
    return args.parts;
}

/* Leaves k keys for each probe in the exchange. */
static void merge_parts(const ga_search_work *work, uint32_t parts) {
    const uint32_t k = work->k;
    uint64_t *best = ga_exchange_of(work->peer), postings = 0;
    const uint64_t *part = best;
    for (uint32_t p = 0; p < work->nprobes; p++, best += k) {
        for (uint32_t n = 0; n < parts; n++, part += k + 1) {
            postings += part[k];
            if (n == 0)
                memmove(best, part, k * sizeof *best);
            else
                ga_merge_keys(best, part, k);
        }
    }
    work->device->postings += postings;
}

static void run(ga_search_launch *self, void *unused) {
    ga_device *device = self->work->device;
    const uint64_t started_at = ga_now();
    const uint32_t parts = run_kernel(self);
    const uint64_t counted_at = ga_now();
    merge_parts(self->work, parts);
    device->count_nanoseconds += counted_at - started_at;
    device->merge_nanoseconds += ga_now() - counted_at;
}

void ga_launch_search(const ga_search_work *work) {
    ga_with_search_launch(work, run, NULL);
}

static void make_call(void *argument) {
    launch_call *call = argument;
    call->body(&call->launch, call->argument);
}

void ga_with_search_launch(const ga_search_work *work, void (*body)(ga_search_launch *, void *),
                           void *argument) {
    launch_call call = {{.work = work, .scratch.device = work->device}, body, argument};
    ga_message failure;
    const bool succeeded = ga_try(make_call, &call, &failure);
    if (!succeeded)
        work->device->driver.wait();
    ga_scratch_free(&call.launch.scratch);
    free(call.launch.staging);
    if (!succeeded)
        ga_fail(failure.number, "%s", failure.text);
}
