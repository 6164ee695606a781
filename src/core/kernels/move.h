/* Moves the groups of one table into another, which is empty. */
#ifndef GA_KERNELS_MOVE_H
#define GA_KERNELS_MOVE_H

#include "core/kernels/row_slots.h"
#include "core/state.h"

GA_INLINE void ga_move_group(const ga_move_args *args, const ga_worker *worker, uint32_t at, bool holds) {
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

GA_INLINE void ga_kernel_move_groups(const ga_move_args *args, ga_worker *worker) {
    ga_tile tile;
    while (ga_next_span(worker, args->old_layout->slots, &tile)) {
        for (int i = 0; i < GA_LANE_ROWS; i++) {
            const uint32_t at = i < tile.count ? (uint32_t)(tile.row + GA_AT(i)) : 0;
            const bool holds = i < tile.count && *ga_slot_state(args->old_layout, args->old_table, at);
            if (ga_lanes_any(holds))
                ga_move_group(args, worker, at, holds);
        }
    }
}

/* For a table that has only grown, and whose key is one word. */
GA_INLINE void ga_kernel_copy_groups(const ga_move_args *args, ga_worker *worker) {
    const ga_layout *layout = &args->layout;
    const uint32_t old_slots = args->old_layout->slots;
    for (ga_tile tile; ga_next_span(worker, old_slots, &tile);) {
        uint64_t keys[GA_LANE_ROWS];
        uint32_t marks[GA_LANE_ROWS];
        GA_EACH_ROW (i, GA_LANE_ROWS) {
            const uint32_t at = GA_MIN((uint32_t)(tile.row + GA_AT(i)), old_slots - 1);
            const uint64_t *slot = ga_slot_at(layout, args->old_table, at);
            keys[i] = at == old_slots - 1 ? UINT64_MAX : *slot - 1;
            marks[i] = ((i < tile.count) & (slot[ga_state_offset(layout)] != 0)) ? GA_UNSETTLED : GA_NO_SLOT;
        }
        ga_row_search search;
        ga_begin_search(&search, layout, args->table, GA_LANE_ROWS, keys, marks);
        while (ga_search_on(&search, layout, args->table, worker, keys, true)) {
            for (uint32_t w = 1; search.slot != GA_UNSETTLED && w < ga_slot_words(layout); w++)
                ga_overwrite(
                    ga_slot_at(layout, args->table, search.slot & ~GA_ADDED) + w,
                    ga_slot_at(layout, args->old_table, (uint32_t)(tile.row + GA_AT(search.row)))[w]);
        }
    }
}

#endif
