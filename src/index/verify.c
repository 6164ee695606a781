/*
 * The executor can reorder rows itself, but those that pass through its queue lose their ctid, which breaks
 * FOR UPDATE too. It also copies each of them, where this keeps only a key.
 *
 * Rows are verified in rounds, each in the table's order. Under a LIMIT, a row that is plainly too far is put
 * off with a bound, and is fetched again only if the scan goes on that far after all.
 */
#include "index/verify.h"

#include "access/relscan.h"
#include "lib/binaryheap.h"
#include "lib/pairingheap.h"
#include "utils/memutils.h"

#include "index/heap_order.h"
#include "index/hints.h"
#include "index/measure_parallel.h"

/*
 * A round has at most so many times as many rows as all before it. After many rows, the distance to beat is
 * unlikely to fall much further, and it matters more to visit each page once.
 */
#define GROWTH 3
#define LATE_GROWTH 256
#define MANY_ROWS 2048

/* Workers get a round's keys in shared memory, of which a container has only 64 MB by default. */
#define MOST_ROUND_ROWS ((size_t)1 << 22)

#define LEAST_SORTED_ROWS 64

/* The limit on edits is tightened after so many. */
#define ROWS_PER_LIMIT 512

typedef struct {
    pairingheap_node node;
    uint64 key;
} Waiting;

struct GaVerifier {
    IndexScanDesc scan;
    GaMeasurer *measurer;
    MemoryContext memory, round_memory;
    pairingheap *waiting;

    /* Since the start. */
    GaMeasuring task;
    uint64 verified, taken, wanted;
    binaryheap *nearest; /* the grades of as many rows as are wanted, until that many have been taken */
    uint64 *keys;        /* of the rows that are put off, and then of the next round */
    size_t put_off, round, room;
    uint32 least_put_off; /* a grade */
};

static int compare_waiting(const pairingheap_node *left, const pairingheap_node *right, void *unused) {
    const uint64 a = ((const Waiting *)left)->key, b = ((const Waiting *)right)->key;
    return (a < b) - (a > b);
}

static int compare_grades(Datum left, Datum right, void *unused) {
    return (int)DatumGetUInt32(left) - (int)DatumGetUInt32(right);
}

GaVerifier *ga_verifier_create(IndexScanDesc scan) {
    MemoryContext outer = MemoryContextSwitchTo(GetMemoryChunkContext(scan));
    GaVerifier *verifier = palloc(sizeof *verifier);
    *verifier = (GaVerifier){
        .scan = scan,
        .measurer = ga_measurer_create(scan->heapRelation, scan->indexRelation),
        .memory = AllocSetContextCreate(CurrentMemoryContext, "gpuagg verified rows", ALLOCSET_DEFAULT_SIZES),
        .round_memory = AllocSetContextCreate(CurrentMemoryContext, "gpuagg round", ALLOCSET_DEFAULT_SIZES),
        .waiting = pairingheap_allocate(compare_waiting, NULL)};
    MemoryContextSwitchTo(outer);
    return verifier;
}

void ga_verifier_free(GaVerifier *verifier) {
    ga_measurer_free(verifier->measurer);
    MemoryContextDelete(verifier->memory);
    MemoryContextDelete(verifier->round_memory);
    pairingheap_free(verifier->waiting);
    pfree(verifier);
}

void ga_verifier_start(GaVerifier *verifier, uint64 wanted) {
    IndexScanDesc scan = verifier->scan;
    MemoryContextReset(verifier->memory);
    MemoryContext outer = MemoryContextSwitchTo(verifier->memory);
    verifier->task = (GaMeasuring){scan->heapRelation, scan->indexRelation, scan->xs_snapshot,
                                   scan->orderByData->sk_strategy, scan->orderByData->sk_argument};
    ga_measurer_start(verifier->measurer, &verifier->task);
    pairingheap_reset(verifier->waiting);
    verifier->verified = verifier->taken = 0;
    verifier->wanted = wanted;
    verifier->nearest = wanted > 0 && wanted <= ga_most_keys()
                            ? binaryheap_allocate((int)wanted, compare_grades, NULL)
                            : NULL;
    verifier->keys = palloc(0);
    verifier->put_off = verifier->round = verifier->room = 0;
    verifier->least_put_off = GA_NO_GRADE;
    MemoryContextSwitchTo(outer);
}

uint32 ga_verifier_enough(const GaVerifier *verifier) {
    const binaryheap *nearest = verifier->nearest;
    return nearest && nearest->bh_size == nearest->bh_space ? DatumGetUInt32(nearest->bh_nodes[0])
                                                            : GA_NO_GRADE;
}

static uint64 first_waiting(const GaVerifier *verifier) {
    return pairingheap_is_empty(verifier->waiting) ? GA_NO_KEY
                                                   : ((Waiting *)pairingheap_first(verifier->waiting))->key;
}

/* A sort by further keys reads one row past the ties, so this leaves room for that. */
static uint32 edit_limit(const GaVerifier *verifier) {
    return verifier->task.strategy == GA_STRATEGY_EDITS ? ga_verifier_enough(verifier) + 1 : GA_NO_GRADE;
}

static void queue(GaVerifier *verifier, uint64 key) {
    Waiting *row = MemoryContextAlloc(verifier->memory, sizeof *row);
    row->key = key;
    pairingheap_add(verifier->waiting, &row->node);
    const uint32 enough = ga_verifier_enough(verifier);
    if (!verifier->nearest || ga_key_grade(key) >= enough)
        return;
    if (enough == GA_NO_GRADE)
        binaryheap_add(verifier->nearest, UInt32GetDatum(ga_key_grade(key)));
    else
        binaryheap_replace_first(verifier->nearest, UInt32GetDatum(ga_key_grade(key)));
}

