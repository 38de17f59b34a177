/*
 * Subtracting states for sum and avg of intervals, whose three fields add up apart.
 */
#include "postgres.h"

#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/timestamp.h"

#include "operator/aggregates/subtracting.h"

/* Intervals can be infinite from PostgreSQL 17 on. */
#if PG_VERSION_NUM >= 170000
#define infinity_sign(value) ((int) INTERVAL_IS_NOEND(value) - (int) INTERVAL_IS_NOBEGIN(value))
#else
#define infinity_sign(value) 0
#endif

static const Interval infinities[2] = {{PG_INT64_MIN, PG_INT32_MIN, PG_INT32_MIN}, {PG_INT64_MAX, PG_INT32_MAX, PG_INT32_MAX}};

typedef struct IntervalState
{
	int128 months;
	int128 days;
	int128 microseconds;
	int64 nfinite;
	int64 ninfinite[2]; /* negative, then positive */
} IntervalState;

static void
interval_weigh(Aggregate *self, char **live, const Vector *arguments, const int64 *weights, int count)
{
	for (int i = 0; i < count; i++)
	{
		IntervalState *state = aggregate_state(self, live[i]);
		const Interval *value = DatumGetIntervalP(arguments->values[i]);
		int64 weight = weight_at(weights, i);
		int sign = infinity_sign(value);

		if (unlikely(sign != 0))
		{
			state->ninfinite[sign > 0] += weight;
			continue;
		}
		state->months += (int128) value->month * weight;
		state->days += (int128) value->day * weight;
		state->microseconds += (int128) value->time * weight;
		state->nfinite += weight;
	}
}

static void
interval_write(Aggregate *self, void *state, StringInfo out)
{
	const IntervalState *total = state;

	put_remaining(out, total->nfinite);
	put_remaining(out, total->ninfinite[0]);
	put_remaining(out, total->ninfinite[1]);
	put_unsigned(out, fold_sign(total->months));
	put_unsigned(out, fold_sign(total->days));
	put_unsigned(out, fold_sign(total->microseconds));
}

static void
interval_read(Aggregate *self, void *state, StringInfo in)
{
	IntervalState *total = state;

	total->nfinite = get_count(in);
	total->ninfinite[0] = get_count(in);
	total->ninfinite[1] = get_count(in);
	total->months = unfold_sign(get_unsigned(in));
	total->days = unfold_sign(get_unsigned(in));
	total->microseconds = unfold_sign(get_unsigned(in));
}

static Datum
interval_result(const IntervalState *total, bool is_average)
{
	Interval *sum = palloc(sizeof(Interval));

	if ((total->ninfinite[0] > 0) != (total->ninfinite[1] > 0))
	{
		*sum = infinities[total->ninfinite[1] > 0];
		return IntervalPGetDatum(sum);
	}

	*sum = (Interval){.month = (int32) total->months, .day = (int32) total->days, .time = (int64) total->microseconds};
	if (total->ninfinite[0] > 0 || sum->month != total->months || sum->day != total->days ||
		sum->time != total->microseconds || infinity_sign(sum) != 0)
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE), errmsg("interval out of range"));
	if (is_average)
		return DirectFunctionCall2(interval_div, IntervalPGetDatum(sum), Float8GetDatum((float8) total->nfinite));
	return IntervalPGetDatum(sum);
}

static void
interval_finalize(Aggregate *self, char **live, int count, Vector *result)
{
	for (int i = 0; i < count; i++)
	{
		const IntervalState *total = aggregate_state(self, live[i]);

		result->nulls[i] = total->nfinite == 0 && total->ninfinite[0] == 0 && total->ninfinite[1] == 0;
		result->values[i] = result->nulls[i] ? 0 : interval_result(total, self->function == F_AVG_INTERVAL);
	}
}

static const AggregateMethods interval_methods = {
	.tier = SUBTRACTING_TIER,
	.state_size = sizeof(IntervalState),
	.weigh = interval_weigh,
	.write = interval_write,
	.read = interval_read,
	.finalize = interval_finalize,
};

Aggregate *
interval_total_create(Oid function)
{
	if (function != F_SUM_INTERVAL && function != F_AVG_INTERVAL)
		return NULL;

	Aggregate *self = palloc0(sizeof(Aggregate));

	subtracting_aggregate_init(self, &interval_methods);
	return self;
}
