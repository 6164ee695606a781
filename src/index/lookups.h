/* The probes that one scan is going to be given, so that they can be searched for together. */
#ifndef GA_LOOKUPS_H
#define GA_LOOKUPS_H

#include "index/search.h"

/* A batch stops growing at so many keys or tokens, which leaves room in a request for any one more probe. */
#define GA_BATCH_KEYS (1 << 17)
#define GA_BATCH_TOKENS (1 << 17)

typedef struct GaLookups GaLookups;

/* What the node that reads rows ahead shares with the look-ups of each of its scans. */
typedef struct {
    MemoryContext memory; /* is reset when other rows are read */
    uint32 capacity, row; /* the most rows that there will be, and the one that the scans are working for */
    uint64 probes, searches;
} GaRowsAhead;

GaLookups *ga_lookups_create(GaRowsAhead *rows);

/* After the rows' memory has been reset. */
void ga_lookups_clear(GaLookups *lookups);

/* Notes the first search that the scan will make for the current row. */
void ga_lookups_add(GaLookups *lookups, const GaSearch *search);

/* Does a search for one probe, for k keys or fewer, and returns for how many: 0 if it was not foreseen. */
uint32 ga_lookups_answer(GaLookups *lookups, const GaSearch *search);

#endif
