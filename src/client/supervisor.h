/* The background worker that runs gpuagg-service as its child. */
#ifndef GA_SUPERVISOR_H
#define GA_SUPERVISOR_H

#include "extension/compat.h"

#include "postmaster/bgworker.h"

/* Returns NULL if no worker slot is free. */
BackgroundWorkerHandle *ga_start_supervisor(void);

PGDLLEXPORT void gpuagg_supervisor_main(Datum argument);

#endif
