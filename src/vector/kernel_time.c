/*
 * Kernels that round times down, as the keys of a GROUP BY over time do, and
 * that convert them.
 */
#include "postgres.h"

#include <math.h>

#include "common/int.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/fmgroids.h"

#include "vector/clock.h"

#define CONSTANT_UNIT "a constant unit, from a millisecond to a year"
#define CONSTANT_ZONE "a constant zone, which is UTC or has a name such as Europe/Paris"
#define UNIT_AND_ZONE "a constant unit, from a millisecond to a day, and " CONSTANT_ZONE
#define CONSTANT_BINS "a constant stride and origin"

typedef struct Truncation
{
	int unit;
	pg_tz *zone; /* if the call names one */
} Truncation;

typedef struct Bins
{
	int64 stride;
	Timestamp origin;
} Bins;

/* The times are the second or only argument.  Inlined, so that the unit is a constant to divide by. */
static pg_attribute_always_inline bool
round_down(const KernelCall *call, SteadyClock clock, int64 unit, bool as_date, DayMemo *memo)
{
	uint8 any = 0;

	for (int i = 0; i < call->selection.count; i++)
	{
		int row = call->selection.rows[i];
		Timestamp time = DatumGetTimestamp(call->right[row]);
		uint8 doubt = !clock_covers(clock, time);
		int64 units = floor_divide(doubt ? 0 : time + clock.offset, unit);

		if (memo == NULL)
			call->out[row] = as_date ? DateADTGetDatum((DateADT) units) : TimestampGetDatum(units * unit - clock.offset);
		else if (!doubt)
			call->out[row] = day_memo_result(memo, call, row, units);
		call->doubtful[row] = doubt;
		any |= doubt;
	}
	return any;
}

static bool
date_of_time(const KernelCall *call)
{
	return round_down(call, clock_of_call(call, call->right), USECS_PER_DAY, true, NULL);
}

/* Other names may be abbreviations, which take precedence and depend on settings. */
static pg_tz *
constant_zone(List *args, int index)
{
	Datum constant;
	char *name;

	if (!constant_argument(args, index, &constant))
		return NULL;
	name = TextDatumGetCString(constant);
	return strchr(name, '/') != NULL || pg_strcasecmp(name, "UTC") == 0 ? pg_tzset(name) : NULL;
}

static const void *
prepare_truncation(List *args, Oid collation)
{
	Truncation *truncation = palloc0(sizeof(Truncation));
	bool names_zone = list_length(args) == 3;

	truncation->unit = constant_unit(args, false);
	truncation->zone = names_zone ? constant_zone(args, 2) : NULL;
	switch (truncation->unit)
	{
		case DTK_MILLISEC:
		case DTK_SECOND:
		case DTK_MINUTE:
		case DTK_HOUR:
		case DTK_DAY:
			return !names_zone || truncation->zone != NULL ? truncation : NULL;
		case DTK_WEEK:
		case DTK_MONTH:
		case DTK_QUARTER:
		case DTK_YEAR:
			return !names_zone ? truncation : NULL;
		default:
			return NULL;
	}
}

static bool
truncate_times(const KernelCall *call)
{
	const Truncation *truncation = call->prepared;
	SteadyClock clock = truncation->zone != NULL ? clock_near(truncation->zone, DatumGetTimestamp(call->right[call->selection.rows[0]])) :
												   clock_of_call(call, call->right);

	switch (truncation->unit)
	{
		case DTK_MILLISEC:
			return round_down(call, clock, USECS_PER_SEC / 1000, false, NULL);
		case DTK_SECOND:
			return round_down(call, clock, USECS_PER_SEC, false, NULL);
		case DTK_MINUTE:
			return round_down(call, clock, USECS_PER_MINUTE, false, NULL);
		case DTK_HOUR:
			return round_down(call, clock, USECS_PER_HOUR, false, NULL);
		case DTK_DAY:
			return round_down(call, clock, USECS_PER_DAY, false, NULL);
		default:
			return round_down(call, clock, USECS_PER_DAY, false, palloc0(sizeof(DayMemo)));
	}
}

static const void *
prepare_bins(List *args, Oid collation)
{
	Bins *bins = palloc(sizeof(Bins));
	Datum stride;
	Datum origin;
	const Interval *span;

	if (!constant_argument(args, 0, &stride) || !constant_argument(args, 2, &origin))
		return NULL;
	span = DatumGetIntervalP(stride);
	bins->origin = DatumGetTimestamp(origin);
	if (span->month != 0 || pg_mul_s64_overflow(span->day, USECS_PER_DAY, &bins->stride) ||
		pg_add_s64_overflow(bins->stride, span->time, &bins->stride))
		return NULL;
	return bins->stride > 0 && IS_VALID_TIMESTAMP(bins->origin) ? bins : NULL;
}

