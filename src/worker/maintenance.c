/*
 * Making workers give way to DDL and maintenance.
 *
 * A batch holds weak locks on its tables.  DDL waits for those, and every
 * writer waits behind the DDL.  So, like autovacuum, a batch that is in the way
 * is cancelled, and runs again later.  One that is itself waiting for a lock
 * goes before the other session's deadlock check could make that the victim.
 * One that is at work gets twice as long each time, so that it ends at last.
 */
#include "postgres.h"

#include <signal.h>

#include "storage/lock.h"
#include "storage/proc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "runtime/slot.h"
#include "worker/maintenance.h"

#define CHECK_INTERVAL_MS 200
#define FIRST_PATIENCE_MS 5000
#define MAX_DOUBLINGS 16

/* The longest waits for the locks of a worker and its partition workers; DT_NOEND where there is none. */
typedef struct Waits
{
	TimestampTz own;		 /* the worker's, for any lock */
	TimestampTz for_table;	 /* another process's, for one of the worker's tables */
	TimestampTz for_its_end; /* that of CREATE INDEX CONCURRENTLY and the like, for its transaction */
} Waits;

static bool
has_waited(TimestampTz since, TimestampTz now, int64 ms)
{
	return since != DT_NOEND && TimestampTzPlusMilliseconds(since, ms) <= now;
}

/* Reading the lock table stalls all its users for an instant, so this first looks without a lock. */
static bool
anyone_waits_for_maintenance(TimestampTz now)
{
	for (uint32 i = 0; i < ProcGlobal->allProcCount; i++)
	{
		PGPROC *process = &ProcGlobal->allProcs[i];
		TimestampTz since = (TimestampTz) pg_atomic_read_u64(&process->waitStart);
		uint32 event = process->wait_event_info;

		if (since != 0 && has_waited(since, now, CHECK_INTERVAL_MS) &&
			(event == (PG_WAIT_LOCK | LOCKTAG_RELATION) || event == (PG_WAIT_LOCK | LOCKTAG_VIRTUALTRANSACTION)))
			return true;
	}
	return false;
}

static List *
list_waiters(const LockData *locks)
{
	List *waiters = NIL;

	for (int i = 0; i < locks->nelements; i++)
	{
		if (locks->locks[i].waitLockMode != NoLock && locks->locks[i].waitStart != 0)
			waiters = lappend(waiters, &locks->locks[i]);
	}
	return waiters;
}

static Waits
find_waits(const LockData *locks, List *waiters, pid_t worker)
{
	Waits waits = {DT_NOEND, DT_NOEND, DT_NOEND};
	ListCell *cell;

	for (int i = 0; i < locks->nelements; i++)
	{
		const LockInstanceData *held = &locks->locks[i];

		if (held->leaderPid != worker)
			continue;
		foreach(cell, waiters)
		{
			const LockInstanceData *waiter = lfirst(cell);

			if (waiter == held)
				waits.own = Min(waits.own, waiter->waitStart);
			else if (waiter->leaderPid == worker || memcmp(&waiter->locktag, &held->locktag, sizeof(LOCKTAG)) != 0 ||
					 (GetLockTagsMethodTable(&held->locktag)->conflictTab[waiter->waitLockMode] & held->holdMask) == 0)
				continue;
			else if (held->locktag.locktag_type == LOCKTAG_RELATION)
				waits.for_table = Min(waits.for_table, waiter->waitStart);
			else if (held->locktag.locktag_type == LOCKTAG_VIRTUALTRANSACTION)
				waits.for_its_end = Min(waits.for_its_end, waiter->waitStart);
		}
	}
	return waits;
}

static bool
must_give_way(Waits waits, int failures, TimestampTz now)
{
	TimestampTz other = Min(waits.for_table, waits.for_its_end);

	if (other == DT_NOEND)
		return false;
	if (has_waited(waits.for_table, now, (int64) FIRST_PATIENCE_MS << Min(failures, MAX_DOUBLINGS)))
		return true;

	/* Of two that deadlock, the first to wait is the first to check.  A worker's own check may have its turn. */
	if (waits.own != DT_NOEND && other < waits.own)
		return has_waited(other, now, DeadlockTimeout / 2);
	return has_waited(waits.own, now, DeadlockTimeout + CHECK_INTERVAL_MS);
}

static void
cancel_obstacles(TimestampTz now)
{
	LockData *locks = GetLockStatusData();
	List *waiters = list_waiters(locks);

	for (int i = 0; i < slots->used; i++)
	{
		Slot *slot = &slots->slot[i];
		pid_t pid = slot->pid;
		char name[NAMEDATALEN];
		bool cancelled;

		if (pid == 0 || IS_LISTENER_QUERY(slot->query) || !must_give_way(find_waits(locks, waiters, pid), slot->failures, now))
			continue;
		slots_lock(LW_SHARED);
		strlcpy(name, slot->name, sizeof(name));
		cancelled = slot->pid == pid && kill(pid, SIGINT) == 0;
		slots_unlock();
		if (cancelled)
			ereport(LOG, errmsg("cancelling a batch of streaming query \"%s\", which keeps another process waiting", name));
	}
}

static bool
any_worker_runs(void)
{
	for (int i = 0; i < slots->used; i++)
	{
		if (slots->slot[i].pid != 0)
			return true;
	}
	return false;
}

TimestampTz
maintenance_clear_way(void)
{
	static TimestampTz next_check;
	TimestampTz now = GetCurrentTimestamp();

	if (!any_worker_runs())
		return DT_NOEND;
	if (now < next_check && next_check <= TimestampTzPlusMilliseconds(now, CHECK_INTERVAL_MS))
		return next_check;

	if (anyone_waits_for_maintenance(now))
	{
		MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "streaming locks", ALLOCSET_DEFAULT_SIZES);
		MemoryContext outer = MemoryContextSwitchTo(context);

		cancel_obstacles(now);
		MemoryContextSwitchTo(outer);
		MemoryContextDelete(context);
	}
	next_check = TimestampTzPlusMilliseconds(now, CHECK_INTERVAL_MS);
	return next_check;
}
