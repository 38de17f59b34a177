/*
 * Direct access to the extension's own tables, by their primary keys.
 *
 * An old snapshot keeps every version of a row that is often updated, each with
 * the same key.  Neither finding the row nor updating it looks at them all.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "catalog/index.h"
#include "catalog/indexing.h"
#include "catalog/namespace.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "catalog/table.h"
#include "catalog/version.h"
#include "runtime/compat.h"

/* InvalidOid while it is not known. */
static Oid cached_schema;
static uint64 schema_changes;

typedef struct Extension
{
	Oid schema; /* InvalidOid if it is not installed */
	Oid owner;
	char *version;
} Extension;

static Extension
read_extension(void)
{
	Extension extension = {0};
	Relation extensions = table_open(ExtensionRelationId, AccessShareLock);
	ScanKeyData key;

	ScanKeyInit(&key, Anum_pg_extension_extname, BTEqualStrategyNumber, F_NAMEEQ, CStringGetDatum("streaming"));

	SysScanDesc scan = systable_beginscan(extensions, ExtensionNameIndexId, true, NULL, 1, &key);
	HeapTuple tuple = systable_getnext(scan);

	if (tuple != NULL)
	{
		Form_pg_extension form = (Form_pg_extension) GETSTRUCT(tuple);
		bool is_null;
		Datum version = heap_getattr(tuple, Anum_pg_extension_extversion, RelationGetDescr(extensions), &is_null);

		extension = (Extension){form->extnamespace, form->extowner, TextDatumGetCString(version)};
	}
	systable_endscan(scan);
	table_close(extensions, AccessShareLock);
	return extension;
}

static void
forget_schema(Datum arg, int cache, uint32 hash)
{
	cached_schema = InvalidOid;
	schema_changes++;
}

/* Not by its name: anyone who may create a schema can take that, and fill it with other tables. */
Oid
catalog_schema(void)
{
	static bool watching = false;
	uint64 changes = schema_changes;

	if (OidIsValid(cached_schema))
		return cached_schema;
	if (!watching)
		CacheRegisterSyscacheCallback(NAMESPACEOID, forget_schema, (Datum) 0);
	watching = true;

	Oid schema = read_extension().schema;

	if (changes == schema_changes)
		cached_schema = schema;
	return schema;
}

bool
catalog_is_installed(void)
{
	return OidIsValid(read_extension().schema);
}

const char *
catalog_version(void)
{
	return read_extension().version;
}

char *
catalog_qualified_name(const char *name)
{
	return quote_qualified_identifier(get_namespace_name(catalog_schema()), name);
}

Oid
catalog_relid(const char *name)
{
	Oid schema = catalog_schema();

	return OidIsValid(schema) ? get_relname_relid(name, schema) : InvalidOid;
}

Relation
catalog_open(const char *name, LOCKMODE lockmode)
{
	Oid relid = catalog_relid(name);
	Relation relation = OidIsValid(relid) ? try_table_open(relid, lockmode) : NULL;

	if (relation == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_TABLE),
				 errmsg("table \"%s.%s\" does not exist", STREAMING_SCHEMA, name),
				 errhint("Check that extension \"streaming\" is installed in this database.")));
	version_check_columns(name, RelationGetNumberOfAttributes(relation));
	return relation;
}

Oid
catalog_owner(void)
{
	Oid owner = read_extension().owner;

	if (!OidIsValid(owner))
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("extension \"streaming\" does not exist")));
	return owner;
}

void
catalog_insert(Relation relation, Datum *values, bool *nulls)
{
	TupleDesc desc = RelationGetDescr(relation);
	bool *none = nulls == NULL ? palloc0(desc->natts * sizeof(bool)) : NULL;
	HeapTuple tuple = heap_form_tuple(desc, values, nulls != NULL ? nulls : none);

	CatalogTupleInsert(relation, tuple);
	heap_freetuple(tuple);
	if (none != NULL)
		pfree(none);
}

/* Checks for duplicates only if the key has changed. */
static void
index_new_version(Relation relation, Oid index_oid, HeapTuple old, HeapTuple tuple)
{
	TupleDesc desc = RelationGetDescr(relation);
	Relation index = index_open(index_oid, RowExclusiveLock);
	IndexInfo *info = BuildIndexInfo(index);

	if (info->ii_ReadyForInserts)
	{
		Datum keys[INDEX_MAX_KEYS];
		bool nulls[INDEX_MAX_KEYS];
		bool same = true;

		if (info->ii_Expressions != NIL || info->ii_Predicate != NIL)
			ereport(ERROR,
					errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot maintain index \"%s\" of \"%s\"", RelationGetRelationName(index), RelationGetRelationName(relation)),
					errhint("Drop the index."));
		for (int i = 0; i < info->ii_NumIndexAttrs; i++)
		{
			Form_pg_attribute column = TupleDescAttr(desc, info->ii_IndexAttrNumbers[i] - 1);
			bool was_null;
			Datum was = heap_getattr(old, column->attnum, desc, &was_null);

			keys[i] = heap_getattr(tuple, column->attnum, desc, &nulls[i]);
			same &= !was_null && !nulls[i] && datumIsEqual(was, keys[i], column->attbyval, column->attlen);
		}
		index_insert(index, keys, nulls, &tuple->t_self, relation, info->ii_Unique && !same ? UNIQUE_CHECK_YES : UNIQUE_CHECK_NO,
					 same, info);
	}
	index_close(index, NoLock);
}

