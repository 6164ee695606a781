#include "service/reorder.h"

#include "service/sort.h"
#include "service/table.h"

#define CELLS ((size_t)1 << GA_CELL_BITS)

/* Rows are clustered if at least this share of neighbours have one key. */
#define CLUSTERED 0.4

/* A place among a block's staged rows has 16 bits. */
#define MOST_STAGED_TILES 128
#define LEAST_STAGED_TILES 16
#define MOST_STAGED_BYTES 16

/* If a block would write fewer rows than this to each part, there are two passes. */
#define LEAST_ROWS_TO_A_PART 8

/* Sorting by this many bits more than number the groups leaves few of them mixed with another. */
#define EXTRA_SORT_BITS 2

uint64_t ga_stretch_of(const ga_groups *groups) {
    return ga_table_is_direct(groups) ? UINT64_MAX / groups->key_space : 0;
}

static ga_reorder_args arguments_for(const ga_groups *groups, const ga_group_args *rows) {
    ga_reorder_args args = {.group = *rows,
                            .stretch = ga_stretch_of(groups),
                            .narrow = groups->key_space && groups->key_space <= UINT32_MAX};
    args.group.layout = groups->fitted;
    args.group.frame.ahead = 0;
    return args;
}

void ga_survey_rows(ga_groups *groups, const ga_group_args *rows, int bits, ga_outlook *outlook) {
    ga_scratch *scratch = &groups->surveying;
    ga_reorder_args args = arguments_for(groups, rows);
    const size_t nparts = GA_BIT(bits), words = nparts + sizeof(ga_survey) / sizeof(uint64_t);
    ga_survey survey;

    /* Even if every row has a key of its own, most cells stay empty. */
    const uint64_t one_in = GA_BIT(ga_bit_length((uint64_t)rows->frame.ntiles * GA_TILE_ROWS / CELLS));
    GA_RESERVE(groups->part_starts, groups->parts_capacity, 2 * words);
    ga_scratch_reset(scratch);
    if (groups->plan->nkeys > 1)
        ga_will_read_all(&args.group.frame, ga_key_columns(groups->plan));
    args.bits = (uint32_t)bits;
    args.parts = ga_scratch_zeroed(scratch, (words + CELLS) * sizeof(uint64_t));
    args.survey = (ga_survey *)(args.parts + nparts);
    args.cells = args.parts + words;
    args.sample_mask = (uint32_t)one_in - 1;
    scratch->device->driver.launch(
        groups->fitted.plain_keys ? GA_KERNEL_survey : GA_KERNEL_survey_any, &args,
        (ga_launch_shape){.tiles = rows->frame.ntiles, .local_bytes = (nparts + 1) * sizeof(uint32_t)});
    uint64_t *starts = groups->part_starts;
    ga_download(scratch->device, starts + 1, args.parts, words * sizeof(uint64_t));
    memcpy(&survey, starts + 1 + nparts, sizeof survey);
    starts[0] = 0;
    for (size_t part = 0; part < nparts; part++)
        starts[part + 1] += starts[part];
    *outlook = (ga_outlook){.rows = starts[nparts],
                            .surveyed = true,
                            .clustered = (double)survey.repeats > CLUSTERED * (double)survey.pairs,
                            .bits = bits,
                            .starts = starts};

    /* Linear counting, and then four standard deviations more. */
    const double sampled = -log1p(-(double)survey.filled / (CELLS + 1)) * CELLS;
    outlook->groups =
        (uint64_t)fmin((sampled + 4 * sqrt(sampled) + 4) * (double)one_in, (double)outlook->rows);
}

ga_column_list ga_operand_columns(const ga_groups *groups) {
    ga_column_list columns = {0};
    for (int o = 0; o < groups->plan->noperands; o++)
        ga_list_column_once(&columns, groups->plan->operands[o]);
    return columns;
}

/* Gives the copy its columns, and returns how many planes they have. */
static uint32_t make_planes(ga_groups *groups, const ga_round *round, uint32_t count, ga_round *copy,
                            ga_scattered_plane *planes) {
    const ga_column_list operands = ga_operand_columns(groups);
    const size_t padded = GA_ROUND_UP((size_t)count, GA_TILE_ROWS);
    ga_scattered_plane *next = planes;
    ga_round_reset(copy, groups->scratch.device, round->kinds, (int)round->rows.frame.ncolumns);
    ga_column *columns = ga_rows_add(&copy->rows, count);
    for (const uint8_t *c = operands.numbers; c < operands.numbers + operands.count; c++) {
        const ga_column to = columns[*c] = ga_scratch_packed(&copy->rows.scratch, &round->stats[*c], padded);
        copy->stats[*c] = round->stats[*c];
        if (to.width)
            *next++ = (ga_scattered_plane){to, *c, GA_LOW_WORDS, 0};
        if (to.high)
            *next++ = (ga_scattered_plane){{.data = to.high, .width = sizeof *to.high}, *c, GA_HIGH_WORDS, 0};
        if (to.tags)
            *next++ = (ga_scattered_plane){{.data = to.tags, .width = sizeof *to.tags}, *c, GA_TAGS, 0};
    }
    return (uint32_t)(next - planes);
}

/* Shares the planes out among batches, and returns the bytes that the largest has for each row. */
static uint32_t make_batches(ga_scattered_plane *planes, uint32_t count) {
    uint32_t offset = 0, most = 0;
    for (ga_scattered_plane *plane = planes; plane < planes + count; plane++) {
        const uint32_t bytes = GA_MAX(plane->to.width, sizeof(int32_t));
        plane->offset = offset + bytes > MOST_STAGED_BYTES ? 0 : offset;
        offset = plane->offset + bytes;
        most = GA_MAX(most, offset);
    }
    return most;
}

