/*
 * Capturing a table of Citus.  Its shards on this node stand to it as partitions do,
 * except that each has triggers of its own, and the table has none.
 */
#ifndef STREAMING_CAPTURE_SHARDS_H
#define STREAMING_CAPTURE_SHARDS_H

#include "storage/lockdefs.h"

#include "catalog/capture.h"
#include "catalog/shards.h"

/*
 * The tables at which a capture's triggers begin, at or below "under": for a
 * table of Citus its captured shards, and for any other that table itself.
 */
extern List *capture_roots(const CapturedTable *table, Oid under);

/* The leaves of those, which this locks. */
extern List *capture_leaves(const CapturedTable *table, Oid under, LOCKMODE lockmode);

/* The captured shard that is this relation, or has it as a partition; or NULL.  Needs no Citus. */
extern CapturedShard *capture_shard_above(const CapturedTable *table, Oid relid);

/* The name that an attribute of the table has in the shard; NULL if it has none. */
extern char *shard_attribute_name(const CapturedShard *shard, AttrNumber attnum);

/* The tables for which a relation is captured as a shard. */
extern List *shard_captured_tables(Oid relid);

/* Of the shards that Citus has placed on this node, the first that is not captured; or 0. */
extern int64 capture_missing_shard(const CapturedTable *table, List *placements);

/* Are the captured shards other than those? */
extern bool capture_shards_differ(const CapturedTable *table);

/* These only keep the list.  Nothing may be altering the table. */
extern void capture_list_shard(const CapturedTable *table, int64 number, Oid relid);
extern void capture_list_placed_shards(const CapturedTable *table);

#endif
