#include "index/tokens.h"

#include "access/detoast.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "index/handler.h"

#define MAX_INDEXED_MEGABYTES 32
#define MOST_ROUGH_TOKENS 1024

/* Up to here, counting the words below each one beats a sort, whose branches cannot be predicted. */
#define FEW_WORDS 48

#define ST_SORT ga_sort_words
#define ST_ELEMENT_TYPE uint64
#define ST_COMPARE(a, b) ((*(a) > *(b)) - (*(a) < *(b)))
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE
#define ST_DEFINE
#include "lib/sort_template.h"

GaTokens ga_tokens_create(void) {
    return (GaTokens){.items = palloc(64 * sizeof(uint64)), .capacity = 64};
}

/* A trigram leaves room for its place, which makes the words distinct. The compiler vectorises the loop. */
static void sort_few_trigrams(uint64 *items, uint32 count) {
    int32 words[FEW_WORDS];
    uint32 padded = 0;
    for (; padded < count; padded++)
        words[padded] = (int32)(items[padded] << 6 | padded);
    while (padded % 8 != 0)
        words[padded++] = PG_INT32_MAX;
    for (uint32 i = 0; i < count; i++) {
        int32 below[8] = {0};
        for (const int32 *eight = words; eight < words + padded; eight += 8)
            for (int j = 0; j < 8; j++)
                below[j] += eight[j] < words[i];
        items[below[0] + below[1] + below[2] + below[3] + below[4] + below[5] + below[6] + below[7]] =
            (uint64)words[i] >> 6;
    }
}

void ga_make_distinct(GaTokens *tokens, bool trigrams) {
    if (trigrams && tokens->count <= FEW_WORDS)
        sort_few_trigrams(tokens->items, tokens->count);
    else
        ga_sort_words(tokens->items, tokens->count);
    uint32 kept = tokens->count > 0;
    for (uint32 i = 1; i < tokens->count; i++) {
        tokens->items[kept] = tokens->items[i];
        kept += tokens->items[kept] != tokens->items[kept - 1];
    }
    tokens->count = kept;
}

/* Only a set can still shrink, so the others are refused as soon as they are too long. */
static void check_length(const GaTokens *tokens) {
    if (tokens->form != GA_TOKEN_SET && tokens->count > GA_MAX_TOKENS)
        ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
                errmsg("value is too long for gpuagg to compare"),
                tokens->form == GA_TOKEN_GRAMS
                    ? errdetail("The limit is %d characters.", (GA_MAX_TOKENS - 1) / 2)
                    : errdetail("The limit is %d trigrams or elements.", GA_MAX_TOKENS));
}

void ga_tokens_grow(GaTokens *tokens) {
    check_length(tokens);
    if (tokens->form == GA_TOKEN_SET && tokens->count >= 1 << 16)
        ga_make_distinct(tokens, false);
    if (tokens->count <= tokens->capacity / 2)
        return;
    tokens->items = repalloc(tokens->items, (size_t)tokens->capacity * 2 * sizeof(uint64));
    tokens->capacity *= 2;
}

uint32 ga_token_width(Oid type) {
    if (type == TEXTOID || type == INT2ARRAYOID || type == INT4ARRAYOID)
        return sizeof(uint32);
    return type == INT8ARRAYOID || type == TEXTARRAYOID ? sizeof(uint64) : 0;
}

/* This hash is equal for texts that the collation calls equal, and partitioning keeps it stable. */
static uint64 element_token(Datum element, Oid type, Oid collation) {
    switch (type) {
    case INT2OID:
        return (uint32)DatumGetInt16(element);
    case INT4OID:
        return (uint32)DatumGetInt32(element);
    case INT8OID:
        return (uint64)DatumGetInt64(element);
    default:
        return DatumGetUInt64(
            DirectFunctionCall2Coll(hashtextextended, collation, element, Int64GetDatum(0)));
    }
}

static void add_elements(GaTokens *tokens, ArrayType *array, Oid collation) {
    ArrayIterator iterator = array_create_iterator(array, 0, NULL);
    Datum element;
    for (bool null; array_iterate(iterator, &element, &null);)
        if (!null)
            ga_tokens_add(tokens, element_token(element, ARR_ELEMTYPE(array), collation));
    array_free_iterator(iterator);
}

void ga_tokenize(GaTokens *tokens, Datum value, Oid type, Oid collation, GaTokenForm form) {
    void *plain = type == TEXTOID ? PG_DETOAST_DATUM_PACKED(value) : PG_DETOAST_DATUM(value);
    tokens->count = 0;
    tokens->form = form;
    if (form == GA_TOKEN_GRAMS)
        ga_add_grams(tokens, VARDATA_ANY(plain), VARSIZE_ANY_EXHDR(plain));
    else if (type == TEXTOID)
        ga_add_trigrams(tokens, VARDATA_ANY(plain), VARSIZE_ANY_EXHDR(plain));
    else
        add_elements(tokens, plain, collation);
    if (form == GA_TOKEN_SET && !(tokens->rough && tokens->count <= MOST_ROUGH_TOKENS))
        ga_make_distinct(tokens, type == TEXTOID);
    check_length(tokens);
    if (plain != DatumGetPointer(value))
        pfree(plain);
}

GaTokenForm ga_family_form(Oid family, Oid type) {
    if (type == TEXTOID && OidIsValid(get_opfamily_member(family, type, type, GA_STRATEGY_EDITS)))
        return GA_TOKEN_GRAMS;
    return OidIsValid(get_opfamily_member(family, type, type, GA_STRATEGY_ALIGNED)) ? GA_TOKEN_SEQUENCE
                                                                                    : GA_TOKEN_SET;
}

GaTokenForm ga_index_form(Relation index) {
    if (!index->rd_amcache) {
        const GaTokenForm form = ga_family_form(index->rd_opfamily[0], index->rd_opcintype[0]);
        index->rd_amcache = MemoryContextAlloc(index->rd_indexcxt, sizeof form);
        *(GaTokenForm *)index->rd_amcache = form;
    }
    return *(const GaTokenForm *)index->rd_amcache;
}

void ga_tokenize_for_index(GaTokens *tokens, Datum value, Relation index) {
    if (toast_raw_datum_size(value) > ((size_t)MAX_INDEXED_MEGABYTES << 20) + VARHDRSZ)
        ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
                errmsg("value is too long for index \"%s\"", RelationGetRelationName(index)),
                errdetail("The limit is %d MB.", MAX_INDEXED_MEGABYTES));
    ga_tokenize(tokens, value, index->rd_opcintype[0], index->rd_indcollation[0], ga_index_form(index));
    if (tokens->count > GA_MAX_TOKENS)
        ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
                errmsg("value has too many distinct trigrams or elements for index \"%s\"",
                       RelationGetRelationName(index)),
                errdetail("It has %u, and the limit is %d.", tokens->count, GA_MAX_TOKENS));
}

uint32 ga_aligned_tokens(const uint64 *a, uint32 a_count, const uint64 *b, uint32 b_count) {
    uint32 best = 0;
    for (uint32 diagonal = 1; diagonal < a_count + b_count; diagonal++) {
        best = ga_better_diagonal(a, a_count, b, b_count, diagonal, best);
        CHECK_FOR_INTERRUPTS();
    }
    return best;
}
