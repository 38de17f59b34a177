/*
 * explain, and the functions behind the views.  Anyone may call those, so each
 * checks the caller's right to watch.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "api/arguments.h"
#include "api/watch.h"
#include "catalog/table.h"
#include "runtime/compat.h"
#include "runtime/owner.h"
#include "runtime/settings.h"
#include "source/table_source.h"
#include "worker/checkpoint.h"
#include "worker/execution.h"

SQL_FUNCTION(streaming_explain);
SQL_FUNCTION(streaming_watched_query);
SQL_FUNCTION(streaming_backlog);
SQL_FUNCTION(streaming_query_text);

/* Keeps the query from being dropped; returns its owner, or InvalidOid if that is too late. */
static Oid
pin_query(const Definition *definition)
{
	LockRelationOid(definition->view, AccessShareLock);
	return definition_owner(definition);
}

static void
add_batch_summary(ReturnSetInfo *result, const Definition *definition)
{
	char *sql = psprintf("SELECT %s($1)", quote_qualified_identifier(get_namespace_name(catalog_schema()), "batch_summary"));
	Datum name = CStringGetTextDatum(definition->name);
	Oid type = TEXTOID;

	if (SPI_connect() != SPI_OK_CONNECT || SPI_execute_with_args(sql, 1, &type, &name, NULL, true, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not run \"%s\"", sql);
	for (uint64 i = 0; i < SPI_processed; i++)
		tuplestore_puttuple(result->setResult, SPI_tuptable->vals[i]);
	SPI_finish();
}

Datum
streaming_explain(PG_FUNCTION_ARGS)
{
	Definition *definition = argument_query(fcinfo, ACCESS_MANAGE);
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	bool vectorize = definition->vectorize && setting_vectorize;
	bool analyze = DatumGetBool(argument_required(fcinfo, 1, "analyze"));
	Oid owner = pin_query(definition);
	ListCell *cell;

	if (!OidIsValid(owner))
		report_missing_query(definition->name);

	OwnerScope scope = owner_enter(owner, definition->settings);
	List *lines = plan_explain(definition_plan(definition, table_sources_open(definition->query, vectorize), vectorize));

	owner_leave(&scope);
	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	foreach(cell, lines)
	{
		Datum line = CStringGetTextDatum(lfirst(cell));
		bool isnull = false;

		tuplestore_putvalues(result->setResult, result->setDesc, &line, &isnull);
	}
	if (analyze)
		add_batch_summary(result, definition);
	return (Datum) 0;
}

Datum
streaming_watched_query(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT32(argument_query(fcinfo, ACCESS_WATCH)->query);
}

static Definition *
watched_definition(int32 query)
{
	Definition *definition = definition_read(query);

	return definition != NULL && query_is_accessible(definition, ACCESS_WATCH) ? definition : NULL;
}

static Datum
result_row(FunctionCallInfo fcinfo, Datum *values, bool *nulls, int count)
{
	TupleDesc desc;

	if (get_call_result_type(fcinfo, NULL, &desc) != TYPEFUNC_COMPOSITE || desc->natts != count)
		elog(ERROR, "unexpected result type");
	return HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(desc), values, nulls));
}

/* By itself, pg_get_viewdef() fails on a view that was dropped after the statement's snapshot. */
Datum
streaming_query_text(PG_FUNCTION_ARGS)
{
	Definition *definition = watched_definition(PG_GETARG_INT32(0));

	if (definition == NULL || !OidIsValid(pin_query(definition)))
		PG_RETURN_NULL();
	return DirectFunctionCall2(pg_get_viewdef_ext, ObjectIdGetDatum(definition->view), BoolGetDatum(true));
}

bool
query_remainder(const Definition *definition, Remainder *remainder)
{
	Oid owner = pin_query(definition);
	int nsources = list_length(definition->sources);
	Checkpoint checkpoint;
	ListCell *cell;

	if (!OidIsValid(owner))
		return false;

	OwnerScope scope = owner_enter(owner, NULL);
	bool committed = checkpoint_read(definition->query, nsources, &checkpoint);

	remainder->backlog = checkpoint_backlog(committed ? &checkpoint : NULL, table_sources_open(definition->query, false));
	remainder->watermark_due = committed && checkpoint.commit.eviction_due;
	foreach(cell, watermark_requests_read(definition->query, nsources))
		remainder->watermark_due |= !committed || ((WatermarkRequest *) lfirst(cell))->watermark > checkpoint.offsets.watermark;
	owner_leave(&scope);
	return true;
}

Datum
streaming_backlog(PG_FUNCTION_ARGS)
{
	Definition *definition = watched_definition(PG_GETARG_INT32(0));
	Remainder left;

	if (definition == NULL || !query_remainder(definition, &left))
		PG_RETURN_NULL();

	Datum values[] = {Int64GetDatum(left.backlog.rows), Int64GetDatum(left.backlog.bytes), TimestampTzGetDatum(left.backlog.oldest)};
	bool nulls[] = {false, false, left.backlog.rows == 0};

	PG_RETURN_DATUM(result_row(fcinfo, values, nulls, lengthof(values)));
}
