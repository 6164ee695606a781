/* Tells which functions' answers the service may remember, and names them. */
#include "planner/compile.h"

#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "common/cryptohash.h"
#include "common/sha2.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

/* Some immutable functions of other types follow a setting or a catalog, and so does quote_ident. */
static bool is_plain_type(Oid type) {
    return type == TEXTOID || type == VARCHAROID || type == BPCHAROID || type == BOOLOID || type == INT4OID ||
           type == TEXTARRAYOID || type == BPCHARARRAYOID;
}

static bool function_may_change(Oid function, void *unused) {
    return function >= FirstGenbkiObjectId || function == F_QUOTE_IDENT ||
           func_volatile(function) != PROVOLATILE_IMMUTABLE;
}

/* A collation of a user's can be dropped, and its OID used again. */
static bool may_change(Node *node, void *unused) {
    if (!node)
        return false;
    switch (nodeTag(node)) {
    case T_List:
    case T_CaseWhen:
        return expression_tree_walker(node, may_change, NULL);
    case T_Param:
        return ((Param *)node)->paramkind != PARAM_SUBLINK || !is_plain_type(exprType(node));
    case T_BoolExpr:
    case T_BooleanTest:
    case T_CaseExpr:
    case T_CoalesceExpr:
    case T_Const:
    case T_FuncExpr:
    case T_NullTest:
    case T_OpExpr:
    case T_RelabelType:
    case T_ScalarArrayOpExpr:
        return !is_plain_type(exprType(node)) || exprInputCollation(node) >= FirstNormalObjectId ||
               check_functions_in_node(node, function_may_change, NULL) ||
               expression_tree_walker(node, may_change, NULL);
    default:
        return true;
    }
}

/* Before version 17, a node's text has its place in the query. */
static void drop_locations(char *text) {
    static const char label[] = ":location ";
    char *to = text;
    for (const char *from = text; *from; *to++ = *from++)
        if (strncmp(from, label, strlen(label)) == 0)
            from += strlen(label) + strspn(from + strlen(label), "-0123456789");
    *to = '\0';
}

ga_identity ga_identify_function(const GaFunctionSpec *function, Expr *body) {
    const bool ranks = OidIsValid(function->sort_operator);
    if (function->sifts || !memchr(function->inputs, GA_FORM_TEXT, function->ninputs) ||
        (ranks ? function->sort_operator >= FirstGenbkiObjectId || function->collation >= FirstNormalObjectId
               : may_change((Node *)body, NULL)))
        return (ga_identity){0};
    char *text = ranks ? psprintf("%u %u", function->sort_operator, function->collation) : nodeToString(body);
    drop_locations(text);
    uint8 digest[PG_SHA256_DIGEST_LENGTH];
    pg_cryptohash_ctx *hash = pg_cryptohash_create(PG_SHA256);
    if (pg_cryptohash_init(hash) < 0 || pg_cryptohash_update(hash, (uint8 *)text, strlen(text)) < 0 ||
        pg_cryptohash_final(hash, digest, sizeof digest) < 0)
        elog(ERROR, "could not hash an expression: %s", pg_cryptohash_error(hash));
    pg_cryptohash_free(hash);
    ga_identity identity;
    memcpy(&identity, digest, sizeof identity);
    return identity;
}
