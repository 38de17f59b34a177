/*
 * The launcher starts a process for each slot that has none.
 *
 * It connects to no database.  When it starts, it sends a scout to each in turn,
 * which claims a slot for every query that should run there, and exits.  All it
 * knows is in the slots, so it can be restarted under running workers.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/definition.h"
#include "catalog/run.h"
#include "runtime/query_lock.h"
#include "runtime/settings.h"
#include "worker/process.h"

#define RESTART_SECONDS 1
#define IDLE_MS 60000

/* Neither the end of a transaction nor a free process is sure to wake the launcher. */
#define HALTED_POLL_MS 20
#define NO_PROCESS_POLL_MS 200

/* A process that has not attached by then is taken to have failed at fork(). */
#define ATTACH_TIMEOUT_MS 10000

static BackgroundWorker
describe_process(const char *function, const char *type)
{
	BackgroundWorker process = {
		.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_RecoveryFinished,
		.bgw_restart_time = BGW_NEVER_RESTART,
		.bgw_library_name = "streaming"};

	strlcpy(process.bgw_function_name, function, BGW_MAXLEN);
	strlcpy(process.bgw_type, type, BGW_MAXLEN);
	strlcpy(process.bgw_name, type, BGW_MAXLEN);
	return process;
}

void
launcher_register(void)
{
	BackgroundWorker process = describe_process("streaming_launcher_main", "streaming launcher");

	process.bgw_restart_time = RESTART_SECONDS;
	RegisterBackgroundWorker(&process);
}

/* The databases, or just those that take connections, in the current context. */
static List *
list_databases(bool only_open)
{
	MemoryContext context = CurrentMemoryContext;
	List *databases = NIL;
	HeapTuple tuple;

	StartTransactionCommand();
	PushActiveSnapshot(GetTransactionSnapshot());

	Relation relation = table_open(DatabaseRelationId, AccessShareLock);
	TableScanDesc scan = table_beginscan_catalog(relation, 0, NULL);

	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_database database = (Form_pg_database) GETSTRUCT(tuple);
		MemoryContext inner = MemoryContextSwitchTo(context);

		/* A limit below -1 marks a database that is half dropped. */
		if (database->datconnlimit >= -1 && (database->datallowconn || !only_open))
			databases = lappend_oid(databases, database->oid);
		MemoryContextSwitchTo(inner);
	}
	table_endscan(scan);
	table_close(relation, AccessShareLock);
	PopActiveSnapshot();
	CommitTransactionCommand();
	MemoryContextSwitchTo(context);
	return databases;
}

static bool
database_is_dropped(Oid database)
{
	List *databases = list_databases(false);
	bool dropped = !list_member_oid(databases, database);

	list_free(databases);
	return dropped;
}

/* Sends the next scout, unless one is under way.  Returns the databases that are left. */
static List *
send_scout(List *databases)
{
	bool busy = false;

	if (databases == NIL)
		return NIL;

	slots_lock(LW_EXCLUSIVE);
	for (int i = 0; i < slots->used; i++)
	{
		Slot *slot = &slots->slot[i];

		busy |= OidIsValid(slot->database) && slot->query == SCOUT_QUERY && slot->failures == 0;
	}
	if (!busy && slot_claim(linitial_oid(databases), SCOUT_QUERY, "") != NULL)
		databases = list_delete_first(databases);
	slots_unlock();
	return databases;
}

/* With the lock held, so that no caller sees a launch half made. */
static void
launch(Slot *slot, TimestampTz now)
{
	bool scout = slot->query == SCOUT_QUERY;
	BackgroundWorker process = scout ? describe_process("streaming_scout_main", "streaming scout") :
									   describe_process("streaming_worker_main", "streaming worker");
	Launch details = {.generation = ++slots->counter};

	if (!scout)
		snprintf(process.bgw_name, BGW_MAXLEN, "streaming worker for %s", slot->name);
	process.bgw_main_arg = Int32GetDatum((int32) (slot - slots->slot));
	process.bgw_notify_pid = MyProcPid;
	memcpy(process.bgw_extra, &details, sizeof(Launch));

	slot->halted = false;
	if (RegisterDynamicBackgroundWorker(&process, NULL))
	{
		slot->generation = details.generation;
		slot->status = STATUS_CONNECTING;
		slot->launch_at = TimestampTzPlusMilliseconds(now, ATTACH_TIMEOUT_MS);
	}
	else
	{
		slot->generation = 0;
		slot->status = STATUS_NO_PROCESS_FREE;
	}
}

/* Launches if the slot calls for it; returns when to look at it again. */
static TimestampTz
tend_slot(Slot *slot)
{
	TimestampTz now = GetCurrentTimestamp();
	bool dropped;
	Slot seen;

	slots_lock(LW_SHARED);
	seen = *slot;
	slots_unlock();

	if (!OidIsValid(seen.database) || seen.pid != 0)
		return DT_NOEND;
	if (now < seen.launch_at)
		return seen.launch_at;
	if (seen.halted && !query_lock_is_free(seen.database, seen.query))
		return TimestampTzPlusMilliseconds(now, HALTED_POLL_MS);
	dropped = database_is_dropped(seen.database);

	slots_lock(LW_EXCLUSIVE);
	if (slot->database == seen.database && slot->query == seen.query && slot->pid == 0 && slot->halted == seen.halted)
	{
		if (dropped)
			slot_free(slot);
		else
			launch(slot, now);
	}
	slots_unlock();
	return TimestampTzPlusMilliseconds(now, dropped ? 0 : NO_PROCESS_POLL_MS);
}

static void
forget_launcher(int code, Datum arg)
{
	slots->launcher = NULL;
}

void
streaming_launcher_main(Datum arg)
{
	List *unscouted;

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);

	before_shmem_exit(forget_launcher, 0);
	slots->launcher = MyLatch;
	MemoryContextSwitchTo(TopMemoryContext);
	unscouted = list_databases(true);

	for (;;)
	{
		TimestampTz wake_at = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), IDLE_MS);

		worker_check_signals();
		if (slots->scout_all)
		{
			slots->scout_all = false;
			list_free(unscouted);
			unscouted = list_databases(true);
		}
		unscouted = send_scout(unscouted);
		for (int i = 0; i < slots->used; i++)
		{
			TimestampTz next = tend_slot(&slots->slot[i]);

			wake_at = Min(wake_at, next);
		}
		worker_sleep_until(wake_at);
	}
}
