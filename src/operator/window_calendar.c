/*
 * Windows of months, or on the clock of a time zone.
 *
 * A "position" is a wall time in the shape's unit: microseconds or months.
 */
#include "postgres.h"

#include "utils/datetime.h"

#include "operator/expiry.h"
#include "operator/window_calendar.h"
#include "operator/window_zone.h"

/* The calendar repeats every 400 years, which keeps date2j and j2date in their range. */
#define CYCLE_DAYS 146097
#define CYCLE_MONTHS 4800

/* Zones that crossed the date line have gone back a day. */
#define MAX_SETBACK (26 * USECS_PER_HOUR)
#define MONDAY_BEFORE_EPOCH (-3 * USECS_PER_DAY)

typedef struct Grid
{
	const WindowShape *shape;
	const pg_tz *clock;
	int64 phase;
} Grid;

static Grid
grid_of(const WindowShape *shape, const pg_tz *zone)
{
	Grid grid = {.shape = shape, .clock = shape->of_wall_times ? NULL : zone, .phase = shape->phase};

	if (zone != NULL && !shape->in_months && shape->slide % (7 * USECS_PER_DAY) == 0)
		grid.phase = floor_remainder(grid.phase + MONDAY_BEFORE_EPOCH, shape->slide);
	return grid;
}

static bool
has_laps(const WindowShape *shape)
{
	return !shape->in_months && shape->size < USECS_PER_DAY && shape->size % shape->slide == 0;
}

/* The last position at which a window starts, up to this one. */
static int64
round_down(const Grid *grid, int64 position)
{
	return position - floor_remainder(position - grid->phase, grid->shape->slide);
}

static int64
position_reached(const Grid *grid, Timestamp time)
{
	Timestamp wall = zone_wall_reached(grid->clock, time);
	int year;
	int month;
	int day;

	if (!grid->shape->in_months)
		return wall;
	if (pg_sub_s64_overflow(wall, grid->shape->shift, &wall))
		window_out_of_range();

	int64 days = floor_quotient(wall, USECS_PER_DAY);

	j2date(POSTGRES_EPOCH_JDATE + (int) floor_remainder(days, CYCLE_DAYS), &year, &month, &day);
	return floor_quotient(days, CYCLE_DAYS) * CYCLE_MONTHS + (int64) (year - 2000) * MONTHS_PER_YEAR + month - 1;
}

static Timestamp
time_reaching(const Grid *grid, int64 position)
{
	Timestamp wall = position;

	if (grid->shape->in_months)
	{
		int month = (int) floor_remainder(position, CYCLE_MONTHS);
		int64 days = floor_quotient(position, CYCLE_MONTHS) * CYCLE_DAYS +
					 date2j(2000 + month / MONTHS_PER_YEAR, month % MONTHS_PER_YEAR + 1, 1) - POSTGRES_EPOCH_JDATE;

		if (pg_mul_s64_overflow(days, USECS_PER_DAY, &wall))
			return DT_NOEND;
		wall = time_plus(wall, grid->shape->shift);
	}
	return zone_time_reaching(grid->clock, wall);
}

static Timestamp
lap_start(const Grid *grid, Timestamp time)
{
	for (;;)
	{
		int64 offset = zone_span_at(grid->clock, time).offset;
		Timestamp wall = round_down(grid, time + offset);
		Timestamp start = wall - offset;

		for (Timestamp change; (change = zone_span_at(grid->clock, start).until) <= time;)
			start = change;
		if (start == wall - offset || round_down(grid, start - 1 + zone_span_at(grid->clock, start - 1).offset) != wall)
			return start;
		time = start - 1;
	}
}

static Timestamp
lap_end(const Grid *grid, Timestamp time)
{
	if (time >= END_TIMESTAMP)
		return time;

	ClockSpan span = zone_span_at(grid->clock, time);
	Timestamp wall = round_down(grid, time + span.offset);

	for (;;)
	{
		Timestamp end = time_plus(wall, grid->shape->slide - span.offset);
		Timestamp change = span.until;

		if (end < change)
			return end;
		span = zone_span_at(grid->clock, change);
		if (change + span.offset <= wall || change + span.offset - wall >= grid->shape->slide)
			return change;
	}
}

static Timestamp
end_of_laps(const Grid *grid, Timestamp time)
{
	int64 slide = grid->shape->slide;

	for (int64 left = grid->shape->size / slide; left > 0 && time < END_TIMESTAMP;)
	{
		time = lap_end(grid, time);
		if (--left == 0 || time >= END_TIMESTAMP)
			break;

		ClockSpan span = zone_span_at(grid->clock, time);

		/* Laps are all alike until the clock changes. */
		if (round_down(grid, time + span.offset) == time + span.offset)
		{
			int64 alike = (Min(span.until - 1, time + left * slide) - time) / slide;

			time += alike * slide;
			left -= alike;
		}
	}
	return time;
}

