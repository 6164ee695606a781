#include "service/strategy.h"

#include "service/table.h"

/* Places that a name may try, in a local table that is to hold most groups and in one for the hot ones. */
#define PATIENT_ATTEMPTS 16
#define HASTY_ATTEMPTS 1

/* A tile takes as many attempts as its unluckiest row, so a local table is kept this sparse if it can be. */
#define PLACES_PER_NAME 16
#define PLACES_PER_NARROW_NAME 8

/* With so many copies of each group, lanes meet too seldom for hot slots to pay. */
#define ENOUGH_COPIES 8

/* Summing in local memory first pays if a group has this many rows there. */
#define LEAST_ROWS_PER_GROUP 4

/* Fewer parts do not make the writing of them quicker. */
#define LEAST_PART_BITS 6

/* The most parts that a local table of names is used for, and the most that a survey can count. */
#define PART_BITS 10
#define MOST_PARTS (1 << PART_BITS)
#define MOST_SLICE_BITS 15

/* On a GPU, merging local tables with more groups than this costs more than building slices. */
#define MOST_MERGED_GROUPS (1 << 22)

/* A table is worth streaming, or visiting in order, if it has no more than this for each row. */
#define MOST_TABLE_BYTES_PER_ROW 192

static size_t local_slot_bytes(const ga_groups *groups) {
    const ga_layout *layout = &groups->fitted;
    return (layout->state_words - !(layout->counts_rows || ga_table_is_direct(groups))) * sizeof(uint64_t);
}

static uint32_t hot_slots(const ga_groups *groups) {
    const ga_device_driver *driver = &groups->scratch.device->driver;
    const uint32_t threads = driver->group_block_tiles * driver->lanes;
    const size_t bytes = threads * local_slot_bytes(groups);
    return driver->lanes > 1 && ga_is_plain(&groups->fitted) && bytes && bytes <= driver->local_bytes / 6
               ? threads
               : 0;
}

/* How many groups a local table can hold, if each has this much beside its slot. */
static uint64_t capacity(const ga_groups *groups, size_t name_bytes) {
    const size_t slot = local_slot_bytes(groups), all = groups->scratch.device->driver.local_bytes;
    const size_t fixed = sizeof(uint64_t) + (GA_SPARE_SLOTS + hot_slots(groups)) * slot;
    if (fixed + PATIENT_ATTEMPTS * (slot + sizeof(uint64_t)) > all)
        ga_fail(GA_CANNOT_RUN, "the aggregates' states are too large");
    return (all - fixed) / (slot + name_bytes);
}

static bool has_narrow_keys(const ga_groups *groups) {
    return ga_is_plain(&groups->fitted) && groups->key_space && groups->key_space <= UINT32_MAX;
}

static uint64_t most_names(const ga_groups *groups) {
    return has_narrow_keys(groups) ? capacity(groups, sizeof(uint32_t)) / 2 * 2
                                   : capacity(groups, sizeof(uint64_t));
}

/* The groups that a run should have, so that few of them miss the local table. */
static uint64_t groups_per_run(const ga_groups *groups) {
    return most_names(groups) / 2;
}

static bool mirrors_table(const ga_groups *groups, const ga_outlook *outlook) {
    return ga_table_is_direct(groups) &&
           groups->key_space <= GA_MIN(capacity(groups, 0), GA_MAX(outlook->rows, GA_HOT_NAMES));
}

static bool parts_fit_locally(const ga_groups *groups, const ga_outlook *outlook) {
    return outlook->groups <= MOST_PARTS * groups_per_run(groups) &&
           outlook->rows >= LEAST_ROWS_PER_GROUP * outlook->groups;
}

/* Two slices share a multiprocessor if they can, so that one is written while the other is built. */
int ga_choose_slice_bits(const ga_groups *groups, const ga_outlook *outlook, uint64_t slots) {
    const ga_device_driver *driver = &groups->scratch.device->driver;
    const ga_layout *layout = &groups->fitted;
    const uint64_t slot_bytes = ga_table_slot_bytes(groups);

    /* A local count has only 32 bits. */
    if (!layout->plain_states || !layout->plain_words || layout->key_words > GA_SLICE_KEY_WORDS ||
        groups->evidence.rows > UINT32_MAX ||
        (slots * slot_bytes > MOST_TABLE_BYTES_PER_ROW * outlook->rows && !groups->tuning.strategy) ||
        (parts_fit_locally(groups, outlook) &&
         (driver->host_memory || outlook->groups <= MOST_MERGED_GROUPS)))
        return 0;
    const int most = GA_MIN(MOST_SLICE_BITS, ga_bit_length(driver->local_bytes / sizeof(uint32_t) - 1) - 1);
    for (int bits = GA_MAX(ga_bit_length(4 * (uint64_t)driver->group_blocks), LEAST_PART_BITS); bits <= most;
         bits++)
        if ((ga_most_slice_slots(slots, bits) + GA_SPARE_SLOTS) * slot_bytes <=
            (bits < most ? driver->local_bytes / 2 - 1024 : driver->local_bytes))
            return bits;
    return 0;
}

