/* Edit distance from one text, which is prepared once, to many. */
#ifndef GA_EDITS_H
#define GA_EDITS_H

#include "extension/compat.h"

typedef struct GaEdits GaEdits;

GaEdits *ga_edits_create(MemoryContext memory);

/* The texts are detoasted. The probe must last until the next is set. Setting an equal one costs little. */
void ga_edits_set_probe(GaEdits *edits, const text *probe);

/* A result above `limit` may be less than the distance. */
uint32 ga_count_edits(GaEdits *edits, const text *row, uint32 limit);

#endif
