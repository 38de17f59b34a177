/*
 * A fragment after a stateful operator, in a careful batch.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "operator/fragment.h"
#include "operator/late_trace.h"
#include "operator/result_guard.h"
#include "operator/screen.h"
#include "reject/result.h"
#include "vector/row_stash.h"

struct ResultGuard
{
	RowConsumer input;
	RowConsumer holder;
	RowConsumer *output;
	Sink *const *sink;
	Operator *fragment;
	TupleDesc input_columns;
	RowStash *held;
	Meter *sender;
	bool only_filters;
	bool traces;
	bool raises;
	MemoryContext scratch;

	/* During a push. */
	const Rows *rows;
	const Rows *tried;
	Operator *op; /* NULL unless it can retract */
	const Retractable *methods;
};

static void
hold_rows(RowConsumer *self, const Rows *rows)
{
	ResultGuard *guard = (ResultGuard *) ((char *) self - offsetof(ResultGuard, holder));

	guard->sender = meter_current();
	row_stash_add(guard->held, rows);
}

static void
push_held(ResultGuard *guard, RowConsumer *consumer)
{
	int64 count = row_stash_count(guard->held);

	for (int64 next = 0; next < count;)
	{
		const Rows *rows = row_stash_read(guard->held, next, count);

		next += rows->count;
		rows_push(consumer, rows);
	}
}

/* Only a row that can be retracted gains from meeting the sink's errors here. */
static void
run_fragment(void *argument)
{
	ResultGuard *guard = argument;

	rows_push(fragment_input(guard->fragment, 0), guard->tried);
	fragment_drain(guard->fragment);
	if (guard->op != NULL && guard->sink != NULL && (*guard->sink)->write_ahead.push != NULL)
		push_held(guard, &(*guard->sink)->write_ahead);
}

static ErrorData *
attempt_span(void *argument, RowSpan span)
{
	ResultGuard *guard = argument;
	const Rows *part = rows_in_span(guard->rows, span);

	guard->tried = guard->op != NULL ? guard->methods->admit(guard->op, part) : part;
	if (guard->tried->count == 0)
		return NULL;
	(void) fragment_prepare(guard->fragment);

	ErrorData *error = NULL;

	if (guard->raises)
		run_fragment(guard);
	else
		error = attempt_on_rows(run_fragment, guard);
	if (error == NULL && guard->only_filters)
		rows_push(guard->output, guard->tried);
	else if (error == NULL && guard->traces && row_stash_count(guard->held) > 0)
		late_trace_push(&(LateTrace){guard->fragment, guard->input_columns, guard->held}, guard->tried, guard->sender, guard->output);
	else if (error == NULL && row_stash_count(guard->held) > 0)
	{
		Meter *caller = meter_switch(guard->sender);

		push_held(guard, guard->output);
		meter_switch(caller);
	}
	if (error != NULL && guard->op != NULL)
		guard->methods->retract(guard->op, part, guard->tried);
	row_stash_reset(guard->held);
	fragment_forget(guard->fragment);
	return error;
}

static void
refuse_row(void *argument, int row, ErrorData *error)
{
	const ResultGuard *guard = argument;

	if (guard->op == NULL || !results_are_skipped() || !screen_blame(guard->rows, row, error))
		result_set_aside(guard->input_columns, guard->rows, row, error);
}

static void
guard_rows(ResultGuard *guard, const Rows *rows)
{
	static const Halving halving = {attempt_span, refuse_row};
	MemoryContext caller = MemoryContextSwitchTo(guard->scratch);

	guard->rows = rows;
	halve_until_done(&halving, guard, (RowSpan){0, rows->count});
	MemoryContextSwitchTo(caller);
	MemoryContextReset(guard->scratch);
}

static void
guard_push(RowConsumer *self, const Rows *rows)
{
	((ResultGuard *) self)->op = NULL;
	guard_rows((ResultGuard *) self, rows);
}

void
push_retractably(Operator *op, const Retractable *methods, const Rows *rows)
{
	if (op->output->push != guard_push)
	{
		rows_push(op->output, methods->admit(op, rows));
		return;
	}

	ResultGuard *guard = (ResultGuard *) op->output;

	guard->op = op;
	guard->methods = methods;
	guard_rows(guard, rows);
}

ResultGuard *
result_guard_create(TupleDesc columns, RowConsumer *output, Sink *const *sink)
{
	ResultGuard *guard = palloc0(sizeof(ResultGuard));

	guard->input.push = guard_push;
	guard->holder.push = hold_rows;
	guard->output = output;
	guard->sink = sink;
	guard->held = row_stash_create(columns);
	guard->scratch = AllocSetContextCreate(CurrentMemoryContext, "streaming result guard", ALLOCSET_DEFAULT_SIZES);
	return guard;
}

void
result_guard_only_filter(ResultGuard *guard)
{
	guard->only_filters = true;
}

void
result_guard_trace_late_rows(ResultGuard *guard, bool does_no_more)
{
	guard->traces = true;
	guard->raises = does_no_more;
}

RowConsumer *
result_guard_holder(ResultGuard *guard)
{
	return &guard->holder;
}

RowConsumer *
result_guard_input(ResultGuard *guard, Operator *fragment, TupleDesc columns)
{
	guard->fragment = fragment;
	guard->input_columns = columns;
	return &guard->input;
}
