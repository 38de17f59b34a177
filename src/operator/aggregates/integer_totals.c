/*
 * Subtracting states for count, for sum and avg of integers, and for sum of money.
 * bool_and and bool_or are read off a sum of booleans.
 */
#include "postgres.h"

#include "utils/fmgroids.h"

#include "operator/aggregates/subtracting.h"
#include "vector/decimal.h"

typedef enum IntegerResult
{
	RESULT_BIGINT,
	RESULT_MONEY,
	RESULT_NUMERIC,
	RESULT_AVERAGE,
	RESULT_ALL,
	RESULT_ANY
} IntegerResult;

typedef struct IntegerTotal
{
	Aggregate base;
	int width; /* of the argument, in bytes */
	IntegerResult result;
} IntegerTotal;

/* 2^63 values of 64 bits cannot overflow it. */
typedef struct TotalState
{
	int128 sum;
	int64 count;
} TotalState;

static void
count_weigh(Aggregate *self, char **live, const Vector *arguments, const int64 *weights, int count)
{
	Size offset = self->offset;

	for (int i = 0; i < count; i++)
		*(int64 *) (live[i] + offset) += weight_at(weights, i);
}

static void
count_write(Aggregate *self, void *state, StringInfo out)
{
	put_remaining(out, *(int64 *) state);
}

static pg_attribute_always_inline void
total_loop(char **live, Size offset, const Datum *values, const int64 *weights, int count, int width)
{
	for (int i = 0; i < count; i++)
	{
		TotalState *state = (TotalState *) (live[i] + offset);
		int64 weight = weight_at(weights, i);

		state->sum += (int128) integer_of(values[i], width) * weight;
		state->count += weight;
	}
}

static void
total_weigh(Aggregate *self, char **live, const Vector *arguments, const int64 *weights, int count)
{
	int width = ((IntegerTotal *) self)->width;

	if (width == 8)
		total_loop(live, self->offset, arguments->values, weights, count, 8);
	else if (width == 4)
		total_loop(live, self->offset, arguments->values, weights, count, 4);
	else
		total_loop(live, self->offset, arguments->values, weights, count, width);
}

static void
total_write(Aggregate *self, void *state, StringInfo out)
{
	const TotalState *total = state;

	put_remaining(out, total->count);
	if (total->count > 0)
		put_unsigned(out, fold_sign(total->sum));
	else if (total->sum != 0)
		report_negative_count();
}

static void
total_read(Aggregate *self, void *state, StringInfo in)
{
	TotalState *total = state;

	total->count = get_count(in);
	if (total->count > 0)
		total->sum = unfold_sign(get_unsigned(in));
}

static inline Datum
total_result(const TotalState *total, IntegerResult result, NumericRoom *room)
{
	switch (result)
	{
		case RESULT_NUMERIC:
			return decimal_to_numeric((Decimal){.units = total->sum}, room);
		case RESULT_AVERAGE:
			return decimal_average((Decimal){.units = total->sum}, total->count, room);
		case RESULT_ALL:
			return BoolGetDatum(total->sum == total->count);
		case RESULT_ANY:
			return BoolGetDatum(total->sum > 0);
		default:
			if (unlikely(!fits_int64(total->sum)))
				ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
						errmsg("%s out of range", result == RESULT_MONEY ? "money" : "bigint"));
			return Int64GetDatum((int64) total->sum);
	}
}

static void
total_finalize(Aggregate *self, char **live, int count, Vector *result)
{
	IntegerResult kind = ((IntegerTotal *) self)->result;
	NumericRoom *rooms = palloc(count * sizeof(NumericRoom));

	for (int i = 0; i < count; i++)
	{
		const TotalState *total = aggregate_state(self, live[i]);

		result->nulls[i] = total->count == 0;
		result->values[i] = total->count == 0 ? 0 : total_result(total, kind, &rooms[i]);
	}
}

static const AggregateMethods count_methods = {
	.tier = SUBTRACTING_TIER,
	.state_size = sizeof(int64),
	.weigh = count_weigh,
	.write = count_write,
	.read = count_read,
	.finalize = count_finalize,
};

static const AggregateMethods total_methods = {
	.tier = SUBTRACTING_TIER,
	.state_size = sizeof(TotalState),
	.weigh = total_weigh,
	.write = total_write,
	.read = total_read,
	.finalize = total_finalize,
};

/* A width of 0 stands for a count. */
static const struct
{
	Oid function;
	int width;
	IntegerResult result;
} integer_totals[] = {
	{F_COUNT_, 0, RESULT_BIGINT},
	{F_COUNT_ANY, 0, RESULT_BIGINT},
	{F_SUM_INT2, 2, RESULT_BIGINT},
	{F_SUM_INT4, 4, RESULT_BIGINT},
	{F_SUM_INT8, 8, RESULT_NUMERIC},
	{F_SUM_MONEY, 8, RESULT_MONEY},
	{F_AVG_INT2, 2, RESULT_AVERAGE},
	{F_AVG_INT4, 4, RESULT_AVERAGE},
	{F_AVG_INT8, 8, RESULT_AVERAGE},
	{F_BOOL_AND, 1, RESULT_ALL},
	{F_EVERY, 1, RESULT_ALL},
	{F_BOOL_OR, 1, RESULT_ANY},
};

Aggregate *
integer_total_create(Oid function)
{
	for (size_t i = 0; i < lengthof(integer_totals); i++)
	{
		if (integer_totals[i].function != function)
			continue;

		IntegerTotal *self = palloc0(sizeof(IntegerTotal));

		self->width = integer_totals[i].width;
		self->result = integer_totals[i].result;
		subtracting_aggregate_init(&self->base, self->width == 0 ? &count_methods : &total_methods);
		return &self->base;
	}
	return NULL;
}
