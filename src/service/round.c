#include "service/round.h"

/* Floats below 2^this cannot overflow any sum. */
#define HARMLESS_FLOAT 64

ga_column_list ga_list_of(const uint8_t *numbers, int count) {
    ga_column_list list = {.count = count};
    memcpy(list.numbers, numbers, (size_t)count);
    return list;
}

ga_column_list ga_key_columns(const ga_plan *plan) {
    ga_column_list keys = {0};
    for (int k = 0; k < plan->nkeys; k++)
        ga_list_column(&keys, ga_key_column(plan, k));
    return keys;
}

void ga_will_read_all(ga_frame *frame, ga_column_list columns) {
    for (int c = 0; c < columns.count; c++)
        ga_will_read(frame, columns.numbers[c]);
}

void ga_round_reset(ga_round *round, ga_device *device, const uint8_t *kinds, int ncolumns) {
    round->rows.scratch.device = device;
    ga_rows_reset(&round->rows, (uint32_t)ncolumns);
    memmove(round->kinds, kinds, (size_t)ncolumns);
    memset(round->unmeasured, false, (size_t)ncolumns);
    memset(round->stats, 0, (size_t)ncolumns * sizeof(ga_stats));
}

/* Whether rows that are filtered out could make a column's statistics cost more, or fail. */
static bool worth_measuring_again(int kind, const ga_stats *stats) {
    if (stats->seen & (GA_SEEN_TOO_WIDE | GA_SEEN_ERROR))
        return true;
    if (kind == GA_FLOAT)
        return stats->top > GA_EXPONENT_BIAS + HARMLESS_FLOAT;
    return kind == GA_NUMERIC && ga_stats_are_irregular(stats);
}

void ga_round_measure(ga_round *round, const ga_column_list *columns) {
    ga_rows *rows = &round->rows;
    uint8_t kinds[GA_MAX_FRAME_COLUMNS];
    bool any = false;
    memset(kinds, GA_UNMEASURED, sizeof kinds);
    for (int i = 0; i < columns->count; i++) {
        const int c = columns->numbers[i];
        if (round->unmeasured[c] ||
            (rows->frame.live && worth_measuring_again(round->kinds[c], &round->stats[c]))) {
            kinds[c] = round->kinds[c];
            any = true;
        }
    }
    if (!any)
        return;
    ga_rows_upload(rows);
    ga_rows_measure(rows, kinds);
    for (uint32_t c = 0; c < rows->frame.ncolumns; c++) {
        if (kinds[c] == GA_UNMEASURED)
            continue;
        round->unmeasured[c] = false;
        round->stats[c] = (ga_stats){0};
        for (uint32_t p = 0; p < rows->frame.npieces; p++)
            ga_stats_merge(&round->stats[c], &rows->stats[(size_t)p * rows->frame.ncolumns + c]);
    }
}

void ga_round_share(ga_round *to, int column, const ga_round *from, int source) {
    for (uint32_t p = 0; p < to->rows.frame.npieces; p++)
        ga_rows_piece(&to->rows, p)[column] = ga_rows_piece(&from->rows, p)[source];
    to->unmeasured[column] = from->unmeasured[source];
    to->stats[column] = from->stats[source];
}

void ga_round_view(ga_round *view, ga_round *round, const ga_column_list *columns) {
    ga_round_measure(round, columns);
    ga_round_reset(view, round->rows.scratch.device, round->kinds, columns->count);
    for (uint32_t p = 0; p < round->rows.frame.npieces; p++)
        ga_rows_add(&view->rows, round->rows.pieces[p].rows);
    view->rows.frame.live = round->rows.frame.live;
    for (int c = 0; c < columns->count; c++) {
        view->kinds[c] = round->kinds[columns->numbers[c]];
        ga_round_share(view, c, round, columns->numbers[c]);
    }
}

void ga_round_fill(ga_round *round, int column, ga_value value) {
    ga_rows_set_column(&round->rows, (uint32_t)column, (ga_column){.base = value.low, .tag = value.tag});
    round->unmeasured[column] = false;
    round->stats[column] = (ga_stats){0};
    ga_stats_add(&round->stats[column], round->kinds[column], value);
}

ga_picks ga_round_list_live(ga_round *round) {
    ga_rows *rows = &round->rows;
    uint64_t count = 0;
    if (rows->count == 0)
        return (ga_picks){0};
    ga_rows_upload(rows);
    const ga_list_args args = {rows->frame, ga_scratch_take(&rows->scratch, rows->count * sizeof(int32_t)),
                               ga_scratch_zeroed(&rows->scratch, sizeof count)};
    ga_rows_launch(rows, GA_KERNEL_list_live, &args);
    ga_download(rows->scratch.device, &count, args.count, sizeof count);
    return (ga_picks){args.positions, (uint32_t)count, false};
}

