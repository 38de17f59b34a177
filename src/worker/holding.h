/*
 * Moving the partitions of a query's state between the leader and its partition
 * workers.  docs/design/remote_state.md has the rule.
 */
#ifndef STREAMING_HOLDING_H
#define STREAMING_HOLDING_H

#include "worker/worker.h"

/* Do workers hold state that is too dear to load for a batch of so few rows? */
extern bool holding_needs_crew(int64 rows);

/* For the leader, in each batch, once it has decided whether the crew shares it, and at its end. */
extern void holding_arrange(Worker *worker, const BatchInfo *batch);
extern void holding_end_batch(const BatchInfo *batch);

/* For a leader with nothing to do: when it should take the state back, or DT_NOEND; and doing so. */
extern TimestampTz holding_return_time(const Worker *worker);
extern void holding_return(Worker *worker);

/* For a partition worker, before and after its plan runs. */
extern void holding_follow(Execution *execution, const BatchInfo *batch);
extern void holding_commit(Execution *execution, const BatchInfo *batch);

/* For a partition worker between batches: shows in pg_stat_activity whether it holds state. */
extern void holding_report_idle(void);

#endif
