#include "service/failure.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "core/column.h"

/* The CPU device keeps its local table on the stack. */
#define THREAD_STACK_BYTES ((size_t)4 << 20)

static _Thread_local jmp_buf *resume;
static _Thread_local ga_message failure;

/* The most at once: the dictionary of each key, and the cache. */
static _Thread_local pthread_rwlock_t *held[GA_MAX_RESULTS + 1];
static _Thread_local int nheld;

void ga_lock_shared(pthread_rwlock_t *lock) {
    pthread_rwlock_rdlock(lock);
    held[nheld++] = lock;
}

void ga_lock_exclusive(pthread_rwlock_t *lock) {
    pthread_rwlock_wrlock(lock);
    held[nheld++] = lock;
}

void ga_unlock(void) {
    pthread_rwlock_unlock(held[--nheld]);
}

bool ga_try(void (*body)(void *), void *argument, ga_message *message) {
    jmp_buf here, *outer = resume;
    if (setjmp(here)) {
        resume = outer;
        *message = failure;
        return false;
    }
    resume = &here;
    body(argument);
    resume = outer;
    return true;
}

void ga_fail(ga_status status, const char *format, ...) {
    va_list arguments;
    failure = (ga_message){.type = GA_MSG_FAILED, .number = status};
    va_start(arguments, format);
    vsnprintf(failure.text, sizeof failure.text, format, arguments);
    va_end(arguments);
    while (nheld)
        ga_unlock();
    longjmp(*resume, 1);
}

void ga_check_seen(uint64_t seen) {
    if (seen & GA_SEEN_ERROR)
        ga_fail(GA_DATA_ERROR, "an expression overflowed or divided by zero");
    if (seen & GA_SEEN_TOO_WIDE)
        ga_fail(GA_CANNOT_RUN, "a value is too wide for the device");
}

static void *checked(void *memory) {
    if (!memory)
        ga_fail(GA_CANNOT_RUN, "the service is out of host memory");
    return memory;
}

void *ga_new(size_t bytes) {
    return checked(calloc(1, GA_MAX(bytes, 1)));
}

void *ga_grow(void *array, size_t *capacity, size_t count, size_t item_bytes) {
    size_t grown = GA_MAX(count, 2 * *capacity);
    char *larger = checked(reallocarray(array, grown, item_bytes));
    memset(larger + *capacity * item_bytes, 0, (grown - *capacity) * item_bytes);
    *capacity = grown;
    return larger;
}

bool ga_start_thread(void *(*body)(void *), void *argument) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
    bool started = pthread_create(&thread, &attributes, body, argument) == 0;
    pthread_attr_destroy(&attributes);
    return started;
}

uint64_t ga_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}
