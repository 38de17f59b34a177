/*
 * A sum of numerics from which values can be taken out again.
 *
 * A sum shows the largest scale among its values, so it is kept in parts, one for
 * each scale that is present.  NaN and each infinity have a part too.  Zeroes are
 * the sum of no values.
 */
#ifndef STREAMING_AGGREGATES_NUMERIC_SUM_H
#define STREAMING_AGGREGATES_NUMERIC_SUM_H

#include "operator/aggregates/subtracting.h"
#include "vector/decimal.h"

/* A part is its units, as in a decimal, plus its numeric. */
typedef struct NumericSum
{
	int128 units;
	int64 count;
	int scale;
	Datum numeric; /* or 0 */
	struct NumericSum *next;
} NumericSum;

/* These are for the methods of "owner".  They may reset its call memory. */
extern void numeric_sum_add(Aggregate *owner, NumericSum *sum, Datum value, int64 weight);
extern void numeric_sum_add_any_decimal(Aggregate *owner, NumericSum *sum, Decimal value, int64 weight);
extern void numeric_sum_write(const NumericSum *sum, StringInfo out);
extern void numeric_sum_read(Aggregate *owner, NumericSum *sum, StringInfo in);

static inline void
numeric_sum_add_decimal(Aggregate *owner, NumericSum *sum, Decimal value, int64 weight)
{
	int128 units = weight == 1 ? sum->units + value.units : sum->units - value.units;

	if (likely(sum->scale == value.scale && (weight == 1 || weight == -1) && decimal_units_fit(units)))
	{
		sum->units = units;
		sum->count += weight;
	}
	else
		numeric_sum_add_any_decimal(owner, sum, value, weight);
}

extern int64 numeric_sum_count(const NumericSum *sum);

/* Of a sum that has values.  The result is in "room" or the current context. */
extern Datum numeric_sum_total(const NumericSum *sum, NumericRoom *room);
extern Datum numeric_sum_average(const NumericSum *sum, NumericRoom *room);

#endif
