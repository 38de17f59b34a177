/*
 * A sum of numerics from which values can be taken out again.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "utils/datum.h"
#include "utils/fmgrprotos.h"
#include "utils/numeric.h"

#include "operator/aggregates/numeric_sum.h"

/* These stand for scales.  The numeric of such a part is its one value. */
enum
{
	SCALE_OF_NAN = -3,
	SCALE_OF_MINUS_INFINITY,
	SCALE_OF_INFINITY
};

#define LARGEST_SCALE 16383

/* Units below this can be multiplied by any weight. */
#define SMALL_UNITS (INT64CONST(1) << 56)

static NumericSum *
part_of_scale(Aggregate *owner, NumericSum *sum, int scale)
{
	NumericSum *part = sum;

	while (part->next != NULL && part->scale != scale)
		part = part->next;
	if (part->scale == scale)
		return part;

	if (sum->count == 0 && sum->units == 0 && sum->numeric == 0)
		part = sum;
	else
	{
		part = MemoryContextAllocZero(aggregate_batch_memory(owner), sizeof(NumericSum));
		part->next = sum->next;
		sum->next = part;
	}
	part->scale = scale;
	return part;
}

/* Keeps a copy, and frees the call memory. */
static void
set_numeric(Aggregate *owner, NumericSum *part, Datum numeric)
{
	Datum old = part->numeric;
	MemoryContext caller = MemoryContextSwitchTo(aggregate_batch_memory(owner));

	part->numeric = PointerGetDatum(DatumGetNumericCopy(numeric));
	MemoryContextSwitchTo(caller);
	if (old != 0)
		pfree(DatumGetPointer(old));
	ResetExprContext(owner->memory->call);
}

static void
add_to_numeric(Aggregate *owner, NumericSum *part, Datum value, int64 weight)
{
	if (weight != 1)
		value = DirectFunctionCall2(numeric_mul, value, NumericGetDatum(int64_to_numeric(weight)));
	if (part->numeric != 0)
		value = DirectFunctionCall2(numeric_add, part->numeric, value);
	set_numeric(owner, part, value);
}

void
numeric_sum_add_any_decimal(Aggregate *owner, NumericSum *sum, Decimal value, int64 weight)
{
	NumericSum *part = part_of_scale(owner, sum, value.scale);
	NumericRoom room;

	part->count += weight;
	if (weight != 1 && weight != -1 && (value.units >= SMALL_UNITS || value.units <= -SMALL_UNITS))
	{
		add_to_numeric(owner, part, decimal_to_numeric(value, &room), weight);
		return;
	}
	part->units += value.units * weight;
	if (!decimal_units_fit(part->units))
	{
		add_to_numeric(owner, part, decimal_to_numeric((Decimal){part->units, part->scale}, &room), 1);
		part->units = 0;
	}
}

static int
scale_of(Numeric value)
{
	if (numeric_is_nan(value))
		return SCALE_OF_NAN;
	if (!numeric_is_inf(value))
		return DatumGetInt32(DirectFunctionCall1(numeric_scale, NumericGetDatum(value)));
	if (DatumGetBool(DirectFunctionCall2(numeric_gt, NumericGetDatum(value), NumericGetDatum(int64_to_numeric(0)))))
		return SCALE_OF_INFINITY;
	return SCALE_OF_MINUS_INFINITY;
}

void
numeric_sum_add(Aggregate *owner, NumericSum *sum, Datum value, int64 weight)
{
	Decimal decimal;

	if (decimal_from_numeric(value, &decimal))
	{
		numeric_sum_add_decimal(owner, sum, decimal, weight);
		return;
	}

	NumericSum *part = part_of_scale(owner, sum, scale_of(DatumGetNumeric(value)));

	part->count += weight;
	if (part->scale < 0)
		set_numeric(owner, part, value);
	else
		add_to_numeric(owner, part, value, weight);
}

/* For each part that has values: its count, its scale with a bit for the numeric, its units and the numeric.  Then a 0. */
void
numeric_sum_write(const NumericSum *sum, StringInfo out)
{
	for (const NumericSum *part = sum; part != NULL; part = part->next)
	{
		if (part->count == 0)
			continue;
		put_remaining(out, part->count);
		put_unsigned(out, (uint64) (part->scale - SCALE_OF_NAN) << 1 | (part->numeric != 0));
		put_unsigned(out, fold_sign(part->units));
		if (part->numeric != 0)
			put_varlena(out, (struct varlena *) DatumGetPointer(part->numeric));
	}
	put_unsigned(out, 0);
}

static bool
can_have_units(int64 scale)
{
	return scale >= 0 && scale <= DECIMAL_MAX_SCALE;
}

void
numeric_sum_read(Aggregate *owner, NumericSum *sum, StringInfo in)
{
	int64 count;

	while ((count = get_count(in)) > 0)
	{
		int64 form = get_count(in);
		int64 scale = (form >> 1) + SCALE_OF_NAN;
		int128 units = unfold_sign(get_unsigned(in));
		bool has_numeric = (form & 1) != 0;

		if (scale > LARGEST_SCALE || !decimal_units_fit(units) || (!can_have_units(scale) && (units != 0 || !has_numeric)))
			report_damaged_state();

		NumericSum *part = part_of_scale(owner, sum, (int) scale);

		part->count = count;
		part->units = units;
		if (has_numeric)
		{
			struct varlena *numeric = get_varlena(in);

			if (!numeric_is_well_formed(numeric))
				report_damaged_state();
			set_numeric(owner, part, PointerGetDatum(numeric));
		}
	}
}

int64
numeric_sum_count(const NumericSum *sum)
{
	int64 count = 0;

	for (const NumericSum *part = sum; part != NULL; part = part->next)
		count += part->count;
	return count;
}

/* False if the total is no decimal. */
static bool
add_up_decimals(const NumericSum *sum, Decimal *total)
{
	*total = (Decimal){0};
	for (const NumericSum *part = sum; part != NULL; part = part->next)
	{
		Decimal value = {part->units, part->scale};

		if (part->count == 0)
			continue;
		if (part->numeric != 0 || !decimal_align(total, &value) || !decimal_units_fit(total->units + value.units))
			return false;
		total->units += value.units;
	}
	return true;
}

static Datum
add_up_numerics(const NumericSum *sum)
{
	Datum total = NumericGetDatum(int64_to_numeric(0));
	NumericRoom room;

	for (const NumericSum *part = sum; part != NULL; part = part->next)
	{
		if (part->count != 0 && part->numeric != 0)
			total = DirectFunctionCall2(numeric_add, total, part->numeric);
		if (part->count != 0 && can_have_units(part->scale))
			total = DirectFunctionCall2(numeric_add, total, decimal_to_numeric((Decimal){part->units, part->scale}, &room));
	}
	return total;
}

Datum
numeric_sum_total(const NumericSum *sum, NumericRoom *room)
{
	Decimal total;

	return add_up_decimals(sum, &total) ? decimal_to_numeric(total, room) : add_up_numerics(sum);
}

Datum
numeric_sum_average(const NumericSum *sum, NumericRoom *room)
{
	int64 count = numeric_sum_count(sum);
	Decimal total;

	if (add_up_decimals(sum, &total))
		return decimal_average(total, count, room);
	return DirectFunctionCall2(numeric_div, add_up_numerics(sum), NumericGetDatum(int64_to_numeric(count)));
}
