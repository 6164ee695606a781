/* amvalidate(): a class has a type with tokens, no support functions, and operators that the scan knows. */
#include "index/handler.h"

#include "access/amvalidate.h"
#include "access/htup_details.h"
#include "catalog/pg_amop.h"
#include "catalog/pg_opclass.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/regproc.h"
#include "utils/syscache.h"

#include "index/operators.h"

static bool complain(Form_pg_opclass class, const char *problem) {
    ereport(INFO, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
            errmsg("operator class \"%s\" of access method gpuagg %s", NameStr(class->opcname), problem));
    return false;
}

static bool is_valid_operator(Form_pg_amop member, Oid indexed) {
    const GaOperator *op = ga_find_operator(member->amopstrategy);
    const Oid type = member->amoplefttype;
    if (!op || member->amoprighttype != type)
        return false;
    if (member->amopstrategy >= GA_STRATEGY_CONTAINS ? type != ANYARRAYOID
        : member->amopstrategy < GA_STRATEGY_JACCARD ? type != TEXTOID
                                                     : !ga_token_width(type))
        return false;
    const GaTokenForm form = member->amopstrategy == GA_STRATEGY_EDITS     ? GA_TOKEN_GRAMS
                             : member->amopstrategy == GA_STRATEGY_ALIGNED ? GA_TOKEN_SEQUENCE
                                                                           : GA_TOKEN_SET;
    if (form != ga_family_form(member->amopfamily, type == ANYARRAYOID ? indexed : type))
        return false;
    if (op->role != GA_ROLE_DISTANCE && op->role != GA_ROLE_BOUND)
        return member->amoppurpose == AMOP_SEARCH &&
               check_amop_signature(member->amopopr, BOOLOID, type, type);
    return member->amoppurpose == AMOP_ORDER && opfamily_can_sort_type(member->amopsortfamily, FLOAT4OID) &&
           check_amop_signature(member->amopopr, FLOAT4OID, type, type);
}

bool ga_validate(Oid operator_class) {
    HeapTuple row = SearchSysCache1(CLAOID, ObjectIdGetDatum(operator_class));
    if (!HeapTupleIsValid(row))
        elog(ERROR, "cache lookup failed for operator class %u", operator_class);
    Form_pg_opclass class = (Form_pg_opclass)GETSTRUCT(row);
    CatCList *operators = SearchSysCacheList1(AMOPSTRATEGY, ObjectIdGetDatum(class->opcfamily));
    bool valid = true, any = false;
    for (int i = 0; i < operators->n_members; i++) {
        Form_pg_amop member = (Form_pg_amop)GETSTRUCT(&operators->members[i]->tuple);
        any |= member->amoplefttype == class->opcintype;
        if (!is_valid_operator(member, class->opcintype))
            valid = complain(class, psprintf("has operator %s, which does not fit strategy %d",
                                             format_operator(member->amopopr), member->amopstrategy));
    }
    if (!any)
        valid = complain(class, psprintf("has no operator for type %s", format_type_be(class->opcintype)));
    ReleaseCatCacheList(operators);
    ReleaseSysCache(row);
    return valid;
}
