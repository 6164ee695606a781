/* One connection, from its greeting to its end. */
#ifndef GA_SESSION_H
#define GA_SESSION_H

#include "service/peer.h"

/* The body of a connection's thread. It takes a ga_peer, and closes it or hands it to a job. */
void *ga_serve(void *peer);

#endif
