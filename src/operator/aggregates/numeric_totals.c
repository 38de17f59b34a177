/*
 * Subtracting states for sum and avg of numeric, and for the variance and standard
 * deviation of integers and numeric, which follow from a sum and a sum of squares.
 */
#include "postgres.h"

#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/numeric.h"

#include "operator/aggregates/numeric_sum.h"

typedef struct Spread
{
	Aggregate base;
	int width; /* of an integer argument, in bytes; 0 for numeric */
	bool is_sample;
	bool is_deviation;
} Spread;

typedef struct SpreadState
{
	NumericSum values;
	NumericSum squares;
} SpreadState;

static void
total_weigh(Aggregate *self, char **live, const Vector *arguments, const int64 *weights, int count)
{
	for (int i = 0; i < count; i++)
	{
		NumericSum *sum = aggregate_state(self, live[i]);
		Decimal value;

		if (likely(decimal_from_numeric(arguments->values[i], &value)))
			numeric_sum_add_decimal(self, sum, value, weight_at(weights, i));
		else
			numeric_sum_add(self, sum, arguments->values[i], weight_at(weights, i));
	}
}

static void
total_write(Aggregate *self, void *state, StringInfo out)
{
	numeric_sum_write(state, out);
}

static void
total_read(Aggregate *self, void *state, StringInfo in)
{
	numeric_sum_read(self, state, in);
}

static void
total_finalize(Aggregate *self, char **live, int count, Vector *result)
{
	NumericRoom *rooms = palloc(count * sizeof(NumericRoom));

	for (int i = 0; i < count; i++)
	{
		const NumericSum *sum = aggregate_state(self, live[i]);

		result->nulls[i] = numeric_sum_count(sum) == 0;
		if (result->nulls[i])
			result->values[i] = 0;
		else if (self->function == F_AVG_NUMERIC)
			result->values[i] = numeric_sum_average(sum, &rooms[i]);
		else
			result->values[i] = numeric_sum_total(sum, &rooms[i]);
	}
}

static inline Datum
times(Datum a, Datum b)
{
	return DirectFunctionCall2(numeric_mul, a, b);
}

static inline Datum
minus(Datum a, Datum b)
{
	return DirectFunctionCall2(numeric_sub, a, b);
}

static inline Datum
whole(int64 value)
{
	return NumericGetDatum(int64_to_numeric(value));
}

static void
spread_weigh(Aggregate *self, char **live, const Vector *arguments, const int64 *weights, int count)
{
	int width = ((Spread *) self)->width;

	for (int i = 0; i < count; i++)
	{
		SpreadState *state = aggregate_state(self, live[i]);
		Datum argument = arguments->values[i];
		int64 weight = weight_at(weights, i);
		Decimal value = {.units = width > 0 ? integer_of(argument, width) : 0};
		Decimal square;
		NumericRoom room;

		if ((width > 0 || decimal_from_numeric(argument, &value)) && decimal_multiply(value, value, &square))
		{
			numeric_sum_add_decimal(self, &state->values, value, weight);
			numeric_sum_add_decimal(self, &state->squares, square, weight);
			continue;
		}
		if (width > 0)
			argument = decimal_to_numeric(value, &room);
		numeric_sum_add(self, &state->values, argument, weight);
		numeric_sum_add(self, &state->squares, times(argument, argument), weight);
	}
}

static void
spread_write(Aggregate *self, void *state, StringInfo out)
{
	numeric_sum_write(&((SpreadState *) state)->values, out);
	numeric_sum_write(&((SpreadState *) state)->squares, out);
}

static void
spread_read(Aggregate *self, void *state, StringInfo in)
{
	numeric_sum_read(self, &((SpreadState *) state)->values, in);
	numeric_sum_read(self, &((SpreadState *) state)->squares, in);
}

/*
 * A deviation has the scale of its variance.  numeric_sqrt() may give more digits,
 * and rounding those again is one too high if it had rounded them up to a half.
 */
