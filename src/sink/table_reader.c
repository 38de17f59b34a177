/*
 * Under an old snapshot, a table whose few rows change in each batch fills up
 * with dead ones.  So where most pages held no row the last time, only the
 * others and the new ones are read, provided that they have as many rows as
 * the table should.  A row that somebody else puts elsewhere waits for the next
 * full scan, which comes after as many batches as the table has pages.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "catalog/pg_am.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/snapmgr.h"

#include "sink/finder.h"
#include "sink/table_reader.h"

/* A table is read in full unless it has FREE_PAGES more than BLOAT_FACTOR times those in use. */
#define FREE_PAGES 8
#define BLOAT_FACTOR 4

#define ROWS_UNKNOWN (-1)

struct SinkTableReader
{
	const SinkTarget *target;
	SinkStatement *scan;
	SinkRow *row;

	/* Since the last run. */
	Bitmapset *used_pages;
	BlockNumber npages;
	int64 expected_rows;
	BlockNumber partial_runs; /* since the last full one */

	/* During a run. */
	SinkRowReceiver receive;
	void *argument;
};

SinkTableReader *
sink_table_reader_create(const SinkTarget *target)
{
	SinkTableReader *reader = palloc0(sizeof(SinkTableReader));

	reader->target = target;
	reader->scan = sink_scan_create(target);
	reader->row = sink_row_create(target->desc);
	reader->expected_rows = ROWS_UNKNOWN;
	return reader;
}

void
sink_table_reader_expect(SinkTableReader *reader, int64 rows)
{
	reader->expected_rows = rows;
}

static void
hand_over_row(SinkTableReader *reader)
{
	if (reader->npages > 0)
	{
		MemoryContext caller = MemoryContextSwitchTo(reader->target->context);

		reader->used_pages = bms_add_member(reader->used_pages, (int) ItemPointerGetBlockNumber(&reader->row->tid));
		MemoryContextSwitchTo(caller);
	}
	reader->receive(reader->argument, reader->row);
}

static void
receive_scanned_row(void *argument, TupleTableSlot *slot)
{
	SinkTableReader *reader = argument;

	sink_scan_read(slot, reader->target->desc, reader->row);
	hand_over_row(reader);
}

/* Returns how many rows the pages hold. */
static int64
scan_pages(SinkTableReader *reader, Relation table, Snapshot snapshot, const Bitmapset *pages, bool only_count)
{
	const SinkTarget *target = reader->target;
	TupleTableSlot *slot = table_slot_create(table, NULL);
	int64 count = 0;

	for (int page = -1; (page = bms_next_member(pages, page)) >= 0;)
	{
		ItemPointerData first;
		ItemPointerData last;
		TableScanDesc scan;

		CHECK_FOR_INTERRUPTS();
		ItemPointerSet(&first, page, FirstOffsetNumber);
		ItemPointerSet(&last, page, MaxOffsetNumber);
		scan = table_beginscan_tidrange(table, snapshot, &first, &last);
		for (; table_scan_getnextslot_tidrange(scan, ForwardScanDirection, slot); count++)
		{
			if (only_count)
				continue;
			sink_target_read_row(target, slot, reader->row);
			hand_over_row(reader);
		}
		table_endscan(scan);
	}
	ExecDropSingleTupleTableSlot(slot);
	return count;
}

/* Returns false, having handed over no row, if the pages do not hold as many as they should. */
static bool
read_pages(SinkTableReader *reader, Relation table, const Bitmapset *pages)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	bool complete = scan_pages(reader, table, snapshot, pages, true) == reader->expected_rows;

	if (complete)
		scan_pages(reader, table, snapshot, pages, false);
	UnregisterSnapshot(snapshot);
	return complete;
}

/* 0 if the table cannot be read page by page. */
static BlockNumber
count_pages(const SinkTarget *target, Relation table)
{
	BlockNumber npages = target->direct_reads && table->rd_rel->relam == HEAP_TABLE_AM_OID ? RelationGetNumberOfBlocks(table) : 0;

	return npages <= PG_INT32_MAX ? npages : 0;
}

void
sink_table_reader_run(SinkTableReader *reader, SinkRowReceiver receive, void *argument)
{
	Relation table = table_open(reader->target->relid, NoLock);
	BlockNumber npages = count_pages(reader->target, table);
	Bitmapset *pages = bms_copy(reader->used_pages);
	bool partial = reader->expected_rows != ROWS_UNKNOWN && reader->npages > 0 && reader->partial_runs < npages;

	/* The page that was last may have had room. */
	if (partial)
		pages = bms_add_range(pages, (int) reader->npages - 1, (int) npages - 1);
	partial &= npages > FREE_PAGES + BLOAT_FACTOR * (int64) bms_num_members(pages);

	bms_free(reader->used_pages);
	reader->used_pages = NULL;
	reader->npages = npages;
	reader->receive = receive;
	reader->argument = argument;

	if (partial && read_pages(reader, table, pages))
		reader->partial_runs++;
	else
	{
		reader->partial_runs = 0;
		sink_statement_run(reader->scan, receive_scanned_row, reader);
	}
	reader->expected_rows = ROWS_UNKNOWN;
	bms_free(pages);
	table_close(table, NoLock);
}
