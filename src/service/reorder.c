#include "service/reorder.h"

#include "service/sort.h"
#include "service/table.h"

#define CELLS ((size_t)1 << GA_CELL_BITS)

/* Rows are clustered if at least this share of neighbours have one key. */
#define CLUSTERED 0.4

/* A place among a block's staged rows has 16 bits. */
#define MOST_STAGED_TILES 128
#define LEAST_STAGED_TILES 16

/* Sorting by this many bits more than number the groups leaves few of them mixed with another. */
#define EXTRA_SORT_BITS 2

static ga_reorder_args arguments_for(const ga_groups *groups, const ga_group_args *rows) {
    ga_reorder_args args = {.group = *rows,
                            .stretch = ga_table_is_direct(groups) ? UINT64_MAX / groups->key_space : 0};
    args.group.layout = groups->fitted;
    args.group.frame.ahead = 0;
    ga_will_read_all(&args.group.frame, ga_key_columns(groups->plan));
    return args;
}

void ga_survey_rows(ga_groups *groups, const ga_group_args *rows, ga_outlook *outlook) {
    ga_scratch *scratch = &groups->surveying;
    ga_reorder_args args = arguments_for(groups, rows);
    ga_survey survey;

    /* Even if every row has a key of its own, most cells stay empty. */
    const uint64_t one_in = GA_BIT(ga_bit_length((uint64_t)rows->frame.ntiles * GA_TILE_ROWS / CELLS));
    ga_scratch_reset(scratch);
    args.survey = ga_scratch_zeroed(scratch, sizeof survey + CELLS * sizeof(uint64_t));
    args.cells = (uint64_t *)(args.survey + 1);
    args.sample_mask = (uint32_t)one_in - 1;
    scratch->device->driver.launch(
        GA_KERNEL_survey, &args,
        (ga_launch_shape){.tiles = rows->frame.ntiles,
                          .local_bytes = sizeof survey.rows + sizeof *survey.rows});
    ga_download(scratch->device, &survey, args.survey, sizeof survey);

    *outlook = (ga_outlook){.surveyed = true,
                            .clustered = (double)survey.repeats > CLUSTERED * (double)survey.pairs};
    for (int part = 0; part < GA_MOST_PARTS; part++)
        outlook->rows += outlook->parts[part] = survey.rows[part];

    /* Linear counting, and then three standard deviations more. */
    const double sampled = -log1p(-(double)survey.filled / (CELLS + 1)) * CELLS;
    outlook->groups =
        (uint64_t)fmin((sampled + 3 * sqrt(sampled) + 3) * (double)one_in, (double)outlook->rows);
}

static ga_column_list operands_of(const ga_groups *groups) {
    ga_column_list columns = {0};
    for (int o = 0; o < groups->plan->noperands; o++)
        ga_list_column_once(&columns, groups->plan->operands[o]);
    return columns;
}

/* Gives the copy its columns, and returns how many planes they have. */
static uint32_t make_planes(ga_groups *groups, const ga_round *round, uint32_t count,
                            ga_scattered_plane *planes) {
    ga_rows *copy = &groups->reordered.rows;
    const ga_column_list operands = operands_of(groups);
    const size_t padded = GA_ROUND_UP((size_t)count, GA_TILE_ROWS);
    ga_scattered_plane *next = planes;
    ga_round_reset(&groups->reordered, groups->scratch.device, round->kinds, (int)round->rows.frame.ncolumns);
    ga_column *columns = ga_rows_add(copy, count);
    for (const uint8_t *c = operands.numbers; c < operands.numbers + operands.count; c++) {
        const ga_column to = columns[*c] = ga_scratch_packed(&copy->scratch, &round->stats[*c], padded);
        if (to.width)
            *next++ = (ga_scattered_plane){to, *c, GA_LOW_WORDS};
        if (to.high)
            *next++ = (ga_scattered_plane){{.data = to.high, .width = sizeof *to.high}, *c, GA_HIGH_WORDS};
        if (to.tags)
            *next++ = (ga_scattered_plane){{.data = to.tags, .width = sizeof *to.tags}, *c, GA_TAGS};
    }
    return (uint32_t)(next - planes);
}

/* As many as let two blocks share a multiprocessor, so that one reads while the other writes. */
static uint32_t staged_tiles(const ga_device_driver *driver, size_t nparts) {
    uint32_t tiles = MOST_STAGED_TILES;
    while (tiles > LEAST_STAGED_TILES && ga_scatter_local_bytes(tiles, nparts) > driver->local_bytes / 2)
        tiles /= 2;
    return tiles;
}

void ga_partition_rows(ga_groups *groups, ga_round *round, const ga_group_args *rows,
                       const ga_outlook *outlook) {
    const ga_device_driver *driver = &groups->scratch.device->driver;
    ga_reorder_args args = arguments_for(groups, rows);
    ga_scattered_plane planes[3 * GA_MAX_OPERANDS];
    uint64_t cursors[GA_MOST_PARTS + 1] = {0};
    args.bits = (uint32_t)ga_choose_part_bits(groups, outlook);
    const size_t nparts = GA_BIT(args.bits);
    for (uint64_t part = 0, sum = 0; part < GA_MOST_PARTS; part++)
        cursors[(part >> (GA_PART_BITS - args.bits)) + 1] = sum += outlook->parts[part];
    args.nplanes = make_planes(groups, round, (uint32_t)outlook->rows, planes);
    for (uint32_t p = 0; p < args.nplanes; p++)
        ga_will_read(&args.group.frame, (int)planes[p].column);
    args.planes = ga_scratch_upload(&groups->surveying, planes, args.nplanes * sizeof *planes);
    args.cursors = ga_scratch_upload(&groups->surveying, cursors, nparts * sizeof *cursors);
    args.staged_tiles = staged_tiles(driver, nparts);
    driver->launch(GA_KERNEL_scatter, &args,
                   (ga_launch_shape){.items = GA_DIV_UP(rows->frame.ntiles, args.staged_tiles),
                                     .local_bytes = ga_scatter_local_bytes(args.staged_tiles, nparts)});
}

void ga_sort_by_key(ga_groups *groups, ga_round *round, const ga_group_args *rows,
                    const ga_outlook *outlook) {
    ga_scratch *scratch = &groups->surveying;
    ga_reorder_args args = arguments_for(groups, rows);
    const size_t count = ga_rows_padded(&round->rows);
    ga_pairs pairs = {.count = (uint32_t)count};
    args.keys = pairs.keys = ga_scratch_take(scratch, count * sizeof *pairs.keys);
    args.rows = pairs.rows = ga_scratch_take(scratch, count * sizeof *pairs.rows);
    pairs.spare_keys = ga_scratch_take(scratch, count * sizeof *pairs.keys);
    pairs.spare_rows = ga_scratch_take(scratch, count * sizeof *pairs.rows);
    args.bits =
        (uint32_t)ga_bit_length(args.stretch ? groups->key_space : outlook->groups << EXTRA_SORT_BITS);
    ga_rows_launch(&round->rows, GA_KERNEL_sort_keys, &args);
    ga_sort_pairs(scratch, &pairs, (int)args.bits + 1);
    const ga_column_list operands = operands_of(groups);
    ga_round_copy(&groups->reordered, round, &operands,
                  (ga_picks){.positions = (const int32_t *)pairs.rows, .count = (uint32_t)outlook->rows});
}
