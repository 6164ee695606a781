#include "client/connection.h"

#include <sched.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "miscadmin.h"
#include "pgstat.h"
#include "storage/fd.h"
#include "storage/latch.h"
#include "storage/proc.h"
#include "utils/timestamp.h"

#include "client/supervisor.h"
#include "extension/settings.h"

#define START_TIMEOUT_MS 30000
#define RETRY_MS 1

/* A supervisor that gets no slot, or exits at once, may have lost to another whose service is about to
 * listen. */
#define GRACE_MS 1000

/* After a failed start, queries fall back at once for this long. */
#define BACK_OFF_MS 5000

/* Each takes a descriptor here, and a thread and a segment in the service. */
#define MAX_CONNECTIONS 32

static GaConnection idle = {.socket = -1};
static int nconnections;
static TimestampTz idle_since, start_failed_at;
static ga_message start_failure;

void ga_disconnect(GaConnection *connection) {
    /* The service gives the segment to someone else as soon as it sees the socket close. */
    if (connection->segment)
        munmap(connection->segment, GA_SEGMENT_BYTES);
    if (connection->socket >= 0) {
        close(connection->socket);
        ReleaseExternalFD();
        nconnections--;
    }
    connection->segment = NULL;
    connection->socket = -1;
}

static void disconnect_on_reset(void *connection) {
    ga_disconnect(connection);
}

static void move_connection(GaConnection *to, GaConnection *from) {
    to->socket = from->socket;
    to->segment = from->segment;
    from->socket = -1;
    from->segment = NULL;
}

/* Never waits. Fails if the service has gone. */
static bool tell(const GaConnection *connection, ga_message_type type) {
    return send(connection->socket, &(ga_message){.type = type}, sizeof(ga_message), MSG_NOSIGNAL) > 0;
}

void ga_release(GaConnection *connection) {
    if (!connection->failed && connection->socket >= 0 && idle.socket < 0 && tell(connection, GA_MSG_IDLE)) {
        move_connection(&idle, connection);
        idle_since = GetCurrentTimestamp();
    }
    ga_disconnect(connection);
}

void ga_set_failure(GaConnection *connection, ga_status status, const char *format, ...) {
    va_list arguments;
    if (connection->failed)
        return;
    connection->failed = true;
    connection->failure = (ga_message){.type = GA_MSG_FAILED, .number = status};
    va_start(arguments, format);
    vsnprintf(connection->failure.text, sizeof connection->failure.text, format, arguments);
    va_end(arguments);
}

static uint32 wait_event(void) {
#if PG_VERSION_NUM >= 170000
    static uint32 event;
    return event ? event : (event = WaitEventExtensionNew("GpuaggService"));
#else
    return PG_WAIT_EXTENSION;
#endif
}

static void wait_for(int socket, int events, long timeout_ms) {
    if (WaitLatchOrSocket(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH | events, socket, timeout_ms,
                          wait_event()) &
        WL_LATCH_SET)
        ResetLatch(MyLatch);
    CHECK_FOR_INTERRUPTS();
}

static bool receive_packet(GaConnection *connection, ga_message_type type, struct msghdr *packet) {
    ga_message *message = packet->msg_iov->iov_base;
    TimestampTz spin_until = type == GA_MSG_FREE ? 0 : GetCurrentTimestamp() + GA_SPIN_MICROSECONDS;
    while (!connection->failed) {
        ssize_t size = recvmsg(connection->socket, packet, MSG_CMSG_CLOEXEC);
        bool early = size < 0 && (errno == EAGAIN || errno == EINTR);
        if (early && GetCurrentTimestamp() < spin_until)
            sched_yield();
        else if (early)
            wait_for(connection->socket, WL_SOCKET_READABLE, -1);
        else if (size != sizeof *message)
            ga_set_failure(connection, GA_CANNOT_RUN, "the service stopped");
        else if (message->type == GA_MSG_FAILED)
            ga_set_failure(connection, message->number, "%.*s", (int)sizeof message->text, message->text);
        else if (message->type == type)
            return true;
        else if (message->type == GA_MSG_ASK && connection->answer && type != GA_MSG_FAILED)
            connection->answer(connection, message, connection->answerer);
        else if (type != GA_MSG_FAILED)
            ga_set_failure(connection, GA_CANNOT_RUN, "the service sent an unexpected message");
    }
    return false;
}

bool ga_receive(GaConnection *connection, ga_message_type type, ga_message *message) {
    struct iovec body = {message, sizeof *message};
    return receive_packet(connection, type, &(struct msghdr){.msg_iov = &body, .msg_iovlen = 1});
}

bool ga_send(GaConnection *connection, const ga_message *message) {
    while (!connection->failed && send(connection->socket, message, sizeof *message, MSG_NOSIGNAL) < 0) {
        if (errno == EAGAIN || errno == EINTR)
            wait_for(connection->socket, WL_SOCKET_WRITEABLE, -1);
        else if (errno == EPIPE || errno == ECONNRESET)
            ga_receive(connection, GA_MSG_FAILED, &(ga_message){0}); /* It may have said why it hung up. */
        else
            ga_set_failure(connection, GA_CANNOT_RUN, "could not write to the service: %m");
    }
    return !connection->failed;
}

/*
 * A service that has outlived a crash restart holds data from a history that may have been lost, and its
 * supervisor is not one of this cluster's processes.
 */
static bool is_live_supervisor(uint64 pid) {
    for (uint32 i = 0; i < ProcGlobal->allProcCount; i++)
        if (pid != 0 && (uint64)ProcGlobal->allProcs[i].pid == pid)
            return true;
    return false;
}

