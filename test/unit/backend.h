/* Plays a backend's part in a search. The service's side runs on a thread. */
#ifndef GA_BACKEND_H
#define GA_BACKEND_H

#include "corpus.h"
#include "service/memory.h"

typedef struct {
    token_set tokens;
    uint64_t from, to;
    const uint64_t *values; /* if set, these are sent in place of the tokens' own */
} test_probe;

typedef struct {
    const corpus *segments;
    const test_probe *probes;
    uint32_t nsegments, nprobes, k;
    ga_metric metric;
    const corpus *recent; /* if there are any */
    bool stays;           /* on the device afterwards */
} test_search_request;

extern ga_device *test_device;

/* Returns false if there is no such device. */
bool use_device(ga_device_choice choice);

/* Drops what has stayed. */
void evict_index(void);

/* Returns k keys for each probe, which last until the next search, or else NULL and the failure. It is one,
 * too, if the service leaves the recent rows out. */
const uint64_t *ask_service(const test_search_request *search, ga_message *failure);

#endif
