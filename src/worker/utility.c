/*
 * The server's own commands that concern workers.  Event triggers see none of them.
 *
 * Dropping, renaming, moving or copying a database needs it to have no sessions,
 * so our processes leave it until the command's transaction ends.  COMMIT
 * PREPARED runs none of its writer's callbacks, so it wakes every query.  An
 * update of the extension resumes the queries that have waited for it.
 */
#include "postgres.h"

#include <signal.h>

#include "access/htup_details.h"
#include "access/twophase.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_database.h"
#include "commands/dbcommands.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "replication/logicalworker.h"
#include "tcop/utility.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "catalog/version.h"
#include "runtime/query_lock.h"
#include "runtime/wake.h"
#include "worker/control.h"
#include "worker/utility.h"

/* A batch gets this long to finish before it is cancelled, and as long again before its worker is terminated. */
#define EVICTION_GRACE_MS 1000

static ProcessUtility_hook_type previous_hook;

static DefElem *
find_option(List *options, const char *name)
{
	ListCell *cell;

	foreach(cell, options)
	{
		if (strcmp(lfirst_node(DefElem, cell)->defname, name) == 0)
			return lfirst(cell);
	}
	return NULL;
}

/* The name of the database that a statement needs to be empty, or NULL. */
static const char *
database_to_empty(Node *statement)
{
	if (IsA(statement, DropdbStmt))
		return ((DropdbStmt *) statement)->dbname;
	if (IsA(statement, RenameStmt) && ((RenameStmt *) statement)->renameType == OBJECT_DATABASE)
		return ((RenameStmt *) statement)->subname;
	if (IsA(statement, AlterDatabaseStmt) && find_option(((AlterDatabaseStmt *) statement)->options, "tablespace"))
		return ((AlterDatabaseStmt *) statement)->dbname;
	if (IsA(statement, CreatedbStmt))
	{
		DefElem *template = find_option(((CreatedbStmt *) statement)->options, "template");

		return template != NULL && template->arg != NULL ? defGetString(template) : "template1";
	}
	return NULL;
}

/* Otherwise anyone could hold up queries with a command that is bound to be refused. */
static bool
may_run(Node *statement, Oid database)
{
	HeapTuple tuple = SearchSysCacheCopy1(DATABASEOID, ObjectIdGetDatum(database));
	Form_pg_database form;
	bool owns;

	if (tuple == NULL)
		return false;
	form = (Form_pg_database) GETSTRUCT(tuple);
	owns = has_privs_of_role(GetUserId(), form->datdba);

	if (IsA(statement, CreatedbStmt))
		return have_createdb_privilege() && (owns || form->datistemplate);
	return owns && database != MyDatabaseId && (!IsA(statement, RenameStmt) || have_createdb_privilege());
}

/* With a "signal" of 0, it only asks.  Returns whether any process is still there. */
static bool
evict_workers(Oid database, int signal)
{
	bool any = false;

	slots_lock(LW_EXCLUSIVE);
	for (int i = 0; i < slots->used; i++)
	{
		Slot *slot = &slots->slot[i];

		if (slot->database != database || slot->pid == MyProcPid)
			continue;
		if (slot->pid == 0)
		{
			/* Calls off a launch. */
			if (slot->generation != 0)
				slot->generation = slot->launch_at = 0;
			continue;
		}
		any = true;
		slot->turn.evicted = true;
		if (signal != 0)
			kill(slot->pid, signal);
		else
			SetLatch(slot->latch);
	}
	slots_unlock();
	return any;
}

static void
empty_database(Oid database)
{
	TimestampTz start = GetCurrentTimestamp();
	int signal = 0;

	database_reserve(database);
	while (evict_workers(database, signal))
	{
		control_sleep(NO_DEADLINE);
		if (TimestampDifferenceExceeds(start, GetCurrentTimestamp(), EVICTION_GRACE_MS))
			signal = TimestampDifferenceExceeds(start, GetCurrentTimestamp(), 2 * EVICTION_GRACE_MS) ? SIGTERM : SIGINT;
	}
	ConditionVariableCancelSleep();
	slots_wake_launcher();
}

static void
process_utility(PlannedStmt *planned, const char *text, bool read_only_tree, ProcessUtilityContext context,
				ParamListInfo params, QueryEnvironment *environment, DestReceiver *dest, QueryCompletion *completion)
{
	Node *statement = planned->utilityStmt;
	const char *name = database_to_empty(statement);
	bool commits_prepared = IsA(statement, TransactionStmt) && ((TransactionStmt *) statement)->kind == TRANS_STMT_COMMIT_PREPARED;
	bool updates_extension = IsA(statement, AlterExtensionStmt) && strcmp(((AlterExtensionStmt *) statement)->extname, "streaming") == 0;

	version_check_script();
	if (name != NULL && !XactReadOnly)
	{
		Oid database = get_database_oid(name, true);

		if (may_run(statement, database))
			empty_database(database);
	}

	(previous_hook != NULL ? previous_hook : standard_ProcessUtility)(planned, text, read_only_tree, context, params,
																	  environment, dest, completion);
	if (commits_prepared)
		wake_database();
	if (updates_extension)
		slots_request_scout_at_commit();
}

/* A subscription commits a prepared transaction from within one that writes nothing. */
static void
on_transaction_end(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_COMMIT && IsLogicalWorker() && !TransactionIdIsValid(GetTopTransactionIdIfAny()))
		wake_database();
}

void
utility_install_hooks(void)
{
	previous_hook = ProcessUtility_hook;
	ProcessUtility_hook = process_utility;
	if (max_prepared_xacts > 0)
		RegisterXactCallback(on_transaction_end, NULL);
}
