/*
 * Kernels for intervals: adding one to a time, the difference of two times, and
 * comparisons.
 */
#include "postgres.h"

#include "common/int.h"
#include "utils/fmgroids.h"

#include "vector/clock.h"

#define CONSTANT_SPAN "a constant interval without months"

/* In microseconds.  The days are added first, on the zone's clock. */
typedef struct Shift
{
	int64 days;
	int64 time;
} Shift;

/* It is too short to wrap a sum around. */
static const void *
prepare_shift(List *args, int sign)
{
	const int64 limit = INT64CONST(1) << 61;
	Shift *shift = palloc(sizeof(Shift));
	Datum constant;
	const Interval *span;

	if (!constant_argument(args, 1, &constant))
		return NULL;
	span = DatumGetIntervalP(constant);
	if (span->month != 0 || span->time <= -limit || span->time >= limit ||
		span->day <= -limit / USECS_PER_DAY || span->day >= limit / USECS_PER_DAY)
		return NULL;
	*shift = (Shift){sign * span->day * USECS_PER_DAY, sign * span->time};
	return shift;
}

static const void *
prepare_addition(List *args, Oid collation)
{
	return prepare_shift(args, 1);
}

static const void *
prepare_subtraction(List *args, Oid collation)
{
	return prepare_shift(args, -1);
}

SIMD_FUNCTION(bool, shift_all, (const Datum *restrict times, SteadyClock clock, Shift shift, Datum *restrict out, uint8 *restrict doubtful, int count),
			  (times, clock, shift, out, doubtful, count))
{
	uint8 any = 0;

	for (int i = 0; i < count; i++)
	{
		Timestamp result = (Timestamp) (times[i] + (uint64) (shift.days + shift.time));
		uint8 starts_steady = clock_covers(clock, (Timestamp) times[i]);
		uint8 ends_steady = clock_covers(clock, (Timestamp) (times[i] + (uint64) shift.days));
		uint8 doubt = (starts_steady & ends_steady & (result >= MIN_TIMESTAMP) & (result < END_TIMESTAMP)) == 0;

		out[i] = (Datum) result;
		doubtful[i] = doubt;
		any |= doubt;
	}
	return any;
}

static bool
shift_times(const KernelCall *call)
{
	const Shift *shift = call->prepared;
	Timestamp earliest = (Timestamp) (call->left[call->selection.rows[0]] + (uint64) Min(shift->days, 0));
	SteadyClock clock = clock_near(call->variant == WITH_ZONE && shift->days != 0 ? session_timezone : NULL, earliest);

	return shift_all(call->left, clock, *shift, call->out, call->doubtful, call->count);
}

SLOT_KERNEL(subtract_times)
{
	Timestamp a = DatumGetTimestamp(call->left[row]);
	Timestamp b = DatumGetTimestamp(call->right[row]);
	int64 distance;

	if (TIMESTAMP_NOT_FINITE(a) || TIMESTAMP_NOT_FINITE(b) || pg_sub_s64_overflow(a, b, &distance))
		return false;
	slot->interval = (Interval){.time = distance % USECS_PER_DAY, .day = (int32) (distance / USECS_PER_DAY)};
	call->out[row] = IntervalPGetDatum(&slot->interval);
	return true;
}

static inline int128
span_length(Datum value)
{
	const Interval *span = DatumGetIntervalP(value);

	return (int128) ((int64) span->month * DAYS_PER_MONTH + span->day) * USECS_PER_DAY + span->time;
}

ROW_KERNEL(compare_spans)
{
	int128 a = span_length(call->left[row]);
	int128 b = span_length(call->right[row]);

	call->out[row] = order_holds(call, (a > b) - (a < b));
	return true;
}

const Kernel span_kernels[] = {
	{F_TIMESTAMP_PL_INTERVAL, shift_times, KERNEL_SPARSE, WITHOUT_ZONE, prepare_addition, CONSTANT_SPAN},
	{F_TIMESTAMPTZ_PL_INTERVAL, shift_times, KERNEL_SPARSE, WITH_ZONE, prepare_addition, CONSTANT_SPAN},
	{F_TIMESTAMP_MI_INTERVAL, shift_times, KERNEL_SPARSE, WITHOUT_ZONE, prepare_subtraction, CONSTANT_SPAN},
	{F_TIMESTAMPTZ_MI_INTERVAL, shift_times, KERNEL_SPARSE, WITH_ZONE, prepare_subtraction, CONSTANT_SPAN},
	{F_TIMESTAMP_MI, subtract_times, KERNEL_SPARSE},
	{F_TIMESTAMPTZ_MI, subtract_times, KERNEL_SPARSE},
	ORDER_KERNELS(F_INTERVAL_, , compare_spans, KERNEL_SPARSE),
	{0}};
