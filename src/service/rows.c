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

void ga_rows_prepare(ga_rows *rows, const ga_plan *plan, ga_program program) {
    ga_rows_upload(rows);
    for (uint32_t s = 0; s < program.count && !rows->frame.live; s++)
        if (plan->steps[program.first + s].op == GA_OP_FILTER)
            rows->frame.live = ga_scratch_take(&rows->scratch, ga_rows_padded(rows));
}

void ga_rows_evaluate(ga_rows *rows, const ga_programs *programs, ga_program program, const uint8_t *kinds) {
    const ga_frame *frame = &rows->frame;
    for (uint32_t s = 0; s < program.stores; s++)
        ga_rows_set_column(
            rows, frame->ncolumns - program.stores + s,
            ga_scratch_column(&rows->scratch, ga_rows_padded(rows), ga_kind_is_wide(kinds[s]), true));
    ga_rows_prepare(rows, programs->plan, program);
    if (program.count == 0)
        return;

    uint64_t seen;
    ga_evaluate_args args = {.frame = *frame,
                             .steps = programs->steps + program.first,
                             .constants = programs->constants,
                             .values = programs->values,
                             .seen = ga_scratch_zeroed(&rows->scratch, sizeof seen),
                             .nsteps = program.count};
    ga_rows_launch(rows, GA_KERNEL_evaluate, &args);
    ga_download(rows->scratch.device, &seen, args.seen, sizeof seen);
    ga_check_seen(seen);
}
