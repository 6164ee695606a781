#include "service/results.h"

#include "service/ordered.h"
#include "service/top.h"

/* For a table this small, room for every slot is cheaper than counting the groups first. */
#define SMALL_TABLE ((uint64_t)1 << 20)

/* A second pass over few of many groups is worth its launch, if that saves as much memory as choosing takes.
 */
#define MANY_GROUPS 32768
#define FEW_SHARE 16
#define CHOOSING_BYTES 16

static void narrow_key(ga_column *column, const ga_key_field *field) {
    if (field->own_words || field->base < INT32_MIN ||
        (ga_i128)field->base + field->radix > INT32_MAX - INT16_MAX)
        return;
    column->width = field->radix <= GA_BIT(8) ? 1 : field->radix <= GA_BIT(16) ? 2 : 4;
    column->base = column->width < 4 ? field->base + (int64_t)GA_BIT(8 * column->width - 1) : 0;
}

/* Only has the planes that the values can need. */
static ga_column result_column(ga_scratch *scratch, const ga_groups *groups, ga_result result,
                               uint64_t rows) {
    const ga_layout *layout = &groups->layout;
    if (result.function == GA_RESULT_ROWS || result.function == GA_RESULT_COUNT) {
        ga_column counts = ga_scratch_column(scratch, rows, false, false);
        counts.width = groups->evidence.rows <= INT32_MAX ? sizeof(int32_t) : sizeof(int64_t);
        return counts;
    }
    if (result.function >= GA_RESULT_COMOMENT) {
        ga_column any = ga_scratch_column(scratch, rows, ga_kind_is_wide(result.kind), true);
        any.width = result.kind == GA_TEXT ? sizeof(int32_t) : sizeof(int64_t);
        return any;
    }
    bool key = result.function == GA_RESULT_KEY;
    const ga_cells *cells = &layout->cells[key ? layout->keys[result.source].operand : result.source];
    bool numeric = result.kind == GA_NUMERIC,
         irregular = numeric && (!cells->plain || result.function == GA_RESULT_MEAN);
    bool high = result.kind == GA_UUID || irregular || (numeric && result.function == GA_RESULT_SUM);
    bool nullable = key ? layout->keys[result.source].marks > 0 : cells->nulls || layout->nkeys == 0;
    ga_column column = ga_scratch_column(scratch, rows, high, nullable || irregular);
    column.tag = numeric ? cells->scale : 0;
    if (result.kind == GA_TEXT)
        column.width = sizeof(int32_t);
    else if (key && cells->plain)
        narrow_key(&column, &layout->keys[result.source]);
    return column;
}

/* With no rows at all, each grouping set that has no keys still makes a group. Returns how many there are. */
static uint32_t make_empty_sets(ga_scratch *scratch, const ga_plan *plan, ga_column *columns) {
    int64_t numbers[GA_MAX_SETS];
    uint32_t count = 0;
    for (int s = 0; s < plan->nsets; s++)
        if (plan->sets[s] == 0)
            numbers[count++] = s;
    for (int r = 0; r < plan->nresults; r++) {
        const ga_result result = plan->results[r];
        const bool counts = result.function == GA_RESULT_ROWS || result.function == GA_RESULT_COUNT;
        columns[r] = (ga_column){.tag = counts ? 0 : GA_TAG_NULL};
        if (result.function == GA_RESULT_KEY && result.source == plan->nkeys - 1)
            columns[r] = (ga_column){.data = ga_scratch_upload(scratch, numbers, count * sizeof *numbers),
                                     .width = sizeof *numbers};
    }
    return count;
}

/* Whether choosing the first groups reads it, or it checks every group for overflow. */
static bool is_needed_early(const ga_plan *plan, int r) {
    bool needed = plan->results[r].mode != 0;
    for (int s = plan->groups.first; s < plan->groups.first + plan->groups.count; s++)
        needed |= plan->steps[s].op == GA_OP_LOAD && plan->steps[s].index == r;
    for (int k = 0; k < plan->nsort_keys; k++)
        needed |= plan->sort_keys[k].column == r;
    return needed;
}

/* Whether to make the other results only for the groups that are chosen. */
static bool is_worth_waiting(const ga_query *query, uint64_t groups) {
    const ga_plan *plan = query->plan;
    const uint64_t top_n = plan->nsort_keys ? query->request->top_n : 0;
    size_t bytes = 0;
    for (int r = 0; r < plan->nresults; r++)
        bytes += is_needed_early(plan, r) ? 0 : sizeof(int64_t) << ga_kind_is_wide(plan->results[r].kind);
    return top_n && plan->norders == 0 && groups >= MANY_GROUPS && top_n <= groups / FEW_SHARE &&
           bytes >= CHOOSING_BYTES;
}

