/*
 * A libFuzzer target that plays a backend to the service's own code. An input is a series of steps, and
 * __main__.py records the first inputs from real queries. The service may refuse anything, but must stay
 * within its memory and give all of it back.
 */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "input.h"
#include "service/cache.h"
#include "service/session.h"
#include "service/watch.h"

/* A mutated input may wait for a reply that is not owed. */
#define PATIENCE_MS 5

typedef enum {
    WRITE,   /* a 3-byte offset into the segment, then bytes */
    SEND,    /* the first bytes of a message */
    RECEIVE, /* nothing */
    STEPS
} step;

/* A length, and then that many bytes. */
static void take_bytes(input *in, void *to) {
    const uint32_t count = take(in, 1);
    for (uint32_t i = 0; i < count; i++)
        ((uint8_t *)to)[i] = (uint8_t)take(in, 1);
}

static bool receive(int socket) {
    ga_message message;
    return poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, PATIENCE_MS) > 0 &&
           recv(socket, &message, sizeof message, 0) > 0;
}

static void play(input *in, int socket, char *segment) {
    while (in->size > 0) {
        const step next = take(in, 1) % STEPS;
        ga_message message = {0};
        if (next == WRITE) {
            take_bytes(in, segment + take(in, 3) % (GA_SEGMENT_BYTES - UINT8_MAX));
        } else if (next == SEND) {
            take_bytes(in, &message);
            send(socket, &message, sizeof message, MSG_NOSIGNAL | MSG_DONTWAIT);
        } else if (!receive(socket)) {
            return;
        }
    }
}

/* Returns the segment, all zero. */
static char *greet(int socket) {
    ga_message hello = {.type = GA_MSG_HELLO, .number = GA_PROTOCOL};
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
    struct msghdr packet = {.msg_iov = &(struct iovec){&hello, sizeof hello},
                            .msg_iovlen = 1,
                            .msg_control = control,
                            .msg_controllen = sizeof control};
    int descriptor;
    require(send(socket, &hello, sizeof hello, 0) > 0 && TEMP_FAILURE_RETRY(recvmsg(socket, &packet, 0)) > 0);
    memcpy(&descriptor, CMSG_DATA((struct cmsghdr *)control), sizeof descriptor);
    require(fallocate(descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, GA_SEGMENT_BYTES) == 0);
    char *segment = mmap(NULL, GA_SEGMENT_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    require(segment != MAP_FAILED);
    close(descriptor);
    return segment;
}

static void require_no_leak(void) {
    static const ga_request emptying = {.device = GA_DEVICE_CPU, .memory_limit = 0, .cache_limit = 0};
    ga_device *device = ga_device_for(&emptying);
    while (ga_cache_evict_oldest(device, UINT64_MAX)) {
    }
    require(device->used == 0);
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker and the sanitizer choose these names. */
void __real_ga_arm_fault(ga_fault fault);
void __wrap_ga_arm_fault(ga_fault fault);
const char *__asan_default_options(void);

/* The other faults end the process on purpose. */
void __wrap_ga_arm_fault(ga_fault fault) {
    __real_ga_arm_fault(fault.kind == GA_FAULT_NO_MEMORY ? fault : (ga_fault){0});
}

const char *__asan_default_options(void) {
    return "allocator_may_return_null=1:max_allocation_size_mb=64";
}
/* NOLINTEND(bugprone-reserved-identifier) */

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static int lifeline[2];
    if (!lifeline[1])
        require(pipe(lifeline) == 0 && dup2(lifeline[0], GA_LIFELINE_FD) >= 0);

    int sockets[2];
    pthread_t service;
    ga_peer *peer = calloc(1, sizeof *peer);
    require(peer && socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets) == 0);
    peer->socket = sockets[1];
    require(pthread_create(&service, NULL, ga_serve, peer) == 0);
    char *segment = greet(sockets[0]);
    play(&(input){data, size}, sockets[0], segment);
    munmap(segment, GA_SEGMENT_BYTES);
    close(sockets[0]);
    pthread_join(service, NULL);
    require_no_leak();
    return 0;
}
