/*
 * Waiting without holding back the removal of dead rows.
 */
#ifndef STREAMING_IDLE_SNAPSHOT_H
#define STREAMING_IDLE_SNAPSHOT_H

#include "fmgr.h"

/* Is this call all that its transaction does, so that no snapshot taken so far will be read again? */
extern bool call_stands_alone(FunctionCallInfo fcinfo);

/* For such a call, before each sleep.  The next snapshot protects its rows as usual. */
extern void release_snapshot_horizon(void);

#endif
