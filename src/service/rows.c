#include "service/rows.h"

#include <stdlib.h>

void ga_rows_reset(ga_rows *rows, uint32_t ncolumns) {
    ga_scratch_reset(&rows->scratch);
    rows->frame = (ga_frame){.ncolumns = ncolumns};
    rows->count = 0;
}

void ga_rows_free(ga_rows *rows) {
    ga_scratch_free(&rows->scratch);
    free(rows->pieces);
    free(rows->columns);
    free(rows->stats);
    *rows = (ga_rows){.scratch = rows->scratch};
}

ga_column *ga_rows_add(ga_rows *rows, uint32_t count) {
    ga_frame *frame = &rows->frame;
    GA_RESERVE(rows->pieces, rows->piece_capacity, frame->npieces + 2);
    GA_RESERVE(rows->columns, rows->column_capacity, (size_t)(frame->npieces + 1) * frame->ncolumns + 1);
    rows->pieces[frame->npieces++] = (ga_piece){frame->ntiles, count};
    frame->ntiles += GA_DIV_UP(count, GA_TILE_ROWS);
    rows->pieces[frame->npieces] = (ga_piece){frame->ntiles, 0};
    rows->count += count;
    return memset(ga_rows_piece(rows, frame->npieces - 1), 0, frame->ncolumns * sizeof(ga_column));
}

void ga_rows_upload(ga_rows *rows) {
    ga_frame *frame = &rows->frame;
    frame->pieces = ga_scratch_upload(&rows->scratch, rows->pieces, (frame->npieces + 1) * sizeof(ga_piece));
    frame->columns = ga_scratch_upload(&rows->scratch, rows->columns,
                                       (size_t)frame->npieces * frame->ncolumns * sizeof(ga_column));
}

void ga_rows_measure(ga_rows *rows, const uint8_t *kinds) {
    size_t count = (size_t)rows->frame.npieces * rows->frame.ncolumns;
    GA_RESERVE(rows->stats, rows->stats_capacity, count + 1);
    if (count == 0)
        return;
    ga_measure_args args = {.frame = rows->frame,
                            .stats = ga_scratch_zeroed(&rows->scratch, count * sizeof(ga_stats))};
    memcpy(args.kinds, kinds, rows->frame.ncolumns);
    for (int c = 0; c < (int)rows->frame.ncolumns; c++)
        if (kinds[c] != GA_UNMEASURED)
            ga_will_read(&args.frame, c);
    ga_rows_launch(rows, GA_KERNEL_measure, &args);
    ga_download(rows->scratch.device, rows->stats, args.stats, count * sizeof(ga_stats));
}

ga_column ga_scratch_column(ga_scratch *scratch, uint64_t rows, bool high, bool tags) {
    size_t plane = rows * sizeof(int64_t);
    char *data = ga_scratch_take(scratch, plane + high * plane + tags * rows);
    return (ga_column){.data = data,
                       .high = high ? (int64_t *)(data + plane) : NULL,
                       .tags = tags ? (uint8_t *)data + plane + high * plane : NULL,
                       .width = sizeof(int64_t)};
}

void ga_rows_set_column(ga_rows *rows, uint32_t column, ga_column whole) {
    for (uint32_t p = 0; p < rows->frame.npieces; p++)
        ga_rows_piece(rows, p)[column] =
            ga_column_from(whole, (uint64_t)rows->pieces[p].first_tile * GA_TILE_ROWS);
}

ga_packing ga_choose_packing(const ga_stats *stats) {
    const bool any = ga_stats_has_values(stats);
    const int bits = any ? ga_bit_length((uint64_t)ga_stats_max(stats) - (uint64_t)ga_stats_min(stats)) : 0;
    const int width = bits > 32 ? 8 : bits > 16 ? 4 : bits > 8 ? 2 : bits > 0;
    const uint64_t odd = stats->seen & (GA_SEEN_NULL | GA_SEEN_TOO_WIDE | GA_SEEN_ERROR);
    ga_packing packing = {.column.width = (uint8_t)width,
                          .high = stats->seen & GA_SEEN_HIGH,
                          .tags = __builtin_popcountll(stats->tags) + __builtin_popcountll(odd) > 1};
    packing.column.tag =
        (uint8_t)(odd ? GA_TAG_NULL + ga_trailing_zeros(odd) : ga_bit_length(stats->tags | 1) - 1);
    if (width < 8 && any)
        packing.column.base = (int64_t)((uint64_t)ga_stats_min(stats) + (width ? GA_BIT(8 * width - 1) : 0));
    packing.row_bytes = (size_t)width + sizeof(int64_t) * packing.high + packing.tags;
    return packing;
}

ga_column ga_packed_column(ga_packing packing, char *memory, size_t rows) {
    const size_t high_bytes = packing.high ? rows * sizeof(int64_t) : 0;
    if (!memory)
        return packing.column;
    packing.column.high = packing.high ? (int64_t *)memory : NULL;
    packing.column.data = memory + high_bytes;
    packing.column.tags = packing.tags ? (uint8_t *)memory + high_bytes + rows * packing.column.width : NULL;
    return packing.column;
}

ga_column ga_scratch_packed(ga_scratch *scratch, const ga_stats *stats, size_t rows) {
    const ga_packing packing = ga_choose_packing(stats);
    return ga_packed_column(packing, ga_scratch_take(scratch, rows * packing.row_bytes), rows);
}

uint8_t *ga_rows_mask(ga_rows *rows) {
    return rows->frame.live ? rows->frame.live : ga_scratch_take(&rows->scratch, ga_rows_padded(rows));
}

void ga_program_will_read(ga_frame *frame, const ga_plan *plan, ga_program program) {
    for (int s = program.first; s < program.first + program.count; s++)
        if (plan->steps[s].op == GA_OP_LOAD)
            ga_will_read(frame, plan->steps[s].index);
}

void ga_rows_evaluate(ga_rows *rows, const ga_programs *programs, ga_program program) {
    const ga_frame *frame = &rows->frame;
    const ga_step *steps = programs->plan->steps + program.first;
    bool filters = false;
    for (const ga_step *step = steps; step < steps + program.count; step++) {
        filters |= step->op == GA_OP_FILTER;
        if (step->op == GA_OP_STORE)
            ga_rows_set_column(
                rows, step->index,
                ga_scratch_column(&rows->scratch, ga_rows_padded(rows), ga_kind_is_wide(step->kind), true));
    }
    ga_rows_upload(rows);
    if (program.count == 0)
        return;

    uint64_t seen;
    ga_evaluate_args args = {.frame = *frame,
                             .steps = programs->steps + program.first,
                             .constants = programs->constants,
                             .values = programs->values,
                             .live = filters ? ga_rows_mask(rows) : NULL,
                             .seen = ga_scratch_zeroed(&rows->scratch, sizeof seen),
                             .nsteps = program.count};
    ga_program_will_read(&args.frame, programs->plan, program);
    ga_rows_launch(rows, GA_KERNEL_evaluate, &args);
    ga_download(rows->scratch.device, &seen, args.seen, sizeof seen);
    ga_check_seen(seen);
    if (filters)
        rows->frame.live = args.live;
}
