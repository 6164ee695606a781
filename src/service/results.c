#include "service/results.h"

#include "service/top.h"

/* For a table this small, room for every slot is cheaper than counting the groups first. */
#define SMALL_TABLE ((uint64_t)1 << 20)

#define WORD sizeof(uint64_t)

/* The most that a batch spends on whole dictionaries. */
#define WHOLE_WORDS ((uint64_t)8192)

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

/* Resident columns that were loaded apart can make a row that no backend could have sent. */
static void check_row_size(const ga_query *query) {
    uint64_t words = WHOLE_WORDS;
    for (int r = 0; r < query->plan->nresults; r++) {
        const ga_dictionary *dictionary = ga_result_dictionary(query, query->plan->results[r]);
        words += 4 + (dictionary ? dictionary->longest : 0);
    }
    if (GA_BATCH_HEADER + words * WORD > GA_SLOT_BYTES)
        ga_fail(GA_CANNOT_RUN, "its text keys are too long");
}

void ga_results_prepare(ga_results *results, ga_query *query) {
    const ga_plan *plan = query->plan;
    ga_groups *groups = &query->groups;
    ga_rows *rows = &results->rows;
    uint64_t start = ga_now();
    results->query = query;
    rows->scratch.device = results->batch_scratch.device = query->device;
    check_row_size(query);
    ga_groups_add(groups, &query->pending);
    ga_rows_free(&query->pending);

    const ga_layout *layout = &groups->layout;
    uint64_t capacity =
        layout->key_words == 0 && layout->slots <= SMALL_TABLE ? layout->slots : ga_groups_count(groups);
    ga_column columns[GA_MAX_RESULTS];
    uint8_t kinds[GA_MAX_FRAME_COLUMNS];
    ga_finalize_args args = {.nresults = plan->nresults};
    ga_rows_reset(rows, (uint32_t)plan->nresults + plan->groups.stores);
    for (int r = 0; r < plan->nresults; r++) {
        args.results[r] = plan->results[r];
        kinds[r] = plan->results[r].kind;
        columns[r] = result_column(&rows->scratch, groups, plan->results[r], capacity);
    }
    memcpy(kinds + plan->nresults, plan->group_kinds, plan->groups.stores);
    args.columns = ga_scratch_upload(&rows->scratch, columns, plan->nresults * sizeof *columns);
    results->count = query->summary.groups = ga_groups_finalize(groups, &args);
    query->summary.growths = groups->growths;
    ga_groups_free(groups);
    memcpy(ga_rows_add(rows, (uint32_t)results->count), columns, plan->nresults * sizeof *columns);

    uint64_t top_n = plan->nsort_keys && query->request->top_n < results->count ? query->request->top_n : 0;
    if (results->count && (top_n || plan->groups.count))
        ga_rows_evaluate(rows, &query->programs, plan->groups, plan->group_kinds);
    if (top_n || rows->frame.live)
        results->chosen = ga_select_top(rows, kinds, query, top_n, &results->count);
    query->summary.returned_groups = results->count;
    ga_query_charge(query, GA_STAGE_FINALIZE, &start);
}

/* Lays out a batch of so many rows whose bytes are at `image` on the device. Returns where its text starts.
 */
static size_t lay_out_batch(const ga_results *results, uint32_t rows, ga_batch *batch, char *image,
                            ga_emit_column *columns) {
    const ga_plan *plan = results->query->plan;
    size_t at = GA_BATCH_HEADER;
    for (int r = 0; r < plan->nresults; r++) {
        const ga_column *from = &results->rows.columns[r];
        ga_batch_column *sent = &batch->columns[r];
        *sent = (ga_batch_column){
            .data = (uint32_t)at, .width = from->width, .tag = from->tag, .base = (int32_t)from->base};
        columns[r].from = *from;
        columns[r].to = (ga_column){.data = image + at, .base = from->base, .width = from->width};
        at += GA_ROUND_UP((size_t)rows * from->width, WORD);
        if (from->high) {
            sent->high = (uint32_t)at;
            columns[r].to.high = (int64_t *)(image + at);
            at += rows * WORD;
        }
        if (from->tags) {
            sent->tags = (uint32_t)at;
            columns[r].to.tags = (uint8_t *)image + at;
            at += GA_ROUND_UP(rows, WORD);
        }
    }
    return at;
}

