#include "service/job.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "service/ingest.h"
#include "service/join.h"
#include "service/map.h"
#include "service/request.h"
#include "service/results.h"

/* The leader and PostgreSQL's limit on parallel workers. */
#define MAX_PEERS 1025

/* How many batches go to the device together, at most. */
#define ROUND_BATCHES 64

typedef struct {
    ga_request *request; /* NULL for the first, which the job's own describes */
    ga_residency residency;
    ga_loader loader;
} source;

typedef struct job {
    LIST_ENTRY(job) link;
    uint64_t id;
    int wake_up; /* signalled when a worker joins */
    size_t npeers;
    ga_peer *peers[MAX_PEERS];  /* the leader first; NULL once a worker has left */
    source *reading[MAX_PEERS]; /* where each one's last batch came from */

    ga_request *request;
    ga_query query;
    source **sources;
    size_t nsources, source_capacity;
    ga_rows incoming;
    ga_results results;

    size_t nbatches;
    source *batches_from;
    ga_batch *batches[ROUND_BATCHES];
    ga_peer *senders[ROUND_BATCHES];
    bool finishing;
    uint64_t rows_sent;
} job;

/* Guards the list, and each job's npeers. */
static pthread_rwlock_t jobs_lock = PTHREAD_RWLOCK_INITIALIZER;
static LIST_HEAD(, job) jobs = LIST_HEAD_INITIALIZER(jobs);
static uint64_t last_id;

void ga_job_join(ga_peer *worker, uint64_t id) {
    const ga_device *device = NULL;
    for (int pass = 0; pass < 2; pass++) {
        /* Pinning is slow, so it is done between two looks and not under the lock. */
        if (device)
            ga_peer_pin(worker, device);
        job *found;
        ga_lock_exclusive(&jobs_lock);
        LIST_FOREACH (found, &jobs, link)
            if (found->id == id)
                break;
        if (!found || found->npeers == MAX_PEERS)
            ga_fail(GA_CANNOT_RUN, "the query is no longer running in the service");
        device = found->query.device;
        if (pass == 1) {
            ga_peer_send(worker, &(ga_message){.type = GA_MSG_READY, .number = device->id, .value = id});
            found->peers[found->npeers++] = worker;
            eventfd_write(found->wake_up, 1);
        }
        ga_unlock();
    }
}

static void process_batches(job *self) {
    if (self->nbatches == 0)
        return;
    source *from = self->batches_from;
    ga_ingest(&from->loader, &self->incoming, self->batches, self->nbatches);

    /* A backend is sure to hear a question only while it waits for its slot. */
    const bool holds_slots = self->query.device->driver.host_memory || ga_query_asks(&self->query);
    self->query.listener = self->senders[0];
    if (holds_slots)
        ga_group_ingested(&from->residency, &self->incoming);
    for (size_t b = 0; b < self->nbatches; b++) {
        size_t slot = (size_t)((char *)self->batches[b] - self->senders[b]->segment->memory) / GA_SLOT_BYTES;
        ga_peer_send(self->senders[b], &(ga_message){.type = GA_MSG_FREE, .number = (uint32_t)slot});
    }
    self->nbatches = 0;
    if (!holds_slots)
        ga_group_ingested(&from->residency, &self->incoming);
}

static void receive(ga_peer *peer, ga_message *message) {
    if (!ga_peer_receive(peer, message))
        ga_fail(GA_CANNOT_RUN, "the query was cancelled");
}

static source *source_of(const job *self, const ga_message *message) {
    GA_REQUIRE(message->value < self->nsources);
    return self->sources[message->value];
}

static void queue_batch(job *self, size_t index, const ga_message *message) {
    source *from = source_of(self, message);
    if (self->batches_from != from)
        process_batches(self);

    /* A backend never goes back to a partition, and there may be thousands. */
    if (self->reading[index] && self->reading[index] != from)
        ga_residency_trim(&self->reading[index]->residency);
    self->batches_from = self->reading[index] = from;
    self->batches[self->nbatches] = ga_peer_slot(self->peers[index], message->number);
    self->senders[self->nbatches++] = self->peers[index];
    if (self->nbatches == ROUND_BATCHES)
        process_batches(self);
}

