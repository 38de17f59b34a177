/*
 * A restore creates tables, then loads them, and then creates triggers.  But a
 * parallel one may create a partitioned table's trigger before it has loaded
 * the partitions or our tables, and --data-only finds all triggers in place.
 *
 * So each session of a restore holds a lock from its first contact with one of
 * our objects to its end.  While any does, the rows that a restore loads are not
 * captured, and no query starts.  stand_in.c covers the time between sessions.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "replication/logicalworker.h"
#include "storage/latch.h"
#include "storage/lock.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "capture/capture.h"
#include "capture/restore.h"
#include "capture/stand_in.h"
#include "catalog/source.h"
#include "catalog/table.h"
#include "runtime/compat.h"

/* The session of a restore that has just ended takes a moment to exit. */
#define EXIT_GRACE_MS 2000
#define EXIT_POLL_MS 10

/* SQL's advisory locks are of kinds 1 and 2. */
#define LOCK_KIND 0x5354

#define ANNOUNCED RowExclusiveLock

/* An advisory lock, so that a pooler's DISCARD ALL releases it. */
static LOCKTAG
restore_tag(void)
{
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, 0, 0, LOCK_KIND);
	return tag;
}

static bool
announced_here(void)
{
	LOCKTAG tag = restore_tag();

	return LockHeldByMe(&tag, ANNOUNCED, false);
}

static bool
announced_elsewhere(void)
{
	LOCKTAG tag = restore_tag();

	if (LockAcquire(&tag, ShareLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
		return true;
	LockRelease(&tag, ShareLock, false);
	return false;
}

bool
restore_is_mine(void)
{
	return session_is_restoring() && !IsLogicalWorker() && has_privs_of_role(GetSessionUserId(), catalog_owner());
}

void
restore_announce(void)
{
	LOCKTAG tag = restore_tag();

	if (!announced_here())
		(void) LockAcquire(&tag, ANNOUNCED, true, false);
}

void
restore_withdraw(void)
{
	LOCKTAG tag = restore_tag();

	if (announced_here())
		LockRelease(&tag, ANNOUNCED, true);
}

bool
restore_is_announced(void)
{
	return announced_here() || announced_elsewhere();
}

/* Waiting for the lock could make the restore the victim of a deadlock. */
void
restore_refuse_others(void)
{
	for (int waited = 0; announced_elsewhere(); waited += EXIT_POLL_MS)
	{
		if (waited >= EXIT_GRACE_MS)
			ereport(ERROR,
					errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("the streaming queries of this database are being restored"),
					errhint("Try again when the restore has finished, and its sessions have ended."));
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, EXIT_POLL_MS,
						 WaitEventExtensionNew("StreamingRestore"));
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
}

void
restore_require_finished(void)
{
	List *waiting;

	restore_refuse_others();
	waiting = stand_in_tables();
	if (waiting != NIL)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the streaming queries of this database are only half restored"),
				errdetail("Table \"%s\" does not have its capture trigger yet.", get_rel_name(linitial_oid(waiting))),
				errhint("Restore the rest of the dump, with its post-data section. "
						"If its queries are not wanted, call streaming.remove_leftovers()."));

	/* No dump starts a query, so what this session inserts from now on is new, whatever its settings. */
	restore_withdraw();
}

/* The answer holds for the statement. */
bool
restore_is_loading(FunctionCallInfo trigger_call)
{
	static bool answers[] = {false, true};
	FmgrInfo *function = trigger_call->flinfo;

	if (function->fn_extra == NULL)
		function->fn_extra = &answers[restore_is_mine() && restore_is_announced()];
	return *(bool *) function->fn_extra;
}

CapturedTable *
restore_capture_of_writer(Relation relation, const char *trigger_name)
{
	CapturedTable *table = capture_of_trigger(RelationGetRelid(relation), trigger_name);

	if (table != NULL && source_entries_of_capture(table->capture) != NIL)
		return table;
	restore_refuse_others();
	return capture_of_trigger(RelationGetRelid(relation), trigger_name);
}
