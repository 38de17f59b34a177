/*
 * Deleting the chunks that every query of a table has released.
 *
 * Positions and chunks are read under one snapshot.  A query that it does not
 * show starts after every chunk that it shows, so it needs none of them.  Nor
 * does one that it shows as having given up, whose reset starts after them too.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"

#include "capture/gap.h"
#include "catalog/give_up.h"
#include "runtime/compat.h"
#include "source/table_source.h"
#include "source/table_state.h"

#define NO_QUERY 0

/* Two deleters of a row would wait for each other, so one at a time trims, to its commit. */
static bool
try_lock_trimming(const CapturedTable *table)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RelationRelationId, table->change_log, 0);
	return LockAcquire(&tag, ExclusiveLock, false, true) != LOCKACQUIRE_NOT_AVAIL;
}

void
trim_keep_out(const CapturedTable *table)
{
	LockDatabaseObject(RelationRelationId, table->change_log, 0, ExclusiveLock);
}

static IdSet
released_by_all(const CapturedTable *table, int32 leaving, Snapshot snapshot)
{
	IdSet released = {0};
	bool first = true;
	ListCell *cell;

	foreach(cell, source_entries_of_capture(table->capture))
	{
		SourceEntry *entry = lfirst(cell);
		SourcePositions positions;
		IdSet chunks = {0}; /* one query's damage must not fail the others */

		if (entry->query != leaving && !source_positions_read(entry, snapshot, &positions))
			continue;
		if (entry->query == leaving || give_up_read(entry->query, snapshot) != NULL)
			chunks = id_set_range(0, ID_END);
		else if (position_is_intact(positions.released))
			chunks = position_parse(positions.released).chunks;
		released = first ? chunks : id_set_intersect(released, chunks);
		first = false;
	}
	return released;
}

/* Adds what it deletes to "trimmed", which it skips: dead rows there may be many. */
static bool
delete_released(const CapturedTable *table, int32 leaving, IdSet *trimmed)
{
	Snapshot snapshot;
	IdSet released;
	ChunkScan scan;

	if (!try_lock_trimming(table))
		return false;
	snapshot = RegisterSnapshot(GetLatestSnapshot());
	released = released_by_all(table, leaving, snapshot);
	scan = chunk_scan_log(table->change_log, id_set_subtract(released, *trimmed), snapshot, RowExclusiveLock);
	chunk_scan_delete_rest(&scan);
	chunk_scan_end(&scan);
	UnregisterSnapshot(snapshot);
	CommandCounterIncrement();
	*trimmed = id_set_union(*trimmed, released);
	return true;
}

bool
trim_change_log(const CapturedTable *table, IdSet *trimmed)
{
	return delete_released(table, NO_QUERY, trimmed);
}

bool
trim_change_log_without(const CapturedTable *table, int32 query)
{
	IdSet trimmed = {0};

	return delete_released(table, query, &trimmed);
}

static bool
has_released_chunks(const CapturedTable *table)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	ChunkScan scan = chunk_scan_log(table->change_log, released_by_all(table, NO_QUERY, snapshot), snapshot, AccessShareLock);
	bool found = chunk_scan_next_size(&scan);

	chunk_scan_end(&scan);
	UnregisterSnapshot(snapshot);
	return found;
}

/* Nobody holds it for a scout: its last query may be dropped meanwhile, and a restore adds its key last. */
static bool
lock_usable_log(const CapturedTable *table)
{
	Relation log = try_relation_open(table->change_log, AccessShareLock);

	if (log == NULL)
		return false;

	bool usable = capture_log_is_sound(table) && OidIsValid(RelationGetPrimaryKeyIndex(log, false));

	relation_close(log, NoLock);
	return usable;
}

/* It looks first, so that a log with nothing left over keeps no worker from trimming. */
bool
table_sources_trim_leftovers(int32 capture)
{
	CapturedTable *table = captured_table_by_number(capture);
	IdSet trimmed = {0};

	return table == NULL || !lock_usable_log(table) || !has_released_chunks(table) || trim_change_log(table, &trimmed);
}

static void
trim_history(TableSource *source, int64 released_rows, int64 committed_rows)
{
	ChunkScan scan;

	if (committed_rows <= released_rows)
		return;
	scan = chunk_scan_history(&source->entry, id_set_range(released_rows + 1, committed_rows + 1), NULL, RowExclusiveLock);
	chunk_scan_delete_rest(&scan);
	chunk_scan_end(&scan);
}

void
table_release(Source *self, SourceOffset committed)
{
	TableSource *source = (TableSource *) self;
	SourcePositions positions = table_source_positions(source);

	if (strcmp(positions.released, committed.position) != 0)
	{
		trim_history(source, position_parse(positions.released).history_rows,
					 position_parse(committed.position).history_rows);
		positions.released = committed.position;
		source_positions_write(&source->entry, &positions);
		CommandCounterIncrement();
	}
}

bool
table_trim(Source *self)
{
	TableSource *source = (TableSource *) self;
	IdSet trimmed = source->trimmed;
	MemoryContext outer;

	if (!trim_change_log(&source->table, &trimmed))
		return false;

	outer = MemoryContextSwitchTo(source->context);
	trimmed = id_set_copy(trimmed);
	MemoryContextSwitchTo(outer);
	id_set_free(&source->trimmed);
	source->trimmed = trimmed;
	return true;
}
