/* An index scan takes keys from the search a batch at a time, and asks for more after the last one. */
#include "index/handler.h"

#include "access/relscan.h"
#include "pgstat.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "index/hints.h"
#include "index/measure.h"
#include "index/operators.h"
#include "index/search.h"
#include "index/verify.h"

#define DEFAULT_KEYS 64
#define SIFTED_AT_ONCE 64

/* Where the search gives only bounds, many rows are verified for each that is returned. */
#define KEYS_PER_WORD_ROW 16
#define KEYS_PER_EDITED_ROW 64

typedef struct {
    GaScanLink *link;
    GaVerifier *verifier;
    GaMeasurer *sieve;
    GaQuery query, other;
    ga_probe probe;
    bool started, exhausted, null_probe, bounds_only, sifts;
    uint32 doubtful_grade; /* rows from this grade on may fail the scan's conditions */
    uint64 *keys;
    uint32 sifted;         /* the keys before this one */
    uint32 k, nkeys, next; /* the last search was for k, and found so many */
} GaScan;

IndexScanDesc ga_begin_scan(Relation index, int nkeys, int norderbys) {
    if (norderbys > 1)
        elog(ERROR, "index \"%s\" can order by only one distance", RelationGetRelationName(index));
    IndexScanDesc scan = RelationGetIndexScan(index, nkeys, norderbys);
    GaScan *self = scan->opaque = palloc(sizeof *self);
    *self =
        (GaScan){.query.tokens = ga_tokens_create(), .other.tokens = ga_tokens_create(), .keys = palloc(0)};
    scan->xs_orderbyvals = palloc0(norderbys * sizeof(Datum));
    scan->xs_orderbynulls = palloc0(norderbys * sizeof(bool));
    return scan;
}

void ga_rescan(IndexScanDesc scan, ScanKey keys, int nkeys, ScanKey orderbys, int norderbys) {
    if (keys && scan->numberOfKeys > 0)
        memmove(scan->keyData, keys, scan->numberOfKeys * sizeof *keys);
    if (orderbys && scan->numberOfOrderBys > 0)
        memmove(scan->orderByData, orderbys, scan->numberOfOrderBys * sizeof *orderbys);
    ((GaScan *)scan->opaque)->started = false;
}

void ga_end_scan(IndexScanDesc scan) {
    GaScan *self = scan->opaque;
    pfree(self->query.tokens.items);
    pfree(self->other.tokens.items);
    if (self->verifier)
        ga_verifier_free(self->verifier);
    if (self->sieve)
        ga_measurer_free(self->sieve);
    pfree(self->keys);
    pfree(self);
    pfree(scan->xs_orderbyvals);
    pfree(scan->xs_orderbynulls);
}

static bool is_same_search(const GaQuery *a, const GaQuery *b) {
    return a->metric == b->metric && a->tokens.count == b->tokens.count &&
           memcmp(a->tokens.items, b->tokens.items, a->tokens.count * sizeof(uint64)) == 0;
}

static bool needs_every_token(const GaQuery *query) {
    return query->metric == GA_METRIC_CONTAINS && query->last_grade == 0;
}

/* Without an ORDER BY, the search is for the condition with the most tokens, or for several like LIKE. */
static void choose_condition(IndexScanDesc scan) {
    GaScan *self = scan->opaque;
    GaQuery *chosen = &self->query, *other = &self->other;
    for (ScanKey key = scan->keyData; key < scan->keyData + scan->numberOfKeys; key++) {
        ga_read_query(other, scan->indexRelation, key->sk_strategy, key->sk_argument);
        if (key > scan->keyData && needs_every_token(chosen) && needs_every_token(other) &&
            chosen->tokens.count + other->tokens.count <= GA_MAX_TOKENS) {
            for (uint32 t = 0; t < other->tokens.count; t++)
                ga_tokens_add(&chosen->tokens, other->tokens.items[t]);
            ga_make_distinct(&chosen->tokens, false);
        } else if (key == scan->keyData || other->tokens.count > chosen->tokens.count) {
            const GaQuery spare = *chosen;
            *chosen = *other;
            *other = spare;
        }
    }
    if (scan->numberOfKeys > 0)
        self->probe.to = ga_key(chosen->last_grade, GA_LAST_POSITION);
}

/* A condition with the search's own probe ends the scan early. Any other is left to the executor's recheck.
 */
static void apply_condition(GaScan *self, const GaQuery *condition) {
    const bool same = is_same_search(&self->query, condition);
    self->probe.to =
        Min(self->probe.to, ga_key(same ? condition->last_grade : GA_GRADE_UNRELATED, GA_LAST_POSITION));
    self->doubtful_grade = Min(self->doubtful_grade, same ? condition->doubtful_grade : 0);
}

