/*
 * How kernels walk their rows. GA_LANES lanes share a tile, and each holds its rows in small arrays: a warp
 * with eight rows in each thread's registers, or one CPU thread with a vector of all of them.
 */
#ifndef GA_KERNELS_TILE_H
#define GA_KERNELS_TILE_H

#include "core/kernels.h"

#define GA_LANE_ROWS (GA_TILE_ROWS / GA_LANES)

/* How many tiles a block works on at once. */
#define GA_BLOCK_TILES (GA_BLOCK_THREADS / GA_LANES)

typedef struct {
    const ga_column *columns;
    uint32_t piece;
    uint32_t row;      /* this lane's first, within the piece */
    int count;         /* how many rows this lane has, GA_LANES apart */
    uint32_t position; /* this lane's first, within ga_frame.live */
} ga_tile;

GA_INLINE void ga_tile_cut(ga_tile *tile, const ga_worker *worker, uint32_t number, uint32_t rows) {
    tile->row = number * GA_TILE_ROWS + worker->lane;
    tile->count = tile->row < rows ? (int)GA_MIN(GA_DIV_UP(rows - tile->row, GA_LANES), GA_LANE_ROWS) : 0;
}

/*
 * Lets a warp treat the tile as full, which spares it a test for each row and much of its registers. What it
 * then loads past the end of a piece is arbitrary, but is there to be read. Returns the true count.
 */
GA_INLINE int ga_tile_fill(ga_tile *tile) {
    int count = tile->count;
    if (GA_READS_PAST_END)
        tile->count = GA_LANE_ROWS;
    return count;
}

/* The next tile of a plain array. */
GA_INLINE bool ga_next_span(ga_worker *worker, uint32_t rows, ga_tile *tile) {
    uint32_t number;
    if (!ga_next_tile(worker, GA_DIV_UP(rows, GA_TILE_ROWS), &number))
        return false;
    ga_tile_cut(tile, worker, number, rows);
    return true;
}

/* The piece that has this tile, which is not before `piece`. */
GA_INLINE uint32_t ga_piece_of(const ga_frame *frame, uint32_t piece, uint32_t number) {
    if (frame->pieces[piece + 1].first_tile <= number && frame->pieces[++piece + 1].first_tile <= number) {
        for (uint32_t end = frame->npieces; end - piece > 1;) {
            uint32_t middle = (piece + end) / 2;
            if (frame->pieces[middle].first_tile <= number)
                piece = middle;
            else
                end = middle;
        }
    }
    return piece;
}

/* tile->piece must start at 0, and tiles must come in rising order. */
GA_INLINE void ga_tile_locate(ga_tile *tile, const ga_worker *worker, const ga_frame *frame,
                              uint32_t number) {
    const uint32_t piece = ga_piece_of(frame, tile->piece, number);
    tile->piece = piece;
    tile->columns = frame->columns + (size_t)piece * frame->ncolumns;
    tile->position = number * GA_TILE_ROWS + worker->lane;
    ga_tile_cut(tile, worker, number - frame->pieces[piece].first_tile, frame->pieces[piece].rows);
}

/* The same, for lanes that will go on to the block's next tiles. */
GA_INLINE void ga_tile_enter(ga_tile *tile, const ga_worker *worker, const ga_frame *frame, uint32_t number) {
    ga_tile_locate(tile, worker, frame, number);
    ga_prefetch_tile(worker, tile->columns, frame->ahead, tile->row + GA_BLOCK_TILES * GA_TILE_ROWS,
                     frame->pieces[tile->piece].rows);
}

GA_INLINE bool ga_next_frame_tile(ga_worker *worker, const ga_frame *frame, ga_tile *tile) {
    uint32_t number;
    if (!ga_next_tile(worker, frame->ntiles, &number))
        return false;
    ga_tile_enter(tile, worker, frame, number);
    return true;
}

/* The place of a lane's i-th row, relative to its first. */
#define GA_AT(i) ((size_t)(i)*GA_LANES)