int ga_choose_survey_bits(const ga_groups *groups, const ga_outlook *outlook) {
    return GA_MAX(ga_choose_slice_bits(groups, outlook, ga_table_likely_slots(groups, outlook->groups)),
                  PART_BITS);
}

static bool has_memory_to_reorder(const ga_groups *groups, const ga_round *round) {
    size_t row_bytes = 0;
    for (int o = 0; o < groups->plan->noperands; o++)
        row_bytes += ga_choose_packing(&round->stats[groups->plan->operands[o]]).row_bytes;
    return round->rows.count * row_bytes <= groups->scratch.device->limit / 8;
}

ga_strategy ga_choose_strategy(const ga_groups *groups, const ga_round *round, const ga_outlook *outlook) {
    const ga_device_driver *driver = &groups->scratch.device->driver;
    const bool direct = ga_table_is_direct(groups);
    const ga_strategy forced = groups->tuning.strategy,
                      global = direct ? GA_STRATEGY_DIRECT : GA_STRATEGY_HASH;
    if (forced)
        return forced == GA_STRATEGY_DIRECT || forced == GA_STRATEGY_HASH ? global : forced;
    if (mirrors_table(groups, outlook) || outlook->groups <= most_names(groups))
        return GA_STRATEGY_SHARED;

    /* A warp's neighbouring rows already share their trips to a direct table. */
    if (outlook->clustered && (direct || outlook->rows >= 2 * LEAST_ROWS_PER_GROUP * outlook->groups))
        return direct ? global : GA_STRATEGY_SHARED;
    if (outlook->rows < driver->reorder_rows || !has_memory_to_reorder(groups, round))
        return global;

    const uint64_t slots = ga_table_likely_slots(groups, outlook->groups),
                   table_bytes = slots * ga_table_slot_bytes(groups);
    const bool one_trip = ga_table_slot_bytes(groups) <= sizeof(uint64_t);
    if ((parts_fit_locally(groups, outlook) || ga_choose_slice_bits(groups, outlook, slots)) &&
        (!one_trip || table_bytes > driver->cache_bytes))
        return GA_STRATEGY_PARTITION;

    /* Otherwise the gain is that each cache line of the table is fetched once for several rows. */
    if (table_bytes <= 4 * driver->cache_bytes || outlook->rows * MOST_TABLE_BYTES_PER_ROW < table_bytes)
        return global;
    return table_bytes / MOST_PARTS > driver->cache_bytes ? GA_STRATEGY_SORT : GA_STRATEGY_PARTITION;
}

int ga_choose_part_bits(const ga_groups *groups, const ga_outlook *outlook) {
    const ga_device_driver *driver = &groups->scratch.device->driver;
    const uint64_t wanted =
        parts_fit_locally(groups, outlook) || driver->host_memory
            ? outlook->groups / groups_per_run(groups)
            : outlook->groups * ga_slot_words(&groups->fitted) * sizeof(uint64_t) * 4 / driver->cache_bytes;
    return GA_MIN(GA_MAX(ga_bit_length(wanted), LEAST_PART_BITS), PART_BITS);
}

static void add_run(ga_tactics *tactics, uint64_t end) {
    if (end > tactics->runs[tactics->nruns])
        tactics->runs[++tactics->nruns] = (uint32_t)end;
}

/* A run is some whole parts, or a share of one that is long. Returns how many groups a run may have. */
static uint64_t cut_for_turns(const ga_groups *groups, const ga_outlook *outlook, uint32_t ntiles,
                              uint32_t turns, ga_tactics *tactics) {
    const int bits = ga_choose_part_bits(groups, outlook);
    const uint64_t nparts = GA_BIT(bits), per_part = outlook->groups / nparts + 1;
    const uint64_t longest = ntiles / (turns * groups->scratch.device->driver.group_blocks) * 9 / 8 + 16;
    const uint64_t most_parts = GA_MIN(GA_MAX(groups_per_run(groups) / per_part, 1), nparts);
    uint64_t parts = 0, widest = 1;
    tactics->nruns = 0;
    for (uint64_t p = 0; p < nparts; p++) {
        const uint64_t first = GA_DIV_UP(ga_part_start(outlook, bits, p), GA_TILE_ROWS),
                       end = GA_DIV_UP(ga_part_start(outlook, bits, p + 1), GA_TILE_ROWS),
                       shares = GA_DIV_UP(end - first, longest);
        if (++parts > most_parts || end - tactics->runs[tactics->nruns] > longest) {
            add_run(tactics, first);
            parts = 1;
        }
        for (uint64_t share = 1; share < shares; share++)
            add_run(tactics, first + (end - first) * share / shares);
        widest = GA_MAX(widest, parts);
    }
    add_run(tactics, ntiles);
    return widest * per_part + GA_MIN(per_part, GA_TILE_ROWS);
}

