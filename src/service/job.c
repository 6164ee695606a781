#include "service/job.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "service/ingest.h"
#include "service/request.h"
#include "service/results.h"

/* The leader and PostgreSQL's limit on parallel workers. */
#define MAX_PEERS 1025

/* How many batches go to the device together, at most. */
#define ROUND_BATCHES 64

typedef struct job {
    LIST_ENTRY(job) link;
    uint64_t id;
    int wake_up; /* signalled when a worker joins */
    size_t npeers;
    ga_peer *peers[MAX_PEERS]; /* the leader first; NULL once a worker has left */

    ga_request *request;
    ga_query query;
    ga_residency residency;
    ga_loader loader;
    ga_rows incoming;
    ga_results results;

    size_t nbatches;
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
    ga_ingest(&self->query, &self->loader, &self->incoming, self->batches, self->nbatches);
    const bool reads_slots = self->query.device->driver.host_memory;
    if (reads_slots)
        ga_group_ingested(&self->query, &self->incoming);
    for (size_t b = 0; b < self->nbatches; b++) {
        size_t slot = (size_t)((char *)self->batches[b] - self->senders[b]->segment->memory) / GA_SLOT_BYTES;
        ga_peer_send(self->senders[b], &(ga_message){.type = GA_MSG_FREE, .number = (uint32_t)slot});
    }
    self->nbatches = 0;
    if (!reads_slots)
        ga_group_ingested(&self->query, &self->incoming);
}

static void receive(ga_peer *peer, ga_message *message) {
    if (!ga_peer_receive(peer, message))
        ga_fail(GA_CANNOT_RUN, "the query was cancelled");
}

static void handle_message(job *self, size_t index) {
    ga_peer *peer = self->peers[index];
    ga_message message;
    receive(peer, &message);
    switch (message.type) {
    case GA_MSG_BATCH:
        self->batches[self->nbatches] = ga_peer_slot(peer, message.number);
        self->senders[self->nbatches++] = peer;
        if (self->nbatches == ROUND_BATCHES)
            process_batches(self);
        break;
    case GA_MSG_CHECKED:
        ga_residency_checked(&self->residency, message.number, &message.blocks);
        break;
    case GA_MSG_RELOAD:
        ga_residency_reload(&self->residency, message.number);
        break;
    case GA_MSG_FAILED:
        ga_fail(message.number, "%.*s", (int)sizeof message.text, message.text);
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

/* Takes every batch that is waiting before it runs the device, so a slow round makes the next one larger. */
static void take_batches(job *self) {
    struct pollfd sockets[MAX_PEERS + 1];
    while (!self->finishing) {
        ga_lock_shared(&jobs_lock);
        size_t npeers = self->npeers;
        ga_unlock();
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
        for (size_t p = 0; p < npeers; p++)
            if (self->peers[p] && sockets[p].revents)
                handle_message(self, p);
    }
    process_batches(self);
    GA_REQUIRE(self->rows_sent == self->query.summary.streamed_rows);
    for (uint32_t r = 0; r < self->request->nranges; r++)
        GA_REQUIRE(self->residency.ranges[r].action != GA_RANGE_CHECK);
}

static void return_results(job *self) {
    ga_peer *leader = self->peers[0];
    ga_results *results = &self->results;
    ga_query *query = &self->query;
    if (!self->request->load_only)
        ga_results_prepare(results, query);
    query->device->queries++;
    query->device->streamed_rows += query->summary.streamed_rows;
    query->device->resident_rows += query->summary.resident_rows;
    query->device->loaded_rows += query->summary.loaded_rows;
    ga_peer_send(
        leader,
        &(ga_message){.type = GA_MSG_SUMMARY, .number = query->groups.strategy, .summary = query->summary});

    /* The backend frees slots in the order that it got them. */
    for (uint64_t sent = 0; results->sent < results->count; sent++) {
        ga_message message;
        if (sent >= GA_SLOTS && !ga_peer_receive(leader, &message))
            return;
        GA_REQUIRE(sent < GA_SLOTS || message.type == GA_MSG_FREE);
        ga_results_write(results, ga_peer_slot(leader, sent % GA_SLOTS));
        ga_peer_send(leader, &(ga_message){.type = GA_MSG_BATCH, .number = sent % GA_SLOTS});
    }
}

static void run(void *argument) {
    job *self = argument;
    ga_peer *leader = self->peers[0];
    uint64_t start = ga_now();
    ga_request *request = self->request = ga_request_copy(leader->segment->memory);
    ga_request_check(request);
    ga_device *device = ga_device_for(request);
    self->wake_up = eventfd(0, EFD_CLOEXEC);
    if (self->wake_up < 0)
        ga_fail(GA_CANNOT_RUN, "the service could not create an event descriptor: %m");
    self->incoming.scratch.device = device;
    ga_peer_pin(leader, device);
    ga_query_begin(&self->query, request, device, leader->socket);
    size_t ranges_offset = (size_t)((char *)ga_request_ranges(request) - (char *)request);
    ga_residency_open(&self->residency, &self->query, (ga_range *)(leader->segment->memory + ranges_offset));

    ga_lock_exclusive(&jobs_lock);
    /* Ids start from the clock, so that a worker cannot join a stranger's job in a restarted service. */
    self->id = last_id = GA_MAX(last_id + 1, ga_now());
    LIST_INSERT_HEAD(&jobs, self, link);
    ga_unlock();
    ga_peer_send(leader, &(ga_message){.type = GA_MSG_READY, .number = device->id, .value = self->id});
    ga_query_charge(&self->query, GA_STAGE_PREPARE, &start);

    ga_residency_feed(&self->residency);
    take_batches(self);
    ga_rows_free(&self->incoming);
    ga_loader_free(&self->loader);
    ga_residency_feed(&self->residency);
    self->query.finished = true;
    return_results(self);
}

bool ga_job_run(ga_peer *leader) {
    job *self = ga_new(sizeof *self);
    self->wake_up = -1;
    self->loader.residency = &self->residency;
    self->peers[self->npeers++] = leader;
    ga_message failure = {.type = GA_MSG_FAILED, .number = GA_CANNOT_RUN, .text = "the query has ended"};
    bool succeeded = ga_try(run, self, &failure);

    if (self->id) {
        ga_lock_exclusive(&jobs_lock);
        LIST_REMOVE(self, link);
        ga_unlock();
    }
    if (self->query.device) {
        self->query.device->driver.wait();
        self->query.device->failures += !succeeded;
    }
    ga_results_free(&self->results);
    ga_rows_free(&self->incoming);
    ga_loader_free(&self->loader);
    ga_query_free(&self->query);
    ga_residency_close(&self->residency);
    for (size_t p = succeeded; p < self->npeers; p++) {
        if (self->peers[p])
            ga_peer_send(self->peers[p], &failure);
        if (self->peers[p] && p > 0)
            ga_peer_close(self->peers[p]);
    }
    if (self->wake_up >= 0)
        close(self->wake_up);
    free(self->request);
    free(self);
    return succeeded;
}
