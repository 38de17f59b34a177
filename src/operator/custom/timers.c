/*
 * A key's timers of one kind, and their forms as SQL values.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "lib/qunique.h"
#include "utils/array.h"
#include "utils/fmgrprotos.h"
#include "utils/timestamp.h"

#include "operator/custom/timers.h"

/* Each call for a key costs as much as it has timers. */
#define MAX_TIMERS 10000

Timestamp
time_as_type(Timestamp time, Oid from, Oid to)
{
	if (from == to)
		return time;
	return DatumGetTimestamp(DirectFunctionCall1(to == TIMESTAMPOID ? timestamptz_timestamp : timestamp_timestamptz, TimestampGetDatum(time)));
}

static int
compare_times(const void *a, const void *b)
{
	return timestamp_cmp_internal(*(const Timestamp *) a, *(const Timestamp *) b);
}

Timers
timers_from_value(Datum value, Oid from, Oid time_type)
{
	Datum *elements = &value;
	bool *nulls = NULL;
	int count = 1;

	if (from == TIMESTAMPTZARRAYOID || from == TIMESTAMPARRAYOID)
	{
		from = from == TIMESTAMPARRAYOID ? TIMESTAMPOID : TIMESTAMPTZOID;
		deconstruct_array(DatumGetArrayTypeP(value), from, sizeof(Timestamp), FLOAT8PASSBYVAL, TYPALIGN_DOUBLE, &elements, &nulls, &count);
	}

	Timers timers = {0, palloc(count * sizeof(Timestamp))};

	for (int i = 0; i < count; i++)
	{
		if (nulls == NULL || !nulls[i])
			timers.times[timers.count++] = time_as_type(DatumGetTimestamp(elements[i]), from, time_type);
	}
	qsort(timers.times, timers.count, sizeof(Timestamp), compare_times);
	timers.count = (int) qunique(timers.times, timers.count, sizeof(Timestamp), compare_times);
	if (timers.count > MAX_TIMERS)
		ereport(ERROR,
				errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a key cannot have more than %d timers of one kind", MAX_TIMERS),
				errdetail("The function returned %d.", timers.count),
				errhint("Return only the earliest, or round the times so that fewer are distinct."));
	return timers;
}

Datum
timers_to_array(Timers timers, Oid time_type, Oid to)
{
	Datum *elements = palloc(timers.count * sizeof(Datum));

	for (int i = 0; i < timers.count; i++)
		elements[i] = TimestampGetDatum(time_as_type(timers.times[i], time_type, to));
	return PointerGetDatum(construct_array(elements, timers.count, to, sizeof(Timestamp), FLOAT8PASSBYVAL, TYPALIGN_DOUBLE));
}

Timers
timers_between(Timers timers, const Timestamp *after, Timestamp until)
{
	Timers kept = {0, timers.count > 0 ? palloc(timers.count * sizeof(Timestamp)) : NULL};

	for (int i = 0; i < timers.count; i++)
	{
		if ((after == NULL || timers.times[i] > *after) && timers.times[i] <= until)
			kept.times[kept.count++] = timers.times[i];
	}
	return kept;
}

bool
timers_equal(Timers a, Timers b)
{
	return a.count == b.count && (a.count == 0 || memcmp(a.times, b.times, a.count * sizeof(Timestamp)) == 0);
}
