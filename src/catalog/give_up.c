/*
 * Access to streaming.given_up_queries.
 */
#include "postgres.h"

#include "access/table.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"

#include "catalog/give_up.h"
#include "catalog/row.h"
#include "catalog/run.h"

#define GIVEN_UP "given_up_queries"

enum
{
	MARK_QUERY,
	MARK_ID,
	MARK_SQLSTATE,
	MARK_MESSAGE,
	MARK_DETAIL,
	MARK_HINT,
	MARK_COLUMNS
};

void
give_up_insert(int32 query, const ErrorData *error)
{
	pg_uuid_t id = uuid_random();
	Datum values[MARK_COLUMNS] = {
		[MARK_QUERY] = Int32GetDatum(query),
		[MARK_ID] = UUIDPGetDatum(&id),
		[MARK_SQLSTATE] = CStringGetTextDatum(unpack_sql_state(error->sqlerrcode)),
		[MARK_MESSAGE] = CStringGetTextDatum(error->message),
		[MARK_DETAIL] = CStringGetTextDatum(error->detail),
		[MARK_HINT] = CStringGetTextDatum(error->hint)};

	row_insert(GIVEN_UP, values, NULL);
}

static ErrorData *
error_from_tuple(HeapTuple tuple, TupleDesc desc)
{
	ErrorData *error = palloc0(sizeof(ErrorData));
	Datum values[MARK_COLUMNS];
	bool nulls[MARK_COLUMNS];
	const char *code;

	heap_deform_tuple(tuple, desc, values, nulls);
	code = TextDatumGetCString(values[MARK_SQLSTATE]);
	error->sqlerrcode = strlen(code) == 5 ? MAKE_SQLSTATE(code[0], code[1], code[2], code[3], code[4]) : ERRCODE_DATA_CORRUPTED;
	error->message = TextDatumGetCString(values[MARK_MESSAGE]);
	error->detail = TextDatumGetCString(values[MARK_DETAIL]);
	error->hint = TextDatumGetCString(values[MARK_HINT]);
	return error;
}

ErrorData *
give_up_read(int32 query, Snapshot snapshot)
{
	Relation relation = catalog_open(GIVEN_UP, AccessShareLock);
	ErrorData *error = NULL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, MARK_QUERY + 1, BTEqualStrategyNumber, F_INT4EQ, Int32GetDatum(query));
	scan = systable_beginscan(relation, InvalidOid, false, snapshot != NULL ? snapshot : SnapshotSelf, 1, &key);
	tuple = systable_getnext(scan);
	if (tuple != NULL)
		error = error_from_tuple(tuple, RelationGetDescr(relation));
	systable_endscan(scan);
	table_close(relation, AccessShareLock);
	return error;
}

void
give_up_check(int32 query)
{
	ErrorData *error = give_up_read(query, NULL);

	if (error != NULL)
		ereport(ERROR,
				errcode(error->sqlerrcode),
				errmsg_internal("%s", error->message),
				errdetail_internal("%s", error->detail),
				errhint("%s", error->hint));
}

List *
give_up_list(void)
{
	Relation relation = catalog_open(GIVEN_UP, AccessShareLock);
	SysScanDesc scan = systable_beginscan(relation, InvalidOid, false, SnapshotSelf, 0, NULL);
	List *queries = NIL;
	HeapTuple tuple;

	while ((tuple = systable_getnext(scan)) != NULL)
	{
		bool isnull;

		queries = list_append_unique_int(queries, DatumGetInt32(heap_getattr(tuple, MARK_QUERY + 1, RelationGetDescr(relation), &isnull)));
	}
	systable_endscan(scan);
	table_close(relation, AccessShareLock);
	return queries;
}

void
give_up_delete(int32 query)
{
	rows_delete(GIVEN_UP, query);
}
