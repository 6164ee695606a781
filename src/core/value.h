/*
 * How a device sees SQL values: up to 128 bits and a one-byte tag.
 *
 * A failed operation yields an error tag instead of stopping. The tag travels like NULL and counts only if it
 * reaches a filter or an aggregate, so a row or CASE arm that is not taken can raise nothing.
 */
#ifndef GA_VALUE_H
#define GA_VALUE_H

#include "core/base.h"

typedef enum {
    GA_INT,     /* bool, integers, dates, times and enum OIDs */
    GA_FLOAT,   /* the bits of a double; float4 is widened */
    GA_NUMERIC, /* digits as a 128-bit integer, the display scale in the tag */
    GA_TEXT,    /* a code in the column's dictionary */
    GA_UUID,    /* 128 bits, ordered as a signed integer. Intervals too, which are never compared. */
    GA_KINDS
} ga_kind;

enum {
    GA_MAX_SCALE = 60, /* tags up to here are ordinary values */
    GA_TAG_NEG_INF,    /* numeric only, in sort order */
    GA_TAG_POS_INF,
    GA_TAG_NAN,
    GA_TAG_NULL,
    GA_TAG_TOO_WIDE, /* PostgreSQL can represent this value and the device cannot */
    GA_TAG_ERROR     /* PostgreSQL would raise an error */
};

/* Numeric digits stay below 2^126, so that adding two of them cannot wrap. */
#define GA_NUMERIC_BITS 126

typedef struct {
    int64_t low, high; /* high is the sign extension of low, except for wide numerics and UUIDs */
    uint8_t tag;
} ga_value;

GA_INLINE ga_value ga_make_value(ga_i128 digits, int tag) {
    ga_value value = {(int64_t)digits, ga_high(digits), (uint8_t)tag};
    return value;
}

GA_INLINE ga_i128 ga_digits(ga_value value) {
    return ga_join(value.high, value.low);
}

GA_INLINE bool ga_kind_is_wide(int kind) {
    return kind == GA_NUMERIC || kind == GA_UUID;
}

/*
 * Text is a run of 64-bit words, zero-padded, that starts with its length in bytes, header included: one byte
 * holding length * 2 + 1 if that fits, else four holding length * 4. PostgreSQL reads it as a varlena.
 */
GA_INLINE uint32_t ga_text_bytes(uint64_t first_word) {
    return first_word & 1 ? (uint32_t)(first_word & 0xFF) >> 1 : (uint32_t)first_word >> 2;
}

GA_INLINE uint32_t ga_text_words(uint64_t first_word) {
    return GA_MAX((ga_text_bytes(first_word) + 7) / 8, 1u);
}

/* The classes of float that are counted apart from the sum. The first three are in numeric tag order. */
enum {
    GA_SPECIAL_NEG_INF,
    GA_SPECIAL_POS_INF,
    GA_SPECIAL_NAN,
    GA_SPECIAL_NEG_ZERO,
    GA_SPECIALS,
    GA_NOT_SPECIAL = -1
};

#define GA_FLOAT_INF INT64_C(0x7FF0000000000000)
#define GA_FLOAT_NAN INT64_C(0x7FF8000000000000)

GA_INLINE int ga_float_special(int64_t bits) {
    int64_t size = bits & INT64_MAX;
    if (size < GA_FLOAT_INF)
        return bits == INT64_MIN ? GA_SPECIAL_NEG_ZERO : GA_NOT_SPECIAL;
    return size > GA_FLOAT_INF ? GA_SPECIAL_NAN : bits < 0 ? GA_SPECIAL_NEG_INF : GA_SPECIAL_POS_INF;
}

/* Splits a finite, non-zero float's size into an odd integer times 2^*exponent. */
GA_INLINE uint64_t ga_float_split(int64_t bits, int *exponent) {
    int biased = (int)(bits >> 52 & 0x7FF);
    uint64_t mantissa = ((uint64_t)bits & (GA_BIT(52) - 1)) | (biased ? GA_BIT(52) : 0);
    int zeros = ga_trailing_zeros(mantissa);
    *exponent = GA_MAX(biased, 1) - 1075 + zeros;
    return mantissa >> zeros;
}

/* An integer that sorts as the float does, NaN last and -0 before 0. It is its own inverse. */
GA_INLINE int64_t ga_float_order(int64_t bits) {
    return bits ^ (bits >> 63 & INT64_MAX);
}

GA_INLINE int64_t ga_float_one_nan(int64_t bits) {
    return (bits & INT64_MAX) > GA_FLOAT_INF ? GA_FLOAT_NAN : bits;
}

/* The same bits for floats that PostgreSQL calls equal. */
GA_INLINE int64_t ga_float_canonical(int64_t bits) {
    return bits == INT64_MIN ? 0 : ga_float_one_nan(bits);
}

#endif
