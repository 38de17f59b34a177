/*
 * Subtracting states for sum and avg of real and double precision.
 *
 * The result is the exact sum, rounded once, so it does not depend on the order
 * of the values, nor on any that have come and gone.
 */
#include "postgres.h"

#include "utils/float.h"
#include "utils/fmgroids.h"

#include "operator/aggregates/float_sum.h"
#include "operator/aggregates/subtracting.h"

/* The values that are counted in place of being added. */
enum
{
	ODD_NAN,
	ODD_INFINITY,
	ODD_MINUS_INFINITY,
	ODD_MINUS_ZERO,
	ODD_KINDS
};

typedef struct FloatState
{
	FloatSum sum;
	int64 count; /* of all values */
	int64 odd[ODD_KINDS];
} FloatState;

static void
float_weigh(Aggregate *self, char **live, const Vector *arguments, const int64 *weights, int count)
{
	bool is_real = self->function == F_SUM_FLOAT4 || self->function == F_AVG_FLOAT4;
	MemoryContext memory = aggregate_batch_memory(self);

	for (int i = 0; i < count; i++)
	{
		FloatState *state = aggregate_state(self, live[i]);
		float8 value = is_real ? DatumGetFloat4(arguments->values[i]) : DatumGetFloat8(arguments->values[i]);
		int64 weight = weight_at(weights, i);

		state->count += weight;
		if (likely(isfinite(value) && value != 0))
			float_sum_add(&state->sum, value, weight, memory);
		else if (isnan(value))
			state->odd[ODD_NAN] += weight;
		else if (isinf(value))
			state->odd[value > 0 ? ODD_INFINITY : ODD_MINUS_INFINITY] += weight;
		else if (signbit(value))
			state->odd[ODD_MINUS_ZERO] += weight;
	}
}

/* The count; then a bit for each odd kind that is present, their counts, and the sum. */
static void
float_write(Aggregate *self, void *state, StringInfo out)
{
	const FloatState *total = state;
	int present = 0;

	put_remaining(out, total->count);
	if (total->count == 0)
		return;
	for (int kind = 0; kind < ODD_KINDS; kind++)
		present |= (total->odd[kind] != 0) << kind;
	put_unsigned(out, present);
	for (int kind = 0; kind < ODD_KINDS; kind++)
	{
		if (total->odd[kind] != 0)
			put_remaining(out, total->odd[kind]);
	}
	float_sum_write(&total->sum, out);
}

static void
float_read(Aggregate *self, void *state, StringInfo in)
{
	FloatState *total = state;

	total->count = get_count(in);
	if (total->count == 0)
		return;

	int64 present = get_count(in);

	for (int kind = 0; kind < ODD_KINDS; kind++)
	{
		if (present >> kind & 1)
			total->odd[kind] = get_count(in);
	}
	float_sum_read(&total->sum, in, aggregate_batch_memory(self));
}

static float8
sum_of(const FloatState *total, bool to_real)
{
	if (total->odd[ODD_NAN] > 0 || (total->odd[ODD_INFINITY] > 0 && total->odd[ODD_MINUS_INFINITY] > 0))
		return get_float8_nan();
	if (total->odd[ODD_INFINITY] > 0 || total->odd[ODD_MINUS_INFINITY] > 0)
		return total->odd[ODD_INFINITY] > 0 ? get_float8_infinity() : -get_float8_infinity();

	float8 sum = float_sum_round(&total->sum, to_real);

	if (to_real ? isinf((float4) sum) : isinf(sum))
		float_overflow_error();
	return sum;
}

/* PostgreSQL's sum starts from its first value, and its avg from a positive zero. */
static Datum
float_result(const FloatState *total, Oid function)
{
	bool is_minus_zero = total->odd[ODD_MINUS_ZERO] == total->count;

	if (function == F_SUM_FLOAT4)
		return Float4GetDatum(is_minus_zero ? -0.0F : (float4) sum_of(total, true));
	if (function == F_SUM_FLOAT8)
		return Float8GetDatum(is_minus_zero ? -0.0 : sum_of(total, false));
	return Float8GetDatum(sum_of(total, false) / (float8) total->count);
}

static void
float_finalize(Aggregate *self, char **live, int count, Vector *result)
{
	for (int i = 0; i < count; i++)
	{
		const FloatState *total = aggregate_state(self, live[i]);

		result->nulls[i] = total->count == 0;
		result->values[i] = total->count == 0 ? 0 : float_result(total, self->function);
	}
}

static const AggregateMethods float_methods = {
	.tier = SUBTRACTING_TIER,
	.state_size = sizeof(FloatState),
	.weigh = float_weigh,
	.write = float_write,
	.read = float_read,
	.finalize = float_finalize,
};

Aggregate *
float_total_create(Oid function)
{
	if (function != F_SUM_FLOAT4 && function != F_SUM_FLOAT8 && function != F_AVG_FLOAT4 && function != F_AVG_FLOAT8)
		return NULL;

	Aggregate *self = palloc0(sizeof(Aggregate));

	subtracting_aggregate_init(self, &float_methods);
	return self;
}
