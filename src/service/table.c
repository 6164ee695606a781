#include "service/table.h"

/* A target has 31 bits for its slot, and the last few values have other meanings. */
#define MAX_SLOTS (GA_BIT(31) - 8)

/* A key space this small is indexed directly, and a larger one if about this share of it is in use. */
#define SMALL_KEY_SPACE 65536
#define SPARSEST_DIRECT 16

/*
 * Of a hash table that has the groups it was sized for: one that takes a small share of the memory, or most
 * of it, or neither. The first goes on to the usual load before it grows.
 */
#define EASY_LOAD 0.5
#define USUAL_LOAD 0.7
#define TIGHT_LOAD 0.9

/* Above this load, linear probing meets long runs of full slots. */
#define CROWDED_LOAD 0.7

/*
 * Groups leave a table in the order of their hashes, and may come back as input. Under the same hash, the
 * first of them would all crowd into one end of a smaller table. So a table of up to this size has a hash
 * that depends on the size, which keeps the order of small results steady. A larger one has its own for life,
 * so that growing and partitioning go through it in order.
 */
#define STEADY_SLOTS 65536

void ga_table_refit(ga_groups *groups, ga_round *round) {
    const ga_column_list operands = ga_list_of(groups->plan->operands, groups->plan->noperands);
    ga_round_measure(round, &operands);
    for (int o = 0; o < operands.count; o++)
        ga_stats_merge(&groups->evidence.stats[o], &round->stats[operands.numbers[o]]);
    groups->evidence.rows += round->rows.count;

    ga_layout fitted;
    const uint64_t era = groups->evidence.rows / GA_ROWS_PER_ERA;
    groups->key_space = ga_fit_layout(groups->plan, &groups->evidence, &fitted);
    fitted.seed = groups->seed = groups->seed ? groups->seed : ga_hash_word(0, ga_now());
    /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): ga_fit_layout zeroes the padding. */
    groups->outdated |= memcmp(&fitted, &groups->fitted, sizeof fitted) != 0 || era != groups->era;
    memcpy(&groups->fitted, &fitted, sizeof fitted);
    groups->era = era;
    groups->limit = groups->scratch.device->limit;
    if (groups->outdated && !ga_table_is_direct(groups))
        ga_groups_count(groups);
}

static uint64_t expected_rows(const ga_groups *groups) {
    return GA_MAX(groups->expected_rows, groups->evidence.rows);
}

uint64_t ga_table_expects(const ga_groups *groups) {
    const uint64_t estimate =
        groups->tuning.initial_groups ? (uint64_t)groups->tuning.initial_groups : groups->expected_groups;
    return GA_MAX(GA_MAX(groups->count, estimate), 1);
}

bool ga_table_is_direct(const ga_groups *groups) {
    const uint64_t key_space = groups->key_space;
    if (key_space == 1 || (!groups->outdated && groups->layout.key_words == 0))
        return true;
    if (key_space == 0 || key_space > MAX_SLOTS || groups->tuning.strategy == GA_STRATEGY_HASH ||
        key_space * groups->fitted.state_words * sizeof(uint64_t) > groups->limit / 4)
        return false;
    return groups->tuning.strategy == GA_STRATEGY_DIRECT ||
           (key_space <= SMALL_KEY_SPACE && !groups->tuning.initial_groups) ||
           key_space <= GA_MIN(SPARSEST_DIRECT * ga_table_expects(groups), 4 * expected_rows(groups));
}

uint64_t ga_table_slot_bytes(const ga_groups *groups) {
    return (ga_table_is_direct(groups) ? groups->fitted.state_words : ga_slot_words(&groups->fitted)) *
           sizeof(uint64_t);
}

static double choose_load(const ga_groups *groups, uint64_t room) {
    const double share = (double)(room * ga_table_slot_bytes(groups)) / (double)groups->limit;
    return groups->load > 0               ? groups->load
           : share / EASY_LOAD < 1.0 / 16 ? EASY_LOAD
           : share / USUAL_LOAD < 1.0 / 3 ? USUAL_LOAD
                                          : TIGHT_LOAD;
}

static uint64_t room_in(const ga_groups *groups, uint64_t size) {
    return groups->load == 0 && choose_load(groups, size) < USUAL_LOAD
               ? (uint64_t)((double)size / EASY_LOAD * USUAL_LOAD)
               : size;
}

uint64_t ga_table_likely_slots(const ga_groups *groups, uint64_t more_groups) {
    if (ga_table_is_direct(groups))
        return groups->key_space;
    const uint64_t needed = groups->count + more_groups;
    return needed <= groups->room ? groups->layout.slots
                                  : (uint64_t)((double)needed / choose_load(groups, needed));
}

/* The table needs slots for all that its blocks have in hand, so a small one gets fewer blocks. */
uint32_t ga_table_blocks(const ga_groups *groups, uint64_t in_hand) {
    const ga_device *device = groups->scratch.device;
    uint64_t slots = device->limit / 32 / ga_table_slot_bytes(groups);
    if (groups->tuning.initial_groups)
        slots = GA_MIN(slots, ga_table_expects(groups));
    return (uint32_t)GA_MIN(slots / in_hand + 1, device->driver.group_blocks);
}

