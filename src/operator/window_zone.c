/*
 * The clock of a window's time zone.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/builtins.h"

#include "operator/expiry.h"
#include "operator/window_shape.h"
#include "operator/window_zone.h"
#include "runtime/user_input.h"

/* A POSIX zone can be a week from UTC. */
#define MAX_OFFSET (8 * USECS_PER_DAY)
#define UNIX_EPOCH_SECONDS (UNIX_EPOCH_TIMESTAMP / USECS_PER_SEC)
#define KNOWN_ZONES 512

typedef struct KnownZone
{
	pg_tz *zone;
	int length;
	char name[NAMEDATALEN];
} KnownZone;

/* Such as "+05:30" or "UTC+2", which the server reads as west of Greenwich, and most people as east. */
static bool
has_signed_offset(const char *name)
{
	const char *sign = strpbrk(name, "+-");

	return sign != NULL && strchr(name, '/') == NULL && strpbrk(sign, "123456789") != NULL;
}

/* Abbreviations are left out, since their meaning is a setting. */
static pg_tz *
load_zone(const char *name, int length)
{
	char *trimmed = trim_spaces(pnstrdup(name, length));
	pg_tz *zone = trimmed[0] != '\0' ? pg_tzset(trimmed) : NULL;

	if (zone == NULL || !pg_tz_acceptable(zone))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("time zone \"%s\" not recognized", trimmed),
				 errhint("Give a window a name from pg_timezone_names, such as 'America/New_York', not an abbreviation.")));
	if (has_signed_offset(trimmed))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("cannot use offset \"%s\" as a window's time zone", trimmed),
				 errdetail("Its sign means one thing in ISO 8601, and the opposite in PostgreSQL's zone names."),
				 errhint("Give a name from pg_timezone_names, such as 'Asia/Kolkata', or shift the windows with start_offset.")));
	pfree(trimmed);
	return zone;
}

pg_tz *
zone_named(Datum name)
{
	static KnownZone known[KNOWN_ZONES];
	const text *string = DatumGetTextPP(name);
	const char *bytes = VARDATA_ANY(string);
	int length = (int) VARSIZE_ANY_EXHDR(string);

	if (length > NAMEDATALEN)
		return load_zone(bytes, length);

	KnownZone *entry = &known[hash_bytes((const unsigned char *) bytes, length) % KNOWN_ZONES];

	if (entry->zone == NULL || entry->length != length || memcmp(entry->name, bytes, length) != 0)
	{
		entry->zone = load_zone(bytes, length);
		entry->length = length;
		memcpy(entry->name, bytes, length);
	}
	return entry->zone;
}

ClockSpan
zone_span_at(const pg_tz *zone, Timestamp time)
{
	ClockSpan span = {.until = DT_NOEND};
	pg_time_t second = floor_quotient(time, USECS_PER_SEC) - UNIX_EPOCH_SECONDS;

	/* Exactly at the last change in its table, the server overlooks that the rules repeat.  So ask twice. */
	for (pg_time_t asked = second; zone != NULL && asked <= second + 1; asked++)
	{
		long before;
		long after;
		int is_summer;
		pg_time_t change;
		int found = pg_next_dst_boundary(&asked, &before, &is_summer, &change, &after, &is_summer, zone);

		if (found < 0)
			window_out_of_range();
		if (asked == second)
			span.offset = before * USECS_PER_SEC;
		if (found > 0)
		{
			if (pg_mul_s64_overflow(change + UNIX_EPOCH_SECONDS, USECS_PER_SEC, &span.until))
				span.until = DT_NOEND;
			break;
		}
	}
	return span;
}

Timestamp
zone_time_reaching(const pg_tz *zone, Timestamp wall)
{
	Timestamp from = time_plus(wall, -MAX_OFFSET);

	for (;;)
	{
		ClockSpan span = zone_span_at(zone, from);
		Timestamp time = time_plus(wall, -span.offset);

		if (time < span.until || span.until == DT_NOEND)
			return Max(time, from);
		from = span.until;
	}
}

Timestamp
zone_wall_reached(const pg_tz *zone, Timestamp time)
{
	Timestamp wall = DT_NOBEGIN;

	for (Timestamp from = time - 2 * MAX_OFFSET; from <= time;)
	{
		ClockSpan span = zone_span_at(zone, from);

		wall = Max(wall, Min(span.until - 1, time) + span.offset);
		from = span.until;
	}
	return wall;
}
