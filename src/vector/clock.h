/*
 * What the kernels for times share: a zone's clock, units, and results by day.
 *
 * A vector's times are mostly close together, so the zone is asked for its
 * offset once, and rows near a change of it are left to the server.
 */
#ifndef STREAMING_CLOCK_H
#define STREAMING_CLOCK_H

#include "pgtime.h"
#include "utils/timestamp.h"

#include "vector/kernel.h"

#define UNIX_TO_POSTGRES_SECONDS ((int64) (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * SECS_PER_DAY)

/* The variants of a kernel that serves both kinds of timestamp. */
#define WITHOUT_ZONE 0
#define WITH_ZONE 1

/* The times from "first" to before "end", whose clock is "offset" ahead of them. */
typedef struct SteadyClock
{
	Timestamp first;
	Timestamp end;
	int64 offset;
} SteadyClock;

static inline bool
clock_covers(SteadyClock clock, Timestamp time)
{
	return (time >= clock.first) & (time < clock.end);
}

/* A zone's clock from a day before a time, or earlier; it may cover nothing.  A NULL zone is no zone. */
extern SteadyClock clock_near(pg_tz *zone, Timestamp time);

/* The same for the first of a call's times, in the session's zone if its variant says so. */
static inline SteadyClock
clock_of_call(const KernelCall *call, const Datum *times)
{
	return clock_near(call->variant == WITH_ZONE ? session_timezone : NULL, DatumGetTimestamp(times[call->selection.rows[0]]));
}

static inline int64
floor_divide(int64 value, int64 unit)
{
	return value / unit - (value % unit < 0);
}

/* The DTK_ code of the first argument, if it is a constant that names a unit or a field; else -1. */
extern int constant_unit(List *args, bool or_field);

/* Results that depend on the day alone, so that the server's function runs once for each. */
#define MEMO_DAYS 128

typedef struct DayMemo
{
	bool known[MEMO_DAYS];
	int64 days[MEMO_DAYS];
	Datum results[MEMO_DAYS];
} DayMemo;

/* For a function of a unit and a finite time, which is never NULL. */
static inline Datum
day_memo_result(DayMemo *memo, const KernelCall *call, int row, int64 day)
{
	int place = (int) ((uint64) day % MEMO_DAYS);

	if (!memo->known[place] || memo->days[place] != day)
	{
		memo->results[place] = FunctionCall2(call->function, call->left[row], call->right[row]);
		memo->days[place] = day;
		memo->known[place] = true;
	}
	return memo->results[place];
}

#endif
