/* Runs a function that sifts, as planner/spec.h describes it. */
#ifndef GA_SIFT_H
#define GA_SIFT_H

#include "executor/batch.h"
#include "executor/view.h"

typedef struct GaSifter GaSifter;

GaSifter *ga_sifter_create(const GaFunctionSpec *spec);

/* Needed before each run of a job, and harmless at any other time. */
void ga_sifter_forget(GaSifter *sifter);

void ga_sift(GaSifter *sifter, const GaView *questions, GaBatcher *answers);

#endif
