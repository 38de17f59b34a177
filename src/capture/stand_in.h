/*
 * Triggers that watch a source from when a restore creates its view until that
 * creates its capture trigger.
 */
#ifndef STREAMING_STAND_IN_H
#define STREAMING_STAND_IN_H

#include "nodes/pg_list.h"

/* Puts one on the table of a source's view.  It goes with the view. */
extern void stand_in_create(Oid view, Oid relid);

/* Drops those of a table that this capture's trigger relieves, and returns whether it had any. */
extern bool stand_ins_drop(Oid relid, int32 capture);

/* Rows come to a table or leave it with no row trigger: any half-restored query that may mind needs a reset. */
extern void stand_ins_note_change(Oid relid);

/* For _PG_init(): has TRUNCATE call that. */
extern void stand_ins_install_hook(void);

/* The OIDs of the tables that have one, other than through their parents. */
extern List *stand_in_tables(void);

#endif
