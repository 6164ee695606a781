/*
 * Distances, and the order in which a search returns rows.
 *
 * A row's key is its grade, an integer that sorts as its distance does, above its position in the table. Keys
 * are unique and do not depend on where in the index a row is, so one key is enough to resume a search.
 */
#ifndef GA_SEARCH_KEY_H
#define GA_SEARCH_KEY_H

#include "core/base.h"

/* The most tokens in an indexed value or a probe. */
#define GA_MAX_TOKENS 500000

/* The most in a probe that is aligned with rows. The time that it can take grows with the square of this. */
#define GA_MAX_ALIGNED_TOKENS 500

#define GA_POSITION_BITS 39
#define GA_LAST_POSITION (GA_BIT(GA_POSITION_BITS) - 1)

/* One minus a float between 0 and 1 is always a whole number of these. */
#define GA_GRADE_UNRELATED (UINT32_C(1) << 24)
#define GA_GRADE_NULL (GA_GRADE_UNRELATED + 1)

/* Greater than any key. It fills up a list that has fewer than were asked for. */
#define GA_NO_KEY UINT64_MAX
#define GA_NO_GRADE ((uint32_t)(GA_NO_KEY >> GA_POSITION_BITS))

typedef enum {
    GA_METRIC_JACCARD,
    GA_METRIC_OVERLAP,
    GA_METRIC_COSINE,
    GA_METRIC_CONTAINS,  /* the share of the probe's tokens that the row lacks */
    GA_METRIC_CONTAINED, /* the share of the row's tokens that the probe lacks */
    GA_METRIC_EDITS,     /* no more than the edit distance, if the tokens are characters and their pairs */
    GA_METRIC_ALIGNED,   /* overlap at the best shift, for lists that hold slots */
    GA_METRICS
} ga_metric;

/* Whether the distance is minus the count. */
GA_INLINE bool ga_metric_is_count(uint32_t metric) {
    return metric == GA_METRIC_OVERLAP || metric == GA_METRIC_ALIGNED;
}

/* Between 0 and 1. It is rounded as pg_trgm rounds it. */
GA_INLINE float ga_similarity(uint32_t metric, uint32_t shared, uint32_t probe_tokens, uint32_t row_tokens) {
    if (metric == GA_METRIC_CONTAINS || metric == GA_METRIC_CONTAINED) {
        const uint32_t whole = metric == GA_METRIC_CONTAINS ? probe_tokens : row_tokens;
        return whole ? (float)shared / (float)whole : 1.0f;
    }
    const float whole = metric == GA_METRIC_COSINE ? sqrtf((float)probe_tokens * (float)row_tokens)
                                                   : (float)(probe_tokens + row_tokens - shared);
    return shared ? (float)shared / whole : 0.0f;
}

/* A character comes with two tokens, and an edit takes away at most three. */
GA_INLINE uint32_t ga_least_edits(uint32_t shared, uint32_t a, uint32_t b) {
    const uint32_t most = GA_MAX(a, b);
    return GA_MAX((most - GA_MIN(a, b)) / 2, GA_DIV_UP(most - shared, 3));
}

/* A count is negated as an integer, since a float would give -0. */
GA_INLINE float ga_distance(uint32_t metric, uint32_t shared, uint32_t probe_tokens, uint32_t row_tokens) {
    if (ga_metric_is_count(metric))
        return (float)-(int32_t)shared;
    return 1.0f - ga_similarity(metric, shared, probe_tokens, row_tokens);
}

/* A row's length is 0 if it is NULL, and otherwise one more than its tokens. */
GA_INLINE uint32_t ga_grade(uint32_t metric, uint32_t shared, uint32_t probe_tokens, uint32_t length) {
    if (length == 0)
        return GA_GRADE_NULL;
    if (ga_metric_is_count(metric))
        return GA_GRADE_UNRELATED - shared;
    if (metric == GA_METRIC_EDITS)
        return ga_least_edits(shared, probe_tokens, GA_MAX(length - 1, shared));
    return (uint32_t)(ga_distance(metric, shared, probe_tokens, GA_MAX(length - 1, shared)) *
                      (float)GA_GRADE_UNRELATED);
}

GA_INLINE float ga_grade_distance(uint32_t metric, uint32_t grade) {
    if (ga_metric_is_count(metric))
        return (float)grade - (float)GA_GRADE_UNRELATED;
    return metric == GA_METRIC_EDITS ? (float)grade : (float)grade / (float)GA_GRADE_UNRELATED;
}

/* The other way, for a metric that is not a count. */
GA_INLINE uint32_t ga_distance_grade(uint32_t metric, float distance) {
    return (uint32_t)(metric == GA_METRIC_EDITS ? GA_MIN(distance, (float)GA_GRADE_UNRELATED)
                                                : distance * (float)GA_GRADE_UNRELATED);
}

GA_INLINE uint64_t ga_key(uint32_t grade, uint64_t position) {
    return (uint64_t)grade << GA_POSITION_BITS | position;
}

GA_INLINE uint32_t ga_key_grade(uint64_t key) {
    return (uint32_t)(key >> GA_POSITION_BITS);
}

GA_INLINE uint64_t ga_key_position(uint64_t key) {
    return key & GA_LAST_POSITION;
}

/* Both lists hold k ascending keys. Leaves the k least in `best`. */
GA_INLINE void ga_merge_keys(uint64_t *best, const uint64_t *more, uint32_t k) {
    uint32_t kept = k, taken = 0;
    while (kept > 0 && more[taken] < best[kept - 1])
        kept--, taken++;
    while (taken > 0) {
        const uint32_t place = kept + taken - 1;
        best[place] = kept > 0 && best[kept - 1] > more[taken - 1] ? best[--kept] : more[--taken];
    }
}

#endif
