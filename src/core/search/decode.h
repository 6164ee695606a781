/* Undoes a codec's steps. The lanes share a packet, and each gets a run of it. Include the lanes first. */
#ifndef GA_SEARCH_DECODE_H
#define GA_SEARCH_DECODE_H

#include "core/search/list.h"

#define GA_LANE_VALUES (GA_PACKET_ROWS / GA_LANES)

/* Values are unpacked this many at a time, so there may be a few arbitrary ones after a packet's last. */
#define GA_QUAD 4

#if GA_LANES == 1
#define GA_EACH_VALUE(i, count) _Pragma("GCC unroll 8") for (uint32_t i = 0; i < (count); i++)
#else
/* A lane goes through its whole run, which lets the compiler keep the values in registers. */
#define GA_EACH_VALUE(i, count) for (uint32_t i = 0; i < GA_LANE_VALUES; i++)
#endif

GA_INLINE void ga_unpack_fixed(const ga_packet *packet, uint32_t first, uint32_t count, uint32_t *values) {
    const uint32_t width = packet->width;
    const uint8_t *data = packet->data;
    if (width > GA_WINDOW_BITS / GA_QUAD) {
        GA_EACH_VALUE (i, count)
            values[i] = ga_read_bits(data, (first + i) * width, width);
        return;
    }
    for (uint32_t i = 0; i < count; i += GA_QUAD) {
        const uint64_t window = ga_read_window(data, (first + i) * width);
        for (uint32_t j = 0; j < GA_QUAD; j++)
            values[i + j] = (uint32_t)(window >> j * width) & ((1u << width) - 1);
    }
}

GA_INLINE void ga_unpack_varint(const ga_worker *worker, const ga_packet *packet, uint32_t first,
                                uint32_t count, uint32_t *values) {
    uint32_t bytes = 0;
    GA_EACH_VALUE (i, count)
        bytes += values[i] = ga_read_bits(packet->data, (first + i) * 2, 2) + 1;
    uint32_t at = GA_DIV_UP(packet->count, 4u) + ga_lanes_sum_before(worker, bytes);
    GA_EACH_VALUE (i, count) {
        const uint32_t length = values[i];
        values[i] = ga_read_bits(packet->data, at * 8, length * 8);
        at += length;
    }
}

GA_INLINE void ga_undo_delta(const ga_worker *worker, uint32_t first_row, uint32_t count, uint32_t *values) {
    uint32_t span = count;
    GA_EACH_VALUE (i, count)
        span += values[i];
    uint32_t row = first_row + ga_lanes_sum_before(worker, span) - 1;
    GA_EACH_VALUE (i, count)
        values[i] = row += values[i] + 1;
}

/*
 * Returns how many rows the packet has from this lane's first on. A warp's lanes all decode a full run, which
 * spares them a test for each value. A damaged packet can give any numbers.
 */
GA_INLINE uint32_t ga_decode_packet(const ga_worker *worker, const ga_packet *packet,
                                    uint32_t rows[GA_LANE_VALUES]) {
    const uint32_t first = GA_LANES == 1 ? 0 : worker->lane * GA_LANE_VALUES;
    const uint32_t count = GA_LANES == 1 ? packet->count : GA_LANE_VALUES;
    if (packet->packer == GA_PACK_VARINT)
        ga_unpack_varint(worker, packet, first, count, rows);
    else
        ga_unpack_fixed(packet, first, count, rows);
    if (packet->delta)
        ga_undo_delta(worker, packet->first_row, count, rows);
    return packet->count - GA_MIN(first, packet->count);
}

#endif
