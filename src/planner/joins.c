#include "planner/joins.h"

#include "access/transam.h"
#include "lib/ilist.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "extension/settings.h"

/* Shares of cpu_operator_cost for each row that is looked up, kept or made. Only their ratios matter much. */
#define LOOK_UP_SHARE 0.05
#define KEEP_SHARE 0.4
#define MAKE_SHARE 0.1

/* A table is often resident, and is otherwise read by many processes. */
#define READ_SHARE 0.05

typedef struct {
    RelOptInfo *rel, *outer, *inner;
    JoinType type;
    List *conditions;
} Candidate;

/* One query level's candidates, smaller joins first. It leaves `levels` when the planner's memory goes. */
typedef struct {
    dlist_node link;
    MemoryContextCallback cleanup;
    const PlannerInfo *root;
    List *candidates;
} Level;

static dlist_head levels = DLIST_STATIC_INIT(levels);
static set_join_pathlist_hook_type next_join_hook;

static void forget_level(void *level) {
    dlist_delete(&((Level *)level)->link);
}

static Level *find_level(const PlannerInfo *root) {
    dlist_iter each;
    dlist_foreach(each, &levels) {
        Level *level = dlist_container(Level, link, each.cur);
        if (level->root == root)
            return level;
    }
    return NULL;
}

/* The genetic optimizer, which sets join_search_private, throws away the relations that it tries. */
static void note_candidate(PlannerInfo *root, RelOptInfo *rel, RelOptInfo *outer, RelOptInfo *inner,
                           JoinType type, JoinPathExtraData *extra) {
    const Query *parse = root->parse;
    if (next_join_hook)
        next_join_hook(root, rel, outer, inner, type, extra);
    if (ga_settings.mode == GA_MODE_OFF || !(parse->hasAggs || parse->groupClause || parse->distinctClause) ||
        root->join_search_private || IS_OTHER_REL(rel) ||
        (type != JOIN_INNER && type != JOIN_LEFT && type != JOIN_SEMI && type != JOIN_ANTI))
        return;
    MemoryContext memory = GetMemoryChunkContext(root), caller = MemoryContextSwitchTo(memory);
    Level *level = find_level(root);
    if (!level) {
        level = palloc0(sizeof *level);
        level->root = root;
        level->cleanup = (MemoryContextCallback){.func = forget_level, .arg = level};
        MemoryContextRegisterResetCallback(memory, &level->cleanup);
        dlist_push_head(&levels, &level->link);
    }
    if (memory == caller) {
        Candidate *candidate = palloc(sizeof *candidate);
        *candidate = (Candidate){rel, outer, inner, type, extra->restrictlist};
        level->candidates = lappend(level->candidates, candidate);
    }
    MemoryContextSwitchTo(caller);
}

void ga_install_join_hook(void) {
    next_join_hook = set_join_pathlist_hook;
    set_join_pathlist_hook = note_candidate;
}

/* Two char columns have the same bytes for equal values only if they have the same length. */
static bool add_key(GaJoin *join, const RestrictInfo *condition) {
    const OpExpr *test = (OpExpr *)condition->clause;
    if (!condition->can_join || test->opno >= FirstGenbkiObjectId ||
        list_length(join->outer_keys) == GA_MAX_INPUTS ||
        (!OidIsValid(condition->hashjoinoperator) && !condition->mergeopfamilies) ||
        strcmp(get_opname(test->opno), "=") != 0)
        return false;
    const bool swapped = !bms_is_subset(condition->left_relids, join->outer->relids);
    Expr *outer = list_nth(test->args, swapped), *inner = list_nth(test->args, !swapped);
    const GaType a = ga_type_of(ga_strip(outer)), b = ga_type_of(ga_strip(inner));
    if (!bms_is_subset(swapped ? condition->right_relids : condition->left_relids, join->outer->relids) ||
        !bms_is_subset(swapped ? condition->left_relids : condition->right_relids, join->inner->relids) ||
        a.family != b.family || !ga_family_has_equality(a.family) ||
        !ga_compares_by_bytes(a, test->inputcollid))
        return false;
    const bool unpad = a.family == GA_FAMILY_BPCHAR && (a.typmod != b.typmod || a.typmod < VARHDRSZ);
    join->outer_keys = lappend(join->outer_keys, unpad ? ga_unpadded(outer) : outer);
    join->inner_keys = lappend(join->inner_keys, unpad ? ga_unpadded(inner) : inner);
    join->functions = lappend_oid(join->functions, get_opcode(test->opno));
    return true;
}

