#include "service/residency.h"

#include <stdlib.h>

/* Too few to be worth dropping a table for. */
#define FEW_TEXTS 16384

static ga_strip *strips_of(const ga_residency *residency, uint32_t range) {
    return residency->strips + (size_t)range * residency->query->plan->ncolumns;
}

/* What is carried from one range to the next. */
typedef struct {
    size_t places[GA_MAX_COLUMNS];
    bool may_tidy;
} range_walk;

static ga_chunk *find_chunk(const ga_residency *residency, uint32_t range, range_walk *walk) {
    const int ncolumns = residency->query->plan->ncolumns;
    for (ga_chunk *chunk = residency->table->ranges[range]; chunk; chunk = chunk->next) {
        const ga_strip *strip;
        int c = 0;
        while (c < ncolumns && (strip = ga_chunk_strip(chunk, residency->columns[c], &walk->places[c])))
            strips_of(residency, range)[c++] = *strip;
        if (c == ncolumns)
            return chunk;
    }
    return NULL;
}

/* Small gaps are streamed until they add up to a large one, and then a query closes those of one range. */
static bool should_reload(const ga_residency *residency, ga_chunk *chunk, uint32_t visible, uint32_t usable,
                          bool *may_tidy) {
    uint64_t missing = visible - usable;
    if (ga_worth_reloading(missing, usable, residency->request->load_only))
        return true;
    chunk->missed += missing;
    if (missing == 0 || !*may_tidy || !ga_worth_reloading(chunk->missed, usable, false))
        return false;
    chunk->missed = 0;
    *may_tidy = false;
    return true;
}

static void plan_range(ga_residency *residency, uint32_t r, ga_range *range, range_walk *walk) {
    ga_range_use *use = &residency->ranges[r];
    ga_chunk *chunk = find_chunk(residency, r, walk);
    use->stamp = range->stamp;
    use->action = range->action = range->count ? GA_RANGE_LOAD : GA_RANGE_STREAM;
    if (!chunk)
        return;
    if (range->whole && chunk->whole && range->count == chunk->nloaded && chunk->stamp == use->stamp) {
        use->count = range->count;
        chunk->unchanged_at = residency->request->horizon;
    } else {
        if (!residency->blocks)
            residency->blocks = ga_new(residency->request->nranges * sizeof(ga_block_set));
        ga_range_fill_in(range);
        residency->blocks[r] = ga_block_set_intersect(&chunk->valid, &range->blocks);
        use->count = ga_block_set_count(&residency->blocks[r]);
        if (chunk->stamp == use->stamp || use->count == 0)
            ga_chunk_vouch(chunk, use->stamp, residency->request->horizon, &residency->blocks[r]);
    }
    if (use->count == 0 || should_reload(residency, chunk, range->count, use->count, &walk->may_tidy))
        return;
    ga_chunk_use(chunk, residency->opened_at);
    use->chunk = chunk;
    use->ready = chunk->stamp == use->stamp;
    use->action = range->action = use->ready ? GA_RANGE_STREAM : GA_RANGE_CHECK;
    range->loaded_at = chunk->loaded_at;
    range->unchanged_at = chunk->unchanged_at;
    if (range->count != use->count)
        range->blocks = residency->blocks[r];
    range->count = use->count;
}

/* Returns false if the table is not to be cached. */
static bool open_table(ga_residency *residency, ga_range *ranges) {
    ga_query *query = residency->query;
    const ga_request *request = residency->request;
    const ga_plan *plan = query->plan;
    for (int c = 0; c < plan->ncolumns; c++)
        if (plan->row_kinds[c] == GA_TEXT &&
            ga_cache_has_refused(query->device, &request->table, &request->columns[c]))
            return false;
    ga_cached_table *table = residency->table = ga_cache_open(query->device, &request->table);
    GA_RESERVE(table->ranges, table->nranges, request->nranges);
    for (int c = 0; c < plan->ncolumns; c++) {
        residency->columns[c] = ga_cache_column(table, &request->columns[c], plan->row_kinds[c] == GA_TEXT);
        residency->source.dictionaries[c] = residency->columns[c]->dictionary;
        if (residency->source.dictionaries[c] && residency->source.dictionaries[c]->ncodes == 0)
            residency->new_dictionaries |= GA_BIT(c);
    }
    range_walk walk = {.may_tidy = true};
    for (uint32_t r = 0; r < request->nranges; r++)
        plan_range(residency, r, &ranges[r], &walk);
    return true;
}