/* One run for each block is the fewest local tables to merge. Failing that, shorter ones balance better. */
static uint64_t cut_at_parts(const ga_groups *groups, const ga_outlook *outlook, uint32_t ntiles,
                             ga_tactics *tactics) {
    const uint64_t held = cut_for_turns(groups, outlook, ntiles, 1, tactics);
    return tactics->nruns <= groups->scratch.device->driver.group_blocks
               ? held
               : cut_for_turns(groups, outlook, ntiles, 2, tactics);
}

static void cut_into(uint64_t nruns, uint32_t ntiles, ga_tactics *tactics) {
    for (uint64_t run = 1; run <= nruns; run++)
        add_run(tactics, ntiles * run / nruns);
}

/* Each part has its own, so a local table that is to catch them has to start afresh. One is caught by hot
 * slots. */
static bool has_hot_keys(const ga_outlook *outlook) {
    int swollen = 0;
    for (uint64_t part = 0, last = UINT32_MAX; part < MOST_PARTS; part++) {
        const uint64_t rows =
            ga_part_start(outlook, PART_BITS, part + 1) - ga_part_start(outlook, PART_BITS, part);
        swollen += rows > 2 * last;
        last = rows;
    }
    return swollen > 2;
}

/* For rows that come a group at a time. */
static uint64_t cut_evenly(const ga_groups *groups, const ga_outlook *outlook, uint32_t ntiles,
                           ga_tactics *tactics) {
    const uint64_t wanted = GA_ROUND_UP(outlook->groups / groups_per_run(groups) + 1,
                                        groups->scratch.device->driver.group_blocks);
    const uint64_t nruns = GA_MIN(wanted, GA_MOST_RUNS);
    cut_into(nruns, ntiles, tactics);
    return outlook->groups / nruns + GA_TILE_ROWS;
}

/* Returns how many groups a block will have at a time, or 0 if too many for it to try to hold. */
static uint64_t share_out(const ga_groups *groups, const ga_outlook *outlook, ga_strategy strategy,
                          uint32_t ntiles, ga_tactics *tactics) {
    const ga_device_driver *driver = &groups->scratch.device->driver;
    if (outlook->left_over)
        return 0;
    if (strategy == GA_STRATEGY_DIRECT || strategy == GA_STRATEGY_HASH)
        return outlook->groups <= 2 * most_names(groups) && !groups->tuning.strategy ? outlook->groups : 0;
    if (strategy == GA_STRATEGY_SHARED && outlook->groups <= most_names(groups))
        return outlook->groups;
    if (strategy != GA_STRATEGY_PARTITION)
        return cut_evenly(groups, outlook, ntiles, tactics);
    if (parts_fit_locally(groups, outlook))
        return cut_at_parts(groups, outlook, ntiles, tactics);

    /* Each core has a cache of its own, and a GPU's blocks all share one. */
    if (driver->host_memory)
        cut_at_parts(groups, outlook, ntiles, tactics);
    else if (has_hot_keys(outlook))
        cut_into(GA_MIN(GA_DIV_UP(ntiles, 2 * driver->group_block_tiles), GA_MOST_RUNS), ntiles, tactics);
    else
        tactics->in_order = true;
    return 0;
}

void ga_choose_tactics(const ga_groups *groups, const ga_outlook *outlook, ga_strategy strategy,
                       uint32_t ntiles, ga_tactics *tactics) {
    const ga_device_driver *driver = &groups->scratch.device->driver;
    const size_t slot_bytes = local_slot_bytes(groups);
    ga_local_shape *local = &tactics->local;
    *local = (ga_local_shape){.copies = 1};
    tactics->nruns = tactics->runs[0] = 0;
    tactics->in_order = false;
    tactics->narrow = has_narrow_keys(groups);
    tactics->method = ga_table_is_direct(groups) ? GA_GROUP_DIRECT : GA_GROUP_HASH;

    uint64_t places = groups->key_space, most_bytes = driver->local_bytes / 4;
    if (strategy == GA_STRATEGY_SHARED && mirrors_table(groups, outlook)) {
        tactics->method = GA_GROUP_LOCAL;
    } else {
        const uint64_t held = share_out(groups, outlook, strategy, ntiles, tactics);
        const uint64_t sparse = (tactics->narrow ? PLACES_PER_NARROW_NAME : PLACES_PER_NAME) * held;
        places = held ? GA_MAX(GA_MIN(sparse, outlook->rows / 4 * 2), 2 * PATIENT_ATTEMPTS) : GA_HOT_NAMES;
        places = GA_MIN(places, most_names(groups));
        local->names = (uint32_t)places >> tactics->narrow;
        local->attempts = held ? PATIENT_ATTEMPTS : HASTY_ATTEMPTS;
        most_bytes = held ? driver->local_bytes / 2 : 0;
    }
    while (local->copies < driver->lanes && slot_bytes &&
           2 * places * local->copies * slot_bytes <= most_bytes)
        local->copies *= 2;
    local->slots = (uint32_t)places * local->copies;
    local->hot_slots = local->copies < ENOUGH_COPIES ? hot_slots(groups) : 0;
    tactics->local_bytes = (1 + local->names) * sizeof(uint64_t) +
                           (local->slots + GA_SPARE_SLOTS + local->hot_slots) * slot_bytes;
}
