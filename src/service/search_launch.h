/* Runs the search kernel on segments that are on the device. */
#ifndef GA_SEARCH_LAUNCH_H
#define GA_SEARCH_LAUNCH_H

#include "service/blobs.h"
#include "service/peer.h"

typedef struct {
    const ga_peer *peer;
    ga_device *device;
    ga_cached_blob *const *blobs; /* as in a request, and in use */
    const ga_probe *probes;
    const uint64_t *tokens;
    uint32_t nsegments, nprobes, ntokens, k, metric;
    ga_recent_view recent;
} ga_search_work;

static inline uint64_t *ga_exchange_of(const ga_peer *peer) {
    return (uint64_t *)(peer->segment->memory + GA_EXCHANGE_OFFSET);
}

/* Leaves k keys for each probe in the peer's exchange. */
void ga_launch_search(const ga_search_work *work);

/* The memory that a launch takes. */
typedef struct {
    const ga_search_work *work;
    uint8_t *staging;
    ga_scratch scratch;
} ga_search_launch;

/* Calls the body with a new one, which is freed even if that fails. */
void ga_with_search_launch(const ga_search_work *work, void (*body)(ga_search_launch *, void *),
                           void *argument);

typedef struct {
    uint32_t rows; /* the most in one */
    uint32_t count;
} ga_band_plan;

ga_band_plan ga_plan_bands(const ga_search_work *work);

/* Sets all but where the findings go, and the numbers of probes and parts. */
ga_search_args ga_upload_search(ga_search_launch *self);

/* Fails if the backend has cancelled. */
void ga_check_search_is_wanted(const ga_search_work *work);

#endif
