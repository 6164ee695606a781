/* Takes columns out of heap tuples, a page at a time. */
#ifndef GA_MARSHAL_H
#define GA_MARSHAL_H

#include "executor/batch.h"

#include "access/htup_details.h"

typedef struct GaMarshaller GaMarshaller;

GaMarshaller *ga_marshaller_create(GaBatcher *batcher, TupleDesc description);

/*
 * The tuples' page must be pinned, and not locked: this may read toasted values or wait for the service.
 * Meanwhile the next page, if there is one, is brought into the processor's cache.
 */
void ga_marshal_tuples(GaMarshaller *marshaller, const HeapTupleHeader *tuples, int count,
                       const char *next_page);

#endif
