/* An index's recent rows on a device. Sessions that see different states of the index can search them at
 * once. */
#ifndef GA_RECENT_H
#define GA_RECENT_H

#include "service/memory.h"

/* It seldom takes more of the cache. */
#define GA_RECENT_BYTES ((uint64_t)2 << 20)

typedef struct ga_recent ga_recent;

ga_recent *ga_recent_create(ga_device *device);
void ga_recent_free(ga_recent *self);

/*
 * Sees to it that the device has these rows, and keeps them there until the view is given back. It evicts
 * nothing that has been used since `before`. If there is no room, the view has no rows.
 */
ga_recent_view ga_recent_use(ga_recent *self, const uint64_t *words, uint32_t nwords, uint32_t rows,
                             uint64_t before);
void ga_recent_give_back(ga_recent *self, const ga_recent_view *view);

#endif
