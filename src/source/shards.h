/*
 * Sources that are tables of Citus: which are accepted, and what it means when shards move.
 */
#ifndef STREAMING_SOURCE_SHARDS_H
#define STREAMING_SOURCE_SHARDS_H

#include "catalog/capture.h"
#include "catalog/shards.h"
#include "source/source.h"

/* Raises an error unless a table's rows can be read in this scope.  Accepts any table that is not Citus's. */
extern void source_shards_check_table(Oid relid, ShardScope scope);

/* Records where the shards are, if the table has any. */
extern void source_shards_register(const SourceEntry *entry, Oid relid, ShardScope scope);

/* If shards have moved in a way that the source cannot follow, gives up its query and returns true. */
extern bool source_shards_give_up_if_moved(const SourceEntry *entry, const CapturedTable *table);

/* Raises that error instead.  It costs next to nothing while no relation changes. */
extern void source_shards_check(Source *self);
extern void source_shards_check_all(List *sources);

/* A shard has been loaded, and Citus is yet to send writers to it.  It may belong to no source. */
extern void source_shards_follow_arrival(Oid shard_relid);

#endif
