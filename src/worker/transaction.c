/*
 * The worker's transactions.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/snapmgr.h"

#include "worker/worker.h"

void
begin_own_transaction(MemoryContext context)
{
	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	PushActiveSnapshot(GetTransactionSnapshot());
	if (context != NULL)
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
		execution_lock_all(worker->execution);
	else
		execution_lock_sources(worker->execution);
	PushActiveSnapshot(GetTransactionSnapshot());
	owner_become(worker->execution->owner);
	return owner_enter(worker->execution->owner, NULL);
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
	owner_leave(scope);
	PopActiveSnapshot();
	if (task == TASK_BATCH)
		CommitTransactionCommand();
	else
		commit_without_flush();
	MemoryContextSwitchTo(worker->batch_context);
}
