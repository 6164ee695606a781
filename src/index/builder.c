#include "index/builder.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "core/cpu_lanes.h"

#include "core/search/decode.h"
#include "core/search/encode.h"
#include "index/handler.h"
#include "index/tail.h"

/* Tokens are numbered as they are met. */
typedef struct {
    uint64 token;
    uint32 number;
    char status;
} Term;

#define SH_PREFIX terms
#define SH_ELEMENT_TYPE Term
#define SH_KEY_TYPE uint64
#define SH_KEY token
#define SH_HASH_KEY(table, key) ((uint32)(ga_hash_word(0, key) >> 32))
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

/* A row's word and where its terms are, or a token and its number. */
typedef struct {
    uint64 key;
    uint32 value;
} Pair;

#define DEALT_LENGTHS 255

#define ST_SORT sort_pairs
#define ST_ELEMENT_TYPE Pair
#define ST_COMPARE(a, b) (((a)->key > (b)->key) - ((a)->key < (b)->key))
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

/* A few tokens have most of the postings. Those of 32 bits are remembered in a table that needs no probing.
 */
#define KNOWN_BITS 15
#define LEAST_ROWS_TO_KNOW 4096

typedef struct {
    uint32 token, number;
} Known;

struct GaBuilder {
    GaWriter *writer;
    MemoryContext memory;
    terms_hash *terms;
    Known *known;
    uint32 *last_rows; /* by term: one more than the last row that ga_builder_add_row saw it in */
    Pair *rows;
    uint32 *postings; /* each row's terms; once inverted, each term's rows or slots */
    uint32 nrows, npostings;
    size_t term_capacity, row_capacity, posting_capacity;
    uint64 oldest;
    ga_list_layout layout;
};

uint64 ga_weight_limit(int kilobytes) {
    return Min((uint64)kilobytes * 1024, ga_weight(GA_MAX_SEGMENT_ROWS - 1, 0, 0));
}

static ga_list_layout layout_of(Relation index) {
    return ga_index_form(index) == GA_TOKEN_SEQUENCE ? GA_LAYOUT_SLOTS : GA_LAYOUT_ROWS;
}

GaBuilder *ga_builder_create(GaWriter *writer) {
    MemoryContext memory =
        AllocSetContextCreate(GetMemoryChunkContext(writer), "gpuagg builder", ALLOCSET_DEFAULT_SIZES);
    GaBuilder *builder = MemoryContextAlloc(memory, sizeof *builder);
    *builder = (GaBuilder){.writer = writer,
                           .memory = memory,
                           .terms = terms_create(memory, 1024, NULL),
                           .last_rows = MemoryContextAlloc(memory, 0),
                           .rows = MemoryContextAlloc(memory, 0),
                           .postings = MemoryContextAlloc(memory, 0),
                           .oldest = writer->manifest.meta.serial,
                           .layout = layout_of(writer->index)};
    return builder;
}

uint64 ga_builder_weight(const GaBuilder *builder) {
    return ga_weight(builder->nrows, builder->npostings, builder->terms->members);
}

static void *grow(void *items, size_t *capacity, size_t count, size_t item_bytes) {
    if (count <= *capacity)
        return items;
    *capacity = count + count / 4 + 1024;
    return repalloc(items, *capacity * item_bytes);
}

/* Returns where the row's terms are to go. */
static uint32 reserve_row(GaBuilder *builder, uint64 word) {
    const uint32 first = builder->npostings;
    builder->npostings += ga_row_word_tokens(word);
    builder->postings =
        grow(builder->postings, &builder->posting_capacity, builder->npostings, sizeof(uint32));
    builder->rows = grow(builder->rows, &builder->row_capacity, builder->nrows + 1, sizeof(Pair));
    builder->rows[builder->nrows++] = (Pair){word, first};
    return first;
}

static pg_noinline uint32 number_of(GaBuilder *builder, uint64 token) {
    Term *term = terms_lookup(builder->terms, token);
    if (unlikely(!term)) {
        bool found;
        term = terms_insert(builder->terms, token, &found);
        term->number = builder->terms->members - 1;
        builder->last_rows =
            grow(builder->last_rows, &builder->term_capacity, term->number + 1, sizeof(uint32));
        builder->last_rows[term->number] = 0;
    }
    return term->number;
}

