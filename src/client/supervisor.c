/*
 * The postmaster restarts the cluster if one of its own children is killed, so the service is a grandchild.
 * This worker does as little as it can: it starts the service, copies its output to the server log, kills it
 * if it hangs, and reaps it.
 */
#include "client/supervisor.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "utils/guc.h"

#include "extension/settings.h"

/* How long shutdown waits for the service: once to exit, and once more after killing it. */
#define EXIT_TIMEOUT_MS 3000
#define REAP_INTERVAL_MS 5

static pid_t service;
static int lifeline, output;

BackgroundWorkerHandle *ga_start_supervisor(void) {
    BackgroundWorkerHandle *handle;
    BackgroundWorker worker = {.bgw_name = "gpuagg supervisor",
                               .bgw_type = "gpuagg supervisor",
                               .bgw_flags = BGWORKER_SHMEM_ACCESS,
                               .bgw_start_time = BgWorkerStart_ConsistentState,
                               .bgw_restart_time = BGW_NEVER_RESTART,
                               .bgw_library_name = "gpuagg",
                               .bgw_function_name = "gpuagg_supervisor_main"};
    return RegisterDynamicBackgroundWorker(&worker, &handle) ? handle : NULL;
}

/* Logs whatever the service has written. Returns false once it has closed its output. */
static bool relay_output(void) {
    char text[PIPE_BUF + 1], *rest;
    ssize_t size;
    while ((size = read(output, text, sizeof text - 1)) > 0) {
        text[size] = 0;
        for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
            ereport(LOG, errmsg_internal("gpuagg-service: %s", line));
    }
    return size < 0 && (errno == EAGAIN || errno == EINTR);
}

static bool reap_service(void) {
    for (int waited = 0; waited < EXIT_TIMEOUT_MS; waited += REAP_INTERVAL_MS) {
        int status;
        pid_t ended = waitpid(service, &status, WNOHANG);
        relay_output();
        if (ended > 0 && status != 0)
            ereport(LOG, errmsg("gpuagg-service stopped: %s", wait_result_to_str(status)));
        if (ended != 0)
            return true;
        pg_usleep(REAP_INTERVAL_MS * 1000L);
    }
    return false;
}

static void stop_service(int code, Datum argument) {
    close(lifeline);
    if (reap_service() || kill(service, SIGKILL) != 0 || reap_service())
        return;

    /* Without its socket, backends fall back at once instead of waiting for it. */
    ereport(LOG, errmsg("gpuagg-service is stuck in the kernel, and cannot be killed"));
    unlink(GA_SOCKET_PATH);
}

/* The service inherits no descriptor but its three standard ones, and no signal settings. */
static void spawn_service(void) {
    char *arguments[] = {psprintf("%s/gpuagg-service", pkglib_path), psprintf("%d", MyProcPid), NULL};
    int to_service[2], from_service[2];
    if (pipe2(to_service, O_CLOEXEC) != 0 || pipe2(from_service, O_CLOEXEC | O_NONBLOCK) != 0)
        ereport(FATAL, errcode(ERRCODE_SYSTEM_ERROR), errmsg("could not create a pipe: %m"));
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, to_service[0], GA_LIFELINE_FD);
    posix_spawn_file_actions_adddup2(&files, from_service[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, from_service[1], STDERR_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);

    posix_spawnattr_t attributes;
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

    errno = posix_spawn(&service, arguments[0], &files, &attributes, arguments, environ);
    if (errno != 0)
        ereport(FATAL, errcode_for_file_access(), errmsg("could not start \"%s\": %m", arguments[0]));
    close(to_service[0]);
    close(from_service[1]);
    lifeline = to_service[1];
    output = from_service[0];
}

/* Silence is counted in waits, not by the clock, so that a machine that was suspended is not taken for a
 * hang. */
void gpuagg_supervisor_main(Datum argument) {
    const long patience_ms = 2 * GA_HEARTBEAT_MS;
    pqsignal(SIGTERM, SignalHandlerForShutdownRequest);
    pqsignal(SIGHUP, SignalHandlerForConfigReload);
    BackgroundWorkerUnblockSignals();
    spawn_service();
    before_shmem_exit(stop_service, 0);
    for (int64 silent_ms = 0; !ShutdownRequestPending && relay_output();) {
        const int events =
            WaitLatchOrSocket(MyLatch, WL_LATCH_SET | WL_SOCKET_READABLE | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
                              output, patience_ms, PG_WAIT_EXTENSION);
        ResetLatch(MyLatch);
        if (ConfigReloadPending) {
            ConfigReloadPending = false;
            ProcessConfigFile(PGC_SIGHUP);
        }
        silent_ms = events & WL_SOCKET_READABLE ? 0 : silent_ms + (events & WL_TIMEOUT ? patience_ms : 0);
        if (ga_settings.service_timeout_ms > 0 && silent_ms >= ga_settings.service_timeout_ms) {
            ereport(LOG,
                    errmsg("killing gpuagg-service, which has hung for longer than gpuagg.service_timeout"));
            kill(service, SIGKILL);
            break;
        }
    }
    proc_exit(0);
}
