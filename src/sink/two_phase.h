/*
 * Making what a batch writes on other Citus nodes commit with the batch.
 */
#ifndef STREAMING_SINK_TWO_PHASE_H
#define STREAMING_SINK_TWO_PHASE_H

/* For the start of a batch's transaction: Citus will commit none of its statements on its own. */
extern void two_phase_begin(void);

/* For its end: if it has written to a Citus table, the commit that follows has two phases. */
extern void two_phase_end(void);

/* Completes this node's commits that a failure has left between their phases. */
extern void two_phase_settle(void);

/* Is this one of the errors without a code by which Citus says that a node, or a shard that was split, has gone? */
extern bool two_phase_lost_node(const ErrorData *error);

#endif
