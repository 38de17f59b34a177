/*
 * Careful batches: finding the rows that fail in the sink, or after a stateful operator.
 *
 * A batch first runs with no guard there, and so at no cost.  If it meets a data
 * error, it is rolled back, the state is loaded again, and it runs under a careful
 * plan: each vector is tried in a subtransaction, and is halved if it fails.
 * With on_error = fail, that serves only to name the row.  A careful run in which
 * groups are refused is rolled back too: see reject/suspects.h.
 */
#ifndef STREAMING_CAREFUL_H
#define STREAMING_CAREFUL_H

#include "worker/worker.h"

/* Calls "run", which makes a batch's transaction, as often as it takes. */
extern void careful_run(Worker *worker, Batch *batch, void (*run)(Worker *, Batch *));

/* "run" calls these before the plan begins the batch, and after it has finished. */
extern void careful_begin(Execution *execution, Sink *sink);
extern void careful_end(Execution *execution);

#endif
