/* Applies a codec's steps. Output must start as zeros, with 8 bytes to spare. Without any, they only measure.
 */
#ifndef GA_SEARCH_ENCODE_H
#define GA_SEARCH_ENCODE_H

#include "core/search/list.h"

/* Not a codec: asks for the one that makes each list smallest. */
#define GA_CODEC_AUTO (1 << GA_CODEC_BITS)

/* At most 57 bits. */
static inline void ga_write_bits(uint8_t *data, uint32_t bit, uint64_t value) {
    uint64_t window;
    memcpy(&window, data + bit / 8, sizeof window);
    window |= value << bit % 8;
    memcpy(data + bit / 8, &window, sizeof window);
}

static inline uint32_t ga_pack_fixed(const uint32_t *values, uint32_t count, uint32_t ones, uint8_t *out) {
    for (uint32_t i = 0; i < count; i++)
        ones |= values[i];
    const uint32_t bytes = GA_DIV_UP(count * (uint32_t)ga_bit_length(ones), 8);
    const uint32_t width = ga_packed_width(bytes, count);
    uint64_t pending = 0;
    for (uint32_t i = 0, bits = 0; out && i < count; i++) {
        pending |= (uint64_t)values[i] << bits;
        memcpy(out, &pending, sizeof pending);
        bits += width;
        out += bits / 8;
        pending >>= bits / 8 * 8;
        bits %= 8;
    }
    return bytes;
}

static inline uint32_t ga_varint_extra_bytes(uint32_t value) {
    return (uint32_t)(value > 0xFF) + (value > 0xFFFF) + (value > 0xFFFFFF);
}

static inline uint32_t ga_pack_varint(const uint32_t *values, uint32_t count, uint8_t *out) {
    uint32_t bytes = GA_DIV_UP(count, 4);
    for (uint32_t i = 0; i < count; i++) {
        if (out) {
            out[i / 4] |= (uint8_t)(ga_varint_extra_bytes(values[i]) << i % 4 * 2);
            memcpy(out + bytes, &values[i], sizeof *values);
        }
        bytes += ga_varint_extra_bytes(values[i]) + 1;
    }
    return bytes;
}

static inline uint32_t ga_encode_packet(uint32_t codec, const uint32_t *rows, uint32_t count,
                                        uint32_t first_row, uint8_t *out) {
    uint32_t gaps[GA_PACKET_ROWS];
    if (ga_codec_is_delta(codec)) {
        gaps[0] = rows[0] - first_row;
        for (uint32_t i = 1; i < count; i++)
            gaps[i] = rows[i] - rows[i - 1] - 1;
        rows = gaps;
    }
    const uint32_t packer = ga_codec_packer(codec, count);
    if (packer == GA_PACK_VARINT)
        return ga_pack_varint(rows, count, out);
    return ga_pack_fixed(rows, count, packer == GA_PACK_COPY ? UINT32_MAX : 0, out);
}

/* Puts a list of at least one row at `offset` in `lists`. Returns where it ends. */
static inline uint32_t ga_encode_list(uint32_t codec, const uint32_t *rows, uint32_t count, uint8_t *lists,
                                      uint32_t offset) {
    const uint32_t start = ga_packets_offset(offset, count), nskips = ga_skip_count(count);
    ga_skip next = {0, 0};
    for (uint32_t p = 0; p <= nskips; p++, rows += GA_PACKET_ROWS) {
        const uint32_t size = GA_MIN(count - p * GA_PACKET_ROWS, GA_PACKET_ROWS);
        next.offset +=
            ga_encode_packet(codec, rows, size, next.row, lists ? lists + start + next.offset : NULL);
        next.row = rows[size - 1] + 1;
        if (lists && p < nskips)
            memcpy(lists + start - (nskips - p) * sizeof next, &next, sizeof next);
    }
    return start + next.offset;
}

/* Replaces GA_CODEC_AUTO with a codec, and returns where the list would end. */
static inline uint32_t ga_measure_list(uint32_t *codec, const uint32_t *rows, uint32_t count,
                                       uint32_t offset) {
    /* The delta step never makes a value larger, and a copy is never smaller. The fastest comes first. */
    static const uint32_t candidates[] = {GA_CODEC(1, BITS, BITS), GA_CODEC(1, BITS, VARINT),
                                          GA_CODEC(1, VARINT, VARINT)};
    if (*codec != GA_CODEC_AUTO)
        return ga_encode_list(*codec, rows, count, NULL, offset);
    uint32_t least = UINT32_MAX;
    for (size_t c = 0; c < sizeof candidates / sizeof *candidates; c++) {
        const uint32_t end = ga_encode_list(candidates[c], rows, count, NULL, offset);
        *codec = end < least ? candidates[c] : *codec;
        least = GA_MIN(end, least);
    }
    return least;
}

#endif
