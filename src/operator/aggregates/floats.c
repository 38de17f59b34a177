/*
 * Native states for sum, avg, min and max of real and double precision.
 *
 * Each does PostgreSQL's arithmetic in PostgreSQL's order, so that rounding,
 * signed zeroes, NaN and overflow all agree.  A real is held as a double, which
 * is exact.
 */
#include "postgres.h"

#include "utils/float.h"
#include "utils/fmgroids.h"

#include "operator/aggregates/aggregate.h"
#include "operator/aggregates/encoding.h"

typedef enum FloatFold
{
	FOLD_SUM,
	FOLD_MIN,
	FOLD_MAX,
	FOLD_NONE
} FloatFold;

typedef struct FloatAggregate
{
	Aggregate base;
	bool is_real;
	FloatFold fold;
} FloatAggregate;

typedef struct FoldState
{
	float8 value;
	bool seen;
} FoldState;

typedef struct AverageState
{
	int64 count;
	float8 sum;
	float8 squares; /* of deviations: avg fails when these overflow, though it needs none */
} AverageState;

static inline float8
float_of(Datum value, bool is_real)
{
	return is_real ? DatumGetFloat4(value) : DatumGetFloat8(value);
}

static void
put_float(StringInfo out, float8 value)
{
	appendBinaryStringInfoNT(out, (const char *) &value, sizeof(value));
}

static float8
get_float(StringInfo in)
{
	float8 value;

	memcpy(&value, get_bytes(in, sizeof(value)), sizeof(value));
	return value;
}

/* Of equal values, such as 0 and -0, the later one wins. */
static pg_attribute_always_inline void
fold_add(FoldState *state, float8 value, FloatFold fold, bool is_real)
{
	if (!state->seen)
	{
		state->value = value;
		state->seen = true;
	}
	else if (fold == FOLD_SUM)
		state->value = is_real ? float4_pl((float4) state->value, (float4) value) : float8_pl(state->value, value);
	else if (!(fold == FOLD_MIN ? float8_lt(state->value, value) : float8_gt(state->value, value)))
		state->value = value;
}

static pg_attribute_always_inline void
fold_loop(FloatAggregate *self, char **live, const Datum *values, int count, FloatFold fold)
{
	Size offset = self->base.offset;

	if (self->is_real)
		for (int i = 0; i < count; i++)
			fold_add((FoldState *) (live[i] + offset), DatumGetFloat4(values[i]), fold, true);
	else
		for (int i = 0; i < count; i++)
			fold_add((FoldState *) (live[i] + offset), DatumGetFloat8(values[i]), fold, false);
}

static void
fold_accumulate(Aggregate *base, char **live, const Vector *arguments, int count)
{
	FloatAggregate *self = (FloatAggregate *) base;

	if (self->fold == FOLD_SUM)
		fold_loop(self, live, arguments->values, count, FOLD_SUM);
	else if (self->fold == FOLD_MIN)
		fold_loop(self, live, arguments->values, count, FOLD_MIN);
	else
		fold_loop(self, live, arguments->values, count, FOLD_MAX);
}

static void
fold_merge(Aggregate *base, char **into, char **from, int count)
{
	FloatAggregate *self = (FloatAggregate *) base;

	for (int i = 0; i < count; i++)
	{
		const FoldState *other = aggregate_state(base, from[i]);

		if (other->seen)
			fold_add(aggregate_state(base, into[i]), other->value, self->fold, self->is_real);
	}
}

static void
fold_write(Aggregate *self, void *state, StringInfo out)
{
	const FoldState *folded = state;

	put_unsigned(out, folded->seen);
	if (folded->seen)
		put_float(out, folded->value);
}

static void
fold_read(Aggregate *self, void *state, StringInfo in)
{
	FoldState *folded = state;

	folded->seen = get_unsigned(in) != 0;
	if (folded->seen)
		folded->value = get_float(in);
}

static void
fold_finalize(Aggregate *self, char **live, int count, Vector *result)
{
	bool is_real = ((FloatAggregate *) self)->is_real;

	for (int i = 0; i < count; i++)
	{
		const FoldState *state = aggregate_state(self, live[i]);

		result->nulls[i] = !state->seen;
		result->values[i] = is_real ? Float4GetDatum((float4) state->value) : Float8GetDatum(state->value);
	}
}

