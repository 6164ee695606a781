/* The state of a GpuAgg node, for the files that make it up. */
#ifndef GA_AGG_H
#define GA_AGG_H

#include "executor/nodes.h"

/* Few enough that their Datums stay in the first-level cache. */
#define GA_CONVERT_ROWS 128

/* Reads the batches of results, and turns them into Datums a few rows at a time. */
typedef struct {
    uint64 left; /* rows not yet received */
    uint32 batches;
    uint32 taken, rows; /* in the batch at hand */
    size_t batch_bytes;
    const uint64 *text;
    uint32 text_words;
    ga_column columns[GA_MAX_RESULTS];

    uint32 row, converted;
    Datum *values; /* [row][output] */
    bool *nulls;
    MemoryContext datum_memory;
    ;
} GaReader;

typedef enum {
    GA_NOT_STARTED,
    GA_ON_DEVICE,
    GA_FALLEN_BACK
} GaPhase;

typedef struct {
    CustomScanState css;
    GaAggSpec *spec;
    List *constants; /* ExprStates: the plan's constants, then LIMIT and OFFSET */
    int flags;

    PlanState *feeder; /* GpuFeed, or the Gather over it */
    GaFeedState *feed;
    Gather *gather; /* this execution's own copy, whose number of workers it sets */
    int planned_workers;
    bool feeder_used;
    PlanState *fallback; /* set up when first needed */

    GaPhase phase;
    MemoryContext run_memory;
    GaConnection *connection;
    GaReader reader;

    /* For EXPLAIN, over all runs. */
    ga_summary summary;
    uint64 bytes_received, checked_blocks, checked_wal_bytes, feed_microseconds, wait_microseconds;
    int device;
    ga_strategy strategy;
    ga_message failure; /* the last that led to a fallback */
} GaAggState;

/* Runs the query as far as its first batch of results. On failure, the connection says why. */
bool ga_run_job(GaAggState *state);

/* Fills in the request's constants and its top N. */
void ga_add_constants(GaAggState *state, ga_request *request);

/* Receives the first batch, if there are any rows. */
void ga_start_reading(GaAggState *state, uint64 rows);

/* Converts the next few rows. Returns false at the end, or if the connection has failed. */
bool ga_convert_rows(GaAggState *state);

void ga_explain_agg(CustomScanState *node, List *ancestors, ExplainState *explain);

#endif
