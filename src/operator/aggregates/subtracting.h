/*
 * States from which a row can be taken out again, exactly.
 *
 * The operator sees to it that a group's count of rows fits 63 bits, which bounds
 * every count here.  Counts are checked as they are stored.
 */
#ifndef STREAMING_AGGREGATES_SUBTRACTING_H
#define STREAMING_AGGREGATES_SUBTRACTING_H

#include "nodes/primnodes.h"

#include "operator/aggregates/aggregate.h"
#include "operator/aggregates/encoding.h"
#include "vector/weights.h"

/* Each gives NULL for an aggregate that is not its own. */
extern Aggregate *integer_total_create(Oid function);
extern Aggregate *interval_total_create(Oid function);
extern Aggregate *numeric_total_create(Oid function);
extern Aggregate *float_total_create(Oid function);
extern Aggregate *dependent_value_create(const Aggref *aggref);

static inline void
subtracting_aggregate_init(Aggregate *aggregate, const AggregateMethods *methods)
{
	aggregate->methods = methods;
	aggregate->skips_nulls = true;
}

static inline int64
weight_at(const int64 *weights, int row)
{
	return weights != NULL ? weights[row] : 1;
}

static inline void
put_remaining(StringInfo out, int64 count)
{
	if (unlikely(count < 0))
		report_negative_count();
	put_unsigned(out, (uint64) count);
}

static inline bool
fits_int64(int128 value)
{
	return value >= PG_INT64_MIN && value <= PG_INT64_MAX;
}

#endif
