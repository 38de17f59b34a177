/*
 * Scanning columns.  A heap is read a page at a time, and its tuples are taken
 * apart here, up to the last column that is needed: a slot would double the
 * cost.  Other access methods, and tuples older than a column, go through one.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "utils/rel.h"

#include "source/table_scan.h"

typedef struct AttributeLayout
{
	int16 length;
	int16 column; /* where its value goes, or -1 */
	uint8 alignment;
	bool by_value;
} AttributeLayout;

struct ColumnScan
{
	TableScanDesc scan;
	bool is_heap;
	TupleTableSlot *slot;
	const AttrNumber *attnums;
	int ncolumns;
	int last_attnum;
	AttributeLayout *layout;
};

ColumnScan *
column_scan_begin(Relation table, Snapshot snapshot, const AttrNumber *attnums, int ncolumns)
{
	ColumnScan *scan = palloc0(sizeof(ColumnScan));
	TupleDesc desc = RelationGetDescr(table);

	/* A synchronized scan could start in the middle, and so disturb the order of time. */
	scan->scan = table_beginscan_strat(table, snapshot, 0, NULL, true, false);
	scan->is_heap = table->rd_tableam == GetHeapamTableAmRoutine();
	scan->slot = scan->is_heap ? MakeSingleTupleTableSlot(desc, &TTSOpsHeapTuple) : table_slot_create(table, NULL);
	scan->attnums = attnums;
	scan->ncolumns = ncolumns;

	scan->layout = palloc(desc->natts * sizeof(AttributeLayout));
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(desc, i);

		scan->layout[i] = (AttributeLayout){attribute->attlen, -1, att_align_nominal(1, attribute->attalign), attribute->attbyval};
	}
	for (int i = 0; i < ncolumns; i++)
	{
		scan->layout[attnums[i] - 1].column = i;
		scan->last_attnum = Max(scan->last_attnum, attnums[i]);
	}
	return scan;
}

static void
take_from_slot(ColumnScan *scan, Datum *values, bool *nulls)
{
	slot_getsomeattrs(scan->slot, scan->last_attnum);
	for (int i = 0; i < scan->ncolumns; i++)
	{
		values[i] = scan->slot->tts_values[scan->attnums[i] - 1];
		nulls[i] = scan->slot->tts_isnull[scan->attnums[i] - 1];
	}
}

static inline void
take_from_tuple(const ColumnScan *scan, HeapTuple tuple, Datum *values, bool *nulls)
{
	const bits8 *present = HeapTupleHasNulls(tuple) ? tuple->t_data->t_bits : NULL;
	const char *data = GETSTRUCT(tuple);
	int count = scan->last_attnum;
	Size offset = 0;

	for (int i = 0; i < count; i++)
	{
		AttributeLayout attribute = scan->layout[i];
		bool isnull = present != NULL && att_isnull(i, present);
		Datum value = 0;

		if (!isnull)
		{
			/* Padding is zero, and a varlena with a short header has none. */
			if (attribute.length != -1 || !VARATT_NOT_PAD_BYTE(data + offset))
				offset = TYPEALIGN(attribute.alignment, offset);
			if (attribute.column >= 0)
				value = fetch_att(data + offset, attribute.by_value, attribute.length);
			offset = att_addlength_pointer(offset, attribute.length, data + offset);
		}
		if (attribute.column >= 0)
		{
			values[attribute.column] = value;
			nulls[attribute.column] = isnull;
		}
	}
}

bool
column_scan_next(ColumnScan *scan, Datum *values, bool *nulls)
{
	HeapTuple tuple;

	if (!scan->is_heap)
	{
		CHECK_FOR_INTERRUPTS();
		if (!table_scan_getnextslot(scan->scan, ForwardScanDirection, scan->slot))
			return false;
		take_from_slot(scan, values, nulls);
		return true;
	}

	/* This checks for interrupts at each page. */
	tuple = heap_getnext(scan->scan, ForwardScanDirection);
	if (tuple == NULL)
		return false;
	if (likely(HeapTupleHeaderGetNatts(tuple->t_data) >= scan->last_attnum))
		take_from_tuple(scan, tuple, values, nulls);
	else
	{
		ExecStoreHeapTuple(tuple, scan->slot, false);
		take_from_slot(scan, values, nulls);
	}
	return true;
}

void
column_scan_end(ColumnScan *scan)
{
	ExecDropSingleTupleTableSlot(scan->slot);
	table_endscan(scan->scan);
	pfree(scan->layout);
	pfree(scan);
}
