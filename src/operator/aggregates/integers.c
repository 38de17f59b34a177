/*
 * Native states for count, for sum and avg of integers, and for min and max of
 * whatever is ordered like an integer.  bool_and and bool_or are the min and
 * max of booleans.
 */
#include "postgres.h"

#include "utils/fmgroids.h"

#include "operator/aggregates/aggregate.h"
#include "operator/aggregates/encoding.h"
#include "vector/decimal.h"

typedef struct IntegerAggregate
{
	Aggregate base;
	int width; /* of the argument, in bytes */
	bool is_max;
} IntegerAggregate;

/* 2^63 values of 64 bits cannot overflow it.  A stored sum keeps only whether count is 0. */
typedef struct SumState
{
	int128 sum;
	int64 count;
} SumState;

typedef struct ExtremeState
{
	int64 value;
	bool seen;
} ExtremeState;

static void
count_accumulate(Aggregate *self, char **live, const Vector *arguments, int count)
{
	Size offset = self->offset;

	for (int i = 0; i < count; i++)
		(*(int64 *) (live[i] + offset))++;
}

static void
count_merge(Aggregate *self, char **into, char **from, int count)
{
	Size offset = self->offset;

	for (int i = 0; i < count; i++)
		*(int64 *) (into[i] + offset) += *(int64 *) (from[i] + offset);
}

static void
count_write(Aggregate *self, void *state, StringInfo out)
{
	put_unsigned(out, *(uint64 *) state);
}

void
count_read(Aggregate *self, void *state, StringInfo in)
{
	*(int64 *) state = get_count(in);
}

void
count_finalize(Aggregate *self, char **live, int count, Vector *result)
{
	for (int i = 0; i < count; i++)
		result->values[i] = Int64GetDatum(*(int64 *) aggregate_state(self, live[i]));
	memset(result->nulls, false, count);
}

static pg_attribute_always_inline void
sum_loop(char **live, Size offset, const Datum *values, int count, int width)
{
	for (int i = 0; i < count; i++)
	{
		SumState *state = (SumState *) (live[i] + offset);

		state->sum += integer_of(values[i], width);
		state->count++;
	}
}

static void
sum_accumulate(Aggregate *self, char **live, const Vector *arguments, int count)
{
	int width = ((IntegerAggregate *) self)->width;

	if (width == 8)
		sum_loop(live, self->offset, arguments->values, count, 8);
	else if (width == 4)
		sum_loop(live, self->offset, arguments->values, count, 4);
	else
		sum_loop(live, self->offset, arguments->values, count, 2);
}

static void
sum_merge(Aggregate *self, char **into, char **from, int count)
{
	for (int i = 0; i < count; i++)
	{
		SumState *state = aggregate_state(self, into[i]);
		const SumState *other = aggregate_state(self, from[i]);

		state->sum += other->sum;
		state->count += other->count;
	}
}

static void
sum_write(Aggregate *self, void *state, StringInfo out)
{
	const SumState *total = state;

	put_optional(out, total->count != 0, total->sum);
}

static void
sum_read(Aggregate *self, void *state, StringInfo in)
{
	SumState *total = state;
	bool seen;

	total->sum = get_optional(in, &seen);
	total->count = seen;
}

/* The sum of bigint is a numeric, and of the narrower types a bigint. */
static void
sum_finalize(Aggregate *self, char **live, int count, Vector *result)
{
	NumericRoom *rooms = NULL;

	if (((IntegerAggregate *) self)->width == 8)
		rooms = palloc(count * sizeof(NumericRoom));
	for (int i = 0; i < count; i++)
	{
		const SumState *state = aggregate_state(self, live[i]);

		result->nulls[i] = state->count == 0;
		if (state->count == 0)
			result->values[i] = 0;
		else if (rooms != NULL)
			result->values[i] = decimal_to_numeric((Decimal){.units = state->sum}, &rooms[i]);
		else
			result->values[i] = Int64GetDatum((int64) state->sum);
	}
}

static void
average_write(Aggregate *self, void *state, StringInfo out)
{
	const SumState *total = state;

	put_unsigned(out, (uint64) total->count);
	put_unsigned(out, fold_sign(total->sum));
}

static void
average_read(Aggregate *self, void *state, StringInfo in)
{
	SumState *total = state;

	total->count = get_count(in);
	total->sum = unfold_sign(get_unsigned(in));
}

static void
average_finalize(Aggregate *self, char **live, int count, Vector *result)
{
	NumericRoom *rooms = palloc(count * sizeof(NumericRoom));

	for (int i = 0; i < count; i++)
	{
		const SumState *state = aggregate_state(self, live[i]);

		result->nulls[i] = state->count == 0;
		if (state->count == 0)
			result->values[i] = 0;
		else
			result->values[i] = decimal_average((Decimal){.units = state->sum}, state->count, &rooms[i]);
	}
}

/* Has no branch, since whether a value wins cannot be predicted in a small group. */
static pg_attribute_always_inline void
extreme_add(ExtremeState *state, int64 value, bool is_max)
{
	int64 best = state->seen ? state->value : value;

	state->value = is_max ? Max(best, value) : Min(best, value);
	state->seen = true;
}

