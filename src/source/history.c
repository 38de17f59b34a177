/*
 * Copying a table's rows into history chunks.
 *
 * A row and its captured copy commit together.  So the snapshot that shows the
 * history also shows exactly those chunks of the change log that the history
 * stands for, and they are marked as consumed.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "optimizer/plancat.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "capture/change_log.h"
#include "capture/partitions.h"
#include "catalog/citus.h"
#include "runtime/status.h"
#include "runtime/wal.h"
#include "source/history_parallel.h"
#include "source/shards.h"
#include "source/table_source.h"
#include "source/table_state.h"

/* Up to this size a table is copied while its writers wait. */
#define SMALL_TABLE_PAGES 1000

typedef struct HistoryCopy
{
	Relation history;
	BulkInsertState bulk;
	MemoryContext chunk_context;
	Datum row[HISTORY_COLUMNS];
	int64 rows;
	double pages; /* of all the leaves */
} HistoryCopy;

/* The rows of the other sources that the worker copies at the same time. */
static int64 rows_before;
static int64 estimated_rows_after;

List *
history_lock_leaves(Oid relid, bool retracts)
{
	List *leaves = NIL;
	ListCell *cell;

	LockRelationOid(relid, AccessShareLock);

	if (citus_manages(relid))
	{
		foreach(cell, citus_tables_here(relid))
			leaves = list_concat(leaves, history_lock_leaves(lfirst_oid(cell), retracts));
		return leaves;
	}

	/* The rows of a partition that is being detached will be logged as removed. */
	if (retracts)
		return partition_leaves(relid, AccessShareLock);
	foreach(cell, find_all_inheritors(relid, AccessShareLock, NULL))
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_RELATION)
			leaves = lappend_oid(leaves, lfirst_oid(cell));
	return leaves;
}

bool
history_is_small(List *leaves)
{
	int64 pages = 0;
	ListCell *cell;

	foreach(cell, leaves)
	{
		Relation leaf = table_open(lfirst_oid(cell), NoLock);

		pages += RelationGetNumberOfBlocks(leaf);
		if (OidIsValid(leaf->rd_rel->reltoastrelid))
		{
			Relation toast = table_open(leaf->rd_rel->reltoastrelid, AccessShareLock);

			pages += RelationGetNumberOfBlocks(toast);
			table_close(toast, AccessShareLock);
		}
		table_close(leaf, NoLock);
	}
	return pages <= SMALL_TABLE_PAGES;
}

/* What the last VACUUM or ANALYZE found, which needs no lock. */
static double
recorded_rows(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	double rows;

	if (tuple == NULL)
		return 0;
	rows = ((Form_pg_class) GETSTRUCT(tuple))->reltuples;
	ReleaseSysCache(tuple);
	return Max(rows, 0);
}

static double
estimate_leaf_rows(Oid relid)
{
	Relation leaf = ConditionalLockRelationOid(relid, AccessShareLock) ? try_table_open(relid, NoLock) : NULL;
	BlockNumber pages;
	double rows = 0;
	double all_visible;

	if (leaf == NULL)
		return recorded_rows(relid);
	if (RelationIsPermanent(leaf) || !RecoveryInProgress())
		estimate_rel_size(leaf, NULL, &pages, &rows, &all_visible);
	table_close(leaf, AccessShareLock);
	return rows;
}

int64
history_estimate_rows(Oid relid)
{
	double rows = 0;
	ListCell *cell;

	if (citus_manages(relid))
	{
		foreach(cell, citus_tables_here(relid))
			rows += (double) history_estimate_rows(lfirst_oid(cell));
		return (int64) rows;
	}
	foreach(cell, find_all_inheritors(relid, NoLock, NULL))
	{
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_RELATION)
			rows += estimate_leaf_rows(lfirst_oid(cell));
	}
	return (int64) rows;
}

/* The pages so far tell more about the rest than statistics do, which a newly loaded table lacks. */
static void
report_copy(const HistoryCopy *copy, double pages_done)
{
	double scale = pages_done > 0 ? Max(copy->pages / pages_done, 1) : 1;

	status_history_copied(rows_before + copy->rows, rows_before + (int64) ((double) copy->rows * scale) + estimated_rows_after);
}

static void
write_chunk(void *arg, const HistoryChunk *chunk)
{
	HistoryCopy *copy = arg;
	MemoryContext outer;

	if (chunk->rows == 0)
		return;
	outer = MemoryContextSwitchTo(copy->chunk_context);
	copy->rows += chunk->rows;
	chunk_set_id(chunk->data, copy->rows);
	copy->row[LOG_ID] = Int64GetDatum(copy->rows);
	copy->row[LOG_ROW_COUNT] = Int32GetDatum(chunk->rows);
	copy->row[LOG_DATA] = PointerGetDatum(chunk->data);
	change_log_insert(copy->history, copy->row, copy->bulk);
	wal_write_behind();
	report_copy(copy, chunk->pages_done);
	MemoryContextSwitchTo(outer);
	MemoryContextReset(copy->chunk_context);
}

