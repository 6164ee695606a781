/* Sums (int32, int64) rows with sparse keys, by the number of groups, their skew and the strategy. */
#include <stdlib.h>

#include "bench.h"
#include "peer.h"
#include "service/groups.h"

/* The widest values whose sum over 100 million rows is sure to fit the 64 bits that peers keep. */
#define VALUE_BITS 36

typedef enum {
    UNIFORM,
    ZIPF,
    HOT_KEY,
    SORTED,
    SKEWS
} skew;

static const char *const skews[] = {"uniform", "Zipf", "hot key", "sorted"};
static const char *const strategies[] = {"auto", "shared", "direct", "hash", "partition", "sort"};

static const ga_plan plan = {.ncolumns = 2,
                             .noperands = 2,
                             .nkeys = 1,
                             .nresults = 2,
                             .row_kinds = {GA_INT, GA_INT},
                             .operands = {0, 1},
                             .results = {{GA_RESULT_KEY, 0, GA_INT}, {GA_RESULT_SUM, 1, GA_NUMERIC}}};

typedef struct {
    ga_device *device;
    ga_round round;
    ga_scratch results;
    int64_t *keys, *values, *received;
    uint32_t rows, possible; /* keys */
    skew skew;
    uint64_t groups, checksum;
} workload;

/* Zipf's exponent is 1, and the hot key has half the rows. */
static int64_t make_key(uint64_t i, const void *argument) {
    const workload *self = argument;
    const uint64_t random = (uint64_t)bench_sparse64(i);
    const double share = self->skew == SORTED ? (double)i / self->rows : ldexp((double)(random >> 11), -53);
    if (self->skew == HOT_KEY && random & 1)
        return bench_sparse32(0);
    return bench_sparse32(
        (uint64_t)(self->skew == ZIPF ? pow(self->possible + 1.0, share) - 1 : share * self->possible));
}

static int64_t make_value(uint64_t i, const void *unused) {
    return (int64_t)((uint64_t)bench_sparse64(~i) >> (64 - VALUE_BITS));
}

/* The same for the rows as for their groups. */
static uint64_t checksum(const int64_t *keys, const int64_t *values, uint64_t count) {
    uint64_t sum = 0;
    for (uint64_t i = 0; i < count; i++)
        sum += ga_hash_word(1, (uint64_t)keys[i]) * (uint64_t)values[i];
    return sum;
}

static void load(workload *self) {
    bench_fill(self->keys, self->rows, make_key, self);
    self->checksum = checksum(self->keys, self->values, self->rows);
    ga_round_reset(&self->round, self->device, plan.row_kinds, plan.ncolumns);
    ga_rows_add(&self->round.rows, self->rows);
    bench_upload(&self->round, 0, self->keys, sizeof(int32_t));
    bench_upload(&self->round, 1, self->values, sizeof(int64_t));
    self->groups = 0;
}

static void check_groups(workload *self, ga_groups *groups) {
    ga_scratch_reset(&self->results);
    const ga_column columns[] = {ga_scratch_column(&self->results, groups->count, false, false),
                                 ga_scratch_column(&self->results, groups->count, false, false)};
    ga_finalize_args args = {.columns = ga_scratch_upload(&self->results, columns, sizeof columns),
                             .nresults = plan.nresults,
                             .results = {plan.results[0], plan.results[1]}};
    const uint64_t count = ga_groups_finalize(groups, &args);
    ga_download(self->device, self->keys, columns[0].data, count * sizeof(int64_t));
    ga_download(self->device, self->received, columns[1].data, count * sizeof(int64_t));
    bench_check(checksum(self->keys, self->received, count) == self->checksum, "the sums");
    bench_check(self->groups == 0 || count == self->groups, "the number of groups");
    self->groups = count;
}

/* The time is from no table to a full one. A last run times each kernel, and is checked. */
static void time_strategy(workload *self, ga_strategy strategy, uint64_t estimate, const char *label) {
    double ms[BENCH_RUNS + 1];
    const size_t taken = self->round.rows.scratch.taken;
    for (int run = 0; run <= BENCH_RUNS; run++) {
        ga_groups groups = {.plan = &plan,
                            .expected_rows = self->rows,
                            .expected_groups = estimate,
                            .tuning.strategy = strategy,
                            .scratch.device = self->device};
        self->round.rows.scratch.taken = taken;
        bench_time_kernels(self->device, run == BENCH_RUNS);
        const uint64_t start = ga_now();
        ga_groups_add(&groups, &self->round, NULL);
        ms[run] = (double)(ga_now() - start) / 1e6;
        if (run == BENCH_RUNS) {
            check_groups(self, &groups);
            printf("%10lu  %-8s %-18s %-9s %8.3f  ", self->groups, skews[self->skew], label,
                   strategies[groups.strategy], bench_median(ms));
            bench_print_kernels();
        }
        ga_groups_free(&groups);
    }
    bench_time_kernels(self->device, false);
}

static void time_peer(workload *self) {
    double ms[BENCH_RUNS];
    if (!bench_cub || self->device->driver.host_memory)
        return;
    const ga_column *columns = ga_rows_piece(&self->round.rows, 0);
    bench_check(bench_cub(columns[0].data, columns[1].data, self->rows, ms, BENCH_RUNS) == self->groups,
                "the number of groups, by CUB");
    printf("%10lu  %-8s %-18s %-9s %8.3f\n", self->groups, skews[self->skew], "CUB", "sort",
           bench_median(ms));
}

void bench_grouping(ga_device *device, uint32_t rows) {
    const uint32_t possible[] = {100, rows / 10000, rows / 1000, rows / 100, rows / 10, rows / 2};
    workload self = {.device = device, .results.device = device, .rows = rows};
    self.keys = ga_new(rows * sizeof(int64_t));
    self.values = ga_new(rows * sizeof(int64_t));
    self.received = ga_new(rows * sizeof(int64_t));
    bench_fill(self.values, rows, make_value, NULL);
    printf("\nsum of %u rows\n%10s  %-8s %-18s %-9s %8s   kernels, ms\n", rows, "groups", "keys", "asked for",
           "used", "ms");
    for (size_t p = 0; p < sizeof possible / sizeof *possible; p++) {
        self.possible = GA_MAX(possible[p], 1);
        for (self.skew = UNIFORM; self.skew < SKEWS; self.skew++) {
            load(&self);
            time_strategy(&self, GA_STRATEGY_AUTO, self.possible, "auto");
            if (self.skew != UNIFORM)
                continue;
            time_strategy(&self, GA_STRATEGY_AUTO, p ? 100 : rows / 2, "auto, bad estimate");
            for (ga_strategy forced = GA_STRATEGY_HASH; forced < GA_STRATEGIES; forced++)
                time_strategy(&self, forced, self.possible, strategies[forced]);
            time_peer(&self);
        }
    }
    ga_rows_free(&self.round.rows);
    ga_scratch_free(&self.results);
    free(self.keys);
    free(self.values);
    free(self.received);
}
