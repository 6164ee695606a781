/* A libFuzzer target for the codecs, and for searching an image that has passed validation. */
#include <stdlib.h>

#include "core/cpu_lanes.h"

#include "../unit/corpus.h"
#include "core/kernels/search.h"
#include "core/search/decode.h"
#include "input.h"

/* A few bytes can describe millions of empty rows, which are slow to search and show nothing new. */
#define MOST_BANDS 2

#define MOST_POSTINGS 512

/* With no more after it than the decoders are promised. */
static uint8_t *padded_copy(const uint8_t *data, size_t bytes) {
    return memcpy(calloc(bytes + GA_PACKET_REACH, 1), data, bytes);
}

static void round_trip(input *in) {
    uint32_t rows[MOST_POSTINGS] = {0}, decoded[GA_PACKET_ROWS], count = 0;
    uint32_t codec = codec_choices[take(in, 1) % CODEC_CHOICES];
    const uint32_t offset = take(in, 1), gap_bytes = 1 + take(in, 1) % 4;
    for (uint64_t row = take(in, gap_bytes); in->size > 0 && row < UINT32_MAX && count < MOST_POSTINGS;
         row += take(in, gap_bytes) + UINT64_C(1))
        rows[count++] = (uint32_t)row;
    if (count == 0)
        return;
    const uint32_t end = ga_measure_list(&codec, rows, count, offset),
                   start = ga_packets_offset(offset, count);
    uint8_t *written = calloc(end + sizeof(uint64_t), 1);
    require(ga_encode_list(codec, rows, count, written, offset) == end);
    uint8_t *bytes = padded_copy(written, end);
    const ga_list list = {bytes + start, end - start, count, codec};
    for (uint32_t p = 0; p <= ga_skip_count(count); p++) {
        const ga_packet packet = ga_list_packet(&list, p);
        const uint32_t size = ga_decode_packet(NULL, &packet, decoded);
        require(memcmp(decoded, rows + p * GA_PACKET_ROWS, size * sizeof *rows) == 0);
    }
    free(written);
    free(bytes);
}

/* The probe is the segment's first so many tokens. */
static void search(const ga_segment *segment, uint32_t choices) {
    uint64_t tokens[256];
    ga_band bands[MOST_BANDS];
    const uint32_t k = 1 + (choices >> 9) % 128;
    ga_probe probe = {.to = ga_key(GA_GRADE_NULL - (choices >> 16 << 16), GA_LAST_POSITION),
                      .ntokens = GA_MIN(choices % 256, segment->header.tokens)};
    for (uint32_t t = 0; t < probe.ntokens; t++)
        tokens[t] = segment->directory[t].token;
    ga_cut_bands(segment, bands);
    uint64_t *local = malloc(GA_SEARCH_LOCAL_BYTES(k)), *found = calloc(k + 1, sizeof *found);
    const ga_search_args args = {.segments = segment,
                                 .bands = bands,
                                 .probes = &probe,
                                 .tokens = tokens,
                                 .found = found,
                                 .nbands = ga_band_count(&segment->header),
                                 .nprobes = 1,
                                 .parts = 1,
                                 .k = k,
                                 .metric = (choices >> 8) % GA_METRICS};
    ga_hunt_probes(&args, &(ga_worker){.local = local, .taken = &(uint32_t){0}},
                   args.metric == GA_METRIC_ALIGNED);
    for (uint32_t i = 1; i < k; i++)
        require(found[i - 1] <= found[i]);
    free(local);
    free(found);
}

static bool image_is_sound(const uint8_t *image, uint64_t bytes) {
    const ga_segment_header *header = (const ga_segment_header *)image;
    if (!ga_header_is_sound(header, bytes))
        return false;
    const ga_segment segment = ga_segment_at(header, image, NULL);
    for (uint32_t t = 0; t < header->tokens; t++)
        if (!ga_list_is_sound(&segment, &segment.directory[t], bytes))
            return false;
    return true;
}

/* Frees the image. */
static void search_if_sound(uint8_t *image, size_t bytes, uint32_t choices) {
    const ga_segment_header *header = (const ga_segment_header *)image;
    if (image_is_sound(image, bytes) && ga_band_count(header) <= MOST_BANDS) {
        const ga_segment segment = ga_segment_at(header, image, NULL);
        search(&segment, choices);
    }
    free(image);
}

static void search_raw_image(input *in) {
    const uint32_t choices = take(in, 3);
    search_if_sound(padded_copy(in->data, in->size), in->size, choices);
}

/* Lists of several packets are hard to come upon, so this starts from a real image and overwrites bytes. */
static void search_patched_image(input *in) {
    static corpus originals[CODEC_CHOICES];
    for (int c = 0; c < CODEC_CHOICES && !originals[c].image; c++) {
        originals[c] = draw_corpus(600, 8, 0, 100);
        if (c % 3 == 1)
            corpus_make_sequences(&originals[c]);
        corpus_encode(&originals[c], codec_choices[c]);
    }
    const corpus *original = &originals[take(in, 1) % CODEC_CHOICES];
    const uint32_t choices = take(in, 3);
    uint8_t *image = padded_copy(original->image, original->image_bytes);
    while (in->size > 0) {
        const uint32_t at = take(in, 2) % original->image_bytes;
        image[at] = (uint8_t)take(in, 1);
    }
    search_if_sound(image, original->image_bytes, choices);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static void (*const ways[])(input *) = {round_trip, search_raw_image, search_patched_image};
    input in = {data, size};
    ways[take(&in, 1) % (sizeof ways / sizeof *ways)](&in);
    return 0;
}
