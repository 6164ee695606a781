/*
 * Watches calls to the devices. While they return, the service keeps writing empty lines to its supervisor,
 * which kills it when those stop. Tests have faults injected at the same places.
 */
#ifndef GA_WATCH_H
#define GA_WATCH_H

#include "core/protocol.h"

#ifdef __cplusplus
extern "C" {
#endif

/* These go around a call that could hang. Pass the second what the first returned. */
uint32_t ga_watch_begin(void);
void ga_watch_end(uint32_t token);

/* The body of a thread that never calls a device. */
void *ga_watch(void *unused);

/* Sets the fault for this thread's next calls. */
void ga_arm_fault(ga_fault fault);

/* For a call that is being watched: hangs, or returns any other fault that the device should now have. */
ga_fault_kind ga_fault_in_call(void);

/* Whether to act as if the device had no memory left. */
bool ga_allocation_is_refused(void);

#ifdef __cplusplus
}
#endif

#endif
