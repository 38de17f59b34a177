/*
 * Setting aside rows that operators have made.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/builtins.h"

#include "reject/result.h"
#include "reject/row_json.h"
#include "reject/table.h"
#include "runtime/attempt.h"
#include "runtime/skipped.h"
#include "vector/meter.h"
#include "vector/row_stash.h"

#define MAX_SHOWN_BYTES 1000

static bool skips;
static bool hides;

void
halve_until_done(const Halving *halving, void *argument, RowSpan span)
{
	ErrorData *error = halving->attempt(argument, span);
	int half = span.count / 2;

	if (error == NULL)
		return;
	if (span.count == 1)
	{
		halving->refuse(argument, span.first, error);
		return;
	}
	FreeErrorData(error);
	halve_until_done(halving, argument, (RowSpan){span.first, half});
	halve_until_done(halving, argument, (RowSpan){span.first + half, span.count - half});
}

ErrorData *
attempt_on_rows(void (*step)(void *), void *argument)
{
	Meter *meter = meter_current();
	ErrorData *error = attempt_subtransaction(step, argument, ATTEMPT_KEEP);

	meter_switch(meter);
	if (error != NULL && !is_data_error(error))
		ReThrowError(error);
	return error;
}

const Rows *
rows_in_span(const Rows *rows, RowSpan span)
{
	Rows *part = palloc(sizeof(Rows));

	part->columns = palloc(rows->ncolumns * sizeof(Vector));
	return rows_slice(rows, span.first, span.count, part);
}

void
results_begin(bool skip_errors, bool hidden)
{
	hides = hidden;
	skips = skip_errors;
}

bool
results_are_skipped(void)
{
	return skips;
}

static bool
is_name_taken(TupleDesc desc, int count, const char *name)
{
	for (int i = 0; i < count; i++)
		if (strcmp(NameStr(TupleDescAttr(desc, i)->attname), name) == 0)
			return true;
	return false;
}

/* An operator's columns may share a name, and a JSON object's keys cannot. */
static TupleDesc
with_distinct_names(TupleDesc columns)
{
	TupleDesc desc = CreateTupleDescCopy(columns);

	for (int i = 0; i < desc->natts; i++)
	{
		Name name = &TupleDescAttr(desc, i)->attname;
		int length = pg_mbcliplen(NameStr(*name), (int) strlen(NameStr(*name)), NAMEDATALEN / 2);

		if (is_name_taken(desc, i, NameStr(*name)))
			namestrcpy(name, psprintf("%.*s_%d", length, NameStr(*name), i + 1));
	}
	return desc;
}

static void
raise_with_row(ErrorData *error, Jsonb *row)
{
	char *text = JsonbToCString(NULL, &row->root, 0);
	int length = pg_mbcliplen(text, (int) strlen(text), MAX_SHOWN_BYTES);
	char *line = psprintf("Failing result row is %.*s%s.", length, text, text[length] != '\0' ? "..." : "");

	error->detail = error->detail != NULL ? psprintf("%s\n%s", error->detail, line) : line;
	ReThrowError(error);
}

void
result_set_aside(TupleDesc columns, const Rows *rows, int row, ErrorData *error)
{
	TupleDesc desc = with_distinct_names(columns);
	Datum *values = palloc(desc->natts * sizeof(Datum));
	bool *nulls = palloc(desc->natts * sizeof(bool));

	for (int i = 0; i < desc->natts; i++)
	{
		nulls[i] = rows->columns[i].values == NULL || vector_is_null(&rows->columns[i], row);
		values[i] = nulls[i] ? (Datum) 0 : rows->columns[i].values[row];
	}
	if (!skips && hides)
		ReThrowError(error);
	if (!skips)
		raise_with_row(error, row_json(desc, values, nulls, NULL).data);
	skipped_note(error);
	rejects_add_result_row(desc, values, nulls, REJECT_ERROR, error->message);
}
