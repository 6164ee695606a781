#include "index/operators.h"

#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "index/patterns.h"

/* A threshold is read as six digits of text, and a distance is rounded. Rows this near are rechecked. */
#define THRESHOLD_SLACK 2e-6

/* No stretch of a row has more of the probe's trigrams than the row has, which bounds word similarity. */
static const struct {
    int strategy;
    GaOperator op;
} operators[] = {
    {GA_STRATEGY_SIMILAR, {GA_ROLE_THRESHOLD, GA_METRIC_JACCARD, "pg_trgm.similarity_threshold"}},
    {GA_STRATEGY_TRGM_DISTANCE, {GA_ROLE_DISTANCE, GA_METRIC_JACCARD}},
    {GA_STRATEGY_LIKE, {GA_ROLE_NEAREST, GA_METRIC_CONTAINS}},
    {GA_STRATEGY_ILIKE, {GA_ROLE_NEAREST, GA_METRIC_CONTAINS}},
    {GA_STRATEGY_WORD, {GA_ROLE_THRESHOLD, GA_METRIC_CONTAINS, "pg_trgm.word_similarity_threshold"}},
    {GA_STRATEGY_WORD_DISTANCE, {GA_ROLE_BOUND, GA_METRIC_CONTAINS}},
    {GA_STRATEGY_STRICT_WORD,
     {GA_ROLE_THRESHOLD, GA_METRIC_CONTAINS, "pg_trgm.strict_word_similarity_threshold"}},
    {GA_STRATEGY_STRICT_WORD_DISTANCE, {GA_ROLE_BOUND, GA_METRIC_CONTAINS}},
    {GA_STRATEGY_EQUAL, {GA_ROLE_NEAREST, GA_METRIC_JACCARD}},
    {GA_STRATEGY_JACCARD, {GA_ROLE_DISTANCE, GA_METRIC_JACCARD}},
    {GA_STRATEGY_OVERLAP, {GA_ROLE_DISTANCE, GA_METRIC_OVERLAP}},
    {GA_STRATEGY_COSINE, {GA_ROLE_DISTANCE, GA_METRIC_COSINE}},
    {GA_STRATEGY_CONTAINS_DISTANCE, {GA_ROLE_DISTANCE, GA_METRIC_CONTAINS}},
    {GA_STRATEGY_CONTAINED_DISTANCE, {GA_ROLE_DISTANCE, GA_METRIC_CONTAINED}},
    {GA_STRATEGY_EDITS, {GA_ROLE_BOUND, GA_METRIC_EDITS}},
    {GA_STRATEGY_ALIGNED, {GA_ROLE_DISTANCE, GA_METRIC_ALIGNED}},
    {GA_STRATEGY_CONTAINS, {GA_ROLE_NEAREST, GA_METRIC_CONTAINS}},
    {GA_STRATEGY_CONTAINED, {GA_ROLE_NEAREST, GA_METRIC_CONTAINED}},
    {GA_STRATEGY_INTERSECTS, {GA_ROLE_RELATED, GA_METRIC_OVERLAP}},
};

const GaOperator *ga_find_operator(int strategy) {
    for (size_t i = 0; i < lengthof(operators); i++)
        if (operators[i].strategy == strategy)
            return &operators[i].op;
    return NULL;
}

const GaOperator *ga_operator(int strategy) {
    const GaOperator *found = ga_find_operator(strategy);
    if (!found)
        elog(ERROR, "gpuagg has no strategy %d", strategy);
    return found;
}

static uint32 grade_at(double similarity) {
    return (uint32)((1 - Max(Min(similarity, 1), 0)) * GA_GRADE_UNRELATED);
}

static void apply_threshold(GaQuery *query, int strategy) {
    const double threshold = strtod(GetConfigOption(ga_operator(strategy)->threshold, false, false), NULL);
    query->last_grade = grade_at(threshold - THRESHOLD_SLACK);
    query->doubtful_distance = grade_at(threshold + THRESHOLD_SLACK);
    if (strategy == GA_STRATEGY_SIMILAR)
        query->doubtful_grade = query->doubtful_distance;
}

/* Integers are their own tokens. A NULL element has none, and is contained in no array. */
static bool tokens_decide(Relation index, int strategy, Datum argument) {
    if (index->rd_opcintype[0] == TEXTARRAYOID)
        return false;
    return strategy == GA_STRATEGY_INTERSECTS ||
           (strategy == GA_STRATEGY_CONTAINS && !array_contains_nulls(DatumGetArrayTypeP(argument)));
}

/* A nondeterministic collation can call texts equal that have no trigram in common. */
static void read_match(GaQuery *query, Relation index, int strategy, Datum argument) {
    const Oid collation = index->rd_indcollation[0];
    query->tokens.count = 0;
    if (!get_collation_isdeterministic(collation))
        query->metric = GA_METRIC_CONTAINS;
    else if (strategy != GA_STRATEGY_EQUAL)
        ga_tokenize_pattern(&query->tokens, argument, strategy == GA_STRATEGY_ILIKE, collation);
    else
        ga_tokenize_for_index(&query->tokens, argument, index);

    /* By Jaccard's distance, a text without trigrams is not even near itself. */
    if (strategy == GA_STRATEGY_EQUAL && query->metric == GA_METRIC_JACCARD && query->tokens.count == 0)
        query->metric = GA_METRIC_CONTAINED;
}

void ga_read_query(GaQuery *query, Relation index, int strategy, Datum argument) {
    const GaOperator *op = ga_operator(strategy);
    query->metric = op->metric;
    query->last_grade = op->role == GA_ROLE_RELATED ? GA_GRADE_UNRELATED - 1 : 0;
    query->doubtful_grade = 0;
    if (strategy == GA_STRATEGY_LIKE || strategy == GA_STRATEGY_ILIKE || strategy == GA_STRATEGY_EQUAL)
        read_match(query, index, strategy, argument);
    else
        ga_tokenize_for_index(&query->tokens, argument, index);
    if (strategy == GA_STRATEGY_ALIGNED && query->tokens.count > GA_MAX_ALIGNED_TOKENS)
        ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
                errmsg("probe has too many trigrams or elements for index \"%s\"",
                       RelationGetRelationName(index)),
                errdetail("It has %u, and the limit is %d.", query->tokens.count, GA_MAX_ALIGNED_TOKENS));
    if (op->role == GA_ROLE_THRESHOLD)
        apply_threshold(query, strategy);
    if (tokens_decide(index, strategy, argument))
        query->doubtful_grade = GA_NO_GRADE;

    /* Every row contains a probe without trigrams, but to pg_trgm none has a word like it. */
    if ((op->role == GA_ROLE_THRESHOLD || op->role == GA_ROLE_BOUND) && op->metric == GA_METRIC_CONTAINS &&
        query->tokens.count == 0)
        query->metric = GA_METRIC_JACCARD;
}
