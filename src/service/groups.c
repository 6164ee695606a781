#include "service/groups.h"

/* A target has 31 bits for its slot. */
#define MAX_SLOTS (GA_BIT(31) - 1)

/* A key space this small is always indexed directly, and a larger one if about this share of it is in use. */
#define SMALL_KEY_SPACE 65536
#define SPARSEST_DIRECT 16

/* With too many groups for a local table, it only needs to catch the hot ones. */
#define HOT_SLOTS 1024

uint64_t ga_groups_finalize(ga_groups *groups, ga_finalize_args *args) {
    ga_tally tally;
    ga_scratch_reset(&groups->scratch);
    args->layout = ga_scratch_upload(&groups->scratch, &groups->layout, sizeof groups->layout);
    args->tally = ga_scratch_zeroed(&groups->scratch, sizeof tally);
    args->table = groups->table.data;
    ga_launch(groups->scratch.device, GA_KERNEL_finalize, args, groups->layout.slots);
    ga_download(groups->scratch.device, &tally, args->tally, sizeof tally);
    ga_check_seen(tally.seen);
    return tally.count;
}

uint64_t ga_groups_count(ga_groups *groups) {
    if (groups->table.data && groups->layout.key_words == 0)
        groups->count = ga_groups_finalize(groups, &(ga_finalize_args){0});
    return groups->count;
}

static uint64_t expected_rows(const ga_groups *groups) {
    return GA_MAX(groups->expected_rows, groups->evidence.rows);
}

static uint64_t expected_groups(const ga_groups *groups) {
    uint64_t estimate =
        groups->tuning.initial_groups ? (uint64_t)groups->tuning.initial_groups : groups->expected_groups;
    return GA_MAX(GA_MAX(groups->count, estimate), 1);
}

/* The table needs room for all the rows that its blocks have in hand, so a small one gets fewer blocks. */
static uint32_t hash_blocks(const ga_groups *groups) {
    const ga_device *device = groups->scratch.device;
    uint64_t slots = device->limit / 32 / (ga_slot_words(&groups->fitted) * sizeof(uint64_t));
    if (groups->tuning.initial_groups)
        slots = GA_MIN(slots, groups->room);
    return (uint32_t)GA_MIN(slots / ((uint64_t)device->driver.group_block_tiles * GA_TILE_ROWS) + 1,
                            device->driver.group_blocks);
}

/* How many groups can be added between the table reaching its limit and the kernel stopping. */
static uint64_t slack_for(const ga_groups *groups, uint64_t rows) {
    uint64_t in_hand = (uint64_t)groups->blocks * groups->scratch.device->driver.group_block_tiles;
    return GA_MIN(in_hand * GA_TILE_ROWS, rows);
}

static bool suits_direct(const ga_groups *groups, uint64_t key_space) {
    uint64_t small = groups->tuning.initial_groups ? 1 : SMALL_KEY_SPACE;
    if (key_space <= small)
        return key_space > 0;
    return key_space <= GA_MIN(SPARSEST_DIRECT * expected_groups(groups), 4 * expected_rows(groups)) &&
           key_space <= MAX_SLOTS &&
           key_space * groups->fitted.state_words * sizeof(uint64_t) <= groups->scratch.device->limit / 4;
}

static uint32_t size_hash_table(ga_groups *groups) {
    uint64_t slot_bytes = ga_slot_words(&groups->fitted) * sizeof(uint64_t);
    if (groups->room == 0) {
        /* Do not stake much memory on an estimate. */
        uint64_t estimate = expected_groups(groups);
        groups->room = groups->tuning.initial_groups ? estimate : GA_MAX(estimate + estimate / 2, 1024);
        groups->room = GA_MIN(groups->room, groups->scratch.device->limit / 16 / slot_bytes + 1);
    }
    if (groups->count > groups->room) {
        uint64_t plenty = expected_rows(groups) + expected_rows(groups) / 16;
        groups->room = GA_MAX(GA_MIN(4 * groups->count, plenty), groups->count + groups->count / 4 + 1);
    }
    groups->blocks = hash_blocks(groups);
    groups->slack = slack_for(groups, 2 * expected_rows(groups));
    uint64_t slots = groups->room + groups->room / 2 + groups->slack + groups->slack / 4 + 16;
    if (slots > MAX_SLOTS)
        ga_fail(GA_CANNOT_RUN, "there are more than 2^30 groups");
    return (uint32_t)slots;
}

/* Moves the groups to a new table for the fitted layout. A key space of 0 asks for a hash table. */
static void rebuild(ga_groups *groups, uint64_t key_space) {
    ga_device *device = groups->scratch.device;
    ga_move_args args = {.layout = groups->fitted, .old_table = groups->table.data};
    if (!suits_direct(groups, key_space))
        ga_groups_count(groups);
    if (groups->layout.key_words && groups->count > groups->room)
        groups->growths++;
    if (suits_direct(groups, key_space)) {
        args.layout.key_words = 0;
        args.layout.slots = (uint32_t)key_space;
    } else {
        args.layout.slots = size_hash_table(groups);
    }
    size_t bytes = (size_t)args.layout.slots * ga_slot_words(&args.layout) * sizeof(uint64_t);
    args.table = ga_buffer_allocate(device, &groups->next_table, bytes, true);
    if (args.old_table) {
        ga_scratch_reset(&groups->scratch);
        args.old_layout = ga_scratch_upload(&groups->scratch, &groups->layout, sizeof groups->layout);
        ga_launch(device, GA_KERNEL_move_groups, &args, groups->layout.slots);
    }
    ga_buffer_replace(device, &groups->table, &groups->next_table);
    groups->layout = args.layout;
}

