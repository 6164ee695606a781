/* Finds the first k keys of an index, for one probe or many. */
#ifndef GA_INDEX_SEARCH_H
#define GA_INDEX_SEARCH_H

#include "index/manifest.h"
#include "index/tail.h"

typedef struct {
    Relation index;
    Snapshot snapshot; /* that the rows will be fetched with, if any will */
    ga_metric metric;
    uint32 k, nprobes, ntokens;
    const ga_probe *probes;
    const uint64 *tokens; /* each probe's as GaTokens has them */
    uint64 *keys;         /* the answer: k for each probe, in order, filled up with GA_NO_KEY */

    /*
     * For one probe: a k above GA_MAX_DEVICE_KEYS may be lowered, to no less than that or to more than there
     * are keys. Only then can a device take such a search.
     */
    bool k_may_fall;

    /* If set, it is called while the service is searching: perhaps never, or more than
     * once. */
    void (*meanwhile)(void *argument);
    void *argument;
} GaSearch;

/*
 * On a device if it can, and otherwise in this backend. With no probes, it only makes the index resident.
 * Returns the k that it was done for.
 */
uint32 ga_search(const GaSearch *search);

/* The most keys that one search is to be asked for. */
uint32 ga_most_keys(void);

/* How many to ask for when k were not enough. */
uint32 ga_more_keys(uint32 k);

ga_table_key ga_index_key(Relation index);

/*
 * Each of these searches the segments. A page that is not as the manifest says stops it, and it returns that
 * block: either the index has changed since, or it is damaged. Otherwise it returns InvalidBlockNumber.
 */
BlockNumber ga_search_locally(const GaSearch *search, const GaManifest *manifest);

typedef struct {
    bool done;
    const char *obstacle; /* NULL if it was done, or if the service only declined */
} GaRemoteOutcome;

/* Empties the tail if the service searched that too, and lowers k as far as the search allows. */
BlockNumber ga_search_remotely(GaSearch *search, const GaManifest *manifest, GaTail *tail,
                               GaRemoteOutcome *outcome);

/* Merges the tail's rows into the keys. */
void ga_search_tail(const GaSearch *search, const GaTail *tail);

#endif
