/*
 * Top-k by match counting. For each band that could still matter, a block decodes the probe's lists into
 * counters in local memory, and then collects the rows whose keys are within the probe's bound. The bound
 * tightens whenever k candidates have been sorted.
 */
#ifndef GA_KERNELS_SEARCH_H
#define GA_KERNELS_SEARCH_H

#include "core/kernels/sort.h"
#include "core/search/align.h"

/* The same in all of a block's threads, but for the postings that each found. */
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

typedef enum {
    GA_FROM_SEGMENT,
    GA_FROM_RECENT
} ga_source;

GA_INLINE uint32_t ga_most_shared(const ga_hunt *hunt, const ga_band *band) {
    return GA_MIN(hunt->ntokens, GA_MAX(band->most_length, 1) - 1);
}

GA_INLINE bool ga_could_qualify(const ga_hunt *hunt, const ga_band *band, uint64_t first_position,
                                uint32_t shared) {
    /* At a given count, the shortest row is best, or by edits the one most nearly as long as the probe. */
    const uint32_t ideal =
        hunt->args->metric == GA_METRIC_EDITS ? GA_MIN(hunt->ntokens + 1, band->most_length) : 0;
    const uint32_t length = GA_MAX(band->least_length, ideal);
    const uint32_t grade = ga_grade(hunt->args->metric, shared, hunt->ntokens, GA_MAX(length, 1));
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

/* GA_NO_KEY for a dead row. It can also stand for any key past the bound. */
GA_INLINE uint64_t ga_segment_row_key(const ga_hunt *hunt, const ga_segment *segment, uint32_t row,
                                      uint32_t shared) {
    const uint32_t grade = ga_grade(hunt->args->metric, GA_MIN(shared, hunt->ntokens), hunt->ntokens,
                                    ga_row_length(segment, row));
    if (grade > ga_key_grade(hunt->to) || ga_row_is_dead(segment, row))
        return GA_NO_KEY;
    return ga_key(grade, ga_row_position(segment, row));
}

/* Returns false if the row qualifies and there is no room for it. */
GA_INLINE bool ga_offer_row(const ga_hunt *hunt, ga_source source, const ga_segment *segment, uint32_t row,
                            uint32_t shared) {
    const ga_recent_view *recent = &hunt->args->recent;
    const uint64_t key = source == GA_FROM_RECENT
                             ? ga_recent_row_key(recent->words + recent->starts[row], shared,
                                                 hunt->args->metric, hunt->tokens, hunt->ntokens, hunt->to)
                             : ga_segment_row_key(hunt, segment, row, shared);
    if (key == GA_NO_KEY || key < hunt->from || key > hunt->to)
        return true;
    const uint32_t place = ga_local_take(&hunt->local->ncandidates);
    if (place >= GA_CANDIDATE_ROOM(hunt->args->k))
        return false;
    hunt->candidates[place] = key;
    return true;
}

/* Offers this thread's rows from `row` on. Returns the one to go on from. */
GA_INLINE uint32_t ga_offer_rows(const ga_hunt *hunt, ga_source source, const ga_pass *pass, uint32_t row,
                                 uint32_t least) {
    const uint32_t bits = pass->bits, per_word = 64 / bits, words = ga_counter_words(pass);
    const uint64_t field = GA_BIT(bits) - 1, tops = ga_top_bits(pass), bias = ga_counter_bias(pass, least);
    const uint64_t *counters = hunt->local->counters;
    uint64_t unseen = tops << row % per_word * bits;
    for (uint32_t w = row / per_word; w < words; w += GA_BLOCK_THREADS, unseen = tops) {
        if (!(pass->marks >> w / GA_MARK_WORDS & 1)) {
            w += (GA_MARK_WORDS - 1 - w % GA_MARK_WORDS) / GA_BLOCK_THREADS * GA_BLOCK_THREADS;
            continue;
        }
        for (uint64_t hits = (counters[w] + bias) & unseen; hits; hits &= hits - 1) {
            const uint32_t within = (uint32_t)ga_trailing_zeros(hits) / bits;
            row = w * per_word + within;
            if (row < pass->rows && !ga_offer_row(hunt, source, pass->segment, pass->first_row + row,
                                                  (uint32_t)(counters[w] >> within * bits & field)))
                return row;
        }
    }
    return words * per_word;
}

/* Drops all but the k least of so many candidates, and shares the bound with the probe's other parts. */
GA_INLINE void ga_keep_best(ga_hunt *hunt, const ga_worker *worker, uint32_t count) {
    const uint32_t k = hunt->args->k;
    ga_block_sort(worker->thread, hunt->candidates, count);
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
GA_INLINE void ga_collect(ga_hunt *hunt, const ga_worker *worker, ga_source source, const ga_pass *pass,
                          const ga_band *band, uint64_t first_position, uint32_t least) {
    const uint32_t k = hunt->args->k, room = GA_CANDIDATE_ROOM(k);
    for (uint32_t row = worker->thread * (64 / pass->bits);;
         least = ga_least_shared(hunt, band, first_position)) {
        row = ga_offer_rows(hunt, source, pass, row, least);
        const uint32_t count = ga_count_candidates(hunt);
        if (count >= k && count > hunt->sorted + k / 4)
            ga_keep_best(hunt, worker, GA_MIN(count, room));
        if (count <= room)
            return;
    }
}

GA_INLINE void ga_search_band(ga_hunt *hunt, const ga_worker *worker, const ga_segment *segment,
                              const ga_band *band, uint32_t bits, const ga_alignment *alignment) {
    const uint64_t first_position = segment->header.first_position;
    const uint32_t least = ga_least_shared(hunt, band, first_position);
    ga_pass pass = ga_pass_over(hunt->local, segment, band->first_row, band->rows, bits);
    const bool any = alignment ? ga_align_band(&pass, worker, alignment, hunt->tokens, hunt->ntokens, least)
                               : ga_count_band(&pass, worker, hunt->tokens, hunt->ntokens, least);
    hunt->postings += pass.postings;
    if (any)
        ga_collect(hunt, worker, GA_FROM_SEGMENT, &pass, band, first_position, least);
}

GA_INLINE void ga_search_recent(ga_hunt *hunt, const ga_worker *worker) {
    const ga_band band = {0, 0, hunt->args->recent.rows, 0, GA_MAX_TOKENS + 1};
    const ga_pass pass = ga_pass_over(hunt->local, NULL, 0, band.rows, 32);
    ga_count_recent(&pass, worker, &hunt->args->recent, hunt->tokens, hunt->ntokens);
    ga_collect(hunt, worker, GA_FROM_RECENT, &pass, &band, 0, ga_least_shared(hunt, &band, 0));
}

/* Takes the band's rows on each shelf, as many at a time as their diagonals have room. */
GA_INLINE void ga_search_shelves(ga_hunt *hunt, const ga_worker *worker, const ga_segment *segment,
                                 const ga_band *band) {
    for (ga_shelf shelf = ga_first_shelf(segment); shelf.bits < GA_SHELVES;
         shelf = ga_next_shelf(segment, shelf)) {
        const uint32_t end = GA_MIN(shelf.end_row, band->first_row + band->rows);
        ga_band part = *band;
        part.most_length = GA_MIN(band->most_length, (1u << shelf.bits) + 1);
        const ga_alignment plan = ga_plan_alignment(shelf, GA_MAX(part.most_length, 1) - 1, hunt->ntokens);
        for (part.first_row = GA_MAX(shelf.first_row, band->first_row);
             part.first_row < end &&
             ga_could_qualify(hunt, &part, segment->header.first_position, ga_most_shared(hunt, &part));
             part.first_row += part.rows) {
            part.rows = GA_MIN(end - part.first_row, ga_rows_at_once(&plan));
            ga_search_band(hunt, worker, segment, &part, 32, &plan);
        }
    }
}

GA_INLINE void ga_visit_band(ga_hunt *hunt, const ga_worker *worker, ga_band band, bool aligned) {
    const ga_segment *segment = &hunt->args->segments[band.segment];
    const uint32_t most = ga_most_shared(hunt, &band), end = band.first_row + band.rows;
    if (!ga_could_qualify(hunt, &band, segment->header.first_position, most))
        return;
    if (ga_key_grade(hunt->from) == GA_GRADE_NULL && band.least_length > 0)
        return;
    if (aligned) {
        if (segment->header.layout == GA_LAYOUT_SLOTS)
            ga_search_shelves(hunt, worker, segment, &band);
        return;
    }
    if (most <= GA_NARROW_COUNT) {
        ga_search_band(hunt, worker, segment, &band, 8, NULL);
        return;
    }
    for (; band.first_row < end; band.first_row += GA_BAND_ROWS / 4) {
        band.rows = GA_MIN(end - band.first_row, GA_BAND_ROWS / 4);
        ga_search_band(hunt, worker, segment, &band, 32, NULL);
    }
}

/* The best rows are likely to be as long as the probe, or the longest if length costs them nothing. */
GA_INLINE uint32_t ga_likeliest_band(const ga_search_args *args, uint32_t ntokens) {
    const bool longest = ga_metric_is_count(args->metric) || args->metric == GA_METRIC_CONTAINS;
    uint32_t low = 0, high = args->nbands - 1;
    while (low < high) {
        const uint32_t middle = (low + high) / 2;
        if (!longest && args->bands[middle].most_length > ntokens)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* Outwards from the likeliest band, to either side in turn. `start` is that band's number plus all bands. */
GA_INLINE ga_band ga_band_at_step(const ga_search_args *args, uint32_t start, uint32_t step) {
    return args->bands[(step % 2 ? start - (step + 1) / 2 : start + step / 2) % args->nbands];
}

GA_INLINE void ga_hunt_probes(const ga_search_args *args, ga_worker *worker, bool aligned) {
    ga_search_local *local = (ga_search_local *)worker->local;
    for (uint32_t item; ga_next_item(worker, args->nprobes * args->parts, &item);) {
        ga_probe *probe = &args->probes[item / args->parts];
        ga_hunt hunt = {
            args,      local, (uint64_t *)(local + 1), probe, args->tokens + probe->first_token, probe->from,
            probe->to, 0,     probe->ntokens,          0};
        if (worker->thread == 0)
            local->postings = local->ncandidates = 0;

        const uint32_t start = ga_likeliest_band(args, hunt.ntokens) + args->nbands;
        for (uint32_t step = item % args->parts; step < args->nbands; step += args->parts)
            ga_visit_band(&hunt, worker, ga_band_at_step(args, start, step), aligned);
        if (args->recent.rows > 0 && item % args->parts == args->parts - 1)
            ga_search_recent(&hunt, worker);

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

GA_INLINE void ga_kernel_search(const ga_search_args *args, ga_worker *worker) {
    ga_hunt_probes(args, worker, false);
}

/* For GA_METRIC_ALIGNED. In one kernel, it would cost the other metrics registers. */
GA_INLINE void ga_kernel_align(const ga_search_args *args, ga_worker *worker) {
    ga_hunt_probes(args, worker, true);
}

/* With so large a k, the candidates are never sorted and never overflow. */
GA_INLINE void ga_kernel_list_keys(const ga_key_list_args *list, ga_worker *worker) {
    const ga_search_args *args = &list->search;
    ga_search_local *local = (ga_search_local *)worker->local;
    ga_probe *probe = args->probes;
    const uint32_t start = ga_likeliest_band(args, probe->ntokens) + args->nbands;
    for (uint32_t item; ga_next_item(worker, list->nsteps, &item);) {
        uint64_t *staged = list->staged + (size_t)item * list->band_rows;
        ga_hunt hunt = {args,        local,    staged, probe,          args->tokens + probe->first_token,
                        probe->from, list->to, 0,      probe->ntokens, 0};
        if (worker->thread == 0)
            local->ncandidates = 0;
        ga_visit_band(&hunt, worker, ga_band_at_step(args, start, list->first_step + item),
                      args->metric == GA_METRIC_ALIGNED);
        if (hunt.postings)
            ga_atomic_add(&list->totals->postings, hunt.postings);
        const uint32_t count = ga_count_candidates(&hunt);
        if (worker->thread == 0)
            local->cutoff = list->listed + ga_fetch_add(&list->totals->keys, count);
        ga_block_sync();
        for (uint32_t i = worker->thread; i < count; i += GA_BLOCK_THREADS)
            args->found[local->cutoff + i] = staged[i];
        ga_block_sync();
    }
}

#endif
