/*
 * The ways of applying a batch's rows, one for each SinkMethod.
 */
#ifndef STREAMING_SINK_METHOD_H
#define STREAMING_SINK_METHOD_H

#include "sink/writer.h"

typedef struct SinkApplier SinkApplier;

struct SinkApplier
{
	/* The current context lasts as long as the batch.  May be NULL. */
	void (*begin)(SinkApplier *applier);

	/* The row, whose hash may be overwritten, and the current context last only for the call. */
	void (*add)(SinkApplier *applier, SinkRow *row);

	/* Hands all remaining changes to the writer.  May be NULL. */
	void (*finish)(SinkApplier *applier);

	/* Only for SINK_WEIGHTED: the rows that the batch has inserted, updated or deleted. */
	int64 nchanged;
};

/* Each lives in the target's context, which must be current. */
extern SinkApplier *sink_append_create(SinkWriter *writer);
extern SinkApplier *sink_keyed_create(const SinkTarget *target, SinkWriter *writer);
extern SinkApplier *sink_replace_create(const SinkTarget *target, SinkWriter *writer);
extern SinkApplier *sink_weighted_create(const SinkTarget *target, SinkWriter *writer);

static inline SinkApplier *
sink_applier_create(const SinkTarget *target, SinkWriter *writer)
{
	if (target->spec->method == SINK_APPEND)
		return sink_append_create(writer);
	if (target->spec->method == SINK_BY_KEY)
		return sink_keyed_create(target, writer);
	if (target->spec->method == SINK_WEIGHTED)
		return sink_weighted_create(target, writer);
	return sink_replace_create(target, writer);
}

#endif
