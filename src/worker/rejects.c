/*
 * Writing a batch's late and skipped rows to the table of option "rejects".
 *
 * The table is written as a sink in append mode is, and is opened only by a
 * batch that has such rows.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "catalog/view.h"
#include "reject/table.h"
#include "sink/sink.h"
#include "worker/rejects.h"

/* Passes on the columns that the table has. */
typedef struct Narrowing
{
	RowConsumer input;
	Sink *sink;
	int count;
	int columns[REJECTS_COLUMNS];
	AttrNumber attnums[REJECTS_COLUMNS];
} Narrowing;

static bool is_writing;

/* The view follows renames, and a restore, which may renumber columns. */
AttrNumber *
definition_rejects_attnums(const Definition *definition)
{
	List *targets = view_read(definition->rejects_view)->targetList;
	AttrNumber *attnums = palloc0(REJECTS_COLUMNS * sizeof(AttrNumber));

	for (int i = 0; i < Min(list_length(targets), REJECTS_COLUMNS); i++)
	{
		Expr *column = list_nth_node(TargetEntry, targets, i)->expr;

		if (IsA(column, Var))
			attnums[i] = ((Var *) column)->varattno;
	}
	return attnums;
}

void
batch_rejects_begin(const Definition *definition, int64 batch_id)
{
	if (OidIsValid(definition->rejects))
		rejects_begin(definition->name, batch_id);
}

static void
narrowing_push(RowConsumer *self, const Rows *rows)
{
	Narrowing *narrowing = (Narrowing *) self;
	Vector columns[REJECTS_COLUMNS];

	for (int i = 0; i < narrowing->count; i++)
		columns[i] = rows->columns[narrowing->columns[i]];
	rows_push(&narrowing->sink->write, &(Rows){rows->count, narrowing->count, columns});
}

static void
write_pending(const Definition *definition)
{
	AttrNumber *attnums = definition_rejects_attnums(definition);
	Narrowing narrowing = {.input.push = narrowing_push};
	SinkSpec spec = {.method = SINK_APPEND, .takes_rejects = true};

	for (int i = 0; i < REJECTS_COLUMNS; i++)
	{
		if (i >= REJECTS_REQUIRED && attnums[i] == 0)
			continue;
		narrowing.columns[narrowing.count] = i;
		narrowing.attnums[narrowing.count++] = attnums[i];
	}
	spec.columns = rejects_some_columns(narrowing.columns, narrowing.count);
	narrowing.sink = sink_table_open(definition->rejects, &spec, narrowing.attnums);
	narrowing.sink->begin(narrowing.sink);
	rejects_end(&narrowing.input);
	(void) narrowing.sink->finish(narrowing.sink);
}

bool
batch_rejects_failed(void)
{
	return is_writing;
}

static void
name_option(void *argument)
{
	errcontext("storing the rows of option \"rejects\"");
}

void
batch_rejects_write(const Definition *definition)
{
	if (rejects_pending() == 0)
	{
		rejects_end(NULL);
		return;
	}

	ErrorContextCallback error_context = {error_context_stack, name_option, NULL};
	MemoryContext context = AllocSetContextCreate(TopTransactionContext, "streaming rejects writer", ALLOCSET_DEFAULT_SIZES);
	MemoryContext outer = MemoryContextSwitchTo(context);

	error_context_stack = &error_context;
	is_writing = true;
	write_pending(definition);
	is_writing = false;
	error_context_stack = error_context.previous;
	MemoryContextSwitchTo(outer);
}
