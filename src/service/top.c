/* Radix selection: each pass counts the undecided rows into bins by rank, and only one bin stays undecided.
 */
#include "service/top.h"

#include "service/ordered.h"

/* How far an approximate rank can be from a true one, with a wide margin: about one part in 10^9. */
#define APPROXIMATION GA_BIT(22)

/* Returning this many rows more than needed is cheaper than another pass. */
#define SURPLUS 64

/* Each eight bytes of a text take a pass. */
#define RANKED_BYTES 256

typedef struct {
    const ga_query *query;
    ga_rows *rows;
    ga_rank_args args;
    ga_rank_state state;
    uint32_t *spare;
    uint64_t wanted; /* how many of the undecided rows can be among the first */
} selection;

static void run(selection *select, ga_kernel kernel, size_t read_bytes) {
    const ga_device *device = select->rows->scratch.device;
    ga_launch_shape shape = {.tiles = GA_DIV_UP(select->args.count, GA_TILE_ROWS),
                             .local_bytes =
                                 kernel == GA_KERNEL_rank_histogram ? sizeof select->state.bins : 0};
    select->state = (ga_rank_state){.nkept = select->state.nkept};
    device->driver.copy(select->args.state, &select->state, read_bytes);
    device->driver.launch(kernel, &select->args, shape);
    ga_download(device, &select->state, select->args.state, read_bytes);
}

static void split(selection *select, uint64_t first, uint64_t last, uint64_t keep_to) {
    ga_rank_args *args = &select->args;
    args->first = first;
    args->last = last;
    args->keep_to = keep_to;
    run(select, GA_KERNEL_rank_split, offsetof(ga_rank_state, bins));
    uint32_t *tied = args->tied;
    args->tied = select->spare;
    select->spare = tied;
    args->rows = tied;
    args->count = (uint32_t)select->state.ntied;
}

static bool undecided(const selection *select) {
    return select->args.count > select->wanted + GA_MIN(select->wanted, SURPLUS);
}

/* Narrows the undecided rows down to those that tie on the current rank. */
static void narrow(selection *select, uint64_t margin) {
    ga_rank_args *args = &select->args;
    while (undecided(select)) {
        run(select, GA_KERNEL_rank_bounds, offsetof(ga_rank_state, bins));
        uint64_t least = ~select->state.below, greatest = select->state.above;
        if (least >= greatest)
            return;
        args->first = least;
        args->shift = (uint8_t)GA_MAX(ga_bit_length(greatest - least) - ga_trailing_zeros(GA_RANK_BINS), 0);
        run(select, GA_KERNEL_rank_histogram, sizeof select->state);
        uint64_t bin = 0, last_bin = (greatest - least) >> args->shift;
        for (; bin < last_bin && select->state.bins[bin] < select->wanted; bin++)
            select->wanted -= select->state.bins[bin];
        uint64_t first = least + (bin << args->shift);
        uint64_t last = first + GA_MIN(GA_BIT(args->shift) - 1, greatest - first);
        split(select, first, last, last + GA_MIN(margin, UINT64_MAX - last));
        if (first == last)
            return;
    }
}

/* In byte order. Returns whether it got to the end of every text. */
static bool narrow_by_text(selection *select, ga_dictionary *dictionary) {
    ga_rank_args *args = &select->args;
    ga_lock_shared(&dictionary->lock);
    const uint64_t longest = dictionary->longest * sizeof(uint64_t);
    args->by = GA_RANK_TEXT;
    args->entries = dictionary->entries.data;
    args->offsets = dictionary->offsets.data;
    for (args->text_from = 0; args->text_from < GA_MIN(longest, RANKED_BYTES);
         args->text_from += sizeof(uint64_t))
        narrow(select, 0);
    ga_unlock();
    return longest <= RANKED_BYTES;
}

