#ifndef GA_HEAP_ORDER_H
#define GA_HEAP_ORDER_H

#include "extension/compat.h"

/* Sorts keys whatever their grades. Returns whichever of the two arrays has the result. */
uint64 *ga_sort_by_position(uint64 *keys, uint64 *spare, uint32 count);

#endif
