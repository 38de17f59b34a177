/*
 * A scout is a short visit to a database, for what no query's own worker can do.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/proc.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"

#include "catalog/capture.h"
#include "catalog/definition.h"
#include "catalog/run.h"
#include "catalog/version.h"
#include "runtime/attempt.h"
#include "runtime/damage.h"
#include "runtime/query_lock.h"
#include "runtime/settings.h"
#include "runtime/wake.h"
#include "source/table_source.h"
#include "state/directory.h"
#include "worker/backlog_limit.h"
#include "worker/errand.h"
#include "worker/options.h"
#include "worker/process.h"
#include "worker/worker.h"

/* It must not keep a process from the queries for long. */
#define SCOUT_LOCK_TIMEOUT "5s"

typedef struct Candidate
{
	int32 query;
	bool locked; /* by a prepared transaction, which may be starting it */
	bool wanted;
	const char *name;
} Candidate;

static void
read_candidate(void *arg)
{
	Candidate *candidate = arg;
	Definition *definition;

	if (!definitions_exist())
		return;
	candidate->wanted = candidate->locked || run_read(candidate->query).state == RUN_WANTED;
	definition = candidate->wanted ? definition_read(candidate->query) : NULL;
	if (definition != NULL)
		candidate->name = definition->name;
}

static void
resume_query(int32 query, bool locked)
{
	Candidate candidate = {.query = query, .locked = locked, .wanted = true, .name = psprintf("number %d", query)};
	bool is_new;
	Slot *slot;

	/* Damage is for the query's own worker to report. */
	(void) damage_try(read_candidate, &candidate);
	if (!candidate.wanted)
		return;

	slots_lock(LW_EXCLUSIVE);
	is_new = slot_find(MyDatabaseId, query) == NULL;
	slot = slot_claim(MyDatabaseId, query, candidate.name);
	if (slot != NULL && is_new)
		slot->halted = locked;
	slots_unlock();
	if (slot == NULL)
		ereport(WARNING,
				errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("could not resume streaming query \"%s\"", candidate.name),
				errhint("Raise streaming.max_running_queries, which is %d.", setting_max_running_queries));
}

/* Claims a slot for each query that may have to run here. */
static void
resume_queries(void)
{
	StartTransactionCommand();
	PushActiveSnapshot(GetTransactionSnapshot());

	/* The locks come first, so that a commit in between is not missed. */
	List *locked = query_locks_prepared();
	List *started = definitions_exist() ? run_list_started() : NIL;
	ListCell *cell;

	foreach(cell, list_concat_unique_int(started, locked))
	{
		if (!IS_LISTENER_QUERY(lfirst_int(cell)))
			resume_query(lfirst_int(cell), list_member_int(locked, lfirst_int(cell)));
	}
	PopActiveSnapshot();
	CommitTransactionCommand();
	slots_announce_change();
}

/* NULL if there is no such query. */
static const KnownProvider *
provider_of(int32 query)
{
	Definition *definition = definitions_exist() ? definition_read(query) : NULL;

	return definition != NULL ? options_provider(definition->options) : NULL;
}

static void
sweep_query(void *arg)
{
	int32 query = *(int32 *) arg;

	if (state_files_have_strays(query, provider_of(query)) && query_lock_try(query))
		state_files_remove_strays(query, provider_of(query));
}

/* A crash can come between a commit and its removal of files, and a standby does not remove any. */
static void
sweep_state_files(void)
{
	ListCell *cell;

	StartTransactionCommand();
	PushActiveSnapshot(GetTransactionSnapshot());
	foreach(cell, state_files_queries())
		(void) attempt_step(sweep_query, &lfirst_int(cell), LockTimeout, ATTEMPT_UNDO);
	PopActiveSnapshot();
	CommitTransactionCommand();
}

static void
trim_leftovers(void *capture)
{
	if (!table_sources_trim_leftovers(*(int32 *) capture))
		slots_request_scout();
}

/* A worker leaves a large deletion to a scout when a caller waits for it. */
static void
trim_change_logs(void)
{
	ListCell *cell;

	foreach(cell, errand_list(captured_tables))
		errand_run(trim_leftovers, &((CapturedTable *) lfirst(cell))->capture, "trim the change log of a source");
}

/* ALTER EXTENSION UPDATE asks for another scout. */
static bool
schema_is_usable(void)
{
	MemoryContext context = CurrentMemoryContext;

	begin_own_transaction(NULL);

	bool usable = version_check(WARNING);

	end_own_transaction(context);
	return usable;
}

void
streaming_scout_main(Datum arg)
{
	Slot *slot = worker_attach(arg);

	slots_lock(LW_EXCLUSIVE);
	slot->listening = true;
	slots_unlock();

	SetConfigOption("lock_timeout", SCOUT_LOCK_TIMEOUT, PGC_SUSET, PGC_S_SESSION);
	if (!schema_is_usable())
		worker_retire();
	resume_queries();
	backlog_enforce_limits();
	trim_change_logs();
	sweep_state_files();
	worker_retire();
}