void
catalog_update(Relation relation, HeapTuple old, Datum *values, bool *nulls, bool *replace)
{
	TupleDesc desc = RelationGetDescr(relation);
	bool *none = palloc0(desc->natts * sizeof(bool));
	HeapTuple tuple = heap_modify_tuple(old, desc, values, nulls != NULL ? nulls : none, replace);
	ListCell *cell;

#if PG_VERSION_NUM >= 160000
	TU_UpdateIndexes indexes;

	simple_heap_update(relation, &old->t_self, tuple, &indexes);
#else
	simple_heap_update(relation, &old->t_self, tuple);
#endif
	foreach(cell, HeapTupleIsHeapOnly(tuple) ? NIL : RelationGetIndexList(relation))
		index_new_version(relation, lfirst_oid(cell), old, tuple);
	heap_freetuple(tuple);
	pfree(none);
}

void
catalog_delete(Relation relation, HeapTuple tuple)
{
	CatalogTupleDelete(relation, &tuple->t_self);
}

static RegProcedure
comparison(Oid type, StrategyNumber strategy)
{
	static const RegProcedure int4s[] = {F_INT4LT, F_INT4LE, F_INT4EQ, F_INT4GE, F_INT4GT};
	static const RegProcedure int8s[] = {F_INT8LT, F_INT8LE, F_INT8EQ, F_INT8GE, F_INT8GT};
	static const RegProcedure oids[] = {F_OIDLT, F_OIDLE, F_OIDEQ, F_OIDGE, F_OIDGT};
	static const RegProcedure texts[] = {F_TEXT_LT, F_TEXT_LE, F_TEXTEQ, F_TEXT_GE, F_TEXT_GT};

	switch (type)
	{
		case INT4OID:
			return int4s[strategy - 1];
		case INT8OID:
			return int8s[strategy - 1];
		case OIDOID:
		case REGCLASSOID:
			return oids[strategy - 1];
		case TEXTOID:
			return texts[strategy - 1];
		default:
			elog(ERROR, "unexpected key type %u", type);
	}
}

void
catalog_key(CatalogKeys *keys, Relation relation, AttrNumber column, StrategyNumber strategy, Datum value)
{
	Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(relation), column - 1);

	Assert(keys->count < CATALOG_MAX_KEYS);
	ScanKeyEntryInitialize(&keys->keys[keys->count++], 0, column, strategy, InvalidOid,
						   attribute->attcollation, comparison(attribute->atttypid, strategy), value);
}

Oid
catalog_primary_key(Relation relation)
{
	Oid primary_key = RelationGetPrimaryKeyIndex(relation, false);

	if (!OidIsValid(primary_key))
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("table \"%s.%s\" has no primary key", STREAMING_SCHEMA, RelationGetRelationName(relation)),
				 errhint("If the database is being restored, wait until that has finished.")));
	return primary_key;
}

CatalogScan
catalog_scan_begin(Relation relation, const CatalogKeys *keys, Snapshot snapshot)
{
	Oid primary_key = catalog_primary_key(relation);
	CatalogKeys copy = *keys; /* the scan renumbers their columns */
	CatalogScan scan;

	if (snapshot == NULL)
		snapshot = GetLatestSnapshot();
	scan.snapshot = IsMVCCSnapshot(snapshot) ? RegisterSnapshot(snapshot) : snapshot;
	scan.index = index_open(primary_key, AccessShareLock);
	scan.done = false;
	scan.single = IsMVCCSnapshot(snapshot) && keys->count == IndexRelationGetNumberOfKeyAttributes(scan.index);
	for (int i = 0; i < keys->count; i++)
		scan.single &= keys->keys[i].sk_strategy == BTEqualStrategyNumber;
	scan.scan = systable_beginscan_ordered(relation, scan.index, scan.snapshot, copy.count, copy.keys);
	return scan;
}

HeapTuple
catalog_scan_next(CatalogScan *scan, ScanDirection direction)
{
	CHECK_FOR_INTERRUPTS();
	if (scan->done)
		return NULL;

	/* Equal keys are in the order of the heap, where the newest version tends to be last. */
	scan->done = scan->single;
	return systable_getnext_ordered(scan->scan, scan->single ? BackwardScanDirection : direction);
}

void
catalog_scan_end(CatalogScan *scan)
{
	systable_endscan_ordered(scan->scan);
	index_close(scan->index, NoLock);
	if (IsMVCCSnapshot(scan->snapshot))
		UnregisterSnapshot(scan->snapshot);
}

int64
catalog_find_floor(Relation relation, const CatalogKeys *prefix, AttrNumber column, int64 last, int64 span, Snapshot snapshot)
{
	for (; span < last / 2; span *= 2)
	{
		CatalogKeys keys = *prefix;
		CatalogScan scan;
		bool any;

		catalog_key(&keys, relation, column, BTGreaterEqualStrategyNumber, Int64GetDatum(last - 2 * span));
		catalog_key(&keys, relation, column, BTLessStrategyNumber, Int64GetDatum(last - span));
		scan = catalog_scan_begin(relation, &keys, snapshot);
		any = catalog_scan_next(&scan, BackwardScanDirection) != NULL;
		catalog_scan_end(&scan);
		if (!any)
			return last - span;
	}
	return PG_INT64_MIN;
}

int64
catalog_delete_matching(Relation relation, const CatalogKeys *keys)
{
	CatalogScan scan = catalog_scan_begin(relation, keys, NULL);
	HeapTuple tuple;
	int64 count = 0;

	while ((tuple = catalog_scan_next(&scan, ForwardScanDirection)) != NULL)
	{
		catalog_delete(relation, tuple);
		count++;
	}
	catalog_scan_end(&scan);
	return count;
}
