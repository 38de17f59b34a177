/*
 * Access to streaming.captured_tables.
 *
 * Its rows are inserted and deleted but never updated, so a scan without an
 * MVCC snapshot sees each at most once.
 */
#include "postgres.h"

#include "access/table.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"

#include "catalog/capture.h"
#include "catalog/table.h"

#define CAPTURED_TABLES "captured_tables"

enum
{
	CAPTURED_NUMBER,
	CAPTURED_RELATION,
	CAPTURED_CHANGE_LOG,
	CAPTURED_CHUNK_IDS,
	CAPTURED_RETRACTS,
	CAPTURED_COLUMNS
};

static List *
find_matching(ScanKey keys, int nkeys)
{
	Relation relation = catalog_open(CAPTURED_TABLES, AccessShareLock);
	SysScanDesc scan = systable_beginscan(relation, InvalidOid, false, SnapshotSelf, nkeys, keys);
	List *tables = NIL;
	HeapTuple tuple;

	while ((tuple = systable_getnext(scan)) != NULL)
	{
		CapturedTable *table = palloc(sizeof(CapturedTable));
		Datum values[CAPTURED_COLUMNS];
		bool nulls[CAPTURED_COLUMNS];

		heap_deform_tuple(tuple, RelationGetDescr(relation), values, nulls);
		table->capture = DatumGetInt32(values[CAPTURED_NUMBER]);
		table->relid = DatumGetObjectId(values[CAPTURED_RELATION]);
		table->change_log = DatumGetObjectId(values[CAPTURED_CHANGE_LOG]);
		table->chunk_ids = DatumGetObjectId(values[CAPTURED_CHUNK_IDS]);
		table->retracts = DatumGetBool(values[CAPTURED_RETRACTS]);
		tables = lappend(tables, table);
	}
	systable_endscan(scan);
	table_close(relation, AccessShareLock);
	return tables;
}

static List *
find_with(int column, RegProcedure equal, Datum value)
{
	ScanKeyData key;

	ScanKeyInit(&key, column + 1, BTEqualStrategyNumber, equal, value);
	return find_matching(&key, 1);
}

CapturedTable *
captured_table_by_number(int32 capture)
{
	List *tables = find_with(CAPTURED_NUMBER, F_INT4EQ, Int32GetDatum(capture));

	return tables == NIL ? NULL : linitial(tables);
}

CapturedTable *
captured_table_by_relid(Oid relid, bool retracts)
{
	ListCell *cell;

	foreach(cell, captured_tables_of(relid))
	{
		if (((CapturedTable *) lfirst(cell))->retracts == retracts)
			return lfirst(cell);
	}
	return NULL;
}

List *
captured_tables_of(Oid relid)
{
	return find_with(CAPTURED_RELATION, F_OIDEQ, ObjectIdGetDatum(relid));
}

List *
captured_tables(void)
{
	return find_matching(NULL, 0);
}

void
captured_table_insert(const CapturedTable *table)
{
	Relation relation = catalog_open(CAPTURED_TABLES, RowExclusiveLock);
	Datum values[CAPTURED_COLUMNS];

	values[CAPTURED_NUMBER] = Int32GetDatum(table->capture);
	values[CAPTURED_RELATION] = ObjectIdGetDatum(table->relid);
	values[CAPTURED_CHANGE_LOG] = ObjectIdGetDatum(table->change_log);
	values[CAPTURED_CHUNK_IDS] = ObjectIdGetDatum(table->chunk_ids);
	values[CAPTURED_RETRACTS] = BoolGetDatum(table->retracts);
	catalog_insert(relation, values, NULL);
	table_close(relation, NoLock);
}

void
captured_table_delete(int32 capture)
{
	Relation relation = catalog_open(CAPTURED_TABLES, RowExclusiveLock);
	CatalogKeys keys = {0};

	catalog_key(&keys, relation, CAPTURED_NUMBER + 1, BTEqualStrategyNumber, Int32GetDatum(capture));
	catalog_delete_matching(relation, &keys);
	table_close(relation, NoLock);
}
