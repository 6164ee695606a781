#include "service/search.h"

#include <stdlib.h>

#include "service/cache.h"
#include "service/search_listing.h"
#include "service/search_loading.h"
#include "service/search_sharing.h"

/* Loading an index takes far longer than searching it in the backend, so two must not keep evicting each
 * other. */
#define RECENT_NANOSECONDS UINT64_C(10000000000)

/* Fewer probes than this are answered sooner from the index's pages than by sending those to the device. */
#define LEAST_PROBES_IN_PARTS 16

/* For each token of a directory: its share of the table, and of the batch that fills that. */
#define HASHING_BYTES UINT64_C(25)

typedef struct {
    ga_peer *peer;
    ga_device *device;
    ga_table_key index;
    ga_search_request *request;
    ga_cached_blob **blobs; /* as in the request, while in use */
    ga_cached_blob *loading;
    uint8_t *start;  /* of the image that is being loaded */
    uint32_t *pairs; /* the keys and then the values of a directory that is being hashed */
    ga_scratch scratch;
    bool whole; /* all of the index is going to be resident */
    ga_cached_blob *tail;
    ga_recent_view recent;
    uint64_t *best; /* in a search in parts, k keys for each probe */
    uint64_t started_at;
} search;

static void take_request(search *self) {
    const ga_request *outer = (const ga_request *)self->peer->segment->memory;
    const ga_search_request head = *(const ga_search_request *)(outer + 1);
    GA_REQUIRE(ga_search_fits(&head) && head.metric < GA_METRICS && head.nblobs > 0 &&
               head.nblobs % GA_BLOBS_PER_SEGMENT == 0);
    self->index = outer->table;
    self->device = ga_device_for(outer);
    self->scratch.device = self->device;
    self->request = ga_new(ga_search_bytes(&head));
    memcpy(self->request, outer + 1, ga_search_bytes(&head));
    *self->request = head;
    const ga_probe *probes = ga_search_probes(self->request);
    for (const ga_probe *probe = probes; probe < probes + head.nprobes; probe++)
        GA_REQUIRE(probe->ntokens <= GA_MAX_TOKENS &&
                   (uint64_t)probe->first_token + probe->ntokens <= head.ntokens);
}

static void hash_directory(search *self, ga_cached_blob *blob) {
    const ga_directory_entry *directory = ga_segment_at(&blob->header, self->start, NULL).directory;
    const uint32_t count = blob->header.tokens;
    const size_t bytes = 2 * sizeof *self->pairs * count;
    self->pairs = ga_new(bytes + 1);
    for (uint32_t t = 0; t < count; t++) {
        self->pairs[t] = ga_token_key(directory[t].token);
        self->pairs[count + t] = t;
    }
    ga_slabs_create(&blob->directory, self->device, count, true);
    const uint32_t *keys = ga_scratch_upload(&self->scratch, self->pairs, bytes);
    ga_slabs_apply(
        &blob->directory,
        &(ga_slab_batch){.keys = keys, .values = keys + count, .count = count, .action = GA_SLAB_INSERT},
        &self->scratch);
    ga_scratch_free(&self->scratch);
    free(self->pairs);
    self->pairs = NULL;
}

static uint64_t bytes_on_device(const ga_blob *blob) {
    return blob->bytes ? (uint64_t)blob->bytes + GA_PACKET_REACH : 0;
}

/* Of the blobs from `first` and before `end`. */
static uint64_t missing_bytes(const search *self, uint32_t first, uint32_t end) {
    uint64_t bytes = 0;
    for (uint32_t b = first; b < end; b++)
        bytes += self->blobs[b] ? 0 : bytes_on_device(&ga_search_blobs(self->request)[b]);
    return bytes;
}

static uint64_t recently(const search *self) {
    return self->started_at - GA_MIN(self->started_at, RECENT_NANOSECONDS);
}

/* The blobs that are still to come go first. */
static bool has_room_to_hash(const search *self, uint32_t number, uint32_t tokens) {
    const uint64_t bytes = tokens * HASHING_BYTES + missing_bytes(self, number + 1, self->request->nblobs);
    return self->whole && tokens > 0 && bytes <= self->device->cache_limit &&
           ga_cache_make_room(self->device, bytes + 8 * GA_SLAB_BYTES, recently(self));
}

