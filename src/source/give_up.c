/*
 * Giving up a query's rows: after too large a backlog, or a gap in capture.
 *
 * Giving up only adds a mark, so it waits for nobody.  Writers then leave the
 * query out, trimming no longer keeps chunks for it, and its sources refuse to
 * be read.  A reset removes the mark, with the writers locked out.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"

#include "capture/budget.h"
#include "capture/gap.h"
#include "catalog/backlog_limit.h"
#include "catalog/definition.h"
#include "catalog/give_up.h"
#include "runtime/wake.h"
#include "source/table_source.h"
#include "source/table_state.h"

/* Makes the writers of a query's sources read again what they have cached. */
static void
tell_writers(int32 query)
{
	ListCell *cell;

	foreach(cell, source_entries_of_query(query))
	{
		CapturedTable *table = captured_table_by_number(((SourceEntry *) lfirst(cell))->capture);

		if (table != NULL && get_rel_relkind(table->relid) != '\0')
			CacheInvalidateRelcacheByRelid(table->relid);
	}
	CommandCounterIncrement();
}

static ErrorData
describe_reason(const char *name, GiveUpReason reason, const char *detail)
{
	ErrorData error = {.elevel = ERROR, .sqlerrcode = ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, .detail = pstrdup(detail)};
	const char *literal = quote_literal_cstr(name);

	if (reason == GIVE_UP_BACKLOG_LIMIT)
	{
		error.sqlerrcode = ERRCODE_CONFIGURATION_LIMIT_EXCEEDED;
		error.message = psprintf("backlog of streaming query \"%s\" exceeded max_backlog_bytes", name);
	}
	else if (reason == GIVE_UP_SHARDS_MOVED)
		error.message = psprintf("shards of a source of streaming query \"%s\" have changed", name);
	else if (reason == GIVE_UP_REDEFINED)
		error.message = psprintf("result of streaming query \"%s\" is out of date", name);
	else
		error.message = psprintf("streaming query \"%s\" has a gap in its capture", name);

	if (reason == GIVE_UP_SHARDS_MOVED)
		error.hint = psprintf("Start it over on all nodes, which empties its sink: call streaming.citus_reset_query() on the coordinator. "
							  "For a query of this node alone, call streaming.alter_query(%s, reset => true).",
							  literal);
	else
		error.hint = psprintf("Start it over with streaming.alter_query(%s, reset => true), which empties its sink.", literal);
	return error;
}

void
table_source_report_give_up(int32 query, GiveUpReason reason, const char *detail)
{
	const Definition *definition = definition_read(query);

	/* A query that is being created has no definition yet. */
	ErrorData error = describe_reason(definition != NULL ? definition->name : "", reason, detail);

	ThrowErrorData(&error);
}

void
table_source_give_up_because(int32 query, GiveUpReason reason, const char *detail)
{
	Definition *definition = definition_read(query);
	ErrorData error;

	if (definition == NULL || give_up_read(query, NULL) != NULL)
		return;
	error = describe_reason(definition->name, reason, detail);
	give_up_insert(query, &error);
	tell_writers(query);
	slots_request_scout_at_commit();
}

bool
table_sources_discard_log(int32 query)
{
	bool done = true;
	ListCell *cell;

	foreach(cell, source_entries_of_query(query))
	{
		CapturedTable *table = captured_table_by_number(((SourceEntry *) lfirst(cell))->capture);

		if (table != NULL && capture_log_is_sound(table))
			done &= trim_change_log_without(table, query);
	}
	return done;
}

void
table_sources_discard_history(int32 query)
{
	ListCell *cell;

	foreach(cell, source_entries_of_query(query))
	{
		ChunkScan history = chunk_scan_history(lfirst(cell), id_set_range(0, ID_END), NULL, RowExclusiveLock);

		chunk_scan_delete_rest(&history);
		chunk_scan_end(&history);
	}
}

void
table_sources_limit_backlog(int32 query, int64 bytes)
{
	if (bytes == backlog_limit_read(query))
		return;
	backlog_limit_write(query, bytes);
	tell_writers(query);
	if (bytes == NO_BACKLOG_LIMIT)
		return;

	/* A budget may be left from an earlier time with the same limit. */
	budget_revoke((BacklogLimit){query, bytes});
	slots_request_scout_at_commit();
}
