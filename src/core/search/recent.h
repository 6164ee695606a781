/*
 * The rows of an index that are in no segment yet. They are a run of words: for each row, its length above
 * its position, and then its tokens.
 *
 * On a device, a slab hash leads from a token and a group of rows to a bit for each of those that has the
 * token. Tokens can share a key, so the bits give only a bound, and a row within it is compared with the
 * probe.
 */
#ifndef GA_SEARCH_RECENT_H
#define GA_SEARCH_RECENT_H

#include "core/search/key.h"
#include "core/slabs.h"

/* With more rows or words, or for a probe with more tokens, they are left to the backend. */
#define GA_MOST_RECENT_ROWS 8192
#define GA_MOST_RECENT_WORDS 32768
#define GA_MOST_RECENT_PROBE_TOKENS 512

#define GA_RECENT_GROUP 32

/* So many runs, from different states of the index, can share a table. */
#define GA_RECENT_RUNS 4

typedef struct {
    ga_slab_view table;
    const uint64_t *words;
    const uint16_t *starts; /* of each row */
    uint32_t run;
    uint32_t rows; /* the run's first so many, which are those that the search is to see */
} ga_recent_view;

GA_INLINE uint32_t ga_recent_key(uint64_t token, uint32_t run, uint32_t row) {
    const uint32_t groups = GA_MOST_RECENT_ROWS / GA_RECENT_GROUP;
    return (ga_token_key(token) * GA_RECENT_RUNS + run) * groups + row / GA_RECENT_GROUP;
}

GA_INLINE uint32_t ga_row_word_length(uint64_t word) {
    return ga_key_grade(word);
}

GA_INLINE uint32_t ga_row_word_tokens(uint64_t word) {
    return GA_MAX(ga_row_word_length(word), 1) - 1;
}

GA_INLINE const uint64_t *ga_next_recent_row(const uint64_t *row) {
    return row + 1 + ga_row_word_tokens(*row);
}

/* Both are ascending and distinct. */
GA_INLINE uint32_t ga_shared_tokens(const uint64_t *a, uint32_t a_count, const uint64_t *b,
                                    uint32_t b_count) {
    uint32_t shared = 0;
    for (const uint64_t *a_end = a + a_count, *b_end = b + b_count; a < a_end && b < b_end;) {
        const uint64_t x = *a, y = *b;
        shared += x == y;
        a += x <= y;
        b += y <= x;
    }
    return shared;
}

/* At how many places two sequences agree on one diagonal, or `best` if that is more. They are numbered
 * from 1. */
GA_INLINE uint32_t ga_better_diagonal(const uint64_t *a, uint32_t a_count, const uint64_t *b,
                                      uint32_t b_count, uint32_t diagonal, uint32_t best) {
    const uint32_t a_first = diagonal - GA_MIN(diagonal, b_count),
                   b_first = b_count - GA_MIN(diagonal, b_count);
    const uint32_t overlap = GA_MIN(a_count - a_first, b_count - b_first);
    uint32_t same = 0;
    for (uint32_t i = 0; i < overlap && overlap > best; i++)
        same += a[a_first + i] == b[b_first + i];
    return GA_MAX(best, same);
}

/* For a row that has no more than `most` of the probe's tokens. GA_NO_KEY can stand for any key after `to`.
 */
GA_INLINE uint64_t ga_recent_row_key(const uint64_t *row, uint32_t most, uint32_t metric,
                                     const uint64_t *tokens, uint32_t ntokens, uint64_t to) {
    const uint32_t length = ga_row_word_length(*row), count = ga_row_word_tokens(*row);
    const uint64_t position = ga_key_position(*row);
    most = GA_MIN(most, GA_MIN(count, ntokens));
    if (ga_key(ga_grade(metric, most, ntokens, length), position) > to)
        return GA_NO_KEY;
    uint32_t shared = 0;
    if (metric == GA_METRIC_ALIGNED)
        for (uint32_t diagonal = 1; diagonal < ntokens + count && shared < most; diagonal++)
            shared = ga_better_diagonal(tokens, ntokens, row + 1, count, diagonal, shared);
    else if (most > 0)
        shared = ga_shared_tokens(tokens, ntokens, row + 1, count);
    return ga_key(ga_grade(metric, shared, ntokens, length), position);
}

#endif
