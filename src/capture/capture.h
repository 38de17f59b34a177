/*
 * Capture: one row trigger per source table copies new rows to its change log.
 */
#ifndef STREAMING_CAPTURE_H
#define STREAMING_CAPTURE_H

#include "catalog/capture.h"

/* For _PG_init().  Without it, capture starts when its trigger first fires. */
extern void capture_init(void);

/* Creates a table's change log and trigger.  The caller has locked out its writers. */
extern CapturedTable *capture_install(Oid relid);

/* Drops whichever of them are left.  The caller has locked the table, if it still exists. */
extern void capture_remove(const CapturedTable *table);

/* A partition that is a source itself has its own trigger beside its parent's. */
extern char *capture_trigger_name(int32 capture);

/* The capture that a trigger of this name on this table, or on this partition of it, serves; or NULL. */
extern CapturedTable *capture_of_trigger(Oid relid, const char *trigger_name);

#endif
