/* The distinct texts of one column, on the device. A text's code never changes. Queries can share one. */
#ifndef GA_DICTIONARY_H
#define GA_DICTIONARY_H

#include "service/round.h"

typedef struct {
    pthread_rwlock_t lock; /* shared to read the buffers, which move as they grow */
    ga_device *device;
    ga_buffer slots, entries, offsets, used;
    ga_buffer spare; /* the next of them, while it is being filled */
    _Atomic uint64_t ncodes, words, longest;
    bool cached;
    struct ga_action_state *memos; /* see memo.h */
    uint64_t counted;              /* as resident data */
} ga_dictionary;

ga_dictionary *ga_dictionary_create(ga_device *device, bool cached);
void ga_dictionary_free(ga_dictionary *dictionary);

/* Runs encode_text on a column of uploaded rows, whose texts come to at most `words`. */
void ga_dictionary_encode(ga_dictionary *dictionary, const ga_rows *rows, uint32_t column, uint64_t words);

/* Runs find_text. */
void ga_dictionary_find(ga_dictionary *dictionary, const uint64_t *text, ga_value *values, uint32_t count);

/* What one dictionary's codes are in another, as far as they have been needed. Starts out as zeros. */
typedef struct {
    ga_buffer codes, spare;
    uint64_t ncodes, words;
} ga_recoding;

/*
 * Replaces a column's codes in `from` by those in `to`. A text that `to` lacks is added if `insert`, which
 * only a dictionary that no other query has may ask for. Otherwise its code is -1.
 */
void ga_recode(ga_recoding *recoding, ga_dictionary *from, ga_dictionary *to, bool insert, ga_round *round,
               int column);

void ga_recoding_free(ga_device *device, ga_recoding *recoding);

/* Gives back the room that was set aside for texts that turned out not to be new. */
void ga_dictionary_trim(ga_dictionary *dictionary);

/* Dictionaries that take more of the cache than this are not kept. */
static inline uint64_t ga_dictionary_allowance(const ga_device *device) {
    return device->cache_limit / 2;
}

/* The most that it takes once trimmed. */
static inline uint64_t ga_dictionary_bytes(const ga_dictionary *dictionary) {
    return (dictionary->words * 3 / 2 + dictionary->ncodes * 4) * sizeof(uint64_t);
}

#endif
