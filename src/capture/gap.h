/*
 * Telling whether rows may have been inserted or changed without being captured.
 */
#ifndef STREAMING_CAPTURE_GAP_H
#define STREAMING_CAPTURE_GAP_H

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

/* Can writers put chunks in the change log, and will those stay?  Takes no lock. */
extern bool capture_log_is_sound(const CapturedTable *table);

/* Once a transaction that was told so has committed, the answer stays until capture_arm(). */
extern bool capture_has_gap(const CapturedTable *table);

extern void capture_record_gap(const CapturedTable *table);

/* Comes before DDL that switches or drops triggers, which could otherwise cover up a gap. */
extern void capture_check_seals(const CapturedTable *table);

/* These come after DDL that has added partitions under a table, or has switched its triggers. */
extern void capture_cover_new_partitions(const CapturedTable *table, Oid under, bool keep_triggers);
extern void capture_renew_seals(const CapturedTable *table, Oid under);

/* Seals those that have no seal. */
extern void capture_seal_new_triggers(const CapturedTable *table, Oid under);

/* For a partition that goes, once its rows have been logged as removed. */
extern void capture_release_seals(const CapturedTable *table, Oid under);

#endif
