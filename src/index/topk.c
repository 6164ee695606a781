/* gpuagg_topk(): many look-ups in one call. */
#include "index/access.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/predicate.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "index/heap_order.h"
#include "index/lookups.h"

#define MAX_K 10000

/* Enough to keep a GPU busy, and few enough that it searches for one batch while the rows of another are
 * returned. */
#define MOST_LOOKUPS 2560

typedef struct {
    uint32 grade;
    Oid leaf;
    ItemPointerData tid;
} Match;

typedef struct {
    int number;
    uint32 first_token, ntokens;
    Match *matches; /* the best of the earlier leaves, in order, and then those found in this one */
    uint32 nmatches;

    /* In the leaf that is being searched. */
    uint64 from;
    uint32 nfound;
} Lookup;

typedef struct {
    GaAccess access;
    uint32 k;
    uint64 to;
    FmgrInfo *input;
    Oid input_parameter;
    ReturnSetInfo *set;
} Call;

typedef struct {
    const Call *call;
    MemoryContext memory;
    Lookup *lookups;
    uint32 nlookups; /* 0 once its rows have been returned */
    StringInfoData tokens;
    uint64 *first_keys; /* from its first search, of the first leaf, until they are used */
} Batch;

static uint32 token_count(const Batch *batch) {
    return (uint32)batch->tokens.len / sizeof(uint64);
}

static void add_lookup(Batch *batch, int number, Datum query, GaTokens *tokens) {
    const Call *call = batch->call;
    if (call->access.index->rd_opcintype[0] != TEXTOID)
        query = InputFunctionCall(call->input, TextDatumGetCString(query), call->input_parameter, -1);
    ga_tokenize_for_index(tokens, query, call->access.index);
    batch->lookups[batch->nlookups++] =
        (Lookup){.number = number,
                 .first_token = token_count(batch),
                 .ntokens = tokens->count,
                 .matches = palloc(call->k * Min(list_length(call->access.leaves), 2) * sizeof(Match))};
    appendBinaryStringInfo(&batch->tokens, (const char *)tokens->items,
                           (int)(tokens->count * sizeof(uint64)));
}

static int compare_matches(const void *left, const void *right) {
    const Match *a = left, *b = right;
    if (a->grade != b->grade)
        return a->grade < b->grade ? -1 : 1;
    if (a->leaf != b->leaf)
        return a->leaf < b->leaf ? -1 : 1;
    return ItemPointerCompare((ItemPointer)&a->tid, (ItemPointer)&b->tid);
}

static void keep_best(Lookup *lookup, uint32 k) {
    if (lookup->nmatches > 0)
        qsort(lookup->matches, lookup->nmatches + lookup->nfound, sizeof(Match), compare_matches);
    lookup->nmatches = Min(lookup->nmatches + lookup->nfound, k);
}

/* The table is visited in order of position, so each page is fetched once. A key's place stands in for its
 * grade. */
static ItemPointerData *visible_tids(const Call *call, Relation leaf, const uint64 *keys, uint32 nkeys) {
    uint64 *sorted = palloc(nkeys * sizeof *sorted), *positions = palloc(nkeys * sizeof *positions);
    ItemPointerData *tids = palloc0(nkeys * sizeof *tids), *in_order = palloc(nkeys * sizeof *in_order);
    uint32 count = 0;
    for (uint32 i = 0; i < nkeys; i++)
        if (keys[i] != GA_NO_KEY)
            sorted[count++] = ga_key(i, ga_key_position(keys[i]));
    sorted = ga_sort_by_position(sorted, palloc(count * sizeof *sorted), count);
    for (uint32 i = 0; i < count; i++)
        positions[i] = ga_key_position(sorted[i]);
    ga_find_visible(&call->access, leaf, positions, count, in_order);
    for (uint32 i = 0; i < count; i++)
        tids[ga_key_grade(sorted[i])] = in_order[i];
    return tids;
}

static Lookup **start_lookups(const Batch *batch) {
    Lookup **lookups = palloc(batch->nlookups * sizeof *lookups);
    for (uint32 i = 0; i < batch->nlookups; i++) {
        lookups[i] = &batch->lookups[i];
        lookups[i]->from = lookups[i]->nfound = 0;
    }
    return lookups;
}

