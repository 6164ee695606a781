/*
 * A segment: some of an index's rows, and a posting list for each of their tokens. Its image is the same on
 * disk and on a device, and never changes:
 *
 *   ga_segment_header
 *   ga_directory_entry for each token, in ascending order, and one more for the end of the last list
 *   each row's length, and then each row's position less the first, as fields of fixed width
 *   where each shelf ends, if the lists hold slots
 *   the lists
 *
 * Rows are numbered in order of length, so that a search can pass over those too short or too long to matter.
 */
#ifndef GA_SEARCH_SEGMENT_H
#define GA_SEARCH_SEGMENT_H

#include "core/search/key.h"
#include "core/search/list.h"
#include "core/slabs.h"

/* These keep every offset, in bytes or in bits, within 32 bits. */
#define GA_MAX_SEGMENT_ROWS (UINT32_C(1) << 22)
#define GA_MAX_IMAGE_BYTES (UINT32_C(1) << 29)

/* What the lists hold. */
typedef enum {
    GA_LAYOUT_ROWS,
    GA_LAYOUT_SLOTS, /* a slot is a row and a place in its sequence of tokens */
    GA_LAYOUTS
} ga_list_layout;

/* The rows on shelf n have 2^n slots each, the fewest that will do. Slots are numbered in order of row. */
#define GA_SHELVES 20

typedef struct {
    uint32_t first_row, end_row, first_slot;
    uint32_t bits; /* its number */
} ga_shelf;

typedef struct {
    uint64_t first_position;
    uint32_t rows, tokens;
    uint32_t length_bits;
    uint16_t position_bits, layout;
} ga_segment_header;

typedef struct {
    uint64_t token;
    uint32_t offset; /* among the lists */
    uint32_t shape;  /* the count above the codec */
} ga_directory_entry;

/* The image must be followed by GA_PACKET_REACH readable bytes. */
typedef struct {
    ga_segment_header header;
    const ga_directory_entry *directory;
    const uint8_t *lengths, *positions, *lists;
    const uint8_t *dead; /* a bit for each row, or NULL */
    ga_slab_view hashed; /* if it has one: from a token's key to its place in the directory */
} ga_segment;

GA_INLINE uint64_t ga_fields_bytes(uint64_t rows, uint32_t width) {
    return GA_DIV_UP(rows * width, 64) * 8;
}

GA_INLINE uint32_t ga_shelves_bytes(const ga_segment_header *header) {
    return header->layout == GA_LAYOUT_SLOTS ? GA_SHELVES * sizeof(uint32_t) : 0;
}

GA_INLINE uint64_t ga_segment_positions_offset(const ga_segment_header *header) {
    return sizeof *header + (header->tokens + UINT64_C(1)) * sizeof(ga_directory_entry) +
           ga_fields_bytes(header->rows, header->length_bits);
}

/* Everything before the lists. */
GA_INLINE uint64_t ga_segment_front_bytes(const ga_segment_header *header) {
    return ga_segment_positions_offset(header) + ga_fields_bytes(header->rows, header->position_bits) +
           ga_shelves_bytes(header);
}

GA_INLINE ga_segment ga_segment_at(const ga_segment_header *header, const uint8_t *image,
                                   const uint8_t *dead) {
    const ga_directory_entry *directory = (const ga_directory_entry *)(image + sizeof *header);
    const uint8_t *lengths = (const uint8_t *)(directory + header->tokens + 1);
    const ga_segment segment = {*header,
                                directory,
                                lengths,
                                lengths + ga_fields_bytes(header->rows, header->length_bits),
                                image + ga_segment_front_bytes(header),
                                dead,
                                {NULL, 0}};
    return segment;
}

GA_INLINE uint32_t ga_row_length(const ga_segment *segment, uint32_t row) {
    return ga_read_bits(segment->lengths, row * segment->header.length_bits, segment->header.length_bits);
}

GA_INLINE uint64_t ga_row_position(const ga_segment *segment, uint32_t row) {
    const uint32_t width = segment->header.position_bits;
    uint64_t offset = ga_read_bits(segment->positions, row * width, GA_MIN(width, 32));
    if (width > 32)
        offset |= (uint64_t)ga_read_bits(segment->positions, row * width + 32, width - 32) << 32;
    return ga_key_position(segment->header.first_position + offset);
}

GA_INLINE bool ga_row_is_dead(const ga_segment *segment, uint32_t row) {
    return segment->dead && segment->dead[row / 8] >> row % 8 & 1;
}

