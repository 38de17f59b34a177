/*
 * Removing a query's sources.
 *
 * Whoever removes a source first takes its table's removal lock, to the end of
 * the transaction, so that exactly one query is a table's last.  Registration
 * must not wait for that lock: it holds one on the table, which the last needs.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"

#include "capture/capture.h"
#include "capture/resync.h"
#include "catalog/backlog_limit.h"
#include "catalog/citus.h"
#include "catalog/give_up.h"
#include "catalog/shards.h"
#include "catalog/view.h"
#include "source/table_lock.h"
#include "runtime/wake.h"
#include "source/table_source.h"
#include "source/table_state.h"

static void
lock_removal(List *relids)
{
	ListCell *cell;

	list_sort(relids, list_oid_cmp);
	foreach(cell, relids)
		LockDatabaseObject(RelationRelationId, lfirst_oid(cell), 0, ExclusiveLock);
}

static void
remove_sources(int32 query)
{
	ListCell *cell;

	table_sources_discard_history(query);
	foreach(cell, source_entries_of_query(query))
		relation_drop_if_exists(((SourceEntry *) lfirst(cell))->view);
	source_entries_delete(query);
	resync_forget(query);
	sharded_sources_delete(query);
	CommandCounterIncrement();
}

/* The table keeps its capture, with fewer columns and without the chunks that only this query held. */
static void
narrow_capture(const CapturedTable *table)
{
	IdSet trimmed = {0};

	if (get_rel_relkind(table->relid) == '\0' || get_rel_relkind(table->change_log) == '\0')
		return;
	CacheInvalidateRelcacheByRelid(table->relid);
	trim_change_log(table, &trimmed);

	/* For what the other queries release before this commits, if they then end. */
	slots_request_scout_at_commit();
}

/* The query's captured tables that are not among these sources, with their removal locks. */
static List *
tables_to_leave(int32 query, const SourceSpec *kept, int nkept)
{
	List *captures = NIL;
	List *relids = NIL;
	List *tables = NIL;
	ListCell *cell;

	foreach(cell, source_entries_of_query(query))
	{
		CapturedTable *table = captured_table_by_number(((SourceEntry *) lfirst(cell))->capture);
		bool stays = table == NULL || list_member_int(captures, table->capture);

		for (int i = 0; i < nkept && !stays; i++)
			stays = kept[i].relid == table->relid && kept[i].retracts == table->retracts;
		if (stays)
			continue;
		captures = lappend_int(captures, table->capture);
		relids = lappend_oid(relids, table->relid);
		tables = lappend(tables, table);
	}
	lock_removal(relids);
	return tables;
}

/* Citus runs DDL on a table and on its shards through several connections, so one that locked both would wait for itself. */
static bool
keeps_triggers(const CapturedTable *table, bool cascades)
{
	return cascades && citus_manages(table->relid);
}

/* Last, and together: whatever is waited for after a table's lock stalls its writers. */
static void
leave_tables(List *tables, bool cascades)
{
	List *abandoned = NIL;
	ListCell *cell;

	foreach(cell, tables)
	{
		CapturedTable *table = lfirst(cell);

		if (source_entries_of_capture(table->capture) != NIL)
			continue;
		if (!keeps_triggers(table, cascades))
			abandoned = lappend_oid(abandoned, table->relid);
		abandoned = lappend_oid(abandoned, table->change_log);
	}
	if (abandoned != NIL)
		lock_tables_in_tries(abandoned, AccessExclusiveLock);

	foreach(cell, tables)
	{
		CapturedTable *table = lfirst(cell);

		/* A query may have come while we waited. */
		if (list_member_oid(abandoned, table->change_log) && source_entries_of_capture(table->capture) == NIL)
			capture_remove(table, !keeps_triggers(table, cascades));
		else
			narrow_capture(table);
	}
	CommandCounterIncrement();
}

void
table_sources_register_anew(int32 query, const SourceSpec *specs, Bitmapset **columns, int count, bool whole_rows, ShardScope scope)
{
	List *tables = tables_to_leave(query, specs, count);

	/* Chunks that this leaves go with the next trimming. */
	(void) table_sources_discard_log(query);
	remove_sources(query);
	table_sources_register(query, specs, columns, count, whole_rows, scope);

	/* Only now: the DDL that we waited for may have left a gap. */
	give_up_delete(query);
	CommandCounterIncrement();
	leave_tables(tables, false);
}

void
table_sources_unregister(int32 query, bool cascades)
{
	List *tables = tables_to_leave(query, NULL, 0);

	remove_sources(query);
	give_up_delete(query);
	backlog_limit_write(query, NO_BACKLOG_LIMIT);
	CommandCounterIncrement();
	leave_tables(tables, cascades);
}
