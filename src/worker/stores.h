/*
 * The stores of a worker's query: opening them, and their part in state_ttl.
 */
#ifndef STREAMING_STORES_H
#define STREAMING_STORES_H

#include "catalog/batch_log.h"
#include "plan/aging.h"
#include "worker/execution.h"

/* PlanStore pointers for all that the last committed batch wrote, under the active snapshot. */
extern List *stores_committed(const Definition *definition, const QueryPlan *plan);

/* Under the active snapshot. */
extern int64 stores_committed_version(const Execution *execution);

/* Gives the open stores to a new plan's operators; with "reload", after opening them again. */
extern void stores_attach(Execution *execution, bool reload);

/* A leader's partition workers close theirs too.  It needs no transaction. */
extern void stores_close(Execution *execution);

/* For the leader, while no worker has a store open: keeps or loads its own partitions, and gives up the others. */
extern void stores_divide(Execution *execution, int holders, int64 version);

/* For a partition worker.  With "watches_watermark" the leader learns when each store's next entry expires. */
extern void stores_commit_for_leader(const Execution *execution, int64 version, bool watches_watermark);

/*
 * When a batch is next called for by state_ttl, or by setting or removing it.
 * The first may be too early; the second is right if it is not after "now", and
 * needs a transaction.
 */
extern TimestampTz stores_earliest_drop(const Execution *execution);
extern TimestampTz stores_next_drop(Execution *execution, TimestampTz now);

/* The stores whose entries expire by the batch's timestamp, or the others. */
extern List *stores_expiring(const Execution *execution, bool by_clock);

#endif
