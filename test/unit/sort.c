/* The device's sort and running sums. */
#include "backend.h"
#include "service/sort.h"
#include "unit.h"

#define MOST_ITEMS 150000

static uint64_t given[MOST_ITEMS], returned[MOST_ITEMS];
static uint32_t rows[MOST_ITEMS];

/* Every count up to 3, and then counts of every magnitude. */
static uint32_t draw_count(uint32_t trial) {
    return trial < 4 ? trial : draw_below(MOST_ITEMS >> (trial % 2 ? draw_below(16) : 0));
}

static void sort_given(ga_scratch *scratch, uint32_t count, int bits) {
    for (uint32_t i = 0; i < count; i++)
        rows[i] = i;
    ga_scratch_reset(scratch);
    ga_pairs pairs = {.keys = ga_scratch_upload(scratch, given, count * sizeof *given),
                      .spare_keys = ga_scratch_zeroed(scratch, count * sizeof *given),
                      .rows = ga_scratch_upload(scratch, rows, count * sizeof *rows),
                      .spare_rows = ga_scratch_zeroed(scratch, count * sizeof *rows),
                      .count = count};
    ga_sort_pairs(scratch, &pairs, bits);
    /* The spare arrays must still be other than the result. */
    test_device->driver.clear(pairs.spare_keys, count * sizeof *given);
    test_device->driver.clear(pairs.spare_rows, count * sizeof *rows);
    ga_download(test_device, returned, pairs.keys, count * sizeof *given);
    ga_download(test_device, rows, pairs.rows, count * sizeof *rows);
}

/* Pairs that strictly ascend are all different, so none was lost. */
static bool is_sorted_stably(uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        EXPECT(rows[i] < count && returned[i] == given[rows[i]]);
        EXPECT(i == 0 || returned[i - 1] < returned[i] ||
               (returned[i - 1] == returned[i] && rows[i - 1] < rows[i]));
    }
    return true;
}

static bool pairs_are_sorted_stably(void) {
    ga_scratch scratch = {.device = test_device};
    bool sorted = true;
    for (uint32_t trial = 0; trial < 2 * 65 && sorted; trial++) {
        const int bits = (int)((trial + 61) % 65);
        const uint32_t count = draw_count(trial);
        const uint64_t masks[] = {UINT64_MAX, draw() & draw() & draw(), draw() << draw_below(64), 0};
        const uint64_t varying = masks[draw_below(COUNT_OF(masks))], fixed = draw();
        const uint64_t low_bits = bits ? UINT64_MAX >> (64 - bits) : 0;
        for (uint32_t i = 0; i < count; i++)
            given[i] = (fixed ^ (draw() & varying)) & low_bits;
        /* One key alone may differ in some digit. */
        if (count)
            given[draw_below(2) ? count - 1 : draw_below(count)] ^= GA_BIT(draw_below(64)) & low_bits;
        sort_given(&scratch, count, bits);
        sorted = is_sorted_stably(count);
    }
    ga_scratch_free(&scratch);
    return sorted;
}

static bool running_sums_include_each_value(void) {
    ga_scratch scratch = {.device = test_device};
    uint64_t wrong = 0;
    for (uint32_t trial = 0; trial < 60; trial++) {
        const uint32_t count = draw_count(trial);
        for (uint32_t i = 0; i < count; i++)
            given[i] = draw();
        ga_scratch_reset(&scratch);
        uint64_t *values = ga_scratch_upload(&scratch, given, count * sizeof *given), sum = 0;
        ga_running_sums(&scratch, values, count);
        ga_download(test_device, returned, values, count * sizeof *given);
        for (uint32_t i = 0; i < count; i++) {
            sum += given[i];
            wrong += returned[i] != sum;
        }
    }
    ga_scratch_free(&scratch);
    EXPECT(wrong == 0);
    return true;
}

void test_sort(void) {
    RUN(pairs_are_sorted_stably);
    RUN(running_sums_include_each_value);
}