/* An empty place in the table looks like token 0. */
static inline uint32 known_number_of(GaBuilder *builder, uint64 token) {
    if (!builder->known || token - 1 >= PG_UINT32_MAX)
        return number_of(builder, token);
    Known *known = &builder->known[(uint32)token * 0x9E3779B1u >> (32 - KNOWN_BITS)];
    if (unlikely(known->token != token))
        *known = (Known){(uint32)token, number_of(builder, token)};
    return known->number;
}

void ga_builder_add_row(GaBuilder *builder, uint64 word, const uint64 *tokens) {
    const uint32 first = reserve_row(builder, word), count = ga_row_word_tokens(word), row = builder->nrows;
    const bool repeats = builder->layout == GA_LAYOUT_SLOTS;
    uint32 *terms = builder->postings + first, kept = 0;
    if (row == LEAST_ROWS_TO_KNOW)
        builder->known = MemoryContextAllocZero(builder->memory, sizeof(Known) << KNOWN_BITS);
    for (uint32 t = 0; t < count; t++) {
        const uint32 term = terms[kept] = known_number_of(builder, tokens[t]);
        kept += repeats | (builder->last_rows[term] != row);
        builder->last_rows[term] = row;
    }
    builder->npostings = first + kept;
    builder->rows[row - 1].key -= ga_key(count - kept, 0);
}

ga_segment ga_read_segment(Relation index, const GaSegmentEntry *entry, bool whole) {
    ga_blob image = entry->blobs[GA_BLOB_IMAGE];
    ga_segment_header header;
    if (BlockNumberIsValid(ga_blob_read(index, &image, 0, sizeof header, &header)) ||
        !ga_header_is_sound(&header, image.bytes) || header.rows != entry->rows ||
        header.layout != layout_of(index))
        ga_raise_corrupt(index, image.block);
    if (!whole)
        image.bytes = (uint32)ga_segment_front_bytes(&header);
    return ga_segment_at(&header, ga_blob_read_whole(index, &image),
                         entry->dead_rows ? ga_blob_read_whole(index, &entry->blobs[GA_BLOB_DEAD]) : NULL);
}

#define NO_TERM PG_UINT32_MAX

/* The part of the builder's postings that one of a segment's rows has, and how much of it is filled. */
typedef struct {
    uint32 first, count, filled;
} Gap;

/* Returns the row, or one that the segment does not have. A list's slots ascend, so its shelf only moves on.
 */
static uint32 find_slot(const ga_segment *segment, ga_shelf *shelf, uint32 slot, uint32 *place) {
    while (shelf->bits < GA_SHELVES && slot >= ga_first_slot(shelf, shelf->end_row))
        *shelf = ga_next_shelf(segment, *shelf);
    *place = (slot - shelf->first_slot) % (1u << shelf->bits);
    return shelf->first_row + ((slot - shelf->first_slot) >> shelf->bits);
}

static bool add_list(GaBuilder *builder, const ga_segment *segment, const ga_directory_entry *entry,
                     Gap *gaps) {
    const ga_list list = ga_segment_list(segment, entry);
    const bool slots = builder->layout == GA_LAYOUT_SLOTS;
    ga_shelf shelf = slots ? ga_first_shelf(segment) : (ga_shelf){0};
    uint32 values[GA_PACKET_ROWS], term = NO_TERM, place = 0;
    for (uint32 p = 0; p <= ga_skip_count(list.count); p++) {
        const ga_packet packet = ga_list_packet(&list, p);
        for (uint32 i = 0, count = ga_decode_packet(NULL, &packet, values); i < count; i++) {
            const uint32 row = slots ? find_slot(segment, &shelf, values[i], &place) : values[i];
            if (row >= segment->header.rows)
                return false;
            if (ga_row_is_dead(segment, row))
                continue;
            Gap *gap = &gaps[row];
            place = slots ? place : gap->filled;
            if (place >= gap->count || (slots && builder->postings[gap->first + place] != NO_TERM))
                return false;
            if (term == NO_TERM)
                term = number_of(builder, entry->token);
            builder->postings[gap->first + place] = term;
            gap->filled++;
        }
    }
    return true;
}

