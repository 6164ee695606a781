/* Translates expressions into a job's programs. Only what is listed here runs on the device. */
#ifndef GA_COMPILE_H
#define GA_COMPILE_H

#include "planner/spec.h"

#include "nodes/pathnodes.h"

typedef enum {
    GA_READ_HEAP,   /* leaves are the columns of the job's table, and of those joined to it */
    GA_READ_CHILD,  /* the same, with the expressions in `available` in place of a table */
    GA_READ_RESULTS /* leaves are the expressions in `available`, each being the result of its own number */
} GaLeaves;

/* A column of the row frame. They are numbered as they are met, until ga_finish_job. */
typedef struct {
    Expr *expr;   /* NULL for one that an aggregate derives from others, as `derived` says */
    List *guards; /* it is NULL unless these hold */
    uint32 derived;
    bool sent;
    bool presence; /* it holds only its NULLs */
} GaColumn;

/* A copy of this struct is a point to roll back to. */
typedef struct {
    struct GaJob *job;
    GaLeaves leaves;
    List *available;
    int ncolumns, nsent, nconstants, nfunctions, nactions, nsteps, npending, depth;

    double rows;    /* about how many reach the next statement */
    double work;    /* steps times rows, so far */
    Cost map_cost;  /* of the functions that the backend will be asked to run */
    Cost call_cost; /* the most that those may take one process */
    Cost rank_cost; /* and of the values that it will be asked to sort */

    Bitmapset
        *lazy_params; /* those that PostgreSQL sets by running an InitPlan when a row first needs them */
    bool may_map;
    bool in_where; /* constant expressions may be worked out ahead, as for an index scan */
    bool guarded;  /* PostgreSQL might never evaluate this part, */
    List *guards;  /* and does not unless these hold */
} GaCompiler;

typedef struct GaJob {
    PlannerInfo *root;
    GaCompiler compiler;
    GaJobSpec spec;
    GaFeedSpec feed;
    GaColumn columns[GA_MAX_FRAME_COLUMNS];
    ga_step pending[GA_MAX_STEPS]; /* of statements that are under way */
    Expr *constants[GA_MAX_CONSTANTS];
    Expr *function_bodies[GA_MAX_FUNCTIONS];
    GaFunctionSpec functions[GA_MAX_FUNCTIONS];
    List *stood_in_for; /* OIDs of functions */
    int attempts;       /* at compiling a node for the device, rolled back or not */

    RelOptInfo *rel;     /* what it is fed */
    List *tables;        /* that make that up; NIL if a child plan does */
    List *filters;       /* for tables: their conditions, which run on the device */
    List *tested;        /* while those are compiled: the ones before */
    PathTarget *input;   /* for a child plan: what it must produce */
    bool child_computes; /* whatever the device cannot */
    Relids relids;       /* once its joins are done */
    struct GaJob *joined[GA_MAX_ACTIONS];
} GaJob;

/* Each of these returns false or -1 if the expression is not supported or a limit is passed. */

/* compile.c */

/* Pushes the expression's value. */
bool ga_compile(GaCompiler *compiler, Expr *expr);

/* For a part that PostgreSQL does not work out while planning, and might never reach. */
bool ga_compile_guarded(GaCompiler *compiler, Expr *expr);

/* The frame column that holds the expression, which is computed if need be. Presence may be had from values.
 */
int ga_column_of(GaCompiler *compiler, Expr *expr, bool presence_only);

/* Adds a FILTER or STORE of the expression. */
bool ga_compile_statement(GaCompiler *compiler, Expr *expr, ga_op op, int index);

/* Looks through casts that change nothing on the device. */
Expr *ga_strip(Expr *expr);

/* Whether the backend can work out the value before the scan. */
bool ga_is_constant(const GaCompiler *compiler, Expr *expr);

/* `type` is that of the value, or of a list's elements. Text needs the column that it is compared with. */
int ga_add_constant(GaCompiler *compiler, Expr *expr, GaType type, GaConstantRole role, int text_column);

/* CASE WHEN condition THEN value END */
Expr *ga_only_when(Expr *condition, Expr *value);

Expr *ga_null_test(Expr *value, NullTestType type);

/* The text of a bpchar, without its trailing blanks. */
Expr *ga_unpadded(Expr *value);

/* frame.c */

bool ga_emit(GaCompiler *compiler, ga_op op, ga_kind kind, int mode, int index);
bool ga_emit_load(GaCompiler *compiler, int column);

/* A statement may begin within another, and is then done first. Pass what ga_begin_statement returned. */
GaCompiler ga_begin_statement(GaCompiler *compiler);
bool ga_end_statement(GaCompiler *compiler, const GaCompiler *before, ga_op op, ga_kind kind, int index);

/* Ends the statement by storing its value in a new column, or rolls back if it was not `compiled`. */
int ga_store(GaCompiler *compiler, const GaCompiler *before, bool compiled, GaColumn column, ga_kind kind);

int ga_new_column(GaCompiler *compiler, GaColumn column, ga_kind kind, int action, int from);

/* Names a column that an aggregate makes from others, so that it is made once. */
GaColumn ga_derived_by(ga_op op, int mode, int a, int b);
int ga_find_derived(const GaJob *job, GaColumn column);

/* One step on columns a and b, or on a alone if the step takes one value. */
int ga_derive(GaJob *job, ga_op op, int mode, int a, int b, ga_kind result);

/* Returns its number. */
int ga_add_action(GaCompiler *compiler, ga_op op, ga_action action);

/* The column of a leaf, or of what has been computed already. */
int ga_find_column(GaCompiler *compiler, Expr *expr, bool presence_only);

/* The operand for a column. */
int ga_operand_of(GaJob *job, int column);

/* The place of the first equal expression in a list, or -1. */
int ga_position(List *list, const Expr *expr);

/* Puts the columns that are sent first, and completes the plan and the feed. */
void ga_finish_job(GaJob *job);

/* maps.c */

/* A column of what PostgreSQL makes of the expression, once for each distinct row of its inputs. */
int ga_map_column(GaCompiler *compiler, Expr *expr);

int ga_add_function(GaCompiler *compiler, GaFunctionSpec function, Expr *body);

/*
 * A column of the function's answers for these columns. The rest is for its cost: their expressions, and a
 * call that takes as long.
 */
int ga_ask_about(GaCompiler *compiler, GaFunctionSpec function, const int *columns, List *inputs, Expr *call);

/* identity.c */

ga_identity ga_identify_function(const GaFunctionSpec *function, Expr *body);

/* times.c */

/* A function that gives the same for all the times in some unit. */
typedef struct {
    Expr **time; /* the place of that argument */
    int64 unit;
    Expr *periods;
    GaConstantRole role;
} GaCoarseCall;

bool ga_is_coarse_call(FuncExpr *call, GaCoarseCall *coarse);

/* Pushes the first time of the argument's unit. */
bool ga_compile_floor(GaCompiler *compiler, const GaCoarseCall *coarse);

bool ga_compile_time_arithmetic(GaCompiler *compiler, ga_op op, Expr *left, Expr *right);

/* operators.c */

bool ga_compile_operator(GaCompiler *compiler, const OpExpr *call);
bool ga_compile_function(GaCompiler *compiler, const FuncExpr *call);
bool ga_compile_list_test(GaCompiler *compiler, const ScalarArrayOpExpr *test);

/* Whether values of this type are equal under the collation only if the device finds them so. */
bool ga_compares_by_bytes(GaType type, Oid collation);

/* Whether it is text, in a collation whose order is that of the bytes. */
bool ga_sorts_by_bytes(GaType type, Oid collation);

#endif