#define GA_LOAD_AS(type)                                                                                     \
    GA_EACH_ROW (i, count)                                                                                   \
    values[i] = (int64_t)(base + (uint64_t)((const type *)data + row)[GA_AT(i)])

/* Loads the low words of `count` rows, less `bias`. */
GA_INLINE void ga_load_low(const ga_column *column, uint32_t row, int count, uint64_t bias,
                           int64_t *__restrict__ values) {
    const void *data = ga_in_global_memory(column->data);
    uint64_t base = (uint64_t)column->base - bias;
    switch (column->width) {
    case 1:
        GA_LOAD_AS(int8_t);
        break;
    case 2:
        GA_LOAD_AS(int16_t);
        break;
    case 4:
        GA_LOAD_AS(int32_t);
        break;
    case 8:
        GA_LOAD_AS(int64_t);
        break;
    default:
        GA_EACH_ROW (i, count)
            values[i] = (int64_t)base;
    }
}

GA_INLINE void ga_load_tags(const ga_column *column, uint32_t row, int count, uint8_t *__restrict__ tags) {
    const uint8_t *stored = column->tags, tag = column->tag;
    if (stored) {
        GA_EACH_ROW (i, count)
            tags[i] = (stored + row)[GA_AT(i)];
    } else {
        GA_EACH_ROW (i, count)
            tags[i] = tag;
    }
}

#define GA_STORE_AS(type)                                                                                    \
    GA_EACH_ROW (i, count)                                                                                   \
    ((type *)data + row)[GA_AT(i)] = (type)((uint64_t)values[i] - base)

GA_INLINE void ga_store_low(const ga_column *column, uint32_t row, int count,
                            const int64_t *__restrict__ values) {
    void *data = ga_in_global_memory(column->data);
    uint64_t base = (uint64_t)column->base;
    switch (column->width) {
    case 1:
        GA_STORE_AS(int8_t);
        break;
    case 2:
        GA_STORE_AS(int16_t);
        break;
    case 4:
        GA_STORE_AS(int32_t);
        break;
    case 8:
        GA_STORE_AS(int64_t);
        break;
    default:
        break;
    }
}

GA_INLINE void ga_load_live(const ga_frame *frame, const ga_tile *tile, uint8_t *__restrict__ live) {
    const ga_column mask = {.tags = frame->live ? frame->live + tile->position : NULL, .tag = 1};
    ga_load_tags(&mask, 0, tile->count, live);
}

GA_INLINE void ga_store_live(uint8_t *mask, const ga_tile *tile, const uint8_t *__restrict__ live) {
    const uint64_t position = tile->position;
    if (mask) {
        GA_EACH_ROW (i, tile->count)
            mask[position + GA_AT(i)] = live[i];
    }
}

/* Whether a local word holds `owner`, which it is set to if it was zero. */
GA_INLINE bool ga_local_claim(uint64_t *word, uint64_t owner) {
    uint64_t found = ga_local_read(word);
    if (found == 0)
        found = ga_local_swap(word, 0, owner);
    return found == 0 || found == owner;
}

/* Raises *word to the greatest of the lanes' values. All lanes must call it. */
GA_INLINE void ga_publish_max(const ga_worker *worker, uint64_t *word, uint64_t value) {
    value = ga_lanes_max(value);
    if (worker->lane == 0)
        ga_atomic_max(word, value);
}

GA_INLINE void ga_publish_flags(const ga_worker *worker, uint64_t *word, uint64_t flags) {
    flags = ga_lanes_or(flags);
    if (worker->lane == 0 && (flags & ~ga_load_relaxed(word)))
        ga_atomic_or(word, flags);
}

/* Takes room for the sum of the lanes' counts, and gives every lane the start of it. */
GA_INLINE uint64_t ga_reserve(const ga_worker *worker, uint64_t *counter, uint32_t count) {
    uint32_t total = ga_lanes_sum(count);
    return ga_lanes_first(worker->lane == 0 && total ? ga_fetch_add(counter, total) : 0);
}

#endif
