/*
 * Capture: one row trigger per source table copies new rows to its change log.
 * A capture that retracts also logs the rows that go, and gives each row a weight.
 */
#ifndef STREAMING_CAPTURE_H
#define STREAMING_CAPTURE_H

#include "nodes/parsenodes.h"

#include "catalog/capture.h"

#define CAPTURE_FUNCTION "capture"

/* The column of a retracting capture's chunks that holds a bigint, -1 or 1.  No column of a table gets this id. */
#define WEIGHT_COLUMN_ID 0

/* For _PG_init().  Without it, capture starts when its trigger first fires. */
extern void capture_init(void);

/* Creates a table's change log and trigger.  The caller has locked out its writers. */
extern CapturedTable *capture_install(Oid relid, bool retracts);

/* Creates anew whichever of them is gone, and updates *table; returns whether one was.  Locking is as above. */
extern bool capture_create_missing(CapturedTable *table);

/*
 * Drops whichever of them are left.  The caller has locked the table, if it still exists.
 * Without "with_triggers" it need not have, and the triggers stay and capture nothing.
 */
extern void capture_remove(const CapturedTable *table, bool with_triggers);

/*
 * Logs all rows that the latest snapshot shows in a table or leaf partition, attached or
 * not, as added (1) or removed (-1).  The capture retracts; the caller has locked out writers.
 */
extern void capture_log_rows(const CapturedTable *table, Oid leaf, int weight);

/* The tgtype of its row trigger. */
extern int16 capture_trigger_type(const CapturedTable *table);

/* A partition that is a source itself has its own trigger beside its parent's. */
extern char *capture_trigger_name(int32 capture);

/* The reverse; 0 for any other name. */
extern int32 capture_number_of_trigger(const char *trigger_name);

/* Is the relation the table, or a partition of it? */
extern bool capture_covers(Oid table, Oid relid);

/* The triggers that call this function of ours, but those that partitions inherit, as Form_pg_trigger. */
extern List *capture_triggers_calling(const char *function);

/* Describes a trigger that calls a function of ours after each inserted row. */
extern CreateTrigStmt *capture_trigger_statement(Oid relid, char *name, const char *function);

/* The capture that a trigger of this name on this table, or on this partition or shard of it, serves; or NULL. */
extern CapturedTable *capture_of_trigger(Oid relid, const char *trigger_name);

#endif
