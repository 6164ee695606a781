#include "corpus.h"

#include <stdlib.h>

#include "draw.h"

#define CODEC_NUMBER(name, delta, body, tail) GA_CODEC(delta, body, tail),
const uint32_t codec_choices[] = {GA_CODECS(CODEC_NUMBER) GA_CODEC_AUTO};

/* From the least token to the greatest. */
static uint64_t token_at(uint32_t number) {
    return number == VOCABULARY - 1 ? UINT64_MAX : number * (UINT64_MAX / VOCABULARY);
}

void token_set_add(token_set *set, uint32_t number) {
    set->bits[number / 64] |= GA_BIT(number % 64);
}

static bool has_token(const token_set *set, uint32_t number) {
    return set->bits[number / 64] >> number % 64 & 1;
}

static uint32_t count_shared(const token_set *a, const token_set *b) {
    uint32_t count = 0;
    for (int w = 0; w < VOCABULARY / 64; w++)
        count += (uint32_t)__builtin_popcountll(a->bits[w] & b->bits[w]);
    return count;
}

static uint32_t length_of(const corpus_row *row) {
    return row->null ? 0 : count_shared(&row->tokens, &row->tokens) + 1;
}

token_set draw_tokens(uint32_t most) {
    token_set set = {{0}};
    for (uint32_t left = draw_below(most + 1); left > 0; left--)
        token_set_add(&set, draw_below(VOCABULARY >> draw_below(8)));
    return set;
}

uint32_t list_tokens(const token_set *set, uint64_t *tokens) {
    uint32_t count = 0;
    for (uint32_t t = 0; t < VOCABULARY; t++)
        if (has_token(set, t))
            tokens[count++] = token_at(t);
    return count;
}

uint32_t list_recent_rows(const corpus *self, uint64_t *words) {
    uint32_t count = 0;
    for (const corpus_row *row = self->rows; row < self->rows + self->nrows; row++) {
        words[count++] = ga_key(length_of(row), row->position);
        count += list_tokens(&row->tokens, words + count);
    }
    return count;
}

corpus draw_corpus(uint32_t nrows, uint32_t most_tokens, uint64_t first, uint64_t gap) {
    corpus self = {.rows = calloc(nrows, sizeof(corpus_row)), .nrows = nrows};
    for (corpus_row *row = self.rows; row < self.rows + nrows; row++, first += 1 + draw() % gap) {
        row->position = first;
        row->null = draw_below(50) == 0;
        row->tokens = draw_tokens(row->null ? 0 : most_tokens);
    }
    return self;
}

void corpus_make_sequences(corpus *self) {
    for (uint32_t r = 0; r < self->nrows; r++)
        self->rows[r].sequence = true;
}

/* How many of the set's tokens come before this one. */
static uint32_t place_of(const token_set *set, uint32_t number) {
    uint32_t place = (uint32_t)__builtin_popcountll(set->bits[number / 64] & (GA_BIT(number % 64) - 1));
    for (uint32_t w = 0; w < number / 64; w++)
        place += (uint32_t)__builtin_popcountll(set->bits[w]);
    return place;
}

static uint32_t count_aligned(const token_set *a, const token_set *b) {
    uint16_t at_shift[2 * VOCABULARY] = {0};
    uint32_t best = 0;
    for (uint32_t w = 0; w < VOCABULARY / 64; w++) {
        for (uint64_t both = a->bits[w] & b->bits[w]; both; both &= both - 1) {
            const uint32_t t = w * 64 + (uint32_t)ga_trailing_zeros(both);
            const uint32_t count = ++at_shift[VOCABULARY + place_of(a, t) - place_of(b, t)];
            best = GA_MAX(best, count);
        }
    }
    return best;
}

static uint32_t shelf_of(const corpus_row *row) {
    return ga_shelf_for(count_shared(&row->tokens, &row->tokens));
}

static int compare_rows(const void *left, const void *right) {
    const corpus_row *a = left, *b = right;
    const uint64_t x = ga_key(length_of(a), a->position), y = ga_key(length_of(b), b->position);
    return (x > y) - (x < y);
}

static ga_segment_header describe_rows(const corpus *self) {
    uint64_t first = UINT64_MAX, last = 0;
    for (uint32_t r = 0; r < self->nrows; r++) {
        first = GA_MIN(first, self->rows[r].position);
        last = GA_MAX(last, self->rows[r].position);
    }
    return (ga_segment_header){.first_position = first,
                               .rows = self->nrows,
                               .length_bits =
                                   (uint32_t)ga_bit_length(length_of(&self->rows[self->nrows - 1])),
                               .position_bits = (uint16_t)ga_bit_length(last - first),
                               .layout = self->rows->sequence ? GA_LAYOUT_SLOTS : GA_LAYOUT_ROWS};
}

