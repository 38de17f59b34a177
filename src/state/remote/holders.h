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

#endif
