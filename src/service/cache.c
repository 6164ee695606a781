#include "service/cache.h"

#include <stdlib.h>

#include "service/blobs.h"

pthread_rwlock_t ga_cache_lock = PTHREAD_RWLOCK_INITIALIZER;

static LIST_HEAD(, ga_cached_table) tables = LIST_HEAD_INITIALIZER(tables);

/* Both devices' chunks, the one used longest ago first. */
static TAILQ_HEAD(, ga_chunk) chunks = TAILQ_HEAD_INITIALIZER(chunks);

#define MAX_REFUSALS 64

typedef struct {
    const ga_device *device;
    uint64_t cache_limit;
    ga_table_key table;
    ga_column_key column;
} refusal;

static refusal refusals[MAX_REFUSALS];
static size_t nrefusals;

static void free_chunk(ga_device *device, ga_chunk *chunk) {
    for (size_t s = 0; s < chunk->nstrips; s++)
        ga_buffer_free(device, &chunk->strips[s].buffer);
    free(chunk->strips);
    free(chunk);
}

/* The three only mean something together. What a slower query found is true, but of less use. */
void ga_chunk_vouch(ga_chunk *chunk, uint64_t stamp, uint64_t unchanged_at, const ga_block_set *valid) {
    if (stamp < chunk->stamp)
        return;
    chunk->stamp = stamp;
    chunk->unchanged_at = unchanged_at;
    chunk->valid = *valid;
    ga_block_set first;
    ga_block_set_first(&first, chunk->nloaded);
    chunk->whole = memcmp(&first, valid, sizeof first) == 0;
}

static void touch(ga_chunk *chunk, uint64_t now) {
    chunk->used_at = now;
    TAILQ_REMOVE(&chunks, chunk, by_age);
    TAILQ_INSERT_TAIL(&chunks, chunk, by_age);
}

void ga_chunk_use(ga_chunk *chunk, uint64_t now) {
    chunk->users++;
    touch(chunk, now);
}

void ga_chunk_release(ga_device *device, ga_chunk *chunk) {
    if (--chunk->users == 0 && !chunk->table)
        free_chunk(device, chunk);
}

/* `link` is what points to it among its range's chunks. */
static void drop_chunk(ga_cached_table *table, ga_chunk **link) {
    ga_chunk *chunk = *link;
    *link = chunk->next;
    TAILQ_REMOVE(&chunks, chunk, by_age);
    for (size_t s = 0; s < chunk->nstrips; s++)
        chunk->strips[s].source->blocks -= chunk->nloaded;
    table->nchunks--;
    chunk->table = NULL;
    if (chunk->users == 0)
        free_chunk(table->device, chunk);
}

/* A column's dictionary goes when nothing holds its codes, and the table goes with its last column. */
static void free_unused(ga_cached_table *table) {
    if (table->users)
        return;
    for (ga_cached_column **link = &table->columns; *link;) {
        ga_cached_column *column = *link;
        if (column->blocks) {
            link = &column->next;
            continue;
        }
        *link = column->next;
        ga_dictionary_free(column->dictionary);
        free(column);
    }
    if (table->nchunks)
        return;
    if (!table->dropped)
        LIST_REMOVE(table, link);
    free(table->ranges);
    free(table);
}

void ga_cache_drop(ga_cached_table *table) {
    if (table->dropped)
        return;
    for (size_t r = 0; r < table->nranges; r++)
        while (table->ranges[r])
            drop_chunk(table, &table->ranges[r]);
    LIST_REMOVE(table, link);
    table->dropped = true;
    free_unused(table);
}

static bool same_relation(const ga_table_key *a, const ga_table_key *b) {
    return a->database == b->database && a->relation == b->relation;
}

static ga_cached_table *find_table(const ga_device *device, const ga_table_key *key) {
    ga_cached_table *table;
    LIST_FOREACH (table, &tables, link)
        if (table->device == device && same_relation(&table->key, key))
            return table;
    return NULL;
}

ga_cached_table *ga_cache_open(ga_device *device, const ga_table_key *key) {
    ga_cached_table *table = find_table(device, key);
    if (table && memcmp(&table->key, key, sizeof *key) != 0) {
        ga_cache_drop(table);
        table = NULL;
    }
    if (!table) {
        table = ga_new(sizeof *table);
        table->key = *key;
        table->device = device;
        LIST_INSERT_HEAD(&tables, table, link);
    }
    table->users++;
    return table;
}

