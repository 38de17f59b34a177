/*
 * Access to streaming.captured_shards and streaming.sharded_sources.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"

#include "catalog/row.h"
#include "catalog/shards.h"

#define CAPTURED_SHARDS "captured_shards"
#define SHARDED_SOURCES "sharded_sources"

enum
{
	SHARD_CAPTURE,
	SHARD_NUMBER,
	SHARD_RELATION,
	SHARD_ATTNUMS,
	SHARD_COLUMNS
};

enum
{
	SHARDED_QUERY,
	SHARDED_SOURCE,
	SHARDED_MOVABLE,
	SHARDED_SHARDS,
	SHARDED_NODES,
	SHARDED_COLUMNS
};

static NumberSet
numbers_of(Datum stored)
{
	ArrayType *array = DatumGetArrayTypePCopy(stored);
	int count = ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array));

	return (NumberSet){count, array_get_words(PointerGetDatum(array), count)};
}

/* A NULL snapshot means the latest. */
static List *
find_shards(int column, RegProcedure equal, Datum value, Snapshot snapshot)
{
	Relation relation = catalog_open(CAPTURED_SHARDS, AccessShareLock);
	List *shards = NIL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, (AttrNumber) (column + 1), BTEqualStrategyNumber, equal, value);
	scan = systable_beginscan(relation, InvalidOid, false, snapshot, 1, &key);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		CapturedShard *shard = palloc(sizeof(CapturedShard));
		Datum values[SHARD_COLUMNS];
		bool nulls[SHARD_COLUMNS];

		heap_deform_tuple(tuple, RelationGetDescr(relation), values, nulls);

		NumberSet attnums = numbers_of(values[SHARD_ATTNUMS]);

		*shard = (CapturedShard){DatumGetInt32(values[SHARD_CAPTURE]), DatumGetInt64(values[SHARD_NUMBER]),
								 DatumGetObjectId(values[SHARD_RELATION]), attnums.count, attnums.numbers};
		shards = lappend(shards, shard);
	}
	systable_endscan(scan);
	table_close(relation, AccessShareLock);
	return shards;
}

List *
captured_shards_of_capture(int32 capture)
{
	return find_shards(SHARD_CAPTURE, F_INT4EQ, Int32GetDatum(capture), NULL);
}

List *
captured_shards_of_relation(Oid relid)
{
	return find_shards(SHARD_RELATION, F_OIDEQ, ObjectIdGetDatum(relid), SnapshotSelf);
}

bool
captured_shard_is_visible(int32 capture, Oid relid, Snapshot snapshot)
{
	ListCell *cell;

	foreach(cell, find_shards(SHARD_RELATION, F_OIDEQ, ObjectIdGetDatum(relid), snapshot))
	{
		if (((CapturedShard *) lfirst(cell))->capture == capture)
			return true;
	}
	return false;
}

void
captured_shard_store(const CapturedShard *shard)
{
	Datum values[SHARD_COLUMNS] = {
		[SHARD_CAPTURE] = Int32GetDatum(shard->capture),
		[SHARD_NUMBER] = Int64GetDatum(shard->shard),
		[SHARD_RELATION] = ObjectIdGetDatum(shard->relid),
		[SHARD_ATTNUMS] = array_of_words(shard->attnums, shard->nattnums, INT8OID)};

	rows_delete_range(CAPTURED_SHARDS, shard->capture, shard->shard, shard->shard + 1);
	row_insert(CAPTURED_SHARDS, values, NULL);
	CommandCounterIncrement();
}

void
captured_shards_delete(int32 capture)
{
	rows_delete(CAPTURED_SHARDS, capture);
	CommandCounterIncrement();
}

ShardedSource *
sharded_source_read(const SourceEntry *entry)
{
	Relation relation = catalog_open(SHARDED_SOURCES, AccessShareLock);
	CatalogKeys keys = row_keys(relation, entry->query);
	ShardedSource *source = NULL;
	CatalogScan scan;
	HeapTuple tuple;

	catalog_key(&keys, relation, SHARDED_SOURCE + 1, BTEqualStrategyNumber, Int32GetDatum(entry->source));
	scan = catalog_scan_begin(relation, &keys, NULL);
	tuple = catalog_scan_next(&scan, ForwardScanDirection);
	if (tuple != NULL)
	{
		Datum values[SHARDED_COLUMNS];
		bool nulls[SHARDED_COLUMNS];

		heap_deform_tuple(tuple, RelationGetDescr(relation), values, nulls);
		source = palloc(sizeof(ShardedSource));
		*source = (ShardedSource){DatumGetBool(values[SHARDED_MOVABLE]), numbers_of(values[SHARDED_SHARDS]), numbers_of(values[SHARDED_NODES])};
	}
	catalog_scan_end(&scan);
	table_close(relation, AccessShareLock);
	return source;
}

void
sharded_source_insert(const SourceEntry *entry, const ShardedSource *source)
{
	Datum values[SHARDED_COLUMNS] = {
		[SHARDED_QUERY] = Int32GetDatum(entry->query),
		[SHARDED_SOURCE] = Int32GetDatum(entry->source),
		[SHARDED_MOVABLE] = BoolGetDatum(source->movable),
		[SHARDED_SHARDS] = array_of_words(source->shards.numbers, source->shards.count, INT8OID),
		[SHARDED_NODES] = array_of_words(source->nodes.numbers, source->nodes.count, INT8OID)};

	row_insert(SHARDED_SOURCES, values, NULL);
}

void
sharded_sources_delete(int32 query)
{
	rows_delete(SHARDED_SOURCES, query);
}