static void read_keys(IndexScanDesc scan) {
    GaScan *self = scan->opaque;
    if (scan->numberOfOrderBys == 0)
        choose_condition(scan);
    else if (!self->null_probe)
        ga_read_query(&self->query, scan->indexRelation, scan->orderByData->sk_strategy,
                      scan->orderByData->sk_argument);
    self->probe.ntokens = self->query.tokens.count;
    if (scan->numberOfOrderBys == 0 && scan->numberOfKeys == 1) {
        apply_condition(self, &self->query);
        return;
    }
    for (ScanKey key = scan->keyData; key < scan->keyData + scan->numberOfKeys; key++) {
        ga_read_query(&self->other, scan->indexRelation, key->sk_strategy, key->sk_argument);
        apply_condition(self, &self->other);
    }
}

/* The scan computes word similarity in a fraction of the time that the executor's recheck would take. */
static bool start_sifting(IndexScanDesc scan) {
    GaScan *self = scan->opaque;
    const ScanKeyData *key = scan->keyData;
    Relation table = ga_table_to_fetch(self->link);
    if (!table || scan->numberOfOrderBys > 0 || scan->numberOfKeys != 1 ||
        !IsMVCCSnapshot(scan->xs_snapshot) ||
        (key->sk_strategy != GA_STRATEGY_WORD && key->sk_strategy != GA_STRATEGY_STRICT_WORD))
        return false;
    if (!self->sieve) {
        MemoryContext outer = MemoryContextSwitchTo(GetMemoryChunkContext(scan));
        self->sieve = ga_measurer_create(table, scan->indexRelation);
        MemoryContextSwitchTo(outer);
    }
    ga_measurer_start(self->sieve, &(GaMeasuring){table, scan->indexRelation, scan->xs_snapshot,
                                                  key->sk_strategy, key->sk_argument});
    self->doubtful_grade = self->query.doubtful_distance;
    return true;
}

/* With no probe, every row is as far. */
static void start(IndexScanDesc scan) {
    GaScan *self = scan->opaque;
    pgstat_count_index_scan(scan->indexRelation);
    GA_COUNT_INDEX_SEARCH(scan);
    self->link = ga_find_link(scan);
    self->null_probe = scan->numberOfOrderBys > 0 && (scan->orderByData->sk_flags & SK_ISNULL);
    self->bounds_only = scan->numberOfOrderBys > 0 && !self->null_probe &&
                        ga_operator(scan->orderByData->sk_strategy)->role == GA_ROLE_BOUND;
    if (self->bounds_only && !self->verifier)
        self->verifier = ga_verifier_create(scan);
    self->query.tokens.count = 0;
    self->query.metric = GA_METRIC_JACCARD;
    self->probe = (ga_probe){.to = GA_NO_KEY};
    self->exhausted = false;
    self->k = self->nkeys = self->next = 0;

    /* Without such a snapshot, a TID may have come to mean another row by the time that it is returned. */
    self->doubtful_grade = IsMVCCSnapshot(scan->xs_snapshot) ? PG_UINT32_MAX : 0;
    for (int i = 0; i < scan->numberOfKeys; i++)
        self->exhausted |= (scan->keyData[i].sk_flags & SK_ISNULL) != 0;
    if (!self->exhausted)
        read_keys(scan);
    if (self->bounds_only)
        ga_verifier_start(self->verifier, ga_rows_wanted(self->link));
    self->sifts = !self->exhausted && start_sifting(scan);
    self->started = true;
}

/* A few more than the LIMIT, in case some are dead. */
static uint32 first_batch(IndexScanDesc scan) {
    const GaScan *self = scan->opaque;
    const uint64 wanted = Min(ga_rows_wanted(self->link), ga_most_keys());
    if (wanted == 0)
        return scan->numberOfOrderBys > 0 ? DEFAULT_KEYS : GA_MAX_DEVICE_KEYS;
    const uint32 most = wanted <= GA_MAX_DEVICE_KEYS ? GA_MAX_DEVICE_KEYS : ga_most_keys();
    const uint32 per_row = self->query.metric == GA_METRIC_EDITS ? KEYS_PER_EDITED_ROW : KEYS_PER_WORD_ROW;
    return (uint32)Min(self->bounds_only ? wanted * per_row : wanted + wanted / 8 + 1, most);
}

/* Once it is known how far a long search has to go, one more batch should finish it. */
static uint32 next_batch(IndexScanDesc scan, uint32 enough) {
    const GaScan *self = scan->opaque;
    const bool has_end = scan->numberOfOrderBys == 0 || enough != GA_NO_GRADE;
    const uint32 more = ga_more_keys(self->k);
    return has_end && self->k > GA_MAX_DEVICE_KEYS / 2 ? Max(more, Min(ga_most_keys(), GA_MOST_LISTED_KEYS))
                                                       : more;
}