static bool add_postings(GaBuilder *builder, const ga_segment *segment, const GaSegmentEntry *entry) {
    Gap *gaps = palloc0(segment->header.rows * sizeof *gaps);
    const uint64 most_postings = (uint64)builder->npostings + entry->postings;
    for (uint32 row = 0; row < segment->header.rows; row++) {
        if (ga_row_is_dead(segment, row))
            continue;
        gaps[row].first =
            reserve_row(builder, ga_key(ga_row_length(segment, row), ga_row_position(segment, row)));
        gaps[row].count = builder->npostings - gaps[row].first;
        if (builder->npostings > most_postings)
            return false;
        for (uint32 p = gaps[row].first; builder->layout == GA_LAYOUT_SLOTS && p < builder->npostings; p++)
            builder->postings[p] = NO_TERM;
    }
    for (uint32 t = 0; t < segment->header.tokens; t++) {
        CHECK_FOR_INTERRUPTS();
        if (!ga_list_is_sound(segment, &segment->directory[t], entry->blobs[GA_BLOB_IMAGE].bytes) ||
            !add_list(builder, segment, &segment->directory[t], gaps))
            return false;
    }
    for (uint32 row = 0; row < segment->header.rows; row++)
        if (gaps[row].filled != gaps[row].count)
            return false;
    return true;
}

void ga_builder_add_segment(GaBuilder *builder, const GaSegmentEntry *entry) {
    Relation index = builder->writer->index;
    MemoryContext memory = AllocSetContextCreate(builder->memory, "gpuagg segment", ALLOCSET_DEFAULT_SIZES);
    MemoryContext outer = MemoryContextSwitchTo(memory);
    const ga_segment segment = ga_read_segment(index, entry, true);
    if (!add_postings(builder, &segment, entry))
        ga_raise_corrupt(index, entry->blobs[GA_BLOB_IMAGE].block);
    builder->oldest = Min(builder->oldest, entry->oldest);
    MemoryContextSwitchTo(outer);
    MemoryContextDelete(memory);
}

static Pair *sorted_tokens(GaBuilder *builder) {
    Pair *tokens = palloc(builder->terms->members * sizeof *tokens);
    terms_iterator iterator;
    terms_start_iterate(builder->terms, &iterator);
    for (Term *term; (term = terms_iterate(builder->terms, &iterator));)
        tokens[term->number] = (Pair){term->token, term->number};
    sort_pairs(tokens, builder->terms->members);
    terms_destroy(builder->terms);
    pfree(builder->last_rows);
    return tokens;
}

/* Rows mostly come in order of position, so once they are dealt out by length, the sort only has to check
 * them. */
static void sort_rows(GaBuilder *builder) {
    uint32 starts[DEALT_LENGTHS + 2] = {0};
    Pair *dealt = palloc(builder->nrows * sizeof *dealt);
    for (const Pair *row = builder->rows; row < builder->rows + builder->nrows; row++)
        starts[Min(ga_row_word_length(row->key), DEALT_LENGTHS) + 1]++;
    for (uint32 length = 0; length < DEALT_LENGTHS; length++)
        starts[length + 1] += starts[length];
    for (const Pair *row = builder->rows; row < builder->rows + builder->nrows; row++)
        dealt[starts[Min(ga_row_word_length(row->key), DEALT_LENGTHS)]++] = *row;
    pfree(builder->rows);
    builder->rows = dealt;
    for (uint32 length = 0, first = 0; length <= DEALT_LENGTHS; first = starts[length++])
        sort_pairs(dealt + first, starts[length] - first);
}

/* Sorts the rows, and regroups the postings by term. Term t's then run from starts[t] to starts[t + 1]. */
static uint32 *invert(GaBuilder *builder, uint32 nterms) {
    uint32 *starts = palloc0((nterms + 2) * sizeof *starts), *next = starts + 1;
    sort_rows(builder);
    uint32 *inverted = palloc(builder->npostings * sizeof *inverted);
    for (uint32 p = 0; p < builder->npostings; p++)
        next[builder->postings[p] + 1]++;
    for (uint32 t = 0; t < nterms; t++)
        next[t + 1] += next[t];
    for (uint32 row = 0, slot = 0; row < builder->nrows; row++) {
        const uint32 count = ga_row_word_tokens(builder->rows[row].key);
        const uint32 *terms = builder->postings + builder->rows[row].value;
        __builtin_prefetch(builder->postings + builder->rows[Min(row + 8, builder->nrows - 1)].value);
        for (uint32 t = 0; t < count; t++)
            inverted[next[terms[t]]++] = builder->layout == GA_LAYOUT_SLOTS ? slot + t : row;
        slot += 1u << ga_shelf_for(count);
    }
    pfree(builder->postings);
    builder->postings = inverted;
    return starts;
}

