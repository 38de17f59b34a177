/*
 * streaming.source(), and what create_query makes of its results.  A source_spec
 * can also be written as a row, so both check it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "funcapi.h"
#include "nodes/nodeFuncs.h"
#include "pgtime.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "api/arguments.h"
#include "api/create.h"
#include "runtime/compat.h"
#include "runtime/user_input.h"
#include "source/table_source.h"
#include "worker/options.h"

#define MAX_SOURCES 64
#define MAX_YEARS 1000

enum
{
	FIELD_RELATION,
	FIELD_EVENT_TIME,
	FIELD_DELAY,
	FIELD_START_FROM,
	FIELD_CHANGES,
	FIELD_MAX_ROWS,
	FIELD_IDLE_TIMEOUT,
	FIELD_MAX_FUTURE,
	FIELDS
};

SQL_FUNCTION(streaming_source);

static Interval *
read_span(const NullableDatum *field, const char *name)
{
	Interval *span;
	int64 length;

	if (field->isnull)
		return NULL;
	span = DatumGetIntervalP(field->value);
	length = interval_microseconds(span);
	if (length < 0 || length > (int64) MAX_YEARS * MONTHS_PER_YEAR * 31 * USECS_PER_DAY)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s must not be %s", name, length < 0 ? "negative" : "so long"),
				errhint("Give an interval from 0 to %d years.", MAX_YEARS));
	return span;
}

/* Is the field the first keyword, or NULL, and not the second? */
static bool
read_choice(const NullableDatum *field, const char *name, const char *first, const char *second)
{
	const char *given = field->isnull ? first : TextDatumGetCString(field->value);

	if (!keyword_matches(given, first) && !keyword_matches(given, second))
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid value for %s: \"%s\"", name, given),
				errhint("Use \"%s\" or \"%s\".", first, second));
	return keyword_matches(given, first);
}

static void
check_retracting(const SourceSpec *spec, const NullableDatum *fields)
{
	if (!spec->with_history)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a retract source cannot start from \"latest\""),
				errdetail("It would get updates and deletes of rows that it never saw."),
				errhint("Leave start_from out, and use WHERE to choose the rows."));
	if (!fields[FIELD_EVENT_TIME].isnull)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a retract source cannot have an event_time"),
				errdetail("Any of its rows can still change, so none is late and no window is final."),
				errhint("Leave event_time and delay out. Windows work without them."));
}

/* All but the event time, which needs the table. */
static SourceSpec
read_fields(const NullableDatum *fields)
{
	SourceSpec spec = {
		.relid = DatumGetObjectId(fields[FIELD_RELATION].value),
		.delay = read_span(&fields[FIELD_DELAY], "delay"),
		.max_future = read_span(&fields[FIELD_MAX_FUTURE], "max_future"),
		.idle_timeout = read_span(&fields[FIELD_IDLE_TIMEOUT], "idle_timeout"),
		.with_history = read_choice(&fields[FIELD_START_FROM], "start_from", "earliest", "latest"),
		.retracts = !read_choice(&fields[FIELD_CHANGES], "changes", "inserts", "retract")};

	if (fields[FIELD_RELATION].isnull)
		ereport(ERROR,
				errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("relation of a source must not be null"));
	if (spec.retracts)
		check_retracting(&spec, fields);
	if (fields[FIELD_EVENT_TIME].isnull != fields[FIELD_DELAY].isnull)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg(spec.delay == NULL ? "a source with an event_time needs a delay" : "a source with a delay needs an event_time"),
				errhint("Say which time counts, and how late rows may come: event_time => 'ts', delay => '10 seconds'."));
	if (spec.idle_timeout != NULL && spec.delay == NULL)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a source with an idle_timeout needs an event_time"),
				errhint("Only a source with an event_time and a delay has a watermark that can follow the clock."));
	if (!fields[FIELD_MAX_ROWS].isnull)
	{
		spec.max_rows_per_batch = DatumGetInt64(fields[FIELD_MAX_ROWS].value);
		if (spec.max_rows_per_batch < 1)
			ereport(ERROR,
					errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("max_rows_per_batch must be at least 1"),
					errhint("Pass NULL for no limit."));
	}
	return spec;
}

Datum
streaming_source(PG_FUNCTION_ARGS)
{
	Datum values[FIELDS];
	bool nulls[FIELDS];
	TupleDesc desc;

	read_fields(fcinfo->args);
	for (int i = 0; i < FIELDS; i++)
	{
		values[i] = fcinfo->args[i].value;
		nulls[i] = fcinfo->args[i].isnull;
	}
	if (get_call_result_type(fcinfo, NULL, &desc) != TYPEFUNC_COMPOSITE || desc->natts != FIELDS)
		elog(ERROR, "unexpected result type");
	PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(desc), values, nulls)));
}

