/*
 * Reading Citus's catalogs.  Their columns are found by name, since releases add some.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_type.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "nodes/primnodes.h"
#include "nodes/value.h"
#include "parser/parse_func.h"
#include "replication/logicalworker.h"
#include "replication/worker_internal.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "catalog/citus.h"

/* Of the subscriptions by which it moves and splits shards. */
#define SUBSCRIPTION_PREFIX "citus_shard_"

/* A way to look in a catalog.  With no column, all rows match. */
typedef struct Search
{
	const char *catalog;
	const char *column;
	const char *index;
	RegProcedure equal;
} Search;

static const Search table_by_oid = {"pg_dist_partition", "logicalrelid", "pg_dist_partition_logical_relid_index", F_OIDEQ};
static const Search shards_of_table = {"pg_dist_shard", "logicalrelid", "pg_dist_shard_logical_relid_index", F_OIDEQ};
static const Search shard_by_number = {"pg_dist_shard", "shardid", "pg_dist_shard_shardid_index", F_INT8EQ};
static const Search places_of_shard = {"pg_dist_placement", "shardid", "pg_dist_placement_shardid_index", F_INT8EQ};
static const Search every_table = {.catalog = "pg_dist_partition"};
static const Search own_group = {.catalog = "pg_dist_local_group"};

typedef struct Matches
{
	Oid catalog;
	TupleDesc columns;
	List *rows;
} Matches;

/* It can only be preloaded, so the answer stays. */
bool
citus_is_loaded(void)
{
	static int loaded = -1;

	if (loaded >= 0)
		return loaded;

	bool found = GetConfigOption("citus.shard_count", true, false) != NULL &&
				 (GetConfigOptionFlags("citus.shard_count", true) & GUC_CUSTOM_PLACEHOLDER) == 0;

	if (!process_shared_preload_libraries_in_progress)
		loaded = found;
	return found;
}

bool
citus_is_moving_rows(void)
{
	return IsLogicalWorker() && MySubscription != NULL && strncmp(MySubscription->name, SUBSCRIPTION_PREFIX, strlen(SUBSCRIPTION_PREFIX)) == 0;
}

static Oid
citus_relid(const char *name)
{
	return citus_is_loaded() ? get_relname_relid(name, PG_CATALOG_NAMESPACE) : InvalidOid;
}

static AttrNumber
column_number(Oid catalog, const char *column)
{
	AttrNumber attnum = get_attnum(catalog, column);

	if (attnum <= 0)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("this release of Citus is not supported"),
				errdetail("Table \"%s\" has no column \"%s\".", get_rel_name(catalog), column));
	return attnum;
}

/* A NULL snapshot means the latest. */
static Matches
find_rows(const Search *search, Datum value, Snapshot snapshot)
{
	Matches matches = {.catalog = citus_relid(search->catalog)};
	const char *column = search->column;
	Oid index = column != NULL ? citus_relid(search->index) : InvalidOid;
	Relation catalog = OidIsValid(matches.catalog) ? try_table_open(matches.catalog, AccessShareLock) : NULL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	if (catalog == NULL)
		return matches;
	if (column != NULL)
		ScanKeyInit(&key, column_number(matches.catalog, column), BTEqualStrategyNumber, search->equal, value);
	matches.columns = CreateTupleDescCopyConstr(RelationGetDescr(catalog));
	scan = systable_beginscan(catalog, index, OidIsValid(index), snapshot, column != NULL, &key);
	while ((tuple = systable_getnext(scan)) != NULL)
		matches.rows = lappend(matches.rows, heap_copytuple(tuple));
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return matches;
}

/* Returns 0 for NULL. */
static Datum
value_of(const Matches *matches, int row, const char *column)
{
	bool is_null;

	return heap_getattr((HeapTuple) list_nth(matches->rows, row), column_number(matches->catalog, column), matches->columns, &is_null);
}

CitusKind
citus_table_kind(Oid relid)
{
	Matches table = find_rows(&table_by_oid, ObjectIdGetDatum(relid), NULL);
	char method;

	if (table.rows == NIL)
		return CITUS_NONE;
	method = DatumGetChar(value_of(&table, 0, "partmethod"));
	if (method != 'n')
		return method == 'h' ? CITUS_DISTRIBUTED : CITUS_OTHER;
	if (DatumGetChar(value_of(&table, 0, "repmodel")) == 't')
		return CITUS_REFERENCE;
	return DatumGetInt32(value_of(&table, 0, "colocationid")) != 0 ? CITUS_DISTRIBUTED : CITUS_LOCAL;
}

AttrNumber
citus_distribution_column(Oid relid)
{
	Matches table = find_rows(&table_by_oid, ObjectIdGetDatum(relid), NULL);
	Datum key = table.rows != NIL ? value_of(&table, 0, "partkey") : (Datum) 0;

	return key != (Datum) 0 ? castNode(Var, stringToNode(TextDatumGetCString(key)))->varattno : InvalidAttrNumber;
}

int32
citus_this_node(void)
{
	Matches group = find_rows(&own_group, (Datum) 0, NULL);

	return group.rows != NIL ? DatumGetInt32(value_of(&group, 0, "groupid")) : 0;
}