/*
 * Points text columns at their dictionaries, which stay locked. Returns how many there are. A dictionary that
 * is much smaller than the rows goes into each batch whole, and *whole_words is the room that those take.
 */
static int lock_dictionaries(ga_results *results, ga_emit_column *columns, uint64_t *whole_words) {
    const ga_plan *plan = results->query->plan;
    uint64_t average_words = 0;
    int locked = 0;
    for (int r = 0; r < plan->nresults; r++) {
        columns[r] = (ga_emit_column){.copied_to = -1};
        ga_dictionary *dictionary = ga_result_dictionary(results->query, plan->results[r]);
        if (!dictionary)
            continue;
        ga_lock_shared(&dictionary->lock);
        locked++;
        columns[r].entries = dictionary->entries.data;
        columns[r].offsets = dictionary->offsets.data;
        if (*whole_words + dictionary->words <= GA_MIN(WHOLE_WORDS, results->count / 4)) {
            columns[r].copied_to = (int64_t)*whole_words;
            *whole_words += dictionary->words;
        } else if (dictionary->ncodes) {
            average_words += GA_DIV_UP(dictionary->words, dictionary->ncodes) - 1;
        }
    }
    if (results->sent == 0)
        results->text_words_per_row = average_words;
    return locked;
}

static void copy_whole_dictionaries(const ga_query *query, const ga_emit_column *columns, uint64_t *text) {
    for (int r = 0; r < query->plan->nresults; r++)
        if (columns[r].entries && columns[r].copied_to >= 0)
            query->device->driver.copy(text + columns[r].copied_to, columns[r].entries,
                                       ga_result_dictionary(query, query->plan->results[r])->words * WORD);
}

void ga_results_write(ga_results *results, ga_batch *batch) {
    const ga_plan *plan = results->query->plan;
    const ga_device *device = results->query->device;
    ga_scratch *scratch = &results->batch_scratch;
    ga_emit_column columns[GA_MAX_RESULTS] = {0};
    uint64_t whole_words = 0;
    int locked = lock_dictionaries(results, columns, &whole_words);
    size_t row_bytes = 1, room = GA_SLOT_BYTES - GA_BATCH_HEADER - (2 * plan->nresults + whole_words) * WORD;
    for (const ga_column *column = results->rows.columns; column < results->rows.columns + plan->nresults;
         column++)
        row_bytes += column->width + (column->high ? WORD : 0) + (column->tags != NULL);

    uint64_t rows = results->count - results->sent, text_used = 0;
    for (;; rows /= 2) {
        if (rows == 0)
            ga_fail(GA_CANNOT_RUN, "a result row is too large");
        rows = GA_MIN(rows, GA_MAX(room / (row_bytes + results->text_words_per_row * WORD * 9 / 8), 1));
        ga_scratch_reset(scratch);
        char *image = device->driver.host_memory ? (char *)batch : ga_scratch_take(scratch, GA_SLOT_BYTES);
        size_t text = lay_out_batch(results, (uint32_t)rows, batch, image, columns);
        ga_emit_args args = {.columns = ga_scratch_upload(scratch, columns, plan->nresults * sizeof *columns),
                             .rows = results->chosen,
                             .text = (uint64_t *)(image + text),
                             .text_used = locked ? ga_scratch_upload(scratch, &whole_words, WORD) : NULL,
                             .text_words = (GA_SLOT_BYTES - text) / WORD,
                             .ncolumns = plan->nresults,
                             .first = (uint32_t)results->sent,
                             .count = (uint32_t)rows};
        copy_whole_dictionaries(results->query, columns, args.text);
        ga_launch(device, GA_KERNEL_emit, &args, rows);
        if (locked)
            ga_download(device, &text_used, args.text_used, WORD);
        results->text_words_per_row = GA_DIV_UP(text_used - whole_words, rows);
        if (text_used > args.text_words)
            continue;
        if (image != (char *)batch)
            ga_download(device, (char *)batch + GA_BATCH_HEADER, image + GA_BATCH_HEADER,
                        text + text_used * WORD - GA_BATCH_HEADER);
        batch->rows = (uint32_t)rows;
        batch->text = (uint32_t)text;
        batch->text_words = (uint32_t)text_used;
        break;
    }
    while (locked--)
        ga_unlock();
    results->sent += rows;
}

void ga_results_free(ga_results *results) {
    ga_rows_free(&results->rows);
    ga_scratch_free(&results->batch_scratch);
}
