/* An index scan takes keys from the search a batch at a time, and asks for more after the last one. */
#include "index/handler.h"

#include "access/relscan.h"
#include "pgstat.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"

#include "index/hints.h"
#include "index/search.h"

#define DEFAULT_KEYS 64

/* The threshold is read as six digits of text, and a distance is rounded. Rows this near are rechecked. */
#define THRESHOLD_SLACK 2e-6

typedef struct {
    GaScanLink *link;
    GaTokens tokens, other;
    ga_probe probe;
    ga_metric metric;
    bool started, exhausted, null_probe;
    uint32 doubtful_grade; /* rows from this grade on may fail the scan's conditions */
    uint64 *keys;
    uint32 k, next;
} GaScan;

IndexScanDesc ga_begin_scan(Relation index, int nkeys, int norderbys) {
    if (norderbys > 1)
        elog(ERROR, "index \"%s\" can order by only one distance", RelationGetRelationName(index));
    IndexScanDesc scan = RelationGetIndexScan(index, nkeys, norderbys);
    GaScan *self = scan->opaque = palloc(sizeof *self);
    *self = (GaScan){.tokens = ga_tokens_create(), .other = ga_tokens_create(), .keys = palloc(0)};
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
    pfree(self->tokens.items);
    pfree(self->other.items);
    pfree(self->keys);
    pfree(self);
    pfree(scan->xs_orderbyvals);
    pfree(scan->xs_orderbynulls);
}

static uint32 grade_at(double similarity) {
    return (uint32)((1 - Max(Min(similarity, 1), 0)) * GA_GRADE_UNRELATED);
}

/* A % with the search's own probe ends the scan early. Any other is left to the executor's recheck. */
static void apply_condition(IndexScanDesc scan, ScanKey condition) {
    GaScan *self = scan->opaque;
    uint32 last = GA_GRADE_UNRELATED, doubtful = 0;
    if (condition->sk_flags & SK_ISNULL) {
        self->exhausted = true;
        return;
    }
    ga_tokenize_for_index(&self->other, condition->sk_argument, scan->indexRelation);
    if (condition->sk_strategy == GA_STRATEGY_SIMILAR && self->metric == GA_METRIC_JACCARD &&
        self->other.count == self->tokens.count &&
        memcmp(self->other.items, self->tokens.items, self->tokens.count * sizeof(uint64)) == 0) {
        const double threshold = strtod(GetConfigOption("pg_trgm.similarity_threshold", false, false), NULL);
        last = grade_at(threshold - THRESHOLD_SLACK);
        doubtful = grade_at(threshold + THRESHOLD_SLACK);
    }
    self->probe.to = Min(self->probe.to, ga_key(last, GA_LAST_POSITION));
    self->doubtful_grade = Min(self->doubtful_grade, doubtful);
}

/* The probe is the ORDER BY key, or else the first condition. With neither, every row is as far. */
static void start(IndexScanDesc scan) {
    GaScan *self = scan->opaque;
    ScanKey leading = scan->numberOfOrderBys > 0 ? scan->orderByData : scan->keyData;
    pgstat_count_index_scan(scan->indexRelation);
    GA_COUNT_INDEX_SEARCH(scan);
    self->link = ga_find_link(scan);
    self->null_probe = !leading || (leading->sk_flags & SK_ISNULL);
    self->tokens.count = 0;
    if (!self->null_probe)
        ga_tokenize_for_index(&self->tokens, leading->sk_argument, scan->indexRelation);
    self->metric =
        leading && leading->sk_strategy == GA_STRATEGY_OVERLAP ? GA_METRIC_OVERLAP : GA_METRIC_JACCARD;
    self->probe = (ga_probe){.to = GA_NO_KEY, .ntokens = self->tokens.count};
    self->exhausted = false;
    self->k = self->next = 0;

    /* Without such a snapshot, a TID may have come to mean another row by the time that it is returned. */
    self->doubtful_grade = IsMVCCSnapshot(scan->xs_snapshot) ? PG_UINT32_MAX : 0;
    for (int i = 0; i < scan->numberOfKeys; i++)
        apply_condition(scan, &scan->keyData[i]);
    self->started = true;
}

/* A few more than the LIMIT, in case some are dead. */
static uint32 first_batch(IndexScanDesc scan) {
    const uint64 wanted = Min(ga_rows_wanted(((GaScan *)scan->opaque)->link), ga_most_keys());
    if (wanted == 0)
        return scan->numberOfOrderBys > 0 ? DEFAULT_KEYS : GA_MAX_DEVICE_KEYS;
    const uint32 most = wanted <= GA_MAX_DEVICE_KEYS ? GA_MAX_DEVICE_KEYS : ga_most_keys();
    return (uint32)Min(wanted + wanted / 8 + 1, most);
}

static void fetch_batch(IndexScanDesc scan) {
    GaScan *self = scan->opaque;
    self->k = self->k ? ga_more_keys(self->k) : first_batch(scan);
    self->keys = repalloc(self->keys, self->k * sizeof *self->keys);
    self->next = 0;
    self->k = ga_search_for_scan(self->link, &(GaSearch){.index = scan->indexRelation,
                                                         .snapshot = scan->xs_snapshot,
                                                         .metric = self->metric,
                                                         .k = self->k,
                                                         .nprobes = 1,
                                                         .ntokens = self->tokens.count,
                                                         .probes = &self->probe,
                                                         .tokens = self->tokens.items,
                                                         .keys = self->keys});
    self->probe.from = self->keys[self->k - 1] + 1;
    self->exhausted = self->keys[self->k - 1] == GA_NO_KEY;
}

static uint64 next_key(IndexScanDesc scan) {
    GaScan *self = scan->opaque;
    if (!self->started)
        start(scan);
    if (self->next == self->k && !self->exhausted)
        fetch_batch(scan);
    return self->next < self->k ? self->keys[self->next++] : GA_NO_KEY;
}

static void set_distance(IndexScanDesc scan, uint32 grade) {
    const GaScan *self = scan->opaque;
    scan->xs_orderbyvals[0] = Float4GetDatum(ga_grade_distance(self->metric, grade));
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
