/*
 * Myers' bit-parallel method. A column of the table of distances, which has a cell for each of the probe's
 * characters, is kept as two sets of bits: the cells that are one more than the cell above, and one less.
 *
 * Only the diagonal that ends in the last cell is added up. It never falls, so it shows early when a limit
 * will be passed.
 */
#include "index/edits.h"

#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "utils/varlena.h"

#include "core/search/list.h"

/* A longer probe, or one with more than NAMED_LETTERS, is left to PostgreSQL's function. */
#define MOST_BYTES 16384
#define MOST_WORDS (MOST_BYTES / 64)

/*
 * A letter is a byte that stands for a character. In a multibyte encoding, those above ASCII are given out to
 * the probe's other characters, and any that it lacks become the zero byte, which no text has.
 */
#define LETTERS 256
#define NAMED_LETTERS 128
#define NAME_BITS 8

/* One read gives so many bits from any place in a column. */
#define BAND_CELLS GA_WINDOW_BITS

struct GaEdits {
    const text *probe;
    StringInfoData prepared; /* a copy of the probe that the rest is for */
    bool usable, multibyte;
    uint32 length, words; /* in characters, and in a column */
    uint64 *places; /* for each letter, a column with a bit wherever the probe has it, between empty words */
    StringInfoData spelling;

    /* A hash table from a character's bytes to its letter. */
    uint32 named, characters[1 << NAME_BITS];
    uint8 letters[1 << NAME_BITS];
};

GaEdits *ga_edits_create(MemoryContext memory) {
    MemoryContext outer = MemoryContextSwitchTo(memory);
    GaEdits *edits = palloc0(sizeof *edits);
    initStringInfo(&edits->prepared);
    initStringInfo(&edits->spelling);
    edits->places = palloc(0);
    edits->multibyte = pg_database_encoding_max_length() > 1;
    MemoryContextSwitchTo(outer);
    return edits;
}

static uint8 letter_of(GaEdits *edits, uint32 character, bool naming) {
    uint32 slot = character * 0x9E3779B1 >> (32 - NAME_BITS);
    while (edits->letters[slot] && edits->characters[slot] != character)
        slot = (slot + 1) % lengthof(edits->letters);
    if (naming && !edits->letters[slot] && edits->named++ < NAMED_LETTERS) {
        edits->characters[slot] = character;
        edits->letters[slot] = (uint8)(LETTERS - edits->named);
    }
    return edits->letters[slot];
}

static bool is_ascii(const char *bytes, uint32 count) {
    uint64 all = 0, word;
    if (count < sizeof word) {
        for (uint32 i = 0; i < count; i++)
            all |= (uint8)bytes[i];
    } else {
        for (uint32 i = 0; i < count; i += sizeof word) {
            memcpy(&word, bytes + Min(i, count - sizeof word), sizeof word);
            all |= word;
        }
    }
    return !(all & UINT64CONST(0x8080808080808080));
}

/* Returns the text's letters, which last until the next call, and sets how many there are. */
static const uint8 *spell(GaEdits *edits, const text *value, bool naming, uint32 *length) {
    const char *at = VARDATA_ANY(value), *end = at + VARSIZE_ANY_EXHDR(value);
    *length = (uint32)(end - at);
    if (!edits->multibyte || is_ascii(at, *length))
        return (const uint8 *)at;
    enlargeStringInfo(&edits->spelling, (int)*length);
    uint8 *letters = (uint8 *)edits->spelling.data;
    const int encoding = GetDatabaseEncoding();
    for (*length = 0; at < end;) {
        if (!IS_HIGHBIT_SET(*at)) {
            letters[(*length)++] = (uint8)*at++;
            continue;
        }
        uint32 character = 0;
        for (int left = pg_encoding_mblen(encoding, at); left > 0 && at < end; left--)
            character = character << 8 | (uint8)*at++;
        letters[(*length)++] = letter_of(edits, character, naming);
    }
    return letters;
}

static inline uint64 *places_of(const GaEdits *edits, uint8 letter, uint32 words) {
    return edits->places + (size_t)letter * (words + 1) + 1;
}

static void prepare(GaEdits *edits) {
    edits->named = 0;
    memset(edits->letters, 0, sizeof edits->letters);
    const uint8 *letters = spell(edits, edits->probe, true, &edits->length);
    edits->words = GA_DIV_UP(edits->length, 64);
    const size_t bytes = ((size_t)LETTERS * (edits->words + 1) + 2) * sizeof(uint64);
    edits->places = memset(repalloc(edits->places, bytes), 0, bytes);
    for (uint32 i = 0; i < edits->length; i++)
        places_of(edits, letters[i], edits->words)[i / 64] |= GA_BIT(i % 64);
    edits->usable = edits->named <= NAMED_LETTERS;
}

