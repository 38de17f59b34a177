/*
 * Windows of months, or on the clock of a time zone.
 *
 * A window runs from when the clock first reaches its start to when it first
 * reaches its end.  Windows shorter than a day would swallow a repeated hour
 * that way, so they are made of "laps": a lap ends whenever the clock shows a
 * multiple of the slide, or jumps over one.  No two windows share a start.
 */
#ifndef STREAMING_WINDOW_CALENDAR_H
#define STREAMING_WINDOW_CALENDAR_H

#include "operator/window_shape.h"

typedef struct WindowBounds
{
	Timestamp start;
	Timestamp end;
} WindowBounds;

/* The windows of one shape that hold every time in [from, until).  Starts as zeros, but for the context. */
typedef struct CalendarWindows
{
	MemoryContext context;
	const pg_tz *zone;
	Timestamp from;
	Timestamp until;
	int count;
	int capacity;
	WindowBounds *bounds;
} CalendarWindows;

extern void calendar_compute(CalendarWindows *windows, const WindowShape *shape, const pg_tz *zone, Timestamp time);

/* Makes "windows" those of a finite time. */
static inline void
calendar_find(CalendarWindows *windows, const WindowShape *shape, const pg_tz *zone, Timestamp time)
{
	if (time < windows->from || time >= windows->until || zone != windows->zone)
		calendar_compute(windows, shape, zone, time);
}

/* These two are in the shape's own zone, and may give a time past the range of timestamps. */
extern Timestamp calendar_end_of(const WindowShape *shape, Timestamp start);

/* Windows have ended by "time" just if they start at or before this. */
extern Timestamp calendar_last_ended(const WindowShape *shape, Timestamp time);

/* No window is longer, in any zone. */
extern int64 calendar_longest(const WindowShape *shape);

/* Nor is any shorter than this. */
extern int64 calendar_shortest(const WindowShape *shape);

/* Does each window of "inner" end by the end of any window of "outer" that holds its start? */
extern bool calendar_nests(const WindowShape *inner, const WindowShape *outer);

#endif