/*
 * Makes a column for each source in the memory of `to`, and widens the targets' statistics to cover it. With
 * no positions, each row keeps its own.
 */
static void gather(ga_round *to, const ga_column_list *targets, ga_round *from, const ga_column_list *sources,
                   ga_picks picks, ga_gather_column *made) {
    const size_t rows = GA_ROUND_UP((size_t)picks.count, GA_TILE_ROWS);
    ga_round_measure(from, sources);
    for (int c = 0; c < sources->count; c++) {
        ga_stats stats = from->stats[sources->numbers[c]];
        stats.seen |= picks.gaps ? GA_SEEN_NULL : 0;
        made[c] = (ga_gather_column){ga_scratch_packed(&to->rows.scratch, &stats, rows), sources->numbers[c]};
        ga_stats_merge(&to->stats[targets->numbers[c]], &stats);
    }
    if (from->rows.count == 0 || sources->count == 0)
        return;

    /* What only this launch needs is given back, since `from` may last and be read many times. */
    ga_scratch *scratch = &from->rows.scratch;
    const size_t taken = scratch->taken;
    ga_rows_upload(&from->rows);
    const ga_gather_args args = {from->rows.frame, picks.positions,
                                 ga_scratch_upload(scratch, made, (size_t)sources->count * sizeof *made),
                                 (uint32_t)sources->count, picks.count};
    ga_launch(scratch->device, picks.positions ? GA_KERNEL_gather : GA_KERNEL_copy_rows, &args, picks.count);
    scratch->taken = taken;
}

void ga_round_gather(ga_round *to, const ga_column_list *targets, ga_round *from,
                     const ga_column_list *sources, ga_picks picks) {
    ga_gather_column made[GA_MAX_FRAME_COLUMNS];
    for (int c = 0; c < targets->count; c++) {
        to->stats[targets->numbers[c]] = (ga_stats){0};
        to->unmeasured[targets->numbers[c]] = false;
    }
    gather(to, targets, from, sources, picks, made);
    for (int c = 0; c < sources->count; c++)
        ga_rows_set_column(&to->rows, targets->numbers[c], made[c].to);
}

static void check_room(const ga_round *to, uint64_t rows) {
    if (ga_rows_padded(&to->rows) + rows > INT32_MAX - GA_TILE_ROWS)
        ga_fail(GA_NO_MEMORY, "it keeps more than 2^31 rows for a join or a sort");
}

void ga_round_append(ga_round *to, ga_round *from, const ga_column_list *columns, ga_picks picks) {
    ga_gather_column made[GA_MAX_FRAME_COLUMNS];
    if (picks.count == 0)
        return;
    check_room(to, picks.count);
    gather(to, columns, from, columns, picks, made);
    ga_column *piece = ga_rows_add(&to->rows, picks.count);
    for (int c = 0; c < columns->count; c++)
        piece[columns->numbers[c]] = made[c].to;
}

/* If all rows are live and their tiles are nearly full, the pieces are copied as they are. */
void ga_round_append_live(ga_round *to, ga_round *from, const ga_column_list *columns) {
    const ga_rows *rows = &from->rows;
    const uint64_t padded = ga_rows_padded(rows);
    if (rows->frame.live || padded >= rows->count + rows->count / 16) {
        ga_round_append(to, from, columns, ga_round_list_live(from));
        return;
    }
    ga_gather_column made[GA_MAX_FRAME_COLUMNS];
    check_room(to, padded);
    gather(to, columns, from, columns, (ga_picks){.count = (uint32_t)padded}, made);
    for (const ga_piece *source = rows->pieces; source < rows->pieces + rows->frame.npieces; source++) {
        ga_column *piece = source->rows ? ga_rows_add(&to->rows, source->rows) : NULL;
        for (int c = 0; piece && c < columns->count; c++)
            piece[columns->numbers[c]] =
                ga_column_from(made[c].to, (uint64_t)source->first_tile * GA_TILE_ROWS);
    }
}

void ga_round_copy(ga_round *to, ga_round *from, const ga_column_list *columns, ga_picks picks) {
    ga_round_reset(to, from->rows.scratch.device, from->kinds, (int)from->rows.frame.ncolumns);
    ga_round_append(to, from, columns, picks);
}
