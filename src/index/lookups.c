/*
 * Nothing is searched for until a scan asks. The probes of the rows that follow then go along with its own.
 * A scan that needs more keys starts the next round, which takes along the probes that have not run out.
 * Keys are handed over only for the very search that found them, so a wrong guess costs only time.
 */
#include "index/lookups.h"

/* Enough to go from one key to GA_MAX_DEVICE_KEYS. */
#define ROUNDS 4

#define LEAST_REACH 2
#define FIRST_REACH 16
#define MOST_REACH 16384

typedef struct {
    const uint64 *tokens; /* NULL if nothing is known of the row's search */
    ga_probe probe;
    ga_metric metric;
    uint32 rounds; /* that it has come to */
    uint64 from[ROUNDS];
    const uint64 *keys[ROUNDS];
} Lookup;

/* A round holds the keys of its latest search. */
typedef struct {
    uint64 *keys;
    uint32 k, first, end;
    uint32 reach;          /* the most probes to take */
    uint32 searched, used; /* since the reach was set */
} Round;

struct GaLookups {
    GaRowsAhead *rows;
    Lookup *items;
    Round rounds[ROUNDS];
};

GaLookups *ga_lookups_create(GaRowsAhead *rows) {
    GaLookups *lookups = palloc0(sizeof *lookups);
    lookups->rows = rows;
    for (int r = 0; r < ROUNDS; r++)
        lookups->rounds[r].reach = FIRST_REACH;
    return lookups;
}

void ga_lookups_clear(GaLookups *lookups) {
    lookups->items = NULL;
    for (Round *round = lookups->rounds; round < lookups->rounds + ROUNDS; round++) {
        round->keys = NULL;
        round->first = round->end = 0;
    }
}

void ga_lookups_add(GaLookups *lookups, const GaSearch *search) {
    const GaRowsAhead *rows = lookups->rows;
    const size_t bytes = search->ntokens * sizeof(uint64);
    if (!lookups->items)
        lookups->items = MemoryContextAllocZero(rows->memory, rows->capacity * sizeof(Lookup));
    lookups->items[rows->row] =
        (Lookup){.tokens = memcpy(MemoryContextAlloc(rows->memory, bytes), search->tokens, bytes),
                 .probe = *search->probes,
                 .metric = search->metric,
                 .rounds = 1,
                 .from = {search->probes->from}};
}

/* Few keys are used if the scans are mostly skipped, answered from a cache, or content with earlier keys. */
static void adapt_reach(Round *round) {
    if (round->searched < round->reach)
        return;
    const bool paid = (round->used - 1) * 8 >= round->searched;
    round->reach = paid ? Min(round->reach * 4, MOST_REACH) : Max(round->reach / 4, LEAST_REACH);
    round->searched = round->used = 0;
}

static void forget_keys(GaLookups *lookups, uint32 r) {
    Round *round = &lookups->rounds[r];
    for (uint32 i = round->first; i < round->end; i++)
        lookups->items[i].keys[r] = NULL;
    if (round->keys)
        pfree(round->keys);
}

/* Returns the keys of the current row, which comes first. */
static const uint64 *search_round(GaLookups *lookups, uint32 r, GaSearch search) {
    GaRowsAhead *rows = lookups->rows;
    Round *round = &lookups->rounds[r];
    forget_keys(lookups, r);
    adapt_reach(round);
    const uint32 most = Min(Min(round->reach, rows->capacity - rows->row), GA_BATCH_KEYS / (search.k + 1));
    Lookup **chosen = palloc(most * sizeof *chosen);
    ga_probe *probes = palloc(most * sizeof *probes);
    search.nprobes = search.ntokens = 0;
    for (round->end = round->first = rows->row;
         round->end < rows->capacity && search.nprobes < most && search.ntokens < GA_BATCH_TOKENS;) {
        Lookup *lookup = &lookups->items[round->end++];
        if (lookup->rounds <= r || lookup->metric != search.metric)
            continue;
        ga_probe *probe = &probes[search.nprobes];
        chosen[search.nprobes++] = lookup;
        *probe = lookup->probe;
        probe->from = lookup->from[r];
        probe->first_token = search.ntokens;
        search.ntokens += probe->ntokens;
    }
    uint64 *tokens = palloc(search.ntokens * sizeof *tokens);
    for (uint32 p = 0; p < search.nprobes; p++)
        memcpy(tokens + probes[p].first_token, chosen[p]->tokens, probes[p].ntokens * sizeof *tokens);
    search.probes = probes;
    search.tokens = tokens;
    search.keys = round->keys =
        MemoryContextAlloc(rows->memory, (size_t)search.nprobes * search.k * sizeof(uint64));
    round->k = search.k;
    ga_search(&search);
    for (uint32 p = 0; p < search.nprobes; p++) {
        Lookup *lookup = chosen[p];
        lookup->keys[r] = search.keys + (size_t)p * search.k;
        const uint64 last = lookup->keys[r][search.k - 1];
        if (last != GA_NO_KEY && lookup->rounds == r + 1 && lookup->rounds < ROUNDS)
            lookup->from[lookup->rounds++] = last + 1;
    }
    round->searched += search.nprobes;
    rows->probes += search.nprobes;
    rows->searches++;
    pfree(tokens);
    pfree(probes);
    pfree(chosen);
    return search.keys;
}

/* Apart from where the keys start. */
static bool is_same_search(const Lookup *lookup, const GaSearch *search) {
    ga_probe probe = *search->probes;
    probe.from = lookup->probe.from;
    return lookup->tokens && lookup->metric == search->metric &&
           memcmp(&probe, &lookup->probe, sizeof probe) == 0 &&
           memcmp(lookup->tokens, search->tokens, search->ntokens * sizeof(uint64)) == 0;
}

uint32 ga_lookups_answer(GaLookups *lookups, const GaSearch *search) {
    const Lookup *lookup = lookups->items ? &lookups->items[lookups->rows->row] : NULL;
    if (!lookup || search->k > GA_MAX_DEVICE_KEYS || !is_same_search(lookup, search))
        return 0;
    uint32 r = 0;
    while (r < lookup->rounds && lookup->from[r] != search->probes->from)
        r++;
    if (r == lookup->rounds)
        return 0;
    Round *round = &lookups->rounds[r];
    const uint64 *keys = lookup->keys[r] ? lookup->keys[r] : search_round(lookups, r, *search);
    round->used++;
    const uint32 count = Min(search->k, round->k);
    memcpy(search->keys, keys, count * sizeof(uint64));
    return count;
}
