/* The functions behind the distances that are not pg_trgm's. */
#include "index/tokens.h"

#include "fmgr.h"
#include "mb/pg_wchar.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "core/search/key.h"
#include "index/edits.h"

/* Short enough that copying one for each row costs little. */
#define REMEMBERED_BYTES 65536

/* Edit distance takes a step for each pair of characters, and cannot be cancelled meanwhile. */
#define MOST_EDIT_PAIRS 100000000

/* One argument is usually the same from call to call. */
typedef struct {
    GaTokens tokens;
    StringInfoData value; /* empty if the tokens are of nothing that was remembered */
} Operand;

typedef struct {
    Oid type;
    Operand operands[2];
} Call;

static Call *call_state(FmgrInfo *function) {
    if (function->fn_extra)
        return function->fn_extra;
    Oid *types;
    int count;
    get_func_signature(function->fn_oid, &types, &count);
    MemoryContext outer = MemoryContextSwitchTo(function->fn_mcxt);
    Call *call = palloc(sizeof *call);
    call->type = types[0];
    for (int side = 0; side < 2; side++) {
        call->operands[side].tokens = ga_tokens_create();
        initStringInfo(&call->operands[side].value);
    }
    MemoryContextSwitchTo(outer);
    return function->fn_extra = call;
}

static const GaTokens *tokens_of(FunctionCallInfo fcinfo, int side, GaTokenForm form) {
    Call *call = call_state(fcinfo->flinfo);
    Operand *operand = &call->operands[side];
    const char *value = (const char *)PG_GETARG_VARLENA_PP(side);
    const int bytes = (int)VARSIZE_ANY(value);
    if (bytes != operand->value.len || memcmp(value, operand->value.data, bytes) != 0) {
        resetStringInfo(&operand->value);
        ga_tokenize(&operand->tokens, PointerGetDatum(value), call->type, PG_GET_COLLATION(), form);
        if (bytes <= REMEMBERED_BYTES)
            appendBinaryStringInfo(&operand->value, value, bytes);
    }
    return &operand->tokens;
}

static Datum distance(FunctionCallInfo fcinfo, ga_metric metric) {
    const GaTokens *row = tokens_of(fcinfo, 0, GA_TOKEN_SET), *probe = tokens_of(fcinfo, 1, GA_TOKEN_SET);
    const uint32 shared = ga_shared_tokens(row->items, row->count, probe->items, probe->count);
    PG_RETURN_FLOAT4(ga_distance(metric, shared, probe->count, row->count));
}

PG_FUNCTION_INFO_V1(gpuagg_jaccard_distance);
Datum gpuagg_jaccard_distance(PG_FUNCTION_ARGS) {
    return distance(fcinfo, GA_METRIC_JACCARD);
}

PG_FUNCTION_INFO_V1(gpuagg_overlap_distance);
Datum gpuagg_overlap_distance(PG_FUNCTION_ARGS) {
    return distance(fcinfo, GA_METRIC_OVERLAP);
}

PG_FUNCTION_INFO_V1(gpuagg_cosine_distance);
Datum gpuagg_cosine_distance(PG_FUNCTION_ARGS) {
    return distance(fcinfo, GA_METRIC_COSINE);
}

PG_FUNCTION_INFO_V1(gpuagg_contains_distance);
Datum gpuagg_contains_distance(PG_FUNCTION_ARGS) {
    return distance(fcinfo, GA_METRIC_CONTAINS);
}

PG_FUNCTION_INFO_V1(gpuagg_contained_distance);
Datum gpuagg_contained_distance(PG_FUNCTION_ARGS) {
    return distance(fcinfo, GA_METRIC_CONTAINED);
}

PG_FUNCTION_INFO_V1(gpuagg_aligned_distance);
Datum gpuagg_aligned_distance(PG_FUNCTION_ARGS) {
    const GaTokens *a = tokens_of(fcinfo, 0, GA_TOKEN_SEQUENCE), *b = tokens_of(fcinfo, 1, GA_TOKEN_SEQUENCE);
    const uint32 aligned = ga_aligned_tokens(a->items, a->count, b->items, b->count);
    PG_RETURN_FLOAT4(ga_distance(GA_METRIC_ALIGNED, aligned, b->count, a->count));
}

bool ga_too_long_for_edits(const text *left, const text *right) {
    const char *a = VARDATA_ANY(left), *b = VARDATA_ANY(right);
    const int a_bytes = (int)VARSIZE_ANY_EXHDR(left), b_bytes = (int)VARSIZE_ANY_EXHDR(right);
    return (int64)a_bytes * b_bytes > MOST_EDIT_PAIRS &&
           (int64)pg_mbstrlen_with_len(a, a_bytes) * pg_mbstrlen_with_len(b, b_bytes) > MOST_EDIT_PAIRS;
}

PG_FUNCTION_INFO_V1(gpuagg_edit_distance);
Datum gpuagg_edit_distance(PG_FUNCTION_ARGS) {
    const text *a = PG_GETARG_TEXT_PP(0), *b = PG_GETARG_TEXT_PP(1);
    if (ga_too_long_for_edits(a, b))
        ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
                errmsg("texts are too long for edit distance"),
                errdetail("The product of their lengths can be at most %d.", MOST_EDIT_PAIRS));
    if (!fcinfo->flinfo->fn_extra)
        fcinfo->flinfo->fn_extra = ga_edits_create(fcinfo->flinfo->fn_mcxt);
    ga_edits_set_probe(fcinfo->flinfo->fn_extra, b);
    PG_RETURN_FLOAT4((float4)ga_count_edits(fcinfo->flinfo->fn_extra, a, PG_UINT32_MAX));
}