List *
citus_tables(void)
{
	Matches tables = find_rows(&every_table, (Datum) 0, NULL);
	List *relids = NIL;

	for (int i = 0; i < list_length(tables.rows); i++)
		relids = lappend_oid(relids, DatumGetObjectId(value_of(&tables, i, "logicalrelid")));
	return relids;
}

/* citus_prepare_pg_upgrade() keeps the catalogs in schema public, where only a superuser's table is believed. */
bool
citus_awaits_upgrade(void)
{
	Oid copy = get_relname_relid(every_table.catalog, get_namespace_oid("public", true));
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(copy));

	return tuple != NULL && superuser_arg(((Form_pg_class) GETSTRUCT(tuple))->relowner) &&
		   OidIsValid(citus_relid(every_table.catalog)) && citus_tables() == NIL;
}

static int32
hash_bound(Datum bound, int32 otherwise)
{
	return bound != (Datum) 0 ? (int32) strtol(TextDatumGetCString(bound), NULL, 10) : otherwise;
}

List *
citus_placements(Oid relid)
{
	if (!citus_is_loaded())
		return NIL;

	/* The latest snapshot cannot be had in parallel mode. */
	InvalidateCatalogSnapshot();

	Snapshot snapshot = RegisterSnapshot(GetCatalogSnapshot(InvalidOid));
	Matches shards = find_rows(&shards_of_table, ObjectIdGetDatum(relid), snapshot);
	List *placements = NIL;

	for (int i = 0; i < list_length(shards.rows); i++)
	{
		Datum shard = value_of(&shards, i, "shardid");
		Matches places = find_rows(&places_of_shard, shard, snapshot);

		for (int j = 0; j < list_length(places.rows); j++)
		{
			Placement *placement = palloc(sizeof(Placement));

			*placement = (Placement){DatumGetInt64(shard), DatumGetInt32(value_of(&places, j, "groupid")),
									 hash_bound(value_of(&shards, i, "shardminvalue"), PG_INT32_MIN),
									 hash_bound(value_of(&shards, i, "shardmaxvalue"), PG_INT32_MAX)};
			placements = lappend(placements, placement);
		}
	}
	UnregisterSnapshot(snapshot);
	return placements;
}

static int
compare_shards(const ListCell *a, const ListCell *b)
{
	int64 left = ((const Placement *) lfirst(a))->shard;
	int64 right = ((const Placement *) lfirst(b))->shard;

	return (left > right) - (left < right);
}

List *
citus_local_placements(List *placements)
{
	int32 here = citus_this_node();
	List *local = NIL;
	ListCell *cell;

	foreach(cell, placements)
	{
		if (((Placement *) lfirst(cell))->node == here)
			local = lappend(local, lfirst(cell));
	}
	list_sort(local, compare_shards);
	return local;
}

List *
citus_tables_here(Oid relid)
{
	List *tables = NIL;
	ListCell *cell;

	if (!citus_manages(relid))
		return list_make1_oid(relid);
	foreach(cell, citus_local_placements(citus_placements(relid)))
	{
		Oid shard = citus_shard_relation(relid, ((Placement *) lfirst(cell))->shard);

		if (OidIsValid(shard))
			tables = lappend_oid(tables, shard);
	}
	return tables;
}

Oid
citus_whole_table(Oid relid)
{
	List *placements = citus_placements(relid);
	List *local = citus_local_placements(placements);

	if (local == NIL || ((Placement *) linitial(placements))->shard != ((Placement *) llast(placements))->shard)
		return InvalidOid;
	return citus_shard_relation(relid, ((Placement *) linitial(local))->shard);
}

/* Citus shortens a long name in a way of its own, so it is asked.  It answers with a quoted name, perhaps qualified. */
Oid
citus_shard_relation(Oid relid, int64 shard)
{
	Oid types[] = {REGCLASSOID, INT8OID, BOOLOID};
	List *shard_name = list_make2(makeString("pg_catalog"), makeString("shard_name"));
	Oid function = LookupFuncName(shard_name, lengthof(types), types, true);

	/* In older releases it has two arguments. */
	if (!OidIsValid(function))
		function = LookupFuncName(shard_name, lengthof(types) - 1, types, false);

	Datum name = OidFunctionCall3(function, ObjectIdGetDatum(relid), Int64GetDatum(shard), BoolGetDatum(false));

	return get_relname_relid(strVal(llast(textToQualifiedNameList(DatumGetTextPP(name)))), get_rel_namespace(relid));
}

int64
citus_shard_number(Oid shard_relid)
{
	const char *name = get_rel_name(shard_relid);
	const char *suffix = name != NULL ? strrchr(name, '_') : NULL;

	if (suffix == NULL || strspn(suffix + 1, "0123456789") != strlen(suffix + 1))
		return 0;
	return strtoi64(suffix + 1, NULL, 10);
}

Oid
citus_table_of_shard(Oid shard_relid)
{
	int64 number = citus_is_loaded() ? citus_shard_number(shard_relid) : 0;
	Matches shard;
	Oid table;

	if (number == 0)
		return InvalidOid;
	shard = find_rows(&shard_by_number, Int64GetDatum(number), NULL);
	table = shard.rows != NIL ? DatumGetObjectId(value_of(&shard, 0, "logicalrelid")) : InvalidOid;
	return OidIsValid(table) && citus_shard_relation(table, number) == shard_relid ? table : InvalidOid;
}