/* As many as let two blocks share a multiprocessor, so that one reads while the other writes. */
static uint32_t staged_tiles(const ga_device_driver *driver, size_t nparts, size_t bytes) {
    uint32_t tiles = MOST_STAGED_TILES;
    while (ga_scatter_local_bytes(tiles, nparts, bytes) > driver->local_bytes >> (tiles > LEAST_STAGED_TILES))
        tiles /= 2;
    return tiles;
}

/* Returns the ends of the parts, in device memory. */
static const uint64_t *scatter(ga_groups *groups, const ga_round *round, ga_reorder_args *args,
                               const ga_outlook *outlook, ga_round *copy) {
    const ga_device_driver *driver = &groups->scratch.device->driver;
    const size_t nparts = GA_BIT(args->bits), at_once = nparts >> args->piece_bits;
    ga_scattered_plane planes[3 * GA_MAX_OPERANDS];
    args->nplanes = make_planes(groups, round, (uint32_t)outlook->rows, copy, planes);
    for (uint32_t p = 0; p < args->nplanes; p++)
        ga_will_read(&args->group.frame, (int)planes[p].column);
    const uint32_t bytes = make_batches(planes, args->nplanes);
    args->planes = ga_scratch_upload(&groups->surveying, planes, args->nplanes * sizeof *planes);

    /* They go after the survey's own. */
    uint64_t *starts = groups->part_starts + GA_BIT(outlook->bits) + 1;
    for (size_t part = 0; part < nparts; part++)
        starts[part] = ga_part_start(outlook, (int)args->bits, part);
    args->parts = ga_scratch_upload(&groups->surveying, starts, nparts * sizeof *starts);
    args->staged_tiles = staged_tiles(driver, at_once, bytes);
    driver->launch(
        groups->fitted.plain_keys ? GA_KERNEL_scatter : GA_KERNEL_scatter_any, args,
        (ga_launch_shape){.items = GA_DIV_UP(args->group.frame.ntiles, args->staged_tiles),
                          .local_bytes = ga_scatter_local_bytes(args->staged_tiles, at_once, bytes)});
    return args->parts;
}

void ga_select_part(ga_round *selection, const ga_round *copy, const ga_outlook *outlook, int bits,
                    uint64_t part) {
    const uint64_t first = ga_part_start(outlook, bits, part);
    ga_column *columns =
        ga_rows_add(&selection->rows, (uint32_t)(ga_part_start(outlook, bits, part + 1) - first));
    for (uint32_t c = 0; c < copy->rows.frame.ncolumns; c++)
        columns[c] = ga_column_from(copy->rows.columns[c], first);
}

ga_parts ga_partition_rows(ga_groups *groups, ga_round *round, const ga_group_args *rows,
                           const ga_outlook *outlook, int bits) {
    const uint32_t staged =
        staged_tiles(&groups->scratch.device->driver, 0, MOST_STAGED_BYTES) * GA_TILE_ROWS;
    const int first_bits = staged >> bits < LEAST_ROWS_TO_A_PART ? bits / 2 : bits;
    ga_reorder_args args = arguments_for(groups, rows);
    args.bits = (uint32_t)first_bits;
    const uint64_t *ends = scatter(groups, round, &args, outlook, &groups->copies[0]);
    if (first_bits == bits)
        return (ga_parts){&groups->copies[0], ends};

    ga_round *pieces = &groups->selection;
    ga_round_reset(pieces, groups->scratch.device, round->kinds, (int)round->rows.frame.ncolumns);
    for (uint64_t part = 0; part < GA_BIT(first_bits); part++)
        ga_select_part(pieces, &groups->copies[0], outlook, first_bits, part);
    ga_rows_upload(&pieces->rows);
    args = arguments_for(groups, &(ga_group_args){.frame = pieces->rows.frame});
    args.bits = (uint32_t)bits;
    args.piece_bits = (uint32_t)first_bits;
    return (ga_parts){&groups->copies[1], scatter(groups, round, &args, outlook, &groups->copies[1])};
}

ga_round *ga_sort_by_key(ga_groups *groups, ga_round *round, const ga_group_args *rows,
                         const ga_outlook *outlook) {
    ga_scratch *scratch = &groups->surveying;
    ga_reorder_args args = arguments_for(groups, rows);
    const size_t count = ga_rows_padded(&round->rows);
    ga_pairs pairs = {.count = (uint32_t)count};
    args.keys = pairs.keys = ga_scratch_take(scratch, count * sizeof *pairs.keys);
    args.rows = pairs.rows = ga_scratch_take(scratch, count * sizeof *pairs.rows);
    pairs.spare_keys = ga_scratch_take(scratch, count * sizeof *pairs.keys);
    pairs.spare_rows = ga_scratch_take(scratch, count * sizeof *pairs.rows);
    args.bits = (uint32_t)GA_MIN(
        ga_bit_length(args.stretch ? groups->key_space : outlook->groups << EXTRA_SORT_BITS), 32);
    ga_rows_launch(&round->rows, GA_KERNEL_sort_keys, &args);
    ga_sort_pairs(scratch, &pairs, (int)args.bits + 1);
    const ga_column_list operands = ga_operand_columns(groups);
    ga_round_copy(&groups->copies[0], round, &operands,
                  (ga_picks){.positions = (const int32_t *)pairs.rows, .count = (uint32_t)outlook->rows});
    return &groups->copies[0];
}