void ga_residency_open(ga_residency *residency, ga_query *query, const ga_request *request,
                       ga_range *ranges) {
    const ga_plan *plan = query->plan;
    const uint32_t nranges = request->nranges;
    residency->query = query;
    residency->request = request;
    residency->opened_at = ga_now();
    if (nranges) {
        residency->strips = ga_new((size_t)nranges * plan->ncolumns * sizeof(ga_strip));
        residency->ranges = ga_new(nranges * sizeof(ga_range_use));
        ga_lock_exclusive(&ga_cache_lock);
        bool opened = open_table(residency, ranges);
        ga_unlock();
        if (opened)
            return;
    }
    memset(ranges, 0, nranges * sizeof *ranges);
    for (int c = 0; c < plan->ncolumns; c++)
        if (plan->row_kinds[c] == GA_TEXT)
            residency->source.dictionaries[c] = ga_dictionary_create(query->device, false);
}

static ga_range_use *range_being_checked(ga_residency *residency, uint32_t range) {
    GA_REQUIRE(range < residency->request->nranges && residency->ranges[range].action == GA_RANGE_CHECK);
    return &residency->ranges[range];
}

void ga_residency_reload(ga_residency *residency, uint32_t range) {
    ga_range_use *use = range_being_checked(residency, range);
    ga_lock_exclusive(&ga_cache_lock);
    ga_chunk_release(residency->query->device, use->chunk);
    ga_unlock();
    *use = (ga_range_use){.stamp = use->stamp, .action = GA_RANGE_LOAD};
}

void ga_residency_checked(ga_residency *residency, uint32_t range, const ga_block_set *blocks) {
    ga_range_use *use = range_being_checked(residency, range);
    residency->blocks[range] = ga_block_set_intersect(&residency->blocks[range], blocks);
    use->count = ga_block_set_count(&residency->blocks[range]);
    use->action = GA_RANGE_STREAM;
    use->ready = true;
    ga_lock_exclusive(&ga_cache_lock);
    ga_chunk_vouch(use->chunk, use->stamp, residency->request->horizon, &residency->blocks[range]);
    ga_unlock();
}

/* Adds each run of usable blocks to the query as a piece. */
static void feed_range(ga_residency *residency, uint32_t r) {
    ga_query *query = residency->query;
    const ga_range_use *use = &residency->ranges[r];
    const ga_chunk *chunk = use->chunk;
    const ga_strip *strips = strips_of(residency, r);
    const ga_stats *stats[GA_MAX_COLUMNS];
    for (int c = 0; c < query->plan->ncolumns; c++)
        stats[c] = &strips[c].stats;
    const bool skipped = ga_query_can_skip(query, stats), whole = use->count == chunk->nloaded;

    for (uint32_t b = 0, first = 0; first < chunk->rows; b++) {
        uint32_t rows = whole ? chunk->rows : 0;
        for (; !whole && b < GA_RANGE_BLOCKS &&
               (!chunk->block_rows[b] || ga_block_set_has(&residency->blocks[r], b));
             b++)
            rows += chunk->block_rows[b];
        residency->resident_rows += rows;
        query->summary.resident_rows += rows;
        query->summary.skipped_rows += skipped ? rows : 0;
        ga_column *columns = rows && !skipped ? ga_query_add(query, &residency->source, rows, stats) : NULL;
        for (int c = 0; columns && c < query->plan->ncolumns; c++)
            columns[c] = ga_column_from(strips[c].column, first);
        first += rows + (whole || b == GA_RANGE_BLOCKS ? 0 : chunk->block_rows[b]);
    }
}

