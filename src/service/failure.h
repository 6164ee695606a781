/* How a request is abandoned. Whatever it holds must be reachable by the code that catches the failure. */
#ifndef GA_FAILURE_H
#define GA_FAILURE_H

#include <pthread.h>

#include "core/protocol.h"

/* Runs body(argument). Returns false, with a FAILED message in *message, if that called ga_fail. */
bool ga_try(void (*body)(void *), void *argument, ga_message *message);

_Noreturn void ga_fail(ga_status status, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* For what a backend sent. */
#define GA_REQUIRE(condition)                                                                                \
    ((condition) ? (void)0 : ga_fail(GA_CANNOT_RUN, "malformed request: %s", #condition))

/* Fails if `seen` has the flag of an error or of a value that is too wide. */
void ga_check_seen(uint64_t seen);

/* Locks taken this way are released by ga_fail. ga_unlock releases the one taken last. */
void ga_lock_shared(pthread_rwlock_t *lock);
void ga_lock_exclusive(pthread_rwlock_t *lock);
void ga_unlock(void);

/* Zeroed host memory. */
void *ga_new(size_t bytes);

/* Makes room in a host array for `count` items, growing it by doubling. */
#define GA_RESERVE(array, capacity, count)                                                                   \
    ((size_t)(count) > (capacity) ? (void)((array) = ga_grow(array, &(capacity), count, sizeof *(array)))    \
                                  : (void)0)
void *ga_grow(void *array, size_t *capacity, size_t count, size_t item_bytes);

bool ga_start_thread(void *(*body)(void *), void *argument);

uint64_t ga_now(void);

#endif
