/*
 * Partitions that come to a table or leave it, for captures that retract.
 */
#ifndef STREAMING_CAPTURE_PARTITIONS_H
#define STREAMING_CAPTURE_PARTITIONS_H

#include "nodes/parsenodes.h"
#include "storage/lockdefs.h"

#include "catalog/capture.h"

/*
 * These bear with a partition that is being detached or dropped, unlike the server's lookups.
 * A captured shard counts as a partition of its table, and a partition that Citus manages, being empty, as none.
 */
extern List *partition_ancestors(Oid relid);
extern bool partition_is_under(Oid relid, Oid top);

/* The tables that hold a table's rows, itself included.  Locks all below it. */
extern List *partition_leaves(Oid relid, LOCKMODE lockmode);

/* The first such table in or below a table, or InvalidOid. */
extern Oid partition_find_unlogged(Oid relid);
extern Oid partition_find_detaching(Oid relid);

/* Is a statement of this session under way that may be writing to the locked table? */
extern bool partition_may_be_written(Oid relid);

/* The captures that retract and have a table's rows: its own, and those of its ancestors. */
extern List *partition_retracting_captures(Oid relid);

/* These come after the command. */
extern void partitions_follow_attach(const CapturedTable *table, Oid partition);
extern void partitions_follow_detach(const RangeVar *parent, const RangeVar *partition);

/* These come before it; the last before any command that drops objects. */
extern void partitions_prepare_detach(const RangeVar *parent);
extern void partitions_prepare_drop(const Node *statement);

#endif