/* Needs the lock. */
static void release_chunks(ga_residency *residency, bool all) {
    for (ga_range_use *use = residency->ranges; use < residency->ranges + residency->request->nranges;
         use++) {
        if (use->chunk && (all || use->ready)) {
            ga_chunk_release(residency->query->device, use->chunk);
            use->chunk = NULL;
            use->ready = false;
        }
    }
}

bool ga_residency_feed(ga_residency *residency) {
    const ga_request *request = residency->request;
    bool any = false;
    for (uint32_t r = 0; r < request->nranges; r++) {
        any |= residency->ranges[r].ready;
        if (residency->ranges[r].ready && !request->load_only)
            feed_range(residency, r);
    }
    return any;
}

void ga_residency_release(ga_residency *residency) {
    ga_lock_exclusive(&ga_cache_lock);
    release_chunks(residency, false);
    ga_unlock();
}

uint64_t ga_residency_dictionary_bytes(const ga_residency *residency) {
    uint64_t bytes = 0;
    for (int c = 0; c < residency->query->plan->ncolumns; c++)
        bytes +=
            residency->source.dictionaries[c] ? ga_dictionary_bytes(residency->source.dictionaries[c]) : 0;
    return bytes;
}

/*
 * A dictionary keeps every text that was ever streamed. When it has outgrown the cache or its table, the
 * table is dropped, to be loaded afresh. One that outgrew the cache in a single query would only do so again.
 */
static void review_dictionaries(ga_residency *residency) {
    const ga_query *query = residency->query;
    const uint64_t rows = residency->streamed_rows + residency->resident_rows;
    uint64_t largest_bytes = 0;
    int largest = 0;
    for (int c = 0; c < query->plan->ncolumns; c++) {
        const ga_dictionary *dictionary = residency->source.dictionaries[c];
        if (dictionary && query->finished && !query->request->load_only &&
            dictionary->ncodes > 2 * rows + FEW_TEXTS)
            ga_cache_drop(residency->table);
        if (dictionary && ga_dictionary_bytes(dictionary) > largest_bytes) {
            largest_bytes = ga_dictionary_bytes(dictionary);
            largest = c;
        }
    }
    if (ga_residency_dictionary_bytes(residency) <= ga_dictionary_allowance(query->device))
        return;
    if (residency->new_dictionaries & GA_BIT(largest))
        ga_cache_refuse(residency->table, &residency->columns[largest]->key);
    ga_cache_drop(residency->table);
}

static void trim_dictionaries(void *argument) {
    const ga_residency *residency = argument;
    for (int c = 0; c < residency->query->plan->ncolumns && residency->streamed_rows; c++)
        if (residency->source.dictionaries[c])
            ga_dictionary_trim(residency->source.dictionaries[c]);
}

void ga_residency_trim(ga_residency *residency) {
    ga_try(trim_dictionaries, residency, &(ga_message){0});
}

void ga_residency_close(ga_residency *residency) {
    ga_query *query = residency->query;
    if (!query)
        return;
    for (int c = 0; c < query->plan->ncolumns; c++) {
        ga_recoding_free(query->device, &residency->source.recodings[c]);
        if (!residency->table)
            ga_dictionary_free(residency->source.dictionaries[c]);
    }
    if (residency->table) {
        ga_residency_trim(residency);
        ga_lock_exclusive(&ga_cache_lock);
        release_chunks(residency, true);
        review_dictionaries(residency);
        ga_cache_close(residency->table);
        ga_unlock();
        ga_cache_make_room(query->device, 0, UINT64_MAX);
    }
    free(residency->ranges);
    free(residency->blocks);
    free(residency->strips);
}
