/*
 * A scout is a short visit to a database, for what no query's own worker can do.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "catalog/definition.h"
#include "catalog/run.h"
#include "runtime/settings.h"
#include "worker/process.h"

/* Claims a slot for each query that should run here. */
static void
resume_queries(void)
{
	ListCell *cell;

	StartTransactionCommand();
	PushActiveSnapshot(GetTransactionSnapshot());
	foreach(cell, definitions_exist() ? definition_list() : NIL)
	{
		Definition *definition = lfirst(cell);
		Slot *slot;

		if (run_read(definition->query).state != RUN_WANTED)
			continue;
		slots_lock(LW_EXCLUSIVE);
		slot = slot_claim(MyDatabaseId, definition->query, definition->name);
		slots_unlock();
		if (slot == NULL)
			ereport(WARNING,
					errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
					errmsg("could not resume streaming query \"%s\"", definition->name),
					errhint("Raise streaming.max_running_queries, which is %d.", setting_max_running_queries));
	}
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

	resume_queries();
	worker_retire();
}
