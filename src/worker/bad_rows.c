/*
 * What a worker does with the source rows that raise an error, or are late.
 */
#include "postgres.h"

#include "access/xact.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "catalog/view.h"
#include "operator/screen.h"
#include "reject/table.h"
#include "runtime/skipped.h"
#include "source/sieve.h"
#include "source/table_source.h"
#include "worker/bad_rows.h"
#include "worker/rejects.h"

#define MAX_SHOWN_BYTES 200

typedef struct Search
{
	RowGuard guard;
	const ErrorData *wanted;
	char *found;
} Search;

static void
guard_all(List *sources, RowGuard *guard)
{
	ListCell *cell;

	foreach(cell, sources)
		((Source *) lfirst(cell))->guard = guard;
}

static char *describe_row(Oid relid, const Rows *row);

static char *
detail_with(const ErrorData *error, char *line)
{
	return error->detail != NULL ? psprintf("%s\n%s", error->detail, line) : line;
}

static void
keep_row(RowGuard *self, const Source *source, const Rows *row, const ErrorData *error)
{
	/* The check of a stateful operator has found the row that fails the query. */
	if (error != NULL && !self->skips)
	{
		ErrorData named = *error;

		named.detail = detail_with(error, describe_row(source->spec.relid, row));
		ReThrowError(&named);
	}
	if (error != NULL)
		skipped_note(error);
	rejects_add_source_row(source->spec.relid, row, 0, error != NULL ? REJECT_ERROR : REJECT_LATE, error != NULL ? error->message : NULL);
}

void
bad_rows_guard_sources(Execution *execution)
{
	if (execution->plan->screen == NULL)
		return;

	RowGuard *guard = palloc(sizeof(RowGuard));

	*guard = (RowGuard){.trial = screen_trial(execution->plan->screen), .skips = execution->options.skip_errors, .set_aside = keep_row};
	guard_all(execution->sources, guard);
}

static const char *
value_text(Oid type, const Vector *column)
{
	Oid output;
	bool is_varlena;

	if (vector_is_null(column, 0))
		return "null";
	getTypeOutputInfo(type, &output, &is_varlena);

	char *text = OidOutputFunctionCall(output, column->values[0]);
	size_t length = strlen(text);

	return length <= MAX_SHOWN_BYTES ? text : psprintf("%.*s...", pg_mbcliplen(text, (int) length, MAX_SHOWN_BYTES), text);
}

static char *
describe_row(Oid relid, const Rows *row)
{
	StringInfoData names;
	StringInfoData values;

	initStringInfo(&names);
	initStringInfo(&values);
	for (int i = 0; i < row->ncolumns; i++)
	{
		AttrNumber attnum = (AttrNumber) (i + 1);
		const char *separator = names.len > 0 ? ", " : "";

		if (row->columns[i].values == NULL)
			continue;
		appendStringInfo(&names, "%s%s", separator, quote_identifier(get_attname(relid, attnum, false)));
		appendStringInfo(&values, "%s%s", separator, value_text(get_atttype(relid, attnum), &row->columns[i]));
	}
	return psprintf("Failing row of source %s has (%s)=(%s).", relation_qualified_name(relid), names.data, values.data);
}

static void
compare_error(RowGuard *self, const Source *source, const Rows *row, const ErrorData *error)
{
	Search *search = (Search *) self;

	if (error->sqlerrcode != search->wanted->sqlerrcode || strcmp(error->message, search->wanted->message) != 0)
		return;
	search->found = MemoryContextStrdup(TopMemoryContext, describe_row(source->spec.relid, row));
	self->satisfied = true;
}

/* With a plan of its own, of which only the stateless steps run. */
static void
search_batch(Worker *worker, Search *search)
{
	const Execution *execution = worker->execution;
	const Offsets *start = &worker->checkpoint.offsets.end;
	const Offsets *end = &worker->running.end;
	BatchInfo info = batch_describe(worker, &worker->running);

	(void) worker_begin(worker, TASK_BATCH);
	set_transaction_timestamp(worker->running.timestamp);

	List *sources = table_sources_open(execution->definition->query, execution->vectorized);
	QueryPlan *plan = definition_plan_screened(execution->definition, sources, execution->vectorized);

	search->guard.trial = screen_trial(plan->screen);
	guard_all(sources, &search->guard);
	screen_begin_alone(plan->screen, &info);
	for (int i = 0; i < end->count && search->found == NULL; i++)
	{
		Source *source = list_nth(sources, i);
		SourceStats stats;

		source->methods->read(source, offsets_get(start, i), offsets_get(end, i), plan->source_inputs[i], &stats);
		if (search->found == NULL)
			(void) source->methods->unread_history_time(source, offsets_get(end, i));
	}
}

void
bad_rows_identify(Worker *worker, ErrorData *error)
{
	if (worker->running.end.count == 0 || !is_data_error(error) || error->message == NULL)
		return;

	Search *search = MemoryContextAlloc(TopMemoryContext, sizeof(Search));

	*search = (Search){.guard = {.skips = true, .only_looks = true, .set_aside = compare_error}, .wanted = error};
	PG_TRY();
	{
		search_batch(worker, search);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(TopMemoryContext);
		FlushErrorState();
	}
	PG_END_TRY();
	AbortOutOfAnyTransaction();
	MemoryContextSwitchTo(TopMemoryContext);
	if (search->found == NULL)
		return;
	error->detail = detail_with(error, search->found);
	ereport(LOG, errmsg("the error was raised by a source row"), errdetail_internal("%s", search->found), errhidestmt(true));
}

char *
bad_rows_hint(const Worker *worker)
{
	bool cannot_skip = worker->execution != NULL && (worker->execution->options.skip_errors || worker->execution->cannot_skip);

	if (batch_rejects_failed())
		return pstrdup("Mend the rejects table, or name another in option \"rejects\", and call streaming.start_query().");
	if (worker->execution != NULL && table_sources_retract(worker->execution->sources))
		return psprintf("%s, and call streaming.start_query(). Or start over with streaming.alter_query(name, reset => true), which also takes a new SELECT.",
						worker->execution->options.foreach_batch == NULL ? "Correct or delete such rows in a retract source, or mend the sink" : "The batch is retried with the same rows. If the command failed, mend it");
	return psprintf("The query keeps its own copy of new rows, so changing them in the source does not help. "
					"%s with a new SELECT, or mend a view, function or table that it uses, "
					"and call streaming.start_query(). Or start over with streaming.alter_query(name, reset => true).",
					cannot_skip ? "This error cannot be skipped. Filter such rows out" : "Set such rows aside with streaming.alter_query(name, options => '{\"on_error\": \"skip\"}'), filter them out");
}
