/* Brings a blob from a backend to the device, a piece at a time. */
#ifndef GA_SEARCH_LOADING_H
#define GA_SEARCH_LOADING_H

#include "service/blobs.h"
#include "service/peer.h"

/*
 * Fills the blob's buffer from the request's blob of this number. An image is checked and gets its header and
 * bands, and *start is set to a copy of it up to the positions, which the caller frees whatever happens.
 */
void ga_receive_blob(ga_peer *peer, ga_cached_blob *blob, uint32_t number, uint8_t **start);

#endif
