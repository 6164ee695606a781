/*
 * Scores the rows of a segment whose postings carry positions. Laying the probe along a row at some shift is
 * a diagonal. Each diagonal of each row has a counter, and a row's score is its greatest.
 */
#ifndef GA_SEARCH_ALIGN_H
#define GA_SEARCH_ALIGN_H

#include "core/search/count.h"

/* The counters' memory starts with so many rows' scores, of 32 bits each. The rest is for diagonals. */
#define GA_SCORED_ROWS 1024
#define GA_SCORE_WORDS (GA_SCORED_ROWS / 2)
#define GA_DIAGONAL_WORDS (GA_BAND_ROWS / 8 - GA_SCORE_WORDS)

/* How the rows of one shelf are counted. */
typedef struct {
    ga_shelf shelf;
    uint32_t bits;  /* in a diagonal's counter */
    uint32_t words; /* of counters for each row */
} ga_alignment;

GA_INLINE ga_alignment ga_plan_alignment(ga_shelf shelf, uint32_t row_tokens, uint32_t probe_tokens) {
    const uint32_t bits = GA_MIN(row_tokens, probe_tokens) <= GA_NARROW_COUNT ? 8 : 32;
    const ga_alignment plan = {shelf, bits, GA_DIV_UP(GA_MAX(row_tokens + probe_tokens, 1) * bits, 64)};
    return plan;
}

/* A row with more diagonals than there is room for is alone, and is gone through in several windows. */
GA_INLINE uint32_t ga_rows_at_once(const ga_alignment *plan) {
    return GA_MIN(GA_MAX(GA_DIAGONAL_WORDS / plan->words, 1), GA_SCORED_ROWS);
}

/* Raises a score to the greatest of these counters, if that is at least `least`. */
GA_INLINE uint32_t ga_best_diagonal(const ga_pass *pass, const uint64_t *words, uint32_t count,
                                    uint32_t least, uint32_t score) {
    const uint64_t tops = ga_top_bits(pass), bias = ga_counter_bias(pass, GA_MAX(least, 1));
    for (uint32_t w = 0; w < count; w++)
        for (uint64_t hits = (words[w] + bias) & tops; hits; hits &= hits - 1) {
            const uint32_t first_bit = (uint32_t)ga_trailing_zeros(hits) + 1 - pass->bits;
            score = GA_MAX(score, (uint32_t)(words[w] >> first_bit & (GA_BIT(pass->bits) - 1)));
        }
    return score;
}

/* Like ga_count_band, for a pass with 32-bit counters. Scores below `least` may come out too low. */
GA_INLINE bool ga_align_band(ga_pass *rows, const ga_worker *worker, const ga_alignment *plan,
                             const uint64_t *tokens, uint32_t ntokens, uint32_t least) {
    const uint32_t per_word = 64 / plan->bits, words = rows->rows * plan->words;
    uint32_t *scores = (uint32_t *)rows->counters;
    for (uint32_t row = worker->thread; row < GA_ROUND_UP(rows->rows, 2); row += GA_BLOCK_THREADS)
        scores[row] = 0;
    ga_pass pass =
        ga_pass_over(rows->local, rows->segment, ga_first_slot(&plan->shelf, rows->first_row), 0, plan->bits);
    pass.counters += GA_SCORE_WORDS;
    pass.aligned = true;
    pass.slot_bits = plan->shelf.bits;
    pass.slots = rows->rows << plan->shelf.bits;
    pass.pitch = plan->words * per_word;
    bool any = false;
    for (uint32_t done = 0; done < words; done += GA_DIAGONAL_WORDS) {
        const uint32_t count = GA_MIN(words - done, GA_DIAGONAL_WORDS);
        pass.window = done * per_word;
        pass.rows = count * per_word;
        if (!ga_count_band(&pass, worker, tokens, ntokens, least))
            continue;
        for (uint32_t row = worker->thread; row < rows->rows; row += GA_BLOCK_THREADS)
            scores[row] = ga_best_diagonal(&pass, pass.counters + row * plan->words,
                                           GA_MIN(plan->words, count), least, scores[row]);
        ga_block_sync();
        any = true;
    }
    rows->postings += pass.postings;
    return any;
}

#endif
