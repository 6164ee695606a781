/* Reads conditions like similarity(name, q) > x and name <-> q < x, which no operator class can describe. */
#ifndef GA_BOUNDS_H
#define GA_BOUNDS_H

#include "index/operators.h"

/* One of the index's distances from its column to a probe, or pg_trgm's similarity() of the two. */
typedef struct {
    Oid distance; /* the index's operator, which has the column on its left */
    Oid collation;
    Expr *probe;
    bool is_similarity;
} GaMeasure;

/* It holds only for rows that are at least as near as the limit, or nearer if it is strict. */
typedef struct {
    GaMeasure measure;
    Expr *limit; /* a real or a double precision */
    bool strict;
} GaBound;

/* The caller must see to it that the probe and the limit do not depend on the row. */
bool ga_read_measure(const Expr *expression, Oid family, const Expr *column, GaMeasure *measure);
bool ga_read_bound(const Expr *condition, Oid family, const Expr *column, GaBound *bound);

/* The same, for a condition that can end a scan with this ORDER BY, whose left operand is the column. */
bool ga_bounds_order(const Expr *condition, Oid family, const OpExpr *order, GaBound *bound);

/* The GaBounds in a plan node's filter. */
List *ga_scan_bounds(const IndexScan *scan, Relation index);

/* Whether the filter passes only rows where the column is NULL. */
bool ga_scan_wants_nulls(const IndexScan *scan);

/* One more than the last grade that can meet the bound, given the value of its limit. */
uint32 ga_grades_within(const GaBound *bound, ga_metric metric, Datum limit);

#endif
