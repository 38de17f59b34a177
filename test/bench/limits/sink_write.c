/*
 * The bare write of a sink: rows that are ready in memory go straight to the
 * heap and its indexes, and are updated by their remembered places, in page order.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/index.h"
#include "storage/bufmgr.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "runtime/compat.h"
#include "runtime/wal.h"

#define GROUP_ROWS 1000

/* They last from one transaction to the next, until the session ends. */
static HeapTuple *tuples;
static int64 ntuples;

SQL_FUNCTION(sink_load);
SQL_FUNCTION(sink_insert);
SQL_FUNCTION(sink_update);

/* Keeps the rows of a table, which has no toasted value. */
Datum
sink_load(PG_FUNCTION_ARGS)
{
	Relation table = table_open(PG_GETARG_OID(0), AccessShareLock);
	TableScanDesc scan = table_beginscan_strat(table, GetActiveSnapshot(), 0, NULL, true, false);
	int64 room = GROUP_ROWS;
	HeapTuple tuple;

	tuples = MemoryContextAlloc(TopMemoryContext, room * sizeof(HeapTuple));
	ntuples = 0;
	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		MemoryContext outer = MemoryContextSwitchTo(TopMemoryContext);

		if (ntuples == room)
		{
			room *= 2;
			tuples = repalloc_huge(tuples, room * sizeof(HeapTuple));
		}
		tuples[ntuples++] = heap_copytuple(tuple);
		MemoryContextSwitchTo(outer);
	}
	table_endscan(scan);
	table_close(table, AccessShareLock);
	PG_RETURN_INT64(ntuples);
}

static void
insert_index_entries(CatalogIndexState indexes, TupleTableSlot *slot)
{
	for (int i = 0; i < indexes->ri_NumIndices; i++)
	{
		Datum keys[INDEX_MAX_KEYS];
		bool nulls[INDEX_MAX_KEYS];

		FormIndexDatum(indexes->ri_IndexRelationInfo[i], slot, NULL, keys, nulls);
		index_insert(indexes->ri_IndexRelationDescs[i], keys, nulls, &slot->tts_tid, indexes->ri_RelationDesc,
					 UNIQUE_CHECK_NO, false, indexes->ri_IndexRelationInfo[i]);
	}
}

/* Inserts all the rows that are kept. */
Datum
sink_insert(PG_FUNCTION_ARGS)
{
	Relation sink = table_open(PG_GETARG_OID(0), RowExclusiveLock);
	CatalogIndexState indexes = CatalogOpenIndexes(sink);
	BulkInsertState bulk = GetBulkInsertState();
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "bare insert", ALLOCSET_DEFAULT_SIZES);
	TupleDesc desc = CreateTupleDescCopy(RelationGetDescr(sink));
	TupleTableSlot *slots[GROUP_ROWS];

	for (int i = 0; i < GROUP_ROWS; i++)
		slots[i] = MakeSingleTupleTableSlot(desc, &TTSOpsHeapTuple);
	for (int64 first = 0; first < ntuples; first += GROUP_ROWS)
	{
		int count = (int) Min(ntuples - first, GROUP_ROWS);
		MemoryContext outer = MemoryContextSwitchTo(scratch);

		/* A slot that thinks it owns its tuple makes no copy of it. */
		for (int i = 0; i < count; i++)
			ExecStoreHeapTuple(tuples[first + i], slots[i], true);
		heap_multi_insert(sink, slots, count, GetCurrentCommandId(true), HEAP_INSERT_SKIP_FSM, bulk);
		for (int i = 0; i < count; i++)
		{
			insert_index_entries(indexes, slots[i]);
			slots[i]->tts_flags &= ~TTS_FLAG_SHOULDFREE;
		}
		wal_write_behind();
		MemoryContextSwitchTo(outer);
		MemoryContextReset(scratch);
	}
	FreeBulkInsertState(bulk);
	CatalogCloseIndexes(indexes);
	table_close(sink, NoLock);
	PG_RETURN_INT64(ntuples);
}

static void
prune_page(Relation sink, BlockNumber block)
{
	Buffer buffer = ReadBuffer(sink, block);

	heap_page_prune_opt(sink, buffer);
	ReleaseBuffer(buffer);
}

/* Writes a new version of so many of the inserted rows, evenly spread. */
Datum
sink_update(PG_FUNCTION_ARGS)
{
	Relation sink = table_open(PG_GETARG_OID(0), RowExclusiveLock);
	int64 count = Min(PG_GETARG_INT64(1), ntuples);
	CatalogIndexState indexes = CatalogOpenIndexes(sink);
	BlockNumber pruned = InvalidBlockNumber;

	for (int64 i = 0; i < count; i++)
	{
		HeapTuple tuple = tuples[i * ntuples / count];
		ItemPointerData place = tuple->t_self;

		if (ItemPointerGetBlockNumber(&place) != pruned)
		{
			pruned = ItemPointerGetBlockNumber(&place);
			prune_page(sink, pruned);
			wal_write_behind();
		}
		CatalogTupleUpdateWithInfo(sink, &place, tuple, indexes);
	}
	CatalogCloseIndexes(indexes);
	table_close(sink, NoLock);
	PG_RETURN_INT64(count);
}
