/*
 * When rows are late and state expires.  Equality counts as both.
 */
#ifndef STREAMING_EXPIRY_H
#define STREAMING_EXPIRY_H

#include "common/int.h"
#include "utils/date.h"
#include "utils/timestamp.h"

#include "operator/operator.h"
#include "operator/window_calendar.h"

/* Only an infinite watermark reaches this. */
#define EXPIRES_LAST (STATE_NEVER_EXPIRES - 1)

/* A row expires when the watermark reaches its time in "column", plus "lag". */
typedef struct Expiry
{
	int column; /* -1 if rows never expire */
	int64 lag;
	const WindowShape *calendar; /* if set, the column is a window's start, and the time is that window's end */
	bool of_date;				 /* the column is a date, and the time is its midnight */
} Expiry;

#define NO_EXPIRY ((Expiry){.column = -1})

/* Infinite times stay as they are, and others stop short of infinity. */
static inline Timestamp
time_plus(Timestamp time, int64 length)
{
	Timestamp result;

	if (unlikely(TIMESTAMP_NOT_FINITE(time)))
		return time;
	if (unlikely(pg_add_s64_overflow(time, length, &result)))
		return length > 0 ? DT_NOEND - 1 : DT_NOBEGIN + 1;
	return result;
}

static inline int64
expiry_of(const Expiry *expiry, const Vector *columns, int row)
{
	if (expiry->column < 0)
		return STATE_NEVER_EXPIRES;
	if (vector_is_null(&columns[expiry->column], row))
		return EXPIRES_LAST;

	Timestamp time = DatumGetTimestamp(columns[expiry->column].values[row]);

	if (unlikely(expiry->of_date))
	{
		int overflow;

		time = date2timestamp_opt_overflow(DatumGetDateADT(columns[expiry->column].values[row]), &overflow);
	}
	if (unlikely(expiry->calendar != NULL))
		time = calendar_end_of(expiry->calendar, time);
	time = time_plus(time, expiry->lag);
	return Max(Min(time, EXPIRES_LAST), STATE_ABSENT + 1);
}

static inline bool
is_expired(int64 expires, Timestamp watermark)
{
	return expires <= watermark && watermark != NO_WATERMARK;
}

/* Finding the end of a calendar window or a date is slow, and neighbouring rows mostly share one. */
static inline int
select_in_open_windows(const Expiry *expiry, const Rows *rows, Timestamp watermark, uint16 *selected)
{
	const Vector *starts = &rows->columns[expiry->column];
	bool is_open = false;
	int count = 0;

	for (int row = 0; row < rows->count; row++)
	{
		if (row == 0 || vector_is_null(starts, row) || vector_is_null(starts, row - 1) || starts->values[row] != starts->values[row - 1])
			is_open = !is_expired(expiry_of(expiry, rows->columns, row), watermark);
		selected[count] = row;
		count += is_open;
	}
	return count;
}

/* Lists the rows that the watermark has not expired; returns how many. */
static inline int
select_unexpired(const Expiry *expiry, const Rows *rows, Timestamp watermark, uint16 *selected)
{
	const Expiry fixed = {.column = expiry->column, .lag = expiry->lag};
	int count = 0;

	if (expiry->calendar != NULL || expiry->of_date)
		return select_in_open_windows(expiry, rows, watermark, selected);
	for (int row = 0; row < rows->count; row++)
	{
		selected[count] = row;
		count += !is_expired(expiry_of(&fixed, rows->columns, row), watermark);
	}
	return count;
}

#endif
