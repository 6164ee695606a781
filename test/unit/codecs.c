/* Posting lists, through every codec and back. */
#include <stdlib.h>

#include "core/cpu_lanes.h"

#include "core/search/decode.h"
#include "corpus.h"
#include "fence.h"
#include "unit.h"

#define MOST_ROWS (8 * GA_PACKET_ROWS + 1)

typedef struct {
    uint32_t rows[MOST_ROWS], count;
} postings;

/* The gaps have up to so many bits. In half of the lists, they are all at the edge of a width. */
static void draw_postings(postings *list, uint32_t count, uint32_t bits) {
    const bool edges = draw_below(2);
    uint64_t next = 0;
    *list = (postings){.count = count};
    for (uint32_t i = 0; i < count; i++) {
        const uint64_t bound = GA_BIT(draw_below(4) ? draw_below(bits + 1) : bits);
        next += edges ? bound - draw_below(2) : draw_below(bound);
        list->rows[i] = (uint32_t)GA_MIN(next, UINT32_MAX - (count - i));
        next = list->rows[i] + UINT64_C(1);
    }
}

static bool decodes_to(const ga_list *list, const postings *expected) {
    uint32_t rows[GA_PACKET_ROWS], done = 0;
    for (uint32_t p = 0; p <= ga_skip_count(list->count); p++) {
        const ga_packet packet = ga_list_packet(list, p);
        const uint32_t count = ga_decode_packet(NULL, &packet, rows);
        EXPECT(count == GA_MIN(expected->count - done, GA_PACKET_ROWS));
        EXPECT(memcmp(rows, expected->rows + done, count * sizeof *rows) == 0);
        uint32_t a, b;
        ga_list_seek(list, rows[0], rows[count - 1], &a, &b);
        EXPECT(a == p && b == p);
        ga_list_seek(list, 0, rows[count - 1] + 1, &a, &b);
        EXPECT(a == 0 && b == GA_MIN(p + 1, ga_skip_count(list->count)));
        done += count;
    }
    return done == expected->count;
}

/* The list is written twice, end to end, so each copy must leave the other alone. */
static bool survives(const postings *original, uint32_t codec) {
    static _Alignas(8) uint8_t bytes[2 * 5 * MOST_ROWS + GA_PACKET_REACH];
    uint32_t ends[3] = {draw_below(8)};
    memset(bytes, 0, sizeof bytes);
    for (int copy = 0; copy < 2; copy++) {
        ends[copy + 1] = ga_measure_list(&codec, original->rows, original->count, ends[copy]);
        EXPECT(ga_encode_list(codec, original->rows, original->count, bytes, ends[copy]) == ends[copy + 1]);
    }
    for (int copy = 0; copy < 2; copy++) {
        const uint32_t start = ga_packets_offset(ends[copy], original->count);
        EXPECT(
            decodes_to(&(ga_list){bytes + start, ends[copy + 1] - start, original->count, codec}, original));
    }
    for (uint32_t at = ends[2]; at < ends[2] + 16; at++)
        EXPECT(bytes[at] == 0);
    return true;
}

static bool survives_every_codec(const postings *list) {
    for (int c = 0; c < CODEC_CHOICES; c++)
        EXPECT(survives(list, codec_choices[c]));
    return true;
}

static bool lists_of_every_length_come_back(void) {
    postings list;
    for (uint32_t count = 1; count <= MOST_ROWS; count++) {
        draw_postings(&list, count, draw_below(25));
        EXPECT(survives_every_codec(&list));
    }
    return true;
}

static bool gaps_of_every_width_come_back(void) {
    static const uint32_t counts[] = {1, 2, 3, 4, 5, 7, 8, 9, 127, 128, 129, 255, 256, 257};
    postings list;
    for (uint32_t bits = 0; bits <= 32; bits++) {
        for (size_t c = 0; c < 4 * COUNT_OF(counts); c++) {
            draw_postings(&list, counts[c / 4], bits);
            EXPECT(survives_every_codec(&list));
        }
    }
    return true;
}

static bool the_automatic_choice_is_the_smallest(void) {
    postings list;
    for (int trial = 0; trial < 1000; trial++) {
        draw_postings(&list, 1 + draw_below(MOST_ROWS), draw_below(25));
        uint32_t chosen = GA_CODEC_AUTO;
        const uint32_t least = ga_measure_list(&chosen, list.rows, list.count, 0);
        for (int c = 0; c < CODEC_CHOICES - 1; c++)
            EXPECT(least <= ga_encode_list(codec_choices[c], list.rows, list.count, NULL, 0));
    }
    return true;
}

/* Indexes on disk hold these bytes, so a change to them needs a new format version. */
static bool the_format_is_fixed(void) {
    static const uint32_t rows[] = {1, 2, 260};
    static const struct {
        uint32_t codec, number, size;
        uint8_t bytes[20];
    } cases[] = {{GA_CODEC(0, COPY, COPY), 0, 12, {1, 0, 0, 0, 2, 0, 0, 0, 4, 1, 0, 0}},
                 {GA_CODEC(0, BITS, BITS), 5, 4, {0x01, 0x08, 0x40, 0x10}},
                 {GA_CODEC(1, BITS, BITS), 21, 4, {0x01, 0x00, 0x10, 0x10}},
                 {GA_CODEC(1, BITS, VARINT), 25, 5, {0x10, 1, 0, 1, 1}}};
    for (size_t c = 0; c < COUNT_OF(cases); c++) {
        uint8_t bytes[20] = {0};
        EXPECT(cases[c].codec == cases[c].number);
        EXPECT(ga_encode_list(cases[c].codec, rows, 3, bytes, 0) == cases[c].size);
        EXPECT(memcmp(bytes, cases[c].bytes, sizeof bytes) == 0);
    }
    return true;
}

static bool any_packet_is_decoded_within_reach(void) {
    uint64_t *data = fenced_allocate(GA_PACKET_REACH, false);
    uint32_t rows[GA_PACKET_ROWS];
    bool all_decoded = true;
    for (int trial = 0; trial < 20000; trial++) {
        for (size_t w = 0; w < GA_PACKET_REACH / sizeof *data; w++)
            data[w] = trial % 2 ? draw() : UINT64_MAX;
        const ga_list list = {.packets = (uint8_t *)data,
                              .bytes = (uint32_t)draw_integer(32),
                              .count = draw_below(2) ? GA_PACKET_ROWS : 1 + draw_below(GA_PACKET_ROWS),
                              .codec = draw_below(1 << GA_CODEC_BITS)};
        const ga_packet packet = ga_list_packet(&list, 0);
        all_decoded &= ga_decode_packet(NULL, &packet, rows) == list.count;
        __asm__ volatile("" : : "r"(rows) : "memory"); /* or the loads would be optimised away */
    }
    fenced_free(data);
    return all_decoded;
}

void test_codecs(void) {
    RUN(lists_of_every_length_come_back);
    RUN(gaps_of_every_width_come_back);
    RUN(the_automatic_choice_is_the_smallest);
    RUN(the_format_is_fixed);
    RUN(any_packet_is_decoded_within_reach);
}
