/*
 * The watermark that a batch leaves for the next.
 *
 * A source's mark is its greatest event time, rounded down to a millisecond as
 * in Spark, less its delay.  The watermark is the least or the greatest mark.
 * It stays below all history that is still to be read, and never goes back.
 */
#include "postgres.h"

#include "plan/marks.h"
#include "runtime/user_input.h"
#include "worker/watermark.h"

#define USECS_PER_MSEC 1000

/* "time", rounded down to a millisecond, less "amount", which is not negative. */
static Timestamp
mark_before(Timestamp time, int64 amount)
{
	int64 mark;

	if (TIMESTAMP_NOT_FINITE(time))
		return time;
	mark = time - ((time % USECS_PER_MSEC) + USECS_PER_MSEC) % USECS_PER_MSEC;
	return mark < MIN_TIMESTAMP + amount ? NO_WATERMARK : mark - amount;
}

Timestamp
watermark_after(const Execution *execution, const OffsetEntry *batch, const Timestamp *greatest_times,
				Timestamp *source_marks)
{
	Timestamp least = DT_NOEND;
	Timestamp greatest = NO_WATERMARK;
	Timestamp history_limit = DT_NOEND;

	for (int i = 0; i < list_length(execution->sources); i++)
	{
		Source *source = list_nth(execution->sources, i);
		Timestamp limit;

		source_marks[i] = NO_WATERMARK;
		if (source->spec.event_time == NULL)
			continue;

		limit = mark_before(source->methods->unread_history_time(source, offsets_get(&batch->end, i)), USECS_PER_MSEC);
		source_marks[i] = Min(mark_before(greatest_times[i] >= END_OF_TIME ? DT_NOEND : greatest_times[i], interval_microseconds(source->spec.delay)), limit);
		history_limit = Min(history_limit, limit);
		least = Min(least, source_marks[i]);
		greatest = Max(greatest, source_marks[i]);
	}

	/* With no event time at all, "greatest" is the one that says there is no watermark. */
	Timestamp chosen = execution->options.greatest_watermark ? greatest : Min(least, greatest);

	return Max(batch->watermark, Min(chosen, history_limit));
}
