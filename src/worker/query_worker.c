/*
 * A query's worker: how it starts, and how it ends.
 *
 * After an error the state in memory is void, so the worker records the error
 * and exits.  If a retry can cure it, the launcher starts another.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/citus.h"
#include "runtime/damage.h"
#include "runtime/query_lock.h"
#include "runtime/skipped.h"
#include "sink/two_phase.h"
#include "state/allowance.h"
#include "worker/announce.h"
#include "worker/bad_rows.h"
#include "worker/batch_trigger.h"
#include "worker/worker.h"

#define MAX_COMMIT_POLL_MS 64
#define UPGRADE_POLL_INTERVAL USECS_PER_SEC

/* The sink sorts in this part of max_state_bytes, which the state's allowance leaves free. */
#define SORT_SHARE 8

/* For log lines.  Until the definition is read, they hold the slot's shortened name. */
static const char *name;
static char *description;

static void
add_error_context(void *arg)
{
	const Worker *worker = arg;

	if (worker->slot->status == STATUS_PROCESSING || worker->slot->status == STATUS_CLEANING_STATE)
		errcontext("batch %lld of %s", (long long) worker->checkpoint.commit.batch_id + 1, description);
	else
		errcontext("%s", description);
}

/*
 * Polls, since the lock's holder may be waiting for this process to exit.  It
 * sets our latch as it commits, just before it lets go.
 */
static void
await_commit(Worker *worker)
{
	int pause_ms = 1;

	slots_lock(LW_EXCLUSIVE);
	worker->slot->status = STATUS_AWAITING_COMMIT;
	worker->slot->admitted = true;
	slots_unlock();
	slots_announce_change();
	while (!query_lock_is_free(MyDatabaseId, worker->query))
	{
		TimestampTz until = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), pause_ms);

		worker_sleep_until(until);
		worker_check_signals();
		if (worker->slot->turn.asked_at != 0 || worker->slot->turn.evicted)
			worker_yield();
		pause_ms = GetCurrentTimestamp() < until ? 1 : Min(pause_ms * 2, MAX_COMMIT_POLL_MS);
	}
}

/* Returns NULL if the query should not run. */
static Definition *
begin_run(Worker *worker, Oid *owner)
{
	Definition *definition;

	begin_own_transaction(TopMemoryContext);
	if (definitions_exist())
		worker->run = run_read(worker->query);
	definition = worker->run.state == RUN_WANTED ? definition_read(worker->query) : NULL;
	if (definition != NULL)
	{
		name = definition->name;
		worker->resumed &= worker->run.begun;
		if (worker->run.begun && !worker->resumed)
			worker->run.run_id = uuid_random();
		if (!worker->resumed)
		{
			run_record(worker->query, &worker->run);
			listeners_load();
		}
		*owner = definition_owner(definition);
		description = psprintf("streaming query \"%s\" (id %s, run id %s)", definition->name,
							   uuid_to_string(&definition->id), uuid_to_string(&worker->run.run_id));
	}
	PopActiveSnapshot();
	commit_without_flush();
	return definition;
}

static void
divide_memory(const QueryOptions *options)
{
	state_allowance_set(options->provider, options->max_state_bytes);
	if (options->max_state_bytes > 0)
		sink_limit_sorts(options->max_state_bytes / SORT_SHARE);
}

Execution *
worker_create_execution(const Definition *definition)
{
	Execution *execution = execution_create(definition);

	pgstat_report_appname(definition->name);
	state_provider_load(execution->options.provider);
	divide_memory(&execution->options);
	return execution;
}

static void
prepare(Worker *worker, const Definition *definition)
{
	begin_own_transaction(TopMemoryContext);
	owner_settings_adopt(definition->settings);
	worker->trigger = batch_trigger_parse(definition->trigger);
	worker->execution = worker_create_execution(definition);
	slot_set_sources(worker->slot, definition->sources);
	PopActiveSnapshot();
	CommitTransactionCommand();
}

/* Returns false if the query is gone, or has been started anew. */
static bool
record_run(Worker *worker, RunState state, ErrorData *error)
{
	bool current = false;

	begin_own_transaction(TopMemoryContext);
	if (definitions_exist())
	{
		Run stored = run_read(worker->query);

		current = stored.state == RUN_WANTED && uuid_equals(&stored.start_id, &worker->run.start_id);
	}
	if (current)
	{
		worker->run.state = state;
		worker->run.error = error;
		run_record(worker->query, &worker->run);
	}
	PopActiveSnapshot();

	/* A commit shows only once a synchronous standby has it, and an error is news also while that is down. */
	if (error != NULL)
		synchronous_commit = Min(synchronous_commit, SYNCHRONOUS_COMMIT_LOCAL_FLUSH);
	CommitTransactionCommand();
	return current;
}

static bool
retry_may_cure(int sqlstate)
{
	switch (ERRCODE_TO_CATEGORY(sqlstate))
	{
		case ERRCODE_CONNECTION_EXCEPTION:
		case ERRCODE_TRANSACTION_ROLLBACK:
		case ERRCODE_OPERATOR_INTERVENTION:
			return true;
		case ERRCODE_INSUFFICIENT_RESOURCES:
			return sqlstate != ERRCODE_CONFIGURATION_LIMIT_EXCEEDED;
		default:
			return sqlstate == ERRCODE_LOCK_NOT_AVAILABLE || sqlstate == ERRCODE_IO_ERROR;
	}
}

/* DDL that takes no lock, as on a schema, can change what a name means in mid-batch.  A new plan will tell. */
static bool
met_outdated_plan(const Execution *execution, int sqlstate)
{
	return execution != NULL && execution->plan != NULL && execution->stale &&
		   (ERRCODE_TO_CATEGORY(sqlstate) == ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION || sqlstate == ERRCODE_UNDEFINED_SCHEMA);
}

