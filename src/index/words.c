/*
 * pg_trgm does not try every stretch of a row's trigrams. It moves the end of one stretch along the row, and
 * each time moves the start on to the first place that gives the greatest similarity, never to go back. The
 * answer is the greatest that it meets.
 *
 * Here the row is cut into steps, so that a stretch can start only where a step does. For strict similarity
 * they are words. Otherwise one starts at each trigram that the probe has, since to start at any other never
 * gains.
 */
#include "index/words.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"

/* The distinct trigrams of a stretch, or those of them that were last seen in one step. */
typedef struct {
    uint32 all, shared;
} Counts;

/* Steps are numbered on from row to row, so the table need not be emptied after each. */
typedef struct {
    uint32 trigram; /* with TAKEN, and with IN_PROBE if so */
    uint32 step;    /* in which it was last seen */
} Slot;

#define TAKEN (UINT32_C(1) << 30)
#define IN_PROBE (UINT32_C(1) << 31)

struct GaWords {
    GaTokens probe, row;
    bool strict;
    Slot *slots;
    uint32 bits, taken;
    uint32 first_step; /* of the next row */
    Counts *steps;     /* of this row */
    uint32 most_steps;
};

typedef struct {
    Counts counts;
    uint32 start, end; /* among the row's steps */
    float4 best;
} Stretch;

#define LEAST_SLOTS 512

GaWords *ga_words_create(const text *probe, bool strict) {
    GaWords *words = palloc(sizeof *words);
    *words = (GaWords){.probe = ga_tokens_create(),
                       .strict = strict,
                       .row = ga_tokens_create(),
                       .slots = palloc(0),
                       .steps = palloc(0)};
    ga_tokenize(&words->probe, PointerGetDatum(probe), TEXTOID, InvalidOid, GA_TOKEN_SET);
    return words;
}

static inline Slot *slot_for(GaWords *words, uint32 trigram) {
    uint32 place = trigram * 0x9E3779B1 >> (32 - words->bits);
    trigram |= TAKEN;
    while (words->slots[place].trigram && (words->slots[place].trigram & ~IN_PROBE) != trigram)
        place = (place + 1) & (GA_BIT(words->bits) - 1);
    words->taken += !words->slots[place].trigram;
    words->slots[place].trigram |= trigram;
    return &words->slots[place];
}

/* The table is kept a quarter full at most, since a search that goes past its first slot is seldom predicted.
 */
static void make_room(GaWords *words) {
    const uint32 count = words->row.count;
    if (count > words->most_steps) {
        words->steps = repalloc(words->steps, count * sizeof *words->steps);
        words->most_steps = count;
    }
    if ((uint64)(words->taken + count) * 4 < GA_BIT(words->bits) && words->first_step < PG_INT32_MAX)
        return;
    words->bits = pg_ceil_log2_32(Max((words->probe.count + count) * 8, LEAST_SLOTS));
    const size_t bytes = sizeof(Slot) << words->bits;
    words->slots = memset(repalloc(words->slots, bytes), 0, bytes);
    words->taken = 0;
    words->first_step = 1;
    for (uint32 t = 0; t < words->probe.count; t++)
        slot_for(words, (uint32)words->probe.items[t])->trigram |= IN_PROBE;
}

/* To the stretch's last step. */
static inline void add_trigram(GaWords *words, Stretch *stretch, Slot *slot) {
    const uint32 shared = slot->trigram / IN_PROBE;
    if (slot->step >= words->first_step + stretch->start) {
        words->steps[slot->step - words->first_step].all--;
        words->steps[slot->step - words->first_step].shared -= shared;
    } else {
        stretch->counts.all++;
        stretch->counts.shared += shared;
    }
    slot->step = words->first_step + stretch->end - 1;
    words->steps[stretch->end - 1].all++;
    words->steps[stretch->end - 1].shared += shared;
}

/* No later start can do better once even its shared trigrams alone would not. */
static inline void move_start(const GaWords *words, Stretch *stretch) {
    const uint32 probe = words->probe.count;
    Counts counts = stretch->counts;
    float4 best = 0;
    for (uint32 step = stretch->start; step < stretch->end; step++) {
        const float4 similarity = ga_similarity(GA_METRIC_JACCARD, counts.shared, probe, counts.all);
        if (similarity > best) {
            best = similarity;
            stretch->start = step;
            stretch->counts = counts;
        }
        counts.all -= words->steps[step].all;
        counts.shared -= words->steps[step].shared;
        if (ga_similarity(GA_METRIC_JACCARD, counts.shared, probe, counts.shared) <= best)
            break;
    }
    stretch->best = Max(stretch->best, best);
    CHECK_FOR_INTERRUPTS();
}

float4 ga_word_similarity(GaWords *words, const text *row) {
    ga_tokenize(&words->row, PointerGetDatum(row), TEXTOID, InvalidOid, GA_TOKEN_WORDS);
    make_room(words);
    Stretch stretch = {0};
    for (const uint64 *token = words->row.items, *end = token + words->row.count; token < end; token++) {
        Slot *slot = slot_for(words, (uint32)(*token & ~GA_STARTS_WORD));
        const bool starts = words->strict ? *token & GA_STARTS_WORD : slot->trigram & IN_PROBE;
        if (starts)
            words->steps[stretch.end++] = (Counts){0};
        if (stretch.end == 0)
            continue;
        add_trigram(words, &stretch, slot);
        if (words->strict ? token + 1 == end || token[1] & GA_STARTS_WORD : starts)
            move_start(words, &stretch);
    }
    words->first_step += stretch.end;
    return stretch.best;
}
