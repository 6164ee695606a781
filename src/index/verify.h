/* Turns keys that hold bounds into keys that hold distances, by applying the ORDER BY operator to the rows.
 */
#ifndef GA_VERIFY_H
#define GA_VERIFY_H

#include "index/operators.h"

typedef struct GaVerifier GaVerifier;

GaVerifier *ga_verifier_create(IndexScanDesc scan);
void ga_verifier_free(GaVerifier *verifier);

/* How many rows are wanted, or 0 if that is not known, affects only the speed. */
void ga_verifier_start(GaVerifier *verifier, uint64 wanted);

/* After a take has failed, it is offered the search's next keys, and returns how many it took: at least one.
 */
uint32 ga_verifier_add(GaVerifier *verifier, const uint64 *bounds, uint32 count);

/* The rows that are wanted need no bound from this grade on. GA_NO_GRADE if that is not known. */
uint32 ga_verifier_enough(const GaVerifier *verifier);

/*
 * Is told the least grade of the bounds that it has not had, or GA_NO_GRADE. Returns false if one of those
 * could still come first. The key is GA_NO_KEY after the last.
 */
bool ga_verifier_take(GaVerifier *verifier, uint32 to_come, uint64 *key);

#endif
