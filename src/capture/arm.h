/*
 * Creating a capture's triggers.
 */
#ifndef STREAMING_CAPTURE_ARM_H
#define STREAMING_CAPTURE_ARM_H

#include "catalog/capture.h"

/*
 * Creates a capture's triggers, or puts them right, and forgets any gap.  The
 * caller has locked out the table's writers.
 */
extern void capture_arm(const CapturedTable *table);

/* Does so for a shard that is coming to this node. */
extern void capture_arm_shard(const CapturedTable *table, int64 number, Oid relid);

/* Comes after DDL that has dropped one of a capture's triggers, and keeps any gap on record. */
extern void capture_put_triggers_back(const CapturedTable *table);

/* Comes after DDL that has added partitions under a table. */
extern void capture_cover_new_partitions(const CapturedTable *table, Oid under, bool keep_triggers);

#endif
