/*
 * Zones' clocks and the names of units, for the kernels for times.
 */
#include "postgres.h"

#include "parser/scansup.h"
#include "utils/datetime.h"

#include "vector/clock.h"

/* More than a day and any change of offset, so that a time's midnight has its offset, and no other. */
#define MARGIN (3 * USECS_PER_DAY)

SteadyClock
clock_near(pg_tz *zone, Timestamp time)
{
	SteadyClock clock = {MIN_TIMESTAMP + 4 * MARGIN, END_TIMESTAMP - 4 * MARGIN, 0};
	pg_time_t since;
	pg_time_t change;
	long offset = 0;
	long next_offset;
	int is_dst;
	int next_is_dst;
	int found;

	if (zone != NULL && !pg_get_timezone_offset(zone, &offset))
	{
		if (!clock_covers(clock, time))
			return (SteadyClock){0};
		clock.first = time - USECS_PER_DAY;
		since = (clock.first - MARGIN) / USECS_PER_SEC + UNIX_TO_POSTGRES_SECONDS;
		found = pg_next_dst_boundary(&since, &offset, &is_dst, &change, &next_offset, &next_is_dst, zone);
		if (found < 0)
			return (SteadyClock){0};
		if (found > 0)
			clock.end = Min(change - UNIX_TO_POSTGRES_SECONDS, clock.end / USECS_PER_SEC) * USECS_PER_SEC - MARGIN;
	}
	clock.offset = offset * USECS_PER_SEC;
	return clock;
}

int
constant_unit(List *args, bool or_field)
{
	Datum constant;
	Bytes given;
	char *name;
	int unit;

	if (!constant_argument(args, 0, &constant))
		return -1;
	given = varlena_bytes(constant);
	name = downcase_truncate_identifier(given.data, (int) given.length, false);
	if (DecodeUnits(0, name, &unit) == UNITS)
		return unit;
	if (!or_field)
		return -1;
	switch (DecodeSpecial(0, name, &unit))
	{
		case UNITS:
			return unit;
		case RESERV:
			return unit == DTK_EPOCH ? unit : -1;
		default:
			return -1;
	}
}
