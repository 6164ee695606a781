/* What the search kernel is given. */
#ifndef GA_SEARCH_PROBE_H
#define GA_SEARCH_PROBE_H

#include "core/search/recent.h"
#include "core/search/segment.h"

/* The most keys that the search kernel finds for a probe. More would not fit a block's local memory. */
#define GA_MAX_DEVICE_KEYS 1024

typedef struct {
    uint64_t from, to; /* the keys wanted, both included */
    uint64_t cutoff;   /* starts at 0: the complement of the least k-th key that any part has found */
    uint32_t first_token, ntokens;
} ga_probe;

/* The rows that are counted together: as many as a block has one-byte counters. */
#define GA_BAND_ROWS 32768

typedef struct {
    uint32_t segment, first_row, rows;
    uint32_t least_length, most_length;
} ga_band;

GA_INLINE uint32_t ga_band_count(const ga_segment_header *header) {
    return GA_DIV_UP(header->rows, GA_BAND_ROWS);
}

GA_INLINE void ga_cut_bands(const ga_segment *segment, ga_band *bands) {
    for (uint32_t first = 0; first < segment->header.rows; first += GA_BAND_ROWS) {
        const uint32_t rows = GA_MIN(segment->header.rows - first, GA_BAND_ROWS);
        const ga_band band = {0, first, rows, ga_row_length(segment, first),
                              ga_row_length(segment, first + rows - 1)};
        *bands++ = band;
    }
}

/* A block takes one part of one probe, and writes its k least keys in order, then the postings it read. */
typedef struct {
    const ga_segment *segments;
    const ga_band *bands; /* by their most_length */
    ga_probe *probes;
    const uint64_t *tokens; /* distinct within a probe, unless the lists hold slots */
    uint64_t *found;
    uint32_t nbands, nprobes, parts, k, metric;
    ga_recent_view recent;
} ga_search_args;

typedef struct {
    uint64_t keys, postings;
} ga_key_list_totals;

/*
 * A block takes one band, and adds all its keys within the bound to search.found, in any order. There is one
 * probe, and search.k is more than a band has rows.
 */
typedef struct {
    ga_search_args search;
    uint64_t to;                 /* in place of the probe's */
    uint64_t listed;             /* the keys that are there already */
    uint64_t *staged;            /* room for each block's keys */
    ga_key_list_totals *totals;  /* of this launch */
    uint32_t first_step, nsteps; /* through the bands, as ga_band_at_step takes them */
    uint32_t band_rows;          /* the most that any has */
} ga_key_list_args;

/* The packets of one list that reach into the band. */
typedef struct {
    ga_list list;
    uint32_t first, count;
    uint32_t shift; /* from a place in a row to its diagonal's counter */
} ga_span;

#define GA_SPANS 64

/* A band's lists are counted in so many steps at most. */
#define GA_COUNT_STAGES 3

/* A block's local memory. The candidates' keys follow it. */
typedef struct {
    uint64_t counters[GA_BAND_ROWS / 8];
    ga_span spans[GA_SPANS], ordered[GA_SPANS];
    uint64_t marks[GA_COUNT_STAGES];
    uint64_t cutoff, postings;
    uint32_t ncandidates;
} ga_search_local;

/* A power of two, at least twice k. */
#define GA_CANDIDATE_ROOM(k) ((k) <= 64 ? UINT32_C(128) : UINT32_C(2) << ga_bit_length((k)-1))

#define GA_SEARCH_LOCAL_BYTES(k) (sizeof(ga_search_local) + GA_CANDIDATE_ROOM(k) * sizeof(uint64_t))

#endif
