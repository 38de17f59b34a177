/*
 * The leader's side of a batch that its crew may share.  The calls come in this
 * order, in the batch's transaction, and for a batch that it runs alone too.
 */
#ifndef STREAMING_SHARED_BATCH_H
#define STREAMING_SHARED_BATCH_H

#include "worker/worker.h"

/* Once the plan and the snapshot are final.  From here on, crew_shares_batch() gives the answer. */
extern void shared_batch_decide(Worker *worker, const BatchInfo *info);

/* Sets the workers going. */
extern void shared_batch_call(const Worker *worker, const OffsetEntry *entry, const BatchInfo *info);

/* After the plan has finished: adds the workers' figures and rejects to the leader's. */
extern void shared_batch_collect(const Worker *worker, SourceStats *stats);

/* Before the commit.  "elapsed_ms" is what the rows took. */
extern void shared_batch_end(const BatchInfo *info, double elapsed_ms);

#endif
