/* Offers GpuAgg to the planner. */
#ifndef GA_HOOK_H
#define GA_HOOK_H

#include "extension/compat.h"

void ga_install_hooks(void);

#define GA_PREWARM_ALIAS "gpuagg prewarm"

/*
 * While `relation` is set, an aggregate over that table under that alias only loads its columns, and reports
 * here.
 */
typedef struct {
    Oid relation;
    uint64 loaded_rows;
} GaPrewarm;

extern GaPrewarm ga_prewarm;

#endif
