/*
 * Telling option "rejects" of the rows that an operator drops as late.
 *
 * The screen finds their source rows, if need be by way of late_trace.c.  Any other
 * row that has passed an earlier stateful operator is kept as it reached this one.
 */
#include "postgres.h"

#include "operator/late.h"
#include "operator/screen.h"

typedef struct Watch
{
	const Rows *rows;
	const LateRows *dropper;
} Watch;

typedef struct LateReporter
{
	Operator base;
	LateRows late;
	Timestamp watermark;
} LateReporter;

static Watch watch;

/* The latest comes first, since a test for one input stands before the operator's own. */
void
late_rows_declare(LateRows *late, OperatorState *state, const RowConsumer *input)
{
	late->input = input;
	state->late_tests = lcons(late, state->late_tests);
}

static void
reporter_push(RowConsumer *self, const Rows *rows)
{
	LateReporter *reporter = (LateReporter *) self;

	late_rows_report(&reporter->late, rows);
	rows_push(reporter->base.output, rows);
}

static void
reporter_begin(Operator *self, const BatchInfo *batch)
{
	((LateReporter *) self)->watermark = batch->late_watermark;
}

Operator *
late_reporter_create(const OperatorState *state, const RowConsumer *input, RowConsumer *output)
{
	ListCell *cell;

	foreach(cell, state->late_tests)
	{
		LateRows *late = lfirst(cell);

		if ((late->input != NULL && late->input != input) || late->expiry->column < 0)
			continue;

		LateReporter *reporter = palloc(sizeof(LateReporter));

		*reporter = (LateReporter){{.input.push = reporter_push, .output = output, .begin = reporter_begin}, *late};
		reporter->late.watermark = &reporter->watermark;
		late->is_reported_ahead = true;
		return &reporter->base;
	}
	return NULL;
}

int
late_rows_select_expired(const LateRows *self, const Rows *rows, uint16 *selected)
{
	int count = 0;

	for (int row = 0; row < rows->count; row++)
	{
		selected[count] = row;
		count += is_expired(expiry_of(self->expiry, rows->columns, row), *self->watermark);
	}
	return count;
}

static bool
holds_late_row(void *arg, const Rows *rows)
{
	const LateRows *late = arg;
	uint16 selected[VECTOR_ROWS];

	return late->select(late, rows, selected) > 0;
}

void
late_rows_reject(LateRows *late, const Rows *rows)
{
	uint16 selected[VECTOR_ROWS];
	int count = late->select(late, rows, selected);

	if (count == 0 || screen_note_late(holds_late_row, late))
		return;
	if (rows == watch.rows)
	{
		watch.dropper = late;
		return;
	}
	for (int i = 0; i < count; i++)
		rejects_add_late_row(late->columns, rows, selected[i]);
}

void
late_rows_push_part(RowConsumer *consumer, const Rows *whole, const Rows *part)
{
	bool is_watched = watch.rows == whole;

	if (is_watched)
		watch.rows = part;
	rows_push(consumer, part);
	if (is_watched)
		watch.rows = whole;
}

const LateRows *
late_rows_push_watched(RowConsumer *consumer, const Rows *rows)
{
	watch = (Watch){rows, NULL};
	PG_TRY();
	{
		rows_push(consumer, rows);
	}
	PG_FINALLY();
	{
		watch.rows = NULL;
	}
	PG_END_TRY();
	return watch.dropper;
}