/* One that is not to stay is never added to the cache. */
static void load_blob(search *self, uint32_t number, bool stays) {
    const uint64_t since = ga_now();
    const ga_blob *wanted = &ga_search_blobs(self->request)[number];
    const size_t bytes = bytes_on_device(wanted);
    GA_REQUIRE(wanted->bytes <= GA_MAX_IMAGE_BYTES);
    ga_cached_blob *blob = self->loading = ga_new(sizeof *blob);
    *blob = (ga_cached_blob){
        .device = self->device, .index = self->index, .blob = *wanted, .buffer.cached = stays};
    ga_buffer_allocate(self->device, &blob->buffer, bytes, false);
    ga_receive_blob(self->peer, blob, number, &self->start);
    if (has_room_to_hash(self, number, blob->header.tokens))
        hash_directory(self, blob);
    self->device->driver.wait();
    free(self->start);
    self->start = NULL;
    ga_lock_exclusive(&ga_cache_lock);
    self->blobs[number] = stays ? ga_blobs_add(blob, self->started_at) : blob;
    self->loading = NULL;
    ga_unlock();
    self->device->load_nanoseconds += ga_now() - since;
}

/* These take the blobs from `first` and before `end`. */

static void load_missing(search *self, uint32_t first, uint32_t end, bool stay) {
    for (uint32_t b = first; b < end; b++)
        if (missing_bytes(self, b, b + 1))
            load_blob(self, b, stay);
}

/* Needs the cache's lock. */
static void use_resident(search *self, uint32_t first, uint32_t end) {
    const ga_blob *wanted = ga_search_blobs(self->request);
    for (uint32_t b = first; b < end; b++)
        self->blobs[b] =
            wanted[b].bytes ? ga_blobs_use(self->device, &self->index, &wanted[b], self->started_at) : NULL;
}

static void let_go(search *self, uint32_t first, uint32_t end) {
    ga_lock_exclusive(&ga_cache_lock);
    for (ga_cached_blob **blob = self->blobs + first; blob < self->blobs + end; *blob++ = NULL) {
        if (*blob && (*blob)->buffer.cached)
            (*blob)->users--;
        else
            ga_blob_free(*blob);
    }
    ga_unlock();
}

static void let_go_of_tail(search *self) {
    if (!self->tail)
        return;
    ga_recent_give_back(self->tail->recent, &self->recent);
    ga_lock_exclusive(&ga_cache_lock);
    self->tail->users--;
    ga_unlock();
    self->tail = NULL;
}

static ga_search_work work_on(const search *self, uint32_t first, uint32_t end) {
    ga_search_request *request = self->request;
    return (ga_search_work){.peer = self->peer,
                            .device = self->device,
                            .blobs = self->blobs + first,
                            .probes = ga_search_probes(request),
                            .tokens = ga_search_tokens(request),
                            .nsegments = (end - first) / GA_BLOBS_PER_SEGMENT,
                            .nprobes = request->nprobes,
                            .ntokens = request->ntokens,
                            .k = request->k,
                            .metric = request->metric,
                            .recent = self->recent};
}

/*
 * A blob that is missing means that the index has changed, so those that it no longer has go. If it has grown
 * to need their room, so do its recent rows and then its hashed directories.
 */
static void drop_the_rest(search *self, uint64_t total) {
    const uint64_t limit = self->device->cache_limit;
    uint64_t hashed = 0;
    for (uint32_t b = 0; b < self->request->nblobs; b++)
        hashed += self->blobs[b] ? ga_slabs_bytes(&self->blobs[b]->directory) : 0;
    if (total + hashed + GA_RECENT_BYTES > limit)
        let_go_of_tail(self);
    if (total <= limit && total + hashed > limit)
        let_go(self, 0, self->request->nblobs);
    ga_lock_exclusive(&ga_cache_lock);
    ga_blobs_drop_unused(self->device, &self->index);
    ga_unlock();
}

static bool hold_whole_index(search *self) {
    const uint32_t count = self->request->nblobs;
    self->blobs = ga_new(count * sizeof *self->blobs);
    const uint64_t total = missing_bytes(self, 0, count);
    ga_lock_exclusive(&ga_cache_lock);
    use_resident(self, 0, count);
    self->tail = ga_blobs_use(self->device, &self->index, &(ga_blob){0}, self->started_at);
    const uint64_t missing = missing_bytes(self, 0, count);
    ga_unlock();
    if (missing) {
        drop_the_rest(self, total);
        if (total > self->device->cache_limit ||
            !ga_cache_make_room(self->device, missing_bytes(self, 0, count),
                                self->request->insists ? UINT64_MAX : recently(self)))
            return false;
    }
    self->whole = true;
    load_missing(self, 0, count, true);
    return true;
}

