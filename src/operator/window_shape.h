/*
 * The arithmetic of tumbling and sliding windows, shared by the plan and the
 * SQL functions.  All lengths are in microseconds; a day is 24 hours.
 */
#ifndef STREAMING_WINDOW_SHAPE_H
#define STREAMING_WINDOW_SHAPE_H

#include "datatype/timestamp.h"

#include "runtime/compat.h"

#define MAX_WINDOWS_PER_ROW 100000
#define UNIX_EPOCH_TIMESTAMP ((UNIX_EPOCH_JDATE - POSTGRES_EPOCH_JDATE) * USECS_PER_DAY)

typedef struct WindowShape
{
	int64 size;
	int64 slide;
	int64 phase; /* windows start where time % slide is this */
} WindowShape;

/* Checks a call's arguments, given as NULL where they are NULL.  A tumble slides by its size. */
extern WindowShape window_shape(const Interval *size, const Interval *slide, const Interval *offset, bool has_timezone);

/* The windows that each lie wholly inside or outside any window of "shape". */
extern WindowShape window_panes(const WindowShape *shape);

pg_noreturn extern void window_out_of_range(void);

/* The remainder of a division that rounds down. */
static inline int64
floor_remainder(int64 value, int64 divisor)
{
	int64 remainder = value % divisor;

	return remainder < 0 ? remainder + divisor : remainder;
}

/*
 * Gives the start of the first window that holds a finite time, and returns how
 * many do.  That is none where the slide is longer than the size.
 */
static inline int
windows_of(const WindowShape *shape, Timestamp time, Timestamp *first)
{
	int64 into_last = floor_remainder(time - shape->phase, shape->slide);
	int64 earlier = 0;

	if (into_last >= shape->size)
		return 0;
	if (shape->size > shape->slide)
		earlier = (shape->size - into_last - 1) / shape->slide;
	*first = time - into_last - earlier * shape->slide;
	if (unlikely(*first < MIN_TIMESTAMP || time - into_last >= END_TIMESTAMP - shape->size))
		window_out_of_range();
	return (int) earlier + 1;
}

#endif
