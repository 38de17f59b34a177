/*
 * Reading and writing the rows of tables whose key starts with a query number.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"

#include "catalog/row.h"
#include "runtime/damage.h"

#define NUMBER_ATTNUM 2

CatalogKeys
row_keys(Relation relation, int32 query)
{
	CatalogKeys keys;

	keys.count = 0;
	catalog_key(&keys, relation, 1, BTEqualStrategyNumber, Int32GetDatum(query));
	return keys;
}

bool
row_fetch(const char *table, int32 query, ScanDirection direction, Snapshot snapshot, Datum *values, bool *nulls)
{
	Relation relation = catalog_open(table, AccessShareLock);
	TupleDesc desc = RelationGetDescr(relation);
	CatalogKeys keys = row_keys(relation, query);
	CatalogScan scan = catalog_scan_begin(relation, &keys, snapshot);
	HeapTuple tuple = catalog_scan_next(&scan, direction);

	if (tuple != NULL)
	{
		heap_deform_tuple(heap_copytuple(tuple), desc, values, nulls);

		/* Toasted values can be read only while the scan's snapshot lasts. */
		for (int i = 0; i < desc->natts; i++)
		{
			if (!nulls[i] && TupleDescAttr(desc, i)->attlen == -1)
				values[i] = PointerGetDatum(PG_DETOAST_DATUM(values[i]));
		}
	}
	catalog_scan_end(&scan);
	table_close(relation, NoLock);
	return tuple != NULL;
}

CatalogScan
rows_scan_numbered(Relation relation, int32 query, int64 span, Snapshot snapshot)
{
	CatalogKeys keys = row_keys(relation, query);
	CatalogScan scan = catalog_scan_begin(relation, &keys, snapshot);
	HeapTuple tuple = catalog_scan_next(&scan, BackwardScanDirection);
	int64 last;
	int64 floor;
	bool isnull;

	if (tuple == NULL)
	{
		scan.done = true;
		return scan;
	}
	last = DatumGetInt64(heap_getattr(tuple, NUMBER_ATTNUM, RelationGetDescr(relation), &isnull));
	catalog_scan_end(&scan);
	floor = catalog_find_floor(relation, &keys, NUMBER_ATTNUM, last, span, snapshot);
	catalog_key(&keys, relation, NUMBER_ATTNUM, BTGreaterEqualStrategyNumber, Int64GetDatum(floor));
	return catalog_scan_begin(relation, &keys, snapshot);
}

void
row_insert(const char *table, Datum *values, bool *nulls)
{
	Relation relation = catalog_open(table, RowExclusiveLock);

	catalog_insert(relation, values, nulls);
	table_close(relation, NoLock);
}

void
row_store(const char *table, Datum *values, bool *nulls)
{
	Relation relation = catalog_open(table, RowExclusiveLock);
	CatalogKeys keys = row_keys(relation, DatumGetInt32(values[0]));
	CatalogScan scan = catalog_scan_begin(relation, &keys, NULL);
	HeapTuple old = catalog_scan_next(&scan, ForwardScanDirection);
	Size size = RelationGetNumberOfAttributes(relation) * sizeof(bool);

	if (old == NULL)
		catalog_insert(relation, values, nulls);
	else
		catalog_update(relation, old, values, nulls, memset(palloc(size), true, size));
	catalog_scan_end(&scan);
	table_close(relation, NoLock);
}

void
rows_delete(const char *table, int32 query)
{
	Relation relation = catalog_open(table, RowExclusiveLock);
	CatalogKeys keys = row_keys(relation, query);

	catalog_delete_matching(relation, &keys);
	table_close(relation, NoLock);
}

void
rows_delete_range(const char *table, int32 query, int64 from, int64 to)
{
	Relation relation = catalog_open(table, RowExclusiveLock);
	CatalogKeys keys = row_keys(relation, query);

	catalog_key(&keys, relation, NUMBER_ATTNUM, BTGreaterEqualStrategyNumber, Int64GetDatum(from));
	catalog_key(&keys, relation, NUMBER_ATTNUM, BTLessStrategyNumber, Int64GetDatum(to));
	catalog_delete_matching(relation, &keys);
	table_close(relation, NoLock);
}

Datum
array_of_words(const void *words, int count, Oid type)
{
	Datum *items = palloc(sizeof(Datum) * count);

	for (int i = 0; i < count; i++)
	{
		int64 word;

		memcpy(&word, (const char *) words + sizeof(int64) * i, sizeof(int64));
		items[i] = Int64GetDatum(word);
	}
	return PointerGetDatum(construct_array(items, count, type, sizeof(int64), FLOAT8PASSBYVAL, TYPALIGN_DOUBLE));
}

Datum
array_of_strings(const char *const *strings, int count)
{
	Datum *items = palloc(sizeof(Datum) * count);

	for (int i = 0; i < count; i++)
		items[i] = CStringGetTextDatum(strings[i]);
	return PointerGetDatum(construct_array(items, count, TEXTOID, -1, false, TYPALIGN_INT));
}

static ArrayType *
checked_array(Datum datum, int count)
{
	ArrayType *array = DatumGetArrayTypeP(datum);
	int found = ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array));

	if (found != count || array_contains_nulls(array))
		ereport(ERROR,
				errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("log entry of a streaming query is damaged"),
				errdetail("Expected one value for each of %d sources, but found %d, or a NULL.", count, found),
				errhint_damage());
	return array;
}

int64 *
array_get_words(Datum array, int count)
{
	ArrayType *checked = checked_array(array, count);

	return memcpy(palloc(sizeof(int64) * count), ARR_DATA_PTR(checked), sizeof(int64) * count);
}

char **
array_get_strings(Datum array, int count)
{
	char **strings = palloc(sizeof(char *) * count);
	Datum *items;

	deconstruct_array(checked_array(array, count), TEXTOID, -1, false, TYPALIGN_INT, &items, NULL, &count);
	for (int i = 0; i < count; i++)
		strings[i] = TextDatumGetCString(items[i]);
	return strings;
}
