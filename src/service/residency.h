/* One source's dealings with the cache: which blocks it may take from there. */
#ifndef GA_RESIDENCY_H
#define GA_RESIDENCY_H

#include "service/cache.h"
#include "service/query.h"

typedef struct {
    ga_chunk *chunk; /* in use by this query, or NULL */
    uint64_t stamp;  /* the visibility map's LSN, as the backend read it before anything else */
    ga_range_action action;
    bool ready; /* its blocks are known to be unchanged, and have not been fed yet */
    uint32_t count;
} ga_range_use;

/* Starts out as zeros. For a source that is only streamed, it just owns the dictionaries. */
typedef struct {
    ga_query *query;
    const ga_request *request; /* that describes the table */
    ga_source source;
    uint64_t streamed_rows, resident_rows;
    ga_cached_table *table;
    ga_cached_column *columns[GA_MAX_COLUMNS];
    uint64_t opened_at;
    uint64_t new_dictionaries; /* a bit for each column whose dictionary was empty then */
    ga_range_use *ranges;
    ga_block_set *blocks; /* by range, once one has other blocks than all its chunk's or needs a check */
    ga_strip *strips;     /* [range][column]: copies of the chunk's, which own nothing */
} ga_residency;

/* Gives the source its dictionaries, and replaces each of the request's ranges by what the backend is to do.
 */
void ga_residency_open(ga_residency *residency, ga_query *query, const ga_request *request, ga_range *ranges);

/* The backend has found these blocks of a range unchanged. */
void ga_residency_checked(ga_residency *residency, uint32_t range, const ga_block_set *blocks);

/* It has found too few unchanged, and will load the range. */
void ga_residency_reload(ga_residency *residency, uint32_t range);

/* Adds the resident blocks that are ready to the query. Returns whether there were any. */
bool ga_residency_feed(ga_residency *residency);

/* Lets go of those, once the query has been flushed. */
void ga_residency_release(ga_residency *residency);

uint64_t ga_residency_dictionary_bytes(const ga_residency *residency);

/* Gives back the room that its dictionaries keep for a round of new texts. It never fails. */
void ga_residency_trim(ga_residency *residency);

void ga_residency_close(ga_residency *residency);

#endif
