/*
 * Times the service's kernels on data that is on the device already, and checks their results.
 * usage: gpuagg-kernels [grouping ROWS] [tables LOG2_PAIRS] [slabs LOG2_PAIRS] ...
 */
#include <stdlib.h>

#include "bench.h"
#include "service/cpu_sort.h"

#define KERNEL_NAME(name, args, threads) #name,
static const char *const kernel_names[] = {GA_KERNELS(KERNEL_NAME)};

static ga_device_driver untimed;
static double kernel_ms[GA_KERNEL_COUNT];
static int wrong;

static int compare_times(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double bench_median(double *runs) {
    qsort(runs, BENCH_RUNS, sizeof *runs, compare_times);
    return runs[BENCH_RUNS / 2];
}

void bench_check(bool right, const char *what) {
    if (!right)
        printf("WRONG: %s\n", what);
    wrong += !right;
}

static void timed_launch(ga_kernel kernel, const void *args, ga_launch_shape shape) {
    untimed.wait();
    const uint64_t start = ga_now();
    untimed.launch(kernel, args, shape);
    untimed.wait();
    kernel_ms[kernel] += (double)(ga_now() - start) / 1e6;
}

void bench_time_kernels(ga_device *device, bool on) {
    device->driver.launch = on ? timed_launch : untimed.launch;
    if (on)
        memset(kernel_ms, 0, sizeof kernel_ms);
}

double bench_kernel_ms(ga_kernel kernel) {
    return kernel_ms[kernel];
}

void bench_print_kernels(void) {
    for (int kernel = 0; kernel < GA_KERNEL_COUNT; kernel++)
        if (kernel_ms[kernel] > 0)
            printf(" %s %.2f", kernel_names[kernel], kernel_ms[kernel]);
    printf("\n");
}

#define FILL_PARTS 256

typedef struct {
    int64_t *values;
    uint64_t count;
    int64_t (*make)(uint64_t i, const void *argument);
    const void *argument;
} filling;

static void fill_part(void *argument, uint32_t part) {
    const filling *self = argument;
    for (uint64_t i = self->count * part / FILL_PARTS; i < self->count * (part + 1) / FILL_PARTS; i++)
        self->values[i] = self->make(i, self->argument);
}

void bench_fill(int64_t *values, uint32_t count, int64_t (*make)(uint64_t i, const void *argument),
                const void *argument) {
    ga_cpu_each_part(fill_part, &(filling){values, count, make, argument}, FILL_PARTS);
}

void bench_upload(ga_round *round, int column, const int64_t *values, int width) {
    ga_scratch *scratch = &round->rows.scratch;
    const uint32_t count = (uint32_t)round->rows.count;
    ga_column pair[2] = {
        {.data = ga_scratch_upload(scratch, values, count * sizeof *values), .width = sizeof *values},
        {.data = ga_scratch_take(scratch, (size_t)count * width), .width = (uint8_t)width}};
    ga_rows_upload(&round->rows);
    ga_frame frame = round->rows.frame;
    frame.columns = ga_scratch_upload(scratch, pair, sizeof pair);
    ga_launch(scratch->device, GA_KERNEL_pack, &frame, count);
    ga_rows_piece(&round->rows, 0)[column] = pair[1];
    round->unmeasured[column] = true;
    ga_round_measure(round, &(ga_column_list){1, {(uint8_t)column}});
}

int64_t bench_sparse32(uint64_t number) {
    uint32_t x = (uint32_t)number * 0x2C1B3C6Du;
    x = (x ^ x >> 15) * 0x297A2D39u;
    return (int32_t)(x ^ x >> 16);
}

int64_t bench_sparse64(uint64_t number) {
    const uint64_t x = ga_hash_word(0x243F6A8885A308D3u, number);
    return (int64_t)(x ^ x >> 29);
}

static void run(void *argument) {
    ga_device *device = ga_device_for(&(ga_request){.memory_limit = -1, .cache_limit = -1});
    untimed = device->driver;
    printf("%s\n", device->driver.name);
    for (char **words = argument; words[0]; words += 2) {
        const uint32_t size = words[1] ? (uint32_t)strtoul(words[1], NULL, 10) : 0;
        if (strcmp(words[0], "grouping") == 0 && size >= 1000 && size <= 1000000000)
            bench_grouping(device, size);
        else if (strcmp(words[0], "tables") == 0 && size >= 14 && size <= 29)
            bench_tables(device, size);
        else if (strcmp(words[0], "slabs") == 0 && size >= 14 && size <= 26)
            bench_slabs(device, size);
        else
            ga_fail(GA_CANNOT_RUN,
                    "usage: gpuagg-kernels [grouping ROWS] [tables LOG2_PAIRS] [slabs LOG2_PAIRS] ...");
    }
}

int main(int argc, char **argv) {
    ga_message failure;
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (ga_try(run, argv + 1, &failure))
        return wrong > 0;
    fprintf(stderr, "%s\n", failure.text);
    return 1;
}
