#include "index/hazards.h"

#include "nodes/extensible.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "executor/nodes.h"

static List *listed_children(const Plan *plan) {
    switch (nodeTag(plan)) {
    case T_Append:
        return ((const Append *)plan)->appendplans;
    case T_MergeAppend:
        return ((const MergeAppend *)plan)->mergeplans;
    case T_BitmapAnd:
        return ((const BitmapAnd *)plan)->bitmapplans;
    case T_BitmapOr:
        return ((const BitmapOr *)plan)->bitmapplans;
    case T_CustomScan:
        return ((const CustomScan *)plan)->custom_plans;
    default:
        return NIL;
    }
}

List *ga_child_places(Plan *plan) {
    List *places = NIL;
    ListCell *cell;
    if (plan->lefttree)
        places = lappend(places, &plan->lefttree);
    if (plan->righttree)
        places = lappend(places, &plan->righttree);
    if (IsA(plan, SubqueryScan))
        places = lappend(places, &((SubqueryScan *)plan)->subplan);
    foreach (cell, listed_children(plan))
        places = lappend(places, &lfirst(cell));
    return places;
}

static void survey_plan(GaSurvey *survey, Plan *plan) {
    ListCell *cell, *number;
    if (!plan)
        return;
    survey->last_node_id = Max(survey->last_node_id, plan->plan_node_id);
    foreach (cell, plan->initPlan)
        foreach (number, lfirst_node(SubPlan, cell)->setParam)
            survey->lazy_parameters = bms_add_member(survey->lazy_parameters, lfirst_int(number));
    foreach (cell, ga_child_places(plan))
        survey_plan(survey, *(Plan **)lfirst(cell));
}

GaSurvey ga_survey(PlannedStmt *statement) {
    GaSurvey survey = {.statement = statement};
    ListCell *cell;
    survey_plan(&survey, statement->planTree);
    foreach (cell, statement->subplans)
        survey_plan(&survey, lfirst(cell));
    return survey;
}

bool ga_reads_all_first(const Plan *plan) {
    if (IsA(plan, Agg))
        return ((const Agg *)plan)->aggstrategy == AGG_PLAIN ||
               ((const Agg *)plan)->aggstrategy == AGG_HASHED;
    return IsA(plan, Sort) || IsA(plan, Hash);
}

/* A leakproof function raises no error that depends on its arguments. */
static bool can_fail(Oid function, void *unused) {
    static const Oid harmless[] = {F_LOWER_TEXT,  F_UPPER_TEXT, F_BTRIM_TEXT, F_LTRIM_TEXT, F_RTRIM_TEXT,
                                   F_TEXT_BPCHAR, F_TEXTCAT,    F_TEXTIN,     F_INT4OUT,    F_INT8OUT};
    for (size_t f = 0; f < lengthof(harmless); f++)
        if (function == harmless[f])
            return false;
    return !get_func_leakproof(function);
}

static GaHazard worse(GaHazard a, GaHazard b) {
    return Max(a, b);
}

static GaHazard whole_plan_hazard(const GaSurvey *survey, Plan *plan, bool started);

static GaHazard subplan_hazard(const GaSurvey *survey, int number, bool started) {
    return whole_plan_hazard(survey, list_nth(survey->statement->subplans, number - 1), started);
}

static GaHazard node_hazard(const GaSurvey *survey, Node *node) {
    switch (nodeTag(node)) {
    case T_List:
    case T_TargetEntry:
    case T_Var:
    case T_Const:
    case T_RelabelType:
    case T_BoolExpr:
    case T_NullTest:
    case T_BooleanTest:
    case T_CoalesceExpr:
    case T_CaseExpr:
    case T_CaseTestExpr:
    case T_FieldSelect:
        return GA_HARMLESS;
    case T_Param:
        return ((Param *)node)->paramkind == PARAM_EXEC &&
                       bms_is_member(((Param *)node)->paramid, survey->lazy_parameters)
                   ? GA_MAY_FAIL
                   : GA_HARMLESS;
    case T_FuncExpr:
    case T_OpExpr:
    case T_DistinctExpr:
    case T_ScalarArrayOpExpr:
    case T_CoerceViaIO:
        return check_functions_in_node(node, can_fail, NULL) ? GA_MAY_FAIL : GA_HARMLESS;
    case T_SubPlan:
        return worse(GA_MAY_FAIL, subplan_hazard(survey, ((SubPlan *)node)->plan_id, false));
    default:
        return GA_MAY_FAIL;
    }
}

