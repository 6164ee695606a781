/* For SQL functions that use an index directly, and so must do what the executor would. */
#ifndef GA_ACCESS_H
#define GA_ACCESS_H

#include "extension/compat.h"

#include "nodes/pg_list.h"
#include "utils/relcache.h"

/* The locks on all these last until the transaction ends. */
typedef struct {
    Relation table, index;
    bool row_security;
    List *leaves; /* the OIDs of the indexes that hold its rows: itself, or its partitions' */
} GaAccess;

/* Raises an error unless it is a usable gpuagg index, of a table that the user may read. */
GaAccess ga_open_access(Oid index);
void ga_close_access(GaAccess *access);

/*
 * Takes positions in one of the table's leaves, in ascending order. Sets for each the TID of the row that the
 * user can see there, or an invalid one.
 */
void ga_find_visible(const GaAccess *access, Relation leaf, const uint64 *positions, uint32 count,
                     ItemPointerData *tids);

#endif
