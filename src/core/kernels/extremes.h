/* Kernels that find each group's least or greatest text, in the order of the bytes. */
#ifndef GA_KERNELS_EXTREMES_H
#define GA_KERNELS_EXTREMES_H

#include "core/kernels/tile.h"

GA_INLINE uint32_t ga_text_header(const uint64_t *text) {
    return text[0] & 1 ? 1 : 4;
}

/* The w-th eight bytes after the header, with zeros past the end. The first of them must be in the text. */
GA_INLINE uint64_t ga_text_word(const uint64_t *text, uint32_t w) {
    const uint32_t shift = 8 * ga_text_header(text);
    return text[w] >> shift | (w + 1 < ga_text_words(text[0]) ? text[w + 1] << (64 - shift) : 0);
}

GA_INLINE bool ga_text_precedes(const uint64_t *a, const uint64_t *b) {
    const uint32_t a_bytes = GA_MAX(ga_text_bytes(a[0]), ga_text_header(a)) - ga_text_header(a);
    const uint32_t b_bytes = GA_MAX(ga_text_bytes(b[0]), ga_text_header(b)) - ga_text_header(b);
    for (uint32_t w = 0; 8 * w < GA_MIN(a_bytes, b_bytes); w++) {
        const uint64_t x = ga_text_word(a, w), y = ga_text_word(b, w);
        if (x != y) {
            const uint64_t byte = (uint64_t)0xFF << (ga_trailing_zeros(x ^ y) & ~7);
            return (x & byte) < (y & byte);
        }
    }
    return a_bytes < b_bytes;
}

/* What the group held earlier is no better than what it holds now, so a stale read is only a wasted swap. */
GA_INLINE void ga_offer_text(const ga_extreme_args *args, uint64_t *best, uint64_t place) {
    const uint64_t *offered = args->entries + place;
    for (uint64_t held = ga_load_cached(best); held != place; held = ga_load_relaxed(best)) {
        const uint64_t *rival = args->entries + held;
        if (held && !ga_text_precedes(args->greatest ? rival : offered, args->greatest ? offered : rival))
            return;
        if (ga_swap_if(best, held, place))
            return;
    }
}

GA_INLINE void ga_kernel_find_extremes(const ga_extreme_args *args, ga_worker *worker) {
    ga_tile tile = {0};
    while (ga_next_frame_tile(worker, &args->frame, &tile)) {
        const int count = args->samples ? GA_MIN(tile.count, (int)(worker->lane == 0)) : tile.count;
        int64_t codes[GA_LANE_ROWS];
        uint64_t places[GA_LANE_ROWS] = {0};
        uint8_t tags[GA_LANE_ROWS];
        ga_load_low(&tile.columns[args->column], tile.row, count, 0, codes);
        ga_load_tags(&tile.columns[args->column], tile.row, count, tags);
        GA_EACH_ROW (i, count) {
            places[i] = tags[i] == 0 ? args->offsets[codes[i]] : 0;
            ga_prefetch(args->entries + places[i]);
        }
        GA_EACH_ROW_IN_TURN (i, count) {
            const uint64_t place = ga_row_of(places, i);
            if (place)
                ga_offer_text(args, &args->best[args->groups[tile.position + GA_AT(i)]], place);
        }
    }
}

/* An entry's code is before its text. */
GA_INLINE void ga_kernel_pick_extremes(const ga_extreme_args *args, ga_worker *worker) {
    ga_tile tile;
    while (ga_next_span(worker, args->count, &tile)) {
        GA_EACH_ROW (i, tile.count) {
            const size_t row = tile.row + GA_AT(i);
            const uint64_t place = args->best[ga_column_low(&args->to, row)];
            ga_column_store(&args->to, row,
                            place ? ga_make_value(args->entries[place - 1], 0)
                                  : ga_make_value(0, GA_TAG_NULL));
        }
    }
}

#endif
