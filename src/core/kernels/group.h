/* The GROUP BY kernels. For each tile: find each row's target, and then add one operand at a time. */
#ifndef GA_KERNELS_GROUP_H
#define GA_KERNELS_GROUP_H

#include "core/kernels/accumulate.h"
#include "core/kernels/local.h"

typedef enum {
    GA_ALL_LOCAL,
    GA_SOME_GLOBAL,
    GA_OUT_OF_ROOM
} ga_reach;

/* The target, for now, of the one key whose name would be zero. */
#define GA_NAMELESS (GA_UNSETTLED - 1)

/* Gives each live row a place in the local table, or GA_GLOBAL and a slot. */
GA_INLINE ga_reach ga_find_targets(const ga_group_args *args, const ga_worker *worker, const ga_tile *tile,
                                   int rows, int method, bool plain, bool narrow, uint32_t *targets) {
    const bool hash = method == GA_GROUP_HASH, by_key = hash && (plain || args->layout.plain_keys);
    if (method == GA_GROUP_LOCAL) {
        ga_direct_slots(args, tile, rows, false, targets);
        return GA_ALL_LOCAL;
    }
    uint64_t names[GA_LANE_ROWS];
    if (by_key) {
        ga_pack_keys(&args->layout, tile, narrow, names);
        ga_mark_live(&args->frame, tile, rows, targets);
    } else if (!hash) {
        ga_direct_slots(args, tile, rows, true, targets);
    } else if (ga_has_room(args, worker)) {
        ga_claim_any(args, worker, *tile, rows, false, targets);
    } else {
        return GA_OUT_OF_ROOM;
    }
    bool nameless = false;
    GA_EACH_ROW (i, tile->count) {
        names[i] = !by_key ? (uint32_t)(targets[i] + 1) : narrow ? (uint32_t)(names[i] + 1) : names[i] + 1;
        if (!by_key && targets[i] != GA_NO_SLOT)
            targets[i] = GA_UNSETTLED;
        if (by_key && !narrow && names[i] == 0 && targets[i] != GA_NO_SLOT) {
            targets[i] = GA_NAMELESS;
            nameless = true;
        }
    }
    if (!ga_place_names(args, worker, tile->count, names, narrow, targets) &&
        !(by_key && !narrow && ga_lanes_any(nameless)))
        return GA_ALL_LOCAL;
    if (by_key && !ga_has_room(args, worker))
        return GA_OUT_OF_ROOM;
    GA_EACH_ROW (i, tile->count) {
        names[i]--;
        if (targets[i] == GA_UNSETTLED || targets[i] == GA_NAMELESS)
            targets[i] = by_key ? GA_UNSETTLED : (uint32_t)names[i] | GA_GLOBAL;
    }
    if (by_key)
        ga_claim_plain(args, worker, tile, names, false, GA_GLOBAL, targets);
    return GA_SOME_GLOBAL;
}

/* The tiles that a block sums between clearing its local table and flushing it. */
typedef struct {
    uint32_t next, end;
} ga_stretch;

GA_INLINE bool ga_take_run(const ga_group_args *args, const ga_worker *worker, ga_stretch *stretch) {
    if (worker->thread < GA_LANES) {
        const bool room = ga_has_room(args, worker);
        if (worker->thread == 0)
            worker->local[0] += room ? ga_fetch_add(&args->progress->next, 1) : args->nruns;
    }
    ga_block_sync();
    const uint64_t run = worker->local[0] - 1;
    if (run >= args->nruns)
        return false;
    stretch->next = args->runs[run] + worker->thread / GA_LANES;
    stretch->end = args->runs[run + 1];
    return true;
}

GA_INLINE bool ga_next_group_tile(const ga_group_args *args, ga_worker *worker, ga_stretch *stretch,
                                  ga_tile *tile) {
    uint32_t number = stretch->next;
    stretch->next += GA_BLOCK_TILES;
    if (args->in_order)
        number = (uint32_t)ga_lanes_first(worker->lane == 0 ? ga_fetch_add(&args->progress->next, 1) : 0);
    else if (args->nruns == 0 && !ga_next_tile(worker, args->frame.ntiles, &number))
        return false;
    if (number >= stretch->end)
        return false;
    ga_tile_enter(tile, worker, &args->frame, number);
    return true;
}

/* If `plain`, the last three are constants, and what they rule out is not compiled. */
GA_INLINE void ga_group(const ga_group_args *args, ga_worker *worker, int method, bool plain, bool narrow) {
    const ga_layout *layout = &args->layout;
    const ga_tables tables = ga_tables_of(args, worker, plain && method == GA_GROUP_LOCAL),
                    local_tables = ga_tables_of(args, worker, true);
    ga_stretch stretch = {0, args->frame.ntiles};
    do {
        ga_clear_local(args, worker, &tables);
        if (args->nruns == 0)
            ga_block_sync();
        else if (!ga_take_run(args, worker, &stretch))
            return;
        uint32_t hot = GA_NO_SLOT;
        for (ga_tile tile = {0}; ga_next_group_tile(args, worker, &stretch, &tile);) {
            if (ga_is_done(args, &tile))
                continue;
            uint32_t targets[GA_LANE_ROWS];
            const int rows = ga_tile_fill(&tile);
            const ga_reach reach = ga_find_targets(args, worker, &tile, rows, method, plain, narrow, targets);
            if (reach == GA_OUT_OF_ROOM)
                break;
            if (plain && reach == GA_ALL_LOCAL) {
                ga_spread_targets(args, worker, &local_tables, tile.count, &hot, targets);
                ga_add_tile(layout, worker, &local_tables, &tile, targets, plain);
            } else {
                ga_spread_targets(args, worker, &tables, tile.count, &hot, targets);
                ga_add_tile(layout, worker, &tables, &tile, targets, plain);
            }
            ga_set_done(args, worker, &tile);
        }
        ga_cool(layout, worker, &tables, args->local.copies, hot);
        ga_block_sync();
        ga_flush_local(args, worker, &tables, method, plain, narrow);
        ga_block_sync();
    } while (args->nruns);
}

GA_INLINE void ga_kernel_group_local(const ga_group_args *args, ga_worker *worker) {
    ga_group(args, worker, GA_GROUP_LOCAL, true, false);
}

GA_INLINE void ga_kernel_group_direct(const ga_group_args *args, ga_worker *worker) {
    ga_group(args, worker, GA_GROUP_DIRECT, true, true);
}

GA_INLINE void ga_kernel_group_hash(const ga_group_args *args, ga_worker *worker) {
    ga_group(args, worker, GA_GROUP_HASH, true, false);
}

GA_INLINE void ga_kernel_group_narrow(const ga_group_args *args, ga_worker *worker) {
    ga_group(args, worker, GA_GROUP_HASH, true, true);
}

GA_INLINE void ga_kernel_group_any(const ga_group_args *args, ga_worker *worker) {
    ga_group(args, worker, args->method, false, false);
}

#endif
