/* What the service makes of a GROUP BY plan. */
#include "core/scalar.h"
#include "core/state.h"
#include "service/failure.h"
#include "service/fit.h"
#include "service/request.h"
#include "unit.h"

static ga_value draw_key(int kind, int bits) {
    if (draw() % 8 == 0)
        return ga_make_value(0, kind == GA_NUMERIC ? GA_TAG_NULL - (int)(draw() % 4) : GA_TAG_NULL);
    if (kind == GA_UUID)
        return (ga_value){(int64_t)draw(), (int64_t)draw(), 0};
    return ga_make_value(draw_integer(bits), kind == GA_NUMERIC ? (int)(draw() % 4) : 0);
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
            uint64_t key[GA_MAX_KEY_WORDS] = {0};
            for (int k = 0; k < plan.nkeys; k++)
                ga_key_encode(&layout, k, rows[r][k], key);
            EXPECT(key[0] < GA_KEY_WORD_LIMIT);
            for (int k = 0; k < plan.nkeys; k++) {
                ga_value decoded = ga_key_decode(&layout, k, key[0], key);
                EXPECT(rows[r][k].tag > GA_MAX_SCALE ? decoded.tag == rows[r][k].tag
                                                     : ga_order(plan.row_kinds[k], decoded, rows[r][k]) == 0);
            }
        }
    }
    return true;
}

static void check_request(void *request) {
    ga_request_check(request, (const ga_plan *[GA_MAX_JOBS]){0});
}

static bool accepts_program(ga_step first, ga_step second) {
    static ga_request request;
    ga_message failure;
    request = (ga_request){.plan = {.ncolumns = 1, .rows = {.count = 2}, .steps = {first, second}}};
    return ga_try(check_request, &request, &failure);
}

static bool malformed_programs_are_refused(void) {
    const ga_step load = {.op = GA_OP_LOAD}, filter = {.op = GA_OP_FILTER};
    EXPECT(accepts_program(load, filter));
    EXPECT(!accepts_program(filter, load));
    EXPECT(!accepts_program(load, load));
    EXPECT(!accepts_program(load, (ga_step){.op = GA_OP_STORE}));
    EXPECT(!accepts_program((ga_step){.op = GA_OP_LOAD, .index = 1}, filter));
    EXPECT(!accepts_program((ga_step){.op = GA_OP_CONSTANT}, filter));
    return true;
}

void test_plans(void) {
    RUN(keys_come_back_as_they_went_in);
    RUN(malformed_programs_are_refused);
}