/* For the next k keys of each of the look-ups. */
static GaSearch plan_search(const Batch *batch, Relation index, Lookup *const *lookups, uint32 count,
                            uint32 k) {
    ga_probe *probes = palloc(count * sizeof *probes);
    for (uint32 i = 0; i < count; i++)
        probes[i] = (ga_probe){.from = lookups[i]->from,
                               .to = batch->call->to,
                               .first_token = lookups[i]->first_token,
                               .ntokens = lookups[i]->ntokens};
    PredicateLockRelation(index, GetActiveSnapshot());
    return (GaSearch){.index = index,
                      .snapshot = GetActiveSnapshot(),
                      .metric = GA_METRIC_JACCARD,
                      .k = k,
                      .nprobes = count,
                      .ntokens = token_count(batch),
                      .probes = probes,
                      .tokens = (const uint64 *)batch->tokens.data,
                      .keys = palloc((size_t)count * k * sizeof(uint64))};
}

/* Look-ups that need no more are replaced by NULL. */
static void search_once(Batch *batch, Relation leaf, Relation index, Lookup **lookups, uint32 count,
                        uint32 k) {
    const Call *call = batch->call;
    const uint64 *keys = batch->first_keys;
    batch->first_keys = NULL;
    if (!keys) {
        const GaSearch search = plan_search(batch, index, lookups, count, k);
        ga_search(&search);
        keys = search.keys;
    }
    const ItemPointerData *tids = visible_tids(call, leaf, keys, count * k);
    for (uint32 i = 0; i < count; i++, keys += k, tids += k) {
        Lookup *lookup = lookups[i];
        for (uint32 n = 0; n < k && lookup->nfound < call->k; n++)
            if (ItemPointerIsValid(&tids[n]))
                lookup->matches[lookup->nmatches + lookup->nfound++] =
                    (Match){ga_key_grade(keys[n]), RelationGetRelid(leaf), tids[n]};
        lookup->from = keys[k - 1] + 1;
        if (lookup->nfound == call->k || keys[k - 1] == GA_NO_KEY)
            lookups[i] = NULL;
    }
}

/* Look-ups that were given rows which the user cannot see go round again, for more each time. */
static void search_leaf(Batch *batch, Relation leaf, Relation index) {
    const Call *call = batch->call;
    MemoryContext memory =
        AllocSetContextCreate(CurrentMemoryContext, "gpuagg round", ALLOCSET_DEFAULT_SIZES);
    Lookup **pending = start_lookups(batch);
    uint32 npending = batch->nlookups;
    pgstat_count_index_scan(index);
    for (uint32 k = call->k; npending > 0; k = ga_more_keys(k)) {
        const uint32 at_once = Max(GA_BATCH_KEYS / (k + 1), 1);
        for (uint32 first = 0; first < npending; first += at_once) {
            MemoryContext outer = MemoryContextSwitchTo(memory);
            search_once(batch, leaf, index, pending + first, Min(npending - first, at_once), k);
            MemoryContextSwitchTo(outer);
            MemoryContextReset(memory);
        }
        uint32 left = 0;
        for (uint32 i = 0; i < npending; i++)
            if (pending[i])
                pending[left++] = pending[i];
        npending = left;
    }
    for (uint32 i = 0; i < batch->nlookups; i++)
        keep_best(&batch->lookups[i], call->k);
    pfree(pending);
    MemoryContextDelete(memory);
}

static void finish_batch(void *argument) {
    Batch *batch = argument;
    const Call *call = batch->call;
    ListCell *cell;
    if (batch->nlookups == 0)
        return;
    MemoryContext outer = MemoryContextSwitchTo(batch->memory);
    foreach (cell, call->access.leaves) {
        Relation index = index_open(lfirst_oid(cell), NoLock),
                 leaf = table_open(index->rd_index->indrelid, NoLock);
        search_leaf(batch, leaf, index);
        table_close(leaf, NoLock);
        index_close(index, NoLock);
    }
    for (const Lookup *lookup = batch->lookups; lookup < batch->lookups + batch->nlookups; lookup++)
        for (const Match *match = lookup->matches; match < lookup->matches + lookup->nmatches; match++)
            tuplestore_putvalues(
                call->set->setResult, call->set->setDesc,
                (Datum[]){Int32GetDatum(lookup->number), ObjectIdGetDatum(match->leaf),
                          PointerGetDatum(&match->tid),
                          Float4GetDatum(ga_grade_distance(GA_METRIC_JACCARD, match->grade))},
                (bool[]){false, false, false, match->grade == GA_GRADE_NULL});
    batch->nlookups = 0;
    MemoryContextSwitchTo(outer);
}

