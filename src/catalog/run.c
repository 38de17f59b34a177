/*
 * Whether a query should run, and what became of its last run.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "catalog/give_up.h"
#include "catalog/row.h"
#include "catalog/run.h"
#include "runtime/skipped.h"

#define STARTS "query_starts"
#define RUNS "query_runs"

enum
{
	START_QUERY,
	START_ID,
	START_DATABASE,
	START_COLUMNS
};

enum
{
	RUN_QUERY,
	RUN_START_ID,
	RUN_ID,
	RUN_ENDED,
	RUN_SQLSTATE,
	RUN_MESSAGE,
	RUN_DETAIL,
	RUN_HINT,
	RUN_CONTEXT,
	RUN_COLUMNS
};

static char *
get_text(const Datum *values, const bool *nulls, int column)
{
	return nulls[column] ? NULL : TextDatumGetCString(values[column]);
}

static void
set_text(Datum *values, bool *nulls, int column, const char *text)
{
	nulls[column] = text == NULL;
	if (text != NULL)
		values[column] = CStringGetTextDatum(text);
}

static ErrorData *
error_from_row(const Datum *values, const bool *nulls)
{
	const char *code = get_text(values, nulls, RUN_SQLSTATE);
	ErrorData *error;

	if (code == NULL || strlen(code) != 5)
		return NULL;
	error = palloc0(sizeof(ErrorData));
	error->sqlerrcode = MAKE_SQLSTATE(code[0], code[1], code[2], code[3], code[4]);
	error->message = get_text(values, nulls, RUN_MESSAGE);
	error->detail = get_text(values, nulls, RUN_DETAIL);
	error->hint = get_text(values, nulls, RUN_HINT);
	error->context = get_text(values, nulls, RUN_CONTEXT);
	return error;
}

Run
run_read(int32 query)
{
	Run run = {.state = RUN_STOPPED, .error = give_up_read(query, NULL)};
	Datum values[RUN_COLUMNS];
	bool nulls[RUN_COLUMNS];

	/* A query that needs a reset is failed, whatever its start says. */
	if (run.error != NULL)
	{
		run.state = RUN_FAILED;
		return run;
	}
	if (!row_fetch(STARTS, query, ForwardScanDirection, NULL, values, nulls) ||
		DatumGetObjectId(values[START_DATABASE]) != MyDatabaseId)
		return run;
	run.state = RUN_WANTED;
	run.start_id = *DatumGetUUIDP(values[START_ID]);
	run.run_id = run.start_id;

	if (!row_fetch(RUNS, query, ForwardScanDirection, NULL, values, nulls))
		return run;

	ErrorData *error = error_from_row(values, nulls);

	if (!uuid_equals(DatumGetUUIDP(values[RUN_START_ID]), &run.start_id))
	{
		run.follows_data_error = error != NULL && is_data_error(error);
		return run;
	}
	run.begun = true;
	run.run_id = *DatumGetUUIDP(values[RUN_ID]);
	run.error = error;
	if (DatumGetBool(values[RUN_ENDED]))
		run.state = run.error != NULL ? RUN_FAILED : RUN_STOPPED;
	return run;
}

List *
run_list_started(void)
{
	Relation relation = catalog_open(STARTS, AccessShareLock);
	CatalogKeys keys = {0};
	CatalogScan scan = catalog_scan_begin(relation, &keys, NULL);
	List *queries = NIL;
	HeapTuple tuple;

	while ((tuple = catalog_scan_next(&scan, ForwardScanDirection)) != NULL)
	{
		bool isnull;

		queries = lappend_int(queries, DatumGetInt32(heap_getattr(tuple, START_QUERY + 1, RelationGetDescr(relation), &isnull)));
	}
	catalog_scan_end(&scan);
	table_close(relation, AccessShareLock);
	return queries;
}

void
run_request_start(int32 query, const pg_uuid_t *start_id)
{
	Datum values[START_COLUMNS] = {
		[START_QUERY] = Int32GetDatum(query),
		[START_ID] = UUIDPGetDatum(start_id),
		[START_DATABASE] = ObjectIdGetDatum(MyDatabaseId)};

	row_store(STARTS, values, NULL);
	CommandCounterIncrement();
}

void
run_request_stop(int32 query)
{
	rows_delete(STARTS, query);
	CommandCounterIncrement();
}

void
run_delete(int32 query)
{
	rows_delete(STARTS, query);
	rows_delete(RUNS, query);
}

void
run_record(int32 query, const Run *run)
{
	const ErrorData *error = run->error;
	Datum values[RUN_COLUMNS] = {
		[RUN_QUERY] = Int32GetDatum(query),
		[RUN_START_ID] = UUIDPGetDatum(&run->start_id),
		[RUN_ID] = UUIDPGetDatum(&run->run_id),
		[RUN_ENDED] = BoolGetDatum(run->state != RUN_WANTED)};
	bool nulls[RUN_COLUMNS] = {false};

	set_text(values, nulls, RUN_SQLSTATE, error ? unpack_sql_state(error->sqlerrcode) : NULL);
	set_text(values, nulls, RUN_MESSAGE, error ? error->message : NULL);
	set_text(values, nulls, RUN_DETAIL, error ? error->detail : NULL);
	set_text(values, nulls, RUN_HINT, error ? error->hint : NULL);
	set_text(values, nulls, RUN_CONTEXT, error ? error->context : NULL);
	row_store(RUNS, values, nulls);
}

pg_uuid_t
uuid_random(void)
{
	LOCAL_FCINFO(fcinfo, 0);

	InitFunctionCallInfoData(*fcinfo, NULL, 0, InvalidOid, NULL, NULL);
	return *DatumGetUUIDP(gen_random_uuid(fcinfo));
}

char *
uuid_to_string(const pg_uuid_t *uuid)
{
	return DatumGetCString(DirectFunctionCall1(uuid_out, UUIDPGetDatum(uuid)));
}
