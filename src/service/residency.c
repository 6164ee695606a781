#include "service/residency.h"

#include <stdlib.h>

static ga_strip **strips_of(const ga_residency *residency, uint32_t range) {
    return residency->strips + (size_t)range * residency->query->plan->ncolumns;
}

static ga_chunk *find_chunk(const ga_residency *residency, uint32_t range) {
    const int ncolumns = residency->query->plan->ncolumns;
    ga_strip **strips = strips_of(residency, range);
    for (ga_chunk *chunk = residency->table->ranges[range]; chunk; chunk = chunk->next) {
        int c = 0;
        while (c < ncolumns && (strips[c] = ga_chunk_strip(chunk, residency->columns[c])))
            c++;
        if (c == ncolumns)
            return chunk;
    }
    return NULL;
}

/* Small gaps are streamed until they add up to a large one, and then a query closes those of one range. */
static bool should_reload(const ga_residency *residency, ga_chunk *chunk, uint32_t visible, uint32_t usable,
                          bool *may_tidy) {
    uint64_t missing = visible - usable;
    if (ga_worth_reloading(missing, usable, residency->query->request->load_only))
        return true;
    chunk->missed += missing;
    if (missing == 0 || !*may_tidy || !ga_worth_reloading(chunk->missed, usable, false))
        return false;
    chunk->missed = 0;
    *may_tidy = false;
    return true;
}

static void plan_range(ga_residency *residency, uint32_t r, ga_range *range, bool *may_tidy) {
    ga_range_use *use = &residency->ranges[r];
    const ga_block_set visible = range->blocks;
    const uint32_t nvisible = ga_block_set_count(&visible);
    ga_chunk *chunk = find_chunk(residency, r);
    use->stamp = range->lsn;
    use->blocks = visible;
    use->action = nvisible ? GA_RANGE_LOAD : GA_RANGE_STREAM;
    if (chunk) {
        ga_block_set usable = ga_block_set_intersect(&chunk->valid, &visible);
        uint32_t nusable = ga_block_set_count(&usable);
        if (chunk->stamp == use->stamp || (nusable == 0 && chunk->stamp < use->stamp))
            chunk->valid = usable;
        if (nusable && !should_reload(residency, chunk, nvisible, nusable, may_tidy)) {
            ga_chunk_use(chunk);
            use->chunk = chunk;
            use->blocks = usable;
            use->ready = chunk->stamp == use->stamp;
            use->action = use->ready ? GA_RANGE_STREAM : GA_RANGE_CHECK;
        }
    }
    if (!use->chunk)
        memset(strips_of(residency, r), 0, residency->query->plan->ncolumns * sizeof(ga_strip *));
    *range = (ga_range){.lsn = use->chunk ? chunk->horizon : 0, .blocks = use->blocks, .action = use->action};
}

void ga_residency_open(ga_residency *residency, ga_query *query, ga_range *ranges) {
    const ga_request *request = query->request;
    const ga_plan *plan = query->plan;
    residency->query = query;
    residency->packing.scratch.device = query->device;
    if (request->nranges == 0) {
        for (int c = 0; c < plan->ncolumns; c++)
            if (plan->row_kinds[c] == GA_TEXT)
                query->dictionaries[c] = ga_dictionary_create(query->device, false);
        return;
    }
    residency->strips = ga_new((size_t)request->nranges * plan->ncolumns * sizeof(ga_strip *));
    residency->ranges = ga_new(request->nranges * sizeof(ga_range_use));

    ga_lock_exclusive(&ga_cache_lock);
    ga_cached_table *table = residency->table = ga_cache_open(query->device, &request->table);
    GA_RESERVE(table->ranges, table->nranges, request->nranges);
    for (int c = 0; c < plan->ncolumns; c++) {
        residency->columns[c] = ga_cache_column(table, &request->columns[c], plan->row_kinds[c] == GA_TEXT);
        query->dictionaries[c] = residency->columns[c]->dictionary;
    }
    bool may_tidy = true;
    for (uint32_t r = 0; r < request->nranges; r++)
        plan_range(residency, r, &ranges[r], &may_tidy);
    ga_unlock();
}

static ga_range_use *range_being_checked(ga_residency *residency, uint32_t range) {
    GA_REQUIRE(range < residency->query->request->nranges &&
               residency->ranges[range].action == GA_RANGE_CHECK);
    return &residency->ranges[range];
}

void ga_residency_reload(ga_residency *residency, uint32_t range) {
    ga_range_use *use = range_being_checked(residency, range);
    ga_lock_exclusive(&ga_cache_lock);
    ga_chunk_release(residency->query->device, use->chunk);
    ga_unlock();
    *use = (ga_range_use){.stamp = use->stamp, .action = GA_RANGE_LOAD};
    memset(strips_of(residency, range), 0, residency->query->plan->ncolumns * sizeof(ga_strip *));
}

