#include "service/search.h"

#include <poll.h>
#include <stdlib.h>

#include "service/blobs.h"
#include "service/cache.h"

/* A launch has at most this many items for each block that the device runs, so that a cancel is soon seen. */
#define ITEMS_PER_BLOCK 16

/* Loading an index takes far longer than searching it in the backend, so two must not keep evicting each
 * other. */
#define RECENT_NANOSECONDS UINT64_C(10000000000)

typedef struct {
    ga_peer *peer;
    ga_device *device;
    ga_table_key index;
    ga_search_request *request;
    ga_cached_blob **blobs; /* as in the request, while in use */
    ga_cached_blob *loading;
    uint8_t *staging;
    ga_scratch scratch;
    uint64_t started_at;
} search;

static void charge(_Atomic uint64_t *stage, uint64_t *since) {
    const uint64_t now = ga_now();
    *stage += now - *since;
    *since = now;
}

static void *exchange_of(const search *self) {
    return self->peer->segment->memory + GA_EXCHANGE_OFFSET;
}

static void take_request(search *self) {
    const ga_request *outer = (const ga_request *)self->peer->segment->memory;
    const ga_search_request head = *(const ga_search_request *)(outer + 1);
    GA_REQUIRE(ga_search_fits(&head) && head.metric < GA_METRICS && head.nblobs > 0 &&
               head.nblobs % GA_BLOBS_PER_SEGMENT == 0);
    self->index = outer->table;
    self->scratch.device = self->device = ga_device_for(outer);
    self->request = ga_new(ga_search_bytes(&head));
    memcpy(self->request, outer + 1, ga_search_bytes(&head));
    *self->request = head;
    const ga_probe *probes = ga_search_probes(self->request);
    for (const ga_probe *probe = probes; probe < probes + head.nprobes; probe++)
        GA_REQUIRE(probe->ntokens <= GA_MAX_TOKENS &&
                   (uint64_t)probe->first_token + probe->ntokens <= head.ntokens);
}

static void receive_blob(search *self, uint32_t number, uint32_t bytes) {
    self->staging = ga_new((size_t)bytes + GA_PACKET_REACH);
    for (size_t at = 0; at < bytes; at += GA_EXCHANGE_BYTES) {
        ga_message message = {.type = GA_MSG_WANTED, .number = number, .value = at};
        ga_peer_send(self->peer, &message);
        if (!ga_peer_receive(self->peer, &message))
            ga_fail(GA_CANNOT_RUN, "the search was cancelled");
        GA_REQUIRE(message.type == GA_MSG_BATCH);
        memcpy(self->staging + at, exchange_of(self), GA_MIN(bytes - at, GA_EXCHANGE_BYTES));
    }
}

static void examine_image(ga_cached_blob *blob, const uint8_t *image) {
    if (!ga_image_is_sound(image, blob->blob.bytes))
        ga_fail(GA_DATA_ERROR, "the index is damaged");
    memcpy(&blob->header, image, sizeof blob->header);
    const ga_segment segment = ga_segment_at(&blob->header, image, NULL);
    blob->bands = ga_new(ga_band_count(&blob->header) * sizeof(ga_band));
    ga_cut_bands(&segment, blob->bands);
}

static void load_blob(search *self, uint32_t number) {
    const ga_blob *wanted = &ga_search_blobs(self->request)[number];
    const size_t bytes = (size_t)wanted->bytes + GA_PACKET_REACH;
    GA_REQUIRE(wanted->bytes <= GA_MAX_IMAGE_BYTES);
    ga_cached_blob *blob = self->loading = ga_new(sizeof *blob);
    *blob = (ga_cached_blob){
        .device = self->device, .index = self->index, .blob = *wanted, .buffer.cached = true};
    ga_buffer_allocate(self->device, &blob->buffer, bytes, false);
    receive_blob(self, number, wanted->bytes);
    if (number % GA_BLOBS_PER_SEGMENT == GA_BLOB_IMAGE)
        examine_image(blob, self->staging);
    self->device->driver.copy(blob->buffer.data, self->staging, bytes);
    self->device->driver.wait();
    free(self->staging);
    self->staging = NULL;
    ga_lock_exclusive(&ga_cache_lock);
    self->blobs[number] = ga_blobs_add(blob, self->started_at);
    self->loading = NULL;
    ga_unlock();
}

