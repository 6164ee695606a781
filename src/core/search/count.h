/* Counts how many of a probe's tokens each row of a band has, in a block's local memory. */
#ifndef GA_SEARCH_COUNT_H
#define GA_SEARCH_COUNT_H

#include "core/kernels/slabs.h"
#include "core/search/decode.h"
#include "core/search/probe.h"

/* A counter's top bit stays clear, so that one addition compares all those in a word. */
#define GA_NARROW_COUNT 127

/* So many words of counters have one mark, which says whether any of their rows could still qualify. */
#define GA_MARK_WORDS (GA_BAND_ROWS / 8 / 64)

/* One pass over a band. It is the same in all of a block's threads, but for the postings that each found. */
typedef struct {
    ga_search_local *local;
    const ga_segment *segment;
    uint64_t *counters;
    uint32_t first_row, rows;
    uint32_t bits; /* in a counter: 8 or 32 */
    uint64_t marks;
    uint64_t postings;

    /* In an aligned pass, first_row is the first of so many slots, and `rows` counts diagonals. */
    bool aligned;
    uint32_t slots, slot_bits;
    uint32_t pitch;  /* diagonals for each row */
    uint32_t window; /* the first one that has a counter */
} ga_pass;

GA_INLINE ga_pass ga_pass_over(ga_search_local *local, const ga_segment *segment, uint32_t first_row,
                               uint32_t rows, uint32_t bits) {
    const ga_pass pass = {local, segment, local->counters, first_row, rows, bits, UINT64_MAX, 0, false, 0, 0,
                          0,     0};
    return pass;
}

GA_INLINE uint32_t ga_counter_words(const ga_pass *pass) {
    return GA_DIV_UP(pass->rows * pass->bits, 64);
}

/* A word with this in each counter. */
GA_INLINE uint64_t ga_in_each_counter(const ga_pass *pass, uint32_t value) {
    return UINT64_MAX / (GA_BIT(pass->bits) - 1) * value;
}

GA_INLINE uint64_t ga_top_bits(const ga_pass *pass) {
    return ga_in_each_counter(pass, 1) << (pass->bits - 1);
}

/* Added to a word, this sets the top bit of each counter that is at least `least`. */
GA_INLINE uint64_t ga_counter_bias(const ga_pass *pass, uint32_t least) {
    return ga_top_bits(pass) - ga_in_each_counter(pass, least);
}

/* The hash has only one of the tokens that share a key. */
GA_INLINE const ga_directory_entry *ga_look_up(const ga_segment *segment, uint64_t token) {
    if (segment->hashed.buckets) {
        const uint64_t pair = ga_slab_find(&segment->hashed, ga_token_key(token));
        const ga_directory_entry *entry = segment->directory + (uint32_t)pair;
        if (!pair || entry->token == token)
            return pair ? entry : NULL;
    }
    return ga_segment_find(segment, token);
}

/* For a token that has so many after it in the probe. */
GA_INLINE ga_span ga_find_span(const ga_pass *pass, uint64_t token, uint32_t after) {
    ga_span span = {{NULL, 0, 0, 0}, 0, 0, after - pass->window};
    uint32_t from = 0, end = pass->rows;
    if (pass->aligned) {
        from = pass->window - GA_MIN(after, pass->window);
        end = pass->rows < pass->pitch ? GA_MIN(pass->window + pass->rows, pass->slots) : pass->slots;
    }
    const ga_directory_entry *entry = ga_look_up(pass->segment, token);
    if (entry) {
        span.list = ga_segment_list(pass->segment, entry);
        uint32_t last;
        ga_list_seek(&span.list, pass->first_row + from, pass->first_row + end - 1, &span.first, &last);
        span.count = GA_MAX(last, span.first) - span.first + 1;
    }
    return span;
}

GA_INLINE void ga_count_packet(const ga_pass *pass, const ga_worker *worker, const ga_packet *packet,
                               uint32_t shift) {
    uint32_t rows[GA_LANE_VALUES];
    uint64_t *counters = pass->counters;
    const uint32_t count = ga_decode_packet(worker, packet, rows), first = pass->first_row, size = pass->rows;
    GA_EACH_VALUE (i, count) {
        const uint32_t offset = rows[i] - first, row = offset >> pass->slot_bits;
        const uint32_t at =
            pass->aligned ? row * pass->pitch + (offset - (row << pass->slot_bits)) + shift : offset;
        ga_local_increment(counters, at, pass->bits,
                           i < count && at < size && (!pass->aligned || offset < pass->slots));
    }
}

