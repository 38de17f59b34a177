/*
 * Locking all or none, in tries.
 *
 * A queued lock stalls every later writer, so a try is short, and gives back
 * what it got by rolling back a subtransaction.  A wait runs the deadlock check
 * early and often: that cancels an autovacuum in the way, and finds a cycle
 * before a writer does.
 *
 * Short tries never get past slow writers that overlap.  So each time that all
 * who stopped a try have ended, and others have taken their place, one try is
 * twice as long as the last such.  A transaction that stays open earns none.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "catalog/citus.h"
#include "runtime/attempt.h"
#include "runtime/compat.h"
#include "source/table_lock.h"

#define FIRST_TRY_MS 50
#define LONGEST_SHORT_TRY_MS 500
#define LONGEST_TRY_MS 8000
#define MAX_LONGEST_TRIES 3

typedef struct LockTry
{
	List *relids;
	LOCKMODE lockmode;
	bool with_children;
	TimestampTz deadline;
	Oid first;	 /* what stopped the try before; locked first, so that a true deadlock shows */
	Oid current; /* the one being locked */
	bool holds_any;
	int check_ms; /* between deadlock checks */
} LockTry;

/* The transactions that stopped a try, and what is due when they have ended. */
typedef struct Blockers
{
	VirtualTransactionId *transactions;
	int count;
	int next_try_ms;
	int longest_tries;
} Blockers;

/* The server checks a wait only once. */
static TimeoutId
deadlock_check_timer(void)
{
	static TimeoutId timer = MAX_TIMEOUTS;

	if (timer == MAX_TIMEOUTS)
		timer = RegisterTimeout(USER_TIMEOUT, CheckDeadLockAlert);
	return timer;
}

static void
lock_one(LockTry *attempt, Oid relid)
{
	attempt->current = relid;
	if (!ConditionalLockRelationOid(relid, attempt->lockmode))
	{
		LockTimeout = (int) Max(TimestampDifferenceMilliseconds(GetCurrentTimestamp(), attempt->deadline), 2);
		DeadlockTimeout = Max(Min(LockTimeout / 4, attempt->check_ms), 1);
		enable_timeout_every(deadlock_check_timer(), TimestampTzPlusMilliseconds(GetCurrentTimestamp(), attempt->check_ms),
							 attempt->check_ms);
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
	if (!attempt->with_children || !SearchSysCacheExists1(RELOID, ObjectIdGetDatum(relid)))
		return;
	foreach(cell, citus_manages(relid) ? citus_tables_here(relid) : find_inheritance_children(relid, NoLock))
		lock_with_partitions(attempt, lfirst_oid(cell));
}

static void
lock_all(void *argument)
{
	LockTry *attempt = argument;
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
		disable_timeout(deadlock_check_timer(), false);
		LockTimeout = lock_timeout;
		DeadlockTimeout = deadlock_timeout;
	}
	PG_END_TRY();
}

static bool
another_try_may_succeed(const LockTry *attempt, const ErrorData *error, TimestampTz started_at)
{
	if (error->sqlerrcode == ERRCODE_T_R_DEADLOCK_DETECTED)
		return attempt->holds_any;
	return error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE &&
		   (LockTimeout == 0 || !TimestampDifferenceExceeds(started_at, GetCurrentTimestamp(), LockTimeout));
}

static bool
blockers_have_ended(const Blockers *blockers)
{
	for (int i = 0; i < blockers->count; i++)
	{
		if (!VirtualXactLock(blockers->transactions[i], false))
			return false;
	}
	return true;
}

/* After a try has failed.  Returns the length of the next, or 0 if no longer one is due. */
static int
earned_try_ms(Blockers *blockers, const LockTry *attempt)
{
	bool replaced = blockers->count > 0;
	int try_ms = blockers->next_try_ms;
	LOCKTAG tag;

	if (!blockers_have_ended(blockers))
		return 0;
	SET_LOCKTAG_RELATION(tag, MyDatabaseId, attempt->current);
	if (blockers->transactions != NULL)
		pfree(blockers->transactions);
	blockers->transactions = GetLockConflicts(&tag, attempt->lockmode, &blockers->count);
	if (!replaced)
		return 0;

	if (try_ms == LONGEST_TRY_MS && blockers->longest_tries++ == MAX_LONGEST_TRIES)
		ereport(ERROR,
				errcode(ERRCODE_LOCK_NOT_AVAILABLE),
				errmsg("could not lock table \"%s\"", get_rel_name(attempt->current)),
				errdetail("Transactions that use it overlap, and take longer than %d seconds.", LONGEST_TRY_MS / 1000),
				errhint("Try at a quieter time, or first run LOCK TABLE in the same transaction, which makes them wait."));
	blockers->next_try_ms = Min(try_ms * 2, LONGEST_TRY_MS);
	return try_ms;
}

static void
pause_between_tries(int pause_ms)
{
	TimestampTz until = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), pause_ms);
	long left_ms;

	while ((left_ms = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), until)) > 0)
	{
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, left_ms,
						 WaitEventExtensionNew("StreamingSourceLock"));
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
}

static void
lock_in_tries(List *relids, LOCKMODE lockmode, bool with_children)
{
	LockTry attempt = {.relids = relids, .lockmode = lockmode, .with_children = with_children, .check_ms = Max(DeadlockTimeout / 4, 1)};
	Blockers blockers = {.next_try_ms = 2 * LONGEST_SHORT_TRY_MS};
	TimestampTz started_at = GetCurrentTimestamp();
	TimestampTz given_up_at = LockTimeout > 0 ? TimestampTzPlusMilliseconds(started_at, LockTimeout) : DT_NOEND;
	int longest_short_ms = Max(Min(LONGEST_SHORT_TRY_MS, DeadlockTimeout / 2), 2);
	int short_ms = Min(FIRST_TRY_MS, longest_short_ms);
	int earned_ms = 0;

	for (;;)
	{
		int try_ms = Max(short_ms, earned_ms);
		ErrorData *error;

		attempt.deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), try_ms);
		attempt.deadline = Min(attempt.deadline, given_up_at);
		error = attempt_subtransaction(lock_all, &attempt, ATTEMPT_KEEP);
		if (error == NULL)
			return;
		if (!another_try_may_succeed(&attempt, error, started_at))
			ReThrowError(error);
		FreeErrorData(error);
		attempt.first = attempt.current;
		earned_ms = short_ms == longest_short_ms ? earned_try_ms(&blockers, &attempt) : 0;

		/* The writers that queued behind the try get some time to themselves. */
		pause_between_tries(short_ms);
		short_ms = Min(short_ms * 2, longest_short_ms);
	}
}

void
lock_tables_in_tries(List *relids, LOCKMODE lockmode)
{
	lock_in_tries(relids, lockmode, true);
}

void
lock_shells_in_tries(List *relids, LOCKMODE lockmode)
{
	lock_in_tries(relids, lockmode, false);
}