void ga_cache_close(ga_cached_table *table) {
    table->users--;
    free_unused(table);
}

static ga_cached_column *find_column(const ga_cached_table *table, const ga_column_key *key) {
    ga_cached_column *column = table->columns;
    while (column && memcmp(&column->key, key, sizeof *key) != 0)
        column = column->next;
    return column;
}

ga_cached_column *ga_cache_column(ga_cached_table *table, const ga_column_key *key, bool text) {
    ga_cached_column *column = find_column(table, key);
    if (!column) {
        column = ga_new(sizeof *column);
        column->key = *key;
        column->next = table->columns;
        table->columns = column;
    }
    GA_REQUIRE(column->dictionary ? text : !text || column->blocks == 0);
    if (text && !column->dictionary)
        column->dictionary = ga_dictionary_create(table->device, true);
    return column;
}

const ga_strip *ga_chunk_strip(const ga_chunk *chunk, const ga_cached_column *column, size_t *place) {
    for (size_t tried = 0; tried < chunk->nstrips; tried++, ++*place) {
        *place = *place < chunk->nstrips ? *place : 0;
        if (chunk->strips[*place].source == column)
            return &chunk->strips[*place];
    }
    return NULL;
}

static const ga_strip *find_strip(const ga_chunk *chunk, const ga_cached_column *column) {
    return ga_chunk_strip(chunk, column, &(size_t){0});
}

/* Each was read before anything that the other lacks was written. */
static bool same_rows(const ga_chunk *a, const ga_chunk *b) {
    return a->newest_lsn <= b->loaded_at && b->newest_lsn <= a->loaded_at &&
           memcmp(&a->loaded, &b->loaded, sizeof a->loaded) == 0 &&
           memcmp(a->block_rows, b->block_rows, sizeof a->block_rows) == 0;
}

static bool covers(const ga_chunk *chunk, const ga_chunk *other) {
    for (size_t s = 0; s < other->nstrips; s++)
        if (!find_strip(chunk, other->strips[s].source))
            return false;
    return true;
}

static ga_chunk *add_empty_chunk(ga_cached_table *table, const ga_chunk *like) {
    ga_chunk *chunk = ga_new(sizeof *chunk);
    *chunk = *like;
    chunk->strips = NULL;
    chunk->nstrips = chunk->strip_capacity = 0;
    chunk->table = table;
    chunk->next = table->ranges[chunk->range];
    table->ranges[chunk->range] = chunk;
    table->nchunks++;
    TAILQ_INSERT_TAIL(&chunks, chunk, by_age);
    return chunk;
}

/* Chunks with different rows stay side by side, so that queries on different columns do not undo each other.
 */
void ga_cache_publish(ga_cached_table *table, ga_chunk *filled) {
    if (table->dropped)
        return;
    ga_chunk *chunk = table->ranges[filled->range];
    if (!chunk || !same_rows(chunk, filled))
        chunk = add_empty_chunk(table, filled);
    GA_RESERVE(chunk->strips, chunk->strip_capacity, chunk->nstrips + filled->nstrips);
    for (ga_strip *strip = filled->strips; strip < filled->strips + filled->nstrips; strip++) {
        if (find_strip(chunk, strip->source))
            continue;
        chunk->strips[chunk->nstrips++] = *strip;
        strip->source->blocks += chunk->nloaded;
        strip->buffer.data = NULL;
    }
    ga_chunk_vouch(chunk, filled->stamp, filled->unchanged_at, &filled->valid);
    for (ga_chunk **older = &chunk->next; *older;) {
        if (covers(chunk, *older))
            drop_chunk(table, older);
        else
            older = &(*older)->next;
    }
    touch(chunk, ga_now());
}

void ga_cache_refuse(const ga_cached_table *table, const ga_column_key *column) {
    refusals[nrefusals++ % MAX_REFUSALS] =
        (refusal){table->device, table->device->cache_limit, table->key, *column};
}