static inline void
average_add(AverageState *state, float8 value)
{
	float8 count = (float8) (state->count + 1);
	float8 sum = state->sum + value;

	if (state->count > 0)
	{
		float8 deviation = value * count - sum;

		state->squares += deviation * deviation / (count * (float8) state->count);
		if (unlikely(isinf(sum) || isinf(state->squares)))
		{
			if (!isinf(state->sum) && !isinf(value))
				float_overflow_error();
			state->squares = get_float8_nan();
		}
	}
	else if (!isfinite(value))
		state->squares = get_float8_nan();
	state->sum = sum;
	state->count++;
}

static void
average_accumulate(Aggregate *self, char **live, const Vector *arguments, int count)
{
	bool is_real = ((FloatAggregate *) self)->is_real;

	for (int i = 0; i < count; i++)
		average_add(aggregate_state(self, live[i]), float_of(arguments->values[i], is_real));
}

static void
average_merge(Aggregate *self, char **into, char **from, int count)
{
	for (int i = 0; i < count; i++)
	{
		AverageState *state = aggregate_state(self, into[i]);
		const AverageState *other = aggregate_state(self, from[i]);

		if (state->count == 0)
			*state = *other;
		else if (other->count > 0)
		{
			float8 left = (float8) state->count;
			float8 right = (float8) other->count;
			float8 gap = state->sum / left - other->sum / right;

			state->squares += other->squares + left * right * gap * gap / (left + right);
			if (unlikely(isinf(state->squares)))
				float_overflow_error();
			state->sum = float8_pl(state->sum, other->sum);
			state->count += other->count;
		}
	}
}

static void
average_write(Aggregate *self, void *state, StringInfo out)
{
	const AverageState *average = state;

	put_unsigned(out, (uint64) average->count);
	if (average->count > 0)
		put_float(out, average->sum);
	if (average->count > 1)
		put_float(out, average->squares);
}

static void
average_read(Aggregate *self, void *state, StringInfo in)
{
	AverageState *average = state;
	int64 count = get_count(in);

	if (count == 1)
		average_add(average, get_float(in));
	else if (count > 1)
	{
		average->count = count;
		average->sum = get_float(in);
		average->squares = get_float(in);
	}
}

static void
average_finalize(Aggregate *self, char **live, int count, Vector *result)
{
	for (int i = 0; i < count; i++)
	{
		const AverageState *state = aggregate_state(self, live[i]);

		result->nulls[i] = state->count == 0;
		result->values[i] = state->count == 0 ? 0 : Float8GetDatum(state->sum / (float8) state->count);
	}
}

static const AggregateMethods fold_methods = {
	.tier = NATIVE_TIER,
	.state_size = sizeof(FoldState),
	.accumulate = fold_accumulate,
	.merge = fold_merge,
	.write = fold_write,
	.read = fold_read,
	.finalize = fold_finalize,
};

static const AggregateMethods average_methods = {
	.tier = NATIVE_TIER,
	.state_size = sizeof(AverageState),
	.accumulate = average_accumulate,
	.merge = average_merge,
	.write = average_write,
	.read = average_read,
	.finalize = average_finalize,
};

static Aggregate *
make_aggregate(const AggregateMethods *methods, FloatFold fold, bool is_real)
{
	FloatAggregate *self = palloc0(sizeof(FloatAggregate));

	native_aggregate_init(&self->base, methods);
	self->fold = fold;
	self->is_real = is_real;
	return &self->base;
}

Aggregate *
float_aggregate_create(Oid function)
{
	switch (function)
	{
		case F_SUM_FLOAT4:
		case F_SUM_FLOAT8:
			return make_aggregate(&fold_methods, FOLD_SUM, function == F_SUM_FLOAT4);
		case F_MIN_FLOAT4:
		case F_MIN_FLOAT8:
			return make_aggregate(&fold_methods, FOLD_MIN, function == F_MIN_FLOAT4);
		case F_MAX_FLOAT4:
		case F_MAX_FLOAT8:
			return make_aggregate(&fold_methods, FOLD_MAX, function == F_MAX_FLOAT4);
		case F_AVG_FLOAT4:
		case F_AVG_FLOAT8:
			return make_aggregate(&average_methods, FOLD_NONE, function == F_AVG_FLOAT4);
		default:
			return NULL;
	}
}