static SourceSpec
resolve_given(Datum row)
{
	HeapTupleHeader tuple = DatumGetHeapTupleHeader(row);
	NullableDatum fields[FIELDS];
	SourceSpec spec;

	for (int i = 0; i < FIELDS; i++)
		fields[i].value = GetAttributeByNum(tuple, (AttrNumber) (i + 1), &fields[i].isnull);
	spec = read_fields(fields);
	if (get_rel_name(spec.relid) == NULL)
		ereport(ERROR,
				errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", spec.relid));
	table_source_check(spec.relid);
	if (!fields[FIELD_EVENT_TIME].isnull)
		spec.event_time = table_source_parse_event_time(spec.relid, TextDatumGetCString(fields[FIELD_EVENT_TIME].value));
	return spec;
}

static void
check_source_count(int count)
{
	if (count > MAX_SOURCES)
		ereport(ERROR,
				errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a streaming query can have at most %d sources", MAX_SOURCES));
}

static SourceSpec *
specs_of_tables(List *tables, bool retracts)
{
	SourceSpec *specs = palloc0(sizeof(SourceSpec) * list_length(tables));
	ListCell *cell;

	if (tables == NIL)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("a streaming query must read a table"),
				errhint("Name the table whose rows are the stream in FROM."));
	check_source_count(list_length(tables));
	foreach(cell, tables)
	{
		specs[foreach_current_index(cell)] = (SourceSpec){.relid = lfirst_oid(cell), .with_history = true, .retracts = retracts};
		table_source_check(lfirst_oid(cell));
	}
	return specs;
}

SourceSpec *
source_specs_retracting(Query *query, int *count)
{
	List *tables = plan_list_tables(query);

	*count = list_length(tables);
	return specs_of_tables(tables, true);
}

static SourceSpec *
resolve_default(List *tables)
{
	if (list_length(tables) > 1)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a query that reads %d tables needs \"sources\"", list_length(tables)),
				errhint("Say which are streams, as in sources => ARRAY[streaming.source(%s)]. The others are static.",
						quote_literal_cstr(DatumGetCString(DirectFunctionCall1(regclassout, ObjectIdGetDatum(linitial_oid(tables)))))));
	return specs_of_tables(tables, false);
}

SourceSpec *
source_specs_resolve(ArrayType *given, Query *query, int *count)
{
	List *tables = plan_list_tables(query);
	SourceSpec *specs;
	Datum *rows;
	bool *nulls;

	*count = 1;
	if (given == NULL)
		return resolve_default(tables);

	deconstruct_array(given, ARR_ELEMTYPE(given), -1, false, TYPALIGN_DOUBLE, &rows, &nulls, count);
	if (*count == 0 || array_contains_nulls(given))
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("sources must not be empty or contain NULL"),
				errhint("Make each element with streaming.source(), or leave the argument out."));
	check_source_count(*count);

	specs = palloc(sizeof(SourceSpec) * *count);
	for (int i = 0; i < *count; i++)
	{
		specs[i] = resolve_given(rows[i]);
		if (!list_member_oid(tables, specs[i].relid))
			ereport(ERROR,
					errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("source \"%s\" is not read by the query, or is listed twice", get_rel_name(specs[i].relid)),
					errhint("List each streaming table of the query once."));
		tables = list_delete_oid(tables, specs[i].relid);
	}
	return specs;
}

char *
source_specs_time_zone(const SourceSpec *specs, int count)
{
	const SourceSpec *first = NULL;

	for (int i = 0; i < count; i++)
	{
		if (specs[i].event_time == NULL)
			continue;
		if (first == NULL)
			first = &specs[i];
		if (exprType((Node *) specs[i].event_time) != exprType((Node *) first->event_time))
			ereport(ERROR,
					errcode(ERRCODE_DATATYPE_MISMATCH),
					errmsg("event times of sources \"%s\" and \"%s\" have different types",
						   get_rel_name(first->relid), get_rel_name(specs[i].relid)),
					errdetail("A query has one watermark, so they must all be timestamptz, or all timestamp or date."),
					errhint("Convert one, as in ts AT TIME ZONE 'UTC', or for a date, day::timestamp AT TIME ZONE 'UTC'."));
	}
	if (first == NULL || getBaseType(exprType((Node *) first->event_time)) == TIMESTAMPTZOID)
		return NULL;
	return pstrdup(pg_get_timezone_name(session_timezone));
}