/* A blob that is missing means that the index has changed, so those that it no longer has go. */
static void hold_blobs(search *self) {
    const ga_blob *wanted = ga_search_blobs(self->request);
    const uint32_t count = self->request->nblobs;
    uint64_t missing = 0, total = 0;
    self->blobs = ga_new(count * sizeof *self->blobs);
    ga_lock_exclusive(&ga_cache_lock);
    for (uint32_t b = 0; b < count; b++) {
        const uint64_t bytes = wanted[b].bytes ? (uint64_t)wanted[b].bytes + GA_PACKET_REACH : 0;
        self->blobs[b] =
            bytes ? ga_blobs_use(self->device, &self->index, &wanted[b], self->started_at) : NULL;
        missing += self->blobs[b] ? 0 : bytes;
        total += bytes;
    }
    if (missing)
        ga_blobs_drop_unused(self->device, &self->index);
    ga_unlock();
    const uint64_t before =
        self->request->insists ? UINT64_MAX : self->started_at - GA_MIN(self->started_at, RECENT_NANOSECONDS);
    if (missing && (total > self->device->cache_limit || !ga_cache_make_room(self->device, missing, before)))
        ga_fail(GA_NO_MEMORY, "the index does not fit in gpuagg.cache_size");
    for (uint32_t b = 0; b < count; b++)
        if (wanted[b].bytes && !self->blobs[b])
            load_blob(self, b);
}

static int compare_bands(const void *left, const void *right) {
    const ga_band *a = left, *b = right;
    return (int)a->most_length - (int)b->most_length;
}

static uint32_t count_bands(const search *self) {
    uint32_t count = 0;
    for (uint32_t b = 0; b < self->request->nblobs; b += GA_BLOBS_PER_SEGMENT) {
        const ga_cached_blob *image = self->blobs[b + GA_BLOB_IMAGE], *dead = self->blobs[b + GA_BLOB_DEAD];
        GA_REQUIRE(image && image->bands && (!dead || dead->blob.bytes == GA_DIV_UP(image->header.rows, 8)));
        count += ga_band_count(&image->header);
    }
    return count;
}

/* All that the kernel reads goes to the device in one copy. */
static ga_search_args upload_arguments(search *self) {
    ga_search_request *request = self->request;
    const uint32_t nsegments = request->nblobs / GA_BLOBS_PER_SEGMENT, nbands = count_bands(self);
    const size_t probes_at = nsegments * sizeof(ga_segment),
                 tokens_at = probes_at + request->nprobes * sizeof(ga_probe),
                 bands_at = tokens_at + request->ntokens * sizeof(uint64_t),
                 bytes = bands_at + nbands * sizeof(ga_band);
    self->staging = ga_new(bytes);
    ga_band *band = (ga_band *)(self->staging + bands_at);
    for (uint32_t s = 0; s < nsegments; s++) {
        ga_cached_blob *const *blobs = self->blobs + s * GA_BLOBS_PER_SEGMENT;
        const ga_cached_blob *image = blobs[GA_BLOB_IMAGE], *dead = blobs[GA_BLOB_DEAD];
        ((ga_segment *)self->staging)[s] =
            ga_segment_at(&image->header, image->buffer.data, dead ? dead->buffer.data : NULL);
        for (uint32_t b = 0; b < ga_band_count(&image->header); b++, band++) {
            *band = image->bands[b];
            band->segment = s;
        }
    }
    qsort(self->staging + bands_at, nbands, sizeof *band, compare_bands);
    memcpy(self->staging + probes_at, ga_search_probes(request), bands_at - probes_at);
    char *uploaded = ga_scratch_upload(&self->scratch, self->staging, bytes);
    return (ga_search_args){.segments = (const ga_segment *)uploaded,
                            .probes = (ga_probe *)(uploaded + probes_at),
                            .tokens = (const uint64_t *)(uploaded + tokens_at),
                            .bands = (const ga_band *)(uploaded + bands_at),
                            .nbands = nbands,
                            .k = request->k,
                            .metric = request->metric};
}

