/* Counts how many of a probe's tokens each row of a band has, in a block's local memory. */
#ifndef GA_SEARCH_COUNT_H
#define GA_SEARCH_COUNT_H

#include "core/kernels/slabs.h"
#include "core/search/decode.h"
#include "core/search/probe.h"

/* A counter's top bit stays clear, so that one addition compares all those in a word. */
#define GA_NARROW_COUNT 127

/* One pass over a band. It is the same in all of a block's threads, but for the postings that each found. */
typedef struct {
    ga_search_local *local;
    const ga_segment *segment;
    uint64_t *counters;
    uint32_t first_row, rows;
    uint32_t bits; /* in a counter: 8 or 32 */
    uint64_t postings;

    /* In an aligned pass, first_row is the first of so many slots, and `rows` counts diagonals. */
    bool aligned;
    uint32_t slots, slot_bits;
    uint32_t pitch;  /* diagonals for each row */
    uint32_t window; /* the first one that has a counter */
} ga_pass;

GA_INLINE ga_pass ga_pass_over(ga_search_local *local, const ga_segment *segment, uint32_t first_row,
                               uint32_t rows, uint32_t bits) {
    const ga_pass pass = {local, segment, local->counters, first_row, rows, bits, 0, false, 0, 0, 0, 0};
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
        span.first = ga_list_seek(&span.list, pass->first_row + from);
        const uint32_t last = ga_list_seek(&span.list, pass->first_row + end - 1);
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

/*
 * The lanes' groups take the packets of all the lists in turn, so a long list is spread over the block.
 * Finding a packet costs as much as decoding it, so each lane finds one, and then all decode each of those.
 */
GA_INLINE void ga_count_spans(ga_pass *pass, const ga_worker *worker, const ga_span *spans, uint32_t nspans) {
    uint32_t turn = worker->lane * (GA_BLOCK_THREADS / GA_LANES) + worker->thread / GA_LANES;
    for (uint32_t s = 0, found = GA_LANES; found == GA_LANES; turn += GA_BLOCK_THREADS) {
        for (; s < nspans && turn >= spans[s].count; s++)
            turn -= spans[s].count;
        ga_packet own = {NULL, 0, 0, 0, 0, 0};
        if (s < nspans)
            own = ga_list_packet(&spans[s].list, spans[s].first + turn);
        const uint32_t shift = pass->aligned && s < nspans ? spans[s].shift : 0;
        pass->postings += own.count;
        found = ga_lanes_sum(s < nspans);
        for (uint32_t lane = 0; lane < found; lane++) {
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

GA_INLINE bool ga_any_row_has(const ga_pass *pass, const ga_worker *worker, uint32_t least) {
    const uint64_t bias = ga_counter_bias(pass, least);
    uint64_t hits = 0;
    for (uint32_t w = worker->thread, words = ga_counter_words(pass); w < words; w += GA_BLOCK_THREADS)
        hits |= pass->counters[w] + bias;
    return ga_block_any(hits & ga_top_bits(pass));
}

GA_INLINE void ga_clear_counters(const ga_pass *pass, const ga_worker *worker) {
    for (uint32_t w = worker->thread, words = ga_counter_words(pass); w < words; w += GA_BLOCK_THREADS)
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

/*
 * Returns false, with the counts unfinished, once it knows that no row has `least` of the tokens. A few lists
 * hold most of the postings, so those are put off: they are read only if they could bring some row up to
 * that. With too many put off, some row nearly always could.
 */
GA_INLINE bool ga_count_band(ga_pass *pass, const ga_worker *worker, const uint64_t *tokens, uint32_t ntokens,
                             uint32_t least) {
    ga_search_local *local = pass->local;
    ga_clear_counters(pass, worker);

    /* The last batch is a full one, so that it has the most lists to choose from. */
    for (uint32_t nspans = ntokens ? (ntokens - 1) % GA_SPANS + 1 : 0;; tokens += nspans, nspans = GA_SPANS) {
        for (uint32_t s = worker->thread; s < nspans; s += GA_BLOCK_THREADS)
            local->spans[s] = ga_find_span(pass, tokens[s], ntokens - 1 - s);
        ga_block_sync();
        ntokens -= nspans;
        const uint32_t later = ntokens > 0 ? 0 : GA_MIN(least * 3 / 8, nspans / 2);
        const ga_span *spans = later ? ga_order_spans(local, worker, nspans) : local->spans;
        for (uint32_t done = 0, count = nspans - later; done < nspans; done += count, count = later) {
            if (done > 0 && !ga_any_row_has(pass, worker, least - later))
                return false;
            ga_count_spans(pass, worker, spans + done, count);
        }
        if (ntokens == 0)
            return true;
    }
}

#endif
