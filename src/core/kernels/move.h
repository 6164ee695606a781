/* Moves the groups of one table into another, which is empty. */
#ifndef GA_KERNELS_MOVE_H
#define GA_KERNELS_MOVE_H

#include "core/kernels/row_keys.h"
#include "core/state.h"

GA_INLINE void ga_kernel_move_groups(const ga_move_args *args, ga_worker *worker) {
    const ga_layout *old = args->old_layout, *layout = &args->layout;
    ga_tile tile;
    while (ga_next_span(worker, old->slots, &tile)) {
        for (int i = 0; i < GA_LANE_ROWS; i++) {
            const uint32_t at = i < tile.count ? (uint32_t)(tile.row + GA_AT(i)) : 0;
            const uint64_t *from = ga_slot_state(old, args->old_table, at);
            const bool holds = i < tile.count && from[0];
            if (!ga_lanes_any(holds))
                continue;
            uint64_t key[GA_MAX_KEY_WORDS];
            ga_clear_key(layout, key);
            for (int k = 0; holds && k < layout->nkeys; k++)
                ga_key_encode(layout, k, ga_slot_key(old, args->old_table, at, k), key);
            const uint32_t slot =
                ga_probe_key(layout, args->table, worker, key, layout->key_words, true, holds);
            if (!holds)
                continue;
            uint64_t *to = ga_slot_state(layout, args->table, slot & ~GA_ADDED);
            to[0] = from[0];
            for (int o = 0; o < layout->noperands; o++)
                ga_move_cells(&old->cells[o], from, &layout->cells[o], to);
        }
    }
}

#endif
