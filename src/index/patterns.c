/*
 * A pattern's literal characters are in every text that matches, and so are their trigrams, with two
 * exceptions. Lower-casing a letter can depend on neighbours that a wildcard hides. And ILIKE lower-cases by
 * the column's collation, where trigrams follow the database's locale. A character that either could affect
 * is taken for a wildcard. Which those are is found by trying the locales, since each library has its own.
 */
#include "index/patterns.h"

#include "catalog/pg_collation.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/bitmapset.h"
#include "tsearch/ts_locale.h"
#include "utils/builtins.h"
#include "utils/formatting.h"
#include "utils/memutils.h"

/* The rest of a pattern is left to the recheck. */
#define MOST_PATTERN_BYTES 1024

/* Unicode's later planes have no letters with cases. */
#define CASED_CODES 0x20000

#define DOT_ABOVE "\xCC\x87"

/* As a collation: the way that trigrams are lower-cased. */
#define AS_TRIGRAMS InvalidOid

/* The lower-case characters, by code, that under a collation can stand for a letter with other trigrams. */
typedef struct {
    Oid collation;
    Bitmapset *codes;
} Doubts;

static List *known_doubts;

static char *lower_case(const char *text, Oid collation) {
    return collation == AS_TRIGRAMS ? GA_LOWER_CASE(text, strlen(text))
                                    : str_tolower(text, strlen(text), collation);
}

static bool is_utf8(void) {
    return GetDatabaseEncoding() == PG_UTF8;
}

static bool lowers_in_parts(const char *left, const char *right, Oid collation) {
    return strcmp(lower_case(psprintf("%s%s", left, right), collation),
                  psprintf("%s%s", lower_case(left, collation), lower_case(right, collation))) == 0;
}

/* Unicode's rules look for a letter before a sigma, and for an accent after I or J in some languages. */
static bool is_steady(const char *character, Oid collation) {
    return lowers_in_parts("a", character, collation) &&
           (!is_utf8() || lowers_in_parts(character, DOT_ABOVE, collation));
}

/* The codes that can be listed: all of UTF-8 or of a one-byte encoding, and otherwise ASCII. */
static int code_count(void) {
    return is_utf8() ? CASED_CODES : pg_database_encoding_max_length() == 1 ? 256 : 128;
}

static int code_of(const char *character) {
    return is_utf8() ? (int)utf8_to_unicode((const unsigned char *)character) : (uint8)*character;
}

static const char *next_character(const char *at) {
    return at + pg_encoding_mblen(GetDatabaseEncoding(), at);
}

static char *first_character(const char *text) {
    return pnstrdup(text, next_character(text) - text);
}

static Bitmapset *add_codes(Bitmapset *codes, const char *text) {
    for (; *text; text = next_character(text))
        codes = bms_add_member(codes, code_of(text));
    return codes;
}

/* A letter may become several characters. Then the first can be trusted if its trigrams start alike. */
static Bitmapset *examine_letter(Bitmapset *codes, const char *letter, Oid collation) {
    const char *lowered = lower_case(letter, collation), *first = first_character(lowered);
    if (!is_steady(letter, collation))
        codes = add_codes(add_codes(codes, lower_case(psprintf("a%s", letter), collation) + 1),
                          is_utf8() ? lower_case(psprintf("%s" DOT_ABOVE, letter), collation) : "");
    const char *own = lower_case(letter, AS_TRIGRAMS), *taken = lower_case(first, AS_TRIGRAMS);
    const bool alone = strlen(first) == strlen(lowered);
    const bool alike =
        ga_is_word_character(letter, strlen(letter)) == ga_is_word_character(first, strlen(first)) &&
        strncmp(own, taken, strlen(taken) + alone) == 0 && is_steady(letter, AS_TRIGRAMS) &&
        is_steady(letter, collation);
    return add_codes(codes, alike ? lowered + strlen(first) : lowered);
}