static void prepare_table(ga_groups *groups, uint64_t rows) {
    ga_layout fitted;
    groups->evidence.rows += rows;
    uint64_t key_space = ga_fit_layout(groups->plan, &groups->evidence, &fitted);
    uint64_t era = groups->evidence.rows / GA_ROWS_PER_ERA;
    bool full =
        groups->layout.key_words && (groups->count > groups->room || groups->slack < slack_for(groups, rows));
    /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): ga_fit_layout zeroes the padding. */
    bool fits = memcmp(&fitted, &groups->fitted, sizeof fitted) == 0;
    if (groups->table.data && fits && !full && era == groups->era)
        return;
    memcpy(&groups->fitted, &fitted, sizeof fitted);
    groups->era = era;
    rebuild(groups, key_space);
}

/* Sizes the local table, and so decides which kernel runs. */
static ga_kernel plan_launch(ga_groups *groups, const ga_rows *rows, ga_group_args *args,
                             ga_launch_shape *shape) {
    const ga_device_driver *driver = &groups->scratch.device->driver;
    const ga_layout *layout = &groups->layout;
    size_t slot_bytes = ga_local_slot_bytes(layout);
    if (driver->local_bytes / slot_bytes <= GA_SPARE_SLOTS)
        ga_fail(GA_CANNOT_RUN, "the aggregates' states are too large");
    uint64_t capacity = driver->local_bytes / slot_bytes - GA_SPARE_SLOTS;
    bool hash = layout->key_words > 0;
    bool local = !hash && layout->slots <= GA_MIN(capacity, GA_MAX(rows->count, HOT_SLOTS));

    uint64_t wanted = layout->slots;
    if (!local) {
        wanted = 4 * expected_groups(groups);
        wanted = wanted <= 4 * capacity ? GA_MIN(wanted, rows->count / 8) : 0;
        wanted = GA_MIN(GA_MAX(wanted, 16), capacity);
    }
    args->copies = 1;
    while (args->copies < driver->lanes && wanted * args->copies <= capacity / 4 &&
           (local || expected_groups(groups) <= wanted))
        args->copies *= 2;
    wanted *= args->copies;
    if (!local)
        wanted = GA_MAX(wanted, GA_MIN(capacity, HOT_SLOTS) / args->copies * args->copies);
    args->local_slots = (uint32_t)wanted;
    args->table = groups->table.data;
    args->group_limit = groups->room;
    args->layout = *layout;
    *shape = (ga_launch_shape){.tiles = rows->frame.ntiles,
                               .max_blocks = hash ? groups->blocks : driver->group_blocks,
                               .local_bytes = (wanted + GA_SPARE_SLOTS) * slot_bytes};
    groups->strategy = hash ? GA_STRATEGY_HASH : local ? GA_STRATEGY_SHARED : GA_STRATEGY_DIRECT;
    args->method = hash ? GA_GROUP_HASH : local ? GA_GROUP_LOCAL : GA_GROUP_DIRECT;
    if (!layout->plain)
        return GA_KERNEL_group_any;
    return hash ? GA_KERNEL_group_hash : local ? GA_KERNEL_group_local : GA_KERNEL_group_direct;
}

static void take_evidence(ga_groups *groups, ga_round *round) {
    const ga_column_list operands = ga_list_of(groups->plan->operands, groups->plan->noperands);
    ga_round_measure(round, &operands);
    for (int o = 0; o < operands.count; o++)
        ga_stats_merge(&groups->evidence.stats[o], &round->stats[operands.numbers[o]]);
}

void ga_groups_add(ga_groups *groups, ga_round *round, ga_enrol_args *enrol) {
    ga_device *device = groups->scratch.device;
    ga_rows *rows = &round->rows;
    ga_group_args own = {0}, *args = enrol ? &enrol->group : &own;
    ga_progress progress = {0};
    take_evidence(groups, round);
    prepare_table(groups, rows->count);
    if (rows->count)
        ga_rows_upload(rows);
    args->frame = rows->frame;
    while (progress.next_tile < rows->frame.ntiles) {
        if (progress.next_tile)
            rebuild(groups, 0);
        ga_launch_shape shape;
        ga_kernel kernel = plan_launch(groups, rows, args, &shape);
        if (enrol) {
            kernel = GA_KERNEL_enrol;
            shape.local_bytes = 0;
        }
        if (args->method != GA_GROUP_HASH) {
            device->driver.launch(kernel, args, shape);
            device->driver.wait();
            return;
        }
        progress.groups = groups->count;
        ga_scratch_reset(&groups->scratch);
        args->progress = ga_scratch_upload(&groups->scratch, &progress, sizeof progress);
        device->driver.launch(kernel, args, shape);
        ga_download(device, &progress, args->progress, sizeof progress);
        groups->count = progress.groups;
    }
}

void ga_groups_free(ga_groups *groups) {
    ga_buffer_free(groups->scratch.device, &groups->table);
    ga_buffer_free(groups->scratch.device, &groups->next_table);
    ga_scratch_free(&groups->scratch);
}