/* Minor releases differ on times before the origin. */
ROW_KERNEL(bin_times)
{
	const Bins *bins = call->prepared;
	Timestamp time = DatumGetTimestamp(call->right[row]);
	int64 distance;

	if (pg_sub_s64_overflow(time, bins->origin, &distance) || distance < 0 || time >= END_TIMESTAMP)
		return false;
	call->out[row] = TimestampGetDatum(time - distance % bins->stride);
	return true;
}

static const void *
prepare_zone(List *args, Oid collation)
{
	return constant_zone(args, 0);
}

/* Adds the clock's offset to the second or only argument, or takes it off. */
static bool
change_clock(const KernelCall *call, pg_tz *zone, int sign)
{
	SteadyClock clock = clock_near(zone, DatumGetTimestamp(call->right[call->selection.rows[0]]));
	uint8 any = 0;

	for (int i = 0; i < call->selection.count; i++)
	{
		int row = call->selection.rows[i];
		uint8 doubt = !clock_covers(clock, DatumGetTimestamp(call->right[row]));

		call->out[row] = call->right[row] + (uint64) (sign * clock.offset);
		call->doubtful[row] = doubt;
		any |= doubt;
	}
	return any;
}

static bool
at_named_zone(const KernelCall *call)
{
	return change_clock(call, (pg_tz *) call->prepared, call->variant);
}

static bool
at_session_zone(const KernelCall *call)
{
	return change_clock(call, session_timezone, call->variant);
}

static inline bool
midnight_of(Datum date, Timestamp *time)
{
	return !pg_mul_s64_overflow(DatumGetDateADT(date), USECS_PER_DAY, time) && IS_VALID_TIMESTAMP(*time);
}

ROW_KERNEL(time_of_date)
{
	Timestamp time;
	bool is_valid = midnight_of(call->left[row], &time);

	call->out[row] = TimestampGetDatum(time);
	return is_valid;
}

ROW_KERNEL(compare_date_to_time)
{
	Timestamp other = DatumGetTimestamp(call->right[row]);
	Timestamp time;
	bool is_valid = midnight_of(call->left[row], &time);

	call->out[row] = order_holds(call, (time > other) - (time < other));
	return is_valid;
}

ROW_KERNEL(time_of_epoch)
{
	float8 seconds = DatumGetFloat8(call->left[row]);

	if (!(fabs(seconds) < 1e11))
		return false;
	call->out[row] = TimestampGetDatum((Timestamp) rint((seconds - UNIX_TO_POSTGRES_SECONDS) * USECS_PER_SEC));
	return true;
}

const Kernel time_kernels[] = {
	{F_DATE_TIMESTAMP, date_of_time, KERNEL_SPARSE, WITHOUT_ZONE},
	{F_DATE_TIMESTAMPTZ, date_of_time, KERNEL_SPARSE, WITH_ZONE},
	{F_DATE_TRUNC_TEXT_TIMESTAMP, truncate_times, KERNEL_SPARSE, WITHOUT_ZONE, prepare_truncation, CONSTANT_UNIT},
	{F_DATE_TRUNC_TEXT_TIMESTAMPTZ, truncate_times, KERNEL_SPARSE, WITH_ZONE, prepare_truncation, CONSTANT_UNIT},
	{F_DATE_TRUNC_TEXT_TIMESTAMPTZ_TEXT, truncate_times, KERNEL_SPARSE, WITH_ZONE, prepare_truncation, UNIT_AND_ZONE},
	{F_DATE_BIN_INTERVAL_TIMESTAMP_TIMESTAMP, bin_times, KERNEL_SPARSE, 0, prepare_bins, CONSTANT_BINS},
	{F_DATE_BIN_INTERVAL_TIMESTAMPTZ_TIMESTAMPTZ, bin_times, KERNEL_SPARSE, 0, prepare_bins, CONSTANT_BINS},
	{F_TIMEZONE_TEXT_TIMESTAMPTZ, at_named_zone, KERNEL_SPARSE, 1, prepare_zone, CONSTANT_ZONE},
	{F_TIMEZONE_TEXT_TIMESTAMP, at_named_zone, KERNEL_SPARSE, -1, prepare_zone, CONSTANT_ZONE},
	{F_TIMESTAMP_TIMESTAMPTZ, at_session_zone, KERNEL_SPARSE, 1},
	{F_TIMESTAMPTZ_TIMESTAMP, at_session_zone, KERNEL_SPARSE, -1},
	{F_TIMESTAMP_DATE, time_of_date, KERNEL_SPARSE},
	{F_TO_TIMESTAMP_FLOAT8, time_of_epoch, KERNEL_SPARSE},
	ORDER_KERNELS(F_DATE_, _TIMESTAMP, compare_date_to_time, KERNEL_SPARSE),
	{0}};
