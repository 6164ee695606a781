/* The trigrams that a text must have to match a pattern. */
#ifndef GA_PATTERNS_H
#define GA_PATTERNS_H

#include "index/tokens.h"

/* For LIKE, or with `any_case` ILIKE, under a deterministic collation. There may be none. */
void ga_tokenize_pattern(GaTokens *tokens, Datum pattern, bool any_case, Oid collation);

#endif