GA_INLINE ga_packet ga_packet_of_lane(ga_packet packet, uint32_t lane) {
    uint64_t words[sizeof packet / sizeof(uint64_t)];
    memcpy(words, &packet, sizeof packet);
    for (size_t w = 0; w < sizeof words / sizeof *words; w++)
        words[w] = ga_lanes_from(words[w], lane);
    memcpy(&packet, words, sizeof packet);
    return packet;
}

/* Whether any of a packet's rows could be marked. Those of a damaged list can be anywhere. */
GA_INLINE bool ga_packet_is_marked(const ga_pass *pass, const ga_list *list, uint32_t number,
                                   uint32_t first_row) {
    const uint32_t rows_per_mark = GA_MARK_WORDS * 64 / pass->bits;
    const uint32_t last_row =
        number < ga_skip_count(list->count) ? ga_list_skip(list, number).row - 1 : UINT32_MAX;
    const uint32_t first = (first_row - GA_MIN(first_row, pass->first_row)) / rows_per_mark,
                   last = (last_row - pass->first_row) / rows_per_mark;
    return pass->aligned ||
           (pass->marks << (63 - GA_MIN(last, 63)) >> (63 - GA_MIN(last, 63)) >> GA_MIN(first, 63)) != 0;
}

/*
 * The lanes' groups take the packets of all the lists in turn, so a long list is spread over the block.
 * Finding a packet costs as much as decoding it, so each lane finds one, and then all decode each of those.
 */
GA_INLINE void ga_count_spans(ga_pass *pass, const ga_worker *worker, const ga_span *spans, uint32_t nspans) {
    uint32_t turn = worker->lane * (GA_BLOCK_THREADS / GA_LANES) + worker->thread / GA_LANES;
    for (uint32_t s = 0; !ga_lanes_any(s == nspans); turn += GA_BLOCK_THREADS) {
        for (; s < nspans && turn >= spans[s].count; s++)
            turn -= spans[s].count;
        ga_packet own = {NULL, 0, 0, 0, 0, 0};
        if (s < nspans)
            own = ga_list_packet(&spans[s].list, spans[s].first + turn);
        const bool wanted =
            s < nspans && ga_packet_is_marked(pass, &spans[s].list, spans[s].first + turn, own.first_row);
        const uint32_t shift = pass->aligned && wanted ? spans[s].shift : 0;
        if (wanted) {
            ga_lanes_will_read(own.data, own.width * (GA_PACKET_ROWS / 8));
            pass->postings += own.count;
        }
        for (uint32_t lanes = ga_lanes_sum((uint32_t)wanted << worker->lane); lanes; lanes &= lanes - 1) {
            const uint32_t lane = (uint32_t)ga_trailing_zeros(lanes);
            const ga_packet packet = ga_packet_of_lane(own, lane);
            ga_count_packet(pass, worker, &packet, pass->aligned ? (uint32_t)ga_lanes_from(shift, lane) : 0);
        }
    }
    ga_block_sync();
}

/* The shortest first. */
GA_INLINE const ga_span *ga_order_spans(ga_search_local *local, const ga_worker *worker, uint32_t nspans) {
    const ga_span *spans = local->spans;
    for (uint32_t s = worker->thread; s < nspans; s += GA_BLOCK_THREADS) {
        uint32_t place = 0;
        for (uint32_t other = 0; other < nspans; other++)
            place += spans[other].count * GA_SPANS + other < spans[s].count * GA_SPANS + s;
        local->ordered[place] = spans[s];
    }
    ga_block_sync();
    return local->ordered;
}

