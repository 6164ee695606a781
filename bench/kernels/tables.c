/* The table that joins and DISTINCT use: each key is noted with the 64-bit number of its row. */
#include <stdlib.h>

#include "bench.h"
#include "service/keyset.h"
#include "service/lookup.h"

/* A growing table starts with room for one in 2^this of the keys, and gets them in 2^that batches. */
#define LOG2_GROWTH 7
#define LOG2_BATCHES 5

static const char *const probings[] = {"auto", "linear", "quadratic", "double"};
static const uint8_t kinds[] = {GA_INT};

static int64_t make_wide_key(uint64_t i, const void *unused) {
    return bench_sparse64(i);
}

static int64_t make_narrow_key(uint64_t i, const void *unused) {
    return bench_sparse32(i);
}

static void load(ga_round *keys, ga_device *device, const int64_t *values, uint32_t count, int width) {
    ga_round_reset(keys, device, kinds, 1);
    ga_rows_add(&keys->rows, count);
    bench_upload(keys, 0, values, width);
}

/* Returns the kernel's time. */
static double look_up(ga_keyset *set, ga_round *keys, ga_lookup action, uint64_t expected) {
    uint64_t found;
    const size_t taken = keys->rows.scratch.taken;
    bench_time_kernels(keys->rows.scratch.device, true);
    const int32_t *notes = ga_groups_locate(&set->groups, keys, GA_KEEP_FOUND, action, NULL, &found);
    int32_t last;
    ga_download(keys->rows.scratch.device, &last, notes + keys->rows.count - 1, sizeof last);
    bench_check(found == expected && last == (int64_t)expected - 1, "the keys that were found");
    keys->rows.scratch.taken = taken;
    return bench_kernel_ms(GA_KERNEL_locate);
}

static void time_operations(ga_round *keys, double load, ga_probing probing) {
    const uint64_t count = keys->rows.count;
    const ga_expectation expected = {count, count, {GA_STRATEGY_HASH, (int)probing, (int)count}};
    double insert[BENCH_RUNS], find[BENCH_RUNS], erase[BENCH_RUNS];
    for (int run = 0; run < BENCH_RUNS; run++) {
        ga_keyset set = {.groups.load = load};
        bench_time_kernels(keys->rows.scratch.device, true);
        bench_check(ga_keyset_add(&set, keys, expected, NULL, NULL) == count, "the keys that were added");
        insert[run] = bench_kernel_ms(GA_KERNEL_enrol);
        find[run] = look_up(&set, keys, GA_FIND_NOTE, count);
        erase[run] = look_up(&set, keys, GA_ERASE, count);
        if (run == 0)
            look_up(&set, keys, GA_FIND_NOTE, 0);
        ga_groups_free(&set.groups);
    }
    const double millions = (double)count / 1e6;
    printf("%10lu  %4.2f  %-9s %7.2f %7.2f %7.2f\n", count, load, probings[probing],
           millions / bench_median(insert), millions / bench_median(find), millions / bench_median(erase));
}

/* The table is not told how many keys will come. The time has all that happens on the host too. */
static void time_growth(ga_round *keys) {
    ga_device *device = keys->rows.scratch.device;
    const uint32_t count = (uint32_t)keys->rows.count, batch_rows = count >> LOG2_BATCHES;
    const ga_expectation expected = {
        .tuning = {GA_STRATEGY_HASH, .initial_groups = (int)(count >> LOG2_GROWTH)}};
    double ms[BENCH_RUNS + 1];
    ga_round batch = {0};
    for (int run = 0; run <= BENCH_RUNS; run++) {
        ga_keyset set = {0};
        bench_time_kernels(device, run == BENCH_RUNS);
        const uint64_t start = ga_now();
        for (uint32_t first = 0; first < count; first += batch_rows) {
            ga_round_reset(&batch, device, kinds, 1);
            *ga_rows_add(&batch.rows, batch_rows) = ga_column_from(*ga_rows_piece(&keys->rows, 0), first);
            batch.stats[0] = keys->stats[0];
            ga_keyset_add(&set, &batch, expected, NULL, NULL);
        }
        ms[run] = (double)(ga_now() - start) / 1e6;
        bench_check(set.count == count, "the keys of a table that grew");
        if (run == BENCH_RUNS) {
            printf("growing %lu times from %u to %u 4-byte keys: %.2f billion a second; kernels, ms:",
                   set.groups.growths, count >> LOG2_GROWTH, count, count / 1e6 / bench_median(ms));
            bench_print_kernels();
        }
        ga_groups_free(&set.groups);
    }
    ga_rows_free(&batch.rows);
}

void bench_tables(ga_device *device, unsigned log2_pairs) {
    static const double loads[] = {0.5, 0.7, 0.9};
    const uint32_t most = 1u << log2_pairs;
    int64_t *values = ga_new(most * sizeof *values);
    ga_round keys = {0};
    bench_fill(values, most, make_wide_key, NULL);
    printf("\nbillions of operations a second\n%10s  %4s  %-9s %7s %7s %7s\n", "pairs", "load", "probe",
           "insert", "find", "erase");
    for (uint32_t count = most >> 6; count <= most; count <<= 3) {
        load(&keys, device, values, count, sizeof(int64_t));
        for (size_t l = 0; l < sizeof loads / sizeof *loads; l++)
            for (ga_probing probing = GA_PROBING_LINEAR; probing < GA_PROBINGS; probing++)
                time_operations(&keys, loads[l], probing);
    }
    bench_fill(values, most, make_narrow_key, NULL);
    load(&keys, device, values, most, sizeof(int32_t));
    time_growth(&keys);
    bench_time_kernels(device, false);
    ga_rows_free(&keys.rows);
    free(values);
}
