#include "service/peer.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

/* Making and pinning a segment takes longer than starting a parallel worker, so a few are kept. */
#define MAX_IDLE_SEGMENTS 32

uint64_t ga_supervisor_pid;

static pthread_mutex_t pool_lock = PTHREAD_MUTEX_INITIALIZER;
static ga_shared_segment *idle_segments;
static long nidle;

static void destroy_segment(ga_shared_segment *segment) {
    if (segment->pinned_by)
        segment->pinned_by->driver.unpin(segment->memory);
    if (segment->memory)
        munmap(segment->memory, GA_SEGMENT_BYTES);
    if (segment->descriptor >= 0)
        close(segment->descriptor);
    free(segment);
}

/* The pages exist and the size is sealed, because a SIGBUS in a backend would restart the cluster. */
static void create_segment(ga_peer *peer) {
    ga_shared_segment *segment = peer->segment = ga_new(sizeof *segment);
    int descriptor = segment->descriptor = memfd_create("gpuagg", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    void *memory = MAP_FAILED;
    if (descriptor >= 0 && TEMP_FAILURE_RETRY(fallocate(descriptor, 0, 0, GA_SEGMENT_BYTES)) == 0 &&
        fcntl(descriptor, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
        memory = mmap(NULL, GA_SEGMENT_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (memory == MAP_FAILED)
        ga_fail(GA_CANNOT_RUN, "the service could not create shared memory: %m");
    segment->memory = memory;
}

static void send_hello(const ga_peer *peer) {
    ga_message hello = {.type = GA_MSG_HELLO, .number = GA_PROTOCOL, .value = ga_supervisor_pid};
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(int))];
    } control = {
        .header = {.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), &peer->segment->descriptor, sizeof(int));
    struct iovec body = {&hello, sizeof hello};
    struct msghdr packet = {
        .msg_iov = &body, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
    sendmsg(peer->socket, &packet, MSG_NOSIGNAL);
}

void ga_peer_greet(ga_peer *peer) {
    struct ucred caller;
    socklen_t size = sizeof caller;
    if (getsockopt(peer->socket, SOL_SOCKET, SO_PEERCRED, &caller, &size) != 0 || caller.uid != geteuid())
        ga_fail(GA_CANNOT_RUN, "the service only serves the cluster's own account");
    if (poll(&(struct pollfd){.fd = GA_LIFELINE_FD, .events = POLLIN}, 1, 0) != 0)
        _exit(0);
    ga_message hello;
    if (!ga_peer_receive(peer, &hello) || hello.type != GA_MSG_HELLO || hello.number != GA_PROTOCOL)
        ga_fail(GA_CANNOT_RUN, "the service is of another version than the library; restart the server");

    pthread_mutex_lock(&pool_lock);
    peer->segment = idle_segments;
    if (peer->segment) {
        idle_segments = peer->segment->next;
        nidle--;
    }
    pthread_mutex_unlock(&pool_lock);
    if (!peer->segment)
        create_segment(peer);
    send_hello(peer);
}

static bool read_message(ga_peer *peer, ga_message *message) {
    ssize_t size = TEMP_FAILURE_RETRY(recv(peer->socket, message, sizeof *message, 0));
    if (size <= 0) {
        peer->done_writing = true;
        return false;
    }
    GA_REQUIRE(size == sizeof *message);
    return true;
}

bool ga_peer_receive(ga_peer *peer, ga_message *message) {
    if (!ga_peer_has_put_off(peer))
        return read_message(peer, message);
    *message = peer->put_off[peer->next++];
    if (peer->next == peer->count)
        peer->next = peer->count = 0;
    return true;
}

/* Returns true, and does not put it off, if the next message is of this type. */
static bool read_or_put_off(ga_peer *peer, int type) {
    ga_message message;
    if (!read_message(peer, &message))
        ga_fail(GA_CANNOT_RUN, "the query was cancelled");
    if ((int)message.type == type)
        return true;
    if (message.type == GA_MSG_FAILED)
        ga_fail(message.number, "%.*s", (int)sizeof message.text, message.text);
    GA_RESERVE(peer->put_off, peer->capacity, peer->count + 1);
    peer->put_off[peer->count++] = message;
    return false;
}

void ga_peer_await(ga_peer *peer, ga_message_type type) {
    do
        ga_peer_expect(peer);
    while (!read_or_put_off(peer, (int)type));
}

bool ga_peer_last_said(ga_peer *peer, ga_message_type type) {
    while (!ga_peer_has_put_off(peer) || peer->put_off[peer->count - 1].type != type) {
        if (poll(&(struct pollfd){.fd = peer->socket, .events = POLLIN}, 1, 0) <= 0)
            return false;
        read_or_put_off(peer, -1);
    }
    return true;
}

void ga_peer_expect(const ga_peer *peer) {
    uint64_t until = ga_now() + GA_SPIN_MICROSECONDS * UINT64_C(1000);
    while (poll(&(struct pollfd){.fd = peer->socket, .events = POLLIN}, 1, 0) == 0 && ga_now() < until)
        sched_yield();
}

/* The backend's mapping would keep the pages for as long as its session sits idle. */
bool ga_peer_rest(ga_peer *peer) {
    ga_shared_segment *segment = peer->segment;
    if (poll(&(struct pollfd){.fd = peer->socket, .events = POLLIN}, 1, GA_IDLE_MS) != 0)
        return true;
    if (segment->pinned_by)
        segment->pinned_by->driver.unpin(segment->memory);
    segment->pinned_by = NULL;
    fallocate(segment->descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, GA_SEGMENT_BYTES);
    return false;
}

void ga_peer_send(const ga_peer *peer, const ga_message *message) {
    TEMP_FAILURE_RETRY(send(peer->socket, message, sizeof *message, MSG_NOSIGNAL));
}

void ga_peer_pin(const ga_peer *peer, const ga_device *device) {
    if (!peer->segment->pinned_by && device->driver.pin(peer->segment->memory, GA_SEGMENT_BYTES))
        peer->segment->pinned_by = device;
}

void ga_peer_close(ga_peer *peer) {
    ga_shared_segment *segment = peer->segment;

    /* Closing with messages unread would reset the connection, and lose the last one sent. */
    ga_message unread;
    shutdown(peer->socket, SHUT_RD);
    while (recv(peer->socket, &unread, sizeof unread, MSG_DONTWAIT) > 0) {
    }
    close(peer->socket);

    pthread_mutex_lock(&pool_lock);
    if (segment && peer->done_writing &&
        nidle < GA_MIN(2 * sysconf(_SC_NPROCESSORS_ONLN), MAX_IDLE_SEGMENTS)) {
        segment->next = idle_segments;
        idle_segments = segment;
        segment = NULL;
        nidle++;
    }
    pthread_mutex_unlock(&pool_lock);
    if (segment)
        destroy_segment(segment);
    free(peer->put_off);
    free(peer);
}
