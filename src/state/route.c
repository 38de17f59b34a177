/*
 * Deals keys to partitions.
 *
 * State lies where this hash has put it: a change here needs a new STATE_FORMAT.
 * Of the server's hash functions it uses those that hash partitioning does, which
 * no release changes.  It is mixed unlike the hashes of records, so that the keys
 * of a partition still spread over its tables.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "runtime/compat.h"
#include "state/route.h"
#include "vector/record_key.h"
#include "vector/stored.h"

typedef struct RouteColumn
{
	int number;
	int16 length;
	bool by_value;
	Oid collation;
	FmgrInfo *function; /* NULL where equal values have the same bytes */
} RouteColumn;

struct Router
{
	int partitions;
	int ncolumns;
	RouteColumn *columns;
	MemoryContext scratch; /* for what the functions leave behind */
};

static TypeCacheEntry *
base_type(Oid type)
{
	return lookup_type_cache(getBaseType(type), TYPECACHE_BTREE_OPFAMILY | TYPECACHE_HASH_EXTENDED_PROC_FINFO);
}

/* An extension's hash may change with its version or with the locale, and a restore changes OIDs. */
static bool
has_lasting_hash(Oid type, Oid collation)
{
	const TypeCacheEntry *entry = base_type(type);
	Oid element = get_element_type(entry->type_id);

	if (entry->type_id >= FirstGenbkiObjectId || entry->type_id == ACLITEMOID || !OidIsValid(entry->hash_extended_proc) ||
		(OidIsValid(collation) && !get_collation_isdeterministic(collation)))
		return false;
	if (OidIsValid(element))
		return has_lasting_hash(element, collation);
	return entry->typtype != TYPTYPE_PSEUDO && stored_type_is_raw(stored_type_create(entry->type_id, -1));
}

Bitmapset *
route_of_columns(TupleDesc key, int count)
{
	Bitmapset *route = NULL;

	for (int i = 0; i < count; i++)
	{
		if (has_lasting_hash(TupleDescAttr(key, i)->atttypid, TupleDescAttr(key, i)->attcollation))
			route = bms_add_member(route, i);
	}
	return route;
}

Router *
router_create(TupleDesc key, const Bitmapset *route, int partitions)
{
	Router *router = palloc0(sizeof(Router));

	router->partitions = route_partitions(route, partitions);
	router->columns = palloc(bms_num_members(route) * sizeof(RouteColumn));
	for (int number = bms_next_member(route, -1); number >= 0; number = bms_next_member(route, number))
	{
		Oid collation = TupleDescAttr(key, number)->attcollation;
		TypeCacheEntry *type = base_type(TupleDescAttr(key, number)->atttypid);
		RouteColumn *column = &router->columns[router->ncolumns++];

		*column = (RouteColumn){number, type->typlen, type->typbyval, collation};
		if (equal_only_if_identical(type, collation))
			continue;
		column->function = palloc(sizeof(FmgrInfo));
		fmgr_info(type->hash_extended_proc, column->function);
		if (router->scratch == NULL)
			router->scratch = AllocSetContextCreate(CurrentMemoryContext, "streaming route", ALLOCSET_SMALL_SIZES);
	}
	return router;
}

static inline uint64
mix(uint64 hash, uint64 word)
{
	hash = (hash ^ word) * UINT64CONST(0xd6e8feb86659fd93);
	return hash ^ (hash >> 29);
}

static inline uint64
hash_referenced(const RouteColumn *column, Datum value)
{
	const char *data = DatumGetPointer(value);

	if (column->length > 0)
		return hash_bytes((const unsigned char *) data, column->length);
	return hash_bytes((const unsigned char *) VARDATA_ANY(data), (int) VARSIZE_ANY_EXHDR(data));
}

/* A NULL counts as 0. */
static void
mix_column(Router *router, const RouteColumn *column, const Vector *vector, int count, uint64 *hashes)
{
	if (column->function != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(router->scratch);

		for (int i = 0; i < count; i++)
			hashes[i] = mix(hashes[i], vector_is_null(vector, i) ? 0 : DatumGetUInt64(FunctionCall2Coll(column->function, column->collation, vector->values[i], UInt64GetDatum(0))));
		MemoryContextSwitchTo(caller);
		MemoryContextReset(router->scratch);
	}
	else if (column->by_value)
	{
		/* The bits beyond a datum's length may or may not repeat its sign. */
		uint64 mask = PG_UINT64_MAX >> (64 - 8 * column->length);

		for (int i = 0; i < count; i++)
			hashes[i] = mix(hashes[i], vector_is_null(vector, i) ? 0 : (uint64) vector->values[i] & mask);
	}
	else
	{
		for (int i = 0; i < count; i++)
			hashes[i] = mix(hashes[i], vector_is_null(vector, i) ? 0 : hash_referenced(column, vector->values[i]));
	}
}

void
router_deal(Router *router, const Vector *key, int count, uint8 *partitions)
{
	uint64 hashes[VECTOR_ROWS];

	memset(hashes, 0, count * sizeof(uint64));
	for (int i = 0; i < router->ncolumns && router->partitions > 1; i++)
		mix_column(router, &router->columns[i], &key[router->columns[i].number], count, hashes);
	for (int i = 0; i < count; i++)
		partitions[i] = (uint8) ((mix(hashes[i], 0) >> 32) * router->partitions >> 32);
}
