/*
 * The slab hash with 4-byte keys and values, and a bucket for every 9 pairs. The operations are on the
 * device, in random order. A time is that of ga_slabs_apply, from the host, and is the median of five.
 */
#include <stdio.h>
#include <stdlib.h>

#include "bench.h"
#include "service/slabs.h"

typedef enum {
    BUILD,
    HITS,
    MISSES,
    MIXED,
    GROWING,
    WORKLOADS
} workload;

/* Operations on the device, and in host memory what each should find. */
typedef struct {
    ga_slab_batch batch;
    uint32_t *expected;
} trial;

/* One to one, and 0 only for 0. */
static uint32_t key_at(uint32_t number) {
    uint32_t x = (number + 1) * 0x7FEB352Du;
    x = (x ^ x >> 15) * 0x846CA68Bu;
    return x ^ x >> 16;
}

/* A shuffle of the numbers below a power of two. */
static uint32_t shuffled(uint32_t number, uint32_t count) {
    return number * 0x9E3779B1u & (count - 1);
}

/*
 * The table holds the first `pairs` keys, each with its number. A mixed batch is a tenth inserts, a tenth
 * deletes, and as many hits as misses, and has each key once.
 */
static trial prepare(ga_scratch *memory, workload kind, uint32_t pairs) {
    const uint32_t count = kind == MIXED ? GA_MIN(pairs / 2, 1u << 21) : pairs;
    const size_t bytes = count * sizeof(uint32_t);
    uint32_t *keys = ga_new(bytes), *values = ga_new(bytes), *expected = ga_new(bytes);
    uint8_t *actions = ga_new(count);
    for (uint32_t i = 0; i < count; i++) {
        const uint32_t tenth = key_at(i) % 10;
        const bool missing = kind == MISSES || (kind == MIXED && tenth % 2);
        values[i] = (kind == BUILD ? i : shuffled(i, pairs)) + (missing ? pairs : 0);
        keys[i] = key_at(values[i]);
        actions[i] = tenth == 0 ? GA_SLAB_DELETE : tenth == 1 ? GA_SLAB_INSERT : GA_SLAB_FIND;
        expected[i] = missing ? GA_SLAB_ABSENT : values[i];
    }
    const ga_slab_batch batch = {
        .keys = ga_scratch_upload(memory, keys, bytes),
        .values = kind == BUILD || kind == MIXED ? ga_scratch_upload(memory, values, bytes) : NULL,
        .actions = kind == MIXED ? ga_scratch_upload(memory, actions, count) : NULL,
        .found = kind == BUILD ? NULL : ga_scratch_take(memory, bytes),
        .count = count,
        .action = kind == BUILD ? GA_SLAB_INSERT : GA_SLAB_FIND};
    free(keys);
    free(values);
    free(actions);
    return (trial){batch, expected};
}

static uint64_t time_batch(ga_slabs *table, const trial *of, ga_scratch *scratch) {
    ga_scratch_reset(scratch);
    table->device->driver.wait();
    const uint64_t start = ga_now();
    ga_slabs_apply(table, &of->batch, scratch);
    return ga_now() - start;
}

static void check(ga_device *device, const trial *of) {
    const size_t bytes = of->batch.count * sizeof(uint32_t);
    uint32_t *found = ga_new(bytes);
    ga_download(device, found, of->batch.found, bytes);
    if (memcmp(found, of->expected, bytes) != 0)
        ga_fail(GA_DATA_ERROR, "the slab hash gave a wrong answer");
    device->driver.clear(of->batch.found, bytes);
    free(found);
}

/* The answers are checked in the last run. A growing table starts with a quarter of the buckets. */
static void measure(ga_device *device, const trial *trials, double *rates) {
    const uint32_t pairs = trials[BUILD].batch.count;
    double times[WORKLOADS][BENCH_RUNS];
    ga_scratch scratch = {.device = device};
    for (int run = 0; run < BENCH_RUNS; run++) {
        ga_slabs table;
        ga_slabs_create(&table, device, pairs, false);
        for (workload kind = BUILD; kind <= MIXED; kind++)
            times[kind][run] = (double)time_batch(&table, &trials[kind], &scratch);
        for (workload kind = HITS; kind <= MIXED && run == BENCH_RUNS - 1; kind++)
            check(device, &trials[kind]);
        ga_slabs_free(&table);

        ga_slabs_create(&table, device, pairs / 4, false);
        times[GROWING][run] = (double)time_batch(&table, &trials[BUILD], &scratch);
        if (run == BENCH_RUNS - 1) {
            time_batch(&table, &trials[HITS], &scratch);
            check(device, &trials[HITS]);
        }
        ga_slabs_free(&table);
    }
    ga_scratch_free(&scratch);
    for (workload kind = BUILD; kind < WORKLOADS; kind++) {
        rates[kind] = (kind == MIXED ? trials[MIXED].batch.count : pairs) / bench_median(times[kind]);
    }
}

void bench_slabs(ga_device *device, unsigned log2_pairs) {
    ga_scratch memory = {.device = device};
    trial trials[MIXED + 1];
    for (workload kind = BUILD; kind <= MIXED; kind++)
        trials[kind] = prepare(&memory, kind, 1u << log2_pairs);
    double rates[WORKLOADS];
    measure(device, trials, rates);
    printf("\nslab hash, 2^%u pairs, billions of operations a second\n", log2_pairs);
    printf("build %.3f, hits %.3f, misses %.3f, mixed %.3f, growing %.3f\n", rates[BUILD], rates[HITS],
           rates[MISSES], rates[MIXED], rates[GROWING]);
    for (workload kind = BUILD; kind <= MIXED; kind++)
        free(trials[kind].expected);
    ga_scratch_free(&memory);
}
