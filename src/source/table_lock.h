/*
 * Taking strong locks on tables that are being written.
 */
#ifndef STREAMING_TABLE_LOCK_H
#define STREAMING_TABLE_LOCK_H

#include "nodes/pg_list.h"
#include "storage/lockdefs.h"

/*
 * Locks the tables with these OIDs, and their partitions, to the end of the
 * transaction.  While it waits it holds none of them for long, so their writers
 * go on, and none of those becomes the victim of a deadlock with it.  Raises
 * ERRCODE_LOCK_NOT_AVAILABLE if very slow ones overlap without end.
 */
extern void lock_tables_in_tries(List *relids, LOCKMODE lockmode);

/* The same, without their partitions or shards. */
extern void lock_shells_in_tries(List *relids, LOCKMODE lockmode);

#endif
