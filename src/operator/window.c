/*
 * tumble and hop: giving a row for each window that holds its time.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/timestamp.h"

#include "operator/carry.h"
#include "operator/steps.h"
#include "operator/window_calendar.h"
#include "operator/window_zone.h"
#include "vector/bounds.h"
#include "vector/simd.h"

/* The last windows are kept for so many zones, and for fewer if a row has very many. */
#define MAX_RECENT_ZONES 256
#define MAX_RECENT_WINDOWS MAX_WINDOWS_PER_ROW

typedef struct Window
{
	RowConsumer input;
	RowConsumer *output;
	VectorExpr *time;
	VectorExpr *zone; /* if each row has its own */
	WindowShape shape;
	CalendarWindows *recent;
	int nrecent;
	Carry carry;
	Datum starts[VECTOR_ROWS];
	Datum ends[VECTOR_ROWS];
	uint16 origins[VECTOR_ROWS];
} Window;

static void
emit_bounds(Window *window, Rows *rows)
{
	rows->columns[rows->ncolumns - 2] = (Vector){window->starts, NULL};
	rows->columns[rows->ncolumns - 1] = (Vector){window->ends, NULL};
	rows_push(window->output, rows);
}

static void
emit(Window *window, Rows *rows)
{
	for (int i = 0; i < rows->count; i++)
		window->ends[i] = TimestampGetDatum(DatumGetTimestamp(window->starts[i]) + window->shape.size);
	emit_bounds(window, rows);
}

SIMD_FUNCTION(void, place_in_two, (const Datum *restrict times, int count, Timestamp first, int64 size, Datum *restrict starts, Datum *restrict ends),
			  (times, count, first, size, starts, ends))
{
	for (int row = 0; row < count; row++)
	{
		Timestamp start = (Timestamp) times[row] >= first + size ? first + size : first;

		starts[row] = start;
		ends[row] = start + size;
	}
}

/* Divides by multiplying: the quotient that gives is right, or one too small. */
static void
place_in_many(const Datum *times, int count, Timestamp first, uint64 size, Datum *restrict starts, Datum *restrict ends)
{
	uint64 reciprocal = PG_UINT64_MAX / size;

	for (int row = 0; row < count; row++)
	{
		uint64 distance = times[row] - first;
		uint64 into = distance - (uint64) (((uint128) distance * reciprocal) >> 64) * size;

		starts[row] = times[row] - (into >= size ? into - size : into);
		ends[row] = starts[row] + size;
	}
}

/* For a vector in which each row has a window.  Times out of order would defeat any branch here. */
static bool
tumble_all(Window *window, const Vector *times, int count)
{
	int64 size = window->shape.size;
	Timestamp first = 0;
	Timestamp last = 0;
	Bounds bounds;

	if (times->nulls != NULL || count == 0)
		return false;
	bounds = vector_bounds(times, count);
	if (TIMESTAMP_NOT_FINITE(bounds.least) || TIMESTAMP_NOT_FINITE(bounds.greatest))
		return false;
	windows_of(&window->shape, bounds.least, &first);
	windows_of(&window->shape, bounds.greatest, &last);
	if (last <= first + size)
		place_in_two(times->values, count, first, size, window->starts, window->ends);
	else
		place_in_many(times->values, count, first, size, window->starts, window->ends);
	return true;
}

static void
tumble_push(RowConsumer *self, const Rows *rows)
{
	Window *window = (Window *) self;
	Vector times = vector_expr_eval(window->time, rows);
	Timestamp start = 0;
	uint64 span = 0; /* of the previous row's window, which saves most divisions */
	int count = 0;

	if (tumble_all(window, &times, rows->count))
	{
		emit_bounds(window, carry_all(&window->carry, rows));
		return;
	}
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

static void
calendar_push(RowConsumer *self, const Rows *rows)
{
	Window *window = (Window *) self;
	Vector times = vector_expr_eval(window->time, rows);
	Vector zones = window->zone != NULL ? vector_expr_eval(window->zone, rows) : (Vector){0};
	const pg_tz *zone = window->shape.zone;
	CalendarWindows *found = window->recent;
	bool repeats = window->shape.size > window->shape.slide;
	int count = 0;

	for (int row = 0; row < rows->count; row++)
	{
		Timestamp time = DatumGetTimestamp(times.values[row]);

		if (vector_is_null(&times, row) || TIMESTAMP_NOT_FINITE(time))
			continue;
		if (zones.values != NULL)
		{
			zone = vector_is_null(&zones, row) ? NULL : zone_named(zones.values[row]);
			found = &window->recent[murmurhash32((uint32) (uintptr_t) zone) % window->nrecent];
		}
		calendar_find(found, &window->shape, zone, time);
		for (int i = 0; i < found->count; i++)
		{
			window->starts[count] = TimestampGetDatum(found->bounds[i].start);
			window->ends[count] = TimestampGetDatum(found->bounds[i].end);
			window->origins[count++] = row;
			if (repeats && count == VECTOR_ROWS)
			{
				CHECK_FOR_INTERRUPTS();
				emit_bounds(window, carry_rows(&window->carry, rows, window->origins, count));
				count = 0;
			}
		}
	}
	emit_bounds(window, repeats ? carry_rows(&window->carry, rows, window->origins, count) : carry_selected(&window->carry, rows, window->origins, count));
}

static void
use_calendar(Window *window, VectorExpr *zone)
{
	int64 affordable = MAX_RECENT_WINDOWS / ((window->shape.size - 1) / window->shape.slide + 1);

	window->input.push = calendar_push;
	window->zone = zone;
	window->nrecent = zone == NULL ? 1 : (int) Min(affordable, MAX_RECENT_ZONES);
	window->recent = palloc0(window->nrecent * sizeof(CalendarWindows));
	for (int i = 0; i < window->nrecent; i++)
		window->recent[i].context = CurrentMemoryContext;
}

RowConsumer *
window_create(VectorExpr *time, VectorExpr *zone, const WindowShape *shape, const StepLayout *layout)
{
	Window *window = palloc0(sizeof(Window));

	window->input.push = shape->size == shape->slide ? tumble_push : hop_push;
	window->output = layout->output;
	window->time = time;
	window->shape = *shape;
	if (is_calendar(shape))
		use_calendar(window, zone);
	carry_init(&window->carry, layout->carried, layout->input_width + 2);
	return &window->input;
}