/* Each character but the newline, on a line of its own. */
static char *list_characters(void) {
    char *list = palloc((size_t)code_count() * (MAX_MULTIBYTE_CHAR_LEN + 1)), *at = list;
    for (int code = 1; code < code_count(); code++) {
        if (code == '\n' || is_utf16_surrogate_first(code) || is_utf16_surrogate_second(code))
            continue;
        if (is_utf8())
            unicode_to_utf8(code, (unsigned char *)at);
        else
            *at = (char)code;
        at += next_character(at) - at;
        *at++ = '\n';
    }
    *at = '\0';
    return list;
}

static Bitmapset *find_doubts(Oid collation) {
    Bitmapset *codes = NULL;
    const char *list = list_characters(), *lowered = lower_case(list, collation);
    for (const char *end; (end = strchr(list, '\n')); list = end + 1, lowered = strchr(lowered, '\n') + 1)
        if (strncmp(list, lowered, end - list + 1) != 0)
            codes = examine_letter(codes, first_character(list), collation);

    /* Of the characters that were not listed, some become these letters, and ICU substitutes for others. */
    return code_count() == 128 ? add_codes(codes, "ik?\x1A") : codes;
}

/* It takes a few milliseconds, once in a session. */
static const Bitmapset *doubts_of(Oid collation) {
    ListCell *cell;
    foreach (cell, known_doubts)
        if (((Doubts *)lfirst(cell))->collation == collation)
            return ((Doubts *)lfirst(cell))->codes;
    const Bitmapset *codes = find_doubts(collation);
    MemoryContext outer = MemoryContextSwitchTo(TopMemoryContext);
    Doubts *doubts = palloc(sizeof *doubts);
    *doubts = (Doubts){collation, bms_copy(codes)};
    known_doubts = lappend(known_doubts, doubts);
    MemoryContextSwitchTo(outer);
    return doubts->codes;
}

/* Where an I can take away a dot above, that dot may be behind other accents. */
static bool is_trusted(const char *character, bool any_case, Oid collation) {
    if (any_case && ((code_count() == 128 && IS_HIGHBIT_SET(*character)) ||
                     bms_is_member(code_of(character), doubts_of(collation))))
        return false;
    if (is_utf8() && pg_encoding_dsplen(PG_UTF8, character) == 0 &&
        !is_steady("I", any_case ? collation : AS_TRIGRAMS))
        return false;
    return is_steady(character, AS_TRIGRAMS);
}

static void add_pattern(GaTokens *tokens, const char *at, bool any_case, Oid collation) {
    StringInfoData word;
    initStringInfo(&word);
    bool starts_word = true;
    for (const char *last = at + MOST_PATTERN_BYTES; *at && at < last; at = next_character(at)) {
        const bool escaped = *at == '\\';
        at += escaped;
        const char *character = first_character(at);
        const bool literal =
            (escaped || (*at != '%' && *at != '_')) && is_trusted(character, any_case, collation);
        if (literal && ga_is_word_character(character, strlen(character))) {
            appendStringInfoString(&word, character);
            continue;
        }
        ga_add_word(tokens, word.data, word.len, starts_word, literal);
        resetStringInfo(&word);
        starts_word = literal;
    }
    ga_add_word(tokens, word.data, word.len, starts_word, !*at);
}

/* Such a pattern raises an error, but only if some row matches it that far. */
static bool ends_in_escape(const char *pattern) {
    bool escaping = false;
    for (; *pattern; pattern++)
        escaping = !escaping && *pattern == '\\';
    return escaping;
}

void ga_tokenize_pattern(GaTokens *tokens, Datum pattern, bool any_case, Oid collation) {
    MemoryContext memory =
        AllocSetContextCreate(CurrentMemoryContext, "gpuagg pattern", ALLOCSET_DEFAULT_SIZES);
    MemoryContext outer = MemoryContextSwitchTo(memory);
    const char *characters = TextDatumGetCString(pattern);
    tokens->count = 0;
    if (!ends_in_escape(characters))
        add_pattern(tokens, any_case ? lower_case(characters, collation) : characters, any_case, collation);
    ga_make_distinct(tokens, true);
    MemoryContextSwitchTo(outer);
    MemoryContextDelete(memory);
}