/* Keeps only the marks that have a row with `least`. Returns whether there are any. `tally` starts as 0. */
GA_INLINE bool ga_keep_marks(ga_pass *pass, const ga_worker *worker, uint32_t least, uint64_t *tally) {
    const uint64_t bias = ga_counter_bias(pass, least);
    uint64_t marks = 0;
    for (uint32_t m = worker->thread / GA_LANES; m * GA_MARK_WORDS < ga_counter_words(pass);
         m += GA_BLOCK_THREADS / GA_LANES) {
        if (!(pass->marks >> m & 1))
            continue;
        uint64_t hits = 0;
        for (uint32_t w = 0; w < GA_MARK_WORDS; w += GA_LANES)
            hits |= pass->counters[m * GA_MARK_WORDS + w + worker->lane] + bias;
        marks |= (uint64_t)ga_lanes_any(hits & ga_top_bits(pass)) << m;
    }
    if (marks && worker->lane == 0)
        ga_atomic_or(tally, marks);
    if (!ga_block_any(marks))
        return false;
    pass->marks = *tally;
    return true;
}

GA_INLINE void ga_clear_counters(const ga_pass *pass, const ga_worker *worker) {
    for (uint32_t w = worker->thread, words = GA_ROUND_UP(ga_counter_words(pass), GA_MARK_WORDS); w < words;
         w += GA_BLOCK_THREADS)
        pass->counters[w] = 0;
}

/* Each count is no less than the true one. */
GA_INLINE void ga_count_recent(const ga_pass *pass, const ga_worker *worker, const ga_recent_view *recent,
                               const uint64_t *tokens, uint32_t ntokens) {
    ga_clear_counters(pass, worker);
    ga_block_sync();
    for (uint32_t i = worker->thread; i < GA_DIV_UP(pass->rows, GA_RECENT_GROUP) * ntokens;
         i += GA_BLOCK_THREADS) {
        const uint32_t first = i / ntokens * GA_RECENT_GROUP,
                       key = ga_recent_key(tokens[i % ntokens], recent->run, first);
        for (uint32_t bits = (uint32_t)ga_slab_find(&recent->table, key); bits; bits &= bits - 1) {
            const uint32_t row = first + (uint32_t)ga_trailing_zeros(bits);
            ga_local_increment(pass->counters, row, pass->bits, row < pass->rows);
        }
    }
    ga_block_sync();
}

/* With too many put off, nearly every packet would be read all the same. A row that needs every token needs
 * the rarest.
 */
GA_INLINE uint32_t ga_lists_to_put_off(uint32_t least, uint32_t nspans) {
    return (least >= nspans ? nspans : GA_MAX((least * 5 + 4) / 8, 1)) - 1;
}

/*
 * Returns false once it knows that no row has `least` of the tokens. Only the counts of marked rows are
 * finished. A few lists hold most of the postings, so those are put off: a packet of theirs is read only if
 * it could bring some row up to `least`.
 */
GA_INLINE bool ga_count_band(ga_pass *pass, const ga_worker *worker, const uint64_t *tokens, uint32_t ntokens,
                             uint32_t least) {
    ga_search_local *local = pass->local;
    ga_clear_counters(pass, worker);
    pass->marks = UINT64_MAX;
    for (uint32_t stage = worker->thread; stage < GA_COUNT_STAGES; stage += GA_BLOCK_THREADS)
        local->marks[stage] = 0;

    /* The last batch is a full one, so that it has the most lists to choose from. */
    for (uint32_t nspans = ntokens ? (ntokens - 1) % GA_SPANS + 1 : 0;; tokens += nspans, nspans = GA_SPANS) {
        for (uint32_t s = worker->thread; s < nspans; s += GA_BLOCK_THREADS)
            local->spans[s] = ga_find_span(pass, tokens[s], ntokens - 1 - s);
        ga_block_sync();
        ntokens -= nspans;
        uint32_t later = ntokens > 0 || nspans == 0 ? 0 : ga_lists_to_put_off(least, nspans);
        const ga_span *spans = later ? ga_order_spans(local, worker, nspans) : local->spans;
        for (uint32_t stage = 0, done = 0;; stage++, later = stage + 1 < GA_COUNT_STAGES ? later / 2 : 0) {
            ga_count_spans(pass, worker, spans + done, nspans - later - done);
            done = nspans - later;
            if (ntokens == 0 && least > 0 &&
                !ga_keep_marks(pass, worker, least - later, &local->marks[stage]))
                return false;
            if (later == 0)
                break;
        }
        if (ntokens == 0)
            return true;
    }
}

#endif
