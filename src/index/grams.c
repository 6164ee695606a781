/*
 * The tokens that bound edit distance: a text's characters, and the pairs of neighbours with a mark beyond
 * each end. Repeats are numbered, so n characters give 2n + 1 distinct tokens.
 */
#include "index/tokens.h"

#include "mb/pg_wchar.h"

#include "core/search/key.h"

#define REPEAT_BITS 20
#define CODE_BITS 22

/* In place of a character's code. */
#define EDGE 0
#define ALONE (GA_BIT(CODE_BITS) - 1)

/* Outside Unicode, characters can share a code. That only makes texts seem nearer. */
static uint64 code_of(pg_wchar character) {
    return 1 + character % (ALONE - 1);
}

static uint64 gram(uint64 first, uint64 second) {
    return (first << CODE_BITS | second) << REPEAT_BITS;
}

void ga_add_grams(GaTokens *tokens, const char *text, size_t bytes) {
    pg_wchar *characters = palloc((bytes + 1) * sizeof *characters);
    const int count = pg_mb2wchar_with_len(text, characters, (int)bytes);
    uint64 before = EDGE;
    for (int i = 0; i < count; i++) {
        const uint64 code = code_of(characters[i]);
        ga_tokens_add(tokens, gram(code, ALONE));
        ga_tokens_add(tokens, gram(before, code));
        before = code;
    }
    ga_tokens_add(tokens, gram(before, EDGE));
    pfree(characters);
    ga_sort_words(tokens->items, tokens->count);
    for (uint64 *token = tokens->items + 1; token < tokens->items + tokens->count; token++)
        if (*token >> REPEAT_BITS == token[-1] >> REPEAT_BITS)
            *token = token[-1] + 1;
}
