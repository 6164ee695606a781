/* Turns keys that hold bounds into keys that hold distances, by applying the ORDER BY operator to the rows.
 */
#ifndef GA_VERIFY_H
#define GA_VERIFY_H

#include "index/handler.h"

#include "core/search/key.h"

typedef struct GaVerifier GaVerifier;

GaVerifier *ga_verifier_create(IndexScanDesc scan);
void ga_verifier_reset(GaVerifier *verifier);
void ga_verifier_free(GaVerifier *verifier);

/* Takes the search's keys in order, and lastly GA_NO_KEY. */
void ga_verifier_add(GaVerifier *verifier, ga_metric metric, uint64 bound);

/* Returns false if a later bound could still come first. The key is GA_NO_KEY after the last. */
bool ga_verifier_take(GaVerifier *verifier, uint64 *key);

#endif
