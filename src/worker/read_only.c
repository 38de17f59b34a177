/*
 * Which transactions of other sessions can no longer write.
 *
 * The server does not show that, so each session says it of itself as it runs a
 * statement.  READ ONLY binds a transaction only from its first snapshot on, and
 * only if no savepoint or function's SET clause can undo it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"

#include "runtime/slot.h"
#include "worker/read_only.h"

static ExecutorRun_hook_type previous_run_hook;
static ProcessUtility_hook_type previous_utility_hook;

static ReadOnlyMark *
mark_of(const PGPROC *process)
{
	return &slots->read_only[process - ProcGlobal->allProcs];
}

static uint64
transaction_of(const PGPROC *process)
{
	VirtualTransactionId transaction;

	GET_VXID_FROM_PGPROC(transaction, *process);
	return (uint64) process->pid << 32 | transaction.localTransactionId;
}

/* A transaction's own level is 1.  The server tells the level only by opening the next. */
static bool
settings_can_revert(void)
{
	int level = NewGUCNestLevel();

	AtEOXact_GUC(true, level);
	return level > 2;
}

/* A semicolon in a literal or a comment counts too, which errs on the safe side. */
static bool
is_one_statement(const char *text)
{
	const char *end = text != NULL ? strchr(text, ';') : NULL;

	return text != NULL && (end == NULL || end[strspn(end, "; \t\r\n")] == '\0');
}

static void
mark_if_read_only(void)
{
	static TimestampTz examined_statement;

	if (!XactReadOnly || !FirstSnapshotSet || !IsTransactionState() || MyProc - ProcGlobal->allProcs >= MaxBackends)
		return;

	ReadOnlyMark *mark = mark_of(MyProc);

	if (pg_atomic_read_u64(&mark->transaction) != transaction_of(MyProc) && !settings_can_revert())
		pg_atomic_exchange_u64(&mark->transaction, transaction_of(MyProc));
	if (examined_statement != GetCurrentStatementStartTimestamp())
	{
		examined_statement = GetCurrentStatementStartTimestamp();
		pg_atomic_write_u64(&mark->statement, is_one_statement(debug_query_string) ? examined_statement : 0);
	}
}

#if PG_VERSION_NUM >= 180000
static void
run_executor(QueryDesc *query, ScanDirection direction, uint64 count)
{
	mark_if_read_only();
	(previous_run_hook != NULL ? previous_run_hook : standard_ExecutorRun)(query, direction, count);
}
#else
static void
run_executor(QueryDesc *query, ScanDirection direction, uint64 count, bool once)
{
	mark_if_read_only();
	(previous_run_hook != NULL ? previous_run_hook : standard_ExecutorRun)(query, direction, count, once);
}
#endif

/* Before, for a long COPY; and after, for SET TRANSACTION. */
static void
process_utility(PlannedStmt *planned, const char *text, bool read_only_tree, ProcessUtilityContext context,
				ParamListInfo params, QueryEnvironment *environment, DestReceiver *dest, QueryCompletion *completion)
{
	mark_if_read_only();
	(previous_utility_hook != NULL ? previous_utility_hook : standard_ProcessUtility)(planned, text, read_only_tree, context, params,
																					  environment, dest, completion);
	mark_if_read_only();
}

void
read_only_install_hooks(void)
{
	previous_run_hook = ExecutorRun_hook;
	ExecutorRun_hook = run_executor;
	previous_utility_hook = ProcessUtility_hook;
	ProcessUtility_hook = process_utility;
}

/* It may have written before it became read-only. */
bool
transaction_is_read_only(const PGPROC *process)
{
	bool marked = pg_atomic_read_u64(&mark_of(process)->transaction) == transaction_of(process);

	pg_read_barrier();
	return marked && !TransactionIdIsValid(process->xid);
}

bool
statement_came_alone(const PGPROC *process, TimestampTz came_at)
{
	return pg_atomic_read_u64(&mark_of(process)->statement) == (uint64) came_at;
}
