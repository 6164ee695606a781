/* Kernels that choose which result rows to return, and write them out. */
#ifndef GA_KERNELS_OUTPUT_H
#define GA_KERNELS_OUTPUT_H

#include "core/kernels/tile.h"

/* Text has no zero byte, so one that has ended sorts first. */
GA_INLINE int64_t ga_text_order(const uint64_t *text, uint32_t from) {
    const uint32_t bytes = ga_text_bytes(text[0]), first = (text[0] & 1 ? 1 : 4) + from;
    uint64_t order = 0;
    for (uint32_t at = first; at < first + 8; at++)
        order = order << 8 | (at < bytes ? ((const uint8_t *)text)[at] : 0);
    return (int64_t)(order ^ GA_SIGN);
}

/* Gives the lane's i-th candidate and its rank, if it has one. */
GA_INLINE bool ga_rank_row(const ga_rank_args *args, const ga_tile *tile, int i, uint32_t *row,
                           uint64_t *rank) {
    if (i >= tile->count)
        return false;
    *row = args->rows ? args->rows[tile->row + GA_AT(i)] : (uint32_t)(tile->row + GA_AT(i));
    if (!args->rows && args->live && !args->live[*row])
        return false;
    int64_t order = 0;
    if (args->by != GA_RANK_NOTHING) {
        ga_value value = ga_column_value(&args->column, *row);
        if (args->by == GA_RANK_NULLS || value.tag == GA_TAG_NULL)
            order = value.tag == GA_TAG_NULL;
        else if (args->by == GA_RANK_TEXT)
            order = ga_text_order(args->entries + args->offsets[value.low], args->text_from);
        else if (args->by == GA_RANK_APPROXIMATE)
            order = ga_float_order(ga_float_canonical(ga_as_bits(ga_numeric_to_double(value))));
        else if (args->kind == GA_FLOAT)
            order = ga_float_order(ga_float_canonical(value.low));
        else
            order = args->kind == GA_UUID ? value.high : value.low;
    }
    *rank = (uint64_t)(args->reversed ? ~order : order) ^ GA_SIGN;
    return true;
}

GA_INLINE void ga_kernel_rank_bounds(const ga_rank_args *args, ga_worker *worker) {
    uint64_t below = 0, above = 0, rank;
    uint32_t row;
    ga_tile tile;
    while (ga_next_span(worker, args->count, &tile)) {
        GA_EACH_ROW (i, tile.count) {
            if (ga_rank_row(args, &tile, i, &row, &rank)) {
                below = GA_MAX(below, ~rank);
                above = GA_MAX(above, rank);
            }
        }
    }
    ga_publish_max(worker, &args->state->below, below);
    ga_publish_max(worker, &args->state->above, above);
}

GA_INLINE void ga_kernel_rank_histogram(const ga_rank_args *args, ga_worker *worker) {
    for (uint32_t bin = worker->thread; bin < GA_RANK_BINS; bin += GA_BLOCK_THREADS)
        worker->local[bin] = 0;
    ga_block_sync();
    uint64_t rank;
    uint32_t row;
    ga_tile tile;
    while (ga_next_span(worker, args->count, &tile)) {
        GA_EACH_ROW (i, tile.count)
            if (ga_rank_row(args, &tile, i, &row, &rank))
                ga_local_count(worker->local, (uint32_t)((rank - args->first) >> args->shift));
    }
    ga_block_sync();
    for (uint32_t bin = worker->thread; bin < GA_RANK_BINS; bin += GA_BLOCK_THREADS) {
        uint64_t count = ga_local_sum(worker->local, GA_RANK_BINS, bin);
        if (count)
            ga_atomic_add(&args->state->bins[bin], count);
    }
}

GA_INLINE void ga_kernel_rank_split(const ga_rank_args *args, ga_worker *worker) {
    ga_tile tile;
    while (ga_next_span(worker, args->count, &tile)) {
        uint32_t rows[GA_LANE_ROWS], nkept = 0, ntied = 0;
        bool kept[GA_LANE_ROWS], tied[GA_LANE_ROWS];
        GA_EACH_ROW (i, GA_LANE_ROWS) {
            uint64_t rank = 0;
            rows[i] = 0;
            bool wanted = ga_rank_row(args, &tile, i, &rows[i], &rank) && rank <= args->keep_to;
            tied[i] = wanted && rank >= args->first && rank <= args->last;
            kept[i] = wanted && !tied[i];
            nkept += kept[i];
            ntied += tied[i];
        }
        if (!ga_lanes_any(nkept + ntied))
            continue;
        uint64_t next_kept = ga_reserve(worker, &args->state->nkept, nkept);
        uint64_t next_tied = ga_reserve(worker, &args->state->ntied, ntied);
        GA_EACH_ROW (i, GA_LANE_ROWS) {
            uint64_t kept_at = ga_lanes_place(worker, &next_kept, kept[i]);
            uint64_t tied_at = ga_lanes_place(worker, &next_tied, tied[i]);
            if (kept[i])
                args->kept[kept_at] = rows[i];
            if (tied[i])
                args->tied[tied_at] = rows[i];
        }
    }
}

/* Copies the tile's texts out of the dictionary, and leaves each one's offset in its row. */
GA_INLINE void ga_emit_text(const ga_emit_args *args, const ga_worker *worker, const ga_emit_column *column,
                            const ga_tile *tile, const uint32_t *rows) {
    const uint64_t *texts[GA_LANE_ROWS];
    uint32_t total = 0;
    GA_EACH_ROW (i, tile->count) {
        ga_value code = ga_column_value(&column->from, rows[i]);
        texts[i] = code.tag == 0 ? column->entries + column->offsets[code.low] : NULL;
        ga_prefetch(texts[i]);
    }
    GA_EACH_ROW (i, tile->count)
        total += texts[i] ? ga_text_words(texts[i][0]) : 0;
    uint64_t next = ga_reserve(worker, args->text_used, total);

    /* In the order of the rows, in which the backend will read them. */
    GA_EACH_ROW (i, GA_LANE_ROWS) {
        uint32_t words = i < tile->count && texts[i] ? ga_text_words(texts[i][0]) : 0;
        uint64_t at = next + ga_lanes_sum_before(worker, words);
        next += ga_lanes_sum(words);
        if (i >= tile->count || next > args->text_words)
            continue;
        for (uint32_t w = 0; w < words; w++)
            args->text[at + w] = texts[i][w];
        ga_column_store(&column->to, tile->row + GA_AT(i), ga_make_value(at, texts[i] ? 0 : GA_TAG_NULL));
    }
}

GA_INLINE void ga_kernel_emit(const ga_emit_args *args, ga_worker *worker) {
    ga_tile tile;
    while (ga_next_span(worker, args->count, &tile)) {
        uint32_t rows[GA_LANE_ROWS];
        GA_EACH_ROW (i, tile.count) {
            uint32_t at = (uint32_t)(args->first + tile.row + GA_AT(i));
            rows[i] = args->rows ? args->rows[at] : at;
        }
        for (uint32_t c = 0; c < args->ncolumns; c++) {
            const ga_emit_column column = args->columns[c];
            if (column.entries && column.copied_to < 0) {
                ga_emit_text(args, worker, &column, &tile, rows);
                continue;
            }
            GA_EACH_ROW (i, tile.count) {
                ga_value value = ga_column_value(&column.from, rows[i]);
                if (column.entries && value.tag == 0)
                    value.low = column.copied_to + (int64_t)column.offsets[value.low];
                ga_column_store(&column.to, tile.row + GA_AT(i), value);
            }
        }
    }
}

#endif
