/*
 * Access to streaming.backlog_limits.
 */
#include "postgres.h"

#include "access/table.h"
#include "utils/snapmgr.h"

#include "catalog/backlog_limit.h"
#include "catalog/row.h"

#define LIMITS "backlog_limits"

enum
{
	LIMIT_QUERY,
	LIMIT_BYTES,
	LIMIT_COLUMNS
};

List *
backlog_limits(void)
{
	Relation relation = catalog_open(LIMITS, AccessShareLock);
	SysScanDesc scan = systable_beginscan(relation, InvalidOid, false, SnapshotSelf, 0, NULL);
	List *limits = NIL;
	HeapTuple tuple;

	while ((tuple = systable_getnext(scan)) != NULL)
	{
		BacklogLimit *limit = palloc(sizeof(BacklogLimit));
		Datum values[LIMIT_COLUMNS];
		bool nulls[LIMIT_COLUMNS];

		heap_deform_tuple(tuple, RelationGetDescr(relation), values, nulls);
		*limit = (BacklogLimit){DatumGetInt32(values[LIMIT_QUERY]), DatumGetInt64(values[LIMIT_BYTES])};
		limits = lappend(limits, limit);
	}
	systable_endscan(scan);
	table_close(relation, AccessShareLock);
	return limits;
}

int64
backlog_limit_read(int32 query)
{
	Datum values[LIMIT_COLUMNS];
	bool nulls[LIMIT_COLUMNS];

	if (!row_fetch(LIMITS, query, ForwardScanDirection, NULL, values, nulls))
		return NO_BACKLOG_LIMIT;
	return DatumGetInt64(values[LIMIT_BYTES]);
}

void
backlog_limit_write(int32 query, int64 bytes)
{
	Datum values[LIMIT_COLUMNS] = {[LIMIT_QUERY] = Int32GetDatum(query), [LIMIT_BYTES] = Int64GetDatum(bytes)};

	rows_delete(LIMITS, query);
	if (bytes != NO_BACKLOG_LIMIT)
		row_insert(LIMITS, values, NULL);
}