/* The batch before is finished while the service searches for this one. */
static void start_batch(Batch *batch, Batch *before) {
    const Call *call = batch->call;
    if (batch->nlookups > 0 && call->access.leaves) {
        Relation index = index_open(linitial_oid(call->access.leaves), NoLock);
        GaSearch search = plan_search(batch, index, start_lookups(batch), batch->nlookups, call->k);
        search.meanwhile = finish_batch;
        search.argument = before;
        ga_search(&search);
        batch->first_keys = search.keys;
        index_close(index, NoLock);
    }
    finish_batch(before);
}

static void run_queries(const Call *call, ArrayType *queries) {
    ArrayIterator iterator = array_create_iterator(queries, 0, NULL);
    const int total = ArrayGetNItems(ARR_NDIM(queries), ARR_DIMS(queries));
    const uint32 most = Min(Max(GA_BATCH_KEYS / (call->k + 1), 1), MOST_LOOKUPS);
    GaTokens tokens = ga_tokens_create();
    Batch batches[2], *batch = batches;
    for (int b = 0; b < 2; b++)
        batches[b] = (Batch){
            .call = call,
            .memory = AllocSetContextCreate(CurrentMemoryContext, "gpuagg batch", ALLOCSET_DEFAULT_SIZES)};
    for (int done = 0, turn = 0; done < total; turn = !turn) {
        batch = &batches[turn];
        MemoryContextReset(batch->memory);
        MemoryContext outer = MemoryContextSwitchTo(batch->memory);
        batch->lookups = palloc(Min(most, (uint32)total) * sizeof(Lookup));
        initStringInfo(&batch->tokens);
        while (done < total && batch->nlookups < most && token_count(batch) < GA_BATCH_TOKENS) {
            Datum query;
            bool null;
            CHECK_FOR_INTERRUPTS();
            array_iterate(iterator, &query, &null);
            done++;
            if (!null)
                add_lookup(batch, done, query, &tokens);
        }
        start_batch(batch, &batches[!turn]);
        MemoryContextSwitchTo(outer);
    }
    finish_batch(batch);
    for (int b = 0; b < 2; b++)
        MemoryContextDelete(batches[b].memory);
}

PG_FUNCTION_INFO_V1(gpuagg_topk);
Datum gpuagg_topk(PG_FUNCTION_ARGS) {
    InitMaterializedSRF(fcinfo, 0);
    if (PG_ARGISNULL(0) || PG_ARGISNULL(1))
        PG_RETURN_VOID();
    if (PG_ARGISNULL(2) || PG_GETARG_INT32(2) < 0 || PG_GETARG_INT32(2) > MAX_K)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("k must be between 0 and %d", MAX_K));
    Call call = {.access = ga_open_access(PG_GETARG_OID(0)),
                 .k = PG_GETARG_UINT32(2),
                 .to = GA_NO_KEY,
                 .set = (ReturnSetInfo *)fcinfo->resultinfo};
    if (ga_index_form(call.access.index) != GA_TOKEN_SET)
        ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
                errmsg("index \"%s\" does not serve the operator <~>",
                       RelationGetRelationName(call.access.index)),
                errhint("Use ORDER BY and LIMIT in a LATERAL subquery."));
    const float4 most = PG_ARGISNULL(3) ? 1 : PG_GETARG_FLOAT4(3);
    if (!PG_ARGISNULL(3))
        call.to = ga_key(most < 1 ? (uint32)(Max(most, 0) * GA_GRADE_UNRELATED) : GA_GRADE_UNRELATED,
                         GA_LAST_POSITION);
    Oid input;
    getTypeInputInfo(call.access.index->rd_opcintype[0], &input, &call.input_parameter);
    fmgr_info(input, call.input = palloc(sizeof(FmgrInfo)));
    if (call.k > 0 && !(most < 0))
        run_queries(&call, PG_GETARG_ARRAYTYPE_P(1));
    ga_close_access(&call.access);
    PG_RETURN_VOID();
}
