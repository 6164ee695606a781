/* Seeded tests of the code that has no PostgreSQL in it. usage: gpuagg-unit [SEED] */
#include <stdlib.h>

#include "backend.h"
#include "unit.h"

static uint64_t seed;
static int passed, failed;

void run_test(const char *name, bool (*test)(void)) {
    draw_from(seed);
    if (test()) {
        passed++;
    } else {
        printf("FAILED: %s\n", name);
        failed++;
    }
}

int main(int argc, char **argv) {
    static const ga_device_choice choices[] = {GA_DEVICE_CPU, GA_DEVICE_GPU};
    setvbuf(stdout, NULL, _IOLBF, 0);
    seed = argc > 1 ? strtoull(argv[1], NULL, 10) : 0;
    test_arithmetic();
    test_plans();
    test_requests();
    test_codecs();
    for (size_t c = 0; c < COUNT_OF(choices); c++) {
        if (use_device(choices[c])) {
            printf("running on %s\n", test_device->driver.name);
            test_search();
            test_damage();
            test_slabs();
            test_sort();
            test_groups();
        }
    }
    printf("%d passed, %d failed\n", passed, failed);
    return failed > 0;
}
