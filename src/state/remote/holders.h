/*
 * Which member of the crew holds each partition of the query's state.
 */
#ifndef STREAMING_HOLDERS_H
#define STREAMING_HOLDERS_H

/* How many members hold state in this batch: 1 if the leader has it all, and else the whole crew. */
extern int state_holders;

static inline int
partition_holder(int partition)
{
	return partition % state_holders;
}

/* Comes before any store is opened under the new division. */
extern void holders_set(int count);

/* For the leader: do workers that are still there hold state? */
extern bool holders_are_workers(void);

/* Has them close their stores, by a call with topic CREW_STATE.  The leader is then the only holder. */
extern void holders_recall(void);

#endif
