/* Columns in device memory, and what is known about the values in them. */
#ifndef GA_COLUMN_H
#define GA_COLUMN_H

#include "core/numeric.h"

/* Row i holds base + data[i], where data has signed integers of `width` bytes, or none. */
typedef struct {
    void *data;
    int64_t *high; /* NULL if every value fits 64 bits */
    uint8_t *tags; /* NULL if every row has `tag` */
    int64_t base;
    uint8_t width, tag;
} ga_column;

/* Kernels take rows in tiles of this many, none of which spans two pieces. */
#define GA_TILE_ROWS 256

typedef struct {
    uint32_t first_tile, rows;
} ga_piece;

/* Rows that a kernel works on: pieces of any length, each with the same columns in its own encoding. */
typedef struct {
    const ga_piece *pieces;   /* one more than npieces, to end the last */
    const ga_column *columns; /* [piece][column] */
    uint8_t *live;            /* by tile * GA_TILE_ROWS + row; NULL if no row is filtered out */
    uint64_t ahead;           /* a bit for each of the first 64 columns that is worth fetching early */
    uint32_t npieces, ncolumns, ntiles;
} ga_frame;

static inline void ga_will_read(ga_frame *frame, int column) {
    frame->ahead |= column < 64 ? GA_BIT(column) : 0;
}

enum {
    GA_SEEN_NULL = 1,
    GA_SEEN_TOO_WIDE = 2,
    GA_SEEN_ERROR = 4,
    GA_SEEN_HIGH = 8,     /* a value needs more than 64 bits */
    GA_SEEN_SPECIAL = 16, /* see GA_SPECIALS */
};

#define GA_SCALE_TAGS (GA_BIT(GA_MAX_SCALE + 1) - 1)

/* Keeps exponents positive. */
#define GA_EXPONENT_BIAS (1 << 20)

/* All zero for no rows. The first four members merge by maximum and the last two by OR. */
typedef struct {
    uint64_t below, above; /* the least and greatest low word; see ga_stats_min */
    uint64_t top;          /* floats: all are below 2^top. Numerics: the same in 1024ths of a bit. */
    uint64_t bottom;       /* floats: all are multiples of 2^-bottom */
    uint64_t tags;         /* a bit for each tag below GA_TAG_NULL */
    uint64_t seen;
} ga_stats;

GA_INLINE int64_t ga_stats_min(const ga_stats *stats) {
    return (int64_t)(~stats->below ^ GA_SIGN);
}

GA_INLINE int64_t ga_stats_max(const ga_stats *stats) {
    return (int64_t)(stats->above ^ GA_SIGN);
}

GA_INLINE bool ga_stats_has_values(const ga_stats *stats) {
    return (stats->tags & GA_SCALE_TAGS) != 0;
}

/* Whether numerics are anything but 64-bit integers at one scale. */
GA_INLINE bool ga_stats_are_irregular(const ga_stats *stats) {
    return stats->seen & (GA_SEEN_HIGH | GA_SEEN_SPECIAL) || stats->tags & (stats->tags - 1);
}

GA_INLINE void ga_stats_merge(ga_stats *into, const ga_stats *from) {
    into->below = GA_MAX(into->below, from->below);
    into->above = GA_MAX(into->above, from->above);
    into->top = GA_MAX(into->top, from->top);
    into->bottom = GA_MAX(into->bottom, from->bottom);
    into->tags |= from->tags;
    into->seen |= from->seen;
}

/* For a tag of GA_TAG_NULL or above. */
GA_INLINE uint64_t ga_seen_flag(int tag) {
    return GA_BIT(tag - GA_TAG_NULL);
}

GA_INLINE void ga_stats_add(ga_stats *stats, int kind, ga_value value) {
    if (value.tag >= GA_TAG_NULL) {
        stats->seen |= ga_seen_flag(GA_MIN(value.tag, (uint8_t)GA_TAG_ERROR));
        return;
    }
    stats->tags |= GA_BIT(value.tag);
    if (value.tag > GA_MAX_SCALE) {
        stats->seen |= GA_SEEN_SPECIAL;
        return;
    }
    stats->below = GA_MAX(stats->below, ~((uint64_t)value.low ^ GA_SIGN));
    stats->above = GA_MAX(stats->above, (uint64_t)value.low ^ GA_SIGN);
    if (ga_kind_is_wide(kind) && !ga_is_narrow(value))
        stats->seen |= GA_SEEN_HIGH;
    if (kind == GA_NUMERIC && (value.low | value.high)) {
        int top = ga_magnitude_bits(ga_digits(value)) * 1024 - value.tag * GA_DIGIT_BITS;
        stats->top = GA_MAX(stats->top, (uint64_t)(GA_EXPONENT_BIAS + top));
    } else if (kind == GA_FLOAT && ga_float_special(value.low) != GA_NOT_SPECIAL) {
        stats->seen |= GA_SEEN_SPECIAL;
    } else if (kind == GA_FLOAT && value.low) {
        int exponent, bits = ga_bit_length(ga_float_split(value.low, &exponent));
        stats->top = GA_MAX(stats->top, (uint64_t)(GA_EXPONENT_BIAS + exponent + bits));
        stats->bottom = GA_MAX(stats->bottom, (uint64_t)(GA_EXPONENT_BIAS - exponent));
    }
}

GA_INLINE int64_t ga_column_low(const ga_column *column, uint64_t row) {
    int64_t stored = column->width == 8   ? ((const int64_t *)column->data)[row]
                     : column->width == 4 ? ((const int32_t *)column->data)[row]
                     : column->width == 2 ? ((const int16_t *)column->data)[row]
                     : column->width == 1 ? ((const int8_t *)column->data)[row]
                                          : 0;
    return (int64_t)((uint64_t)column->base + (uint64_t)stored);
}

GA_INLINE ga_value ga_column_value(const ga_column *column, uint64_t row) {
    int64_t low = ga_column_low(column, row);
    ga_value value = {low, column->high ? column->high[row] : low >> 63,
                      column->tags ? column->tags[row] : column->tag};
    return value;
}

/* Planes that the column lacks are not written. */
GA_INLINE void ga_column_store(const ga_column *column, uint64_t row, ga_value value) {
    int64_t stored = (int64_t)((uint64_t)value.low - (uint64_t)column->base);
    if (column->width == 8)
        ((int64_t *)column->data)[row] = stored;
    else if (column->width == 4)
        ((int32_t *)column->data)[row] = (int32_t)stored;
    else if (column->width == 2)
        ((int16_t *)column->data)[row] = (int16_t)stored;
    else if (column->width == 1)
        ((int8_t *)column->data)[row] = (int8_t)stored;
    if (column->high)
        column->high[row] = value.high;
    if (column->tags)
        column->tags[row] = value.tag;
}

/* The same column, less its first rows. */
GA_INLINE ga_column ga_column_from(ga_column column, uint64_t row) {
    if (column.data)
        column.data = (char *)column.data + row * column.width;
    if (column.high)
        column.high += row;
    if (column.tags)
        column.tags += row;
    return column;
}

#endif
