/* Kernels that list rows by their positions in a frame, and copy the rows that are listed. */
#ifndef GA_KERNELS_GATHER_H
#define GA_KERNELS_GATHER_H

#include "core/kernels/tile.h"

GA_INLINE void ga_kernel_list_live(const ga_list_args *args, ga_worker *worker) {
    ga_tile tile = {0};
    while (ga_next_frame_tile(worker, &args->frame, &tile)) {
        uint8_t live[GA_LANE_ROWS] = {0};
        uint32_t count = 0;
        ga_load_live(&args->frame, &tile, live);
        GA_EACH_ROW (i, GA_LANE_ROWS)
            count += live[i];
        uint64_t next = ga_reserve(worker, args->count, count);
        if (GA_LANES == 1) {
            ga_subset rows;
            ga_choose_rows(&rows, live, count ? tile.count : 0);
            GA_EACH_CHOSEN_ROW (i, &rows)
                args->positions[next++] = (int32_t)(tile.position + GA_AT(i));
            continue;
        }

        /* In the order of the rows, so that what is gathered from them is read together. */
        GA_EACH_ROW (i, GA_LANE_ROWS) {
            const uint64_t at = ga_lanes_place(worker, &next, live[i]);
            if (live[i])
                args->positions[at] = (int32_t)(tile.position + GA_AT(i));
        }
    }
}

#define GA_GATHER_AS(type)                                                                                   \
    GA_EACH_ROW (i, count)                                                                                   \
    values[i] = (int64_t)((uint64_t)from->base + (uint64_t)((const type *)from->data)[rows[i]])

GA_INLINE void ga_gather_low(const ga_column *from, const uint32_t *rows, int count,
                             int64_t *__restrict__ values) {
    switch (from->width) {
    case 1:
        GA_GATHER_AS(int8_t);
        break;
    case 2:
        GA_GATHER_AS(int16_t);
        break;
    case 4:
        GA_GATHER_AS(int32_t);
        break;
    case 8:
        GA_GATHER_AS(int64_t);
        break;
    default:
        GA_EACH_ROW (i, count)
            values[i] = from->base;
    }
}

GA_INLINE void ga_kernel_gather(const ga_gather_args *args, ga_worker *worker) {
    const ga_frame *frame = &args->frame;
    ga_tile tile;
    while (ga_next_span(worker, args->count, &tile)) {
        uint32_t pieces[GA_LANE_ROWS], rows[GA_LANE_ROWS], piece = 0;
        bool one_piece = true;
        GA_EACH_ROW (i, tile.count) {
            const uint32_t position = (uint32_t)GA_MAX(args->positions[tile.row + GA_AT(i)], 0);
            const uint32_t number = position / GA_TILE_ROWS;
            piece = pieces[i] =
                ga_piece_of(frame, frame->pieces[piece].first_tile <= number ? piece : 0, number);
            rows[i] = position - frame->pieces[piece].first_tile * GA_TILE_ROWS;
            one_piece &= piece == pieces[0];
        }
        for (uint32_t c = 0; c < args->ncolumns; c++) {
            const ga_column to = args->columns[c].to, *from = frame->columns + args->columns[c].from;
            if (one_piece && !to.high && !to.tags) {
                const ga_column whole = from[(size_t)piece * frame->ncolumns];
                int64_t values[GA_LANE_ROWS];
                ga_gather_low(&whole, rows, tile.count, values);
                ga_store_low(&to, tile.row, tile.count, values);
                continue;
            }
            GA_EACH_ROW (i, tile.count) {
                ga_value value = ga_column_value(&from[(size_t)pieces[i] * frame->ncolumns], rows[i]);
                value.tag = args->positions[tile.row + GA_AT(i)] < 0 ? (uint8_t)GA_TAG_NULL : value.tag;
                ga_column_store(&to, tile.row + GA_AT(i), value);
            }
        }
    }
}

GA_INLINE void ga_kernel_copy_rows(const ga_gather_args *args, ga_worker *worker) {
    ga_tile tile = {0};
    while (ga_next_frame_tile(worker, &args->frame, &tile)) {
        for (uint32_t c = 0; c < args->ncolumns; c++) {
            const ga_column to = args->columns[c].to, from = tile.columns[args->columns[c].from];
            if (to.high || to.tags) {
                GA_EACH_ROW (i, tile.count)
                    ga_column_store(&to, tile.position + GA_AT(i),
                                    ga_column_value(&from, tile.row + GA_AT(i)));
            } else {
                int64_t values[GA_LANE_ROWS];
                ga_load_low(&from, tile.row, tile.count, 0, values);
                ga_store_low(&to, (uint32_t)tile.position, tile.count, values);
            }
        }
    }
}

/* A live row with no match is one of a left join, and makes one row. */
GA_INLINE void ga_kernel_count_matches(const ga_fan_args *args, ga_worker *worker) {
    ga_tile tile;
    while (ga_next_span(worker, args->npositions, &tile)) {
        GA_EACH_ROW (i, tile.count) {
            const size_t at = tile.row + GA_AT(i);
            const int32_t found = args->found[at];
            args->sums[at] = found < 0 ? args->live[at] : args->runs[found].end - args->runs[found].first;
        }
    }
}

GA_INLINE void ga_kernel_list_matches(const ga_fan_args *args, ga_worker *worker) {
    ga_tile tile;
    while (ga_next_span(worker, args->count, &tile)) {
        uint32_t position = 0;
        for (int i = 0; i < tile.count; i++) {
            const size_t at = tile.row + GA_AT(i);
            const uint64_t row = args->first + at;
            for (uint32_t last = args->npositions - 1; args->sums[position] <= row;) {
                position++;
                const uint32_t middle = position + (last - position) / 2;
                if (args->sums[middle] <= row)
                    position = middle;
                else
                    last = middle;
            }
            const int32_t found = args->found[position];
            args->positions[at] = (int32_t)position;
            args->matches[at] =
                found < 0 ? -1 : (int32_t)args->members[args->runs[found].end - (args->sums[position] - row)];
        }
    }
}

#endif