typedef struct {
    const GaSurvey *survey;
    GaHazard worst;
} Walk;

static bool note_hazards(Node *node, void *argument) {
    Walk *walk = argument;
    if (node)
        walk->worst = worse(walk->worst, node_hazard(walk->survey, node));
    return expression_tree_walker(node, note_hazards, walk);
}

GaHazard ga_expression_hazard(const GaSurvey *survey, void *expression) {
    Walk walk = {survey, contain_volatile_functions(expression) ? GA_HAS_EFFECTS : GA_HARMLESS};
    note_hazards(expression, &walk);
    return walk.worst;
}

/* Of all that the node does, apart from its target list, its filter and its children. */
static GaHazard own_hazard(const GaSurvey *survey, Plan *plan, bool started) {
    switch (nodeTag(plan)) {
    case T_SeqScan:
    case T_NamedTuplestoreScan:
    case T_SubqueryScan:
    case T_BitmapAnd:
    case T_BitmapOr:
    case T_BitmapIndexScan:
    case T_ProjectSet:
    case T_Append:
    case T_MergeAppend:
    case T_Material:
    case T_Memoize:
    case T_Sort:
    case T_IncrementalSort:
    case T_Unique:
    case T_Group:
    case T_Agg:
    case T_WindowAgg:
    case T_SetOp:
    case T_Hash:
    case T_Gather:
    case T_GatherMerge:
        return GA_HARMLESS;
    case T_Limit:
        return started ? GA_HARMLESS
                       : ga_expression_hazard(
                             survey, list_make2(((Limit *)plan)->limitCount, ((Limit *)plan)->limitOffset));
    case T_IndexScan:
        return ga_expression_hazard(
            survey, list_make2(((IndexScan *)plan)->indexqualorig, ((IndexScan *)plan)->indexorderbyorig));
    case T_IndexOnlyScan:
        return ga_expression_hazard(
            survey, list_make2(((IndexOnlyScan *)plan)->indexqual, ((IndexOnlyScan *)plan)->indexorderby));
    case T_BitmapHeapScan:
        return ga_expression_hazard(survey, ((BitmapHeapScan *)plan)->bitmapqualorig);
    case T_TidScan:
        return ga_expression_hazard(survey, ((TidScan *)plan)->tidquals);
    case T_TidRangeScan:
        return ga_expression_hazard(survey, ((TidRangeScan *)plan)->tidrangequals);
    case T_ValuesScan:
        return ga_expression_hazard(survey, ((ValuesScan *)plan)->values_lists);
    case T_FunctionScan:
        return started ? GA_HARMLESS : ga_expression_hazard(survey, ((FunctionScan *)plan)->functions);
    case T_CteScan:
        return subplan_hazard(survey, ((CteScan *)plan)->ctePlanId, started);
    case T_ForeignScan:
        return worse(GA_MAY_FAIL, ga_expression_hazard(survey, ((ForeignScan *)plan)->fdw_exprs));
    case T_Result:
        return ga_expression_hazard(survey, ((Result *)plan)->resconstantqual);
    case T_NestLoop:
        return ga_expression_hazard(survey, ((Join *)plan)->joinqual);
    case T_HashJoin:
        return ga_expression_hazard(survey,
                                    list_make2(((Join *)plan)->joinqual, ((HashJoin *)plan)->hashclauses));
    case T_MergeJoin:
        return ga_expression_hazard(survey,
                                    list_make2(((Join *)plan)->joinqual, ((MergeJoin *)plan)->mergeclauses));
    case T_CustomScan:
        return started && ((CustomScan *)plan)->methods == &ga_agg_methods ? GA_MAY_FAIL : GA_HAS_EFFECTS;
    default:
        return GA_HAS_EFFECTS;
    }
}

/* What a node does only before its first row is no hazard, once it has surely been started. */
static GaHazard whole_plan_hazard(const GaSurvey *survey, Plan *plan, bool started) {
    GaHazard worst = worse(own_hazard(survey, plan, started),
                           ga_expression_hazard(survey, list_make2(plan->targetlist, plan->qual)));
    ListCell *cell;
    if (IsA(plan, CustomScan) || (started && ga_reads_all_first(plan)))
        return worst;
    foreach (cell, ga_child_places(plan))
        worst = worse(worst, whole_plan_hazard(survey, *(Plan **)lfirst(cell),
                                               started && foreach_current_index(cell) == 0));
    return worst;
}

GaHazard ga_plan_hazard(const GaSurvey *survey, Plan *plan) {
    return whole_plan_hazard(survey, plan, true);
}
