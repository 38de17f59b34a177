/*
 * TRUNCATE of a table whose capture retracts.
 */
#ifndef STREAMING_CAPTURE_TRUNCATE_H
#define STREAMING_CAPTURE_TRUNCATE_H

#include "catalog/pg_trigger.h"
#include "lib/ilist.h"
#include "utils/relcache.h"

#include "catalog/capture.h"

#define TRUNCATE_FUNCTION "capture_truncate"
#define TRUNCATE_TRIGGER_TYPE (TRIGGER_TYPE_BEFORE | TRIGGER_TYPE_TRUNCATE)

extern char *truncate_trigger_name(int32 capture);

/* The reverse; 0 for any other name. */
extern int32 truncate_number_of_trigger(const char *trigger_name);

/* Like capture_of_trigger(), for the name of a row trigger or of a TRUNCATE trigger. */
extern CapturedTable *capture_of_either_trigger(Oid relid, const char *trigger_name);

/* Drops a capture's TRUNCATE triggers from a table and its partitions, which the caller has locked. */
extern void truncate_triggers_drop(const CapturedTable *table, Oid under);

/* Not empty while a TRUNCATE whose rows have been logged is running. */
extern dlist_head truncations;

/* Will that TRUNCATE undo the change that has just been made to this table? */
extern bool truncate_undoes_change(Relation leaf);

#endif
