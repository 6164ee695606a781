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

#endif
