/*
 * tumble and hop: giving a row for each window that holds its time.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "operator/carry.h"
#include "operator/steps.h"

typedef struct Window
{
	RowConsumer input;
	RowConsumer *output;
	VectorExpr *time;
	WindowShape shape;
	Carry carry;
	Datum starts[VECTOR_ROWS];
	Datum ends[VECTOR_ROWS];
	uint16 origins[VECTOR_ROWS];
} Window;

static void
emit(Window *window, Rows *rows)
{
	for (int i = 0; i < rows->count; i++)
		window->ends[i] = TimestampGetDatum(DatumGetTimestamp(window->starts[i]) + window->shape.size);
	rows->columns[rows->ncolumns - 2] = (Vector){window->starts, NULL};
	rows->columns[rows->ncolumns - 1] = (Vector){window->ends, NULL};
	rows_push(window->output, rows);
}

static void
tumble_push(RowConsumer *self, const Rows *rows)
{
	Window *window = (Window *) self;
	Vector times = vector_expr_eval(window->time, rows);
	Timestamp start = 0;
	uint64 span = 0; /* of the previous row's window, which saves most divisions */
	int count = 0;

	for (int row = 0; row < rows->count; row++)
	{
		Timestamp time = DatumGetTimestamp(times.values[row]);

		if (vector_is_null(&times, row))
			continue;
		if ((uint64) time - (uint64) start >= span)
		{
			if (TIMESTAMP_NOT_FINITE(time))
				continue;
			windows_of(&window->shape, time, &start);
			span = window->shape.size;
		}
		window->starts[count] = TimestampGetDatum(start);
		window->origins[count++] = row;
	}
	emit(window, carry_selected(&window->carry, rows, window->origins, count));
}

static void
hop_push(RowConsumer *self, const Rows *rows)
{
	Window *window = (Window *) self;
	Vector times = vector_expr_eval(window->time, rows);
	int count = 0;

	for (int row = 0; row < rows->count; row++)
	{
		Timestamp time = DatumGetTimestamp(times.values[row]);
		Timestamp first = 0;

		if (vector_is_null(&times, row) || TIMESTAMP_NOT_FINITE(time))
			continue;

		int nwindows = windows_of(&window->shape, time, &first);

		for (int i = 0; i < nwindows; i++)
		{
			window->starts[count] = TimestampGetDatum(first + i * window->shape.slide);
			window->origins[count++] = row;
			if (count == VECTOR_ROWS)
			{
				CHECK_FOR_INTERRUPTS();
				emit(window, carry_rows(&window->carry, rows, window->origins, count));
				count = 0;
			}
		}
	}
	emit(window, carry_rows(&window->carry, rows, window->origins, count));
}

RowConsumer *
window_create(VectorExpr *time, const WindowShape *shape, const StepLayout *layout)
{
	Window *window = palloc0(sizeof(Window));

	window->input.push = shape->size == shape->slide ? tumble_push : hop_push;
	window->output = layout->output;
	window->time = time;
	window->shape = *shape;
	carry_init(&window->carry, layout->carried, layout->input_width + 2);
	return &window->input;
}
