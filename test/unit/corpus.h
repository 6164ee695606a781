/* Made-up rows, the segment that holds them, and the keys that a search of them should give. */
#ifndef GA_CORPUS_H
#define GA_CORPUS_H

#include "core/search/encode.h"
#include "core/search/probe.h"

#define VOCABULARY 512

/* Every codec, and last the automatic choice. */
#define CODEC_CHOICES 11
extern const uint32_t codec_choices[CODEC_CHOICES];

typedef struct {
    uint64_t bits[VOCABULARY / 64];
} token_set;

typedef struct {
    token_set tokens;
    uint64_t position;
    bool null, dead;
    bool sequence; /* its tokens, and a probe's, are aligned in ascending order; all of a corpus's rows agree
                    */
} corpus_row;

typedef struct {
    corpus_row *rows;
    uint32_t nrows;

    /* Set by corpus_encode. */
    uint8_t *image, *dead;
    uint32_t image_bytes, dead_bytes;
} corpus;

void token_set_add(token_set *set, uint32_t number);

/* Up to so many tokens, of which a few are common and most are rare. */
token_set draw_tokens(uint32_t most);

/* Returns how many there are. */
uint32_t list_tokens(const token_set *set, uint64_t *tokens);

/* A few rows are NULL, and a few empty. Their positions start at `first`, and are at most `gap` apart. */
corpus draw_corpus(uint32_t nrows, uint32_t most_tokens, uint64_t first, uint64_t gap);

void corpus_make_sequences(corpus *self);

/* Reorders the rows. */
void corpus_encode(corpus *self, uint32_t codec);

/* As a request has them. Returns the words written. */
uint32_t list_recent_rows(const corpus *self, uint64_t *words);

void corpus_free(corpus *self);

uint64_t expected_key(const corpus_row *row, const token_set *probe, ga_metric metric);

#endif
