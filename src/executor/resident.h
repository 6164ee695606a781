/* The backend's side of the residency protocol, up to the start of the scan. See docs/architecture.md. */
#ifndef GA_RESIDENT_H
#define GA_RESIDENT_H

#include "planner/spec.h"

#include "storage/bufpage.h"
#include "utils/relcache.h"
#include "utils/snapshot.h"

/* Heap blocks that one page of the visibility map covers, at two bits each. No range crosses such a page. */
#define GA_BLOCKS_PER_MAP_PAGE ((uint32)((BLCKSZ - MAXALIGN(SizeOfPageHeaderData)) * 4))

typedef struct {
    BlockNumber first;
    uint32 count; /* 0 past the end of the table */
} GaBlockRange;

static inline GaBlockRange ga_block_range(uint32 range, uint32 range_blocks, BlockNumber nblocks) {
    uint32 per_page = GA_DIV_UP(GA_BLOCKS_PER_MAP_PAGE, range_blocks),
           within = range % per_page * range_blocks;
    uint64 first = (uint64)(range / per_page) * GA_BLOCKS_PER_MAP_PAGE + within;
    uint64 end = Min(first + Min(range_blocks, GA_BLOCKS_PER_MAP_PAGE - within), nblocks);
    return (GaBlockRange){(BlockNumber)first, end > first ? (uint32)(end - first) : 0};
}

static inline uint32 ga_range_of_block(BlockNumber block, uint32 range_blocks) {
    return block / GA_BLOCKS_PER_MAP_PAGE * GA_DIV_UP(GA_BLOCKS_PER_MAP_PAGE, range_blocks) +
           block % GA_BLOCKS_PER_MAP_PAGE / range_blocks;
}

/* Why this table must be streamed now, or NULL. The planner passes no snapshot. */
const char *ga_residency_obstacle(Relation table, Snapshot snapshot);

ga_table_key ga_table_key_of(Relation table);
ga_column_key ga_column_key_of(Relation table, AttrNumber attnum, bool presence_only);

/* Completes a request with the table's keys and a copy of its visibility map. Take the snapshot first. */
void ga_request_residency(ga_request *request, Relation table, const GaFeedSpec *feed, BlockNumber nblocks);

/* Whether this session has asked for the table's resident columns since it last forgot it. It may say no. */
bool ga_is_familiar(Oid table);
void ga_forget_familiar(Oid table);

/* For the planner: about how many blocks have all these columns resident, and on which device. */
uint64 ga_probe_resident(Relation table, const GaFeedSpec *feed, int *device);

#endif
