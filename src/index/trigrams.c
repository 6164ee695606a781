/*
 * Trigrams as pg_trgm defines them. A word is a run of alphanumeric characters. It is lower-cased alone, and
 * padded with two blanks before and one after.
 */
#include "index/tokens.h"

#include "catalog/pg_collation.h"
#include "mb/pg_wchar.h"
#include "tsearch/ts_locale.h"
#include "utils/formatting.h"
#include "utils/pg_crc.h"

#define SEPARATOR 0
#define NEEDS_LOCALE 0xFF

/* For each byte that starts a character: one of those two, or the ASCII that it is lower-cased to. */
static uint8 folded[256];
static bool folded_known;

bool ga_is_word_character(const char *at, size_t bytes) {
    char character[MAX_MULTIBYTE_CHAR_LEN + 1] = {0};
    memcpy(character, at, bytes);
    return GA_IS_ALPHANUMERIC(character);
}

/* A database's locale never changes. Even ASCII depends on it: in Turkish, I does not become i. */
static void learn_ascii(void) {
    memset(folded, NEEDS_LOCALE, sizeof folded);
    for (int byte = 0; byte < 128; byte++) {
        const char character = (char)byte;
        char *lower = byte && ga_is_word_character(&character, 1) ? GA_LOWER_CASE(&character, 1) : NULL;
        if (!lower)
            folded[byte] = SEPARATOR;
        else if (strlen(lower) == 1 && !IS_HIGHBIT_SET(lower[0]))
            folded[byte] = (uint8)lower[0];
    }
    folded_known = true;
}

static size_t character_bytes(const char *at, const char *end) {
    const int bytes = pg_encoding_mblen(GetDatabaseEncoding(), at);
    return (size_t)Min(bytes, end - at);
}

/* Three bytes stand for themselves. A longer trigram is hashed, and a collision counts as a match. */
static uint32 trigram_at(const char *at, size_t bytes) {
    uint32 trigram = 0;
    if (bytes == 3) {
        memcpy(&trigram, at, bytes);
        return trigram;
    }
    INIT_LEGACY_CRC32(trigram);
    COMP_LEGACY_CRC32(trigram, at, bytes);
    FIN_LEGACY_CRC32(trigram);
    return trigram & 0xFFFFFF;
}

static void add_ascii_word(GaTokens *tokens, const char *at, const char *end) {
    uint32 window = ' ' << 16 | ' ' << 8;
    for (; at < end; at++)
        ga_tokens_add(tokens, window = window >> 8 | (uint32)folded[(uint8)*at] << 16);
    ga_tokens_add(tokens, window >> 8 | ' ' << 16);
}

void ga_add_word(GaTokens *tokens, const char *word, size_t bytes, bool starts, bool ends) {
    if (bytes == 0)
        return;
    char *lower = GA_LOWER_CASE(word, bytes),
         *padded = psprintf("%s%s%s", starts ? "  " : "", lower, ends ? " " : "");
    const char *end = padded + strlen(padded), *first = padded, *second = first + character_bytes(first, end);
    const char *third = second + character_bytes(second, end);
    while (third < end) {
        const char *next = third + character_bytes(third, end);
        ga_tokens_add(tokens, trigram_at(first, (size_t)(next - first)));
        first = second;
        second = third;
        third = next;
    }
    pfree(padded);
    pfree(lower);
}

/* Returns the bytes of the word character that starts here, or 0 if it is none. */
static size_t word_character_bytes(const char *at, const char *end) {
    if (!IS_HIGHBIT_SET(*at))
        return folded[(uint8)*at] != SEPARATOR;
    const size_t bytes = character_bytes(at, end);
    return ga_is_word_character(at, bytes) ? bytes : 0;
}

void ga_add_trigrams(GaTokens *tokens, const char *text, size_t bytes) {
    if (!folded_known)
        learn_ascii();
    for (const char *at = text, *end = text + bytes; at < end;) {
        const char *word = at;
        const uint32 first = tokens->count;
        bool needs_locale = false;
        for (size_t step; at < end && (step = word_character_bytes(at, end)) > 0; at += step)
            needs_locale |= folded[(uint8)*at] == NEEDS_LOCALE;
        if (needs_locale)
            ga_add_word(tokens, word, (size_t)(at - word), true, true);
        else if (at > word)
            add_ascii_word(tokens, word, at);
        if (tokens->form == GA_TOKEN_WORDS && tokens->count > first)
            tokens->items[first] |= GA_STARTS_WORD;
        if (at < end)
            at += IS_HIGHBIT_SET(*at) ? character_bytes(at, end) : 1;
    }
}
