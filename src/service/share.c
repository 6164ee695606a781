#include "service/share.h"

/* The step from which all the keys exist. */
static int keys_made_at(const ga_query *query) {
    int step = 0;
    for (int k = 0; k < query->plan->nkeys; k++)
        step = GA_MAX(step, query->made_at[ga_key_column(query->plan, k)]);
    return step;
}

/* Returns a new mask of the live rows that are in the share. */
static uint8_t *mark_share(const ga_query *query, ga_rows *rows, bool in_batches) {
    const ga_plan *plan = query->plan;
    uint8_t *live = ga_scratch_take(&rows->scratch, ga_rows_padded(rows));
    ga_rows_upload(rows);
    ga_share_args args = {.frame = rows->frame,
                          .hashes =
                              ga_scratch_zeroed(&rows->scratch, ga_rows_padded(rows) * sizeof(uint32_t)),
                          .share = query->request->share,
                          .in_batches = in_batches};
    for (int k = 0; k < plan->nkeys; k++) {
        args.column = (uint8_t)ga_key_column(plan, k);
        args.kind = plan->row_kinds[args.column];
        args.live = k == plan->nkeys - 1 ? live : NULL;
        ga_dictionary *dictionary = in_batches ? NULL : query->dictionaries[args.column];
        if (!dictionary) {
            ga_rows_launch(rows, GA_KERNEL_mark_share, &args);
            continue;
        }
        ga_lock_shared(&dictionary->lock);
        args.dictionary = (ga_dictionary_view){.entries = dictionary->entries.data,
                                               .offsets = dictionary->offsets.data,
                                               .ncodes = dictionary->ncodes};
        ga_rows_launch(rows, GA_KERNEL_mark_share, &args);
        query->device->driver.wait();
        ga_unlock();
    }
    return live;
}

void ga_share_batches(const ga_query *query, ga_rows *rows) {
    if (query->request->share.parts && keys_made_at(query) == 0)
        rows->frame.live = mark_share(query, rows, true);
}

int ga_share_step(const ga_query *query) {
    if (!query->request->share.parts)
        return -1;
    int step = keys_made_at(query);
    while (step < query->plan->rows.count && !ga_op_is_action(query->plan->steps[step].op))
        step++;
    return step;
}

/* The round keeps its own mask, because the next grouping set has other rows in the share. */
ga_round *ga_take_share(ga_query *query, ga_round *round, int step) {
    uint8_t *live = round->rows.frame.live;
    if (keys_made_at(query) > 0)
        round->rows.frame.live = mark_share(query, &round->rows, false);
    const ga_picks picks = ga_round_list_live(round);
    round->rows.frame.live = live;
    const ga_column_list carried = ga_columns_between(query, step, step);
    ga_round_copy(&query->picked, round, &carried, picks);
    return &query->picked;
}
