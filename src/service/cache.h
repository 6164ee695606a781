/*
 * Resident columns. A table is cut into ranges of heap blocks. A chunk holds the rows of some of a range's
 * blocks, as one strip for each of some of its columns. All of a chunk's strips have the same rows in the
 * same order, so checking a block checks every column. docs/architecture.md has the protocol.
 *
 * A strip's device memory never changes once it is in a chunk. Everything else is guarded by ga_cache_lock.
 */
#ifndef GA_CACHE_H
#define GA_CACHE_H

#include <sys/queue.h>

#include "service/dictionary.h"

typedef struct ga_cached_column {
    struct ga_cached_column *next;
    ga_column_key key;
    ga_dictionary *dictionary; /* for text */
    uint64_t blocks;           /* that were loaded, over all its strips */
} ga_cached_column;

/* A column's rows, packed as tightly as their own statistics allow. */
typedef struct {
    ga_cached_column *source;
    ga_column column;
    ga_stats stats;
    ga_buffer buffer;
} ga_strip;

typedef struct ga_chunk {
    TAILQ_ENTRY(ga_chunk) by_age;
    struct ga_chunk *next;         /* the range's next older chunk */
    struct ga_cached_table *table; /* NULL once dropped, while queries still use it */
    ga_strip *strips;
    size_t nstrips, strip_capacity;
    uint64_t used_at; /* by ga_now */
    uint32_t range, users;
    uint32_t rows, nloaded;
    uint64_t missed; /* all-visible blocks that queries have streamed because it lacks them */

    /*
     * The valid blocks had not been written by the WAL position `unchanged_at`. While the visibility map's
     * page has the LSN `stamp`, those whose bit is set still have not.
     */
    uint64_t stamp, unchanged_at;
    bool whole; /* the valid blocks are the range's first nloaded */
    ga_block_set valid;

    /* A loaded block is unchanged while its own LSN is at most `loaded_at`. */
    uint64_t loaded_at, newest_lsn;
    ga_block_set loaded;
    uint16_t block_rows[GA_RANGE_BLOCKS];
} ga_chunk;

typedef struct ga_cached_table {
    LIST_ENTRY(ga_cached_table) link;
    ga_table_key key;
    ga_device *device;
    bool dropped; /* no longer listed, and freed by its last user */
    uint32_t users, nchunks;
    ga_cached_column *columns;
    ga_chunk **ranges; /* each one's newest chunk */
    size_t nranges;
} ga_cached_table;

extern pthread_rwlock_t ga_cache_lock;

/* These need the lock, exclusively. */

/* Finds or makes the table, and drops what is held for the relation's earlier storage. */
ga_cached_table *ga_cache_open(ga_device *device, const ga_table_key *key);
void ga_cache_close(ga_cached_table *table);
ga_cached_column *ga_cache_column(ga_cached_table *table, const ga_column_key *key, bool text);

/* Looks first at *place, and sets it. Neighbouring chunks mostly have their strips in the same order. */
const ga_strip *ga_chunk_strip(const ga_chunk *chunk, const ga_cached_column *column, size_t *place);
void ga_chunk_vouch(ga_chunk *chunk, uint64_t stamp, uint64_t unchanged_at, const ga_block_set *valid);
void ga_chunk_use(ga_chunk *chunk, uint64_t now);
void ga_chunk_release(ga_device *device, ga_chunk *chunk);

/* Takes what it lacks from the strips of a chunk that the caller has filled in; the caller frees the rest. */
void ga_cache_publish(ga_cached_table *table, ga_chunk *filled);

/* Drops all that is held for the table. Its users keep what they have. */
void ga_cache_drop(ga_cached_table *table);

/* Remembers that a column's dictionary is too large for the cache at its present size. */
void ga_cache_refuse(const ga_cached_table *table, const ga_column_key *column);
bool ga_cache_has_refused(const ga_device *device, const ga_table_key *table, const ga_column_key *column);

/* These take the lock themselves. */

/* Each evicts only chunks and blobs that are not in use and were last used before that time. */
bool ga_cache_make_room(ga_device *device, uint64_t bytes, uint64_t before);
bool ga_cache_evict_oldest(ga_device *device, uint64_t before);

/* Each answers the message of the same name. */
uint64_t ga_cache_evict(const ga_table_key *key);
uint64_t ga_cache_probe(const ga_device *device, const ga_request *request);
size_t ga_cache_list(uint32_t database, ga_resident_report *reports, size_t capacity);

#endif
