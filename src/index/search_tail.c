/* Compares each probe with each recent row, for a search whose device has not. */
#include "index/search.h"

#include "miscadmin.h"

#define SIEVE_BITS 12

static inline uint32 sieve_place(uint64 token) {
    return (uint32)(token * UINT64CONST(0x9E3779B97F4A7C15) >> (64 - SIEVE_BITS));
}

/* The sieve counts at least the shared tokens, which is enough to rule out nearly every row. */
static uint32 find_rows(const GaSearch *search, const ga_probe *probe, const GaTail *tail, uint64 to,
                        uint64 *found) {
    const uint64 *tokens = search->tokens + probe->first_token;
    uint8 sieve[1 << SIEVE_BITS] = {0};
    uint32 nfound = 0;
    for (uint32 t = 0; t < probe->ntokens; t++)
        sieve[sieve_place(tokens[t])] = 1;
    for (const uint64 *row = tail->words; row < tail->end; row = ga_next_recent_row(row)) {
        uint32 most = 0;
        for (uint32 t = 0, count = ga_row_word_tokens(*row); t < count; t++)
            most += sieve[sieve_place(row[1 + t])];
        const uint64 key = ga_recent_row_key(row, most, search->metric, tokens, probe->ntokens, to);
        if (key != GA_NO_KEY && key >= probe->from && key <= to)
            found[nfound++] = key;
    }
    return nfound;
}

void ga_search_tail(const GaSearch *search, const GaTail *tail) {
    if (tail->rows == 0)
        return;
    uint64 *found = palloc(Max(tail->rows, search->k) * sizeof *found);
    for (uint32 p = 0; p < search->nprobes; p++) {
        const ga_probe *probe = &search->probes[p];
        uint64 *best = search->keys + (size_t)p * search->k;
        CHECK_FOR_INTERRUPTS();
        uint32 count = find_rows(search, probe, tail, Min(probe->to, best[search->k - 1]), found);
        ga_sort_words(found, count);
        while (count < search->k)
            found[count++] = GA_NO_KEY;
        ga_merge_keys(best, found, search->k);
    }
}