/* In half of the memory that is free, or that evicting would free. The results need some too. */
static uint64_t size_that_fits(const ga_groups *groups) {
    const ga_device *device = groups->scratch.device;
    const uint64_t most = device->limit + device->cache_used, used = device->used;
    return (most - GA_MIN(used, most)) / 2 / ga_table_slot_bytes(groups);
}

static uint64_t choose_size(const ga_groups *groups, uint64_t groups_needed) {
    const uint64_t estimate = ga_table_expects(groups), limit = groups->scratch.device->limit;
    uint64_t size = groups->size;
    if (size == 0 && groups->tuning.initial_groups) {
        size = GA_MIN(estimate, GA_MAX(expected_rows(groups), 1));
    } else if (groups_needed) {
        size = GA_MAX(size, GA_MIN(estimate, limit / 8 / ga_table_slot_bytes(groups)));
    } else if (size == 0) {
        /* Do not stake much memory on a guess. */
        size = GA_MIN(GA_MAX(estimate + estimate / 2, 1024), limit / 16 / ga_table_slot_bytes(groups) + 1);
    }
    if (groups->count > room_in(groups, size)) {
        const uint64_t rows = expected_rows(groups), margin = rows / 16;
        const uint64_t plenty = rows > groups->expected_rows + margin ? UINT64_MAX : rows + margin;
        size = GA_MAX(GA_MIN(GA_MIN(4 * groups->count, plenty), size_that_fits(groups)),
                      groups->count + groups->count / 4 + 1);
    }
    if (groups->count + groups_needed > room_in(groups, size))
        size = GA_MAX(groups->count + groups_needed, size + size / 2);
    return size;
}

static void size_hash_table(const ga_groups *groups, ga_layout *layout) {
    const ga_device *device = groups->scratch.device;
    const double load = choose_load(groups, groups->size);
    const uint64_t slots = (uint64_t)((double)groups->size / load) + groups->slack + groups->slack / 4 + 16;
    if (slots >= MAX_SLOTS)
        ga_fail(GA_NO_MEMORY, "there are more than 2^30 groups");
    layout->slots = (uint32_t)GA_ROUND_UP(slots, GA_WINDOW) + 1;
    if (slots <= STEADY_SLOTS)
        layout->seed = layout->slots;

    /* A processor has often fetched the next few windows already. */
    layout->probing = (uint8_t)(groups->tuning.probing       ? groups->tuning.probing
                                : load <= CROWDED_LOAD       ? GA_PROBING_LINEAR
                                : device->driver.host_memory ? GA_PROBING_QUADRATIC
                                                             : GA_PROBING_DOUBLE);
}

static size_t table_bytes(const ga_layout *layout) {
    return (size_t)layout->slots * ga_slot_words(layout) * sizeof(uint64_t);
}

/* Returns true for the first table, which it does not clear. */
static bool rebuild(ga_groups *groups, bool direct) {
    ga_device *device = groups->scratch.device;
    ga_move_args args = {.layout = groups->fitted, .old_table = groups->table.data};
    if (direct) {
        args.layout.key_words = 0;
        args.layout.counts_rows = true;
        args.layout.slots = (uint32_t)groups->key_space;
    } else {
        size_hash_table(groups, &args.layout);
    }
    const bool only_grows = !groups->outdated && groups->layout.key_words == 1 && args.layout.key_words == 1;
    args.table =
        ga_buffer_allocate(device, &groups->next_table, table_bytes(&args.layout), args.old_table != NULL);
    if (args.old_table) {
        ga_scratch_reset(&groups->scratch);
        args.old_layout = ga_scratch_upload(&groups->scratch, &groups->layout, sizeof groups->layout);
        ga_launch(device, only_grows ? GA_KERNEL_copy_groups : GA_KERNEL_move_groups, &args,
                  groups->layout.slots);
    }
    ga_buffer_replace(device, &groups->table, &groups->next_table);
    groups->layout = args.layout;
    groups->outdated = false;
    return !args.old_table;
}

bool ga_table_reserve(ga_groups *groups, uint64_t rows, uint64_t groups_needed, uint64_t in_hand) {
    const bool was_hash = groups->layout.key_words > 0;
    if (ga_table_is_direct(groups))
        return (groups->outdated || was_hash) && rebuild(groups, true);
    const bool full = groups->count + groups_needed > groups->room;
    const bool may_fill = groups->count + rows > groups->room;
    if (!groups->outdated && !full && (!may_fill || groups->slack >= GA_MIN(in_hand, rows)))
        return false;
    groups->growths += was_hash && full;
    groups->size = choose_size(groups, groups_needed);
    groups->room = room_in(groups, groups->size);
    groups->slack =
        was_hash || groups->count + rows > groups->room ? GA_MIN(in_hand, 2 * expected_rows(groups)) : 0;
    return rebuild(groups, false);
}

void ga_table_clear(ga_groups *groups) {
    groups->scratch.device->driver.clear(groups->table.data, table_bytes(&groups->layout));
}

void ga_table_prepare(ga_groups *groups, uint64_t rows, uint64_t groups_needed, uint64_t in_hand) {
    if (ga_table_reserve(groups, rows, groups_needed, in_hand))
        ga_table_clear(groups);
}
