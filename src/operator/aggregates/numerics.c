/*
 * Native states for sum, avg, min and max of numeric.
 *
 * Values that fit are kept as decimals.  The others (huge ones, NaN and the
 * infinities) go to a numeric in the batch memory, through PostgreSQL's own
 * operators.  A sum is its decimal plus its numeric; a min or max is its numeric
 * if it has one, and else its decimal.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/numeric.h"

#include "operator/aggregates/aggregate.h"
#include "operator/aggregates/encoding.h"
#include "vector/decimal.h"

typedef struct NumericAggregate
{
	Aggregate base;
	bool is_average;
	bool is_max;
} NumericAggregate;

typedef struct NumericState
{
	Decimal decimal;
	Datum numeric; /* or 0 */
	int64 count;   /* outside avg, only whether it is 0 matters */
} NumericState;

/* Keeps a copy of "numeric", which may be 0, and frees the call memory. */
static void
replace_numeric(Aggregate *self, NumericState *state, Datum numeric)
{
	Datum old = state->numeric;
	MemoryContext caller = MemoryContextSwitchTo(aggregate_batch_memory(self));

	state->numeric = numeric != 0 ? datumCopy(numeric, false, -1) : 0;
	MemoryContextSwitchTo(caller);
	if (old != 0)
		pfree(DatumGetPointer(old));
	ResetExprContext(self->memory->call);
}

static void
sum_add_numeric(Aggregate *self, NumericState *state, Datum value)
{
	if (state->numeric != 0)
		value = DirectFunctionCall2(numeric_add, state->numeric, value);
	replace_numeric(self, state, value);
}

static inline void
sum_add_decimal(Aggregate *self, NumericState *state, Decimal value)
{
	NumericRoom room;

	if (likely(state->decimal.scale == value.scale || decimal_align(&state->decimal, &value)) &&
		likely(decimal_units_fit(state->decimal.units + value.units)))
	{
		state->decimal.units += value.units;
		return;
	}
	sum_add_numeric(self, state, decimal_to_numeric(state->decimal, &room));
	state->decimal = value;
}

static void
sum_accumulate(Aggregate *self, char **live, const Vector *arguments, int count)
{
	for (int i = 0; i < count; i++)
	{
		NumericState *state = aggregate_state(self, live[i]);
		Decimal value;

		if (likely(decimal_from_numeric(arguments->values[i], &value)))
			sum_add_decimal(self, state, value);
		else
			sum_add_numeric(self, state, arguments->values[i]);
		state->count++;
	}
}

static void
sum_merge(Aggregate *self, char **into, char **from, int count)
{
	for (int i = 0; i < count; i++)
	{
		NumericState *state = aggregate_state(self, into[i]);
		const NumericState *other = aggregate_state(self, from[i]);

		sum_add_decimal(self, state, other->decimal);
		if (other->numeric != 0)
			sum_add_numeric(self, state, other->numeric);
		state->count += other->count;
	}
}

static Datum
sum_result(const NumericState *state, bool is_average, NumericRoom *room)
{
	Datum sum;

	if (likely(state->numeric == 0))
		return is_average ? decimal_average(state->decimal, state->count, room) : decimal_to_numeric(state->decimal, room);

	sum = DirectFunctionCall2(numeric_add, state->numeric, decimal_to_numeric(state->decimal, room));
	if (!is_average)
		return sum;
	return DirectFunctionCall2(numeric_div, sum, NumericGetDatum(int64_to_numeric(state->count)));
}

static void
sum_finalize(Aggregate *self, char **live, int count, Vector *result)
{
	bool is_average = ((NumericAggregate *) self)->is_average;
	NumericRoom *rooms = palloc(count * sizeof(NumericRoom));

	for (int i = 0; i < count; i++)
	{
		const NumericState *state = aggregate_state(self, live[i]);

		result->nulls[i] = state->count == 0;
		result->values[i] = state->count == 0 ? 0 : sum_result(state, is_average, &rooms[i]);
	}
}

static Datum
extreme_value(const NumericState *state, NumericRoom *room)
{
	return state->numeric != 0 ? state->numeric : decimal_to_numeric(state->decimal, room);
}

static inline int
extreme_compare(Aggregate *self, const NumericState *a, const NumericState *b)
{
	Decimal left = a->decimal;
	Decimal right = b->decimal;
	NumericRoom rooms[2];
	int order;

	if (likely(a->numeric == 0 && b->numeric == 0) &&
		(left.scale == right.scale || decimal_align(&left, &right)))
		return (left.units > right.units) - (left.units < right.units);

	order = DatumGetInt32(DirectFunctionCall2(numeric_cmp, extreme_value(a, &rooms[0]), extreme_value(b, &rooms[1])));
	ResetExprContext(self->memory->call);
	return order;
}

