/*
 * Finding the source rows of what is late after a deduplication or a LIMIT.
 *
 * These pass rows on unchanged.  So the fragment after them is run again on parts
 * of its input, and the rows that give late output are blamed at the gate before them.
 */
#include "postgres.h"

#include "operator/fragment.h"
#include "operator/late_trace.h"
#include "operator/screen.h"
#include "reject/blame.h"
#include "reject/result.h"
#include "runtime/attempt.h"

typedef struct Search
{
	const LateTrace *trace;
	const LateRows *late;
	const Rows *input;
	RowSpan span;
	bool found;
} Search;

static void
try_span(void *argument)
{
	Search *search = argument;
	const LateTrace *trace = search->trace;
	uint16 selected[VECTOR_ROWS];

	rows_push(fragment_input(trace->fragment, 0), rows_in_span(search->input, search->span));
	fragment_drain(trace->fragment);
	for (int64 next = 0; next < row_stash_count(trace->held) && !search->found;)
	{
		const Rows *rows = row_stash_read(trace->held, next, row_stash_count(trace->held));

		next += rows->count;
		search->found = search->late->select(search->late, rows, selected) > 0;
	}
}

static bool
gives_late_rows(Search *search, RowSpan span)
{
	search->span = span;
	search->found = false;
	row_stash_reset(search->trace->held);
	fragment_forget(search->trace->fragment);

	/* What a function writes is not to be written twice. */
	ErrorData *error = attempt_subtransaction(try_span, search, ATTEMPT_UNDO);

	if (error != NULL)
		ReThrowError(error);
	return search->found;
}

/* Some of these rows give late ones. */
static void
blame_span(Search *search, RowSpan span)
{
	int half = span.count / 2;
	RowSpan halves[] = {{span.first, half}, {span.first + half, span.count - half}};

	if (span.count == 1)
	{
		if (!screen_blame(search->input, span.first, &(ErrorData){.sqlerrcode = BLAME_LATE}))
			rejects_add_late_row(search->trace->input_columns, search->input, span.first);
		return;
	}
	for (size_t i = 0; i < lengthof(halves); i++)
	{
		if (gives_late_rows(search, halves[i]))
			blame_span(search, halves[i]);
	}
}

void
late_trace_push(const LateTrace *trace, const Rows *input, Meter *sender, RowConsumer *consumer)
{
	Search search = {.trace = trace, .input = input};
	Meter *caller = meter_switch(sender);

	for (int64 next = 0; next < row_stash_count(trace->held);)
	{
		const Rows *rows = row_stash_read(trace->held, next, row_stash_count(trace->held));

		next += rows->count;

		const LateRows *late = late_rows_push_watched(consumer, rows);

		search.late = late != NULL ? late : search.late;
	}
	meter_switch(caller);
	if (search.late != NULL)
		blame_span(&search, (RowSpan){0, input->count});
}
