/* The slab hash, against an array with a value for each key. */
#include <stdlib.h>

#include "backend.h"
#include "service/recent.h"
#include "service/slabs.h"
#include "unit.h"

#define KEYS 3000

/* Enough for several of the CPU device's threads. */
#define MOST_OPERATIONS 20000

static uint32_t keys[MOST_OPERATIONS], values[MOST_OPERATIONS], found[MOST_OPERATIONS];
static uint8_t actions[MOST_OPERATIONS];

/* They include the least and the greatest. */
static uint32_t key_at(uint32_t number) {
    return number == 0 ? UINT32_MAX : 1 + (number - 1) * 1234567;
}

static void apply(ga_slabs *table, uint32_t count) {
    ga_scratch scratch = {.device = test_device};
    const ga_slab_batch batch = {.keys = ga_scratch_upload(&scratch, keys, count * sizeof *keys),
                                 .values = ga_scratch_upload(&scratch, values, count * sizeof *values),
                                 .actions = ga_scratch_upload(&scratch, actions, count),
                                 .found = ga_scratch_take(&scratch, count * sizeof *found),
                                 .count = count};
    ga_slabs_apply(table, &batch, &scratch);
    ga_download(test_device, found, batch.found, count * sizeof *found);
    ga_scratch_free(&scratch);
}

static void apply_to_each(ga_slabs *table, uint32_t first, uint32_t count, ga_slab_action action) {
    for (uint32_t i = 0; i < count; i++) {
        keys[i] = key_at(first + i);
        actions[i] = action;
    }
    apply(table, count);
}

/* The table starts far too small. */
static bool mixed_batches_grow_the_table_in_place(void) {
    uint32_t model[KEYS];
    ga_slabs table;
    ga_slabs_create(&table, test_device, KEYS / 10, false);
    const uint64_t *buckets = table.view.buckets;
    memset(model, 0xFF, sizeof model);
    for (uint32_t round = 0; round < 12; round++) {
        const uint32_t count = KEYS - draw_below(300);
        for (uint32_t i = 0; i < count; i++) {
            keys[i] = key_at(i);
            values[i] = draw_below(4) ? draw_below(1 << 30) : 0;
            actions[i] = (uint8_t)draw_below(4);
        }
        apply(&table, count);
        for (uint32_t i = 0; i < count; i++) {
            EXPECT(found[i] == model[i]);
            if (actions[i] == GA_SLAB_MERGE && model[i] != GA_SLAB_ABSENT)
                model[i] |= values[i];
            else if (actions[i] != GA_SLAB_FIND)
                model[i] = actions[i] == GA_SLAB_DELETE ? GA_SLAB_ABSENT : values[i];
        }
    }
    EXPECT(table.nchunks > 1 && table.view.buckets == buckets);
    ga_slabs_free(&table);
    return true;
}

/* In any order, a key is added once more than it is deleted if it ends up present, and one delete then
 * removes it. */
static bool operations_on_one_key_take_turns(void) {
    enum {
        FEW = 200
    };
    ga_slabs table;
    ga_slabs_create(&table, test_device, FEW / 4, false);
    for (uint32_t in_a_row = 1; in_a_row <= 8; in_a_row *= 8) {
        int copies[FEW] = {0};
        for (uint32_t i = 0; i < MOST_OPERATIONS; i++) {
            keys[i] = key_at(i / in_a_row % FEW);
            values[i] = keys[i] / 2;
            actions[i] = (uint8_t)draw_below(3);
        }
        apply(&table, MOST_OPERATIONS);
        for (uint32_t i = 0; i < MOST_OPERATIONS; i++) {
            EXPECT(found[i] == GA_SLAB_ABSENT || found[i] == values[i]);
            copies[i / in_a_row % FEW] +=
                found[i] == GA_SLAB_ABSENT ? actions[i] == GA_SLAB_INSERT : -(actions[i] == GA_SLAB_DELETE);
        }
        for (int pass = 0; pass < 2; pass++) {
            apply_to_each(&table, 0, FEW, GA_SLAB_DELETE);
            for (uint32_t i = 0; i < FEW; i++)
                EXPECT((found[i] != GA_SLAB_ABSENT) == (pass == 0 ? copies[i] : 0));
        }
    }
    ga_slabs_free(&table);
    return true;
}

static bool deleted_pairs_make_room(void) {
    ga_slabs table;
    ga_slabs_create(&table, test_device, 1, false);
    apply_to_each(&table, 0, 100, GA_SLAB_INSERT);
    const uint64_t bytes = ga_slabs_bytes(&table);
    for (uint32_t first = 0; first < 1000; first += 100) {
        apply_to_each(&table, first, 100, GA_SLAB_DELETE);
        apply_to_each(&table, first + 100, 100, GA_SLAB_INSERT);
    }
    EXPECT(ga_slabs_bytes(&table) == bytes);
    ga_slabs_free(&table);
    return true;
}

static bool holds(const ga_recent_view *view, const uint64_t *words) {
    uint64_t copy[2];
    ga_download(test_device, copy, view->words, sizeof copy);
    return view->rows == 1 && memcmp(copy, words, sizeof copy) == 0;
}

/* Each run is one row with one token. */
static bool a_run_stays_while_it_is_searched(void) {
    uint64_t words[GA_RECENT_RUNS + 1][2];
    ga_recent_view views[GA_RECENT_RUNS + 1];
    ga_recent *recent = ga_recent_create(test_device);
    for (uint32_t r = 0; r <= GA_RECENT_RUNS; r++) {
        words[r][0] = ga_key(2, 7);
        words[r][1] = r;
        views[r] = ga_recent_use(recent, words[r], 2, 1, 0);
    }
    EXPECT(views[GA_RECENT_RUNS].rows == 0);
    ga_recent_give_back(recent, &views[0]);
    views[GA_RECENT_RUNS] = ga_recent_use(recent, words[GA_RECENT_RUNS], 2, 1, 0);
    for (uint32_t r = 1; r <= GA_RECENT_RUNS; r++) {
        EXPECT(holds(&views[r], words[r]));
        ga_recent_give_back(recent, &views[r]);
    }
    EXPECT(ga_recent_use(recent, (uint64_t[]){ga_key(3, 7), 1}, 2, 1, 0).rows == 0);
    ga_recent_free(recent);
    EXPECT(test_device->cache_used == 0);
    return true;
}

void test_slabs(void) {
    RUN(mixed_batches_grow_the_table_in_place);
    RUN(operations_on_one_key_take_turns);
    RUN(deleted_pairs_make_room);
    RUN(a_run_stays_while_it_is_searched);
}
