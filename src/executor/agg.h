/* The state of a GpuAgg node, for the files that make it up. */
#ifndef GA_AGG_H
#define GA_AGG_H

#include "executor/finish.h"

#include "utils/tuplestore.h"

/* Few enough that their Datums stay in the first-level cache. */
#define GA_CONVERT_ROWS 128

/* Reads the batches of results, and turns them into Datums a few rows at a time. */
typedef struct {
    uint64 left; /* rows not yet received */
    uint32 batches;
    GaView view;  /* the batch at hand */
    uint32 taken; /* of its rows */

    uint32 row, converted;
    Datum *values; /* [row][output] */
    bool *nulls;
    GaFinisher **finishers;
    MemoryContext datum_memory;
} GaReader;

typedef enum {
    GA_NOT_STARTED,
    GA_ON_DEVICE,
    GA_FALLEN_BACK
} GaPhase;

typedef struct {
    GaJobSpec *spec;
    List *constants; /* ExprStates */

    PlanState *feeder;
    List *feeds;    /* the GpuFeeds in it */
    Gather *gather; /* this execution's own copy, whose number of workers it sets */
    int planned_workers;
    bool feeder_used;
} GaJobState;

typedef struct {
    CustomScanState css;
    GaAggSpec *spec;
    int njobs;
    GaJobState *jobs;
    const ga_plan *plan; /* of the last */
    List *limit;         /* ExprStates: LIMIT and OFFSET */
    int nconstants;      /* in all */
    int flags;
    PlanState *fallback; /* set up when first needed */

    GaPhase phase;
    MemoryContext run_memory;
    GaConnection *connection;
    GaReader reader;
    int last_started; /* job, */
    uint64 rows_fed;  /* and how many rows it was sent */

    ga_share share;
    Tuplestorestate *spool; /* the rows of all the passes, if there are several */
    TupleTableSlot *spooled;

    /* For EXPLAIN, over all runs. */
    ga_summary summary;
    uint64 tables_read, bytes_received, checked_blocks, checked_wal_bytes, feed_microseconds,
        wait_microseconds;
    uint64 passes, abandoned_passes;
    int device;
    ga_strategy strategy;
    ga_probing probing;
    ga_message failure; /* the last that led to a fallback */
} GaAggState;

/* Runs the query as far as its first batch of results. On failure, the connection says why. */
bool ga_run_jobs(GaAggState *state);

/* After that has failed: fills the spool in several passes, if that can help. On failure it is the same. */
bool ga_run_passes(GaAggState *state);

/* Does the work of ga_convert_rows for spooled rows. */
bool ga_read_spool(GaAggState *state);

void ga_end_spool(GaAggState *state);

/* Makes ready to run again those that have run. */
void ga_rewind_feeders(GaAggState *state);

/* Fills in the request's constants and its top N. */
void ga_add_constants(GaAggState *state, const GaJobState *job, ga_request *request);

/* Receives the first batch, if there are any rows. */
void ga_start_reading(GaAggState *state, uint64 rows);

/* Converts the next few rows. Returns false at the end, or if the connection has failed. */
bool ga_convert_rows(GaAggState *state);

void ga_explain_agg(CustomScanState *node, List *ancestors, ExplainState *explain);

#endif
