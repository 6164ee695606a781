/*
 * Top-k by match counting. For each band that could still matter, a block decodes the probe's lists into
 * counters in local memory, and then collects the rows whose keys are within the probe's bound. The bound
 * tightens whenever k candidates have been sorted.
 */
#ifndef GA_KERNELS_SEARCH_H
#define GA_KERNELS_SEARCH_H

#include "core/kernels/sort.h"
#include "core/search/decode.h"
#include "core/search/probe.h"

/* A counter's top bit stays clear, so that one addition compares all those in a word. */
#define GA_NARROW_COUNT 127

/* The same in all of a block's threads, but for the postings that each has handed out. */
typedef struct {
    const ga_search_args *args;
    ga_search_local *local;
    uint64_t *candidates;
    ga_probe *probe;
    const uint64_t *tokens;
    uint64_t from, to, postings;
    uint32_t ntokens;
    uint32_t sorted; /* the first so many candidates */
} ga_hunt;

GA_INLINE uint32_t ga_most_shared(const ga_hunt *hunt, const ga_band *band) {
    return GA_MIN(hunt->ntokens, GA_MAX(band->most_length, 1) - 1);
}

GA_INLINE bool ga_could_qualify(const ga_hunt *hunt, const ga_band *band, uint64_t first_position,
                                uint32_t shared) {
    const uint32_t grade = ga_grade(hunt->args->metric, shared, hunt->ntokens, GA_MAX(band->least_length, 1));
    return ga_key(grade, first_position) <= hunt->to;
}