static void feed_resident(job *self, ga_peer *listener) {
    bool any = false;
    self->query.listener = listener;
    for (size_t s = 0; s < self->nsources; s++)
        any |= ga_residency_feed(&self->sources[s]->residency);
    ga_query_flush(&self->query);
    for (size_t s = 0; s < self->nsources && any; s++)
        ga_residency_release(&self->sources[s]->residency);
}

/* Besides the query's own: those that wait for a slot of this round, and those that have offered to help. */
static size_t find_listeners(void *argument, ga_peer **listeners, size_t most) {
    const job *self = argument;
    size_t count = 0;
    ga_lock_shared(&jobs_lock);
    const size_t npeers = self->npeers;
    ga_unlock();
    listeners[count++] = self->query.listener;
    for (size_t p = 0; p < npeers && count < most; p++) {
        ga_peer *peer = self->peers[p];
        bool waits = false;
        for (size_t b = 0; b < self->nbatches; b++)
            waits |= self->senders[b] == peer;
        if (peer && peer != listeners[0] && (waits || ga_peer_last_said(peer, GA_MSG_HELP)))
            listeners[count++] = peer;
    }
    return count;
}

static void handle_message(job *self, size_t index) {
    ga_peer *peer = self->peers[index];
    ga_message message;
    receive(peer, &message);
    switch (message.type) {
    case GA_MSG_BATCH:
        queue_batch(self, index, &message);
        break;
    case GA_MSG_CHECKED:
        ga_residency_checked(&source_of(self, &message)->residency, message.number, &message.blocks);
        break;
    case GA_MSG_RELOAD:
        ga_residency_reload(&source_of(self, &message)->residency, message.number);
        break;
    case GA_MSG_FAILED:
        ga_fail(message.number, "%.*s", (int)sizeof message.text, message.text);
    case GA_MSG_HELP:
        process_batches(self);
        feed_resident(self, peer);
        ga_peer_send(peer, &(ga_message){.type = GA_MSG_DONE});
        break;
    case GA_MSG_LEAVE:
        GA_REQUIRE(index > 0);
        process_batches(self);
        ga_peer_send(peer, &(ga_message){.type = GA_MSG_DONE});
        peer->done_writing = true;
        ga_peer_close(peer);
        self->peers[index] = NULL;
        break;
    default:
        GA_REQUIRE(index == 0 && message.type == GA_MSG_FINISH);
        self->finishing = true;
        self->rows_sent = message.value;
    }
}

static void handle_put_off(job *self, size_t npeers) {
    for (bool any = true; any;) {
        any = false;
        for (size_t p = 0; p < npeers; p++) {
            while (self->peers[p] && ga_peer_has_put_off(self->peers[p])) {
                handle_message(self, p);
                any = true;
            }
        }
    }
}

/* It grows with each. */
static uint64_t rounds_so_far(const job *self) {
    return self->query.summary.batches + self->query.summary.resident_rows;
}

