/* How keys are laid out in a group table. */
#include "core/scalar.h"
#include "core/state.h"
#include "service/fit.h"
#include "unit.h"

static ga_value draw_key(int kind, int bits) {
    if (draw() % 8 == 0)
        return ga_make_value(0, kind == GA_NUMERIC ? GA_TAG_NULL - (int)(draw() % 4) : GA_TAG_NULL);
    if (kind == GA_UUID)
        return (ga_value){(int64_t)draw(), (int64_t)draw(), 0};
    return ga_make_value(draw_integer(bits), kind == GA_NUMERIC ? (int)(draw() % 4) : 0);
}

/* A lone key with no marks has the whole first word for its value. */
static bool fills_first_word(const ga_layout *layout) {
    return layout->keys[0].own_words && layout->keys[0].own_word == 0;
}

static bool keys_come_back_as_they_went_in(void) {
    static const uint8_t kinds[] = {GA_INT, GA_INT, GA_NUMERIC, GA_UUID};
    for (int trial = 0; trial < 2000; trial++) {
        ga_plan plan = {0};
        ga_evidence evidence = {0};
        ga_value rows[4][8];
        ga_layout layout;
        plan.nkeys = plan.noperands = (uint16_t)(1 + draw() % 8);
        for (int k = 0; k < plan.nkeys; k++) {
            int bits = 1 + (int)(draw() % 64);
            plan.keys[k] = plan.operands[k] = k;
            plan.row_kinds[k] = kinds[draw() % sizeof kinds];
            for (int r = 0; r < 4; r++)
                ga_stats_add(&evidence.stats[k], plan.row_kinds[k],
                             rows[r][k] = draw_key(plan.row_kinds[k], bits));
        }
        ga_fit_layout(&plan, &evidence, &layout);
        for (int r = 0; r < 4; r++) {
            uint64_t key[GA_MAX_KEY_WORDS];
            ga_clear_key(&layout, key);
            for (int k = 0; k < plan.nkeys; k++)
                ga_key_encode(&layout, k, rows[r][k], key);
            EXPECT(fills_first_word(&layout) || key[0] < GA_KEY_WORD_LIMIT);
            for (int w = 1; w < layout.key_words; w++)
                EXPECT(key[w] != 0);
            for (int k = 0; k < plan.nkeys; k++) {
                ga_value decoded = ga_key_decode(&layout, k, key[0], key);
                EXPECT(rows[r][k].tag > GA_MAX_SCALE ? decoded.tag == rows[r][k].tag
                                                     : ga_order(plan.row_kinds[k], decoded, rows[r][k]) == 0);
            }
        }
    }
    return true;
}

/* Lays out one key for these values. */
static void fit_key(int kind, const ga_value *values, size_t count, ga_layout *layout) {
    const ga_plan plan = {.nkeys = 1, .noperands = 1, .row_kinds = {(uint8_t)kind}};
    ga_evidence evidence = {0};
    for (size_t v = 0; v < count; v++)
        ga_stats_add(&evidence.stats[0], kind, values[v]);
    ga_fit_layout(&plan, &evidence, layout);
}

static bool are_same_key(int kind, ga_value a, ga_value b) {
    return a.tag > GA_MAX_SCALE || b.tag > GA_MAX_SCALE ? a.tag == b.tag : ga_order(kind, a, b) == 0;
}

static bool a_key_is_found_only_if_it_is_equal(void) {
    static const uint8_t kinds[] = {GA_INT, GA_NUMERIC, GA_NUMERIC, GA_UUID};
    for (int trial = 0; trial < 20000; trial++) {
        const int kind = kinds[draw() % sizeof kinds], bits = 1 + (int)(draw() % 64);
        const ga_value held[] = {draw_key(kind, bits), draw_key(kind, bits)};
        ga_value sought = draw() % 2 ? held[0] : draw_key(kind, 1 + (int)(draw() % 64));
        ga_layout layout;
        fit_key(kind, held, COUNT_OF(held), &layout);
        if (kind == GA_NUMERIC && draw() % 2)
            sought = ga_numeric_round(sought, (int)(draw() % 8));
        if (kind == GA_NUMERIC && draw() % 8 == 0)
            sought.high += sought.tag <= GA_MAX_SCALE;

        ga_value brought = sought;
        uint64_t key[GA_MAX_KEY_WORDS] = {0}, held_key[GA_MAX_KEY_WORDS] = {0};
        ga_clear_key(&layout, key);
        ga_clear_key(&layout, held_key);
        const bool covered = ga_key_covers(&layout, 0, &brought);
        if (covered)
            ga_key_encode(&layout, 0, brought, key);
        ga_key_encode(&layout, 0, held[0], held_key);
        EXPECT(fills_first_word(&layout) || key[0] < layout.keys[0].radix);
        EXPECT((covered && memcmp(key, held_key, sizeof key) == 0) == are_same_key(kind, sought, held[0]));
    }
    return true;
}

static bool failed_values_are_not_keys(void) {
    ga_layout layout;
    fit_key(GA_NUMERIC, (ga_value[]){ga_make_value(1, 30), ga_make_value(0, GA_TAG_NAN)}, 2, &layout);
    ga_value error = ga_make_value(0, GA_TAG_ERROR), large = ga_make_value(INT64_MAX, 0);
    EXPECT(!ga_key_covers(&layout, 0, &error) && error.tag == GA_TAG_ERROR);
    EXPECT(!ga_key_covers(&layout, 0, &large) && large.tag == GA_TAG_TOO_WIDE);
    return true;
}

void test_plans(void) {
    RUN(keys_come_back_as_they_went_in);
    RUN(a_key_is_found_only_if_it_is_equal);
    RUN(failed_values_are_not_keys);
}
