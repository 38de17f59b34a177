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
#include "catalog/backlog_limit.h"
#include "catalog/definition.h"
#include "catalog/give_up.h"
#include "runtime/attempt.h"
#include "runtime/query_lock.h"
#include "runtime/slot.h"
#include "runtime/wake.h"
#include "source/table_source.h"
#include "worker/backlog_limit.h"
#include "worker/errand.h"
#include "worker/worker.h"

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
	error = attempt_step(measure_from_last_commit, &measurement, ERRAND_LOCK_TIMEOUT_MS, ATTEMPT_UNDO);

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

void
backlog_enforce_limits(void)
{
	ListCell *cell;

	foreach(cell, errand_list(backlog_limits))
	{
		if (budget_is_overdrawn(*(BacklogLimit *) lfirst(cell)))
			errand_run(enforce_limit, lfirst(cell), "limit the backlog of a streaming query");
	}
	foreach(cell, errand_list(give_up_list))
		errand_run(discard_rows, &lfirst_int(cell), "discard the backlog of a streaming query");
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
	end_own_transaction(context);

	if (past)
	{
		begin_own_transaction(NULL);
		give_up_check(query);
		end_own_transaction(context);
	}
}
