/* Moves the groups of one table into another, which is empty. */
#ifndef GA_KERNELS_MOVE_H
#define GA_KERNELS_MOVE_H

#include "core/kernels/row_keys.h"
#include "core/state.h"

GA_INLINE void ga_move_any(const ga_move_args *args, const ga_worker *worker, uint32_t at, bool holds) {
    const ga_layout *old = args->old_layout, *layout = &args->layout;
    uint64_t key[GA_MAX_KEY_WORDS];
    ga_clear_key(layout, key);
    for (int k = 0; holds && k < layout->nkeys; k++)
        ga_key_encode(layout, k, ga_slot_key(old, args->old_table, at, k), key);
    const uint32_t slot = ga_probe_key(layout, args->table, worker, key, layout->key_words, true, holds);
    if (!holds)
        return;
    const uint64_t *from = ga_slot_state(old, args->old_table, at);
    uint64_t *to = ga_slot_state(layout, args->table, slot & ~GA_ADDED);
    if (layout->counts_rows)
        to[0] = old->counts_rows ? from[0] : 1;
    for (int s = 0; s < layout->nsummed; s++)
        ga_move_cells(&old->cells[layout->summed[s]], from, &layout->cells[layout->summed[s]], to);
}

GA_INLINE void ga_move_as_it_is(const ga_move_args *args, const ga_worker *worker, uint32_t at, bool holds) {
    const ga_layout *layout = &args->layout;
    const uint64_t key = ga_first_key_word(args->old_layout, args->old_table, at);
    const uint32_t slot = ga_probe_key(layout, args->table, worker, &key, 1, true, holds);
    for (uint32_t w = 1; holds && w < ga_slot_words(layout); w++)
        ga_overwrite(ga_slot_at(layout, args->table, slot & ~GA_ADDED) + w,
                     ga_slot_at(layout, args->old_table, at)[w]);
}

GA_INLINE void ga_kernel_move_groups(const ga_move_args *args, ga_worker *worker) {
    ga_tile tile;
    while (ga_next_span(worker, args->old_layout->slots, &tile)) {
        for (int i = 0; i < GA_LANE_ROWS; i++) {
            const uint32_t at = i < tile.count ? (uint32_t)(tile.row + GA_AT(i)) : 0;
            const bool holds = i < tile.count && *ga_slot_state(args->old_layout, args->old_table, at);
            if (!ga_lanes_any(holds))
                continue;
            if (args->only_grows)
                ga_move_as_it_is(args, worker, at, holds);
            else
                ga_move_any(args, worker, at, holds);
        }
    }
}

#endif
