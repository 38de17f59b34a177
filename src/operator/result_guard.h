/*
 * A fragment after a stateful operator, in a careful batch.  Its output is held
 * back until a vector has raised no error, and rows that raise one are set aside.
 */
#ifndef STREAMING_RESULT_GUARD_H
#define STREAMING_RESULT_GUARD_H

#include "operator/operator.h"
#include "sink/sink.h"
#include "vector/row_stash.h"

typedef struct ResultGuard ResultGuard;

/* "sink" is where a batch's sink is found, if the output goes there; else NULL. */
extern ResultGuard *result_guard_create(TupleDesc columns, RowConsumer *output, Sink *const *sink);

/* What the fragment is to push to, and what is then to stand for its one input. */
extern RowConsumer *result_guard_holder(ResultGuard *guard);
extern RowConsumer *result_guard_input(ResultGuard *guard, Operator *fragment, TupleDesc columns);

/* Makes it pass on the good rows of its input, in place of the fragment's output. */
extern void result_guard_only_filter(ResultGuard *guard);

/* See late_trace.h.  With "does_no_more", errors are raised as if there were no guard. */
extern void result_guard_trace_late_rows(ResultGuard *guard, bool does_no_more);

/* Makes it write the sink while the rows are on trial, so that it meets the sink's errors too. */
extern void result_guard_write_ahead(ResultGuard *guard);

/*
 * Says that its input is groups with this key, so that one which fails becomes a
 * suspect (see reject/suspects.h).  "sink" is that of the plan; if it is written
 * by key, the guard removes the groups' earlier rows.
 */
extern void result_guard_take_groups(ResultGuard *guard, TupleDesc key, const SinkSpec *sink);

/* The data error that these input rows would meet together, or NULL.  Nothing is written. */
extern ErrorData *result_guard_try(ResultGuard *guard, RowStash *rows);

/* An operator that passes on some of its input rows as they are, and can forget that they came. */
typedef struct Retractable
{
	/* Changes the state, and returns the rows to pass on. */
	const Rows *(*admit)(Operator *op, const Rows *rows);

	/* Undoes the last admit(), which was given "rows" and returned "admitted". */
	void (*retract)(Operator *op, const Rows *rows, const Rows *admitted);
} Retractable;

/* Pushes what it admits to its output.  If that is a guard, a row that fails there leaves no trace in the state. */
extern void push_retractably(Operator *op, const Retractable *methods, const Rows *rows);

#endif
