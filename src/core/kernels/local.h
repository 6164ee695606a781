/*
 * A block's local table. It mirrors a small group table, or else is a hash table of names. A name is one more
 * than the group's key if that is one plain word, and otherwise than its slot. Groups that find no room stay
 * global. If the names are `narrow`, each takes half a word, so one read tries two places.
 */
#ifndef GA_KERNELS_LOCAL_H
#define GA_KERNELS_LOCAL_H

#include "core/kernels/row_slots.h"
#include "core/kernels/table.h"

/* A target is worth a slot for each lane if this many of a tile's rows have it. */
#define GA_HOT_ROWS 64

/* Local memory holds a word for the block's run, which is never zero, the names, and then the planes. */
GA_INLINE uint64_t *ga_names(const ga_worker *worker) {
    return worker->local + 1;
}

GA_INLINE ga_tables ga_tables_of(const ga_group_args *args, const ga_worker *worker, bool only_local) {
    const ga_layout *layout = &args->layout;
    const ga_local_shape shape = args->local;
    const ga_tables tables = {ga_slot_state(layout, args->table, 0),
                              ga_slot_words(layout),
                              ga_names(worker) + shape.names,
                              shape.slots + GA_SPARE_SLOTS + shape.hot_slots,
                              !layout->counts_rows,
                              shape.slots,
                              only_local};
    return tables;
}

GA_INLINE void ga_clear_local(const ga_group_args *args, const ga_worker *worker, const ga_tables *tables) {
    const uint32_t words =
        args->local.names + tables->planes_apart * (args->layout.state_words - tables->first_word);
    for (uint32_t w = worker->thread; w < words; w += GA_BLOCK_THREADS)
        ga_names(worker)[w] = 0;
    if (worker->thread == 0)
        worker->local[0] = 1;
}

#define GA_FIRST_FACTOR 0x9E3779B1u
#define GA_NEXT_FACTOR 0x2C1B3C6Du

GA_INLINE uint32_t ga_name_word(const ga_group_args *args, uint64_t name, uint32_t factor, bool narrow) {
    /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): a name has 64 bits. */
    const uint32_t high = narrow ? 0 : (uint32_t)(name >> 32);
    const uint32_t hash = ((uint32_t)name + high * (factor * factor)) * factor;
    return (uint32_t)((uint64_t)hash * args->local.names >> 32);
}

/* The name's place, if it is in word `at`, or else GA_UNSETTLED. */
GA_INLINE uint32_t ga_place_in(uint32_t at, uint64_t word, uint64_t name, bool narrow) {
    if (!narrow)
        return word == name ? at : GA_UNSETTLED;
    const uint32_t second = (uint32_t)(word >> 32) == (uint32_t)name ? 2 * at + 1 : GA_UNSETTLED;
    return (uint32_t)word == (uint32_t)name ? 2 * at : second;
}

GA_INLINE uint64_t ga_name_at(const ga_worker *worker, uint32_t place, bool narrow) {
    return narrow ? (uint32_t)(ga_names(worker)[place / 2] >> place % 2 * 32) : ga_names(worker)[place];
}

/* Finds or claims a place, if the target is GA_UNSETTLED. Each attempt has its own hash. All lanes must call
 * it. */
GA_INLINE uint32_t ga_place_name(const ga_group_args *args, const ga_worker *worker, uint64_t name,
                                 bool narrow, uint32_t target) {
    uint32_t factor = GA_FIRST_FACTOR, attempts = args->local.attempts;
    do {
        const uint32_t at = ga_name_word(args, name, factor, narrow);
        const uint64_t word = ga_local_read(ga_names(worker) + at);
        target = target == GA_UNSETTLED ? ga_place_in(at, word, name, narrow) : target;
        const bool claims = target == GA_UNSETTLED && (narrow ? word >> 32 : word) == 0;
        if (!ga_lanes_any(claims)) {
            factor *= GA_NEXT_FACTOR;
            attempts--;
        } else if (claims) {
            ga_local_swap(ga_names(worker) + at, word, word ? word | name << 32 : name);
        }
    } while (ga_lanes_any(target == GA_UNSETTLED) && attempts);
    return target;
}

/* Gives a place to the rows that are GA_UNSETTLED, and returns whether any still is. */
GA_INLINE bool ga_place_names(const ga_group_args *args, const ga_worker *worker, int count,
                              const uint64_t *names, bool narrow, uint32_t *targets) {
    bool unsettled = false;
    GA_EACH_ROW (i, count) {
        const uint32_t at = ga_name_word(args, names[i], GA_FIRST_FACTOR, narrow);
        const uint32_t place = ga_place_in(at, ga_local_read(ga_names(worker) + at), names[i], narrow);
        targets[i] = targets[i] == GA_UNSETTLED ? place : targets[i];
        unsettled |= targets[i] == GA_UNSETTLED;
    }
    if (!ga_lanes_any(unsettled))
        return false;
    ga_subset rows;
    ga_choose_unsettled(&rows, targets, count);
    unsettled = false;
    for (int i; ga_lanes_any((i = ga_take_chosen_row(&rows)) >= 0);) {
        const uint32_t place =
            ga_place_name(args, worker, ga_row_of(names, i), narrow, i >= 0 ? GA_UNSETTLED : 0);
        ga_set_row(targets, i, place);
        unsettled |= place == GA_UNSETTLED;
    }
    return ga_lanes_any(unsettled);
}

