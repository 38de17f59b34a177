/*
 * Adding up what was measured of a source's rows.
 */
#include "postgres.h"

#include <math.h>

#include "source/source.h"

void
source_stats_add(SourceStats *into, const SourceStats *from)
{
	into->rows += from->rows;
	into->future_rows += from->future_rows;
	if (from->timed_rows == 0)
		return;
	if (into->timed_rows == 0)
		into->least_time = into->greatest_time = into->mean_time = from->mean_time;
	into->timed_rows += from->timed_rows;
	into->least_time = Min(into->least_time, from->least_time);
	into->greatest_time = Max(into->greatest_time, from->greatest_time);
	into->mean_time = llroundl(into->mean_time + ((long double) from->mean_time - into->mean_time) * from->timed_rows / into->timed_rows);
}
