/*
 * What we keep of the shards of Citus tables: which are captured, and with which a source began.
 */
#ifndef STREAMING_CATALOG_SHARDS_H
#define STREAMING_CATALOG_SHARDS_H

#include "catalog/source.h"

typedef struct CapturedShard
{
	int32 capture;
	int64 shard;
	Oid relid; /* it may have been dropped */
	int nattnums;
	int64 *attnums; /* the shard's for each of the table's, and then for the next that it gets */
} CapturedShard;

/* CapturedShard pointers.  They show all that has committed.  The second is for writers, and takes no predicate lock. */
extern List *captured_shards_of_capture(int32 capture);
extern List *captured_shards_of_relation(Oid relid);

extern bool captured_shard_is_visible(int32 capture, Oid relid, Snapshot snapshot);

/* Replaces any of the same capture and number. */
extern void captured_shard_store(const CapturedShard *shard);
extern void captured_shards_delete(int32 capture);

typedef struct NumberSet
{
	int count;
	int64 *numbers; /* in rising order */
} NumberSet;

typedef struct ShardedSource
{
	bool movable;
	NumberSet shards; /* on this node */
	NumberSet nodes;  /* that had any */
} ShardedSource;

/* NULL if the source's table was not one of Citus's. */
extern ShardedSource *sharded_source_read(const SourceEntry *entry);
extern void sharded_source_insert(const SourceEntry *entry, const ShardedSource *source);
extern void sharded_sources_delete(int32 query);

#endif