/* With `slots`, it writes each group's there, and only the results that are needed early. */
static uint64_t write_results(ga_query *query, ga_scratch *scratch, ga_finalize_args *args, uint64_t capacity,
                              ga_column *columns, uint32_t *slots) {
    const ga_plan *plan = query->plan;
    ga_column written[GA_MAX_RESULTS];
    if (slots) {
        args->results[0] = (ga_result){.function = GA_RESULT_NTH};
        written[args->nresults++] = (ga_column){.data = slots, .width = sizeof *slots};
    }
    for (int r = 0; r < plan->nresults; r++) {
        columns[r] = (ga_column){0};
        if (slots && !is_needed_early(plan, r))
            continue;
        args->results[args->nresults] = plan->results[r];
        written[args->nresults++] = columns[r] =
            result_column(scratch, &query->groups, plan->results[r], capacity);
    }
    args->columns = ga_scratch_upload(scratch, written, args->nresults * sizeof *written);
    return ga_groups_finalize(&query->groups, args);
}

/* Returns how many groups there are. The table stays if it sets *slots, since some results are left out. */
static uint64_t finalize(ga_query *query, ga_scratch *scratch, ga_column *columns, uint32_t **slots) {
    const ga_plan *plan = query->plan;
    ga_groups *groups = &query->groups;
    ga_groups_add(groups, &query->pending, NULL);
    ga_query_rest(query);

    const ga_layout *layout = &groups->layout;
    const uint64_t capacity =
        layout->key_words == 0 && layout->slots <= SMALL_TABLE ? layout->slots : ga_groups_count(groups);
    *slots = is_worth_waiting(query, capacity) ? ga_scratch_take(scratch, capacity * sizeof **slots) : NULL;
    const uint64_t count = write_results(query, scratch, &(ga_finalize_args){0}, capacity, columns, *slots);
    ga_finish_ordered(query, columns, (uint32_t)count);
    ga_query_rest(query);
    query->summary.growths = groups->growths;
    query->summary.slices = groups->slices;
    if (!*slots || count == 0)
        ga_groups_free(groups);
    return count == 0 && plan->nsets && !query->request->share.parts ? make_empty_sets(scratch, plan, columns)
                                                                     : count;
}

/* Replaces the columns by whole ones of only the chosen groups. */
static void finalize_chosen(ga_results *results, ga_query *query, const uint32_t *slots) {
    ga_writer *writer = &results->writer;
    ga_finalize_args args = {.chosen = writer->chosen, .slots = slots, .nchosen = (uint32_t)writer->count};
    write_results(query, &results->rows.scratch, &args, writer->count, results->rows.columns, NULL);
    writer->chosen = NULL;
    ga_groups_free(&query->groups);
}

void ga_results_prepare(ga_results *results, ga_query *query) {
    const ga_plan *plan = query->plan;
    ga_rows *rows = &results->rows;
    ga_writer *writer = &results->writer;
    ga_column columns[GA_MAX_RESULTS];
    uint8_t kinds[GA_MAX_FRAME_COLUMNS];
    uint32_t *slots;
    uint64_t start = ga_now();
    rows->scratch.device = results->batch_scratch.device = query->device;
    *writer = (ga_writer){.scratch = &results->batch_scratch, .ncolumns = plan->nresults};
    for (int r = 0; r < plan->nresults; r++) {
        kinds[r] = plan->results[r].kind;
        writer->dictionaries[r] = ga_result_dictionary(query, plan->results[r]);
    }
    memcpy(kinds + plan->nresults, plan->group_kinds, plan->groups.stores);
    ga_check_row_size(writer);

    ga_rows_reset(rows, (uint32_t)plan->nresults + plan->groups.stores);
    writer->count = query->summary.groups = finalize(query, &rows->scratch, columns, &slots);
    if (writer->count)
        ga_check_percentiles(query);
    writer->columns =
        memcpy(ga_rows_add(rows, (uint32_t)writer->count), columns, plan->nresults * sizeof *columns);

    uint64_t top_n = plan->nsort_keys && query->request->top_n < writer->count ? query->request->top_n : 0;
    if (writer->count && (top_n || plan->sorts_groups || plan->groups.count))
        ga_rows_evaluate(rows, &query->programs, plan->groups);
    const bool unfinished = slots && query->groups.table.data;
    if (top_n || rows->frame.live)
        writer->chosen = ga_select_top(rows, kinds, query, top_n, &writer->count);
    if (unfinished)
        finalize_chosen(results, query, slots);
    else if (plan->sorts_groups)
        writer->chosen = ga_sort_groups(rows, kinds, plan, writer->chosen, (uint32_t)writer->count);
    query->summary.returned_groups = writer->count;
    ga_query_charge(query, GA_STAGE_FINALIZE, &start);
}

void ga_results_free(ga_results *results) {
    ga_rows_free(&results->rows);
    ga_scratch_free(&results->batch_scratch);
}
