/* A damaged segment is refused, or else is searched without leaving its memory. */
#include <stdlib.h>

#include "backend.h"
#include "core/search/request.h"
#include "fence.h"
#include "unit.h"

typedef enum {
    ANSWERED,
    REFUSED,
    MISBEHAVED
} outcome;

static outcome search_damaged(const corpus *segment) {
    test_probe probe = {.tokens = draw_tokens(40), .to = GA_NO_KEY};
    if (draw_below(4) == 0)
        memset(&probe.tokens, 0xFF, sizeof probe.tokens);
    const ga_metric metric = segment->rows->sequence ? GA_METRIC_ALIGNED : draw_below(GA_METRICS);
    const test_search_request search = {segment, &probe, 1, 1, 10, .metric = metric};
    ga_message failure;
    const uint64_t *found = ask_service(&search, &failure);
    if (!found)
        return failure.number == GA_DATA_ERROR ? REFUSED : MISBEHAVED;
    for (uint32_t i = 1; i < search.k; i++)
        if (found[i] < found[i - 1])
            return MISBEHAVED;
    return ANSWERED;
}

static bool is_refused_with(const corpus *segment, const void *field, uint32_t value) {
    const uint32_t original = *(const uint32_t *)field;
    *(uint32_t *)field = value;
    const outcome result = search_damaged(segment);
    *(uint32_t *)field = original;
    return result == REFUSED;
}

static bool impossible_sizes_are_refused(void) {
    corpus rows = draw_corpus(2000, 10, 0, 2);
    corpus_encode(&rows, GA_CODEC_AUTO);
    const ga_segment_header *header = (const ga_segment_header *)rows.image;
    const ga_segment segment = ga_segment_at(header, rows.image, NULL);
    const ga_directory_entry *first = segment.directory, *end = first + header->tokens;
    const ga_list list = ga_segment_list(&segment, first);
    EXPECT(search_damaged(&rows) == ANSWERED && list.count > GA_PACKET_ROWS);
    EXPECT(is_refused_with(&rows, &header->rows, 0));
    EXPECT(is_refused_with(&rows, &header->rows, GA_MAX_SEGMENT_ROWS));
    EXPECT(is_refused_with(&rows, &header->rows, UINT32_MAX));
    EXPECT(is_refused_with(&rows, &header->tokens, UINT32_MAX));
    EXPECT(is_refused_with(&rows, &header->length_bits, 33));
    EXPECT(is_refused_with(&rows, &header->position_bits, GA_POSITION_BITS + 1));
    EXPECT(is_refused_with(&rows, &header->position_bits, header->position_bits | GA_LAYOUTS << 16));
    EXPECT(is_refused_with(&rows, &first->shape, 0));
    EXPECT(is_refused_with(&rows, &first->shape, (header->rows + 1) << GA_CODEC_BITS));
    EXPECT(is_refused_with(&rows, &first->offset, UINT32_MAX));
    EXPECT(is_refused_with(&rows, &first[1].offset, 4));
    EXPECT(is_refused_with(&rows, &end->offset, end->offset + 1));
    EXPECT(is_refused_with(&rows, &((const ga_skip *)list.packets)[-1].offset, list.bytes + 1));
    for (rows.image_bytes--; rows.image_bytes > 0; rows.image_bytes /= 2)
        EXPECT(search_damaged(&rows) == REFUSED);
    corpus_free(&rows);
    return true;
}

/* An image comes in pieces. This spoils the first skips after the start of each. */
static bool damage_is_found_in_any_piece(void) {
    corpus rows = draw_corpus(60000, 20, 0, 2);
    corpus_encode(&rows, GA_CODEC(0, COPY, COPY));
    const ga_segment segment = ga_segment_at((const ga_segment_header *)rows.image, rows.image, NULL);
    EXPECT(rows.image_bytes > 2 * GA_PIECE_BYTES && search_damaged(&rows) == ANSWERED);
    size_t pieces = 0;
    for (uint32_t t = 0; t < segment.header.tokens; t++) {
        const ga_list list = ga_segment_list(&segment, &segment.directory[t]);
        if (list.count <= GA_PACKET_ROWS || (size_t)(list.packets - rows.image) < pieces * GA_PIECE_BYTES)
            continue;
        EXPECT(is_refused_with(&rows, &((const ga_skip *)list.packets)[-1].offset, list.bytes + 1));
        pieces++;
    }
    EXPECT(pieces > 2);
    corpus_free(&rows);
    return true;
}

