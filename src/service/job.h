/*
 * The jobs of one execution of a query run in turn on the thread of its leader's connection, which also takes
 * over the connections of the leader's parallel workers, so nothing in a query needs a lock.
 */
#ifndef GA_JOB_H
#define GA_JOB_H

#include "service/peer.h"

/* Answers START, and those of the jobs that follow. Returns false if one failed, and then the leader has been
 * told and must be closed. */
bool ga_job_run(ga_peer *leader);

/* Answers JOIN. The job takes over the peer, unless this fails. */
void ga_job_join(ga_peer *worker, uint64_t id);

#endif
