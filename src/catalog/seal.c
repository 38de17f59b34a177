/*
 * Access to streaming.capture_seals.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "utils/snapmgr.h"

#include "catalog/seal.h"
#include "catalog/table.h"

#define CAPTURE_SEALS "capture_seals"

enum
{
	SEAL_CAPTURE,
	SEAL_SUBJECT,
	SEAL_SEALED_BY,
	SEAL_CLUSTER,
	SEAL_VERSION,
	SEAL_COLUMNS
};

List *
seals_read(int32 capture, Snapshot snapshot)
{
	Relation relation = catalog_open(CAPTURE_SEALS, AccessShareLock);
	CatalogKeys keys = {0};
	CatalogScan scan;
	List *seals = NIL;
	HeapTuple tuple;

	catalog_key(&keys, relation, SEAL_CAPTURE + 1, BTEqualStrategyNumber, Int32GetDatum(capture));
	scan = catalog_scan_begin(relation, &keys, snapshot);
	while ((tuple = catalog_scan_next(&scan, ForwardScanDirection)) != NULL)
	{
		Seal *seal = palloc(sizeof(Seal));
		Datum values[SEAL_COLUMNS];
		bool nulls[SEAL_COLUMNS];

		heap_deform_tuple(tuple, RelationGetDescr(relation), values, nulls);
		seal->subject = DatumGetInt64(values[SEAL_SUBJECT]);
		seal->version = DatumGetInt64(values[SEAL_VERSION]);
		seal->is_foreign = DatumGetUInt64(values[SEAL_CLUSTER]) != GetSystemIdentifier();
		seal->tid = tuple->t_self;
		seals = lappend(seals, seal);
	}
	catalog_scan_end(&scan);
	table_close(relation, NoLock);
	return seals;
}

void
seal_insert(int32 capture, int64 subject, int64 version)
{
	Relation relation = catalog_open(CAPTURE_SEALS, RowExclusiveLock);
	Datum values[SEAL_COLUMNS] = {
		[SEAL_CAPTURE] = Int32GetDatum(capture),
		[SEAL_SUBJECT] = Int64GetDatum(subject),
		[SEAL_SEALED_BY] = UInt64GetDatum(U64FromFullTransactionId(GetTopFullTransactionId())),
		[SEAL_CLUSTER] = UInt64GetDatum(GetSystemIdentifier()),
		[SEAL_VERSION] = Int64GetDatum(version)};

	catalog_insert(relation, values, NULL);
	table_close(relation, NoLock);
}

/* It is no matter if another transaction is deleting it too. */
void
seal_delete(const Seal *seal)
{
	Relation relation = catalog_open(CAPTURE_SEALS, RowExclusiveLock);
	ItemPointerData tid = seal->tid;
	TM_FailureData failure;

	(void) table_tuple_delete(relation, &tid, GetCurrentCommandId(true), SnapshotAny, InvalidSnapshot, false, &failure, false);
	table_close(relation, NoLock);
}

void
seals_delete(int32 capture)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	ListCell *cell;

	foreach(cell, seals_read(capture, snapshot))
		seal_delete(lfirst(cell));
	UnregisterSnapshot(snapshot);
}
