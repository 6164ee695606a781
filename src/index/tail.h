/* Recent rows, with their tokens, in a ring of pages. */
#ifndef GA_TAIL_H
#define GA_TAIL_H

#include "index/page.h"
#include "index/tokens.h"

/* A row's length above its position. Segments hold their rows in this order. */
static inline uint64 ga_row_word(const GaTokens *tokens, uint64 position) {
    return ga_key(tokens ? tokens->count + 1 : 0, position);
}

/* As core/search/recent.h describes. */
typedef struct {
    uint64 *words, *end;
    uint32 rows;
} GaTail;

/* The bytes of a token. It may read the catalogs, so no page is to be locked. */
uint32 ga_tail_width(Relation index);

/* Reads the pages numbered from `first` and before `end`. The caller's locks must keep them from reuse. */
GaTail ga_tail_read(Relation index, uint64 first, uint64 end, uint32 width);

bool ga_tail_can_hold(Relation index, const GaTokens *tokens);

/* Adds a row, with NULL for the tokens of a NULL. Returns the pages in use, or 0 if there is no room. */
uint32 ga_tail_append(Relation index, const GaTokens *tokens, uint64 position);

/* Makes later rows go to a new page, if there are rows on the last. Returns false if there is no room. */
bool ga_tail_seal(Relation index);

#endif