/* Takes every batch that is waiting before it runs the device, so a slow round makes the next one larger. */
static void take_batches(job *self) {
    struct pollfd sockets[MAX_PEERS + 1];
    while (!self->finishing) {
        ga_lock_shared(&jobs_lock);
        size_t npeers = self->npeers;
        ga_unlock();
        handle_put_off(self, npeers);
        for (size_t p = 0; p < npeers; p++)
            sockets[p] =
                (struct pollfd){.fd = self->peers[p] ? self->peers[p]->socket : -1, .events = POLLIN};
        sockets[npeers] = (struct pollfd){.fd = self->wake_up, .events = POLLIN};
        if (poll(sockets, npeers + 1, self->nbatches ? 0 : -1) <= 0) {
            process_batches(self);
            continue;
        }
        eventfd_t joined;
        if (sockets[npeers].revents)
            eventfd_read(self->wake_up, &joined);

        /* A round may read what its backends have sent meanwhile, so after one the poll is out of date. */
        const uint64_t done = rounds_so_far(self);

        /* The leader may have said what is to become of a range before a worker sent its rows. */
        npeers = sockets[0].revents ? 1 : npeers;
        for (size_t p = 0; p < npeers && done == rounds_so_far(self); p++)
            if (self->peers[p] && sockets[p].revents)
                handle_message(self, p);
    }
    process_batches(self);
    GA_REQUIRE(self->rows_sent == self->query.summary.streamed_rows);
    for (size_t s = 0; s < self->nsources; s++) {
        const ga_residency *residency = &self->sources[s]->residency;
        for (uint32_t r = 0; r < residency->request->nranges; r++)
            GA_REQUIRE(residency->ranges[r].action != GA_RANGE_CHECK);
    }
}

static void return_results(job *self) {
    ga_peer *leader = self->peers[0];
    ga_results *results = &self->results;
    ga_query *query = &self->query;
    if (query->plan->keeps_rows) {
        uint64_t start = ga_now();
        ga_index_rows(query);
        ga_query_rest(query);
        ga_query_charge(query, GA_STAGE_GROUP, &start);
    } else if (!self->request->load_only) {
        ga_results_prepare(results, query);
    }
    query->device->queries += !query->plan->keeps_rows;
    query->device->streamed_rows += query->summary.streamed_rows;
    query->device->resident_rows += query->summary.resident_rows;
    query->device->loaded_rows += query->summary.loaded_rows;
    ga_peer_send(leader, &(ga_message){.type = GA_MSG_SUMMARY,
                                       .number = query->groups.strategy,
                                       .value = query->groups.layout.probing,
                                       .summary = query->summary});

    /* The backend frees slots in the order that it got them. */
    for (uint64_t sent = 0; results->writer.sent < results->writer.count; sent++) {
        ga_message message;
        if (sent >= GA_SLOTS && !ga_peer_receive(leader, &message))
            return;
        GA_REQUIRE(sent < GA_SLOTS || message.type == GA_MSG_FREE);
        ga_write_batch(&results->writer, ga_peer_slot(leader, sent % GA_SLOTS));
        ga_peer_send(leader, &(ga_message){.type = GA_MSG_BATCH, .number = sent % GA_SLOTS});
    }
}

/* The segment holds the source's request, and is left with what the backend is to do about its ranges. */
static void open_source(job *self) {
    char *segment = self->peers[0]->segment->memory;
    GA_RESERVE(self->sources, self->source_capacity, self->nsources + 1);
    source *opened = self->sources[self->nsources] = ga_new(sizeof *opened);
    ga_request *request = self->nsources++ ? opened->request = ga_request_copy(segment) : self->request;
    opened->loader.residency = &opened->residency;
    ga_residency_open(&opened->residency, &self->query, request,
                      (ga_range *)(segment + ((char *)ga_request_ranges(request) - (char *)request)));
    ga_query_add_source(&self->query, &opened->residency.source);
}

