/*
 * Both operations cut the array into parts, total each part, and then let each part write its output from
 * where those before it end. The sort does so once for each digit, from the least significant.
 */
#include "service/cpu_sort.h"

#define PART_ITEMS ((uint64_t)1 << 15)
#define MAX_PARTS 128

/* A part's places, and a cache line of keys and of rows for each, should stay in a core's own cache. */
#define DIGIT_BITS 11
#define DIGIT_VALUES (1u << DIGIT_BITS)

typedef struct {
    uint32_t count, nparts;
} partition;

static partition cut(uint32_t count) {
    return (partition){count, (uint32_t)GA_MIN(count / PART_ITEMS + 1, MAX_PARTS)};
}

static uint32_t part_start(partition parts, uint32_t part) {
    return (uint32_t)((uint64_t)parts.count * part / parts.nparts);
}

#define EACH_ITEM(i, parts, part)                                                                            \
    for (uint32_t i = part_start(parts, part), end = part_start(parts, (part) + 1); (i) < end; (i)++)

typedef struct {
    ga_pairs *pairs;
    partition parts;
    uint64_t differing; /* the bits in which some keys differ */
    int shift;
    uint32_t (*places)[DIGIT_VALUES]; /* for each part: its counts, and then where its next pairs go */
} sorting;

static void find_differences(void *args, uint32_t part) {
    sorting *sort = args;
    const uint64_t *keys = sort->pairs->keys;
    uint64_t differing = 0;
    EACH_ITEM (i, sort->parts, part)
        differing |= keys[i] ^ keys[0];
    __atomic_fetch_or(&sort->differing, differing, __ATOMIC_RELAXED);
}

static void count_digits(void *args, uint32_t part) {
    const sorting sort = *(sorting *)args;
    const uint64_t *keys = sort.pairs->keys;
    uint32_t *counts = memset(sort.places[part], 0, sizeof *sort.places);
    EACH_ITEM (i, sort.parts, part)
        counts[(keys[i] >> sort.shift) % DIGIT_VALUES]++;
}

static void assign_places(const sorting *sort) {
    uint32_t next = 0;
    for (uint32_t digit = 0; digit < DIGIT_VALUES; digit++) {
        for (uint32_t part = 0; part < sort->parts.nparts; part++) {
            const uint32_t count = sort->places[part][digit];
            sort->places[part][digit] = next;
            next += count;
        }
    }
}

static void move_pairs(void *args, uint32_t part) {
    const sorting sort = *(sorting *)args;
    const ga_pairs pairs = *sort.pairs;
    uint32_t *places = sort.places[part];
    EACH_ITEM (i, sort.parts, part) {
        const uint64_t key = pairs.keys[i];
        const uint32_t place = places[(key >> sort.shift) % DIGIT_VALUES]++;
        pairs.spare_keys[place] = key;
        pairs.spare_rows[place] = pairs.rows[i];
    }
}

size_t ga_cpu_sort(void *work, size_t work_bytes, ga_pairs *pairs, int bits) {
    sorting sort = {.pairs = pairs, .parts = cut(pairs->count), .places = work};
    if (!work)
        return sort.parts.nparts * sizeof *sort.places;
    ga_cpu_each_part(find_differences, &sort, sort.parts.nparts);
    while (sort.differing) {
        sort.shift = ga_trailing_zeros(sort.differing);
        sort.differing &= ~((uint64_t)(DIGIT_VALUES - 1) << sort.shift);
        ga_cpu_each_part(count_digits, &sort, sort.parts.nparts);
        assign_places(&sort);
        ga_cpu_each_part(move_pairs, &sort, sort.parts.nparts);
        *pairs = (ga_pairs){pairs->spare_keys, pairs->keys, pairs->spare_rows, pairs->rows, pairs->count};
    }
    return work_bytes;
}

typedef struct {
    uint64_t *values;
    partition parts;
    uint64_t *before; /* for each part, the sum of the one before it, and then of all before it */
} summing;

static void total_part(void *args, uint32_t part) {
    const summing sums = *(summing *)args;
    uint64_t total = 0;
    EACH_ITEM (i, sums.parts, part)
        total += sums.values[i];
    sums.before[part + 1] = total;
}

static void sum_part(void *args, uint32_t part) {
    const summing sums = *(summing *)args;
    uint64_t total = sums.before[part];
    EACH_ITEM (i, sums.parts, part) {
        total += sums.values[i];
        sums.values[i] = total;
    }
}

size_t ga_cpu_running_sums(void *work, size_t work_bytes, uint64_t *values, uint32_t count) {
    summing sums = {.values = values, .parts = cut(count), .before = work};
    if (!work)
        return sums.parts.nparts * sizeof *sums.before;
    ga_cpu_each_part(total_part, &sums, sums.parts.nparts - 1);
    sums.before[0] = 0;
    for (uint32_t part = 1; part < sums.parts.nparts; part++)
        sums.before[part] += sums.before[part - 1];
    ga_cpu_each_part(sum_part, &sums, sums.parts.nparts);
    return work_bytes;
}
