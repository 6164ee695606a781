/* Makes the outputs that are more than one of the device's results. */
#ifndef GA_FINISH_H
#define GA_FINISH_H

#include "executor/view.h"

typedef struct GaFinisher GaFinisher;

/* NULL for an output that is a plain result. */
GaFinisher *ga_finisher_create(const GaAggSpec *spec, const ga_plan *plan, int output);

Datum ga_finish(GaFinisher *finisher, const GaView *view, uint32 row, bool *null);

#endif
