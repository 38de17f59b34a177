/*
 * A sink that Citus manages.
 */
#ifndef STREAMING_SINK_SHARDS_H
#define STREAMING_SINK_SHARDS_H

#include "sink/method.h"

/* A writer and an applier that pass each row on to those of its shard. */
typedef struct SinkShards
{
	SinkWriter writer;
	SinkApplier applier;
	List *relids; /* of the shards that it writes directly */
} SinkShards;

/* Raises an error unless this node can write the table by the spec's method. */
extern void sink_shards_check(const SinkTarget *target);

/* Lives in the target's context, which must be current.  It is void once the table or one of "relids" is invalidated. */
extern SinkShards *sink_shards_create(const SinkTarget *target);

/* Keeps the shards where they are until the transaction ends.  If one has moved already, the table is invalidated. */
extern void sink_shards_lock(const SinkShards *shards);

#endif