/* For edits it raises an error, which must not tell of a row that the filter or a policy keeps from the
 * query. */
static void apply_operator(GaVerifier *verifier, uint64 position) {
    ScanKey order = verifier->scan->orderByData;
    Datum value;
    TupleTableSlot *row = ga_measurer_fetch(verifier->measurer, position, &value);
    if (order->sk_strategy == GA_STRATEGY_EDITS && ga_filter_rejects(ga_find_link(verifier->scan), row))
        return;
    MemoryContext memory =
        AllocSetContextCreate(CurrentMemoryContext, "gpuagg long row", ALLOCSET_DEFAULT_SIZES);
    MemoryContext outer = MemoryContextSwitchTo(memory);
    const Datum distance = FunctionCall2Coll(&order->sk_func, order->sk_collation, value, order->sk_argument);
    MemoryContextSwitchTo(outer);
    MemoryContextDelete(memory);
    queue(verifier,
          ga_key(ga_distance_grade(ga_operator(order->sk_strategy)->metric, DatumGetFloat4(distance)),
                 position));
}

static void file_rows(GaVerifier *verifier, const uint64 *keys, size_t count, uint32 limit) {
    for (const uint64 *key = keys; key < keys + count; key++) {
        const uint32 grade = ga_key_grade(*key);
        if (grade == GA_NO_GRADE) {
            if (*key != GA_NO_KEY)
                apply_operator(verifier, ga_key_position(*key));
        } else if (grade > limit) {
            verifier->keys[verifier->put_off++] = *key;
            verifier->least_put_off = Min(verifier->least_put_off, grade);
        } else {
            queue(verifier, *key);
        }
    }
}

static void verify_round(GaVerifier *verifier) {
    uint64 *keys = verifier->keys + verifier->put_off;
    const uint32 count = (uint32)verifier->round;
    MemoryContext outer = MemoryContextSwitchTo(verifier->round_memory);
    const int workers = ga_workers_to_measure(&verifier->task, count);
    if (workers == 0 && count >= LEAST_SORTED_ROWS)
        keys = ga_sort_by_position(keys, palloc(count * sizeof *keys), count);
    for (uint32 done = 0, part; done < count; done += part) {
        const uint32 limit = edit_limit(verifier);
        part = workers > 0 ? count : Min(count - done, ROWS_PER_LIMIT);
        if (workers > 0)
            ga_measure_in_parallel(verifier->measurer, &verifier->task, keys, count, limit, workers);
        else
            ga_measure_rows(verifier->measurer, keys + done, part, limit);
        file_rows(verifier, keys + done, part, limit);
    }
    verifier->verified += count;
    verifier->round = 0;
    MemoryContextSwitchTo(outer);
    MemoryContextReset(verifier->round_memory);
}

/* First as many as are wanted. */
static size_t round_size(const GaVerifier *verifier) {
    const binaryheap *nearest = verifier->nearest;
    if (nearest && nearest->bh_size < nearest->bh_space)
        return (size_t)(nearest->bh_space - nearest->bh_size);
    const uint64 growth = nearest && verifier->verified >= MANY_ROWS ? LATE_GROWTH : GROWTH;
    return Min(Max(verifier->verified * growth, 1), MOST_ROUND_ROWS);
}

/* A round takes the bounds below this: those that could displace a row that is wanted, or without a LIMIT the
 * next. */
static uint32 round_end(const GaVerifier *verifier) {
    return verifier->nearest ? ga_verifier_enough(verifier) : ga_key_grade(first_waiting(verifier));
}

uint32 ga_verifier_add(GaVerifier *verifier, const uint64 *bounds, uint32 count) {
    const uint32 most = (uint32)Min(count, round_size(verifier) - verifier->round), end = round_end(verifier);
    uint32 taken = 1;
    while (taken < most && ga_key_grade(bounds[taken]) < end)
        taken++;
    const size_t used = verifier->put_off + verifier->round;
    if (used + taken > verifier->room) {
        verifier->keys = repalloc_huge(verifier->keys, 2 * (used + taken) * sizeof *bounds);
        verifier->room = 2 * (used + taken);
    }
    memcpy(verifier->keys + used, bounds, taken * sizeof *bounds);
    verifier->round += taken;
    return taken;
}

/* They are further than the rows that are wanted, so by now there is no limit, and none is put off again. */
static void verify_put_off(GaVerifier *verifier) {
    Assert(!verifier->nearest);
    while (verifier->put_off > 0) {
        verifier->round = Min(verifier->put_off, MOST_ROUND_ROWS);
        verifier->put_off -= verifier->round;
        verify_round(verifier);
    }
    verifier->least_put_off = GA_NO_GRADE;
}

bool ga_verifier_take(GaVerifier *verifier, uint32 to_come, uint64 *key) {
    if (verifier->round > 0) {
        if (verifier->round < round_size(verifier) && to_come < round_end(verifier))
            return false;
        verify_round(verifier);
    }
    if (verifier->least_put_off < Min(ga_key_grade(first_waiting(verifier)), to_come + 1))
        verify_put_off(verifier);
    *key = first_waiting(verifier);
    if (ga_key_grade(*key) > to_come)
        return false;
    if (*key != GA_NO_KEY)
        pfree(pairingheap_remove_first(verifier->waiting));
    if (++verifier->taken == verifier->wanted)
        verifier->nearest = NULL;
    return true;
}
