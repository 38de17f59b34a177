/*
 * An index scan for each range of ids, so that the dead rows between the ranges
 * cost nothing.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/itup.h"
#include "access/relscan.h"
#include "access/table.h"
#include "access/visibilitymap.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/timestamp.h"

#include "capture/change_log.h"
#include "runtime/damage.h"
#include "runtime/wal.h"
#include "source/chunk_scan.h"
#include "vector/chunk.h"

ChunkScan
chunk_scan_log(Oid change_log, IdSet ids, Snapshot snapshot, LOCKMODE lockmode)
{
	Relation relation = try_table_open(change_log, lockmode);

	if (relation == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_TABLE),
				 errmsg("the change log of a source no longer exists"),
				 errhint("Start the query over with streaming.alter_query(name, reset => true).")));
	return (ChunkScan){.relation = relation, .ids = ids, .snapshot = snapshot};
}

ChunkScan
chunk_scan_history(const SourceEntry *entry, IdSet ids, Snapshot snapshot, LOCKMODE lockmode)
{
	return (ChunkScan){.relation = catalog_open(HISTORY_CHUNKS, lockmode), .history_of = entry, .ids = ids, .snapshot = snapshot};
}

static void
begin_range(ChunkScan *scan, IdRange range)
{
	CatalogKeys keys;

	keys.count = 0;
	if (scan->history_of != NULL)
	{
		catalog_key(&keys, scan->relation, HISTORY_QUERY + 1, BTEqualStrategyNumber, Int32GetDatum(scan->history_of->query));
		catalog_key(&keys, scan->relation, HISTORY_SOURCE + 1, BTEqualStrategyNumber, Int32GetDatum(scan->history_of->source));
	}
	catalog_key(&keys, scan->relation, LOG_ID + 1, BTGreaterEqualStrategyNumber, Int64GetDatum(range.first));
	if (range.end != ID_END)
		catalog_key(&keys, scan->relation, LOG_ID + 1, BTLessStrategyNumber, Int64GetDatum(range.end));
	scan->range = catalog_scan_begin(scan->relation, &keys, scan->snapshot);
	scan->in_range = true;
}

static void
end_range(ChunkScan *scan)
{
	if (scan->in_range)
		catalog_scan_end(&scan->range);
	scan->in_range = false;
}

static bool
begin_next_range(ChunkScan *scan)
{
	end_range(scan);
	if (scan->next_range == scan->ids.count)
		return false;
	begin_range(scan, scan->ids.ranges[scan->next_range++]);
	return true;
}

static bool
next_tuple(ChunkScan *scan)
{
	while (!scan->in_range || (scan->tuple = catalog_scan_next(&scan->range, ForwardScanDirection)) == NULL)
	{
		if (!begin_next_range(scan))
			return false;
	}
	return true;
}

static void
report_empty_chunk(const ChunkScan *scan)
{
	ereport(ERROR,
			(errcode(ERRCODE_DATA_CORRUPTED),
			 errmsg("chunk " INT64_FORMAT " of \"%s\" has no rows", scan->id, RelationGetRelationName(scan->relation)),
			 errhint_damage()));
}

bool
chunk_scan_next(ChunkScan *scan)
{
	Datum values[HISTORY_COLUMNS];
	bool nulls[HISTORY_COLUMNS];

	if (!next_tuple(scan))
		return false;
	heap_deform_tuple(scan->tuple, RelationGetDescr(scan->relation), values, nulls);
	scan->id = DatumGetInt64(values[LOG_ID]);
	scan->row_count = DatumGetInt32(values[LOG_ROW_COUNT]);
	scan->written_at = DatumGetTimestampTz(values[LOG_WRITTEN_AT]);
	scan->data = (struct varlena *) DatumGetPointer(values[LOG_DATA]);
	if (scan->row_count <= 0 || nulls[LOG_DATA])
		report_empty_chunk(scan);
	return true;
}

/* A superuser may have replaced the primary key. */
static bool
index_has_sizes(Relation index)
{
	const int2vector *columns = &index->rd_index->indkey;

	return columns->dim1 == 2 && columns->values[0] == LOG_ID + 1 && columns->values[1] == LOG_ROW_COUNT + 1;
}

/* As in an index-only scan, the index page stays pinned, which keeps a vacuum from freeing the entry's row. */
static bool
next_visible_entry(ChunkScan *scan)
{
	SysScanDesc range = scan->range.scan;
	ItemPointer place;

	while ((place = index_getnext_tid(range->iscan, ForwardScanDirection)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		if (VM_ALL_VISIBLE(scan->relation, ItemPointerGetBlockNumber(place), &scan->visibility_page) || index_fetch_heap(range->iscan, range->slot))
			return true;
	}
	return false;
}

/* A chunk fills a page, so this spares one for each chunk that a vacuum has seen. */
bool
chunk_scan_next_size(ChunkScan *scan)
{
	bool is_null;

	if (scan->in_range && !index_has_sizes(scan->range.index))
		return chunk_scan_next(scan);
	while (!scan->in_range || !next_visible_entry(scan))
	{
		if (!begin_next_range(scan))
			return false;
		if (!index_has_sizes(scan->range.index))
			return chunk_scan_next(scan);
		scan->range.scan->iscan->xs_want_itup = true;
		index_rescan(scan->range.scan->iscan, NULL, scan->range.scan->iscan->numberOfKeys, NULL, 0);
	}

	IndexScanDesc entries = scan->range.scan->iscan;

	scan->id = DatumGetInt64(index_getattr(entries->xs_itup, 1, entries->xs_itupdesc, &is_null));
	scan->row_count = DatumGetInt32(index_getattr(entries->xs_itup, 2, entries->xs_itupdesc, &is_null));
	if (scan->row_count <= 0)
		report_empty_chunk(scan);
	return true;
}

struct varlena *
chunk_scan_data(const ChunkScan *scan)
{
	struct varlena *data = scan->data;

	if (VARATT_IS_EXTERNAL(data) || VARATT_IS_COMPRESSED(data))
		data = detoast_attr(data);
	chunk_check_identity(VARDATA_ANY(data), VARSIZE_ANY_EXHDR(data), scan->id, scan->row_count);
	return data;
}

void
chunk_scan_delete_rest(ChunkScan *scan)
{
	while (next_tuple(scan))
	{
		catalog_delete(scan->relation, scan->tuple);
		wal_write_behind();
	}
}

void
chunk_scan_end(ChunkScan *scan)
{
	end_range(scan);
	if (BufferIsValid(scan->visibility_page))
		ReleaseBuffer(scan->visibility_page);
	table_close(scan->relation, NoLock);
}
