/* A value as the tokens that distances are measured over. */
#ifndef GA_TOKENS_H
#define GA_TOKENS_H

#include "extension/compat.h"

#include "core/search/recent.h"

typedef enum {
    GA_TOKEN_SET,      /* of text, its trigrams; of an array, its elements that are not NULL */
    GA_TOKEN_GRAMS,    /* a text's characters and their pairs */
    GA_TOKEN_SEQUENCE, /* those of the set, but in the value's order and with repeats */
    GA_TOKEN_WORDS     /* a text's sequence, with GA_STARTS_WORD in the first trigram of each word */
} GaTokenForm;

#define GA_STARTS_WORD GA_BIT(24)

/* It can be filled again and again, and grows in the memory context that it was made in. */
typedef struct {
    uint64 *items; /* distinct and ascending, unless they are a sequence */
    uint32 count, capacity;
    GaTokenForm form;
    bool rough; /* a small set may be left in any order, and with repeats */
} GaTokens;

GaTokens ga_tokens_create(void);

void ga_tokenize(GaTokens *tokens, Datum value, Oid type, Oid collation, GaTokenForm form);

/* It follows from the operators of the class. */
GaTokenForm ga_family_form(Oid family, Oid type);
GaTokenForm ga_index_form(Relation index);

/* The same for an index's values and probes, which must be within its limits. */
void ga_tokenize_for_index(GaTokens *tokens, Datum value, Relation index);

/* How many bytes a token of this type needs, or 0 if the type has no tokens. */
uint32 ga_token_width(Oid type);

/* The most places at which two sequences agree, at any one shift. */
uint32 ga_aligned_tokens(const uint64 *a, uint32 a_count, const uint64 *b, uint32 b_count);

/* Whether <!> refuses these texts, which are detoasted. */
bool ga_too_long_for_edits(const text *left, const text *right);

/* Makes room for more. To do so it may sort those of a set, and drop repeats. */
void ga_tokens_grow(GaTokens *tokens);

static inline void ga_tokens_add(GaTokens *tokens, uint64 token) {
    if (unlikely(tokens->count == tokens->capacity))
        ga_tokens_grow(tokens);
    tokens->items[tokens->count++] = token;
}

/* Adds the trigrams that pg_trgm finds in the text. */
void ga_add_trigrams(GaTokens *tokens, const char *text, size_t bytes);

/* The same for one word, or for a part of one that need not be where it starts or ends. */
void ga_add_word(GaTokens *tokens, const char *word, size_t bytes, bool starts, bool ends);

void ga_add_grams(GaTokens *tokens, const char *text, size_t bytes);

bool ga_is_word_character(const char *at, size_t bytes);

void ga_make_distinct(GaTokens *tokens, bool trigrams);

void ga_sort_words(uint64 *words, size_t count);

#endif
