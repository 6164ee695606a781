/* Checks what a backend asks for, so that no request can make a kernel stray outside its memory. */
#ifndef GA_REQUEST_H
#define GA_REQUEST_H

#include "core/protocol.h"

/* Copies the request at the start of a segment, all but its ranges, into memory that the caller frees. */
ga_request *ga_request_copy(const void *segment);

/* `earlier` has GA_MAX_JOBS entries: the plans of the jobs before this one, and then NULLs. */
void ga_request_check(ga_request *request, const ga_plan *const *earlier);

#endif
