/* Tables that are built in slices, on a device with so little local memory that they need two partition
 * passes. */
#include "backend.h"
#include "service/groups.h"
#include "unit.h"

#define KEYS 400000
#define ROWS 200000
#define ROUNDS 2

static const ga_plan plan = {.ncolumns = 2,
                             .noperands = 2,
                             .nkeys = 1,
                             .nresults = 2,
                             .row_kinds = {GA_INT, GA_INT},
                             .operands = {0, 1},
                             .results = {{GA_RESULT_KEY, 0, GA_INT}, {GA_RESULT_SUM, 1, GA_NUMERIC}}};

static int64_t sums[KEYS], columns[2][KEYS];

/* The keys are multiples of `spacing`. A tenth of the rows have one, and the middle of their range has none.
 */
static void add_round(ga_groups *groups, int64_t spacing) {
    ga_round round = {0};
    for (int i = 0; i < ROWS; i++) {
        const uint32_t low = i < 2 || draw_below(10) == 0 ? 0 : draw_below(KEYS / 3);
        const uint32_t number = i % 2 ? KEYS - 1 - low : low;
        columns[0][i] = number * spacing;
        sums[number] += columns[1][i] = 1 + (int64_t)(draw() >> 30);
    }
    ga_round_reset(&round, test_device, plan.row_kinds, plan.ncolumns);
    ga_column *piece = ga_rows_add(&round.rows, ROWS);
    for (int c = 0; c < plan.ncolumns; c++) {
        piece[c].data = ga_scratch_upload(&round.rows.scratch, columns[c], ROWS * sizeof(int64_t));
        piece[c].width = sizeof(int64_t);
        round.unmeasured[c] = true;
    }
    ga_groups_add(groups, &round, NULL);
    ga_rows_free(&round.rows);
}

static uint64_t fetch_groups(ga_groups *groups) {
    ga_scratch scratch = {.device = test_device};
    const ga_column results[] = {ga_scratch_column(&scratch, KEYS, false, false),
                                 ga_scratch_column(&scratch, KEYS, false, false)};
    ga_finalize_args args = {.columns = ga_scratch_upload(&scratch, results, sizeof results),
                             .nresults = plan.nresults,
                             .results = {plan.results[0], plan.results[1]}};
    const uint64_t count = ga_groups_finalize(groups, &args);
    for (int c = 0; c < plan.nresults; c++)
        ga_download(test_device, columns[c], results[c].data, count * sizeof(int64_t));
    ga_scratch_free(&scratch);
    return count;
}

static bool sums_are_right(int64_t spacing) {
    const size_t local_bytes = test_device->driver.local_bytes;
    ga_groups groups = {.plan = &plan,
                        .expected_rows = (uint64_t)ROUNDS * ROWS,
                        .expected_groups = ROWS,
                        .tuning.strategy = GA_STRATEGY_PARTITION,
                        .scratch.device = test_device};
    memset(sums, 0, sizeof sums);
    test_device->driver.local_bytes = 32 << 10;
    for (int round = 0; round < ROUNDS; round++)
        add_round(&groups, spacing);
    test_device->driver.local_bytes = local_bytes;
    const bool two_passes = groups.slices > 0 && groups.copies[1].rows.count == ROWS;
    const uint64_t counted = ga_groups_count(&groups), count = fetch_groups(&groups);
    ga_groups_free(&groups);
    EXPECT(two_passes && count == counted);
    for (uint64_t g = 0; g < count; g++) {
        int64_t *sum = &sums[columns[0][g] / spacing];
        EXPECT(columns[0][g] % spacing == 0 && *sum == columns[1][g] && *sum != 0);
        *sum = 0;
    }
    for (int number = 0; number < KEYS; number++)
        EXPECT(sums[number] == 0);
    return true;
}

static bool slices_of_a_direct_table(void) {
    return sums_are_right(1);
}

static bool slices_of_a_hash_table(void) {
    return sums_are_right(1000003);
}

void test_groups(void) {
    RUN(slices_of_a_direct_table);
    RUN(slices_of_a_hash_table);
}
