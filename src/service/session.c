#include "service/session.h"

#include "service/cache.h"
#include "service/job.h"
#include "service/search.h"
#include "service/watch.h"

typedef struct {
    ga_peer *peer; /* NULL once a job has taken it over */
} session;

static void answer_question(const ga_peer *peer, uint32_t type) {
    void *segment = peer->segment->memory;
    const ga_request request = *(const ga_request *)segment;
    ga_message reply = {.type = GA_MSG_DONE};
    GA_REQUIRE(request.plan.ncolumns <= GA_MAX_COLUMNS);
    if (type == GA_MSG_STATUS) {
        ga_report_status(&request, segment);
    } else if (type == GA_MSG_LIST) {
        reply.value =
            ga_cache_list(request.table.database, segment, GA_SEGMENT_BYTES / sizeof(ga_resident_report));
    } else if (type == GA_MSG_PROBE) {
        const ga_device *device = ga_device_for(&request);
        reply.number = device->id;
        reply.value = ga_cache_probe(device, &request);
    } else {
        GA_REQUIRE(type == GA_MSG_EVICT);
        reply.value = ga_cache_evict(&request.table);
    }
    ga_peer_send(peer, &reply);
}

static void converse(void *argument) {
    session *self = argument;
    ga_message message;
    ga_peer_greet(self->peer);
    bool planning = false;
    while (ga_peer_receive(self->peer, &message)) {
        const bool starts = message.type == GA_MSG_START || message.type == GA_MSG_SEARCH;
        ga_arm_fault(starts ? ((const ga_request *)self->peer->segment->memory)->fault : (ga_fault){0});
        switch (message.type) {
        case GA_MSG_JOIN:
            ga_job_join(self->peer, message.value);
            self->peer = NULL;
            return;
        case GA_MSG_START:
            if (!ga_job_run(self->peer))
                return;
            planning = false;
            break;
        case GA_MSG_SEARCH:
            ga_search_run(self->peer);
            planning = false;
            break;
        case GA_MSG_IDLE:
            if (planning)
                ga_peer_expect(self->peer);
            if (!ga_peer_rest(self->peer))
                return;
            break;
        case GA_MSG_WAKE:
            ga_peer_expect(self->peer);
            break;
        case GA_MSG_FREE: /* A job ends once it has sent its last batch, before the backend has freed them
                             all. */
            break;
        default:
            answer_question(self->peer, message.type);
            planning = message.type == GA_MSG_PROBE;
        }
    }
}

void *ga_serve(void *peer) {
    session self = {peer};
    ga_message failure;
    if (!ga_try(converse, &self, &failure))
        ga_peer_send(self.peer, &failure);
    if (self.peer)
        ga_peer_close(self.peer);
    return NULL;
}
