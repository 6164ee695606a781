/* Reads the blocks of a table that the device does not have. */
#ifndef GA_HEAP_SCAN_H
#define GA_HEAP_SCAN_H

#include "executor/batch.h"

/* Takes ranges from the shared work until none is left, or anyone has failed. */
void ga_scan_heap(Relation table, Snapshot snapshot, GaShared *shared, GaWork *work, GaBatcher *batcher);

#endif
