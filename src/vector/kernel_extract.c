/*
 * Kernels for extract(), which gives numeric, and date_part(), which gives double
 * precision.
 */
#include "postgres.h"

#include "common/int.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/fmgroids.h"

#include "vector/clock.h"

#define TIME_FIELD "a constant field of the date, or hour, minute, second or epoch"
#define DATE_FIELD "a constant field of the calendar"
#define EPOCH_FIELD "the field epoch"

#define MICROSECOND_SCALE 6

static bool
is_calendar_field(int field)
{
	switch (field)
	{
		case DTK_DAY:
		case DTK_DOW:
		case DTK_ISODOW:
		case DTK_DOY:
		case DTK_WEEK:
		case DTK_MONTH:
		case DTK_QUARTER:
		case DTK_YEAR:
		case DTK_ISOYEAR:
		case DTK_DECADE:
		case DTK_CENTURY:
			return true;
		default:
			return false;
	}
}

static const void *
field_if(int field, bool is_accepted)
{
	return is_accepted ? memcpy(palloc(sizeof(field)), &field, sizeof(field)) : NULL;
}

static const void *
prepare_time_field(List *args, Oid collation)
{
	int field = constant_unit(args, true);

	return field_if(field, is_calendar_field(field) || field == DTK_HOUR || field == DTK_MINUTE || field == DTK_SECOND || field == DTK_EPOCH);
}

static const void *
prepare_date_field(List *args, Oid collation)
{
	int field = constant_unit(args, true);

	return field_if(field, is_calendar_field(field));
}

static const void *
prepare_epoch(List *args, Oid collation)
{
	return prepared_if(constant_unit(args, true) == DTK_EPOCH);
}

static inline bool
gives_numeric(const KernelCall *call)
{
	return call->out_size < 0;
}

static inline Datum
whole_number(const KernelCall *call, KernelSlot *slot, int64 number)
{
	return gives_numeric(call) ? decimal_to_numeric((Decimal){number, 0}, &slot->numeric) : Float8GetDatum((float8) number);
}

/* The server adds the two parts as doubles, which decides the rounding. */
static inline Datum
in_seconds(const KernelCall *call, KernelSlot *slot, int64 seconds, int64 microseconds)
{
	int128 units = ((int128) seconds * USECS_PER_SEC + microseconds) * decimal_last_place(MICROSECOND_SCALE);

	if (gives_numeric(call))
		return decimal_to_numeric((Decimal){units, MICROSECOND_SCALE}, &slot->numeric);
	return Float8GetDatum((float8) seconds + (float8) microseconds / USECS_PER_SEC);
}

/* Dates may lie far apart, so their usual fields do not go through the memo. */
static inline Datum
calendar_field(const KernelCall *call, int row, KernelSlot *slot, DayMemo *memo, int64 date)
{
	int field = *(const int *) call->prepared;
	int year;
	int month;
	int day;

	if (field != DTK_YEAR && field != DTK_MONTH && field != DTK_DAY)
		return day_memo_result(memo, call, row, date);
	j2date((int) date + POSTGRES_EPOCH_JDATE, &year, &month, &day);
	if (field == DTK_YEAR)
		return whole_number(call, slot, year > 0 ? year : year - 1);
	return whole_number(call, slot, field == DTK_MONTH ? month : day);
}

static inline Datum
time_field(const KernelCall *call, int row, KernelSlot *slot, DayMemo *memo, Timestamp local)
{
	int64 date = floor_divide(local, USECS_PER_DAY);
	int64 time = local - date * USECS_PER_DAY;

	switch (*(const int *) call->prepared)
	{
		case DTK_HOUR:
			return whole_number(call, slot, time / USECS_PER_HOUR);
		case DTK_MINUTE:
			return whole_number(call, slot, time / USECS_PER_MINUTE % MINS_PER_HOUR);
		case DTK_SECOND:
			return in_seconds(call, slot, time / USECS_PER_SEC % SECS_PER_MINUTE, time % USECS_PER_SEC);
		default:
			return calendar_field(call, row, slot, memo, date);
	}
}

/* Near the end of time the server computes it another way. */
SLOT_KERNEL(epoch_of_time)
{
	const int64 distance = UNIX_TO_POSTGRES_SECONDS * USECS_PER_SEC;
	Timestamp time = DatumGetTimestamp(call->right[row]);

	if (time < MIN_TIMESTAMP || time >= PG_INT64_MAX - distance)
		return false;
	call->out[row] = in_seconds(call, slot, 0, time + distance);
	return true;
}

/* A date is taken as its midnight. */
static pg_attribute_always_inline bool
extract_fields(const KernelCall *call, SteadyClock clock, int64 unit)
{
	KernelSlot *slots = palloc(call->selection.count * sizeof(KernelSlot));
	DayMemo *memo = palloc0(sizeof(DayMemo));
	IntegerWidth width = integer_width(call->right_size);
	uint8 any = 0;

	for (int i = 0; i < call->selection.count; i++)
	{
		int row = call->selection.rows[i];
		Timestamp time;
		uint8 doubt = pg_mul_s64_overflow(integer_value(call->right[row], width), unit, &time) || !clock_covers(clock, time);

		if (!doubt)
			call->out[row] = time_field(call, row, &slots[i], memo, time + clock.offset);
		call->doubtful[row] = doubt;
		any |= doubt;
	}
	return any;
}

static bool
field_of_time(const KernelCall *call)
{
	if (*(const int *) call->prepared == DTK_EPOCH)
		return epoch_of_time(call);
	return extract_fields(call, clock_of_call(call, call->right), 1);
}

static bool
field_of_date(const KernelCall *call)
{
	return extract_fields(call, clock_near(NULL, 0), USECS_PER_DAY);
}

SLOT_KERNEL(epoch_of_span)
{
	const Interval *span = DatumGetIntervalP(call->right[row]);
	int64 seconds = (int64) span->day * SECS_PER_DAY;
	int64 total;

	if (span->month != 0 || pg_mul_s64_overflow(seconds, USECS_PER_SEC, &total) || pg_add_s64_overflow(total, span->time, &total))
		return false;
	call->out[row] = in_seconds(call, slot, seconds, span->time);
	return true;
}

const Kernel extract_kernels[] = {
	{F_EXTRACT_TEXT_TIMESTAMP, field_of_time, KERNEL_SPARSE, WITHOUT_ZONE, prepare_time_field, TIME_FIELD},
	{F_EXTRACT_TEXT_TIMESTAMPTZ, field_of_time, KERNEL_SPARSE, WITH_ZONE, prepare_time_field, TIME_FIELD},
	{F_DATE_PART_TEXT_TIMESTAMP, field_of_time, KERNEL_SPARSE, WITHOUT_ZONE, prepare_time_field, TIME_FIELD},
	{F_DATE_PART_TEXT_TIMESTAMPTZ, field_of_time, KERNEL_SPARSE, WITH_ZONE, prepare_time_field, TIME_FIELD},
	{F_EXTRACT_TEXT_DATE, field_of_date, KERNEL_SPARSE, 0, prepare_date_field, DATE_FIELD},
	{F_EXTRACT_TEXT_INTERVAL, epoch_of_span, KERNEL_SPARSE, 0, prepare_epoch, EPOCH_FIELD},
	{F_DATE_PART_TEXT_INTERVAL, epoch_of_span, KERNEL_SPARSE, 0, prepare_epoch, EPOCH_FIELD},
	{0}};