static bool a_skip_is_checked_with_the_piece_that_it_is_in(void) {
    const ga_directory_entry entries[] = {{0, 2, (3 * GA_PACKET_ROWS + 1) << GA_CODEC_BITS}, {0, 48, 0}};
    for (uint32_t bad = 2; bad <= 6; bad += 2) {
        uint32_t words[12] = {99, 99, 20, 99, 20, 99, 20, 99, 99, 99, 99, 99};
        words[bad]++;
        for (uint32_t cut = 0; cut <= sizeof words; cut += 4)
            EXPECT(ga_skips_are_sound(entries, (uint8_t *)words, 0, cut) == (cut <= bad * 4) &&
                   ga_skips_are_sound(entries, (uint8_t *)words + cut, cut, sizeof words) == (cut > bad * 4));
    }
    return true;
}

/* Short runs of bytes, as often near the start, where the sizes are, as further on. */
static void spoil(corpus *segment) {
    for (uint32_t runs = 1 + draw_below(3); runs > 0; runs--) {
        const uint32_t start = draw_below(segment->image_bytes >> (draw_below(2) ? 0 : draw_below(10))),
                       end = start + (1 << draw_below(7)), fill = draw_below(4);
        for (uint32_t at = start; at < GA_MIN(end, segment->image_bytes); at++)
            segment->image[at] = fill == 0 ? 0 : fill == 1 ? 0xFF : (uint8_t)draw();
    }
}

static bool random_damage_is_refused_or_harmless(void) {
    uint32_t outcomes[MISBEHAVED + 1] = {0};
    for (int c = 0; c < CODEC_CHOICES; c++) {
        corpus rows = draw_corpus(1500, 20, 0, 2), copy;
        if (c % 3 == 1)
            corpus_make_sequences(&rows);
        corpus_encode(&rows, codec_choices[c]);
        copy = rows;
        copy.image = malloc(rows.image_bytes);
        for (int trial = 0; trial < 40; trial++) {
            memcpy(copy.image, rows.image, rows.image_bytes);
            spoil(&copy);
            outcomes[search_damaged(&copy)]++;
        }
        free(copy.image);
        corpus_free(&rows);
    }
    EXPECT(outcomes[ANSWERED] > 20 && outcomes[REFUSED] > 20 && outcomes[MISBEHAVED] == 0);
    return true;
}

/* Every posting becomes row 0, whose counter then overflows. */
static bool repeated_rows_are_harmless(void) {
    corpus rows = draw_corpus(3000, 20, 0, 2);
    corpus_encode(&rows, GA_CODEC(0, BITS, BITS));
    const ga_segment segment = ga_segment_at((const ga_segment_header *)rows.image, rows.image, NULL);
    memset((uint8_t *)segment.lists, 0, segment.directory[segment.header.tokens].offset);
    for (int trial = 0; trial < 10; trial++)
        EXPECT(search_damaged(&rows) == ANSWERED);
    corpus_free(&rows);
    return true;
}

void test_damage(void) {
    const ga_device_driver usual = test_device->driver;
    if (usual.host_memory) {
        test_device->driver.allocate = fenced_allocate;
        test_device->driver.release = fenced_free;
    }
    RUN(impossible_sizes_are_refused);
    RUN(damage_is_found_in_any_piece);
    RUN(a_skip_is_checked_with_the_piece_that_it_is_in);
    RUN(random_damage_is_refused_or_harmless);
    RUN(repeated_rows_are_harmless);
    test_device->driver = usual;
}
