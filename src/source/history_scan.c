/*
 * Claiming stretches of a table, and encoding their rows.
 */
#include "postgres.h"

#include "access/table.h"
#include "port/atomics.h"
#include "storage/bufmgr.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "source/history_scan.h"
#include "vector/column_scan.h"

/* Long enough that few chunks are cut short, and that the kernel reads ahead. */
#define STRETCH_PAGES 256

typedef struct Leaf
{
	Oid relid;
	BlockNumber pages; /* later ones hold no row that the snapshot shows */
	int64 pages_before;
	int64 end_stretch; /* the first of the next leaf */
} Leaf;

struct HistoryWork
{
	pg_atomic_uint64 next_stretch;
	Oid table;
	bool can_divide;
	bool divided;
	int64 pages;
	int ncolumns;
	int nleaves;
	Leaf leaves[FLEXIBLE_ARRAY_MEMBER]; /* the columns follow */
};

struct HistoryScan
{
	HistoryWork *work;
	ChunkWriter *writer;
	AttrNumber *attnums;
	const Leaf *leaf;
	Relation relation; /* the leaf, or NULL until it is opened */
	ColumnScan *columns;

	int64 stretch;
	bool in_stretch;
	BlockNumber end_page;
	const Rows *rows; /* NULL at the start of a stretch */
	int taken;		  /* of those */
};

static Size
work_size(int nleaves, int ncolumns)
{
	return offsetof(HistoryWork, leaves) + nleaves * sizeof(Leaf) + ncolumns * sizeof(ChunkColumn);
}

static ChunkColumn *
work_columns(HistoryWork *work)
{
	return (ChunkColumn *) (work->leaves + work->nleaves);
}

HistoryWork *
history_work_create(Oid table, const ChunkColumn *columns, int ncolumns, List *leaves)
{
	HistoryWork *work = palloc0(work_size(list_length(leaves), ncolumns));
	ListCell *cell;

	pg_atomic_init_u64(&work->next_stretch, 0);
	work->table = table;
	work->can_divide = true;
	work->ncolumns = ncolumns;
	foreach(cell, leaves)
	{
		Relation relation = table_open(lfirst_oid(cell), NoLock);
		Leaf *leaf = &work->leaves[work->nleaves++];

		*leaf = (Leaf){lfirst_oid(cell), RelationGetNumberOfBlocks(relation), work->pages, work->nleaves};
		work->pages += leaf->pages;
		work->can_divide &= column_scan_can_seek(relation);
		table_close(relation, NoLock);
	}
	for (int i = 0; i < ncolumns; i++)
		work_columns(work)[i] = columns[i];
	return work;
}

bool
history_work_divide(HistoryWork *work)
{
	int64 stretches = 0;

	work->divided = work->can_divide;
	for (int i = 0; i < work->nleaves && work->divided; i++)
	{
		stretches += ((int64) work->leaves[i].pages + STRETCH_PAGES - 1) / STRETCH_PAGES;
		work->leaves[i].end_stretch = stretches;
	}
	return work->divided;
}

Size
history_work_size(const HistoryWork *work)
{
	return work_size(work->nleaves, work->ncolumns);
}

int64
history_work_pages(const HistoryWork *work)
{
	return work->pages;
}

int64
history_work_stretches(const HistoryWork *work)
{
	return work->nleaves > 0 ? work->leaves[work->nleaves - 1].end_stretch : 0;
}

HistoryScan *
history_scan_begin(HistoryWork *work)
{
	HistoryScan *scan = palloc0(sizeof(HistoryScan));
	ChunkColumn *columns = palloc(work->ncolumns * sizeof(ChunkColumn));

	for (int i = 0; i < work->ncolumns; i++)
	{
		columns[i] = work_columns(work)[i];
		columns[i].position = i;
	}
	scan->work = work;
	scan->writer = chunk_writer_create(columns, work->ncolumns);
	scan->attnums = palloc(work->ncolumns * sizeof(AttrNumber));
	scan->leaf = work->leaves;
	return scan;
}

static void
open_leaf(HistoryScan *scan)
{
	HistoryWork *work = scan->work;

	/* A partition has its parent's columns, but perhaps in another order. */
	scan->relation = table_open(scan->leaf->relid, AccessShareLock);
	for (int i = 0; i < work->ncolumns; i++)
		scan->attnums[i] = get_attnum(scan->leaf->relid, get_attname(work->table, (AttrNumber) (work_columns(work)[i].position + 1), false));
	scan->columns = column_scan_begin(scan->relation, GetActiveSnapshot(), scan->attnums, work->ncolumns);
}

static void
close_leaf(HistoryScan *scan)
{
	if (scan->relation == NULL)
		return;
	column_scan_end(scan->columns);
	table_close(scan->relation, NoLock);
	scan->relation = NULL;
}

static bool
claim_stretch(HistoryScan *scan)
{
	HistoryWork *work = scan->work;

	scan->stretch = (int64) pg_atomic_fetch_add_u64(&work->next_stretch, 1);
	if (scan->stretch >= history_work_stretches(work))
		return false;
	for (; scan->stretch >= scan->leaf->end_stretch; scan->leaf++)
		close_leaf(scan);
	if (scan->relation == NULL)
		open_leaf(scan);

	scan->end_page = scan->leaf->pages;
	if (work->divided)
	{
		int64 first_stretch = scan->leaf > work->leaves ? scan->leaf[-1].end_stretch : 0;
		BlockNumber first = (BlockNumber) (scan->stretch - first_stretch) * STRETCH_PAGES;
		BlockNumber count = Min(scan->leaf->pages - first, STRETCH_PAGES);

		column_scan_seek(scan->columns, first, count);
		scan->end_page = first + count;
	}
	scan->rows = NULL;
	return true;
}

/* Returns false if the stretch ended before the writer was full. */
static bool
fill_writer(HistoryScan *scan)
{
	do
	{
		if (scan->rows == NULL || scan->taken == scan->rows->count)
		{
			scan->rows = column_scan_next(scan->columns);
			scan->taken = 0;
		}
		if (scan->rows == NULL)
			return false;
	} while (!chunk_writer_add_rows(scan->writer, scan->rows, &scan->taken));
	return true;
}

bool
history_scan_next(HistoryScan *scan, HistoryChunk *chunk)
{
	if (!scan->in_stretch && !claim_stretch(scan))
		return false;
	scan->in_stretch = fill_writer(scan);

	*chunk = (HistoryChunk){.stretch = scan->stretch, .ends_stretch = !scan->in_stretch, .rows = chunk_writer_count(scan->writer)};
	chunk->pages_done = (double) scan->leaf->pages_before + (scan->in_stretch ? column_scan_place(scan->columns, scan->taken) : scan->end_page);
	chunk->data = chunk_writer_encode(scan->writer, 0, chunk->rows);
	chunk_writer_truncate(scan->writer, 0);
	return true;
}

void
history_scan_end(HistoryScan *scan)
{
	close_leaf(scan);
}
