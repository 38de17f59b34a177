/*
 * Enforcing max_backlog_bytes.
 *
 * A scout gives up a query only under the query's lock, so that it never judges
 * a reset or a new limit by what came before.  A worker needs no lock: whoever
 * resets or alters its query first sees it go.
 */
#include "postgres.h"

#include <signal.h>

#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "capture/budget.h"
#include "capture/restore.h"
#include "catalog/definition.h"
#include "runtime/attempt.h"
#include "runtime/query_lock.h"
#include "runtime/slot.h"
#include "runtime/wake.h"
#include "source/table_source.h"
#include "worker/backlog_limit.h"
#include "worker/worker.h"

/* Other databases wait for the scout. */
#define LOCK_TIMEOUT_MS 100

typedef struct Measurement
{
	BacklogLimit limit;
	int64 bytes; /* stops counting past the limit */
} Measurement;

static void
measure_from_last_commit(void *argument)
{
	Measurement *measurement = argument;
	Definition *definition = definition_read(measurement->limit.query);
	Checkpoint checkpoint;
	Offsets end = {0};

	if (definition == NULL)
		return;
	if (checkpoint_read(definition->query, list_length(definition->sources), &checkpoint))
		end = checkpoint.offsets.end;
	measurement->bytes = table_sources_logged_bytes(definition->query, end.positions, end.count, measurement->limit.bytes);
}

/* Leaves the query a new budget. */
static bool
is_past_limit(BacklogLimit limit)
{
	Measurement measurement = {limit, 0};
	ErrorData *error;

	budget_renew(limit);
	PushActiveSnapshot(GetLatestSnapshot());
	error = attempt_step(measure_from_last_commit, &measurement, LOCK_TIMEOUT_MS, ATTEMPT_UNDO);

	/* A query whose logs are damaged holds rows all the same. */
	if (error != NULL && error->sqlerrcode != ERRCODE_LOCK_NOT_AVAILABLE)
		measurement.bytes = table_sources_logged_bytes(limit.query, NULL, 0, limit.bytes);
	PopActiveSnapshot();

	if (error != NULL && error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE)
	{
		budget_revoke(limit);
		slots_request_scout();
	}
	else if (measurement.bytes > limit.bytes)
		budget_revoke(limit);
	else
		budget_fit(limit, measurement.bytes);
	return measurement.bytes > limit.bytes;
}

static void
give_up(BacklogLimit limit)
{
	char *size = TextDatumGetCString(DirectFunctionCall1(pg_size_pretty, Int64GetDatum(limit.bytes)));

	table_source_give_up_because(limit.query, GIVE_UP_BACKLOG_LIMIT,
								 psprintf("More than %s of rows were waiting, and have been discarded.", size));
}

static void
enforce_limit(void *argument)
{
	BacklogLimit limit = *(BacklogLimit *) argument;
	ErrorData *error;

	if (give_up_read(limit.query, NULL) != NULL || !is_past_limit(limit))
		return;
	if (!query_lock_try(limit.query))
	{
		slots_request_scout();
		return;
	}
	limit.bytes = backlog_limit_read(limit.query);
	if (limit.bytes == NO_BACKLOG_LIMIT || !is_past_limit(limit))
		return;

	give_up(limit);
	error = give_up_read(limit.query, NULL);
	if (error != NULL)
		ereport(LOG, errcode(error->sqlerrcode), errmsg_internal("%s", error->message),
				errdetail_internal("%s", error->detail), errhint("%s", error->hint));
}

/*
 * One that is stuck would keep a process, and with its snapshot the disk space.
 * A resting query is woken, to give back its slot.  Returns whether there was one.
 */
static bool
terminate_worker(int32 query)
{
	Slot *slot;
	pid_t pid;

	slots_lock(LW_SHARED);
	slot = slot_find(MyDatabaseId, query);
	pid = slot != NULL ? slot->pid : 0;
	if (pid != 0)
		kill(pid, SIGTERM);
	else if (slot != NULL)
		slot_wake(slot);
	slots_unlock();
	return pid != 0;
}

static void
discard_rows(void *argument)
{
	int32 query = *(int32 *) argument;
	bool had_worker;

	if (!query_lock_try(query))
	{
		slots_request_scout();
		return;
	}
	if (give_up_read(query, NULL) == NULL)
		return;

	had_worker = terminate_worker(query);
	if (!table_sources_discard_log(query) || had_worker)
		slots_request_scout();

	/* A worker deletes history too. */
	if (!had_worker)
		table_sources_discard_history(query);
}

static void
commit_transaction(MemoryContext context)
{
	PopActiveSnapshot();
	CommitTransactionCommand();
	MemoryContextSwitchTo(context);
}

/* In a transaction of its own, so that one query's trouble does not leave the others without a limit. */
static void
run_step(void (*step)(void *), void *argument)
{
	MemoryContext context = CurrentMemoryContext;
	ErrorData *error;

	begin_own_transaction(NULL);
	error = attempt_step(step, argument, LOCK_TIMEOUT_MS, ATTEMPT_KEEP);
	if (error != NULL && error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE)
		slots_request_scout();
	else if (error != NULL)
		ereport(WARNING,
				errcode(error->sqlerrcode),
				errmsg("could not limit the backlog of a streaming query: %s", error->message));
	commit_transaction(context);
}

/* A half-restored database may have chunks, and not yet the logs that say they were read. */
static List *
list_if_ready(List *(*list)(void) )
{
	MemoryContext context = CurrentMemoryContext;
	List *items;

	begin_own_transaction(context);
	items = definitions_exist() && !restore_is_announced() ? list() : NIL;
	commit_transaction(context);
	return items;
}

void
backlog_enforce_limits(void)
{
	ListCell *cell;

	foreach(cell, list_if_ready(backlog_limits))
	{
		if (budget_is_overdrawn(*(BacklogLimit *) lfirst(cell)))
			run_step(enforce_limit, lfirst(cell));
	}
	foreach(cell, list_if_ready(give_up_list))
		run_step(discard_rows, &lfirst_int(cell));
}

void
backlog_enforce_own_limit(int32 query, int64 bytes)
{
	MemoryContext context = CurrentMemoryContext;
	BacklogLimit limit = {query, bytes};
	bool past;

	if (bytes == NO_BACKLOG_LIMIT || !budget_is_low(limit))
		return;

	begin_own_transaction(NULL);
	past = is_past_limit(limit);
	if (past)
		give_up(limit);
	commit_transaction(context);

	if (past)
	{
		begin_own_transaction(NULL);
		give_up_check(query);
		commit_transaction(context);
	}
}
