/*
 * Scanning columns.  A heap is read a page at a time, and its tuples are taken
 * apart here, an attribute of all of them at once, up to the last one that is
 * needed.  Other access methods go through a slot, a row at a time.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "executor/tuptable.h"
#include "storage/bufmgr.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "runtime/compat.h"
#include "vector/column_scan.h"

#define CACHE_LINE_BYTES 64

typedef struct AttributeLayout
{
	int32 offset; /* in a tuple with no NULL, if all before it have a fixed length */
	int16 length;
	int16 column; /* where its values go, or -1 */
	uint8 alignment;
	bool by_value;
} AttributeLayout;

struct ColumnScan
{
	MemoryContext context;
	TableScanDesc scan;
	HeapScanDesc heap;	  /* the same, or NULL for another access method ... */
	TupleTableSlot *slot; /* ... which needs this */
	int last_attnum;
	AttributeLayout *layout;
	int fixed_count; /* the attributes before the first of variable length */
	int fixed_end;

	Rows rows;
	Vector *room;	 /* for each column, and a last one for values that are passed over */
	bool on_page;	 /* the rows are the page's visible tuples ... */
	int first_tuple; /* ... from this one on */
	HeapTupleHeader tuples[VECTOR_ROWS];
	const char *places[VECTOR_ROWS]; /* how far each is taken apart */
};

static void
describe_attributes(ColumnScan *scan, TupleDesc desc, const AttrNumber *attnums)
{
	scan->layout = palloc(desc->natts * sizeof(AttributeLayout));
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(desc, i);

		scan->layout[i] = (AttributeLayout){0, attribute->attlen, -1, att_align_nominal(1, attribute->attalign), attribute->attbyval};
	}
	for (int i = 0; i < scan->rows.ncolumns; i++)
	{
		scan->layout[attnums[i] - 1].column = (int16) i;
		scan->last_attnum = Max(scan->last_attnum, attnums[i]);
	}
	while (scan->fixed_count < scan->last_attnum && scan->layout[scan->fixed_count].length > 0)
	{
		AttributeLayout *attribute = &scan->layout[scan->fixed_count++];

		attribute->offset = (int32) TYPEALIGN(attribute->alignment, scan->fixed_end);
		scan->fixed_end = attribute->offset + attribute->length;
	}
}

bool
column_scan_can_seek(Relation table)
{
	return table->rd_tableam == GetHeapamTableAmRoutine();
}

ColumnScan *
column_scan_begin(Relation table, Snapshot snapshot, const AttrNumber *attnums, int ncolumns)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "streaming column scan", ALLOCSET_DEFAULT_SIZES);
	MemoryContext outer = MemoryContextSwitchTo(context);
	ColumnScan *scan = palloc0(sizeof(ColumnScan));

	/* Only under such a snapshot does a heap scan list a page's visible tuples. */
	Assert(IsMVCCSnapshot(snapshot));

	/* A synchronized scan could start in the middle, and so disturb the order of time. */
	scan->context = context;
	scan->scan = table_beginscan_strat(table, snapshot, 0, NULL, true, false);
	if (column_scan_can_seek(table))
		scan->heap = (HeapScanDesc) scan->scan;
	else
		scan->slot = table_slot_create(table, NULL);

	scan->rows = (Rows){.ncolumns = ncolumns, .columns = palloc0(ncolumns * sizeof(Vector))};
	scan->room = palloc((ncolumns + 1) * sizeof(Vector));
	for (int i = 0; i <= ncolumns; i++)
		scan->room[i] = vector_create();
	describe_attributes(scan, RelationGetDescr(table), attnums);
	MemoryContextSwitchTo(outer);
	return scan;
}

void
column_scan_seek(ColumnScan *scan, BlockNumber first, BlockNumber count)
{
	MemoryContext outer = MemoryContextSwitchTo(scan->context);

	table_rescan(scan->scan, NULL);
	heap_setscanlimits(scan->scan, first, count);
	scan->on_page = false;
	MemoryContextSwitchTo(outer);
}

static const Vector *
room_for(const ColumnScan *scan, const AttributeLayout *attribute)
{
	return &scan->room[attribute->column >= 0 ? attribute->column : scan->rows.ncolumns];
}

static void
publish(ColumnScan *scan, const AttributeLayout *attribute, bool has_nulls)
{
	const Vector *room = room_for(scan, attribute);

	if (attribute->column >= 0)
		scan->rows.columns[attribute->column] = (Vector){.values = room->values, .nulls = has_nulls ? room->nulls : NULL};
}

static bool
next_from_slot(ColumnScan *scan)
{
	CHECK_FOR_INTERRUPTS();
	if (!table_scan_getnextslot(scan->scan, ForwardScanDirection, scan->slot))
		return false;
	slot_getsomeattrs(scan->slot, scan->last_attnum);
	for (int i = 0; i < scan->last_attnum; i++)
	{
		const Vector *room = room_for(scan, &scan->layout[i]);

		room->values[0] = scan->slot->tts_values[i];
		room->nulls[0] = scan->slot->tts_isnull[i];
		publish(scan, &scan->layout[i], true);
	}
	scan->rows.count = 1;
	return true;
}

/* Reads the value at a place, or after the padding there, and moves the place past it. */
static pg_attribute_always_inline Datum
take_value(AttributeLayout attribute, const char **place)
{
	const char *start = *place;

	/* Padding is zero, so it does not look like a short header, which has none before it. */
	if (attribute.length == -1 && likely(VARATT_IS_SHORT(start) && !VARATT_IS_EXTERNAL(start)))
	{
		*place = start + VARSIZE_SHORT(start);
		return PointerGetDatum(start);
	}
	if (attribute.length != -1 || !VARATT_NOT_PAD_BYTE(start))
		start += TYPEALIGN(attribute.alignment, start) - (uintptr_t) start;
	*place = start + att_addlength_pointer(0, attribute.length, start);
	return fetch_att(start, attribute.by_value, attribute.length);
}

