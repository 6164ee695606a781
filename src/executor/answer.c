#include "executor/answer.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/memutils.h"
#include "utils/sortsupport.h"

#include "executor/sift.h"

typedef struct {
    GaFunctionSpec *spec;
    ExprState *body;
    TupleTableSlot *inputs;
    GaSifter *sifter;
} Function;

typedef struct {
    Datum value;
    uint32 place;
    bool null;
} Ranked;

struct GaAnswerer {
    ExprContext *context;
    int nfunctions;
    Function *functions;
    MemoryContext memory; /* for one question, or for all those about values that are ranked together */
    Ranked *ranked;
    uint32 nranked;
};

/* Makes the inputs columns of an outer tuple, and describes that. */
static Node *read_inputs(Node *node, void *description) {
    const Param *input = (Param *)node;
    if (!node || !IsA(node, Param) || input->paramkind != PARAM_SUBLINK)
        return expression_tree_mutator(node, read_inputs, description);
    const AttrNumber column = (AttrNumber)(input->paramid + 1);
    TupleDescInitEntry(description, column, NULL, input->paramtype, input->paramtypmod, 0);
    return (Node *)makeVar(OUTER_VAR, column, input->paramtype, input->paramtypmod, input->paramcollid, 0);
}

GaAnswerer *ga_answerer_create(CustomScanState *feed) {
    const CustomScan *plan = (CustomScan *)feed->ss.ps.plan;
    List *specs = list_nth(plan->custom_private, GA_FEED_FUNCTIONS);
    if (!specs)
        return NULL;
    GaAnswerer *self = palloc0(sizeof *self);
    self->context = feed->ss.ps.ps_ExprContext;
    self->nfunctions = list_length(specs);
    self->functions = palloc0(self->nfunctions * sizeof(Function));
    self->memory = AllocSetContextCreate(CurrentMemoryContext, "gpuagg questions", ALLOCSET_DEFAULT_SIZES);
    for (int f = 0; f < self->nfunctions; f++) {
        Function *function = &self->functions[f];
        function->spec = ga_unwrap_spec(list_nth(specs, f));
        if (function->spec->sifts)
            function->sifter = ga_sifter_create(function->spec);
        if (OidIsValid(function->spec->sort_operator))
            continue;
        TupleDesc description = CreateTemplateTupleDesc(function->spec->ninputs);
        function->body =
            ExecInitExpr((Expr *)read_inputs(list_nth(plan->custom_exprs, f), description), NULL);
        function->inputs = ExecInitExtraTupleSlot(feed->ss.ps.state, description, &TTSOpsVirtual);
    }
    return self;
}

static void evaluate(GaAnswerer *self, const Function *function, const GaView *view, GaBatcher *answers) {
    TupleTableSlot *slot = self->context->ecxt_outertuple = function->inputs;
    MemoryContextSwitchTo(self->context->ecxt_per_tuple_memory);
    for (uint32 row = 0; row < view->rows && !answers->connection->failed; row++) {
        CHECK_FOR_INTERRUPTS();
        ResetExprContext(self->context);
        ExecClearTuple(slot);
        for (int i = 0; i < function->spec->ninputs; i++)
            slot->tts_values[i] =
                ga_view_datum(view, i, function->spec->inputs[i], row, &slot->tts_isnull[i]);
        ExecStoreVirtualTuple(slot);
        bool null;
        const Datum result = ExecEvalExpr(function->body, self->context, &null);
        ga_batcher_add_row(answers, &result, &null);
    }
}

static void collect(GaAnswerer *self, GaForm form, const GaView *view) {
    const size_t bytes = ((size_t)self->nranked + view->rows) * sizeof(Ranked);
    self->ranked =
        self->ranked ? repalloc_huge(self->ranked, bytes) : MemoryContextAllocHuge(self->memory, bytes);
    for (uint32 row = 0; row < view->rows; row++) {
        Ranked *next = &self->ranked[self->nranked];
        next->value = ga_view_datum(view, 0, form, row, &next->null);
        next->place = self->nranked++;
    }
}

static int compare_ranked(const void *left, const void *right, void *order) {
    const Ranked *a = left, *b = right;
    CHECK_FOR_INTERRUPTS();
    return ApplySortComparator(a->value, a->null, b->value, b->null, order);
}

/* Values that compare equal get the same rank, and NULL gets none. */
static void rank(GaAnswerer *self, const GaFunctionSpec *spec, GaBatcher *answers) {
    SortSupportData order = {.ssup_cxt = self->memory, .ssup_collation = spec->collation};
    PrepareSortSupportFromOrderingOp(spec->sort_operator, &order);
    qsort_arg(self->ranked, self->nranked, sizeof(Ranked), compare_ranked, &order);
    int32 *ranks = MemoryContextAllocHuge(self->memory, self->nranked * sizeof *ranks), next = 0;
    for (const Ranked *at = self->ranked; at < self->ranked + self->nranked; at++) {
        next += at > self->ranked && compare_ranked(at - 1, at, &order) != 0;
        ranks[at->place] = at->null ? -1 : next;
    }
    for (uint32 place = 0; place < self->nranked; place++)
        ga_batcher_add_row(answers, &(Datum){Int32GetDatum(ranks[place])}, &(bool){ranks[place] < 0});
}

static void forget_questions(GaAnswerer *self) {
    MemoryContextReset(self->memory);
    self->ranked = NULL;
    self->nranked = 0;
}

static void answer(GaConnection *connection, const ga_message *question, void *answerer) {
    GaAnswerer *self = answerer;
    const bool more = question->value;
    if (question->number >= (uint32)self->nfunctions) {
        ga_set_failure(connection, GA_CANNOT_RUN, "the service sent an unexpected message");
        return;
    }
    const Function *function = &self->functions[question->number];
    const GaFunctionSpec *spec = function->spec;
    MemoryContext outer = MemoryContextSwitchTo(self->memory);
    uint8 kinds[GA_MAX_INPUTS];
    for (int i = 0; i < spec->ninputs; i++)
        kinds[i] = ga_form_kind(spec->inputs[i]);

    /* The answers go into the same mailbox. */
    GaView view;
    const size_t bytes = ga_batch_bytes(ga_mailbox(connection));
    if (ga_view_batch(connection, memcpy(palloc(bytes), ga_mailbox(connection), bytes), bytes, kinds,
                      spec->ninputs, &view)) {
        GaBatcher *answers = ga_batcher_for_answers(connection, spec->form);
        if (!OidIsValid(spec->sort_operator)) {
            evaluate(self, function, &view, answers);
        } else if (function->sifter) {
            ga_sift(function->sifter, &view, answers);
        } else {
            collect(self, spec->inputs[0], &view);
            if (more)
                ga_batcher_reserve(answers, 0, 0);
            else
                rank(self, spec, answers);
        }
        ga_batcher_finish(answers);
    }
    MemoryContextSwitchTo(outer);
    if (!more)
        forget_questions(self);
}

void ga_listen(GaConnection *connection, GaAnswerer *answerer) {
    connection->answer = answerer ? answer : NULL;
    connection->answerer = answerer;
    if (!answerer)
        return;
    forget_questions(answerer);
    for (int f = 0; f < answerer->nfunctions; f++)
        if (answerer->functions[f].sifter)
            ga_sifter_forget(answerer->functions[f].sifter);
}