/* Returns whether rows that are still undecided are equal on this key, so that the next one may part them. */
static bool narrow_by_key(selection *select, ga_sort_key key, int kind) {
    ga_rank_args *args = &select->args;
    const ga_stats *stats = &select->rows->stats[key.column];
    args->column = select->rows->columns[key.column];
    args->kind = (uint8_t)kind;
    if (args->column.tags && stats->seen & GA_SEEN_NULL) {
        args->by = GA_RANK_NULLS;
        args->reversed = key.nulls_first;
        narrow(select, 0);
    }
    args->reversed = key.descending;
    ga_dictionary *dictionary =
        kind == GA_TEXT ? ga_result_dictionary(select->query, select->query->plan->results[key.column])
                        : NULL;
    if (dictionary)
        return narrow_by_text(select, dictionary);
    bool rough = kind == GA_NUMERIC && ga_stats_are_irregular(stats);
    args->by = rough ? GA_RANK_APPROXIMATE : GA_RANK_VALUE;
    narrow(select, rough ? APPROXIMATION : 0);
    return !rough && kind != GA_UUID;
}

/* For selection, only NULLs and numerics need a look at the values before they can be ranked. */
static void measure_keys(ga_rows *rows, const uint8_t *kinds, const ga_plan *plan) {
    uint8_t measured[GA_MAX_FRAME_COLUMNS];
    bool any = false;
    memset(measured, GA_UNMEASURED, sizeof measured);
    for (int k = 0; k < plan->nsort_keys; k++) {
        int c = plan->sort_keys[k].column;
        if (plan->sorts_groups || rows->columns[c].tags || kinds[c] == GA_NUMERIC) {
            measured[c] = kinds[c];
            any = true;
        }
    }
    if (any)
        ga_rows_measure(rows, measured);
}

const uint32_t *ga_select_top(ga_rows *rows, const uint8_t *kinds, const ga_query *query, uint64_t top_n,
                              uint64_t *count) {
    const ga_plan *plan = query->plan;
    ga_scratch *scratch = &rows->scratch;
    size_t list_bytes = rows->count * sizeof(uint32_t);
    selection select = {.query = query, .rows = rows, .wanted = top_n};
    ga_rank_args *args = &select.args;
    *args = (ga_rank_args){.live = rows->frame.live, .count = (uint32_t)rows->count};
    args->state = ga_scratch_take(scratch, sizeof select.state);
    args->kept = ga_scratch_take(scratch, list_bytes);
    if (top_n) {
        args->tied = ga_scratch_take(scratch, list_bytes);
        select.spare = ga_scratch_take(scratch, list_bytes);
        measure_keys(rows, kinds, plan);
        for (int k = 0; k < plan->nsort_keys; k++)
            if (!narrow_by_key(&select, plan->sort_keys[k], kinds[plan->sort_keys[k].column]))
                break;
    }

    /* An empty range of ties keeps every row that is left. */
    args->by = GA_RANK_NOTHING;
    split(&select, 1, 0, UINT64_MAX);
    *count = select.state.nkept;
    return args->kept;
}

const uint32_t *ga_sort_groups(ga_rows *rows, const uint8_t *kinds, const ga_plan *plan,
                               const uint32_t *chosen, uint32_t count) {
    ga_scratch *scratch = &rows->scratch;
    if (count < 2)
        return chosen;
    measure_keys(rows, kinds, plan);
    ga_pairs pairs = {.count = count};
    pairs.keys = ga_scratch_take(scratch, count * sizeof(uint64_t));
    pairs.spare_keys = ga_scratch_take(scratch, count * sizeof(uint64_t));
    pairs.rows = chosen ? (uint32_t *)chosen : ga_scratch_take(scratch, count * sizeof(uint32_t));
    pairs.spare_rows = ga_scratch_take(scratch, count * sizeof(uint32_t));
    for (int k = plan->nsort_keys - 1; k >= 0; k--) {
        const ga_sort_key key = plan->sort_keys[k];
        ga_order_args args = {.column = rows->columns[key.column],
                              .count = count,
                              .kind = kinds[key.column],
                              .reversed = key.descending,
                              .numbers_rows = !chosen};
        ga_fit_ranks(&rows->stats[key.column], &args);
        args.shift = args.rank_bits;
        ga_sort_pass(scratch, &args, &pairs, args.rank_bits);
        args.by_nulls = true;
        args.reversed = key.nulls_first;
        if (rows->stats[key.column].seen & GA_SEEN_NULL)
            ga_sort_pass(scratch, &args, &pairs, 1);
        chosen = pairs.rows;
    }
    return chosen;
}
