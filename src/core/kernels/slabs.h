/*
 * The operations of a slab hash. Each lane has one in hand, and the warp reads the slabs of all its lanes
 * together.
 *
 * A pair is a word with the key above the value. A word with key 0 is free: it is 0 if it has never been
 * used, and otherwise the epoch of the batch that deleted its pair. A key goes through each slab from the
 * same quarter on, wrapping round, and takes the first free word. So an unused word ends a search, mostly in
 * that quarter.
 *
 * A batch does not reuse the words that it frees. All who add one key at once therefore go for the same word,
 * and no key is ever there twice. Only one batch at a time may change a table.
 */
#ifndef GA_KERNELS_SLABS_H
#define GA_KERNELS_SLABS_H

#include "core/slabs.h"

#define GA_SLAB_QUARTER (GA_SLAB_WORDS / 4)

/* In place of a link, while a slab is being taken for it. */
#define GA_LINK_PENDING 1

/* One key's way along its chain. */
typedef struct {
    uint64_t *slab;
    uint64_t link;
    uint32_t key;
    uint32_t start, at; /* places in the slab */
    uint64_t *word; /* the key's, or failing that the first that it could take; NULL if neither is known */
    uint64_t held;  /* by that word */
} ga_slab_walk;

GA_INLINE ga_slab_walk ga_start_walk(const ga_slab_view *table, uint32_t key) {
    const uint64_t hash = ga_hash_word(0, key);
    const uint32_t start = (uint32_t)(hash >> 32) % 4 * GA_SLAB_QUARTER;
    const ga_slab_walk walk = {table->buckets + (size_t)ga_hash_range(hash, table->nbuckets) * GA_SLAB_WORDS,
                               0,
                               key,
                               start,
                               start,
                               NULL,
                               0};
    return walk;
}

GA_INLINE uint32_t ga_pair_key(uint64_t pair) {
    return (uint32_t)(pair >> 32);
}

/* Takes the link out of the words. A second copy of its neighbour does no harm in its place. */
GA_INLINE void ga_note_link(ga_slab_walk *walk, uint64_t *words, uint32_t count) {
    GA_UNROLLED for (uint32_t i = GA_SLAB_QUARTER - 1; i < count; i += GA_SLAB_QUARTER) {
        const bool link = (walk->at + i) % GA_SLAB_WORDS == GA_SLAB_PAIRS;
        walk->link = link ? words[i] : walk->link;
        words[i] = link ? words[i - 1] : words[i];
    }
}

/* Points the walk at the first word that has this key, unless its value is `but`. */
GA_INLINE bool ga_note_word(ga_slab_walk *walk, const uint64_t *words, uint32_t count, uint32_t key,
                            uint32_t but) {
    uint32_t first = count, value = 0;
    GA_UNROLLED for (uint32_t i = count; i-- > 0;) {
        const bool wanted = ga_pair_key(words[i]) == key && (but == 0 || (uint32_t)words[i] != but);
        first = wanted ? i : first;
        value = wanted ? (uint32_t)words[i] : value;
    }
    if (first == count)
        return false;
    walk->word = walk->slab + (walk->at + first) % GA_SLAB_WORDS;
    walk->held = (uint64_t)key << 32 | value;
    return true;
}

/* Takes in the next so many words. Returns whether the walk has ended. With epoch 0, it looks for no free
 * word. */
GA_INLINE bool ga_walk_on(ga_slab_walk *walk, uint64_t *words, uint32_t count, uint32_t epoch) {
    ga_note_link(walk, words, count);
    if (ga_note_word(walk, words, count, walk->key, 0))
        return true;
    if (epoch != 0 && !walk->word)
        ga_note_word(walk, words, count, 0, epoch);
    if (words[count - 1] == 0)
        return true;
    walk->at = (walk->at + count) % GA_SLAB_WORDS;
    if (walk->at != walk->start)
        return false;
    if (walk->link <= GA_LINK_PENDING)
        return true;
    walk->slab = (uint64_t *)walk->link; /* NOLINT(performance-no-int-to-ptr) */
    return false;
}

/* For one thread alone, in any kernel. Returns the pair, or 0. */
GA_INLINE uint64_t ga_slab_find(const ga_slab_view *table, uint32_t key) {
    ga_slab_walk walk = ga_start_walk(table, key);
    uint64_t words[GA_SLAB_QUARTER];
    do
        ga_read_words(walk.slab + walk.at, GA_SLAB_QUARTER, words);
    while (!ga_walk_on(&walk, words, GA_SLAB_QUARTER, 0));
    return walk.held;
}