/* Of equal values, such as 1.0 and 1.00, the later one wins. */
static inline void
extreme_add(Aggregate *self, NumericState *state, const NumericState *value)
{
	if (state->count != 0)
	{
		int order = extreme_compare(self, state, value);

		if (((NumericAggregate *) self)->is_max ? order > 0 : order < 0)
			return;
	}
	state->decimal = value->decimal;
	state->count = 1;
	if (unlikely(state->numeric != 0 || value->numeric != 0))
		replace_numeric(self, state, value->numeric);
}

static void
extreme_accumulate(Aggregate *self, char **live, const Vector *arguments, int count)
{
	bool is_max = ((NumericAggregate *) self)->is_max;

	for (int i = 0; i < count; i++)
	{
		NumericState *state = aggregate_state(self, live[i]);
		Decimal value;

		if (unlikely(!decimal_from_numeric(arguments->values[i], &value)))
			extreme_add(self, state, &(NumericState){.numeric = arguments->values[i], .count = 1});
		else if (likely(state->count != 0 && state->numeric == 0 && state->decimal.scale == value.scale))
		{
			/* Without a branch, which small groups would often take. */
			int128 gain = value.units - state->decimal.units;
			int128 falls = gain >> 127;

			state->decimal.units += gain & (is_max ? ~falls : falls);
		}
		else
			extreme_add(self, state, &(NumericState){.decimal = value, .count = 1});
	}
}

static void
extreme_merge(Aggregate *self, char **into, char **from, int count)
{
	for (int i = 0; i < count; i++)
	{
		const NumericState *other = aggregate_state(self, from[i]);

		if (other->count != 0)
			extreme_add(self, aggregate_state(self, into[i]), other);
	}
}

static void
extreme_finalize(Aggregate *self, char **live, int count, Vector *result)
{
	NumericRoom *rooms = palloc(count * sizeof(NumericRoom));

	for (int i = 0; i < count; i++)
	{
		const NumericState *state = aggregate_state(self, live[i]);

		result->nulls[i] = state->count == 0;
		if (state->count == 0)
			result->values[i] = 0;
		else if (state->numeric != 0)
			result->values[i] = datumCopy(state->numeric, false, -1);
		else
			result->values[i] = decimal_to_numeric(state->decimal, &rooms[i]);
	}
}

/* The units if any row was seen; then the scale with a bit for the numeric, the numeric, and avg's count. */
static void
numeric_state_write(Aggregate *self, void *state, StringInfo out)
{
	const NumericState *value = state;

	put_optional(out, value->count != 0, value->decimal.units);
	if (value->count == 0)
		return;
	put_unsigned(out, (uint64) value->decimal.scale << 1 | (value->numeric != 0));
	if (value->numeric != 0)
		put_varlena(out, (struct varlena *) DatumGetPointer(value->numeric));
	if (((NumericAggregate *) self)->is_average)
		put_unsigned(out, (uint64) value->count);
}

static void
numeric_state_read(Aggregate *self, void *state, StringInfo in)
{
	NumericState *value = state;
	bool seen;
	int64 form;

	value->decimal.units = get_optional(in, &seen);
	if (!seen)
		return;
	form = get_count(in);
	if (form >> 1 > DECIMAL_MAX_SCALE || !decimal_units_fit(value->decimal.units))
		report_damaged_state();
	value->decimal.scale = (int) (form >> 1);
	if (form & 1)
	{
		struct varlena *numeric = get_varlena(in);

		if (!numeric_is_well_formed(numeric))
			report_damaged_state();
		replace_numeric(self, value, PointerGetDatum(numeric));
	}
	value->count = ((NumericAggregate *) self)->is_average ? get_count(in) : 1;
	if (value->count == 0)
		report_damaged_state();
}

static const AggregateMethods sum_methods = {
	.tier = NATIVE_TIER,
	.state_size = sizeof(NumericState),
	.accumulate = sum_accumulate,
	.merge = sum_merge,
	.write = numeric_state_write,
	.read = numeric_state_read,
	.finalize = sum_finalize,
};

static const AggregateMethods extreme_methods = {
	.tier = NATIVE_TIER,
	.state_size = sizeof(NumericState),
	.accumulate = extreme_accumulate,
	.merge = extreme_merge,
	.write = numeric_state_write,
	.read = numeric_state_read,
	.finalize = extreme_finalize,
};

Aggregate *
numeric_aggregate_create(Oid function)
{
	bool is_sum = function == F_SUM_NUMERIC || function == F_AVG_NUMERIC;
	NumericAggregate *self;

	if (!is_sum && function != F_MIN_NUMERIC && function != F_MAX_NUMERIC)
		return NULL;
	self = palloc0(sizeof(NumericAggregate));
	native_aggregate_init(&self->base, is_sum ? &sum_methods : &extreme_methods);
	self->is_average = function == F_AVG_NUMERIC;
	self->is_max = function == F_MAX_NUMERIC;
	return &self->base;
}
