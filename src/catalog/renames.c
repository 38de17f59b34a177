/*
 * Access to streaming.generation and streaming.renames.
 */
#include "postgres.h"

#include "access/table.h"
#include "storage/sinval.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/renames.h"
#include "catalog/row.h"

#define GENERATION "generation"
#define RENAMES "renames"

enum
{
	RENAME_AT,
	RENAME_TYPE,
	RENAME_MEMBER,
	RENAME_GENERATION,
	RENAME_OLD_NAME,
	RENAME_NEW_NAME,
	RENAME_COLUMNS
};

typedef struct Rename
{
	Oid type;
	uint32 member;
	int64 generation;
	bool is_drop;
	NameData old_name;
	NameData new_name;
} Rename;

/* Without a snapshot, so that a writer takes no predicate lock, and an old one finds the row. */
static int64
read_generation(void)
{
	Relation relation = catalog_open(GENERATION, AccessShareLock);
	SysScanDesc scan = systable_beginscan(relation, InvalidOid, false, SnapshotSelf, 0, NULL);
	HeapTuple tuple = systable_getnext(scan);
	int64 generation = 0;
	bool isnull;

	if (tuple != NULL)
		generation = DatumGetTimestampTz(heap_getattr(tuple, 1, RelationGetDescr(relation), &isnull));
	systable_endscan(scan);
	table_close(relation, AccessShareLock);
	return generation;
}

int64
generation_current(void)
{
	static Oid cached_table;
	static int64 generation;
	Oid table = catalog_relid(GENERATION);

	if (table != cached_table)
	{
		generation = OidIsValid(table) ? read_generation() : 0;
		cached_table = table;
	}
	return generation;
}

void
rename_record(Oid type, uint32 member, const char *old_name, const char *new_name)
{
	Datum values[RENAME_COLUMNS] = {
		[RENAME_AT] = TimestampTzGetDatum(GetCurrentTimestamp()),
		[RENAME_TYPE] = ObjectIdGetDatum(type),
		[RENAME_MEMBER] = Int64GetDatum(member),
		[RENAME_GENERATION] = TimestampTzGetDatum(generation_current()),
		[RENAME_OLD_NAME] = CStringGetTextDatum(old_name),
		[RENAME_NEW_NAME] = new_name != NULL ? CStringGetTextDatum(new_name) : 0};
	bool nulls[RENAME_COLUMNS] = {[RENAME_NEW_NAME] = new_name == NULL};

	row_insert(RENAMES, values, nulls);
}

static Rename *
rename_from_tuple(HeapTuple tuple, TupleDesc desc)
{
	Rename *rename = palloc0(sizeof(Rename));
	Datum values[RENAME_COLUMNS];
	bool nulls[RENAME_COLUMNS];

	heap_deform_tuple(tuple, desc, values, nulls);
	rename->type = DatumGetObjectId(values[RENAME_TYPE]);
	rename->member = (uint32) DatumGetInt64(values[RENAME_MEMBER]);
	rename->generation = DatumGetTimestampTz(values[RENAME_GENERATION]);
	rename->is_drop = nulls[RENAME_NEW_NAME];
	namestrcpy(&rename->old_name, TextDatumGetCString(values[RENAME_OLD_NAME]));
	if (!rename->is_drop)
		namestrcpy(&rename->new_name, TextDatumGetCString(values[RENAME_NEW_NAME]));
	return rename;
}

/* Oldest first. */
static List *
read_renames(MemoryContext context)
{
	Relation relation = catalog_open(RENAMES, AccessShareLock);
	CatalogKeys keys = {0};
	CatalogScan scan = catalog_scan_begin(relation, &keys, NULL);
	List *renames = NIL;
	HeapTuple tuple;

	while ((tuple = catalog_scan_next(&scan, ForwardScanDirection)) != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(context);

		renames = lappend(renames, rename_from_tuple(tuple, RelationGetDescr(relation)));
		MemoryContextSwitchTo(caller);
	}
	catalog_scan_end(&scan);
	table_close(relation, AccessShareLock);
	return renames;
}

/* Every rename changes a catalog too, so the list holds until an invalidation comes. */
static List *
cached_renames(void)
{
	static MemoryContext context;
	static List *renames;
	static uint64 read_at;
	static bool is_read;

	if (context == NULL)
		context = AllocSetContextCreate(TopMemoryContext, "streaming renames", ALLOCSET_SMALL_SIZES);
	if (!is_read || read_at != SharedInvalidMessageCounter)
	{
		is_read = false;
		read_at = SharedInvalidMessageCounter;
		MemoryContextReset(context);
		renames = read_renames(context);
		is_read = true;
	}
	return renames;
}

bool
rename_follow(Oid type, int64 generation, uint32 member, NameData *name)
{
	ListCell *cell;

	foreach(cell, cached_renames())
	{
		const Rename *rename = lfirst(cell);
		bool applies;

		if (rename->type != type)
			continue;
		if (rename->generation == generation)
			applies = rename->member == member;
		else
			applies = strcmp(NameStr(rename->old_name), NameStr(*name)) == 0 &&
					  (rename->generation > generation || rename->generation == generation_current());
		if (applies && rename->is_drop)
			return false;
		if (applies)
			*name = rename->new_name;
	}
	return true;
}
