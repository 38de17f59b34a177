/*
 * What a worker knows of the subscriptions that write to its query's tables.
 */
#ifndef STREAMING_WORKER_SUBSCRIPTIONS_H
#define STREAMING_WORKER_SUBSCRIPTIONS_H

#include "worker/execution.h"

/*
 * Brings that up to date, and tells the sources whether one feeds them.  Comes
 * before the offsets are read, and may replace the active snapshot.  Returns a
 * table whose initial copy must end before the next batch, or InvalidOid.
 */
extern Oid subscriptions_look(Execution *execution);

/* The OIDs of those that feed the sources, as of that look. */
extern List *subscriptions_of_sources(void);

#endif
