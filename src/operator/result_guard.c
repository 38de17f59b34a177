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
#include "reject/suspects.h"
#include "runtime/attempt.h"
#include "runtime/skipped.h"

struct ResultGuard
{
	RowConsumer input;
	RowConsumer holder;
	RowConsumer *output;
	Sink *const *sink;
	Operator *fragment;
	TupleDesc input_columns;
	TupleDesc output_columns;
	RowStash *held;
	Meter *sender;
	bool only_filters;
	bool traces;
	bool raises;
	bool writes_ahead;
	TupleDesc group_key;	/* if the input is groups */
	const SinkSpec *by_key; /* if they replace rows of the sink */
	MemoryContext scratch;
	RowStash *previewed;

	/* During a push. */
	const Rows *rows;
	const Rows *tried;
	bool reached_sink;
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
push_stash(RowStash *stash, RowConsumer *consumer)
{
	int64 count = row_stash_count(stash);

	for (int64 next = 0; next < count;)
	{
		const Rows *rows = row_stash_read(stash, next, count);

		next += rows->count;
		rows_push(consumer, rows);
	}
}

static void
remove_groups(const ResultGuard *guard, Sink *sink, const Rows *groups)
{
	rows_push(&sink->remove, &(Rows){groups->count, guard->group_key->natts, groups->columns});
}

static Sink *
sink_parts(const ResultGuard *guard)
{
	return guard->sink != NULL ? (*guard->sink)->parts : NULL;
}

static void
raise_unless_of_rows(const ResultGuard *guard, ErrorData *error)
{
	if (guard->reached_sink && sink_parts(guard) != NULL)
		(*guard->sink)->raise_unless_of_rows(*guard->sink, error);
}

/* Writes what the fragment has made of "tried", or if that is NULL, of "previewed". */
static void
write_ahead(ResultGuard *guard)
{
	Sink *parts = sink_parts(guard);

	guard->reached_sink = true;
	if (parts == NULL)
	{
		if (guard->sink != NULL && (*guard->sink)->write_ahead.push != NULL)
			push_stash(guard->held, &(*guard->sink)->write_ahead);
		return;
	}

	int64 count = guard->tried != NULL ? guard->tried->count : row_stash_count(guard->previewed);

	parts->begin(parts);
	if (!guard->by_key->one_row_per_key || row_stash_count(guard->held) < count)
	{
		for (int64 next = 0; next < count;)
		{
			const Rows *groups = guard->tried != NULL ? guard->tried : row_stash_read(guard->previewed, next, count);

			next += groups->count;
			remove_groups(guard, parts, groups);
		}
	}
	push_stash(guard->held, &parts->write);
	(void) parts->finish(parts);
}

static void
run_fragment(void *argument)
{
	ResultGuard *guard = argument;

	guard->reached_sink = false;
	row_stash_reset(guard->held);
	if (guard->tried != NULL)
		rows_push(fragment_input(guard->fragment, 0), guard->tried);
	else
		push_stash(guard->previewed, fragment_input(guard->fragment, 0));
	fragment_drain(guard->fragment);
	if (guard->op != NULL || guard->writes_ahead)
		write_ahead(guard);
}

ErrorData *
result_guard_try(ResultGuard *guard, RowStash *rows)
{
	Meter *meter = meter_current();

	guard->tried = NULL;
	guard->previewed = rows;
	(void) fragment_prepare(guard->fragment);

	ErrorData *error = attempt_subtransaction(run_fragment, guard, ATTEMPT_UNDO);

	meter_switch(meter);
	if (error != NULL && !is_data_error(error))
		ReThrowError(error);
	if (error != NULL)
		raise_unless_of_rows(guard, error);
	row_stash_reset(guard->held);
	fragment_forget(guard->fragment);
	return error;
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
	if (error == NULL && guard->by_key != NULL && sink_parts(guard) == NULL)
		remove_groups(guard, *guard->sink, guard->tried);
	if (error == NULL && guard->only_filters)
		rows_push(guard->output, guard->tried);
	else if (error == NULL && guard->traces && row_stash_count(guard->held) > 0)
		late_trace_push(&(LateTrace){guard->fragment, guard->input_columns, guard->held}, guard->tried, guard->sender, guard->output);
	else if (error == NULL && row_stash_count(guard->held) > 0)
	{
		Meter *caller = meter_switch(guard->sender);

		push_stash(guard->held, guard->output);
		meter_switch(caller);
	}
	if (error != NULL && guard->op != NULL)
		guard->methods->retract(guard->op, part, guard->tried);
	fragment_forget(guard->fragment);
	return error;
}

/* For the row that was tried last: sets aside what the sink has refused, or else the fragment's input. */
static void
set_result_aside(const ResultGuard *guard, ErrorData *error)
{
	int64 count = guard->reached_sink ? row_stash_count(guard->held) : 0;

	if (count == 0)
		result_set_aside(guard->input_columns, guard->tried, 0, error);
	for (int64 i = 0; i < count; i++)
		result_set_aside(guard->output_columns, row_stash_read(guard->held, i, i + 1), 0, error);
}

static void
refuse_group(const ResultGuard *guard, ErrorData *error)
{
	raise_unless_of_rows(guard, error);
	if (suspects_add(guard->group_key, guard->tried))
		return;
	set_result_aside(guard, error);
	if (guard->by_key != NULL)
		remove_groups(guard, *guard->sink, guard->tried);
}

static void
refuse_row(void *argument, int row, ErrorData *error)
{
	const ResultGuard *guard = argument;

	if (guard->group_key != NULL)
		refuse_group(guard, error);
	else if (guard->op == NULL)
		set_result_aside(guard, error);
	else if (!results_are_skipped() || !screen_blame(guard->rows, row, error))
		result_set_aside(guard->input_columns, guard->rows, row, error);
}

static void
guard_rows(ResultGuard *guard, const Rows *rows)
{
	static const Halving halving = {attempt_span, refuse_row};
	MemoryContext caller = MemoryContextSwitchTo(guard->scratch);

	guard->rows = rows;
	halve_until_done(&halving, guard, (RowSpan){0, rows->count});
	row_stash_reset(guard->held);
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
	guard->output_columns = columns;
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

void
result_guard_write_ahead(ResultGuard *guard)
{
	guard->writes_ahead = true;
}

void
result_guard_take_groups(ResultGuard *guard, TupleDesc key, const SinkSpec *sink)
{
	guard->group_key = key;
	guard->by_key = sink->method == SINK_BY_KEY ? sink : NULL;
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