bool ga_cache_has_refused(const ga_device *device, const ga_table_key *table, const ga_column_key *column) {
    for (const refusal *known = refusals; known < refusals + GA_MIN(nrefusals, MAX_REFUSALS); known++)
        if (known->device == device && known->cache_limit >= device->cache_limit &&
            memcmp(&known->table, table, sizeof *table) == 0 &&
            memcmp(&known->column, column, sizeof *column) == 0)
            return true;
    return false;
}

bool ga_cache_evict_oldest(ga_device *device, uint64_t before) {
    ga_chunk *chunk;
    ga_lock_exclusive(&ga_cache_lock);
    TAILQ_FOREACH (chunk, &chunks, by_age)
        if (chunk->users == 0 && chunk->table->device == device)
            break;
    bool found = ga_blobs_evict_oldest(device, chunk ? GA_MIN(chunk->used_at, before) : before);
    if (!found && chunk && chunk->used_at < before) {
        ga_cached_table *table = chunk->table;
        ga_chunk **link = &table->ranges[chunk->range];
        while (*link != chunk)
            link = &(*link)->next;
        drop_chunk(table, link);
        free_unused(table);
        found = true;
    }
    device->evictions += found;
    ga_unlock();
    return found;
}

/* Queries come first: the cache does not grow into the last of the device's memory. */
bool ga_cache_make_room(ga_device *device, uint64_t bytes, uint64_t before) {
    while (device->cache_used + bytes > device->cache_limit ||
           (bytes && device->used + bytes > device->limit / 8 * 7))
        if (!ga_cache_evict_oldest(device, before))
            return false;
    return true;
}

static ga_resident_report report_column(const ga_cached_table *table, const ga_cached_column *column) {
    ga_resident_report report = {.table = table->key, .column = column->key, .device = table->device->id};
    report.bytes = column->dictionary ? ga_dictionary_bytes(column->dictionary) : 0;
    for (size_t r = 0; r < table->nranges; r++) {
        bool newest = true;
        for (const ga_chunk *chunk = table->ranges[r]; chunk; chunk = chunk->next) {
            const ga_strip *strip = find_strip(chunk, column);
            report.bytes += strip ? strip->buffer.bytes : 0;
            for (unsigned b = 0; strip && newest && b < GA_RANGE_BLOCKS; b++) {
                report.blocks += ga_block_set_has(&chunk->valid, b);
                report.rows += ga_block_set_has(&chunk->valid, b) ? chunk->block_rows[b] : 0;
            }
            newest &= !strip;
        }
    }
    return report;
}

uint64_t ga_cache_evict(const ga_table_key *key) {
    ga_lock_exclusive(&ga_cache_lock);
    uint64_t bytes = ga_blobs_drop_unused(NULL, key);
    for (refusal *known = refusals; known < refusals + MAX_REFUSALS; known++)
        if (same_relation(&known->table, key))
            known->device = NULL;
    for (ga_cached_table *table = LIST_FIRST(&tables), *next; table; table = next) {
        next = LIST_NEXT(table, link);
        if (!same_relation(&table->key, key))
            continue;
        for (const ga_cached_column *column = table->columns; column; column = column->next)
            bytes += report_column(table, column).bytes;
        ga_cache_drop(table);
    }
    ga_unlock();
    return bytes;
}

uint64_t ga_cache_probe(const ga_device *device, const ga_request *request) {
    uint64_t blocks = 0;
    ga_lock_shared(&ga_cache_lock);
    const ga_cached_table *table = find_table(device, &request->table);
    if (table && memcmp(&table->key, &request->table, sizeof table->key) == 0) {
        blocks = table->nchunks * (uint64_t)table->key.range_blocks;
        for (int c = 0; c < request->plan.ncolumns; c++) {
            const ga_cached_column *column = find_column(table, &request->columns[c]);
            blocks = GA_MIN(blocks, column ? column->blocks : 0);
        }
    }
    ga_unlock();
    return blocks;
}

size_t ga_cache_list(uint32_t database, ga_resident_report *reports, size_t capacity) {
    const ga_cached_table *table;
    ga_lock_shared(&ga_cache_lock);
    size_t count = ga_blobs_list(database, reports, capacity);
    LIST_FOREACH (table, &tables, link)
        for (const ga_cached_column *column = table->columns; column; column = column->next)
            if (table->key.database == database && column->blocks && count < capacity)
                reports[count++] = report_column(table, column);
    ga_unlock();
    return count;
}