static pg_attribute_always_inline void
extreme_loop(IntegerAggregate *self, char **live, const Datum *values, int count, int width)
{
	Size offset = self->base.offset;

	if (self->is_max)
		for (int i = 0; i < count; i++)
			extreme_add((ExtremeState *) (live[i] + offset), integer_of(values[i], width), true);
	else
		for (int i = 0; i < count; i++)
			extreme_add((ExtremeState *) (live[i] + offset), integer_of(values[i], width), false);
}

static void
extreme_accumulate(Aggregate *base, char **live, const Vector *arguments, int count)
{
	IntegerAggregate *self = (IntegerAggregate *) base;

	if (self->width == 8)
		extreme_loop(self, live, arguments->values, count, 8);
	else if (self->width == 4)
		extreme_loop(self, live, arguments->values, count, 4);
	else if (self->width == 2)
		extreme_loop(self, live, arguments->values, count, 2);
	else
		extreme_loop(self, live, arguments->values, count, 1);
}

static void
extreme_merge(Aggregate *self, char **into, char **from, int count)
{
	bool is_max = ((IntegerAggregate *) self)->is_max;

	for (int i = 0; i < count; i++)
	{
		const ExtremeState *other = aggregate_state(self, from[i]);

		if (other->seen)
			extreme_add(aggregate_state(self, into[i]), other->value, is_max);
	}
}

static void
extreme_write(Aggregate *self, void *state, StringInfo out)
{
	const ExtremeState *extreme = state;

	put_optional(out, extreme->seen, extreme->value);
}

static void
extreme_read(Aggregate *self, void *state, StringInfo in)
{
	ExtremeState *extreme = state;

	extreme->value = (int64) get_optional(in, &extreme->seen);
}

/* The datum of a narrower integer is that of the same number as a bigint. */
static void
extreme_finalize(Aggregate *self, char **live, int count, Vector *result)
{
	for (int i = 0; i < count; i++)
	{
		const ExtremeState *state = aggregate_state(self, live[i]);

		result->nulls[i] = !state->seen;
		result->values[i] = Int64GetDatum(state->value);
	}
}

static const AggregateMethods count_methods = {
	.tier = NATIVE_TIER,
	.state_size = sizeof(int64),
	.accumulate = count_accumulate,
	.merge = count_merge,
	.write = count_write,
	.read = count_read,
	.finalize = count_finalize,
};

static const AggregateMethods sum_methods = {
	.tier = NATIVE_TIER,
	.state_size = sizeof(SumState),
	.accumulate = sum_accumulate,
	.merge = sum_merge,
	.write = sum_write,
	.read = sum_read,
	.finalize = sum_finalize,
};

static const AggregateMethods average_methods = {
	.tier = NATIVE_TIER,
	.state_size = sizeof(SumState),
	.accumulate = sum_accumulate,
	.merge = sum_merge,
	.write = average_write,
	.read = average_read,
	.finalize = average_finalize,
};

static const AggregateMethods extreme_methods = {
	.tier = NATIVE_TIER,
	.state_size = sizeof(ExtremeState),
	.accumulate = extreme_accumulate,
	.merge = extreme_merge,
	.write = extreme_write,
	.read = extreme_read,
	.finalize = extreme_finalize,
};

static const struct
{
	Oid function;
	const AggregateMethods *methods;
	int width;
	bool is_max;
} integer_functions[] = {
	{F_COUNT_, &count_methods, 0, false},
	{F_COUNT_ANY, &count_methods, 0, false},
	{F_SUM_INT2, &sum_methods, 2, false},
	{F_SUM_INT4, &sum_methods, 4, false},
	{F_SUM_INT8, &sum_methods, 8, false},
	{F_AVG_INT2, &average_methods, 2, false},
	{F_AVG_INT4, &average_methods, 4, false},
	{F_AVG_INT8, &average_methods, 8, false},
	{F_BOOL_AND, &extreme_methods, 1, false},
	{F_EVERY, &extreme_methods, 1, false},
	{F_BOOL_OR, &extreme_methods, 1, true},
	{F_MIN_INT2, &extreme_methods, 2, false},
	{F_MAX_INT2, &extreme_methods, 2, true},
	{F_MIN_INT4, &extreme_methods, 4, false},
	{F_MAX_INT4, &extreme_methods, 4, true},
	{F_MIN_DATE, &extreme_methods, 4, false},
	{F_MAX_DATE, &extreme_methods, 4, true},
	{F_MIN_INT8, &extreme_methods, 8, false},
	{F_MAX_INT8, &extreme_methods, 8, true},
	{F_MIN_MONEY, &extreme_methods, 8, false},
	{F_MAX_MONEY, &extreme_methods, 8, true},
	{F_MIN_TIME, &extreme_methods, 8, false},
	{F_MAX_TIME, &extreme_methods, 8, true},
	{F_MIN_TIMESTAMP, &extreme_methods, 8, false},
	{F_MAX_TIMESTAMP, &extreme_methods, 8, true},
	{F_MIN_TIMESTAMPTZ, &extreme_methods, 8, false},
	{F_MAX_TIMESTAMPTZ, &extreme_methods, 8, true},
};

Aggregate *
integer_aggregate_create(Oid function)
{
	for (int i = 0; i < lengthof(integer_functions); i++)
	{
		IntegerAggregate *self;

		if (integer_functions[i].function != function)
			continue;
		self = palloc0(sizeof(IntegerAggregate));
		native_aggregate_init(&self->base, integer_functions[i].methods);
		self->width = integer_functions[i].width;
		self->is_max = integer_functions[i].is_max;
		return &self->base;
	}
	return NULL;
}
