/*
 * An id that is missing below a visible one is a hole: its writer is open, or
 * has aborted.  That writer had its transaction id before the hole was seen, so
 * once every such transaction has ended, a hole that is still empty is dead.
 *
 * A later snapshot's xmin shows that for free.  But one long transaction
 * anywhere holds it back, and each hole costs every batch a probe.  So when
 * holes pile up, only the table's writers are considered: setval() keeps the
 * sequence of ids locked until their top-level transactions end.
 */
#include "postgres.h"

#include "access/transam.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "storage/proc.h"
#include "utils/snapmgr.h"

#include "source/holes.h"

#define MANY_HOLES 8

/* Returns InvalidTransactionId if it has none, has just ended, or is prepared. */
static TransactionId
transaction_id_of(VirtualTransactionId wanted)
{
	for (uint32 i = 0; i < ProcGlobal->allProcCount; i++)
	{
		volatile PGPROC *process = &ProcGlobal->allProcs[i];
		TransactionId xid = process->xid;
		VirtualTransactionId running;

		/* If it still runs after its id was read, that id is its own. */
		pg_read_barrier();
		GET_VXID_FROM_PGPROC(running, *process);
		if (VirtualTransactionIdEquals(running, wanted))
			return xid;
	}
	return InvalidTransactionId;
}

static bool
may_have_writer_before(const TableSource *source, TransactionId horizon)
{
	VirtualTransactionId *writers;
	LOCKTAG tag;
	int count;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, source->table.chunk_ids);
	writers = GetLockConflicts(&tag, ShareLock, &count);
	for (int i = 0; i < count; i++)
	{
		TransactionId xid = transaction_id_of(writers[i]);

		if (!TransactionIdIsValid(xid) || TransactionIdPrecedes(xid, horizon))
			return true;
	}
	return false;
}

/* A writer may have committed since the active snapshot was taken. */
static IdSet
still_empty(const TableSource *source, IdSet holes)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	ChunkScan scan = chunk_scan_log(source->table.change_log, holes, snapshot, AccessShareLock);
	IdSet filled = {0};

	while (chunk_scan_next(&scan))
		id_set_append(&filled, scan.id, scan.id + 1);
	chunk_scan_end(&scan);
	UnregisterSnapshot(snapshot);
	return id_set_subtract(holes, filled);
}

IdSet
holes_close_dead(TableSource *source, IdSet chunks)
{
	Frontier *frontier = &source->frontier;

	if (frontier->closing_end != 0 && TransactionIdFollowsOrEquals(GetActiveSnapshot()->xmin, frontier->horizon))
	{
		chunks = id_set_union(chunks, id_set_range(0, frontier->closing_end));
		frontier->closing_end = 0;
	}
	if (frontier->closing_end == 0 && chunks.count > 1)
	{
		/* The snapshot's xmax would not do: a writer's id can be above it. */
		frontier->closing_end = chunks.ranges[chunks.count - 1].end;
		frontier->horizon = ReadNextTransactionId();
	}

	/* The lock manager leaves out this process, which is no writer if it has no transaction id. */
	if (chunks.count > MANY_HOLES && !TransactionIdIsValid(GetTopTransactionIdIfAny()) &&
		!may_have_writer_before(source, frontier->horizon))
	{
		chunks = id_set_union(chunks, still_empty(source, id_set_subtract(id_set_range(0, frontier->closing_end), chunks)));
		frontier->closing_end = 0;
	}
	return chunks;
}
