/*
 * Locking all or none, in tries.
 *
 * A queued lock stalls every later writer, so a try ends well within
 * deadlock_timeout and gives back what it got, by rolling back a
 * subtransaction.  Each wait runs the deadlock check early: that cancels an
 * autovacuum in the way, and finds a cycle before a writer does.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "utils/resowner.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "source/table_lock.h"

#define FIRST_TRY_MS 50
#define LONGEST_TRY_MS 500

typedef struct LockTry
{
	List *relids;
	LOCKMODE lockmode;
	TimestampTz deadline;
	Oid first;	 /* what stopped the try before; locked first, so that a true deadlock shows */
	Oid current; /* the one being locked */
	bool holds_any;
} LockTry;

static void
lock_one(LockTry *attempt, Oid relid)
{
	attempt->current = relid;
	if (!ConditionalLockRelationOid(relid, attempt->lockmode))
	{
		LockTimeout = (int) Max(TimestampDifferenceMilliseconds(GetCurrentTimestamp(), attempt->deadline), 2);
		DeadlockTimeout = Max(LockTimeout / 4, 1);
		LockRelationOid(relid, attempt->lockmode);

		/* The timeout can expire just as the lock is granted. */
		CHECK_FOR_INTERRUPTS();
	}
	attempt->holds_any = true;
}

static void
lock_with_partitions(LockTry *attempt, Oid relid)
{
	ListCell *cell;

	check_stack_depth();
	lock_one(attempt, relid);
	if (!SearchSysCacheExists1(RELOID, ObjectIdGetDatum(relid)))
		return;
	foreach(cell, find_inheritance_children(relid, NoLock))
		lock_with_partitions(attempt, lfirst_oid(cell));
}

static void
lock_all(LockTry *attempt)
{
	int lock_timeout = LockTimeout;
	int deadlock_timeout = DeadlockTimeout;

	PG_TRY();
	{
		ListCell *cell;

		attempt->holds_any = false;
		if (OidIsValid(attempt->first))
			lock_one(attempt, attempt->first);
		foreach(cell, attempt->relids)
			lock_with_partitions(attempt, lfirst_oid(cell));
	}
	PG_FINALLY();
	{
		LockTimeout = lock_timeout;
		DeadlockTimeout = deadlock_timeout;
	}
	PG_END_TRY();
}

/* Returns the error that ended the try, or NULL. */
static ErrorData *
try_to_lock(LockTry *attempt)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	PG_TRY();
	{
		lock_all(attempt);
		ReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;
	return error;
}

static bool
another_try_may_succeed(const LockTry *attempt, const ErrorData *error, TimestampTz started_at)
{
	if (error->sqlerrcode == ERRCODE_T_R_DEADLOCK_DETECTED)
		return attempt->holds_any;
	return error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE &&
		   (LockTimeout == 0 || !TimestampDifferenceExceeds(started_at, GetCurrentTimestamp(), LockTimeout));
}

void
lock_tables_in_tries(List *relids, LOCKMODE lockmode)
{
	LockTry attempt = {.relids = relids, .lockmode = lockmode};
	TimestampTz started_at = GetCurrentTimestamp();
	int longest_ms = Max(Min(LONGEST_TRY_MS, DeadlockTimeout / 2), 2);

	for (int try_ms = Min(FIRST_TRY_MS, longest_ms);; try_ms = Min(try_ms * 2, longest_ms))
	{
		ErrorData *error;

		attempt.deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), try_ms);
		error = try_to_lock(&attempt);
		if (error == NULL)
			return;
		if (!another_try_may_succeed(&attempt, error, started_at))
			ReThrowError(error);
		FreeErrorData(error);
		attempt.first = attempt.current;

		/* The writers that queued behind the try get as long to themselves. */
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, try_ms, PG_WAIT_EXTENSION);
		CHECK_FOR_INTERRUPTS();
	}
}
