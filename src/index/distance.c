/* The functions behind <~> and <#>. */
#include "index/tokens.h"

#include "fmgr.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "core/search/key.h"

/* Short enough that copying one for each row costs little. */
#define REMEMBERED_BYTES 65536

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

static const GaTokens *tokens_of(FunctionCallInfo fcinfo, int side) {
    Call *call = call_state(fcinfo->flinfo);
    Operand *operand = &call->operands[side];
    const char *value = (const char *)PG_GETARG_VARLENA_PP(side);
    const int bytes = (int)VARSIZE_ANY(value);
    if (bytes != operand->value.len || memcmp(value, operand->value.data, bytes) != 0) {
        resetStringInfo(&operand->value);
        ga_tokenize(&operand->tokens, PointerGetDatum(value), call->type, PG_GET_COLLATION());
        if (bytes <= REMEMBERED_BYTES)
            appendBinaryStringInfo(&operand->value, value, bytes);
    }
    return &operand->tokens;
}

static Datum distance(FunctionCallInfo fcinfo, ga_metric metric) {
    const GaTokens *a = tokens_of(fcinfo, 0), *b = tokens_of(fcinfo, 1);
    const float4 result =
        ga_distance(metric, ga_shared_tokens(a->items, a->count, b->items, b->count), a->count, b->count);

    /* GCC can make a subtraction from zero a negation, and a scan's own distance is never -0. */
    PG_RETURN_FLOAT4(result == 0 ? 0 : result);
}

PG_FUNCTION_INFO_V1(gpuagg_jaccard_distance);
Datum gpuagg_jaccard_distance(PG_FUNCTION_ARGS) {
    return distance(fcinfo, GA_METRIC_JACCARD);
}

PG_FUNCTION_INFO_V1(gpuagg_overlap_distance);
Datum gpuagg_overlap_distance(PG_FUNCTION_ARGS) {
    return distance(fcinfo, GA_METRIC_OVERLAP);
}
