/*
 * Reads and writes numerics as PostgreSQL stores them. It exports no function that does so short of printing
 * them, but the format is on disk and so cannot change.
 *
 * A 16-bit header is followed by base-10000 digits, most significant first, with no zeros at either end. The
 * weight is the power of 10000 of the first digit. The header's top two bits say which form it has:
 *
 *   00, 01  positive or negative; 14 bits of display scale; the weight follows in 16 bits
 *   10      sign, 6 bits of display scale, 7 bits of weight
 *   11      NaN or an infinity
 */
#ifndef GA_NUMERIC_FORMAT_H
#define GA_NUMERIC_FORMAT_H

#include "extension/compat.h"

#include "core/numeric.h"

#define GA_NUMERIC_BASE 10000
#define GA_HEADER_SHORT 0x8000
#define GA_HEADER_SHORT_NEGATIVE 0x2000
#define GA_HEADER_LONG_NEGATIVE 0x4000
#define GA_HEADER_NAN 0xC000
#define GA_HEADER_POS_INF 0xD000
#define GA_HEADER_NEG_INF 0xF000

static inline uint16 ga_read_uint16(const char *at) {
    uint16 value;
    memcpy(&value, at, sizeof value);
    return value;
}

/* `data` follows the varlena header, and need not be aligned. */
static pg_attribute_always_inline ga_value ga_read_numeric(const char *data, size_t bytes) {
    int header = ga_read_uint16(data), scale, weight;
    bool negative;
    const char *digit = data + 2, *end = data + bytes;
    if (header >= GA_HEADER_NAN)
        return ga_make_value(0, header == GA_HEADER_POS_INF   ? GA_TAG_POS_INF
                                : header == GA_HEADER_NEG_INF ? GA_TAG_NEG_INF
                                                              : GA_TAG_NAN);
    if (header >= GA_HEADER_SHORT) {
        negative = header & GA_HEADER_SHORT_NEGATIVE;
        scale = header >> 7 & 0x3F;
        weight = (header & 0x3F) - (header & 0x40);
    } else {
        negative = header & GA_HEADER_LONG_NEGATIVE;
        scale = header & 0x3FFF;
        weight = (int16)ga_read_uint16(digit);
        digit += 2;
    }
    if (scale > GA_MAX_SCALE)
        return ga_make_value(0, GA_TAG_TOO_WIDE);

    /* Read as many digits as the display scale shows, less the decimal places that the last one has spare. */
    int count = weight + 1 + GA_DIV_UP(scale, 4), spare = -scale & 3;
    if (digit >= end || count <= 0)
        return ga_make_value(0, scale);
    ga_i128 digits = 0;
    uint64 narrow = 0;
    for (; count > 1 && narrow < UINT64CONST(100000000000000); count--, digit += 2)
        narrow = narrow * GA_NUMERIC_BASE + (digit < end ? ga_read_uint16(digit) : 0);
    for (digits = narrow; count > 1; count--, digit += 2) {
        if (digits >> (GA_NUMERIC_BITS - 13))
            return ga_make_value(0, GA_TAG_TOO_WIDE);
        digits = digits * GA_NUMERIC_BASE + (digit < end ? ga_read_uint16(digit) : 0);
    }
    uint32 last = digit < end ? ga_read_uint16(digit) : 0;
    int unit = spare == 0 ? 10000 : spare == 1 ? 1000 : spare == 2 ? 100 : 10;
    last = spare == 0 ? last : spare == 1 ? last / 10 : spare == 2 ? last / 100 : last / 1000;
    if (digits >> 64 && digits >= ((ga_i128)1 << GA_NUMERIC_BITS) / unit - 1)
        return ga_make_value(0, GA_TAG_TOO_WIDE);
    digits = digits * unit + last;
    return ga_make_value(negative ? -digits : digits, scale);
}

/* Every ga_value fits the short form. */
static inline Datum ga_make_numeric(ga_value value) {
    uint16 reversed[12];
    int count = 0, header, lowest = 0;
    if (value.tag > GA_MAX_SCALE) {
        header = value.tag == GA_TAG_POS_INF   ? GA_HEADER_POS_INF
                 : value.tag == GA_TAG_NEG_INF ? GA_HEADER_NEG_INF
                                               : GA_HEADER_NAN;
    } else {
        ga_u128 size = value.high < 0 ? -(ga_u128)ga_digits(value) : (ga_u128)ga_digits(value);
        uint32 unit = (uint32)ga_power_of_ten(4 - (-value.tag & 3));
        for (; size; unit = GA_NUMERIC_BASE) {
            ga_u128 rest = size >> 64 ? size / unit : (uint64)size / unit;
            reversed[count++] = (uint16)((uint32)(size - rest * unit) * (GA_NUMERIC_BASE / unit));
            size = rest;
        }
        while (lowest < count && reversed[lowest] == 0)
            lowest++;
        int weight = count ? count - 1 - GA_DIV_UP(value.tag, 4) : 0;
        header = GA_HEADER_SHORT | (value.high < 0 ? GA_HEADER_SHORT_NEGATIVE : 0) | value.tag << 7 |
                 (weight & 0x7F);
    }
    size_t bytes = VARHDRSZ + sizeof(uint16) * (size_t)(1 + count - lowest);
    struct varlena *numeric = palloc(bytes);
    uint16 *words = (uint16 *)VARDATA(numeric);
    SET_VARSIZE(numeric, bytes);
    *words++ = (uint16)header;
    while (count > lowest)
        *words++ = reversed[--count];
    return PointerGetDatum(numeric);
}

#endif
