/*
 * Kernels for the usual keys of a GROUP BY over time: a cast to date, and
 * date_trunc() to a day or less.
 *
 * A vector's times are mostly close together, so the zone is asked for its
 * offset once, and rows near a change of it are left to the server.
 */
#include "postgres.h"

#include "pgtime.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/fmgroids.h"
#include "utils/timestamp.h"

#include "vector/kernel.h"

/* More than a day and any change of offset, so that a time's midnight has its offset, and no other. */
#define MARGIN (3 * USECS_PER_DAY)
#define UNIX_TO_POSTGRES_SECONDS ((int64) (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * SECS_PER_DAY)

/* The times from "first" to before "end", whose clock is "offset" ahead of them. */
typedef struct SteadyClock
{
	Timestamp first;
	Timestamp end;
	int64 offset;
} SteadyClock;

static const SteadyClock no_zone = {MIN_TIMESTAMP + 2 * MARGIN, END_TIMESTAMP - 2 * MARGIN, 0};

static inline bool
clock_covers(SteadyClock clock, Timestamp time)
{
	return time >= clock.first && time < clock.end;
}

/* The session's clock, from a day before the time of the first row. */
static SteadyClock
session_clock(const KernelCall *call)
{
	SteadyClock clock = no_zone;
	Timestamp time = call->selection.count > 0 ? DatumGetTimestamp(call->right[call->selection.rows[0]]) : DT_NOEND;
	pg_time_t since;
	pg_time_t change;
	long offset;
	long next_offset;
	int is_dst;
	int next_is_dst;
	int found;

	if (!clock_covers(clock, time))
		return (SteadyClock){0};
	clock.first = time - USECS_PER_DAY;
	since = (clock.first - MARGIN) / USECS_PER_SEC + UNIX_TO_POSTGRES_SECONDS;
	found = pg_next_dst_boundary(&since, &offset, &is_dst, &change, &next_offset, &next_is_dst, session_timezone);
	if (found < 0)
		return (SteadyClock){0};
	if (found > 0)
		clock.end = Min(change - UNIX_TO_POSTGRES_SECONDS, clock.end / USECS_PER_SEC) * USECS_PER_SEC - MARGIN;
	clock.offset = offset * USECS_PER_SEC;
	return clock;
}

/* The times are the last argument.  Inlined, so that the unit is a constant to divide by. */
static pg_attribute_always_inline bool
round_down(const KernelCall *call, SteadyClock clock, int64 unit, bool as_date)
{
	uint8 any = 0;

	for (int i = 0; i < call->selection.count; i++)
	{
		int row = call->selection.rows[i];
		Timestamp time = DatumGetTimestamp(call->right[row]);
		uint8 doubt = !clock_covers(clock, time);
		Timestamp local = doubt ? 0 : time + clock.offset;
		int64 units = local / unit - (local % unit < 0);

		call->out[row] = as_date ? DateADTGetDatum((DateADT) units) : TimestampGetDatum(units * unit - clock.offset);
		call->doubtful[row] = doubt;
		any |= doubt;
	}
	return any;
}

static bool
date_of_timestamp(const KernelCall *call)
{
	return round_down(call, no_zone, USECS_PER_DAY, true);
}

static bool
date_of_timestamptz(const KernelCall *call)
{
	return round_down(call, session_clock(call), USECS_PER_DAY, true);
}

/* 0 for any other unit, or spelling. */
static int64
unit_length(Datum name)
{
	static const struct
	{
		const char *name;
		int64 length;
	} units[] = {{"second", USECS_PER_SEC}, {"minute", USECS_PER_MINUTE}, {"hour", USECS_PER_HOUR}, {"day", USECS_PER_DAY}};
	const text *given = DatumGetTextPP(name);
	Size size = VARSIZE_ANY_EXHDR(given);

	for (size_t i = 0; i < lengthof(units); i++)
		if (size == strlen(units[i].name) && pg_strncasecmp(VARDATA_ANY(given), units[i].name, size) == 0)
			return units[i].length;
	return 0;
}

#define FIXED_UNIT "a constant unit of second, minute, hour or day"

static bool
has_fixed_unit(List *args, Oid collation)
{
	Const *unit = linitial(args);

	return IsA(unit, Const) && !unit->constisnull && unit_length(unit->constvalue) > 0;
}

static bool
truncate_times(const KernelCall *call, SteadyClock clock)
{
	if (call->selection.count == 0)
		return false;
	switch (unit_length(call->left[call->selection.rows[0]]))
	{
		case USECS_PER_SEC:
			return round_down(call, clock, USECS_PER_SEC, false);
		case USECS_PER_MINUTE:
			return round_down(call, clock, USECS_PER_MINUTE, false);
		case USECS_PER_HOUR:
			return round_down(call, clock, USECS_PER_HOUR, false);
		default:
			return round_down(call, clock, USECS_PER_DAY, false);
	}
}

static bool
truncate_timestamp(const KernelCall *call)
{
	return truncate_times(call, no_zone);
}

static bool
truncate_timestamptz(const KernelCall *call)
{
	return truncate_times(call, session_clock(call));
}

const Kernel time_kernels[] = {
	{F_DATE_TIMESTAMP, date_of_timestamp, KERNEL_SPARSE},
	{F_DATE_TIMESTAMPTZ, date_of_timestamptz, KERNEL_SPARSE},
	{F_DATE_TRUNC_TEXT_TIMESTAMP, truncate_timestamp, KERNEL_SPARSE, has_fixed_unit, FIXED_UNIT},
	{F_DATE_TRUNC_TEXT_TIMESTAMPTZ, truncate_timestamptz, KERNEL_SPARSE, has_fixed_unit, FIXED_UNIT},
	{0}};
