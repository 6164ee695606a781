/* The plan nodes. planner/paths.c shows how they fit together. */
#ifndef GA_NODES_H
#define GA_NODES_H

#include "planner/spec.h"

#include "nodes/execnodes.h"
#include "nodes/extensible.h"
#include "port/atomics.h"
#include "storage/dsm.h"

#include "client/connection.h"
#include "core/column.h"

extern const CustomScanMethods ga_agg_methods, ga_feed_methods, ga_replay_methods;

/* What the leader and its workers share while they feed one job. A GaWork for each source follows it. */
typedef struct {
    uint64 job;
    int batch_rows;
    bool helps; /* each process stays to run functions for the resident rows */
    pg_atomic_uint64 rows_sent, microseconds_waited;
    pg_atomic_uint32 failed; /* whoever sets it writes `failure`, and the rest stop */
    ga_message failure;
} GaShared;

/* `ranges` starts at number `skipped`. Those before it are wholly resident, and those after its end not at
 * all. */
typedef struct {
    uint32 source;
    bool load_only;
    BlockNumber nblocks;
    uint32 range_blocks, skipped, nranges;
    pg_atomic_uint32 next_share;
    ga_range ranges[FLEXIBLE_ARRAY_MEMBER];
} GaWork;

static inline size_t ga_work_bytes(const GaWork *work) {
    return offsetof(GaWork, ranges) + work->nranges * sizeof(ga_range);
}

typedef struct {
    CustomScanState css;
    GaFeedSpec *spec;
    PlanState *child; /* NULL when reading a table */
    struct GaAnswerer *answerer;
    bool reached; /* set whenever it is run, which tells that it has not been pruned */

    /* In the leader, GpuAgg sets these before it runs the node. With no work, a child's rows pass through. */
    GaShared *shared;
    GaWork *work;
    dsm_segment *segment; /* that those are in, if there are workers */
    GaConnection *connection;
} GaFeedState;

/* Gives the GpuReplay at the bottom of a fallback plan, if it has one, the node to read from. */
void ga_connect_replay(PlanState *fallback, PlanState *source);

/* The planner does not know that GpuReplay's rows depend on the source's parameters. */
void ga_mark_replay_changed(PlanState *fallback, const Bitmapset *parameters);

/* Passes changed parameters down to a child, which the executor does not do for a custom scan. */
void ga_rescan_child(const PlanState *parent, PlanState *child);

void ga_explain_expressions(CustomScanState *node, const char *label, List *expressions, bool conjunction,
                            List *ancestors, ExplainState *explain);

#endif
