/*
 * PostgreSQL needs its serial forms only within one parallel plan, so any major
 * may change them.  Each new one has to be compared with the last before
 * LAST_COMPARED_MAJOR is raised: pg_aggregate, and the serialization functions.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "libpq/pqformat.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/timestamp.h"

#include "operator/aggregates/encoding.h"
#include "operator/aggregates/upgrade.h"
#include "vector/stored.h"

#define FIRST_COMPARED_MAJOR 15
#define LAST_COMPARED_MAJOR 18

static bool
is_compared(int64 major)
{
	return major >= FIRST_COMPARED_MAJOR && major <= LAST_COMPARED_MAJOR;
}

/* An extension's form goes with the extension's version, and is its own to keep stable. */
bool
upgrade_can_deserialize(Oid deserialize, int64 major)
{
	return major == PG_MAJORVERSION_NUM || deserialize >= FirstNormalObjectId ||
		   (is_compared(major) && is_compared(PG_MAJORVERSION_NUM));
}

/* The last two numbers count infinite intervals, which came with this form in 17. */
static bytea *
serial_of_intervals(int64 count, const Interval *sum)
{
	StringInfoData serial;

	pq_begintypsend(&serial);
	pq_sendint64(&serial, count);
	pq_sendint64(&serial, sum->time);
	pq_sendint32(&serial, sum->day);
	pq_sendint32(&serial, sum->month);
	pq_sendint64(&serial, 0);
	pq_sendint64(&serial, 0);
	return pq_endtypsend(&serial);
}

/* The state is the sum, and then the count as a number of microseconds. */
static bytea *
upgrade_interval_average(StringInfo in)
{
	ArrayType *state = DatumGetArrayTypeP(stored_value_read(stored_type_create(INTERVALARRAYOID, -1), in));
	Interval parts[2];

	if (VARSIZE(state) != ARR_OVERHEAD_NONULLS(1) + sizeof(parts))
		report_damaged_state();
	memcpy(parts, (char *) state + ARR_OVERHEAD_NONULLS(1), sizeof(parts));
	return serial_of_intervals(parts[1].time, &parts[0]);
}

/* A sum only asks whether its count is zero. */
static bytea *
upgrade_interval_sum(StringInfo in)
{
	return serial_of_intervals(1, DatumGetIntervalP(stored_value_read(stored_type_create(INTERVALOID, -1), in)));
}

bytea *
upgrade_value_to_serial(Oid aggregate, StringInfo in)
{
	if (!is_compared(PG_MAJORVERSION_NUM))
		return NULL;
	if (aggregate == F_AVG_INTERVAL)
		return upgrade_interval_average(in);
	return aggregate == F_SUM_INTERVAL ? upgrade_interval_sum(in) : NULL;
}
