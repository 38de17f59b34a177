/*
 * The least that a worker does between a writer's commit and a visible result:
 * it is woken, commits an offset without a flush, and then commits the state,
 * the sink's rows and a commit entry with one.  No query is run over the rows.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "storage/proc.h"
#include "storage/procarray.h"

#include "runtime/compat.h"

static PGPROC *worker;

static void
wake_worker(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_COMMIT)
		SetLatch(&worker->procLatch);
}

SQL_FUNCTION(floor_wake_at_commits);

/* From now on, each commit of this session wakes the one with that process id. */
Datum
floor_wake_at_commits(PG_FUNCTION_ARGS)
{
	worker = BackendPidGetProc(PG_GETARG_INT32(0));
	if (worker == NULL)
		elog(ERROR, "no session has process id %d", PG_GETARG_INT32(0));
	RegisterXactCallback(wake_worker, NULL);
	PG_RETURN_VOID();
}

static SPIPlanPtr
prepare(const char *statement)
{
	SPIPlanPtr plan = SPI_prepare_cursor(statement, 1, (Oid[]){INT8OID}, CURSOR_OPT_GENERIC_PLAN);

	if (plan == NULL)
		elog(ERROR, "could not prepare \"%s\"", statement);
	return plan;
}

static uint64
execute(SPIPlanPtr plan, int64 parameter)
{
	if (SPI_execute_plan(plan, (Datum[]){Int64GetDatum(parameter)}, NULL, false, 0) < 0)
		elog(ERROR, "could not execute a statement");
	return SPI_processed;
}

SQL_FUNCTION(floor_worker);

/* A procedure that serves the rows with ids from 1 to its argument, a batch for each. */
Datum
floor_worker(PG_FUNCTION_ARGS)
{
	int durability = synchronous_commit;

	SPI_connect_ext(SPI_OPT_NONATOMIC);

	SPIPlanPtr offset = prepare("INSERT INTO floor_offsets SELECT id FROM keyed_events WHERE id = $1");
	SPIPlanPtr batch[] = {
		prepare("INSERT INTO floor_sink SELECT k, 1 FROM keyed_events WHERE id = $1"),
		prepare("INSERT INTO floor_state VALUES ($1, 'one changed entry')"),
		prepare("INSERT INTO floor_commits VALUES ($1)")};

	for (int64 id = 1; id <= PG_GETARG_INT64(0); id++)
	{
		while (execute(offset, id) == 0)
		{
			(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH, -1, PG_WAIT_EXTENSION);
			ResetLatch(MyLatch);
			CHECK_FOR_INTERRUPTS();
		}
		synchronous_commit = SYNCHRONOUS_COMMIT_OFF;
		SPI_commit();
		synchronous_commit = durability;
		for (size_t i = 0; i < lengthof(batch); i++)
			execute(batch[i], id);
		SPI_commit();
	}
	SPI_finish();
	PG_RETURN_VOID();
}
