/* pg_trgm's word similarity, bit for bit, of one probe to many rows. */
#ifndef GA_WORDS_H
#define GA_WORDS_H

#include "index/tokens.h"

/* A longer row could have more trigrams than a value may. */
#define GA_MOST_WORD_ROW_BYTES 65536

typedef struct GaWords GaWords;

/* It lives in the current memory context. */
GaWords *ga_words_create(const text *probe, bool strict);

/* The row is detoasted. */
float4 ga_word_similarity(GaWords *words, const text *row);

#endif
