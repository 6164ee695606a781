/* What EXPLAIN shows of GpuAgg. docs/reference.md describes each line. */
#include "executor/agg.h"

#include "optimizer/tlist.h"
#include "utils/ruleutils.h"

#include "extension/settings.h"

void ga_explain_expressions(CustomScanState *node, const char *label, List *expressions, bool conjunction,
                            List *ancestors, ExplainState *explain) {
    if (!expressions)
        return;
    List *context = set_deparse_context_plan(explain->deparse_cxt, node->ss.ps.plan, ancestors), *texts = NIL;
    bool qualify = explain->verbose || list_length(explain->rtable_names) > 2;
    if (conjunction) {
        Node *condition = (Node *)make_ands_explicit(expressions);
        ExplainPropertyText(label, deparse_expression(condition, context, qualify, false), explain);
        return;
    }
    ListCell *cell;
    foreach (cell, expressions)
        texts = lappend(texts, deparse_expression(lfirst(cell), context, qualify, false));
    ExplainPropertyList(label, texts, explain);
}

static void explain_if_any(const char *label, uint64 count, ExplainState *explain) {
    if (count || explain->format != EXPLAIN_FORMAT_TEXT)
        ExplainPropertyUInteger(label, NULL, count, explain);
}

static void explain_run(const GaAggState *state, ExplainState *explain) {
    static const char *const stages[GA_STAGES] = {"Prepare Time", "Ingest Time", "Evaluate Time",
                                                  "Group Time", "Finalize Time"};
    const ga_summary *summary = &state->summary;
    if (state->tables_read > 1 || explain->format != EXPLAIN_FORMAT_TEXT)
        ExplainPropertyUInteger("Tables Read", NULL, state->tables_read, explain);
    explain_if_any("Passes", state->passes, explain);
    explain_if_any("Abandoned Passes", state->abandoned_passes, explain);
    ExplainPropertyUInteger("Streamed Rows", NULL, summary->streamed_rows, explain);
    ExplainPropertyUInteger("Resident Rows", NULL, summary->resident_rows, explain);
    explain_if_any("Skipped Rows", summary->skipped_rows, explain);
    explain_if_any("Loaded Rows", summary->loaded_rows, explain);
    explain_if_any("Checked Blocks", state->checked_blocks, explain);
    explain_if_any("Checked WAL Bytes", state->checked_wal_bytes, explain);
    explain_if_any("Mapped Values", summary->mapped_values, explain);
    explain_if_any("Remembered Values", summary->remembered_values, explain);
    explain_if_any("Sorted Rows", summary->sorted_rows, explain);
    ExplainPropertyUInteger("Batches", NULL, summary->batches, explain);
    ExplainPropertyUInteger("Bytes Sent", NULL, summary->bytes_sent, explain);
    ExplainPropertyUInteger("Bytes Received", NULL, state->bytes_received, explain);
    ExplainPropertyUInteger("Groups", NULL, summary->groups, explain);
    ExplainPropertyUInteger("Returned Groups", NULL, summary->returned_groups, explain);
    ExplainPropertyUInteger("Table Growths", NULL, summary->growths, explain);
    explain_if_any("Table Slices", summary->slices, explain);
    if (explain->summary) {
        ExplainPropertyFloat("Feed Time", "ms", (double)state->feed_microseconds / 1e3, 3, explain);
        ExplainPropertyFloat("Ring Wait Time", "ms", (double)state->wait_microseconds / 1e3, 3, explain);
        for (int stage = 0; stage < GA_STAGES; stage++)
            ExplainPropertyFloat(stages[stage], "ms", (double)summary->nanoseconds[stage] / 1e6, 3, explain);
    }
    if (state->fallback)
        ExplainPropertyText("Fallback", state->failure.text, explain);
}

void ga_explain_agg(CustomScanState *node, List *ancestors, ExplainState *explain) {
    static const char *const strategies[] = {
        [GA_STRATEGY_AUTO] = "chosen at run time",       [GA_STRATEGY_SHARED] = "shared-memory table",
        [GA_STRATEGY_DIRECT] = "direct index",           [GA_STRATEGY_HASH] = "hash table",
        [GA_STRATEGY_PARTITION] = "partition then hash", [GA_STRATEGY_SORT] = "sort then reduce"};
    static const char *const probings[] = {[GA_PROBING_LINEAR] = "linear",
                                           [GA_PROBING_QUADRATIC] = "quadratic",
                                           [GA_PROBING_DOUBLE] = "double hashing"};
    const GaAggState *state = (GaAggState *)node;
    const CustomScan *scan = (CustomScan *)node->ss.ps.plan;
    const ga_plan *plan = state->plan;
    List *keys = list_truncate(get_tlist_exprs(scan->custom_scan_tlist, true), state->spec->nkeys),
         *joins = NIL;
    ListCell *cell;
    foreach (cell, (List *)list_nth(scan->custom_private, GA_PRIVATE_JOINS))
        joins = lappend(joins, strVal(lfirst(cell)));

    ExplainPropertyText("Device", ga_device_name(state->device), explain);
    ga_explain_expressions(node, "Group Key", keys, false, ancestors, explain);
    if (plan->nsets)
        ExplainPropertyInteger("Grouping Sets", NULL, plan->nsets, explain);
    if (joins)
        ExplainPropertyList("Joins", joins, explain);
    ExplainPropertyText("Strategy", strategies[state->strategy], explain);
    if (state->probing)
        ExplainPropertyText("Probe", probings[state->probing], explain);
    ga_explain_expressions(node, "Device Having", list_copy_tail(scan->custom_exprs, state->nconstants), true,
                           ancestors, explain);
    if (plan->sorts_groups)
        ExplainPropertyText("Output Order", "by the sort keys", explain);
    else if (plan->nsort_keys)
        ExplainPropertyText("Top N", psprintf("by the first %d of the sort keys", plan->nsort_keys), explain);
    if (explain->analyze)
        explain_run(state, explain);
}
