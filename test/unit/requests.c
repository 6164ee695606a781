/* The service's checks of a request. */
#include "service/failure.h"
#include "service/request.h"
#include "unit.h"

static ga_request request;
static ga_plan *const plan = &request.plan;

/* Job 0, which keeps an integer key and a text. */
static const ga_plan kept = {.ncolumns = 2,
                             .noperands = 2,
                             .nkeys = 1,
                             .keeps_rows = true,
                             .row_kinds = {GA_INT, GA_TEXT},
                             .operands = {0, 1}};

static void check_request(void *unused) {
    ga_request_check(&request, (const ga_plan *[GA_MAX_JOBS]){&kept});
}

static bool accepted(void) {
    return ga_try(check_request, NULL, &(ga_message){0});
}

static bool accepts_program(ga_step first, ga_step second) {
    *plan = (ga_plan){.ncolumns = 1, .rows = {.count = 2}, .steps = {first, second}};
    return accepted();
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

enum {
    JOIN,
    MAP,
    SETS,
    DISTINCT
};

enum {
    NUMBER,
    WORD,
    JOINED,
    MAPPED,
    SET_NUMBER,
    SHOWN,
    FIRSTS
};

/* One of each action. Its next two steps would be a filter. */
static const ga_plan every_action = {
    .ncolumns = 2,
    .noperands = 3,
    .nkeys = 2,
    .nactions = 4,
    .nsets = 2,
    .rows = {.count = 4, .stores = 5},
    .row_kinds =
        {[WORD] = GA_TEXT, [JOINED] = GA_TEXT, [MAPPED] = GA_TEXT, [SHOWN] = GA_TEXT, [FIRSTS] = GA_TEXT},
    .origins = {[JOINED] = {JOIN, 1},
                [MAPPED] = {MAP, GA_NONE},
                [SET_NUMBER] = {SETS, GA_NONE},
                [SHOWN] = {SETS, MAPPED},
                [FIRSTS] = {DISTINCT, WORD}},
    .operands = {SHOWN, SET_NUMBER, FIRSTS},
    .keys = {0, 1},
    .actions = {[JOIN] = {.ninputs = 1, .inputs = {NUMBER}},
                [MAP] = {.ninputs = 1, .inputs = {JOINED}, .output = MAPPED},
                [SETS] = {.output = SET_NUMBER},
                [DISTINCT] = {.ninputs = 1, .inputs = {WORD}, .output = FIRSTS}},
    .sets = {0, 1},
    .steps = {{.op = GA_OP_JOIN, .index = JOIN},
              {.op = GA_OP_MAP, .index = MAP},
              {.op = GA_OP_SETS, .index = SETS},
              {.op = GA_OP_DISTINCT, .index = DISTINCT},
              {.op = GA_OP_LOAD},
              {.op = GA_OP_FILTER}}};

#define ACCEPTS(...) (*plan = every_action, __VA_ARGS__, accepted())

static bool malformed_joins_are_refused(void) {
    EXPECT(ACCEPTS(plan->actions[JOIN].join_type = GA_JOIN_LEFT));
    EXPECT(!ACCEPTS(plan->actions[JOIN].join_type = GA_JOIN_ANTI + 1));
    EXPECT(!ACCEPTS(plan->actions[JOIN].number = 1));
    EXPECT(!ACCEPTS(plan->actions[JOIN].number = GA_MAX_JOBS));
    EXPECT(!ACCEPTS(plan->actions[JOIN].ninputs = 2));
    EXPECT(!ACCEPTS(plan->actions[JOIN].inputs[0] = WORD));
    EXPECT(!ACCEPTS(plan->origins[JOINED].from = 0));
    EXPECT(!ACCEPTS(plan->origins[JOINED].from = 2));
    *plan = kept;
    EXPECT(accepted());
    plan->nkeys = 0;
    EXPECT(!accepted());
    return true;
}

static bool malformed_maps_are_refused(void) {
    EXPECT(ACCEPTS(plan->actions[MAP].ninputs = GA_MAX_INPUTS));
    EXPECT(!ACCEPTS(plan->actions[MAP].ninputs = GA_MAX_INPUTS + 1));
    EXPECT(!ACCEPTS(plan->actions[MAP].inputs[0] = MAPPED));
    EXPECT(!ACCEPTS(plan->actions[MAP].output = JOINED));
    EXPECT(!ACCEPTS(plan->actions[MAP].expected = NAN));
    EXPECT(!ACCEPTS(plan->steps[1].index = JOIN));
    EXPECT(!ACCEPTS(plan->nactions = 3));

    /* It may not overwrite an input. */
    *plan = (ga_plan){.ncolumns = 1, .nactions = 1, .rows.count = 1, .steps = {{.op = GA_OP_MAP}}};
    EXPECT(!accepted());
    return true;
}

static bool malformed_sets_are_refused(void) {
    EXPECT(ACCEPTS(plan->origins[SHOWN].from = WORD));
    EXPECT(!ACCEPTS(plan->origins[SHOWN].from = NUMBER));
    EXPECT(!ACCEPTS(plan->nsets = 0));
    EXPECT(!ACCEPTS(plan->keys[0] = 1, plan->keys[1] = 0));
    EXPECT(!ACCEPTS(plan->operands[0] = WORD));
    EXPECT(!ACCEPTS(plan->rows.count += 2));
    EXPECT(!ACCEPTS(plan->actions[DISTINCT].inputs[0] = JOINED));
    EXPECT(!ACCEPTS(plan->actions[DISTINCT].ninputs = 2));
    EXPECT(!ACCEPTS(plan->steps[2] = every_action.steps[3], plan->steps[3] = every_action.steps[2]));
    return true;
}

static bool stored_text_needs_a_dictionary(void) {
    for (uint8_t from = 0; from < 3; from++) {
        *plan = (ga_plan){.ncolumns = 2,
                          .rows = {.count = 2, .stores = 1},
                          .row_kinds = {GA_TEXT, GA_INT, GA_TEXT},
                          .origins[2] = {GA_NONE, from},
                          .steps = {{GA_OP_LOAD, GA_TEXT}, {GA_OP_STORE, GA_TEXT, .index = 2}}};
        EXPECT(accepted() == (from == 0));
    }
    return true;
}

void test_requests(void) {
    RUN(malformed_programs_are_refused);
    RUN(malformed_joins_are_refused);
    RUN(malformed_maps_are_refused);
    RUN(malformed_sets_are_refused);
    RUN(stored_text_needs_a_dictionary);
}
