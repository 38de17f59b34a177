/*
 * The worker's transactions.
 */
#include "postgres.h"

#include <signal.h>

#include "access/xact.h"
#include "access/xloginsert.h"
#include "catalog/pg_control.h"
#include "commands/trigger.h"
#include "tcop/tcopprot.h"
#include "utils/snapmgr.h"

#include "sink/two_phase.h"
#include "worker/worker.h"

static volatile sig_atomic_t cancelled;

void
begin_own_transaction(MemoryContext context)
{
	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	PushActiveSnapshot(GetTransactionSnapshot());
	if (context != NULL)
		MemoryContextSwitchTo(context);
}

void
end_own_transaction(MemoryContext context)
{
	PopActiveSnapshot();
	CommitTransactionCommand();
	MemoryContextSwitchTo(context);
}

OwnerScope
worker_begin(Worker *worker, WorkerTask task)
{
	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	MemoryContextSwitchTo(worker->batch_context);

	/* Locks come first: an older snapshot would see a rewritten table as empty. */
	if (task == TASK_BATCH)
	{
		two_phase_begin();
		execution_lock_all(worker->execution);
	}
	else
		execution_lock_sources(worker->execution);
	PushActiveSnapshot(GetTransactionSnapshot());
	owner_become(worker->execution->owner);
	return owner_enter(worker->execution->owner, NULL);
}

/* A security-restricted operation cannot leave triggers to fire at commit. */
void
make_constraints_immediate(void)
{
	ConstraintsSetStmt statement = {.type = T_ConstraintsSetStmt, .constraints = NIL, .deferred = false};

	AfterTriggerSetState(&statement);
}

/* Any later commit that is flushed takes this one to disk too. */
void
commit_without_flush(void)
{
	int configured = synchronous_commit;

	synchronous_commit = SYNCHRONOUS_COMMIT_OFF;
	CommitTransactionCommand();
	synchronous_commit = configured;
}

void
worker_commit(Worker *worker, WorkerTask task, const OwnerScope *scope)
{
	if (task == TASK_BATCH)
		two_phase_end();
	owner_leave(scope);
	PopActiveSnapshot();
	if (task == TASK_BATCH)
		CommitTransactionCommand();
	else
		commit_without_flush();
	MemoryContextSwitchTo(worker->batch_context);
}

/* The server flushes only the commit of a transaction that has an id and has written WAL. */
static void
write_empty_record(void)
{
	char nothing = 0;

	(void) GetTopTransactionId();
	XLogBeginInsert();
	XLogRegisterData(&nothing, sizeof(nothing));
	(void) XLogInsert(RM_XLOG_ID, XLOG_NOOP);
}

static void
remember_cancel(SIGNAL_ARGS)
{
	cancelled = true;
	StatementCancelHandler(postgres_signal_arg);
}

/* The server answers a cancel by ending its wait for a standby, and then forgets it.  We must not go on. */
static void
commit_or_be_cancelled(void)
{
	cancelled = false;
	pqsignal(SIGINT, remember_cancel);
	CHECK_FOR_INTERRUPTS();
	CommitTransactionCommand();
	pqsignal(SIGINT, StatementCancelHandler);
	if (cancelled)
		StatementCancelHandler(SIGINT);
}

/* Waits until this transaction and all before it are on disk, and on the standbys that synchronous_commit asks for. */
static void
commit_durably(Worker *worker, const OwnerScope *scope)
{
	int configured;

	write_empty_record();
	owner_leave(scope);
	PopActiveSnapshot();
	configured = synchronous_commit;
	synchronous_commit = Max(configured, SYNCHRONOUS_COMMIT_LOCAL_FLUSH);
	commit_or_be_cancelled();
	synchronous_commit = configured;
	MemoryContextSwitchTo(worker->batch_context);
	CHECK_FOR_INTERRUPTS();
}

/* What a command does outside the database outlasts a crash, so its batch must come again as it was. */
void
worker_commit_offsets(Worker *worker, bool batch_follows, const OwnerScope *scope)
{
	if (batch_follows && worker->execution->options.foreach_batch != NULL)
		commit_durably(worker, scope);
	else
		worker_commit(worker, TASK_SOURCES, scope);
}
