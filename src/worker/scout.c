/*
 * A scout is a short visit to a database, for what no query's own worker can do.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"

#include "catalog/definition.h"
#include "catalog/run.h"
#include "runtime/query_lock.h"
#include "runtime/settings.h"
#include "worker/process.h"

/* It must not keep a process from the queries for long. */
#define SCOUT_LOCK_TIMEOUT "5s"

static void
claim_slot(int32 query, const char *name, bool locked)
{
	bool is_new;
	Slot *slot;

	slots_lock(LW_EXCLUSIVE);
	is_new = slot_find(MyDatabaseId, query) == NULL;
	slot = slot_claim(MyDatabaseId, query, name);
	if (slot != NULL && is_new)
		slot->halted = locked;
	slots_unlock();
	if (slot == NULL)
		ereport(WARNING,
				errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("could not resume streaming query \"%s\"", name),
				errhint("Raise streaming.max_running_queries, which is %d.", setting_max_running_queries));
}

/*
 * Claims a slot for each query that should run here, or that a prepared
 * transaction may be starting.  The locks are read first, so that a commit in
 * between is not missed.
 */
static void
resume_queries(void)
{
	List *locked;
	ListCell *cell;

	StartTransactionCommand();
	locked = query_locks_prepared();
	PushActiveSnapshot(GetTransactionSnapshot());
	foreach(cell, definitions_exist() ? definition_list() : NIL)
	{
		Definition *definition = lfirst(cell);
		bool is_locked = list_member_int(locked, definition->query);

		if (is_locked || run_read(definition->query).state == RUN_WANTED)
			claim_slot(definition->query, definition->name, is_locked);
		locked = list_delete_int(locked, definition->query);
	}
	foreach(cell, locked)
		claim_slot(lfirst_int(cell), "a new query", true);
	PopActiveSnapshot();
	CommitTransactionCommand();
	slots_announce_change();
}

void
streaming_scout_main(Datum arg)
{
	Slot *slot = worker_attach(arg);

	slots_lock(LW_EXCLUSIVE);
	slot->listening = true;
	slots_unlock();

	SetConfigOption("lock_timeout", SCOUT_LOCK_TIMEOUT, PGC_SUSET, PGC_S_SESSION);
	resume_queries();
	worker_retire();
}
