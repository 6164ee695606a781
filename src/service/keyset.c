#include "service/keyset.h"

static void begin(ga_keyset *set, const ga_round *keys, ga_expectation expected) {
    ga_plan *plan = &set->plan;
    plan->nkeys = plan->noperands = (uint16_t)keys->rows.frame.ncolumns;
    for (int k = 0; k < plan->nkeys; k++) {
        plan->keys[k] = plan->operands[k] = (uint8_t)k;
        plan->row_kinds[k] = keys->kinds[k];
    }
    set->groups.plan = plan;
    set->groups.scratch.device = keys->rows.scratch.device;
    set->groups.expected_rows = expected.rows;
    set->groups.expected_groups = expected.keys;
    set->groups.tuning = expected.tuning;
}

uint32_t ga_keyset_add(ga_keyset *set, ga_round *keys, ga_expectation expected, int32_t *firsts,
                       uint8_t *tags) {
    ga_scratch *scratch = &keys->rows.scratch;
    if (!set->groups.plan)
        begin(set, keys, expected);
    ga_enrol_args args = {.count = ga_scratch_upload(scratch, &set->count, sizeof set->count),
                          .before = set->count,
                          .firsts = firsts,
                          .tags = tags};
    ga_groups_add(&set->groups, keys, &args);
    ga_download(scratch->device, &set->count, args.count, sizeof set->count);
    return (uint32_t)(set->count - args.before);
}