void ga_residency_checked(ga_residency *residency, uint32_t range, const ga_block_set *blocks) {
    ga_range_use *use = range_being_checked(residency, range);
    use->blocks = ga_block_set_intersect(&use->blocks, blocks);
    use->action = GA_RANGE_STREAM;
    use->ready = true;
    ga_lock_exclusive(&ga_cache_lock);
    if (use->stamp >= use->chunk->stamp) {
        use->chunk->stamp = use->stamp;
        use->chunk->valid = use->blocks;
    }
    ga_unlock();
}

/* Where a walk through a strip has got to. */
typedef struct {
    const ga_segment *segment;
    uint32_t first_row;
} strip_cursor;

/* Adds a chunk's rows [row, end) to the query, cut wherever any column starts a new segment. */
static void feed_rows(ga_query *query, strip_cursor *cursors, uint32_t row, uint32_t end) {
    const int ncolumns = query->plan->ncolumns;
    query->summary.resident_rows += end - row;
    while (row < end) {
        const ga_stats *stats[GA_MAX_COLUMNS];
        uint32_t stop = end;
        for (int c = 0; c < ncolumns; c++) {
            strip_cursor *cursor = &cursors[c];
            while (cursor->first_row + cursor->segment->rows <= row)
                cursor->first_row += cursor->segment++->rows;
            stop = GA_MIN(stop, cursor->first_row + cursor->segment->rows);
            stats[c] = &cursor->segment->stats;
        }
        if (ga_query_can_skip(query, stats)) {
            query->summary.skipped_rows += stop - row;
        } else {
            ga_column *columns = ga_query_add(query, stop - row, stats);
            for (int c = 0; c < ncolumns; c++)
                columns[c] = ga_column_from(cursors[c].segment->column, row - cursors[c].first_row);
        }
        row = stop;
    }
}

static void feed_range(ga_residency *residency, uint32_t r) {
    const ga_range_use *use = &residency->ranges[r];
    const ga_chunk *chunk = use->chunk;
    strip_cursor cursors[GA_MAX_COLUMNS];
    for (int c = 0; c < residency->query->plan->ncolumns; c++)
        cursors[c] = (strip_cursor){strips_of(residency, r)[c]->segments, 0};

    uint32_t run = 0;
    if (ga_block_set_count(&use->blocks) != chunk->nloaded) {
        for (uint32_t b = 0, row = 0; b < GA_RANGE_BLOCKS; row += chunk->block_rows[b++]) {
            if (chunk->block_rows[b] && !ga_block_set_has(&use->blocks, b)) {
                feed_rows(residency->query, cursors, run, row);
                run = row + chunk->block_rows[b];
            }
        }
    }
    feed_rows(residency->query, cursors, run, chunk->rows);
}

void ga_residency_feed(ga_residency *residency) {
    const ga_request *request = residency->query->request;
    for (uint32_t r = 0; r < request->nranges && !request->load_only; r++) {
        if (residency->ranges[r].ready)
            feed_range(residency, r);
        residency->ranges[r].ready = false;
    }
    ga_query_flush(residency->query);
}

/* The narrowest form for rows with these statistics, with no planes yet. Returns the bytes that they need. */
static size_t choose_packing(ga_segment *segment, const ga_column *source, bool *high, bool *tags) {
    const ga_stats *stats = &segment->stats;
    uint64_t span =
        ga_stats_has_values(stats) ? (uint64_t)ga_stats_max(stats) - (uint64_t)ga_stats_min(stats) : 0;
    int bits = ga_bit_length(span), width = bits > 32 ? 8 : bits > 16 ? 4 : bits > 8 ? 2 : bits > 0;
    uint64_t odd = stats->seen & (GA_SEEN_NULL | GA_SEEN_TOO_WIDE | GA_SEEN_ERROR);
    *high = source->high && stats->seen & GA_SEEN_HIGH;
    *tags = __builtin_popcountll(stats->tags) + __builtin_popcountll(odd) > 1;
    segment->column.width = (uint8_t)width;
    segment->column.tag =
        (uint8_t)(odd ? GA_TAG_NULL + ga_trailing_zeros(odd) : ga_bit_length(stats->tags) - 1);
    if (width < 8 && ga_stats_has_values(stats))
        segment->column.base = (int64_t)((uint64_t)ga_stats_min(stats) + (width ? GA_BIT(8 * width - 1) : 0));
    return (size_t)segment->rows * (size_t)(width + 8 * *high + *tags);
}

/* Appends a segment to a strip that is being loaded, and queues the copy that fills it. */
static bool pack_segment(ga_residency *residency, ga_strip **link, uint32_t rows, const ga_column *source,
                         const ga_stats *stats) {
    ga_device *device = residency->query->device;
    ga_segment segment = {.rows = rows, .stats = *stats, .buffer.cached = true};
    bool high, tags;
    size_t bytes = choose_packing(&segment, source, &high, &tags);
    if (!ga_cache_make_room(device, bytes))
        return false;
    size_t count = (*link)->nsegments, capacity = sizeof(ga_strip) + count * sizeof segment;
    *link = ga_grow(*link, &capacity, capacity + sizeof segment, 1);
    ga_segment *kept = &(*link)->segments[(*link)->nsegments++];
    *kept = segment;
    if (bytes == 0)
        return true;

    char *planes = ga_buffer_allocate(device, &kept->buffer, bytes, false);
    size_t high_bytes = high ? rows * sizeof(int64_t) : 0;
    kept->column.high = high ? (int64_t *)planes : NULL;
    kept->column.data = planes + high_bytes;
    kept->column.tags = tags ? (uint8_t *)planes + high_bytes + (size_t)rows * kept->column.width : NULL;
    ga_column *pair = ga_rows_add(&residency->packing, rows);
    pair[0] = *source;
    pair[1] = kept->column;
    return true;
}

