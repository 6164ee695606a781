#include "executor/sift.h"

#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/sortsupport.h"

/* For each key: its low word, its high word and its tag. */
#define KEY_WORDS 3

struct GaSifter {
    const GaFunctionSpec *spec;
    SortSupportData order;
    int nwords; /* in an entry, before its Datum */
    MemoryContext memory;
    HTAB *firsts; /* each group's first value so far, or NULL */
};

GaSifter *ga_sifter_create(const GaFunctionSpec *spec) {
    GaSifter *self = palloc0(sizeof *self);
    self->spec = spec;
    self->nwords = Max((spec->ninputs - 1) * KEY_WORDS, 1);
    self->memory = AllocSetContextCreate(CurrentMemoryContext, "gpuagg sifter", ALLOCSET_DEFAULT_SIZES);
    self->order = (SortSupportData){.ssup_cxt = CurrentMemoryContext, .ssup_collation = spec->collation};
    PrepareSortSupportFromOrderingOp(spec->sort_operator, &self->order);
    return self;
}

void ga_sifter_forget(GaSifter *self) {
    MemoryContextReset(self->memory);
    self->firsts = NULL;
}

static Datum *find_first(GaSifter *self, const GaView *view, uint32 row, bool *found) {
    int64 key[GA_MAX_INPUTS * KEY_WORDS] = {0}, *word = key;
    for (int i = 1; i < self->spec->ninputs; i++, word += KEY_WORDS) {
        const ga_value value = ga_column_value(&view->columns[i], row);
        word[0] = value.tag == GA_TAG_NULL ? 0 : value.low;
        word[1] = value.tag == GA_TAG_NULL ? 0 : value.high;
        word[2] = value.tag;
    }
    if (!self->firsts) {
        HASHCTL layout = {.keysize = self->nwords * sizeof(int64),
                          .entrysize = self->nwords * sizeof(int64) + sizeof(Datum),
                          .hcxt = self->memory};
        self->firsts = hash_create("gpuagg firsts", 256, &layout, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
    }
    return (Datum *)hash_search(self->firsts, key, HASH_ENTER, found) + self->nwords;
}

static bool comes_first(GaSifter *self, const GaView *view, uint32 row) {
    const GaForm form = self->spec->inputs[0];
    bool null, found;
    const Datum value = ga_view_datum(view, 0, form, row, &null);
    if (null)
        return false;
    Datum *first = find_first(self, view, row, &found);
    if (found && ApplySortComparator(value, false, *first, false, &self->order) >= 0)
        return false;
    if (found && !ga_form_is_datum(form))
        pfree(DatumGetPointer(*first));
    MemoryContext outer = MemoryContextSwitchTo(self->memory);
    *first = datumCopy(value, ga_form_is_datum(form), form == GA_FORM_TEXT ? -1 : (int)sizeof(ga_i128));
    MemoryContextSwitchTo(outer);
    return true;
}

void ga_sift(GaSifter *self, const GaView *questions, GaBatcher *answers) {
    if (MemoryContextMemAllocated(self->memory, true) > get_hash_memory_limit())
        ga_sifter_forget(self);
    for (uint32 row = 0; row < questions->rows && !answers->connection->failed; row++) {
        CHECK_FOR_INTERRUPTS();
        ga_batcher_add_row(answers, &(Datum){BoolGetDatum(true)},
                           &(bool){!comes_first(self, questions, row)});
    }
}
