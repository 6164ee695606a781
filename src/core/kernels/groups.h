/* Reads a whole group table into result columns. */
#ifndef GA_KERNELS_GROUPS_H
#define GA_KERNELS_GROUPS_H

#include "core/kernels/row_keys.h"
#include "core/moment.h"

GA_INLINE ga_value ga_final_value(const ga_layout *layout, const uint64_t *table, uint32_t at,
                                  ga_result result) {
    const uint64_t *state = ga_slot_state(layout, table, at);
    if (result.function == GA_RESULT_ROWS)
        return ga_make_value(state[0], 0);
    if (result.function == GA_RESULT_KEY)
        return ga_spell_key(&layout->cells[layout->keys[result.source].operand], state,
                            ga_slot_key(layout, table, at, result.source));
    if (result.function == GA_RESULT_COMOMENT)
        return ga_final_comoment(layout, state, result);
    /* service/ordered.c replaces the slot with the result. */
    if (result.function > GA_RESULT_COMOMENT)
        return ga_make_value(at, 0);
    return ga_final_aggregate(&layout->cells[result.source], state, result.function, result.mode);
}

GA_INLINE uint32_t ga_slot_to_finalize(const ga_finalize_args *args, const ga_tile *tile, int i) {
    const uint32_t at = (uint32_t)(tile->row + GA_AT(i));
    return args->chosen ? args->slots[args->chosen[at]] : at;
}

/* With no keys there is one group, even if it has no rows. */
GA_INLINE bool ga_holds_group(const ga_finalize_args *args, const ga_tile *tile, int i) {
    return i < tile->count &&
           (args->chosen || ga_slot_state(args->layout, args->table, tile->row + GA_AT(i))[0] ||
            args->layout->nkeys == 0);
}

GA_INLINE void ga_kernel_finalize(const ga_finalize_args *args, ga_worker *worker) {
    uint64_t seen = 0;
    ga_tile tile;
    while (ga_next_span(worker, args->chosen ? args->nchosen : args->layout->slots, &tile)) {
        uint32_t groups = 0;
        GA_EACH_ROW (i, tile.count)
            groups += ga_holds_group(args, &tile, i);
        uint64_t next = ga_reserve(worker, &args->tally->count, groups);
        for (int i = 0; args->nresults && i < GA_LANE_ROWS; i++) {
            bool holds = ga_holds_group(args, &tile, i);
            uint64_t row = ga_lanes_place(worker, &next, holds);
            const uint32_t at = holds ? ga_slot_to_finalize(args, &tile, i) : 0;
            for (uint32_t r = 0; holds && r < args->nresults; r++) {
                ga_value value = ga_final_value(args->layout, args->table, at, args->results[r]);
                seen |= value.tag > GA_TAG_NULL ? ga_seen_flag(value.tag) : 0;
                ga_column_store(&args->columns[r], row, value);
            }
        }
    }
    ga_publish_flags(worker, &args->tally->seen, seen);
}

#endif