static void
copy_alone(HistoryCopy *copy, HistoryWork *work)
{
	HistoryScan *scan = history_scan_begin(work);
	HistoryChunk chunk;

	while (history_scan_next(scan, &chunk))
	{
		write_chunk(copy, &chunk);
		pfree(chunk.data);
	}
	history_scan_end(scan);
}

static int64
copy_rows(const TableSource *source, List *leaves, bool parallel)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "streaming history", ALLOCSET_DEFAULT_SIZES);
	MemoryContext outer = MemoryContextSwitchTo(context);
	HistoryWork *work = history_work_create(source->table.relid, source->columns, source->entry.ncolumns, leaves);
	HistoryCopy copy = {.pages = (double) history_work_pages(work)};

	copy.history = catalog_open(HISTORY_CHUNKS, RowExclusiveLock);
	copy.bulk = GetBulkInsertState();
	copy.chunk_context = AllocSetContextCreate(context, "streaming history chunk", ALLOCSET_DEFAULT_SIZES);
	copy.row[LOG_WRITTEN_AT] = TimestampTzGetDatum(GetCurrentTimestamp());
	copy.row[HISTORY_QUERY] = Int32GetDatum(source->entry.query);
	copy.row[HISTORY_SOURCE] = Int32GetDatum(source->entry.source);

	if (!parallel || !history_read_in_parallel(work, write_chunk, &copy))
		copy_alone(&copy, work);

	FreeBulkInsertState(copy.bulk);
	table_close(copy.history, NoLock);
	MemoryContextSwitchTo(outer);
	MemoryContextDelete(context);
	return copy.rows;
}

void
history_copy(TableSource *source, List *leaves, bool parallel)
{
	SourcePositions positions = table_source_positions(source);
	Position initial = position_parse(positions.initial);
	ChunkScan scan = chunk_scan_log(source->table.change_log, id_set_complement(initial.chunks), GetActiveSnapshot(), AccessShareLock);
	IdSet shown = {0};

	source_shards_check(&source->source);
	while (chunk_scan_next(&scan))
		id_set_append(&shown, scan.id, scan.id + 1);
	chunk_scan_end(&scan);
	initial.chunks = id_set_union(initial.chunks, shown);

	positions.history_rows = copy_rows(source, leaves, parallel);
	positions.initial = position_format(&initial);
	source_positions_write(&source->entry, &positions);
	CommandCounterIncrement();
}

int64
table_source_history_size(Source *self)
{
	return table_source_history_rows((TableSource *) self);
}

SourceOffset
table_source_history_offset(SourceOffset start, int64 rows)
{
	Position position = position_parse(start.position);

	position.history_rows += rows;
	return (SourceOffset){position_format(&position), start.rows + rows};
}

static void
copy_sources(List *sources, List *leaves)
{
	int64 *estimates = palloc(sizeof(int64) * list_length(sources));
	ListCell *cell;

	rows_before = estimated_rows_after = 0;
	foreach(cell, sources)
	{
		estimates[foreach_current_index(cell)] = history_estimate_rows(((Source *) lfirst(cell))->spec.relid);
		estimated_rows_after += estimates[foreach_current_index(cell)];
	}
	status_set_history(HISTORY_COPYING, 0, estimated_rows_after);

	foreach(cell, sources)
	{
		estimated_rows_after -= estimates[foreach_current_index(cell)];
		history_copy(lfirst(cell), list_nth(leaves, foreach_current_index(cell)), true);
		rows_before += table_source_history_rows(lfirst(cell));
	}
	status_history_copied(rows_before, rows_before);
}

/* For each source, the list of its leaves. */
static List *
lock_all_leaves(List *sources)
{
	List *leaves = NIL;
	ListCell *cell;

	foreach(cell, sources)
		leaves = lappend(leaves, history_lock_leaves(((Source *) lfirst(cell))->spec.relid, ((Source *) lfirst(cell))->spec.retracts));
	return leaves;
}

bool
table_sources_copy_history(List *sources)
{
	List *pending = NIL;
	List *leaves;
	ListCell *cell;

	foreach(cell, sources)
		if (table_source_positions(lfirst(cell)).history_rows == HISTORY_PENDING)
			pending = lappend(pending, lfirst(cell));
	if (pending == NIL)
		return false;

	/* The snapshot comes after the locks, and must show no partition that was attached in between. */
	for (;;)
	{
		leaves = lock_all_leaves(pending);
		PushCopiedSnapshot(GetLatestSnapshot());
		AcceptInvalidationMessages();
		if (equal(leaves, lock_all_leaves(pending)))
			break;
		PopActiveSnapshot();
	}

	copy_sources(pending, leaves);
	PopActiveSnapshot();
	return true;
}
