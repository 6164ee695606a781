/*
 * PostgreSQL costs its plans as if their pages came from disk, which overstates one that follows an index up
 * to fifteen times when they do not. So a plan also has a "warm" cost, for pages in memory, and GpuAgg must
 * win by both. A unit of that is about 5 microseconds. The benchmark's sweep is the source of these figures.
 */
#ifndef GA_COSTS_H
#define GA_COSTS_H

#include "extension/compat.h"

#include "nodes/pathnodes.h"

/* What it costs to involve the service at all, in a session that has yet to. This leaves small tables alone.
 */
#define GA_STARTUP_COST 1000.0

/* The least that is worth asking about, in a session that has just used a table's resident columns. */
#define GA_FAMILIAR_COST 140.0

/* For a page in memory that is read in order, in cpu_tuple_cost. */
#define GA_WARM_PAGE_TUPLES 30

/* The device's work is counted in steps of a program on integers. These are what else is worth, for each row.
 */
enum {
    GA_FLOAT_STEPS = 5,     /* a step on floats */
    GA_ADD_STEPS = 6,       /* a key, or an integer added to a group */
    GA_ADD_WIDE_STEPS = 25, /* a float or a numeric added to one */
    GA_JOIN_STEPS = 10,     /* looking a row up, or making one */
    GA_KEEP_STEPS = 60,     /* keeping a row for a join, or a value in a set */
    GA_GROUP_STEPS = 300,   /* for each group */
    GA_COMPARE_TEXT_STEPS = 200,
    GA_SORT_STEPS = 400,
    GA_ENCODE_BYTE_STEPS = 3 /* finding a text in a dictionary, for each byte */
};

/* How many processes' worth of work a plan with so many workers gets. */
double ga_parallel_divisor(int workers);

/* How many of the planned workers it is worth starting to read so many blocks. */
int ga_workers_for(uint64 blocks, int planned);

/* The divisor for PostgreSQL's scan or join of a relation. */
double ga_processes_for(const RelOptInfo *rel);

/* What PostgreSQL takes to make a relation's rows, with whatever workers it has. */
Cost ga_scan_cost(const RelOptInfo *rel);

/* What starting so many workers takes beyond parallel_setup_cost, which PostgreSQL counts once for all. */
Cost ga_launch_cost(int workers);

Cost ga_warm_cost(PlannerInfo *root, const Path *path);

/* What the backend takes to be handed a value of these expressions, and to give an answer. */
Cost ga_question_cost(PlannerInfo *root, List *inputs);

/* An estimate of their distinct values among so many rows, which leans to too many. */
double ga_most_distinct(PlannerInfo *root, List *expressions, double rows);

/* The average bytes of a column of a table, or a guess for any other expression. */
int ga_width_of(PlannerInfo *root, const Expr *expr);

#endif
