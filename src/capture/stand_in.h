/*
 * Triggers that watch a source from when a restore creates its view until that
 * creates its capture trigger.
 */
#ifndef STREAMING_STAND_IN_H
#define STREAMING_STAND_IN_H

#include "nodes/pg_list.h"

/* Puts one on the table of a source's view.  It goes with the view. */
extern void stand_in_create(Oid view, Oid relid);

/* Drops a table's own, and returns whether it had any. */
extern bool stand_ins_drop(Oid relid);

/* The OIDs of the tables that have one, other than through their parents. */
extern List *stand_in_tables(void);

#endif