/* Only an inner join's conditions can wait until after it. An outer join is also given those that come after.
 */
static bool sort_conditions(GaJoin *join, const Candidate *candidate) {
    ListCell *cell;
    foreach (cell, candidate->conditions) {
        const RestrictInfo *condition = lfirst(cell);
        const bool later =
            IS_OUTER_JOIN(candidate->type) && RINFO_IS_PUSHED_DOWN(condition, join->rel->relids);
        if (!later && add_key(join, condition))
            continue;
        if (!later && candidate->type != JOIN_INNER)
            return false;
        join->filters = lappend(join->filters, condition->clause);
    }
    return join->outer_keys != NIL;
}

static Cost reading_cost(const RelOptInfo *rel) {
    return READ_SHARE * (rel->pages * seq_page_cost + rel->tuples * cpu_tuple_cost);
}

bool ga_is_better_fetched(const RelOptInfo *rel) {
    return rel->pages > 0 && rel->cheapest_total_path->total_cost < reading_cost(rel);
}

static Cost cost_of(HTAB *choices, RelOptInfo *rel) {
    const GaJoin *join = hash_search(choices, &rel, HASH_FIND, NULL);
    const Cost stock = rel->cheapest_total_path->total_cost + rel->rows * cpu_tuple_cost;
    if (join)
        return join->cost;
    return IS_SIMPLE_REL(rel) && rel->rtekind == RTE_RELATION ? Min(reading_cost(rel), stock) : stock;
}

HTAB *ga_choose_joins(PlannerInfo *root, const RelOptInfo *top) {
    HASHCTL layout = {
        .keysize = sizeof(RelOptInfo *), .entrysize = sizeof(GaJoin), .hcxt = CurrentMemoryContext};
    HTAB *choices = hash_create("gpuagg joins", 16, &layout, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
    const Level *level = find_level(root);
    ListCell *cell;
    foreach (cell, level ? level->candidates : NIL) {
        const Candidate *candidate = lfirst(cell);
        GaJoin join = {candidate->rel, candidate->outer, candidate->inner,
                       .type = candidate->type == JOIN_INNER  ? GA_JOIN_INNER
                               : candidate->type == JOIN_LEFT ? GA_JOIN_LEFT
                               : candidate->type == JOIN_SEMI ? GA_JOIN_SEMI
                                                              : GA_JOIN_ANTI};
        join.cost = cost_of(choices, join.outer) + cost_of(choices, join.inner) +
                    cpu_operator_cost * (join.outer->rows * LOOK_UP_SHARE + join.inner->rows * KEEP_SHARE +
                                         join.rel->rows * MAKE_SHARE);
        const bool any = hash_search(choices, &join.rel, HASH_FIND, NULL) != NULL;
        if (((join.rel == top && !any) || join.cost < cost_of(choices, join.rel)) &&
            sort_conditions(&join, candidate))
            *(GaJoin *)hash_search(choices, &join.rel, HASH_ENTER, NULL) = join;
    }
    return choices;
}

static const char *name_of(PlannerInfo *root, Expr *key) {
    const Var *column = (Var *)strip_implicit_coercions((Node *)ga_strip(key));
    if (!IsA(column, Var))
        return "(expression)";
    RangeTblEntry *table = planner_rt_fetch(column->varno, root);
    return quote_qualified_identifier(table->eref->aliasname,
                                      get_rte_attribute_name(table, column->varattno));
}

char *ga_describe_join(PlannerInfo *root, const GaJoin *join) {
    static const char *const types[] = {
        [GA_JOIN_INNER] = "inner", [GA_JOIN_LEFT] = "left", [GA_JOIN_SEMI] = "semi", [GA_JOIN_ANTI] = "anti"};
    StringInfoData text;
    ListCell *outer;
    initStringInfo(&text);
    appendStringInfo(&text, "%s on", types[join->type]);
    foreach (outer, join->outer_keys)
        appendStringInfo(&text, "%s %s = %s", foreach_current_index(outer) ? " AND" : "",
                         name_of(root, lfirst(outer)),
                         name_of(root, list_nth(join->inner_keys, foreach_current_index(outer))));
    if (join->filters)
        appendStringInfoString(&text, " with a filter");
    return text.data;
}