static Datum
root_at_same_scale(Datum variance)
{
	Datum scale = DirectFunctionCall1(numeric_scale, variance);
	Datum root = DirectFunctionCall1(numeric_sqrt, variance);

	if (DatumGetBool(DirectFunctionCall2(numeric_gt, times(root, root), variance)))
	{
		Datum cut = DirectFunctionCall2(numeric_trunc, root, scale);
		Datum rounded = DirectFunctionCall2(numeric_round, root, scale);

		if (DatumGetBool(DirectFunctionCall2(numeric_eq, minus(root, cut), minus(rounded, root))))
			return cut;
	}
	return DirectFunctionCall2(numeric_round, root, scale);
}

static Datum
spread_result(const Spread *spread, const SpreadState *state, int64 count)
{
	NumericRoom rooms[2];
	Datum sum = numeric_sum_total(&state->values, &rooms[0]);
	Datum squares = numeric_sum_total(&state->squares, &rooms[1]);
	Datum numerator = minus(times(whole(count), squares), times(sum, sum));

	/* An infinite value gives NaN too, as infinity less infinity. */
	if (numeric_is_nan(DatumGetNumeric(numerator)))
		return numerator;
	if (DatumGetBool(DirectFunctionCall2(numeric_le, numerator, whole(0))))
		return whole(0);

	Datum variance = DirectFunctionCall2(numeric_div, numerator, times(whole(count), whole(count - spread->is_sample)));

	return spread->is_deviation ? root_at_same_scale(variance) : variance;
}

static void
spread_finalize(Aggregate *self, char **live, int count, Vector *result)
{
	const Spread *spread = (const Spread *) self;

	for (int i = 0; i < count; i++)
	{
		const SpreadState *state = aggregate_state(self, live[i]);
		int64 nvalues = numeric_sum_count(&state->values);

		result->nulls[i] = nvalues <= spread->is_sample;
		result->values[i] = result->nulls[i] ? 0 : spread_result(spread, state, nvalues);
	}
}

static const AggregateMethods total_methods = {
	.tier = SUBTRACTING_TIER,
	.state_size = sizeof(NumericSum),
	.weigh = total_weigh,
	.write = total_write,
	.read = total_read,
	.finalize = total_finalize,
};

static const AggregateMethods spread_methods = {
	.tier = SUBTRACTING_TIER,
	.state_size = sizeof(SpreadState),
	.weigh = spread_weigh,
	.write = spread_write,
	.read = spread_read,
	.finalize = spread_finalize,
};

static const int argument_widths[] = {2, 4, 8, 0};

static const struct
{
	Oid functions[lengthof(argument_widths)];
	bool is_sample;
	bool is_deviation;
} spreads[] = {
	{{F_VAR_POP_INT2, F_VAR_POP_INT4, F_VAR_POP_INT8, F_VAR_POP_NUMERIC}, false, false},
	{{F_VAR_SAMP_INT2, F_VAR_SAMP_INT4, F_VAR_SAMP_INT8, F_VAR_SAMP_NUMERIC}, true, false},
	{{F_VARIANCE_INT2, F_VARIANCE_INT4, F_VARIANCE_INT8, F_VARIANCE_NUMERIC}, true, false},
	{{F_STDDEV_POP_INT2, F_STDDEV_POP_INT4, F_STDDEV_POP_INT8, F_STDDEV_POP_NUMERIC}, false, true},
	{{F_STDDEV_SAMP_INT2, F_STDDEV_SAMP_INT4, F_STDDEV_SAMP_INT8, F_STDDEV_SAMP_NUMERIC}, true, true},
	{{F_STDDEV_INT2, F_STDDEV_INT4, F_STDDEV_INT8, F_STDDEV_NUMERIC}, true, true},
};

Aggregate *
numeric_total_create(Oid function)
{
	if (function == F_SUM_NUMERIC || function == F_AVG_NUMERIC)
	{
		Aggregate *self = palloc0(sizeof(Aggregate));

		subtracting_aggregate_init(self, &total_methods);
		return self;
	}
	for (size_t i = 0; i < lengthof(spreads); i++)
	{
		for (size_t type = 0; type < lengthof(argument_widths); type++)
		{
			if (spreads[i].functions[type] != function)
				continue;

			Spread *self = palloc(sizeof(Spread));

			*self = (Spread){.width = argument_widths[type], .is_sample = spreads[i].is_sample, .is_deviation = spreads[i].is_deviation};
			subtracting_aggregate_init(&self->base, &spread_methods);
			return &self->base;
		}
	}
	return NULL;
}