static void begin(job *self) {
    ga_peer *leader = self->peers[0];
    uint64_t start = ga_now();
    ga_request *request = self->request = ga_request_copy(leader->segment->memory);
    ga_device *device = ga_device_for(request);
    const ga_plan *earlier[GA_MAX_JOBS] = {0};
    for (int j = 0; j < GA_MAX_JOBS && self->query.jobs[j]; j++) {
        GA_REQUIRE(self->query.jobs[j]->device == device);
        earlier[j] = self->query.jobs[j]->plan;
    }
    ga_request_check(request, earlier);
    self->wake_up = eventfd(0, EFD_CLOEXEC);
    if (self->wake_up < 0)
        ga_fail(GA_CANNOT_RUN, "the service could not create an event descriptor: %m");
    self->incoming.scratch.device = device;
    ga_peer_pin(leader, device);
    ga_query_begin(&self->query, request, device, leader->socket);
    self->query.find_listeners = find_listeners;
    self->query.job = self;
    open_source(self);

    ga_lock_exclusive(&jobs_lock);
    /* Ids start from the clock, so that a worker cannot join a stranger's job in a restarted service. */
    self->id = last_id = GA_MAX(last_id + 1, ga_now());
    LIST_INSERT_HEAD(&jobs, self, link);
    ga_unlock();
    ga_peer_send(leader, &(ga_message){.type = GA_MSG_READY,
                                       .number = device->id,
                                       .value = self->id,
                                       .summary.mapped_values = (uint64_t)ga_unknown_maps(&self->query)});
    while (self->nsources < request->nsources) {
        ga_peer_await(leader, GA_MSG_SOURCE);
        open_source(self);
        ga_peer_send(leader, &(ga_message){.type = GA_MSG_DONE});
    }
    ga_query_charge(&self->query, GA_STAGE_PREPARE, &start);
}

static void run(job *self) {
    begin(self);

    /* A backend hears questions about resident rows only once it offers to help, or waits for the summary. */
    if (!ga_query_asks(&self->query))
        feed_resident(self, self->peers[0]);
    take_batches(self);
    ga_rows_free(&self->incoming);
    for (size_t s = 0; s < self->nsources; s++)
        ga_loader_free(&self->sources[s]->loader);
    feed_resident(self, self->peers[0]);
    self->query.finished = true;
    return_results(self);
}

/* Tells workers that are still there, and lets go of them. */
static void close_job(job *self, const ga_message *failure) {
    if (self->id) {
        ga_lock_exclusive(&jobs_lock);
        LIST_REMOVE(self, link);
        ga_unlock();
    }
    for (size_t p = 1; p < self->npeers; p++) {
        if (self->peers[p]) {
            ga_peer_send(self->peers[p], failure);
            ga_peer_close(self->peers[p]);
        }
    }
    if (self->wake_up >= 0)
        close(self->wake_up);
}

static void free_job(job *self) {
    ga_results_free(&self->results);
    ga_rows_free(&self->incoming);
    ga_query_free(&self->query);
    for (size_t s = 0; s < self->nsources; s++) {
        ga_loader_free(&self->sources[s]->loader);
        ga_residency_close(&self->sources[s]->residency);
        free(self->sources[s]->request);
        free(self->sources[s]);
    }
    free(self->sources);
    free(self->request);
    free(self);
}

typedef struct {
    ga_peer *leader;
    int count;
    job *jobs[GA_MAX_JOBS];
} chain;

static void run_chain(void *argument) {
    chain *self = argument;
    for (;; ga_peer_await(self->leader, GA_MSG_START)) {
        GA_REQUIRE(self->count < GA_MAX_JOBS);
        job *next = ga_new(sizeof *next);
        for (int j = 0; j < self->count; j++)
            next->query.jobs[j] = &self->jobs[j]->query;
        next->wake_up = -1;
        next->peers[next->npeers++] = self->leader;
        self->jobs[self->count++] = next;
        run(next);
        if (!next->query.plan->keeps_rows)
            return;
    }
}

bool ga_job_run(ga_peer *leader) {
    chain self = {.leader = leader};
    ga_message failure = {.type = GA_MSG_FAILED, .number = GA_CANNOT_RUN, .text = "the query has ended"};
    const bool succeeded = ga_try(run_chain, &self, &failure);
    ga_device *device = self.count ? self.jobs[0]->query.device : NULL;
    if (device) {
        device->driver.wait();
        device->failures += !succeeded;
    }
    while (self.count--) {
        close_job(self.jobs[self.count], &failure);
        free_job(self.jobs[self.count]);
    }
    if (!succeeded)
        ga_peer_send(leader, &failure);
    return succeeded;
}
