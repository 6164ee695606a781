/*
 * Batched probes. The plan stays PostgreSQL's: a nested loop or a subquery runs an index scan for each outer
 * row, and that scan applies the snapshot, the filters and the policies. A GpuProbes node reads the outer
 * rows ahead and learns what the scans will search for, so that one search can answer many of them.
 */
#ifndef GA_JOIN_H
#define GA_JOIN_H

#include "extension/compat.h"

#include "executor/execdesc.h"
#include "nodes/extensible.h"

extern const CustomScanMethods ga_probes_methods;

/* The items of the node's custom_private. Its custom_exprs are the probes' columns, for EXPLAIN. */
typedef enum {
    GA_PROBES_SCANS,      /* the plan_node_id of each scan */
    GA_PROBES_PARAMETERS, /* the parameters that their keys take from the outer row */
    GA_PROBES_COLUMNS,    /* the column that each of those comes from */
    GA_PROBES_NEEDS_ALL   /* a Boolean: it may read ahead only if all of the query's rows are to be fetched */
} GaProbesItem;

void ga_install_join_planner(void);
void ga_install_join_executor(void);

/* For a statement that is about to start, in case the library was loaded while it was being planned. */
void ga_batch_first_statement(PlannedStmt *statement);

#endif