GA_INLINE uint32_t ga_shelf_for(uint32_t tokens) {
    return (uint32_t)ga_bit_length(GA_MAX(tokens, 1) - 1);
}

GA_INLINE const uint32_t *ga_shelf_ends(const ga_segment *segment) {
    return (const uint32_t *)segment->lists - GA_SHELVES;
}

GA_INLINE uint32_t ga_first_slot(const ga_shelf *shelf, uint32_t row) {
    return shelf->first_slot + ((row - shelf->first_row) << shelf->bits);
}

GA_INLINE ga_shelf ga_first_shelf(const ga_segment *segment) {
    const ga_shelf first = {0, ga_shelf_ends(segment)[0], 0, 0};
    return first;
}

/* After the last, it gives one whose number is GA_SHELVES. */
GA_INLINE ga_shelf ga_next_shelf(const ga_segment *segment, ga_shelf shelf) {
    const uint32_t end = ga_shelf_ends(segment)[GA_MIN(shelf.bits + 1, GA_SHELVES - 1)];
    const ga_shelf next = {shelf.end_row, GA_MAX(end, shelf.end_row), ga_first_slot(&shelf, shelf.end_row),
                           shelf.bits + 1};
    return next;
}

/* NULL if no row has the token. */
GA_INLINE const ga_directory_entry *ga_segment_find(const ga_segment *segment, uint64_t token) {
    const ga_directory_entry *entry = segment->directory;
    for (uint32_t count = segment->header.tokens; count > 1; count -= count / 2)
        entry += entry[count / 2].token <= token ? count / 2 : 0;
    return segment->header.tokens && entry->token == token ? entry : NULL;
}

GA_INLINE ga_list ga_segment_list(const ga_segment *segment, const ga_directory_entry *entry) {
    const uint32_t count = entry->shape >> GA_CODEC_BITS, start = ga_packets_offset(entry->offset, count);
    const ga_list list = {segment->lists + start, entry[1].offset - start, count,
                          entry->shape & ((1u << GA_CODEC_BITS) - 1)};
    return list;
}

/* Whatever else an image holds, a search stays inside it once the header and the lists it reads pass these.
 */

GA_INLINE bool ga_header_is_sound(const ga_segment_header *header, uint64_t image_bytes) {
    return header->rows > 0 && header->rows <= GA_MAX_SEGMENT_ROWS && header->layout < GA_LAYOUTS &&
           header->length_bits <= (uint32_t)ga_bit_length(GA_MAX_TOKENS + 1) &&
           header->position_bits <= GA_POSITION_BITS && header->first_position <= GA_LAST_POSITION &&
           image_bytes <= GA_MAX_IMAGE_BYTES && ga_segment_front_bytes(header) <= image_bytes;
}

GA_INLINE bool ga_entry_is_sound(const ga_segment_header *header, const ga_directory_entry *entry,
                                 uint64_t image_bytes) {
    const uint32_t count = entry->shape >> GA_CODEC_BITS;
    return count > 0 && (count <= header->rows || header->layout != GA_LAYOUT_ROWS) &&
           entry->offset <= entry[1].offset &&
           entry[1].offset <= image_bytes - ga_segment_front_bytes(header) &&
           ga_packets_offset(entry->offset, count) <= entry[1].offset;
}

/* Those of a sound entry's that lie in these bytes: the lists' from `from`, a multiple of 4, up to `end`. */
GA_INLINE bool ga_skips_are_sound(const ga_directory_entry *entry, const uint8_t *bytes, uint32_t from,
                                  uint32_t end) {
    const uint32_t count = entry->shape >> GA_CODEC_BITS, packets = ga_packets_offset(entry->offset, count);
    const uint32_t step = sizeof(ga_skip), first = packets - ga_skip_count(count) * step + sizeof(uint32_t);
    for (uint32_t at = first + GA_ROUND_UP(from - GA_MIN(from, first), step); at < GA_MIN(packets, end);
         at += step)
        if (*(const uint32_t *)(bytes + (at - from)) > entry[1].offset - packets)
            return false;
    return true;
}

GA_INLINE bool ga_list_is_sound(const ga_segment *segment, const ga_directory_entry *entry,
                                uint64_t image_bytes) {
    return ga_entry_is_sound(&segment->header, entry, image_bytes) &&
           ga_skips_are_sound(entry, segment->lists, 0, UINT32_MAX);
}

#endif
