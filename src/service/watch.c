#include "service/watch.h"

#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

/* Calls are counted by the beat in which they began, and a beat waits for those of the one before it. */
static _Atomic uint32_t beat, under_way[2];

static _Thread_local ga_fault armed;

/* Once it is due, it stays so. */
static bool is_due(void) {
    if (armed.after == 0)
        return true;
    armed.after--;
    return false;
}

uint32_t ga_watch_begin(void) {
    const uint32_t token = beat % 2;
    under_way[token]++;
    return token;
}

void ga_watch_end(uint32_t token) {
    under_way[token]--;
}

void *ga_watch(void *unused) {
    for (;; usleep(GA_HEARTBEAT_MS * 1000)) {
        if (under_way[(beat + 1) % 2] == 0) {
            beat++;
            fputc('\n', stderr);
        }
    }
}

void ga_arm_fault(ga_fault fault) {
    armed = fault;
}

ga_fault_kind ga_fault_in_call(void) {
    if (armed.kind < GA_FAULT_HANG || !is_due())
        return GA_FAULT_NONE;
    fputs("injected a fault\n", stderr);
    while (armed.kind == GA_FAULT_HANG)
        pause();
    const ga_fault_kind kind = armed.kind;
    armed.kind = GA_FAULT_NONE;
    return kind;
}

bool ga_allocation_is_refused(void) {
    return armed.kind == GA_FAULT_NO_MEMORY && is_due();
}