/* Merges this lane's hot slot into its target, and empties it. For plain layouts. */
GA_INLINE void ga_cool(const ga_layout *layout, const ga_worker *worker, const ga_tables *tables,
                       uint32_t copies, uint32_t hot) {
    const uint32_t own = tables->spare + GA_SPARE_SLOTS + worker->thread;
    const uint32_t target = ga_is_global(tables, hot) ? hot : hot * copies + (worker->lane & (copies - 1));
    for (uint32_t word = tables->first_word; hot != GA_NO_SLOT && word < layout->max_end; word++) {
        uint64_t *plane = ga_plane(tables, word);
        if (word < layout->add_end) {
            const uint64_t sum = ga_local_sum(plane, tables->planes_apart, own);
            ga_add(tables, target, word, (int64_t)sum);
            ga_local_add(plane, tables->planes_apart, own, (int64_t)-sum);
        } else {
            ga_raise(tables, target, word, plane[own]);
            plane[own] = 0;
        }
    }
}

GA_INLINE uint32_t ga_copy_of(const ga_tables *tables, uint32_t target, uint32_t copies, uint32_t copy,
                              uint32_t spare) {
    return target == GA_NO_SLOT ? spare : ga_is_global(tables, target) ? target : target * copies + copy;
}

/*
 * Turns places in the local table into its slots. Lanes that add to one slot take turns, so each has a slot
 * of its own for one `hot` target, which follows what is common in the tiles.
 */
GA_INLINE void ga_spread_targets(const ga_group_args *args, const ga_worker *worker, const ga_tables *tables,
                                 int count, uint32_t *hot, uint32_t *targets) {
    const uint32_t copies = args->local.copies, copy = worker->lane & (copies - 1);
    const uint32_t spare = tables->spare + worker->lane;
    const bool heats = GA_LANES > 1 && args->local.hot_slots;
    if (heats) {
        const uint32_t candidate = (uint32_t)ga_lanes_first(targets[GA_LANE_ROWS / 2]);
        uint32_t same = 0;
        GA_EACH_ROW (i, count)
            same += targets[i] == candidate;
        if (candidate != *hot && candidate != GA_NO_SLOT && ga_lanes_sum(same) >= GA_HOT_ROWS) {
            const ga_tables both = ga_tables_of(args, worker, false);
            ga_cool(&args->layout, worker, &both, copies, *hot);
            *hot = candidate;
        }
    }
    if (heats && *hot != GA_NO_SLOT) {
        const uint32_t hot_slot = tables->spare + GA_SPARE_SLOTS + worker->thread;
        GA_EACH_ROW (i, count)
            targets[i] = targets[i] == *hot ? hot_slot : ga_copy_of(tables, targets[i], copies, copy, spare);
    } else {
        GA_EACH_ROW (i, count)
            targets[i] = ga_copy_of(tables, targets[i], copies, copy, spare);
    }
}

/* Merges `copies` neighbouring local slots into a slot of the global table. */
GA_INLINE void ga_flush_slot(const ga_layout *layout, const ga_tables *tables, uint32_t first,
                             uint32_t copies, uint32_t slot, bool plain) {
    for (uint32_t word = tables->first_word; word < layout->max_end; word++) {
        const uint64_t *plane = ga_plane(tables, word);
        bool adds = word < layout->add_end;
        uint64_t merged = 0;
        for (uint32_t at = first; at < first + copies; at++)
            merged =
                adds ? merged + ga_local_sum(plane, tables->planes_apart, at) : GA_MAX(merged, plane[at]);
        if (merged == 0 && word == 0)
            return;
        if (merged && adds)
            ga_atomic_add(ga_global_word(tables, slot, word), merged);
        else if (merged)
            ga_atomic_max(ga_global_word(tables, slot, word), merged);
    }
    for (uint32_t word = layout->max_end; !plain && word < layout->pair_end; word += 2) {
        uint64_t *pair = ga_global_word(tables, slot, word);
        for (uint32_t at = first; at < first + copies; at++)
            ga_raise_pair(pair, pair + 1, ga_plane(tables, word)[at], ga_plane(tables, word + 1)[at]);
    }
    for (uint32_t word = layout->pair_end; !plain && word < layout->state_words; word++)
        for (uint32_t at = first; at < first + copies; at++)
            ga_merge_bits(ga_global_word(tables, slot, word), ga_plane(tables, word)[at],
                          word >= layout->or_end);
}

GA_INLINE void ga_flush_local(const ga_group_args *args, const ga_worker *worker, const ga_tables *tables,
                              int method, bool plain, bool narrow) {
    const ga_layout *layout = &args->layout;
    const uint32_t copies = args->local.copies, places = args->local.slots / copies;
    uint32_t added = 0;
    for (uint32_t at = worker->thread; at < GA_ROUND_UP(places, GA_LANES); at += GA_BLOCK_THREADS) {
        const uint64_t name = at >= places               ? 0
                              : method == GA_GROUP_LOCAL ? at + 1
                                                         : ga_name_at(worker, at, narrow);
        const uint64_t key = name - 1;
        uint32_t slot = (uint32_t)key;
        if (method == GA_GROUP_HASH && (plain || layout->plain_keys))
            slot = ga_note_added(ga_probe_key(layout, args->table, worker, &key, 1, true, name != 0), &added);
        if (name)
            ga_flush_slot(layout, tables, at * copies, copies, slot, plain);
    }
    ga_report_added(args->progress, worker, added);
}

#endif