static ga_segment_header describe_rows(const GaBuilder *builder, uint32 nterms) {
    uint64 first = GA_LAST_POSITION, last = 0;
    for (const Pair *row = builder->rows; row < builder->rows + builder->nrows; row++) {
        first = Min(first, ga_key_position(row->key));
        last = Max(last, ga_key_position(row->key));
    }
    return (ga_segment_header){
        .first_position = first,
        .rows = builder->nrows,
        .tokens = nterms,
        .length_bits = (uint32)ga_bit_length(ga_row_word_length(builder->rows[builder->nrows - 1].key)),
        .position_bits = (uint16)ga_bit_length(last - first),
        .layout = builder->layout};
}

/* Chooses each list's codec and place. */
static ga_directory_entry *plan_lists(const GaBuilder *builder, const Pair *tokens, uint32 nterms,
                                      const uint32 *starts) {
    ga_directory_entry *directory = palloc0((nterms + 1) * sizeof *directory);
    const uint32 chosen = ga_index_codec(builder->writer->index);
    for (uint32 t = 0; t < nterms; t++) {
        const uint32 first = starts[tokens[t].value], count = starts[tokens[t].value + 1] - first;
        uint32 codec = chosen;
        directory[t + 1].offset =
            ga_measure_list(&codec, builder->postings + first, count, directory[t].offset);
        directory[t].token = tokens[t].key;
        directory[t].shape = count << GA_CODEC_BITS | codec;
    }
    return directory;
}

static void mark_shelves(const GaBuilder *builder, uint32 *ends) {
    for (uint32 shelf = 0, row = 0; shelf < GA_SHELVES; ends[shelf++] = row)
        while (row < builder->nrows && ga_shelf_for(ga_row_word_tokens(builder->rows[row].key)) == shelf)
            row++;
}

static void write_segment(GaBuilder *builder) {
    const uint32 nterms = builder->terms->members;
    const Pair *tokens = sorted_tokens(builder);
    const uint32 *starts = invert(builder, nterms);
    const ga_directory_entry *directory = plan_lists(builder, tokens, nterms, starts);
    const ga_segment_header header = describe_rows(builder, nterms);
    const size_t bytes = ga_segment_front_bytes(&header) + directory[nterms].offset;
    uint8 *image = palloc0(bytes + sizeof(uint64));
    const ga_segment segment = ga_segment_at(&header, image, NULL);
    memcpy(image, &header, sizeof header);
    memcpy(image + sizeof header, directory, (nterms + 1) * sizeof *directory);
    for (uint32 row = 0; row < header.rows; row++) {
        const uint64 word = builder->rows[row].key;
        ga_write_bits((uint8 *)segment.lengths, row * header.length_bits, ga_row_word_length(word));
        ga_write_bits((uint8 *)segment.positions, row * header.position_bits,
                      ga_key_position(word) - header.first_position);
    }
    if (builder->layout == GA_LAYOUT_SLOTS)
        mark_shelves(builder, (uint32 *)ga_shelf_ends(&segment));
    for (uint32 t = 0; t < nterms; t++) {
        const ga_list list = ga_segment_list(&segment, &directory[t]);
        ga_encode_list(list.codec, builder->postings + starts[tokens[t].value], list.count,
                       (uint8 *)segment.lists, directory[t].offset);
    }
    ga_writer_add(builder->writer,
                  &(GaSegmentEntry){.blobs[GA_BLOB_IMAGE] = ga_writer_write(builder->writer, image, bytes),
                                    .oldest = builder->oldest,
                                    .rows = header.rows,
                                    .postings = builder->npostings,
                                    .tokens = nterms});
}

void ga_builder_finish(GaBuilder *builder) {
    MemoryContext outer = MemoryContextSwitchTo(builder->memory);
    if (builder->nrows > 0)
        write_segment(builder);
    MemoryContextSwitchTo(outer);
    MemoryContextDelete(builder->memory);
}