static void
take_fixed_attribute(ColumnScan *scan, AttributeLayout attribute)
{
	Datum *restrict values = room_for(scan, &attribute)->values;
	int count = scan->rows.count;

	if (attribute.by_value && attribute.length == sizeof(Datum))
		for (int i = 0; i < count; i++)
			values[i] = *(const Datum *) (scan->places[i] + attribute.offset);
	else
		for (int i = 0; i < count; i++)
			values[i] = fetch_att(scan->places[i] + attribute.offset, attribute.by_value, attribute.length);
}

static void
take_attribute(ColumnScan *scan, AttributeLayout attribute)
{
	Datum *restrict values = room_for(scan, &attribute)->values;
	int count = scan->rows.count;

	for (int i = 0; i < count; i++)
		values[i] = take_value(attribute, &scan->places[i]);
}

/* The same where tuples may have NULLs, or be older than the attribute. */
static void
take_attribute_with_gaps(ColumnScan *scan, int index)
{
	AttributeLayout attribute = scan->layout[index];
	Vector room = *room_for(scan, &attribute);
	int count = scan->rows.count;

	for (int i = 0; i < count; i++)
	{
		HeapTupleHeader tuple = scan->tuples[i];

		if (unlikely(index >= HeapTupleHeaderGetNatts(tuple)))
			room.values[i] = getmissingattr(RelationGetDescr(scan->scan->rs_rd), index + 1, &room.nulls[i]);
		else
		{
			room.nulls[i] = (tuple->t_infomask & HEAP_HASNULL) != 0 && att_isnull(index, tuple->t_bits);
			room.values[i] = room.nulls[i] ? 0 : take_value(attribute, &scan->places[i]);
		}
	}
}

static void
take_whole_tuples(ColumnScan *scan)
{
	for (int i = 0; i < scan->fixed_count; i++)
	{
		if (scan->layout[i].column >= 0)
			take_fixed_attribute(scan, scan->layout[i]);
	}
	for (int i = 0; i < scan->rows.count; i++)
		scan->places[i] += scan->fixed_end;
	for (int i = scan->fixed_count; i < scan->last_attnum; i++)
		take_attribute(scan, scan->layout[i]);
}

/* The next page if it is in a buffer, else the current one.  It is not pinned, so it may only be prefetched. */
static const char *
page_ahead(const ColumnScan *scan)
{
	const HeapScanDescData *heap = scan->heap;
	Buffer next = InvalidBuffer;

	if (heap->rs_cblock + 1 < heap->rs_nblocks)
		next = PrefetchBuffer(scan->scan->rs_rd, MAIN_FORKNUM, heap->rs_cblock + 1).recent_buffer;
	return (const char *) BufferGetBlock(BufferIsValid(next) ? next : heap->rs_cbuf);
}

/* Returns whether any of them has a NULL or lacks an attribute. */
static bool
list_tuples(ColumnScan *scan)
{
	const OffsetNumber *visible = scan->heap->rs_vistuples + scan->first_tuple;
	Page page = BufferGetPage(scan->heap->rs_cbuf);
	const char *ahead = page_ahead(scan);
	int count = scan->rows.count;
	bool has_gaps = false;

	for (int offset = 0; offset < BLCKSZ; offset += CACHE_LINE_BYTES)
		__builtin_prefetch(ahead + offset, 0, 2);
	for (int i = 0; i < count; i++)
	{
		HeapTupleHeader tuple = (HeapTupleHeader) PageGetItem(page, PageGetItemId(page, visible[i]));

		scan->tuples[i] = tuple;
		scan->places[i] = (const char *) tuple + tuple->t_hoff;
		has_gaps |= (tuple->t_infomask & HEAP_HASNULL) != 0 || HeapTupleHeaderGetNatts(tuple) < scan->last_attnum;
	}
	return has_gaps;
}

static bool
next_from_heap(ColumnScan *scan)
{
	HeapScanDesc heap = scan->heap;
	bool has_gaps;

	scan->first_tuple += scan->rows.count;
	if (!scan->on_page || scan->first_tuple == (int) heap->rs_ntuples)
	{
		/* From a page's last tuple, the server goes to the next page that has one, and checks for interrupts. */
		if (scan->on_page)
			heap->rs_cindex = heap->rs_ntuples - 1;
		scan->first_tuple = 0;
		scan->on_page = heap_getnext(scan->scan, ForwardScanDirection) != NULL;
		if (!scan->on_page)
			return false;
	}
	scan->rows.count = Min((int) heap->rs_ntuples - scan->first_tuple, VECTOR_ROWS);

	has_gaps = list_tuples(scan);
	if (!has_gaps)
		take_whole_tuples(scan);
	for (int i = 0; i < scan->last_attnum; i++)
	{
		if (has_gaps)
			take_attribute_with_gaps(scan, i);
		publish(scan, &scan->layout[i], has_gaps);
	}
	return true;
}

const Rows *
column_scan_next(ColumnScan *scan)
{
	return (scan->heap != NULL ? next_from_heap(scan) : next_from_slot(scan)) ? &scan->rows : NULL;
}

double
column_scan_place(const ColumnScan *scan, int row)
{
	if (!scan->on_page)
		return 0;
	return scan->heap->rs_cblock + (double) (scan->first_tuple + row) / scan->heap->rs_ntuples;
}

void
column_scan_end(ColumnScan *scan)
{
	if (scan->slot != NULL)
		ExecDropSingleTupleTableSlot(scan->slot);
	table_endscan(scan->scan);
	MemoryContextDelete(scan->context);
}