/* A large batch stops before the grade `enough`. A small one may be part of a join's, which must not differ.
 */
static void fetch_batch(IndexScanDesc scan, uint32 enough) {
    GaScan *self = scan->opaque;
    ga_probe probe = self->probe;
    self->k = self->k ? next_batch(scan, enough) : first_batch(scan);
    if (enough != GA_NO_GRADE && self->k > GA_MAX_DEVICE_KEYS)
        probe.to = Min(probe.to, ga_key(enough, 0) - 1);
    self->keys = repalloc(self->keys, self->k * sizeof *self->keys);
    self->k = ga_search_for_scan(self->link, &(GaSearch){.index = scan->indexRelation,
                                                         .snapshot = scan->xs_snapshot,
                                                         .metric = self->query.metric,
                                                         .k = self->k,
                                                         .k_may_fall = true,
                                                         .nprobes = 1,
                                                         .ntokens = self->query.tokens.count,
                                                         .probes = &probe,
                                                         .tokens = self->query.tokens.items,
                                                         .keys = self->keys});
    self->next = self->sifted = 0;
    self->nkeys = self->k;
    while (self->nkeys > 0 && self->keys[self->nkeys - 1] == GA_NO_KEY)
        self->nkeys--;
    const bool full = self->nkeys == self->k;
    self->probe.from = (full ? self->keys[self->k - 1] : probe.to) + 1;
    self->exhausted = !full && probe.to == self->probe.to;
}

static bool has_next(IndexScanDesc scan) {
    const GaScan *self = scan->opaque;
    if (self->next == self->nkeys && !self->exhausted)
        fetch_batch(scan, GA_NO_GRADE);
    return self->next < self->nkeys;
}

/* Its grade is that of the row's distance. A row that could not be measured is left to the recheck. */
static uint64 next_sifted(IndexScanDesc scan) {
    GaScan *self = scan->opaque;
    while (has_next(scan)) {
        if (self->next == self->sifted) {
            self->sifted = Min(self->next + SIFTED_AT_ONCE, self->nkeys);
            ga_measure_rows(self->sieve, self->keys + self->next, self->sifted - self->next, GA_NO_GRADE);
        }
        const uint64 key = self->keys[self->next++];
        if (ga_key_grade(key) <= self->query.last_grade ||
            (ga_key_grade(key) == GA_NO_GRADE && key != GA_NO_KEY))
            return key;
    }
    return GA_NO_KEY;
}

/* No key that is still to come is less. */
static uint64 least_to_come(const GaScan *self) {
    if (self->next < self->nkeys)
        return self->keys[self->next];
    return self->exhausted ? GA_NO_KEY : self->probe.from;
}

static uint64 next_verified(IndexScanDesc scan) {
    GaScan *self = scan->opaque;
    uint64 key;
    while (!ga_verifier_take(self->verifier, ga_key_grade(least_to_come(self)), &key)) {
        if (self->next == self->nkeys)
            fetch_batch(scan, ga_verifier_enough(self->verifier));
        else
            self->next += ga_verifier_add(self->verifier, self->keys + self->next, self->nkeys - self->next);
    }
    return key;
}

static uint64 next_key(IndexScanDesc scan) {
    GaScan *self = scan->opaque;
    if (!self->started)
        start(scan);
    if (self->bounds_only)
        return next_verified(scan);
    if (self->sifts)
        return next_sifted(scan);
    return has_next(scan) ? self->keys[self->next++] : GA_NO_KEY;
}

static void set_distance(IndexScanDesc scan, uint32 grade) {
    const GaScan *self = scan->opaque;
    scan->xs_orderbyvals[0] = Float4GetDatum(ga_grade_distance(self->query.metric, grade));
    scan->xs_orderbynulls[0] = self->null_probe || grade == GA_GRADE_NULL;
    scan->xs_recheckorderby = false;
    ga_hand_over_distance(self->link, scan->xs_orderbyvals[0], scan->xs_orderbynulls[0]);
}

bool ga_get_tuple(IndexScanDesc scan, ScanDirection direction) {
    const uint64 key = next_key(scan);
    if (key == GA_NO_KEY)
        return false;
    scan->xs_heaptid = ga_tid_at(ga_key_position(key));
    scan->xs_recheck = ga_key_grade(key) >= ((GaScan *)scan->opaque)->doubtful_grade;
    if (scan->numberOfOrderBys > 0)
        set_distance(scan, ga_key_grade(key));
    return true;
}

int64 ga_get_bitmap(IndexScanDesc scan, TIDBitmap *bitmap) {
    int64 count = 0;
    for (; ga_get_tuple(scan, ForwardScanDirection); count++)
        tbm_add_tuples(bitmap, &scan->xs_heaptid, 1, scan->xs_recheck);
    return count;
}
