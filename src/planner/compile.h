/* Translates expressions into steps of a device program. Only what is listed here is accepted. */
#ifndef GA_COMPILE_H
#define GA_COMPILE_H

#include "planner/spec.h"

typedef enum {
    GA_READ_HEAP,   /* leaves are the table's columns */
    GA_READ_CHILD,  /* leaves are the expressions in `available` */
    GA_READ_RESULTS /* the same, each being the result of its own number */
} GaLeaves;

/* A copy of this struct is a point to roll back to. */
typedef struct {
    GaAggSpec *spec;
    GaLeaves leaves;
    List *available;
    List *columns;   /* of the row frame: expressions */
    uint64 presence; /* a bit for each column that holds only its NULLs */
    List *constants;
    List *functions;
    int ncolumns, nconstants, nsteps, depth;

    Bitmapset
        *lazy_params; /* those that PostgreSQL sets by running an InitPlan when a row first needs them */
    bool in_where;    /* constant expressions may be worked out ahead, as for an index scan */
    bool guarded;     /* PostgreSQL might never evaluate this part */
    Expr *case_value; /* what a CaseTestExpr stands for */
} GaCompiler;

/* Each of these returns false if the expression is not supported or a limit is passed. */

bool ga_emit(GaCompiler *compiler, ga_op op, ga_kind kind, int mode, int index);

/* Pushes the expression's value. */
bool ga_compile(GaCompiler *compiler, Expr *expr);

/* Sets the frame column that holds the expression, if it is a leaf. Presence may be had from the values. */
bool ga_find_column(GaCompiler *compiler, Expr *expr, bool presence_only, int *column);

void ga_roll_back(GaCompiler *compiler, const GaCompiler *saved);

/* The place of the first equal expression in a list, or -1. */
int ga_position(List *list, const Expr *expr);

/* For operators.c. */

/* Looks through casts that change nothing on the device. */
Expr *ga_strip(const GaCompiler *compiler, Expr *expr);

/* Whether the backend can work out the value before the scan. */
bool ga_is_constant(const GaCompiler *compiler, Expr *expr);

/* `type` is that of the value, or of the array's elements. Text needs the column that it is compared with. */
bool ga_add_constant(GaCompiler *compiler, Expr *expr, GaType type, bool is_array, int text_column,
                     int *index);

/* For a part that PostgreSQL does not work out while planning, and might never reach. */
bool ga_compile_guarded(GaCompiler *compiler, Expr *expr);

bool ga_compile_operator(GaCompiler *compiler, const OpExpr *call);
bool ga_compile_function(GaCompiler *compiler, const FuncExpr *call);
bool ga_compile_list_test(GaCompiler *compiler, const ScalarArrayOpExpr *test);

#endif
