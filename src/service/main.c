/*
 * gpuagg-service: owns the devices of one PostgreSQL cluster. The extension starts it, in the data directory
 * and with its supervisor's pid as the argument, and it runs until its lifeline closes.
 */
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "service/failure.h"
#include "service/session.h"
#include "service/watch.h"

/* Never calls the driver, so it cannot be stuck there. */
static void *watch_lifeline(void *unused) {
    char byte;
    TEMP_FAILURE_RETRY(read(GA_LIFELINE_FD, &byte, 1));
    _exit(0);
}

static void exit_quietly(int signal_number) {
    _exit(0);
}

static _Noreturn void die(const char *action) {
    fprintf(stderr, "could not %s: %s\n", action, strerror(errno));
    _exit(1);
}

/* Under memory pressure the kernel should pick this process, whose death harms nothing. */
static void volunteer_for_oom(void) {
    FILE *file = fopen("/proc/self/oom_score_adj", "we");
    if (file) {
        fputs("1000", file);
        fclose(file);
    }
}

static void raise_descriptor_limit(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

/* Only the holder of the lock may replace the socket. Of several services started at once, the rest exit. */
static int listen_alone(void) {
    int lock = open(GA_LOCK_PATH, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (lock < 0)
        die("open " GA_LOCK_PATH);
    if (flock(lock, LOCK_EX | LOCK_NB) != 0) {
        if (errno == EWOULDBLOCK)
            _exit(0);
        die("lock " GA_LOCK_PATH);
    }
    struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = GA_SOCKET_PATH};
    int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    unlink(GA_SOCKET_PATH);
    if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof address) != 0 ||
        listen(listener, SOMAXCONN) != 0)
        die("listen on " GA_SOCKET_PATH);
    return listener;
}

int main(int argc, char **argv) {
    ga_supervisor_pid = argc == 2 ? strtoull(argv[1], NULL, 10) : 0;
    if (ga_supervisor_pid == 0) {
        puts("gpuagg-service " GA_VERSION "\nThe gpuagg extension starts this program when it is needed.");
        return argc != 2 || (strcmp(argv[1], "--version") != 0 && strcmp(argv[1], "--help") != 0);
    }
    signal(SIGTERM, exit_quietly);
    signal(SIGQUIT, exit_quietly);
    signal(SIGINT, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    /* If it is stopped, it cannot watch its lifeline, and would keep the lock from the next service. */
    if ((uint64_t)getppid() == ga_supervisor_pid)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    volunteer_for_oom();
    raise_descriptor_limit();
    /* Otherwise each query gives its working memory back to the kernel, and the next one faults it in again.
     */
    mallopt(M_MMAP_THRESHOLD, 16 << 20);
    mallopt(M_TRIM_THRESHOLD, 32 << 20);
    mallopt(M_ARENA_MAX, 8);
    if (!ga_start_thread(watch_lifeline, NULL) || !ga_start_thread(ga_watch, NULL))
        die("start a thread");
    for (int listener = listen_alone();;) {
        int connected = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        ga_peer *peer = connected >= 0 ? calloc(1, sizeof *peer) : NULL;
        if (peer) {
            peer->socket = connected;
            if (ga_start_thread(ga_serve, peer))
                continue;
        }
        /* Out of descriptors, memory or threads: the backend falls back, and others may have finished soon.
         */
        free(peer);
        if (connected >= 0)
            close(connected);
        usleep(10000);
    }
}
