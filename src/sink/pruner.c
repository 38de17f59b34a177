/*
 * Whoever first comes to a page after an update removes the old versions from
 * it.  That is a good part of the cost of the next update, and any process can
 * do it.  Nothing depends on it: the writer prunes the pages that it gets to first.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "executor/instrument.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"

#include "sink/pruner.h"
#include "vector/vector.h"

/* With so many rows for each page, the pass ends before the writer does, and costs what the batch's output does. */
#define LEAST_ROWS_PER_PAGE 8

/* A table that is not all in the cache could keep the writer waiting, so the pass ends at the first read. */
static void
prune_cached_pages(Relation table, BlockNumber npages)
{
	int64 reads = pgBufferUsage.shared_blks_read;

	for (BlockNumber block = 0; block < npages && pgBufferUsage.shared_blks_read == reads; block++)
	{
		Buffer buffer = ReadBuffer(table, block);

		heap_page_prune_opt(table, buffer);
		ReleaseBuffer(buffer);
		CHECK_FOR_INTERRUPTS();
	}
}

void
sink_prune_ahead(Oid relid, int64 rows)
{
	if (rows < VECTOR_ROWS)
		return;

	Relation table = table_open(relid, AccessShareLock);

	if (table->rd_tableam == GetHeapamTableAmRoutine())
	{
		BlockNumber npages = RelationGetNumberOfBlocks(table);

		if (npages <= rows / LEAST_ROWS_PER_PAGE)
			prune_cached_pages(table, npages);
	}
	table_close(table, AccessShareLock);
}