static void
add_window(CalendarWindows *windows, const WindowShape *shape, Timestamp start, Timestamp end)
{
	if (start < MIN_TIMESTAMP || end >= END_TIMESTAMP)
		window_out_of_range();

	/* Eviction relies on this, and only a made-up POSIX zone breaks it. */
	if (end - start > calendar_longest(shape))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("a window's time zone sets its clocks back too far"),
				 errhint("Give a name from pg_timezone_names.")));
	if (windows->count == windows->capacity)
	{
		int capacity = Max(2 * windows->capacity, 1);
		Size size = capacity * sizeof(WindowBounds);

		windows->bounds = windows->bounds == NULL ? MemoryContextAlloc(windows->context, size) : repalloc(windows->bounds, size);
		windows->capacity = capacity;
	}
	windows->bounds[windows->count++] = (WindowBounds){start, end};
}

/* Returns the times that have just these windows. */
static WindowBounds
add_by_laps(CalendarWindows *windows, const Grid *grid, Timestamp time)
{
	WindowBounds lap = {lap_start(grid, time), lap_end(grid, time)};
	WindowBounds window = lap;
	int64 count = grid->shape->size / grid->shape->slide;

	for (int64 i = 1; i < count; i++)
		window.start = lap_start(grid, window.start - 1);
	for (int64 i = 0; i < count; i++)
	{
		add_window(windows, grid->shape, window.start, window.end);
		window = (WindowBounds){lap_end(grid, window.start), lap_end(grid, window.end)};
	}
	return lap;
}

/* The position of the first window that has not ended when the clock has reached this one. */
static int64
first_open(const Grid *grid, int64 reached)
{
	return time_plus(round_down(grid, reached - grid->shape->size), grid->shape->slide);
}

/* Likewise returns the times that have just these windows. */
static WindowBounds
add_by_positions(CalendarWindows *windows, const Grid *grid, Timestamp time)
{
	const WindowShape *shape = grid->shape;
	int64 reached = position_reached(grid, time);
	int64 position = first_open(grid, reached);
	Timestamp start = time_reaching(grid, position);
	WindowBounds same = {time_reaching(grid, round_down(grid, reached - shape->size) + shape->size),
						 time_reaching(grid, time_plus(position, shape->size))};

	while (position <= reached)
	{
		Timestamp end = time_reaching(grid, time_plus(position, shape->size));

		position = time_plus(position, shape->slide);

		Timestamp next = time_reaching(grid, position);

		/* Where the clock skips a whole slide, the next window stands for both. */
		if (next > start)
			add_window(windows, shape, start, end);
		same.start = Max(same.start, start);
		start = next;
	}
	same.end = Min(same.end, start);
	return same;
}

void
calendar_compute(CalendarWindows *windows, const WindowShape *shape, const pg_tz *zone, Timestamp time)
{
	Grid grid = grid_of(shape, zone);

	/* An error must not leave half an answer to be found. */
	windows->until = windows->from;
	windows->count = 0;

	WindowBounds same = has_laps(shape) ? add_by_laps(windows, &grid, time) : add_by_positions(windows, &grid, time);

	windows->zone = zone;
	windows->from = same.start;
	windows->until = same.end;
}

Timestamp
calendar_end_of(const WindowShape *shape, Timestamp start)
{
	Grid grid = grid_of(shape, shape->zone);

	if (!IS_VALID_TIMESTAMP(start))
		return start;
	if (has_laps(shape))
		return end_of_laps(&grid, start);
	return time_reaching(&grid, time_plus(round_down(&grid, position_reached(&grid, start)), shape->size));
}

Timestamp
calendar_last_ended(const WindowShape *shape, Timestamp time)
{
	Grid grid = grid_of(shape, shape->zone);

	if (!IS_VALID_TIMESTAMP(time))
		return time;
	if (!has_laps(shape))
		return time_reaching(&grid, first_open(&grid, position_reached(&grid, time))) - 1;
	for (int64 left = shape->size / shape->slide; left > 0; left--)
		time = lap_start(&grid, time) - 1;
	return time;
}

int64
calendar_longest(const WindowShape *shape)
{
	int64 length = shape->size;

	if (shape->in_months)
		length = (shape->size / MONTHS_PER_YEAR * 366 + shape->size % MONTHS_PER_YEAR * 31) * USECS_PER_DAY;
	if (!shape->is_zoned || shape->of_wall_times)
		return length;
	return length + (has_laps(shape) ? length : MAX_SETBACK);
}

int64
calendar_shortest(const WindowShape *shape)
{
	int64 length = shape->size;

	if (shape->in_months)
		length = (shape->size / MONTHS_PER_YEAR * 365 + shape->size % MONTHS_PER_YEAR * 28) * USECS_PER_DAY;

	/* No zone has skipped more than one has gone back. */
	return shape->is_zoned && !shape->of_wall_times ? Max(length - MAX_SETBACK, 0) : length;
}

bool
calendar_nests(const WindowShape *inner, const WindowShape *outer)
{
	if (inner->size != inner->slide || inner->zone != outer->zone || inner->is_zoned != outer->is_zoned ||
		(has_laps(outer) && !has_laps(inner)))
		return false;
	if (outer->in_months && !inner->in_months)
		return USECS_PER_DAY % inner->size == 0 && floor_remainder(outer->shift, inner->size) == inner->phase;
	return inner->in_months == outer->in_months && inner->shift == outer->shift && outer->size % inner->size == 0 &&
		   outer->slide % inner->size == 0 &&
		   grid_of(outer, outer->zone).phase % inner->size == grid_of(inner, inner->zone).phase;
}