static void hold_recent_rows(search *self) {
    const ga_search_request *request = self->request;
    if (!self->tail) {
        self->loading = ga_new(sizeof *self->loading);
        *self->loading = (ga_cached_blob){.device = self->device, .index = self->index};
        self->loading->recent = ga_recent_create(self->device);
        ga_lock_exclusive(&ga_cache_lock);
        self->tail = ga_blobs_add(self->loading, self->started_at);
        self->loading = NULL;
        ga_unlock();
    }
    const char *words = self->peer->segment->memory + sizeof(ga_request) + ga_search_bytes(request);
    self->recent = ga_recent_use(self->tail->recent, (const uint64_t *)words, request->recent_words,
                                 request->recent_rows, recently(self));
}

/* Each probe's k-th key so far bounds what the later parts need to find. */
static void search_part(search *self, uint32_t first, uint32_t end) {
    const ga_search_work work = work_on(self, first, end);
    ga_launch_search(&work);
    let_go(self, first, end);
    for (uint32_t p = 0; p < work.nprobes; p++) {
        ga_probe *probe = &ga_search_probes(self->request)[p];
        uint64_t *best = self->best + (size_t)p * work.k;
        ga_merge_keys(best, ga_exchange_of(self->peer) + (size_t)p * work.k, work.k);
        probe->to = GA_MIN(probe->to, best[work.k - 1]);
    }
}

/*
 * A segment at a time. One stays resident if there is room without evicting anything recent, as the other
 * segments are, so the same ones stay from search to search. The rest pass through working memory.
 */
static void search_in_parts(search *self) {
    const uint32_t count = self->request->nblobs;
    const size_t bytes = (size_t)self->request->nprobes * self->request->k * sizeof(uint64_t);
    ga_device *device = self->device;
    uint64_t largest = 0;
    let_go(self, 0, count);
    let_go_of_tail(self);
    for (uint32_t b = 0; b < count; b += GA_BLOBS_PER_SEGMENT)
        largest = GA_MAX(largest, missing_bytes(self, b, b + GA_BLOBS_PER_SEGMENT));
    if (largest > device->limit)
        ga_fail(GA_NO_MEMORY, "a segment of the index is larger than gpuagg.memory_limit");
    self->best = memset(ga_new(bytes), 0xFF, bytes);
    for (uint32_t first = 0, end; first < count; first = end) {
        end = first + GA_BLOBS_PER_SEGMENT;
        ga_lock_exclusive(&ga_cache_lock);
        use_resident(self, first, end);
        ga_unlock();
        const uint64_t missing = missing_bytes(self, first, end);
        load_missing(self, first, end,
                     missing <= device->cache_limit && ga_cache_make_room(device, missing, recently(self)) &&
                         device->used + missing + largest <= device->limit / 8 * 7);
        search_part(self, first, end);
    }
    memcpy(ga_exchange_of(self->peer), self->best, bytes);
}

/* These return the last reply's value. */

static uint64_t list_keys(search *self) {
    if (!hold_whole_index(self))
        return GA_DECLINED;
    const ga_search_work work = work_on(self, 0, self->request->nblobs);
    return ga_list_keys(&work);
}

static uint64_t find_keys(search *self) {
    const ga_search_request *request = self->request;
    if (hold_whole_index(self)) {
        if (request->recent_rows > 0)
            hold_recent_rows(self);
        const ga_search_work work = work_on(self, 0, request->nblobs);
        if (work.nprobes > 0)
            ga_share_search(&work);
    } else if (request->nprobes >= (request->insists ? 1 : LEAST_PROBES_IN_PARTS)) {
        search_in_parts(self);
    } else {
        ga_fail(GA_NO_MEMORY, "the index does not fit in gpuagg.cache_size");
    }
    return self->recent.rows > 0;
}

static void run(void *argument) {
    search *self = argument;
    take_request(self);
    ga_peer_pin(self->peer, self->device);
    self->started_at = ga_now();
    const uint64_t value = ga_search_is_listing(self->request) ? list_keys(self) : find_keys(self);
    if (value != GA_DECLINED)
        self->device->searches += self->request->nprobes;
    ga_peer_send(self->peer, &(ga_message){.type = GA_MSG_WANTED, .number = GA_NO_BLOB, .value = value});
}

void ga_search_run(ga_peer *peer) {
    search self = {.peer = peer};
    ga_message failure;
    const bool succeeded = ga_try(run, &self, &failure);
    if (self.device && !succeeded) {
        self.device->driver.wait();
        self.device->failures++;
    }
    if (self.blobs)
        let_go(&self, 0, self.request->nblobs);
    let_go_of_tail(&self);
    ga_blob_free(self.loading);
    ga_scratch_free(&self.scratch);
    free(self.pairs);
    free(self.best);
    free(self.start);
    free(self.blobs);
    free(self.request);
    if (!succeeded)
        ga_fail(failure.number, "%s", failure.text);
}
