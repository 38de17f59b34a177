/*
 * An index scan for each range of ids, so that the dead rows between the ranges
 * cost nothing.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/table.h"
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
next_tuple(ChunkScan *scan)
{
	while (!scan->in_range || (scan->tuple = catalog_scan_next(&scan->range, ForwardScanDirection)) == NULL)
	{
		end_range(scan);
		if (scan->next_range == scan->ids.count)
			return false;
		begin_range(scan, scan->ids.ranges[scan->next_range++]);
	}
	return true;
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
		ereport(ERROR,
				(errcode(ERRCODE_DATA_CORRUPTED),
				 errmsg("chunk " INT64_FORMAT " of \"%s\" has no rows", scan->id, RelationGetRelationName(scan->relation)),
				 errhint_damage()));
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
	table_close(scan->relation, NoLock);
}
