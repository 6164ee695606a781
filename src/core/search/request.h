/* A search, as a backend lays it out in its shared segment. */
#ifndef GA_SEARCH_REQUEST_H
#define GA_SEARCH_REQUEST_H

#include "core/protocol.h"
#include "core/search/probe.h"

/* Bytes of an index that never change. The id is random, so it names the same bytes in any copy of the index.
 */
typedef struct {
    uint64_t id;
    uint32_t block;
    uint32_t bytes; /* 0 for no blob */
} ga_blob;

/* Each segment has these two, in this order. */
typedef enum {
    GA_BLOB_IMAGE,
    GA_BLOB_DEAD,
    GA_BLOBS_PER_SEGMENT
} ga_blob_role;

#define GA_NO_BLOB UINT32_MAX
#define GA_DECLINED UINT64_MAX

/* It comes after a ga_request that names the index, and is followed by the blobs, probes, tokens and recent
 * rows. The last reply's value says whether those rows were searched too. A search for more than
 * GA_MAX_DEVICE_KEYS is a listing. That has one probe and no recent rows, its keys are not filled up, and the
 * value is how many there are, or GA_DECLINED. */
typedef struct {
    uint32_t nblobs, nprobes, ntokens;
    uint32_t recent_words, recent_rows;
    uint32_t k, metric;
    uint32_t insists; /* on room in the cache, even if that evicts what was used a moment ago */
} ga_search_request;

/* The end of the segment carries pieces of blobs one way, and then k keys for each probe the other. */
#define GA_EXCHANGE_BYTES GA_SLOT_BYTES
#define GA_EXCHANGE_OFFSET (GA_SEGMENT_BYTES - GA_EXCHANGE_BYTES)

#define GA_MOST_LISTED_KEYS ((uint32_t)(GA_EXCHANGE_BYTES / sizeof(uint64_t)) - 1)

/* The pieces take the exchange's places in turn, so that several can be on their way. */
#define GA_PIECE_BYTES ((uint32_t)GA_EXCHANGE_BYTES / 4)

/* In the segment, for the piece from this byte of a blob. */
static inline size_t ga_piece_offset(uint64_t first_byte) {
    return GA_EXCHANGE_OFFSET + first_byte % GA_EXCHANGE_BYTES / GA_PIECE_BYTES * GA_PIECE_BYTES;
}

static inline ga_blob *ga_search_blobs(ga_search_request *search) {
    return (ga_blob *)(search + 1);
}

static inline ga_probe *ga_search_probes(ga_search_request *search) {
    return (ga_probe *)(ga_search_blobs(search) + search->nblobs);
}

static inline uint64_t *ga_search_tokens(ga_search_request *search) {
    return (uint64_t *)(ga_search_probes(search) + search->nprobes);
}

/* Up to the recent rows. */
static inline size_t ga_search_bytes(const ga_search_request *search) {
    return sizeof *search + search->nblobs * sizeof(ga_blob) + search->nprobes * sizeof(ga_probe) +
           search->ntokens * sizeof(uint64_t);
}

/* The most parts that the exchange has room for, for each probe. */
static inline size_t ga_search_room(uint32_t nprobes, uint32_t k) {
    return GA_EXCHANGE_BYTES / sizeof(uint64_t) / (k + UINT64_C(1)) / GA_MAX(nprobes, 1);
}

static inline bool ga_search_is_listing(const ga_search_request *search) {
    return search->k > GA_MAX_DEVICE_KEYS;
}

static inline bool ga_search_fits(const ga_search_request *search) {
    return sizeof(ga_request) + ga_search_bytes(search) + search->recent_words * sizeof(uint64_t) <=
               GA_EXCHANGE_OFFSET &&
           search->recent_words <= GA_MOST_RECENT_WORDS &&
           search->recent_rows <= GA_MIN(search->recent_words, GA_MOST_RECENT_ROWS) && search->k > 0 &&
           (!ga_search_is_listing(search) || (search->nprobes == 1 && search->recent_words == 0)) &&
           ga_search_room(search->nprobes, search->k) > 0;
}

#endif