/* Returns false if there is no slab left. Someone else may be doing the same, and then it does nothing. */
GA_INLINE bool ga_extend_chain(const ga_slab_args *args, uint64_t *last) {
    uint64_t *link = last + GA_SLAB_PAIRS;
    if (ga_load_relaxed(&args->counters->taken) >= args->nspare)
        return false;
    if (ga_claim_word(link, GA_LINK_PENDING))
        return true;
    const uint64_t number = ga_fetch_add(&args->counters->taken, 1);
    ga_store_release(link, number < args->nspare ? (uint64_t)(args->spare + number * GA_SLAB_WORDS) : 0);
    return true;
}

/* Acts on what a walk found. Returns false if it has to be made again. */
GA_INLINE bool ga_end_walk(const ga_slab_args *args, const ga_slab_walk *walk, uint32_t number,
                           uint32_t action, uint32_t value) {
    const bool present = ga_pair_key(walk->held) != 0, adds = action >= GA_SLAB_INSERT;
    const uint64_t pair =
        (uint64_t)walk->key << 32 | value | (action == GA_SLAB_MERGE && present ? walk->held : 0);
    if ((adds || (action == GA_SLAB_DELETE && present)) &&
        !ga_swap_if(walk->word, walk->held, adds ? pair : args->epoch))
        return false;
    if (args->batch.found)
        args->batch.found[number] = present ? (uint32_t)walk->held : GA_SLAB_ABSENT;
    return true;
}

/*
 * Does a lane's operations from `number` on. Returns the one that found no slab left, or else one past the
 * end.
 *
 * A lane that has finished goes on to its next operation while others are still walking. It has read that
 * one's key already, so each step waits for memory once, and once more if it changes the table.
 */
GA_INLINE uint32_t ga_apply_operations(const ga_slab_args *args, const ga_worker *worker, uint32_t number,
                                       uint32_t end) {
    const ga_slab_batch *batch = &args->batch;
    uint32_t next_key = number < end ? batch->keys[number] : 0, action = GA_SLAB_FIND, value = 0;
    ga_slab_walk walk = {NULL, 0, 0, 0, 0, NULL, 0};
    for (bool busy = false; ga_lanes_any(number < end);) {
        if (!busy && number < end) {
            walk = ga_start_walk(&args->table, next_key);
            action = batch->actions ? batch->actions[number] : batch->action;
            value = batch->values ? batch->values[number] : 0;
            next_key = number + GA_LANES < end ? batch->keys[number + GA_LANES] : 0;
            busy = true;
            if (GA_PREFETCHES && number + 16 < end) {
                const ga_slab_walk later = ga_start_walk(&args->table, batch->keys[number + 16]);
                ga_prefetch(later.slab + later.at);
            }
        }
        const bool adds = action >= GA_SLAB_INSERT;
        uint64_t words[GA_SLAB_STEP];
        ga_lanes_read_words(worker, busy ? walk.slab + walk.at : NULL, GA_SLAB_STEP, words);
        if (!busy || !ga_walk_on(&walk, words, GA_SLAB_STEP, adds ? args->epoch : 0))
            continue;
        if (adds && !walk.word) {
            busy = ga_extend_chain(args, walk.slab);
            end = busy ? end : number;
        } else if (ga_end_walk(args, &walk, number, action, value)) {
            busy = false;
            number += GA_LANES;
        }
        if (busy)
            walk = ga_start_walk(&args->table, walk.key);
    }
    return number;
}

GA_INLINE void ga_kernel_apply_slabs(const ga_slab_args *args, ga_worker *worker) {
    const uint32_t size = args->batch.count;
    for (uint32_t tile; ga_next_tile(worker, GA_DIV_UP(size, GA_TILE_ROWS), &tile);) {
        const uint32_t place = tile * GA_LANES + worker->lane, end = GA_MIN((tile + 1) * GA_TILE_ROWS, size);
        const uint32_t first = args->resumes ? args->stops[place] : tile * GA_TILE_ROWS + worker->lane;
        const uint32_t stop = ga_apply_operations(args, worker, first, end);
        if (args->stops)
            args->stops[place] = stop;
        const uint32_t left = ga_lanes_sum(stop < end ? GA_DIV_UP(end - stop, GA_LANES) : 0);
        if (left > 0 && worker->lane == 0)
            ga_atomic_add(&args->counters->waiting, left);
    }
}

#endif