/* Fills the directory, and the lists unless they are NULL. Returns how many tokens the rows have. */
static uint32_t encode_lists(const corpus *self, uint32_t choice, ga_directory_entry *directory,
                             uint8_t *lists) {
    uint32_t *postings = malloc(self->nrows * sizeof *postings), ntokens = 0;
    for (uint32_t t = 0; t < VOCABULARY; t++) {
        uint32_t count = 0, codec = choice;
        for (uint32_t r = 0, slot = 0; r < self->nrows; r++) {
            postings[count] = r;
            if (self->rows[r].sequence) {
                postings[count] = slot + place_of(&self->rows[r].tokens, t);
                slot += 1u << shelf_of(&self->rows[r]);
            }
            count += has_token(&self->rows[r].tokens, t);
        }
        if (count == 0)
            continue;
        ga_directory_entry *entry = &directory[ntokens++];
        entry[1].offset = ga_measure_list(&codec, postings, count, entry->offset);
        entry->token = token_at(t);
        entry->shape = count << GA_CODEC_BITS | codec;
        ga_encode_list(codec, postings, count, lists, entry->offset);
    }
    free(postings);
    return ntokens;
}

void corpus_encode(corpus *self, uint32_t codec) {
    ga_directory_entry directory[VOCABULARY + 1] = {{0}};
    qsort(self->rows, self->nrows, sizeof *self->rows, compare_rows);
    ga_segment_header header = describe_rows(self);
    header.tokens = encode_lists(self, codec, directory, NULL);
    self->image_bytes = (uint32_t)ga_segment_front_bytes(&header) + directory[header.tokens].offset;
    self->image = calloc(self->image_bytes + sizeof(uint64_t), 1);
    self->dead = calloc(GA_DIV_UP(self->nrows, 8), 1);
    memcpy(self->image, &header, sizeof header);
    const ga_segment segment = ga_segment_at(&header, self->image, NULL);
    for (uint32_t r = 0; r < self->nrows; r++) {
        const corpus_row *row = &self->rows[r];
        ga_write_bits((uint8_t *)segment.lengths, r * header.length_bits, length_of(row));
        ga_write_bits((uint8_t *)segment.positions, r * header.position_bits,
                      row->position - header.first_position);
        for (uint32_t shelf = shelf_of(row); row->sequence && shelf < GA_SHELVES; shelf++)
            ((uint32_t *)ga_shelf_ends(&segment))[shelf] = r + 1;
        if (row->dead) {
            self->dead[r / 8] |= 1 << r % 8;
            self->dead_bytes = GA_DIV_UP(self->nrows, 8);
        }
    }
    encode_lists(self, codec, (ga_directory_entry *)segment.directory, (uint8_t *)segment.lists);
}

void corpus_free(corpus *self) {
    free(self->rows);
    free(self->image);
    free(self->dead);
}

uint64_t expected_key(const corpus_row *row, const token_set *probe, ga_metric metric) {
    if (row->null)
        return ga_key(GA_GRADE_NULL, row->position);
    const uint32_t shared = (row->sequence ? count_aligned : count_shared)(&row->tokens, probe),
                   own = length_of(row) - 1, asked = count_shared(probe, probe);
    if (metric == GA_METRIC_OVERLAP || metric == GA_METRIC_ALIGNED)
        return ga_key(GA_GRADE_UNRELATED - shared, row->position);
    if (metric == GA_METRIC_EDITS) {
        const uint32_t by_length = (uint32_t)abs((int)own - (int)asked) / 2;
        return ga_key(GA_MAX(by_length, (GA_MAX(own, asked) - shared + 2) / 3), row->position);
    }
    const float wholes[GA_METRICS] = {[GA_METRIC_JACCARD] = (float)(own + asked - shared),
                                      [GA_METRIC_COSINE] = sqrtf((float)(own * asked)),
                                      [GA_METRIC_CONTAINS] = (float)asked,
                                      [GA_METRIC_CONTAINED] = (float)own};
    const float if_empty = metric == GA_METRIC_JACCARD || metric == GA_METRIC_COSINE ? 1 : 0;
    const float distance = wholes[metric] > 0 ? 1 - (float)shared / wholes[metric] : if_empty;
    return ga_key((uint32_t)(distance * GA_GRADE_UNRELATED), row->position);
}