/* The server has no code for a quota or a limit on a file's size.  Its errno is stale unless the message shows it. */
bool
is_file_limit(const ErrorData *error)
{
	return error->sqlerrcode == ERRCODE_INTERNAL_ERROR && (error->saved_errno == EDQUOT || error->saved_errno == EFBIG) &&
		   error->message_id != NULL && strstr(error->message_id, "%m") != NULL;
}

/* Cleans up after the error that was just caught, and returns a copy of it.  Exits if it only enforces an eviction. */
static ErrorData *
absorb_error(const Worker *worker)
{
	ErrorData *error;

	HOLD_INTERRUPTS();
	MemoryContextSwitchTo(TopMemoryContext);
	error = CopyErrorData();
	if (worker->slot->turn.evicted && error->sqlerrcode == ERRCODE_QUERY_CANCELED)
	{
		AbortOutOfAnyTransaction();
		if (worker->recovered)
			handover_save(worker);
		worker_yield();
	}
	if (two_phase_lost_node(error))
		error->sqlerrcode = ERRCODE_CONNECTION_FAILURE;
	if (is_file_limit(error))
	{
		error->sqlerrcode = ERRCODE_DISK_FULL;
		errcode(ERRCODE_DISK_FULL); /* for the log and the slot too */
	}
	if (is_data_error(error) && error->hint == NULL)
		error->hint = bad_rows_hint(worker);
	EmitErrorReport();
	AbortOutOfAnyTransaction();
	FlushErrorState();
	RESUME_INTERRUPTS();
	return error;
}

static void
log_event(const char *event)
{
	ereport(LOG, errmsg("%s %s", description, event), errhidecontext(true), errhidestmt(true));
}

static void
announce_end(Slot *slot, const ErrorData *error, bool will_retry)
{
	slots_lock(LW_EXCLUSIVE);
	announce_terminated(slot, error != NULL ? error->sqlerrcode : 0, error != NULL ? error->message : NULL, will_retry && !slot->halted);
	slots_unlock();
}

/* This process may be evicted before it has recovered, and the next must not take over from an earlier run. */
static void
note_run_begun(Slot *slot)
{
	slots_lock(LW_EXCLUSIVE);
	slot->run_begun = true;
	slot->rest = (Rest){0};
	slot->handover_size = 0;
	slots_unlock();
}

/* Until then Citus's tables pass for plain, empty ones.  It can only be so from the server's start on. */
static void
await_citus_upgrade(Worker *worker)
{
	while (citus_is_loaded())
	{
		MemoryContext context = CurrentMemoryContext;

		begin_own_transaction(NULL);

		bool awaits = citus_awaits_upgrade();

		end_own_transaction(context);
		if (!awaits)
			break;
		worker->slot->status = STATUS_AWAITING_CITUS;
		worker_sleep_until(GetCurrentTimestamp() + UPGRADE_POLL_INTERVAL);
		worker_check_signals();
	}
	worker->slot->status = STATUS_INITIALIZING;
}

static void
run_query(Worker *worker)
{
	Slot *slot = worker->slot;
	Definition *definition;
	Oid owner = InvalidOid;

	/* Whoever starts, stops or drops the query ends its run first, so a run that goes on has no commit to wait for. */
	worker->resumed = slot->run_begun;
	if (!worker->resumed)
		await_commit(worker);
	slot->status = STATUS_INITIALIZING;
	definition = begin_run(worker, &owner);
	if (definition == NULL)
	{
		announce_end(slot, worker->run.state == RUN_FAILED ? worker->run.error : NULL, false);
		worker_retire();
	}
	if (!worker->resumed)
	{
		announce_started(slot, definition, owner, &worker->run.run_id);
		note_run_begun(slot);
		log_event("started");
	}

	await_citus_upgrade(worker);
	prepare(worker, definition);
	worker_loop(worker);
}

void
streaming_worker_main(Datum arg)
{
	Slot *slot = worker_attach(arg);
	Worker *worker = MemoryContextAllocZero(TopMemoryContext, sizeof(Worker));
	static ErrorContextCallback context = {.callback = add_error_context};
	ErrorData *volatile error = NULL;

	worker->slot = slot;
	worker->query = slot->query;
	worker->goal.ticket = slot->ticket_served;
	worker->batch_context = AllocSetContextCreate(TopMemoryContext, "streaming batch", ALLOCSET_DEFAULT_SIZES);
	worker->checkpoint_context = AllocSetContextCreate(TopMemoryContext, "streaming checkpoint", ALLOCSET_SMALL_SIZES);
	worker->goal.context = AllocSetContextCreate(TopMemoryContext, "streaming goal", ALLOCSET_SMALL_SIZES);
	name = slot->name;
	description = MemoryContextStrdup(TopMemoryContext, psprintf("streaming query \"%s\"", name));
	context.arg = worker;
	error_context_stack = &context;

	PG_TRY();
	{
		run_query(worker);
	}
	PG_CATCH();
	{
		error = absorb_error(worker);
		damage_name_query(error, name);
	}
	PG_END_TRY();
	if (error != NULL)
		bad_rows_identify(worker, error);

	if (error != NULL && (retry_may_cure(error->sqlerrcode) || met_outdated_plan(worker->execution, error->sqlerrcode)))
	{
		announce_end(slot, error, record_run(worker, RUN_WANTED, error));
		log_event("will be retried");
		proc_exit(0);
	}

	bool recorded = record_run(worker, error != NULL ? RUN_FAILED : RUN_STOPPED, error);

	announce_end(slot, error, false);
	if (!recorded)
		proc_exit(0);
	log_event(error != NULL ? "failed" : "finished");
	worker_retire();
}
