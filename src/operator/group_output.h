/*
 * Turning groups into output rows: their keys, then their aggregates' results.
 */
#ifndef STREAMING_GROUP_OUTPUT_H
#define STREAMING_GROUP_OUTPUT_H

#include "operator/aggregate.h"

typedef struct GroupOutput
{
	const AggregateSpec *spec;
	RowConsumer *consumer;
	Size live_size;
	Rows *rows; /* the caller fills in the keys */
	char *scratch_states;
} GroupOutput;

extern void group_output_init(GroupOutput *output, const AggregateSpec *spec, RowConsumer *consumer);
extern void group_output_live(GroupOutput *output, char **live, int count);

/* Outputs nothing, but raises the errors that lie in kept inputs.  Store the states first. */
extern void group_output_replay(GroupOutput *output, char **live, int count);

/* Gives live states that belong to no group, valid until the next call. */
extern void group_output_load(GroupOutput *output, const Bytes *stored, int count, char **live);

/* Voids all live states. */
extern void group_output_stored(GroupOutput *output, const Bytes *stored, int count);

/* Says that the sink's rows for these keys no longer hold, if anything listens. */
extern void group_output_supersede(GroupOutput *output, int count);

/* Ends a batch: evicts, and has "emit" output the stored groups that are due. */
extern void group_output_finish(GroupOutput *output, OperatorState *state, const BatchInfo *batch, StateVisitor emit, void *arg);

#endif
