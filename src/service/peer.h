/* The service's end of a connection. */
#ifndef GA_PEER_H
#define GA_PEER_H

#include "service/memory.h"

typedef struct ga_shared_segment {
    struct ga_shared_segment *next;
    int descriptor;
    char *memory;
    const ga_device *pinned_by;
} ga_shared_segment;

typedef struct {
    int socket;
    ga_shared_segment *segment;
    ga_message *put_off; /* messages that came while another was awaited, from `next` to `count` */
    size_t next, count, capacity;
    bool done_writing; /* the backend has let go of the segment, so another may have it */
} ga_peer;

/* Set at start. The service may be run under a tool, so this need not be its parent. */
extern uint64_t ga_supervisor_pid;

/* Checks who is calling and which protocol it speaks, and gives it a segment. */
void ga_peer_greet(ga_peer *peer);

/* Returns false if the backend has closed the connection. */
bool ga_peer_receive(ga_peer *peer, ga_message *message);

/* Waits for a message of this type. Others are left for ga_peer_receive, and a failure is raised. */
void ga_peer_await(ga_peer *peer, ga_message_type type);

static inline bool ga_peer_has_put_off(const ga_peer *peer) {
    return peer->next < peer->count;
}

/* Puts off what it has sent, up to a message of this type. Returns whether that is the last. Never waits. */
bool ga_peer_last_said(ga_peer *peer, ga_message_type type);

/* Returns once there is a message, or after a moment. For when one is likely to come at once. */
void ga_peer_expect(const ga_peer *peer);

/* Returns once there is a message. If none comes for GA_IDLE_MS, it frees the segment's pages and returns
 * false. */
bool ga_peer_rest(ga_peer *peer);

/* A backend that has gone is noticed at the next receive. */
void ga_peer_send(const ga_peer *peer, const ga_message *message);

void ga_peer_pin(const ga_peer *peer, const ga_device *device);

static inline ga_batch *ga_peer_slot(const ga_peer *peer, uint32_t slot) {
    GA_REQUIRE(slot < GA_SLOTS);
    return (ga_batch *)(peer->segment->memory + slot * GA_SLOT_BYTES);
}

static inline ga_batch *ga_peer_mailbox(const ga_peer *peer) {
    return (ga_batch *)(peer->segment->memory + GA_MAILBOX_OFFSET);
}

/* Frees the peer too. */
void ga_peer_close(ga_peer *peer);

#endif
