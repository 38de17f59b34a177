/*
 * The leader's end of a store that a partition worker holds.
 */
#ifndef STREAMING_STATE_STAND_IN_H
#define STREAMING_STATE_STAND_IN_H

#include "state/open.h"

/*
 * It writes what the worker sends, and has no entries.  Its only methods are
 * commit(), maintain(), close() and these two:
 *
 *	- get_metrics() waits for the worker's commit, and adds to the metrics that it
 *	  is given, which are those of the partitions before it.
 *	- least_expiry() is as of that commit.
 */
extern StateStore *stand_in_store_open(const StateRequest *request);

/* In the worker, after each commit.  The stand-in knows the least expiry only if it is sent. */
extern void stand_in_store_update(const StateStoreId *id, StateStore *store, int64 version, bool with_least_expiry);

#endif
