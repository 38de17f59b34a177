/*
 * The functions behind the views.  Anyone may call them, so each checks the
 * caller's right to watch.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "funcapi.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "api/arguments.h"
#include "api/watch.h"
#include "catalog/give_up.h"
#include "catalog/table.h"
#include "catalog/version.h"
#include "runtime/attempt.h"
#include "runtime/compat.h"
#include "runtime/damage.h"
#include "runtime/owner.h"
#include "source/table_source.h"
#include "worker/checkpoint.h"
#include "worker/execution.h"

/* Long enough for a vacuum to give way.  After one such wait, a statement hardly waits again. */
#define FIRST_LOCK_WAIT_MS 250

SQL_FUNCTION(streaming_watched_query);
SQL_FUNCTION(streaming_backlog);
SQL_FUNCTION(streaming_query_text);
SQL_FUNCTION(streaming_event_time_text);

/*
 * Keeps the query from being dropped or given another SELECT, and reads its
 * definition again if it has just got one.  Returns its owner, or InvalidOid if it is gone.
 */
static Oid
pin_query(Definition *definition)
{
	for (;;)
	{
		LockRelationOid(definition->view, AccessShareLock);

		Oid owner = definition_owner(definition);
		const Definition *latest = OidIsValid(owner) ? NULL : definition_read(definition->query);

		if (latest == NULL || latest->view == definition->view)
			return owner;
		*definition = *latest;
	}
}

OwnerScope
query_enter(Definition *definition)
{
	Oid owner = pin_query(definition);

	if (!OidIsValid(owner))
		report_missing_query(definition->name);
	return owner_enter(owner, definition->settings);
}

Datum
streaming_watched_query(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT32(argument_query(fcinfo, ACCESS_WATCH)->query);
}

typedef struct DefinitionRequest
{
	int32 query;
	Definition *definition;
} DefinitionRequest;

static void
read_definition(void *argument)
{
	DefinitionRequest *request = argument;

	request->definition = definition_read(request->query);
}

/* The views must answer when a query is damaged: that is where its error is shown. */
Definition *
watched_definition(int32 query)
{
	DefinitionRequest request = {.query = query};

	version_check(ERROR);
	if (!damage_try(read_definition, &request) || request.definition == NULL)
		return NULL;
	return query_is_accessible(request.definition, ACCESS_WATCH) ? request.definition : NULL;
}

Datum
result_row(FunctionCallInfo fcinfo, Datum *values, bool *nulls, int count)
{
	TupleDesc desc;

	if (get_call_result_type(fcinfo, NULL, &desc) != TYPEFUNC_COMPOSITE || desc->natts != count)
		elog(ERROR, "unexpected result type");
	return HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(desc), values, nulls));
}

/*
 * Runs a step of a view, and keeps none of its locks.  Returns false if DDL is
 * in the way or the query is damaged, so that the view still shows the rest.
 */
bool
try_to_watch(void (*step)(void *), void *argument)
{
	static TimestampTz blocked_statement;
	TimestampTz statement = GetCurrentStatementStartTimestamp();
	ErrorData *error = attempt_step(step, argument, statement == blocked_statement ? 1 : FIRST_LOCK_WAIT_MS, ATTEMPT_UNDO);

	if (error != NULL && error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE)
		blocked_statement = statement;
	return error == NULL;
}

typedef struct TextRequest
{
	Definition *definition;
	int source;
	Datum text;
} TextRequest;

/* By itself, pg_get_viewdef() fails on a view that was dropped after the statement's snapshot. */
static void
read_text(void *argument)
{
	TextRequest *request = argument;

	if (!OidIsValid(pin_query(request->definition)))
		report_missing_query(request->definition->name);
	request->text = DirectFunctionCall2(pg_get_viewdef_ext, ObjectIdGetDatum(request->definition->view), BoolGetDatum(true));
}

Datum
streaming_query_text(PG_FUNCTION_ARGS)
{
	TextRequest request = {.definition = watched_definition(PG_GETARG_INT32(0))};

	if (request.definition == NULL || !try_to_watch(read_text, &request))
		PG_RETURN_NULL();
	PG_RETURN_DATUM(request.text);
}

static void
read_event_time(void *argument)
{
	TextRequest *request = argument;
	const Definition *definition = request->definition;

	if (!OidIsValid(pin_query(request->definition)))
		report_missing_query(definition->name);
	if (request->source < 0 || request->source >= list_length(definition->sources))
		return;

	const SourceSpec *spec = &table_sources_specs(definition->query, definition->sources)[request->source];

	if (spec->event_time != NULL)
		request->text = CStringGetTextDatum(
			deparse_expression((Node *) spec->event_time, deparse_context_for(get_rel_name(spec->relid), spec->relid), false, false));
}

Datum
streaming_event_time_text(PG_FUNCTION_ARGS)
{
	TextRequest request = {.definition = watched_definition(PG_GETARG_INT32(0)), .source = PG_GETARG_INT32(1)};

	if (request.definition == NULL || !try_to_watch(read_event_time, &request) || request.text == 0)
		PG_RETURN_NULL();
	PG_RETURN_DATUM(request.text);
}

typedef struct BacklogRequest
{
	const Definition *definition;
	bool committed; /* is there a checkpoint? */
	Checkpoint checkpoint;
	SourceBacklog backlog;
} BacklogRequest;

/* Locks neither the query's views nor its tables. */
static void
read_backlog(void *argument)
{
	BacklogRequest *request = argument;
	const Definition *definition = request->definition;
	List *sources;

	if (give_up_read(definition->query, GetActiveSnapshot()) != NULL)
		return;
	AcceptInvalidationMessages();
	sources = table_sources_open(definition->query, false);
	if (list_length(sources) != list_length(definition->sources))
		report_missing_query(definition->name);
	request->committed = checkpoint_read(definition->query, list_length(sources), &request->checkpoint);
	request->backlog = checkpoint_backlog(request->committed ? &request->checkpoint : NULL, sources);
}

bool
query_remainder(const Definition *definition, Remainder *remainder)
{
	Definition latest = *definition;
	BacklogRequest request = {.definition = &latest};
	ListCell *cell;

	if (!OidIsValid(pin_query(&latest)))
		return false;

	give_up_check(definition->query);
	read_backlog(&request);
	remainder->backlog = request.backlog;
	remainder->watermark_due = request.committed && request.checkpoint.commit.eviction_due;
	foreach(cell, watermark_requests_read(latest.query, list_length(latest.sources)))
	{
		const WatermarkRequest *by_hand = lfirst(cell);

		remainder->watermark_due |= !request.committed || by_hand->watermark > request.checkpoint.offsets.watermark;
	}
	return true;
}

Datum
streaming_backlog(PG_FUNCTION_ARGS)
{
	BacklogRequest request = {.definition = watched_definition(PG_GETARG_INT32(0))};
	const SourceBacklog *backlog = &request.backlog;

	if (request.definition == NULL || !try_to_watch(read_backlog, &request))
		PG_RETURN_NULL();

	Datum values[] = {Int64GetDatum(backlog->rows), Int64GetDatum(backlog->bytes), TimestampTzGetDatum(backlog->oldest),
					  Int64GetDatum(backlog->history_done), Int64GetDatum(backlog->history_rows), Int64GetDatum(backlog->uncopied_rows)};
	bool nulls[] = {false, false, backlog->rows == 0, false, false, !backlog->awaits_copy};

	PG_RETURN_DATUM(result_row(fcinfo, values, nulls, lengthof(values)));
}