void ga_edits_set_probe(GaEdits *edits, const text *probe) {
    const int bytes = (int)VARSIZE_ANY(probe);
    edits->probe = probe;
    if (bytes == edits->prepared.len && memcmp(probe, edits->prepared.data, bytes) == 0)
        return;
    edits->usable = false;
    resetStringInfo(&edits->prepared);
    if (bytes > MOST_BYTES)
        return;
    prepare(edits);
    appendBinaryStringInfo(&edits->prepared, (const char *)probe, bytes);
}

/* `more` and `less` have room for a column. */
static pg_attribute_always_inline uint32 follow_diagonal(const GaEdits *edits, const uint8 *letters,
                                                         uint32 length, uint32 distance, uint32 limit,
                                                         uint32 words, uint64 *more, uint64 *less) {
    for (uint32 w = 0; w < words; w++) {
        more[w] = PG_UINT64_MAX;
        less[w] = 0;
    }

    /* Where the diagonal crosses each column. For a row longer than the probe, it starts above the first
     * cell. */
    int32 cell = (int32)edits->length - (int32)length;
    for (const uint8 *letter = letters; letter < letters + length && distance <= limit; letter++, cell++) {
        const uint64 *matches = places_of(edits, *letter, words);
        uint64 carry_more = 1, carry_less = 0, on_diagonal = PG_UINT64_MAX;
        for (uint32 w = 0; w < words; w++) {
            /* The cells that equal their neighbour up and to the left, and then those that differ from the
             * one to the left. */
            const uint64 match = matches[w] | carry_less;
            const uint64 same = (((match & more[w]) + more[w]) ^ more[w]) | match | less[w];
            const uint64 rose = less[w] | ~(same | more[w]), fell = more[w] & same;
            const uint64 above_rose = rose << 1 | carry_more, above_fell = fell << 1 | carry_less;
            more[w] = above_fell | ~(same | above_rose);
            less[w] = above_rose & same;
            carry_more = rose >> 63;
            carry_less = fell >> 63;
            on_diagonal = (uint32)cell / 64 == w ? same : on_diagonal;
        }
        distance += ~on_diagonal >> (uint32)cell % 64 & 1;
    }
    return distance;
}

/*
 * The same for only the diagonals that a path within the limit can reach, which must be at most BAND_CELLS.
 * The one word moves down a cell with each column, and starts with cells above the table, which match
 * nothing.
 */
static uint32 follow_band(const GaEdits *edits, const uint8 *letters, uint32 length, uint32 least,
                          uint32 limit) {
    const int32 last_diagonal = (int32)edits->length - (int32)length;
    const uint32 above = (limit - least) / 2 + (uint32)Max(-last_diagonal, 0);
    const uint32 on_diagonal = (uint32)((int32)above + last_diagonal);
    uint32 distance = (uint32)Max(last_diagonal, 0);
    uint64 more = PG_UINT64_MAX << above, less = 0;
    for (uint32 i = 0; i < length && distance <= limit; i++) {
        const uint64 match =
            ga_read_window((const uint8 *)(places_of(edits, letters[i], edits->words) - 1), 64 + i - above);
        const uint64 same = (((match & more) + more) ^ more) | match | less;
        const uint64 rose = less | ~(same | more), fell = more & same;
        more = fell | ~(same >> 1 | rose);
        less = same >> 1 & rose;
        distance += ~same >> on_diagonal & 1;
    }
    return distance;
}

static uint32 count_for_long_probe(const GaEdits *edits, const uint8 *letters, uint32 length, uint32 least,
                                   uint32 limit) {
    uint64 more[MOST_WORDS], less[MOST_WORDS];
    return follow_diagonal(edits, letters, length, least, limit, edits->words, more, less);
}

uint32 ga_count_edits(GaEdits *edits, const text *row, uint32 limit) {
    if (!edits->usable)
        return (uint32)varstr_levenshtein(VARDATA_ANY(row), (int)VARSIZE_ANY_EXHDR(row),
                                          VARDATA_ANY(edits->probe), (int)VARSIZE_ANY_EXHDR(edits->probe), 1,
                                          1, 1, true);
    uint32 length;
    const uint8 *letters = spell(edits, row, false, &length);
    const uint32 least = Max(length, edits->length) - Min(length, edits->length);
    if (least > limit)
        return least;
    if (edits->words > 1 && limit < BAND_CELLS)
        return follow_band(edits, letters, length, least, limit);
    uint64 more[2], less[2];
    switch (edits->words) {
    case 0:
        return least;
    case 1:
        return follow_diagonal(edits, letters, length, least, limit, 1, more, less);
    case 2:
        return follow_diagonal(edits, letters, length, least, limit, 2, more, less);
    default:
        return count_for_long_probe(edits, letters, length, least, limit);
    }
}
