/*
 * The open transactions that may yet commit rows to a query's sources.
 *
 * Any transaction of the database counts, since it may write later with the
 * now() that it has had from its start.  Those that are known not to write are
 * left out.
 *
 * A transaction goes from open to prepared to visible, and shows as the next
 * before it stops showing as the last.  Looking in that order misses none.
 */
#include "postgres.h"

#include "access/twophase.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/proc.h"
#include "storage/procarray.h"

#include "runtime/compat.h"
#include "runtime/slot.h"
#include "source/table_state.h"
#include "worker/read_only.h"
#include "worker/writers.h"

static bool
writes_to(Oid relid, VirtualTransactionId transaction)
{
	VirtualTransactionId *writers;
	LOCKTAG tag;
	int count;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, relid);
	writers = GetLockConflicts(&tag, ShareLock, &count);
	for (int i = 0; i < count; i++)
	{
		if (VirtualTransactionIdEquals(writers[i], transaction))
			return true;
	}
	return false;
}

static bool
writes_to_any(List *sources, VirtualTransactionId transaction)
{
	ListCell *cell;

	foreach(cell, sources)
	{
		const TableSource *source = lfirst(cell);

		if (writes_to(source->table.relid, transaction) || writes_to(source->table.chunk_ids, transaction))
			return true;
	}
	return false;
}

static bool
is_our_worker(pid_t pid)
{
	bool found = false;

	slots_lock(LW_SHARED);
	for (int i = 0; i < slots->used && !found; i++)
		found = slots->slot[i].pid == pid;
	slots_unlock();
	return found;
}

static bool
only_waits(const PGPROC *process)
{
	const Waiter *waiter = &slots->waiters[process - ProcGlobal->allProcs];
	bool waits;

	slots_lock(LW_SHARED);
	waits = waiter->id != 0 && waiter->pid == process->pid && waiter->stands_alone;
	slots_unlock();
	return waits;
}

static bool
is_parallel_worker(const PGPROC *process)
{
	return process->lockGroupLeader != NULL && process->lockGroupLeader != process;
}

static bool
may_write(const PgBackendStatus *backend, const PGPROC *process, List *sources)
{
	VirtualTransactionId transaction;

	if ((process->statusFlags & PROC_IN_VACUUM) != 0 || is_parallel_worker(process) || only_waits(process))
		return false;
	GET_VXID_FROM_PGPROC(transaction, *process);
	if (backend->st_state == STATE_DISABLED && !VirtualTransactionIdIsValid(transaction))
		return false;

	/* One query's sink can be another's source. */
	if (backend->st_backendType == B_BG_WORKER && is_our_worker(backend->st_procpid))
		return writes_to_any(sources, transaction);
	return true;
}

/* The least that now() can give in a row that the backend has yet to commit, or DT_NOEND. */
static TimestampTz
earliest_now(const PgBackendStatus *backend, const PGPROC *process)
{
	bool read_only = transaction_is_read_only(process);
	TimestampTz time = backend->st_xact_start_timestamp != 0 && !read_only ? backend->st_xact_start_timestamp : DT_NOEND;

	if (backend->st_state == STATE_DISABLED)
		return DT_NOBEGIN;

	/* All transactions of one string of statements have the time at which it came. */
	if (backend->st_backendType == B_BACKEND && backend->st_state == STATE_RUNNING &&
		!(read_only && statement_came_alone(process, backend->st_activity_start_timestamp)))
		return Min(time, backend->st_activity_start_timestamp);
	return time;
}

static bool
is_lock_of_writer(const LockInstanceData *lock, List *sources)
{
	ListCell *cell;

	if (lock->locktag.locktag_type != LOCKTAG_RELATION || lock->locktag.locktag_field1 != MyDatabaseId ||
		(lock->holdMask & LOCKBIT_ON(RowExclusiveLock)) == 0)
		return false;
	foreach(cell, sources)
	{
		if (lock->locktag.locktag_field2 == ((const TableSource *) lfirst(cell))->table.chunk_ids)
			return true;
	}
	return false;
}

/* It can write no more, so it counts only if it has drawn the id of a chunk. */
static bool
has_prepared_writer(List *sources)
{
	if (max_prepared_xacts == 0)
		return false;

	const LockData *locks = GetLockStatusData();

	for (int i = 0; i < locks->nelements; i++)
	{
		if (locks->locks[i].pid == 0 && is_lock_of_writer(&locks->locks[i], sources))
			return true;
	}
	return false;
}

OldestWriter
writers_find_oldest(List *sources, TimestampTz now)
{
	OldestWriter oldest = {.began_at = now};

	pgstat_clear_backend_activity_snapshot();
	for (int i = pgstat_fetch_stat_numbackends(); i >= 1; i--)
	{
		const PgBackendStatus *backend = &pgstat_get_local_beentry_by_index(i)->backendStatus;

		if (backend->st_databaseid != MyDatabaseId || backend->st_procpid == MyProcPid ||
			(backend->st_backendType != B_BACKEND && backend->st_backendType != B_BG_WORKER))
			continue;

		const PGPROC *process = BackendPidGetProc(backend->st_procpid);
		TimestampTz time = process != NULL ? earliest_now(backend, process) : DT_NOEND;

		if (time < oldest.began_at && may_write(backend, process, sources))
			oldest = (OldestWriter){time, backend->st_procpid};
	}

	/* The server forgets when a prepared transaction began. */
	return has_prepared_writer(sources) ? (OldestWriter){DT_NOBEGIN, PREPARED_WRITER} : oldest;
}