/* Returns whether this cluster's service answered, even if with a refusal. */
static bool shake_hands(GaConnection *connection) {
    ga_message hello = {.type = GA_MSG_HELLO, .number = GA_PROTOCOL};
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(int))];
    } control = {0};
    struct iovec body = {&hello, sizeof hello};
    struct msghdr packet = {
        .msg_iov = &body, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
    if (!ga_send(connection, &hello) || !receive_packet(connection, GA_MSG_HELLO, &packet))
        return hello.type == GA_MSG_FAILED;
    int descriptor = -1;
    if (packet.msg_controllen >= CMSG_LEN(sizeof(int)) && control.header.cmsg_type == SCM_RIGHTS)
        memcpy(&descriptor, CMSG_DATA(&control.header), sizeof descriptor);
    void *segment =
        mmap(NULL, GA_SEGMENT_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, descriptor, 0);
    if (segment == MAP_FAILED)
        ga_set_failure(connection, GA_CANNOT_RUN, "could not map the service's memory: %m");
    else
        connection->segment = segment;
    if (descriptor >= 0)
        close(descriptor);
    if (is_live_supervisor(hello.value))
        return true;
    ga_set_failure(connection, GA_CANNOT_RUN, "the service was not started by this cluster");
    return false;
}

/* Returns false if there is no service, so that starting one could help. */
static bool try_to_connect(GaConnection *connection) {
    struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = GA_SOCKET_PATH};
    bool answered = false;
    connection->failed = false;
    if (AcquireExternalFD()) {
        connection->socket = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (connection->socket < 0)
            ReleaseExternalFD();
        else
            nconnections++;
    }
    if (connection->socket < 0 ||
        connect(connection->socket, (struct sockaddr *)&address, sizeof address) != 0)
        ga_set_failure(connection, GA_CANNOT_RUN, "could not connect to the service: %m");
    else
        answered = shake_hands(connection);
    if (connection->failed)
        ga_disconnect(connection);
    return answered;
}

static void start_service_and_connect(GaConnection *connection) {
    TimestampTz since = GetCurrentTimestamp();
    if (!TimestampDifferenceExceeds(start_failed_at, since, BACK_OFF_MS)) {
        connection->failure = start_failure;
        return;
    }
    BackgroundWorkerHandle *supervisor = ga_start_supervisor();
    int patience = supervisor ? START_TIMEOUT_MS : GRACE_MS;
    while (!try_to_connect(connection)) {
        pid_t pid;
        if (patience > GRACE_MS && GetBackgroundWorkerPid(supervisor, &pid) == BGWH_STOPPED) {
            since = GetCurrentTimestamp();
            patience = GRACE_MS;
        }
        if (TimestampDifferenceExceeds(since, GetCurrentTimestamp(), patience)) {
            strlcpy(connection->failure.text,
                    supervisor
                        ? "the service did not start; see the server log"
                        : "no background worker is free to start the service; raise max_worker_processes",
                    sizeof connection->failure.text);
            start_failure = connection->failure;
            start_failed_at = GetCurrentTimestamp();
            return;
        }
        wait_for(PGINVALID_SOCKET, WL_TIMEOUT, RETRY_MS);
    }
}

bool ga_is_connected(void) {
    return idle.socket >= 0 && !TimestampDifferenceExceeds(idle_since, GetCurrentTimestamp(), GA_IDLE_MS / 2);
}

GaConnection *ga_connect(bool start_service) {
    GaConnection *connection = palloc0(sizeof *connection);
    connection->socket = -1;
    connection->cleanup = (MemoryContextCallback){.func = disconnect_on_reset, .arg = connection};
    MemoryContextRegisterResetCallback(CurrentMemoryContext, &connection->cleanup);

    if (!ga_is_connected() || !tell(&idle, GA_MSG_WAKE))
        ga_disconnect(&idle);
    if (idle.socket >= 0)
        move_connection(connection, &idle);
    else if (nconnections >= MAX_CONNECTIONS)
        ga_set_failure(connection, GA_CANNOT_RUN, "this session has %d offloaded queries open", nconnections);
    else if (!try_to_connect(connection) && start_service)
        start_service_and_connect(connection);
    return connection;
}

static int64 limit_in_bytes(int kilobytes) {
    return kilobytes < 0 ? -1 : (int64)kilobytes * 1024;
}

ga_request *ga_new_request(GaConnection *connection) {
    ga_request *request = (ga_request *)connection->segment;
    memset(request, 0, sizeof *request);
    request->device = (uint32)ga_settings.device;
    request->fault = ga_settings.fault;
    request->gpu = (uint32)ga_settings.gpu;
    request->memory_limit = limit_in_bytes(ga_settings.memory_limit_kb);
    request->cache_limit = limit_in_bytes(ga_settings.cache_size_kb);
    request->tuning = ga_settings.tuning;
    return request;
}

bool ga_ask(GaConnection *connection, ga_message_type type, ga_message *reply) {
    return ga_send(connection, &(ga_message){.type = type}) && ga_receive(connection, GA_MSG_DONE, reply);
}

static void raise_if_failed(const GaConnection *connection) {
    if (connection->failed)
        ereport(ERROR, errcode(ERRCODE_SYSTEM_ERROR),
                errmsg("gpuagg service is not available: %s", connection->failure.text));
}

GaConnection *ga_connect_or_raise(void) {
    GaConnection *connection = ga_connect(true);
    raise_if_failed(connection);
    return connection;
}

ga_message ga_ask_or_raise(GaConnection *connection, ga_message_type type) {
    ga_message reply = {0};
    ga_ask(connection, type, &reply);
    raise_if_failed(connection);
    return reply;
}
