/*
 * A compressed posting list: ascending row numbers, in packets of 128 that can each be decoded alone.
 *
 * A codec is a chain of steps: optionally the delta step, and then one packer for the full packets and one
 * for a last, shorter one. A list of several packets starts, at a multiple of 4 bytes, with a ga_skip for
 * each but the last.
 */
#ifndef GA_SEARCH_LIST_H
#define GA_SEARCH_LIST_H

#include "core/base.h"

#define GA_PACKET_ROWS 128

/* No decoder reads further than this from the start of a packet, whatever the packet holds. */
#define GA_PACKET_REACH 1024

typedef enum {
    GA_PACK_COPY,  /* 32 bits a value */
    GA_PACK_BITS,  /* the widest fixed width that the packet's size allows */
    GA_PACK_VARINT /* two bits for each value's length, and then 1 to 4 bytes of each */
} ga_packer;

/* With the delta step, a value is the number of rows skipped since the one before. */
#define GA_CODEC(delta, body, tail) ((delta) << 4 | GA_PACK_##tail << 2 | GA_PACK_##body)
#define GA_CODEC_BITS 5

/* Each codec's name and steps. */
#define GA_CODECS(X)                                                                                         \
    X(copy, 0, COPY, COPY)                                                                                   \
    X(bitpack, 0, BITS, BITS)                                                                                \
    X(varint, 0, VARINT, VARINT)                                                                             \
    X(bitpack_copy, 0, BITS, COPY)                                                                           \
    X(bitpack_varint, 0, BITS, VARINT)                                                                       \
    X(delta, 1, COPY, COPY)                                                                                  \
    X(delta_bitpack, 1, BITS, BITS)                                                                          \
    X(delta_varint, 1, VARINT, VARINT)                                                                       \
    X(delta_bitpack_copy, 1, BITS, COPY)                                                                     \
    X(delta_bitpack_varint, 1, BITS, VARINT)

GA_INLINE bool ga_codec_is_delta(uint32_t codec) {
    return codec >> 4 & 1;
}

GA_INLINE uint32_t ga_codec_packer(uint32_t codec, uint32_t count) {
    return (count == GA_PACKET_ROWS ? codec : codec >> 2) & 3;
}

/* Where the next packet starts: one past this one's last row, and in bytes after the skips. */
typedef struct {
    uint32_t row, offset;
} ga_skip;

typedef struct {
    const uint8_t *packets; /* the skips end here */
    uint32_t bytes;         /* of the packets */
    uint32_t count, codec;
} ga_list;

typedef struct {
    const uint8_t *data;
    uint32_t first_row; /* that it could hold */
    uint8_t count, packer, delta;
    uint8_t width; /* unless the packer is varint */
} ga_packet;

GA_INLINE uint32_t ga_skip_count(uint32_t count) {
    return (count - 1) / GA_PACKET_ROWS;
}

/* For a list of `count` rows that starts at `offset`. */
GA_INLINE uint32_t ga_packets_offset(uint32_t offset, uint32_t count) {
    const uint32_t skips = ga_skip_count(count);
    return skips ? GA_ROUND_UP(offset, 4) + skips * (uint32_t)sizeof(ga_skip) : offset;
}

GA_INLINE ga_skip ga_list_skip(const ga_list *list, uint32_t number) {
    return ((const ga_skip *)list->packets - ga_skip_count(list->count))[number];
}

/* For each of two rows, the first packet that can hold it or a later one. The searches wait for memory
 * together. */
GA_INLINE void ga_list_seek(const ga_list *list, uint32_t row_a, uint32_t row_b, uint32_t *packet_a,
                            uint32_t *packet_b) {
    uint32_t a = 0, b = 0;
    for (uint32_t count = ga_skip_count(list->count) + 1; count > 1; count -= count / 2) {
        a += ga_list_skip(list, a + count / 2 - 1).row <= row_a ? count / 2 : 0;
        b += ga_list_skip(list, b + count / 2 - 1).row <= row_b ? count / 2 : 0;
    }
    *packet_a = a;
    *packet_b = b;
}

GA_INLINE uint32_t ga_packed_width(uint32_t bytes, uint32_t count) {
    const uint32_t width = count == GA_PACKET_ROWS ? bytes / (GA_PACKET_ROWS / 8) : bytes * 8 / count;
    return GA_MIN(width, 32);
}

GA_INLINE ga_packet ga_list_packet(const ga_list *list, uint32_t number) {
    ga_skip start = {0, 0};
    if (number > 0)
        start = ga_list_skip(list, number - 1);
    const uint32_t end =
        number < ga_skip_count(list->count) ? ga_list_skip(list, number).offset : list->bytes;
    const uint32_t count = GA_MIN(list->count - number * GA_PACKET_ROWS, GA_PACKET_ROWS);
    const ga_packet packet = {list->packets + start.offset,
                              start.row,
                              (uint8_t)count,
                              (uint8_t)ga_codec_packer(list->codec, count),
                              ga_codec_is_delta(list->codec),
                              (uint8_t)ga_packed_width(end - start.offset, count)};
    return packet;
}

#define GA_WINDOW_BITS 57

/* At least GA_WINDOW_BITS, from any place. It may touch the 12 bytes from there on. */
GA_INLINE uint64_t ga_read_window(const uint8_t *data, uint32_t bit) {
#ifdef __CUDACC__
    bit += (uint32_t)(uintptr_t)data % 4 * 8;
    const uint32_t *words = (const uint32_t *)((uintptr_t)data / 4 * 4) + bit / 32, middle = __ldg(words + 1);
    return (uint64_t)__funnelshift_r(middle, __ldg(words + 2), bit) << 32 |
           __funnelshift_r(__ldg(words), middle, bit);
#else
    uint64_t window;
    memcpy(&window, data + bit / 8, sizeof window);
    return window >> bit % 8;
#endif
}

/* At most 32. */
GA_INLINE uint32_t ga_read_bits(const uint8_t *data, uint32_t bit, uint32_t width) {
    return (uint32_t)ga_read_window(data, bit) & (uint32_t)(GA_BIT(width) - 1);
}

#endif