static void pack_piece(ga_residency *residency, uint32_t range, const ga_rows *rows, uint32_t piece) {
    const uint32_t ncolumns = rows->frame.ncolumns, count = rows->pieces[piece].rows;
    ga_strip **strips = strips_of(residency, range);
    for (uint32_t c = 0; c < ncolumns && !residency->full; c++) {
        if (!strips[c]) {
            strips[c] = ga_new(sizeof(ga_strip));
            strips[c]->column = residency->columns[c];
        }
        if (count)
            residency->full = !pack_segment(residency, &strips[c], count, &ga_rows_piece(rows, piece)[c],
                                            &rows->stats[(size_t)piece * ncolumns + c]);
    }
    residency->ranges[range].rows += count;
}

static void publish_range(ga_residency *residency, uint32_t range, const ga_batch *last) {
    ga_range_use *use = &residency->ranges[range];
    ga_chunk filled = {.range = range,
                       .stamp = use->stamp,
                       .horizon = residency->query->request->horizon,
                       .newest_lsn = last->newest_lsn,
                       .loaded = last->blocks};
    filled.valid = filled.loaded;
    filled.nloaded = ga_block_set_count(&filled.loaded);
    for (unsigned b = 0; b < GA_RANGE_BLOCKS; b++) {
        filled.block_rows[b] = ga_block_set_has(&filled.loaded, b) ? last->block_rows[b] : 0;
        filled.rows += filled.block_rows[b];
    }
    GA_REQUIRE(filled.rows == use->rows && use->action == GA_RANGE_LOAD);
    use->action = GA_RANGE_STREAM;
    if (filled.nloaded == 0)
        return;

    ga_chunk *chunk = ga_new(sizeof *chunk);
    ga_strip **strips = strips_of(residency, range);
    *chunk = filled;
    for (int c = 0; c < residency->query->plan->ncolumns; c++) {
        strips[c]->next = chunk->strips;
        chunk->strips = strips[c];
    }
    residency->query->summary.loaded_rows += filled.rows;
    ga_lock_exclusive(&ga_cache_lock);
    use->chunk = ga_cache_publish(residency->table, chunk);
    ga_unlock();
}

void ga_residency_keep(ga_residency *residency, const ga_rows *rows, ga_batch *const *batches) {
    const uint32_t nranges = residency->query->request->nranges;
    uint32_t packed = 0;
    ga_rows_reset(&residency->packing, 2);
    for (; packed < rows->frame.npieces && !residency->full; packed += !residency->full) {
        uint32_t range = batches[packed]->range;
        if (range == GA_NO_RANGE)
            continue;
        GA_REQUIRE(range < nranges && residency->ranges[range].action == GA_RANGE_LOAD);
        pack_piece(residency, range, rows, packed);
    }
    if (residency->packing.count) {
        ga_rows_upload(&residency->packing);
        ga_rows_launch(&residency->packing, GA_KERNEL_pack, &residency->packing.frame);
        residency->query->device->driver.wait();
    }
    for (uint32_t p = 0; p < packed; p++) {
        uint32_t range = batches[p]->range;
        if (range < nranges && batches[p]->ends_range)
            publish_range(residency, range, batches[p]);
    }
}

void ga_residency_settle(ga_residency *residency) {
    const ga_query *query = residency->query;
    for (uint32_t r = 0; r < query->request->nranges; r++)
        GA_REQUIRE(residency->ranges[r].action != GA_RANGE_CHECK);
    for (int c = 0; c < query->plan->ncolumns && query->summary.loaded_rows; c++)
        if (query->dictionaries[c])
            ga_dictionary_trim(query->dictionaries[c]);
}

void ga_residency_close(ga_residency *residency) {
    ga_query *query = residency->query;
    if (!query)
        return;
    ga_rows_free(&residency->packing);
    for (int c = 0; c < query->plan->ncolumns && query->request->nranges == 0; c++)
        ga_dictionary_free(query->dictionaries[c]);
    if (residency->table) {
        ga_lock_exclusive(&ga_cache_lock);
        for (uint32_t r = 0; r < query->request->nranges; r++) {
            if (residency->ranges[r].chunk)
                ga_chunk_release(query->device, residency->ranges[r].chunk);
            for (int c = 0; c < query->plan->ncolumns && !residency->ranges[r].chunk; c++)
                ga_strip_free(query->device, strips_of(residency, r)[c]);
        }
        ga_cache_close(residency->table);
        ga_unlock();
        ga_cache_make_room(query->device, 0);
    }
    free(residency->ranges);
    free(residency->strips);
}