/* Returns how many parts each probe was cut into. Their findings are in the exchange. */
static uint32_t run_kernel(search *self) {
    const ga_device_driver *driver = &self->device->driver;
    const uint32_t nprobes = self->request->nprobes;
    ga_search_args args = upload_arguments(self);
    const size_t worthwhile = GA_MIN(driver->search_blocks / nprobes, args.nbands / driver->search_bands);
    args.parts = (uint32_t)GA_MAX(GA_MIN(worthwhile, ga_search_room(nprobes, args.k)), 1);
    const size_t words = (size_t)args.parts * (args.k + 1);
    uint64_t *found = args.found = ga_scratch_take(&self->scratch, nprobes * words * sizeof(uint64_t));
    for (uint32_t done = 0; done < nprobes; done += args.nprobes) {
        if (done > 0) {
            driver->wait();
            if (poll(&(struct pollfd){.fd = self->peer->socket, .events = POLLIN}, 1, 0) > 0)
                ga_fail(GA_CANNOT_RUN, "the search was cancelled");
        }
        args.nprobes = GA_MIN(nprobes - done, driver->search_blocks * ITEMS_PER_BLOCK);
        driver->launch(args.metric == GA_METRIC_ALIGNED ? GA_KERNEL_align : GA_KERNEL_search, &args,
                       (ga_launch_shape){.items = args.nprobes * args.parts,
                                         .local_bytes = GA_SEARCH_LOCAL_BYTES(args.k)});
        self->device->launches++;
        args.probes += args.nprobes;
        args.found += args.nprobes * words;
    }
    ga_download(self->device, exchange_of(self), found, nprobes * words * sizeof(uint64_t));
    return args.parts;
}

/* Leaves k keys for each probe in the exchange. */
static void merge_parts(const search *self, uint32_t parts) {
    const uint32_t k = self->request->k;
    uint64_t *best = exchange_of(self), postings = 0;
    const uint64_t *part = best;
    for (uint32_t p = 0; p < self->request->nprobes; p++, best += k) {
        for (uint32_t n = 0; n < parts; n++, part += k + 1) {
            postings += part[k];
            if (n == 0)
                memmove(best, part, k * sizeof *best);
            else
                ga_merge_keys(best, part, k);
        }
    }
    self->device->postings += postings;
    self->device->searches += self->request->nprobes;
}

static void run(void *argument) {
    search *self = argument;
    take_request(self);
    ga_peer_pin(self->peer, self->device);
    uint64_t since = self->started_at = ga_now();
    hold_blobs(self);
    charge(&self->device->load_nanoseconds, &since);
    if (self->request->nprobes > 0) {
        const uint32_t parts = run_kernel(self);
        charge(&self->device->count_nanoseconds, &since);
        merge_parts(self, parts);
        charge(&self->device->merge_nanoseconds, &since);
    }
    ga_peer_send(self->peer, &(ga_message){.type = GA_MSG_WANTED, .number = GA_NO_BLOB});
}

void ga_search_run(ga_peer *peer) {
    search self = {.peer = peer};
    ga_message failure;
    const bool succeeded = ga_try(run, &self, &failure);
    if (self.device && !succeeded) {
        self.device->driver.wait();
        self.device->failures++;
    }
    ga_lock_exclusive(&ga_cache_lock);
    for (uint32_t b = 0; self.blobs && b < self.request->nblobs; b++)
        if (self.blobs[b])
            self.blobs[b]->users--;
    ga_unlock();
    ga_blob_free(self.loading);
    ga_scratch_free(&self.scratch);
    free(self.staging);
    free(self.blobs);
    free(self.request);
    if (!succeeded)
        ga_fail(failure.number, "%s", failure.text);
}