/* The fewest tokens that a row of the band must share, or one more than any can. */
GA_INLINE uint32_t ga_least_shared(const ga_hunt *hunt, const ga_band *band, uint64_t first_position) {
    uint32_t low = 0, high = ga_most_shared(hunt, band) + 1;
    while (low < high) {
        const uint32_t middle = (low + high) / 2;
        if (ga_could_qualify(hunt, band, first_position, middle))
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

GA_INLINE ga_span ga_find_span(const ga_segment *segment, const ga_band *band, uint64_t token) {
    ga_span span = {{NULL, 0, 0, 0}, 0, 0};
    const ga_directory_entry *entry = ga_segment_find(segment, token);
    if (entry) {
        span.list = ga_segment_list(segment, entry);
        span.first = ga_list_seek(&span.list, band->first_row);
        const uint32_t last = ga_list_seek(&span.list, band->first_row + band->rows - 1);
        span.count = GA_MAX(last, span.first) - span.first + 1;
    }
    return span;
}

GA_INLINE void ga_count_packet(const ga_worker *worker, const ga_packet *packet, uint32_t first_row,
                               uint32_t nrows, uint64_t *counters, uint32_t bits) {
    uint32_t rows[GA_LANE_VALUES];
    const uint32_t count = ga_decode_packet(worker, packet, rows);
    GA_EACH_VALUE (i, count)
        ga_local_increment(counters, rows[i] - first_row, bits, i < count && rows[i] - first_row < nrows);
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
GA_INLINE void ga_count_spans(ga_hunt *hunt, const ga_worker *worker, const ga_band *band, uint32_t nspans,
                              uint32_t bits) {
    const ga_span *spans = hunt->local->spans;
    uint32_t turn = worker->lane * (GA_BLOCK_THREADS / GA_LANES) + worker->thread / GA_LANES;
    for (uint32_t s = 0, found = GA_LANES; found == GA_LANES; turn += GA_BLOCK_THREADS) {
        for (; s < nspans && turn >= spans[s].count; s++)
            turn -= spans[s].count;
        ga_packet own = {NULL, 0, 0, 0, 0, 0};
        if (s < nspans)
            own = ga_list_packet(&spans[s].list, spans[s].first + turn);
        hunt->postings += own.count;
        found = ga_lanes_sum(s < nspans);
        for (uint32_t lane = 0; lane < found; lane++) {
            const ga_packet packet = ga_packet_of_lane(own, lane);
            ga_count_packet(worker, &packet, band->first_row, band->rows, hunt->local->counters, bits);
        }
    }
}

GA_INLINE void ga_count_band(ga_hunt *hunt, const ga_worker *worker, const ga_segment *segment,
                             const ga_band *band, uint32_t bits) {
    ga_search_local *local = hunt->local;
    for (uint32_t w = worker->thread, words = GA_DIV_UP(band->rows * bits, 64); w < words;
         w += GA_BLOCK_THREADS)
        local->counters[w] = 0;
    for (uint32_t first = 0; first < hunt->ntokens; first += GA_SPANS) {
        const uint32_t nspans = GA_MIN(hunt->ntokens - first, GA_SPANS);
        if (first > 0)
            ga_block_sync();
        for (uint32_t s = worker->thread; s < nspans; s += GA_BLOCK_THREADS)
            local->spans[s] = ga_find_span(segment, band, hunt->tokens[first + s]);
        ga_block_sync();
        ga_count_spans(hunt, worker, band, nspans, bits);
    }
    ga_block_sync();
}

/* Returns false if the row qualifies and there is no room for it. */
GA_INLINE bool ga_offer_row(const ga_hunt *hunt, const ga_segment *segment, uint32_t row, uint32_t shared) {
    const uint32_t grade = ga_grade(hunt->args->metric, GA_MIN(shared, hunt->ntokens), hunt->ntokens,
                                    ga_row_length(segment, row));
    if (grade > ga_key_grade(hunt->to))
        return true;
    const uint64_t key = ga_key(grade, ga_row_position(segment, row));
    if (key < hunt->from || key > hunt->to || ga_row_is_dead(segment, row))
        return true;
    const uint32_t place = ga_local_take(&hunt->local->ncandidates);
    if (place >= GA_CANDIDATE_ROOM(hunt->args->k))
        return false;
    hunt->candidates[place] = key;
    return true;
}

/* Offers this thread's rows from `row` on. Returns the one to go on from. */
GA_INLINE uint32_t ga_offer_rows(const ga_hunt *hunt, const ga_segment *segment, const ga_band *band,
                                 uint32_t row, uint32_t bits) {
    const uint32_t per_word = 64 / bits, words = GA_DIV_UP(band->rows, per_word);
    const uint64_t field = GA_BIT(bits) - 1, ones = UINT64_MAX / field, tops = ones << (bits - 1);
    const uint64_t bias = tops - ones * ga_least_shared(hunt, band, segment->header.first_position);
    const uint64_t *counters = hunt->local->counters;
    uint64_t unseen = tops << row % per_word * bits;
    for (uint32_t w = row / per_word; w < words; w += GA_BLOCK_THREADS, unseen = tops) {
        for (uint64_t hits = (counters[w] + bias) & unseen; hits; hits &= hits - 1) {
            const uint32_t within = (uint32_t)ga_trailing_zeros(hits) / bits;
            row = w * per_word + within;
            if (row < band->rows && !ga_offer_row(hunt, segment, band->first_row + row,
                                                  (uint32_t)(counters[w] >> within * bits & field)))
                return row;
        }
    }
    return words * per_word;
}

/* Drops all but the k least of so many candidates, and shares the bound with the probe's other parts. */
GA_INLINE void ga_keep_best(ga_hunt *hunt, const ga_worker *worker, uint32_t count) {
    const uint32_t k = hunt->args->k;
    ga_block_sort(worker, hunt->candidates, count);
    hunt->sorted = GA_MIN(count, k);
    if (worker->thread == 0) {
        uint64_t cutoff = count >= k ? ~hunt->candidates[k - 1] : 0;
        if (hunt->args->parts > 1) {
            ga_atomic_max(&hunt->probe->cutoff, cutoff);
            const uint64_t shared = ga_load_relaxed(&hunt->probe->cutoff);
            cutoff = GA_MAX(cutoff, shared);
        }
        hunt->local->cutoff = cutoff;
        hunt->local->ncandidates = hunt->sorted;
    }
    ga_block_sync();
    hunt->to = GA_MIN(hunt->to, ~hunt->local->cutoff);
}

GA_INLINE uint32_t ga_count_candidates(const ga_hunt *hunt) {
    ga_block_sync();
    const uint32_t count = hunt->local->ncandidates;
    ga_block_sync();
    return count;
}

/* When the candidates overflow, each thread offers the row that did not fit again, under a tighter bound. */
GA_INLINE void ga_search_band(ga_hunt *hunt, const ga_worker *worker, const ga_segment *segment,
                              const ga_band *band, uint32_t bits) {
    const uint32_t k = hunt->args->k, room = GA_CANDIDATE_ROOM(k);
    ga_count_band(hunt, worker, segment, band, bits);
    uint32_t row = worker->thread * (64 / bits), count;
    do {
        row = ga_offer_rows(hunt, segment, band, row, bits);
        count = ga_count_candidates(hunt);
        if (count >= k && count > hunt->sorted + k / 4)
            ga_keep_best(hunt, worker, GA_MIN(count, room));
    } while (count > room);
}

GA_INLINE void ga_visit_band(ga_hunt *hunt, const ga_worker *worker, ga_band band) {
    const ga_segment *segment = &hunt->args->segments[band.segment];
    const uint32_t most = ga_most_shared(hunt, &band), end = band.first_row + band.rows;
    if (!ga_could_qualify(hunt, &band, segment->header.first_position, most))
        return;
    if (most <= GA_NARROW_COUNT) {
        ga_search_band(hunt, worker, segment, &band, 8);
        return;
    }
    for (; band.first_row < end; band.first_row += GA_BAND_ROWS / 4) {
        band.rows = GA_MIN(end - band.first_row, GA_BAND_ROWS / 4);
        ga_search_band(hunt, worker, segment, &band, 32);
    }
}

/* The best rows are likely to be as long as the probe, or by overlap the longest. */
GA_INLINE uint32_t ga_likeliest_band(const ga_search_args *args, uint32_t ntokens) {
    uint32_t low = 0, high = args->nbands - 1;
    while (low < high) {
        const uint32_t middle = (low + high) / 2;
        if (args->metric == GA_METRIC_JACCARD && args->bands[middle].most_length > ntokens)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

GA_INLINE void ga_kernel_search(const ga_search_args *args, ga_worker *worker) {
    ga_search_local *local = (ga_search_local *)worker->local;
    for (uint32_t item; ga_next_item(worker, args->nprobes * args->parts, &item);) {
        ga_probe *probe = &args->probes[item / args->parts];
        ga_hunt hunt = {
            args,      local, (uint64_t *)(local + 1), probe, args->tokens + probe->first_token, probe->from,
            probe->to, 0,     probe->ntokens,          0};
        if (worker->thread == 0)
            local->postings = local->ncandidates = 0;

        /* Outwards from the likeliest band, to either side in turn. */
        const uint32_t start = ga_likeliest_band(args, hunt.ntokens) + args->nbands;
        for (uint32_t step = item % args->parts; step < args->nbands; step += args->parts)
            ga_visit_band(&hunt, worker,
                          args->bands[(step % 2 ? start - (step + 1) / 2 : start + step / 2) % args->nbands]);

        if (hunt.postings)
            ga_local_add(&local->postings, 1, 0, (int64_t)hunt.postings);
        const uint32_t count = ga_count_candidates(&hunt);
        if (count > hunt.sorted)
            ga_keep_best(&hunt, worker, count);
        uint64_t *found = args->found + (size_t)item * (args->k + 1);
        for (uint32_t i = worker->thread; i < args->k; i += GA_BLOCK_THREADS)
            found[i] = i < hunt.sorted ? hunt.candidates[i] : GA_NO_KEY;
        if (worker->thread == 0)
            found[args->k] = ga_local_sum(&local->postings, 1, 0);
        ga_block_sync();
    }
}

#endif
