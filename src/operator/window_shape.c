/*
 * Checking the arguments of tumble and hop.
 */
#include "postgres.h"

#include "common/int.h"

#include "operator/window_shape.h"

/* Far from overflow, whatever valid time it is added to. */
#define MAX_WINDOW_DAYS 3652500

static int64
length_of(const Interval *interval, const char *what)
{
	int64 length;

	if (interval == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				 errmsg("a window's %s cannot be NULL", what),
				 errhint("Give an interval, such as '1 minute'.")));
	if (INTERVAL_NOT_FINITE(interval))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("a window's %s cannot be infinite", what),
				 errhint("Give a finite interval, or group without a window.")));
	if (interval->month != 0)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("a window's %s in months or years is not supported yet", what),
				 errhint("Give it in weeks, days or smaller units, or group by date_trunc() in update mode.")));
	if (pg_mul_s64_overflow(interval->day, USECS_PER_DAY, &length) ||
		pg_add_s64_overflow(length, interval->time, &length) ||
		length / USECS_PER_DAY > MAX_WINDOW_DAYS || length / USECS_PER_DAY < -MAX_WINDOW_DAYS)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("a window's %s is too long", what),
				 errhint("The limit is %d days.", MAX_WINDOW_DAYS)));
	return length;
}

static int64
positive_length_of(const Interval *interval, const char *what)
{
	int64 length = length_of(interval, what);

	if (length <= 0)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("a window's %s must be greater than zero", what),
				 errhint("Give a positive interval, such as '1 minute'.")));
	return length;
}

WindowShape
window_shape(const Interval *size, const Interval *slide, const Interval *offset, bool has_timezone)
{
	WindowShape shape;

	if (has_timezone)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("windows with a time zone are not supported yet"),
				 errhint("Use start_offset for a zone with a fixed offset.")));
	shape.size = positive_length_of(size, "size");
	shape.slide = positive_length_of(slide, "slide");
	shape.phase = floor_remainder(UNIX_EPOCH_TIMESTAMP + length_of(offset, "start_offset"), shape.slide);
	if ((shape.size - 1) / shape.slide >= MAX_WINDOWS_PER_ROW)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("a row cannot be in more than %d windows", MAX_WINDOWS_PER_ROW),
				 errhint("Use a longer slide or a shorter size.")));
	return shape;
}

WindowShape
window_panes(const WindowShape *shape)
{
	int64 length = shape->size;
	int64 rest = shape->slide;

	while (rest != 0)
	{
		int64 next = length % rest;

		length = rest;
		rest = next;
	}
	return (WindowShape){.size = length, .slide = length, .phase = shape->phase % length};
}

void
window_out_of_range(void)
{
	ereport(ERROR,
			(errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
			 errmsg("window is out of the range of timestamps")));
}
