/* Runs functions for the service, on the distinct inputs that it sends. */
#ifndef GA_ANSWER_H
#define GA_ANSWER_H

#include "executor/nodes.h"

typedef struct GaAnswerer GaAnswerer;

/* For the functions of this GpuFeed. NULL if it has none. */
GaAnswerer *ga_answerer_create(CustomScanState *feed);

/* From now on, questions on this connection go to the answerer. */
void ga_listen(GaConnection *connection, GaAnswerer *answerer);

#endif
