/*
 * Sorts weighted rows with the server's tuplesort.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"

#include "operator/kept_sorter.h"
#include "vector/record.h"
#include "vector/weights.h"

/* Wide rows make shorter vectors. */
#define VECTOR_BYTES ((Size) 1024 * 1024)

enum
{
	COLUMN_NUMBER,
	COLUMN_WEIGHT,
	COLUMN_RECORD,
	COLUMNS
};

struct KeptSorter
{
	MemoryContext memory;
	MemoryContext copies; /* of one vector's records */
	RecordType *type;
	Rows *rows;
	TupleTableSlot *slot;
	Tuplesortstate *sort;
};

KeptSorter *
kept_sorter_create(TupleDesc columns, MemoryContext memory)
{
	KeptSorter *sorter = palloc0(sizeof(KeptSorter));
	TupleDesc sorted = CreateTemplateTupleDesc(COLUMNS);

	for (int i = 0; i < COLUMNS; i++)
		TupleDescInitEntry(sorted, (AttrNumber) (i + 1), NULL, i == COLUMN_RECORD ? BYTEAOID : INT8OID, -1, 0);
	sorter->memory = memory;
	sorter->copies = AllocSetContextCreate(CurrentMemoryContext, "streaming sorted rows", ALLOCSET_DEFAULT_SIZES);
	sorter->type = record_type_create_exact(columns);
	sorter->rows = rows_create(columns->natts);
	sorter->slot = MakeSingleTupleTableSlot(sorted, &TTSOpsMinimalTuple);
	return sorter;
}

void
kept_sorter_begin(KeptSorter *sorter, int64 memory_bytes)
{
	MemoryContext caller = MemoryContextSwitchTo(sorter->memory);

	sorter->sort = tuplesort_begin_heap(sorter->slot->tts_tupleDescriptor, 1, &(AttrNumber){COLUMN_NUMBER + 1}, &(Oid){Int8LessOperator},
										&(Oid){InvalidOid}, &(bool){false}, (int) Min(memory_bytes / 1024, PG_INT32_MAX), NULL, TUPLESORT_NONE);
	MemoryContextSwitchTo(caller);
}

void
kept_sorter_add(KeptSorter *sorter, const Rows *rows, const int64 *numbers)
{
	const Records *records = records_pack(sorter->type, rows->columns, rows->count);

	for (int row = 0; row < rows->count; row++)
	{
		TupleTableSlot *slot = ExecClearTuple(sorter->slot);
		bytea *record = MemoryContextAlloc(sorter->copies, VARHDRSZ + records->items[row].length);

		SET_VARSIZE(record, VARHDRSZ + records->items[row].length);
		bytes_copy(VARDATA(record), records->items[row]);
		memset(slot->tts_isnull, false, COLUMNS);
		slot->tts_values[COLUMN_NUMBER] = Int64GetDatum(numbers[row]);
		slot->tts_values[COLUMN_WEIGHT] = Int64GetDatum(row_weight(rows, row));
		slot->tts_values[COLUMN_RECORD] = PointerGetDatum(record);
		tuplesort_puttupleslot(sorter->sort, ExecStoreVirtualTuple(slot));
		pfree(record);
	}
}

/* Returns how many rows it has read.  Their records are copies, which are aligned. */
static int
read_vector(KeptSorter *sorter, Bytes *records, int64 *weights)
{
	Size bytes = 0;
	int count = 0;

	MemoryContextReset(sorter->copies);
	while (count < VECTOR_ROWS && bytes < VECTOR_BYTES && tuplesort_gettupleslot(sorter->sort, true, false, sorter->slot, NULL))
	{
		slot_getallattrs(sorter->slot);

		const char *record = DatumGetPointer(sorter->slot->tts_values[COLUMN_RECORD]);
		uint32 length = VARSIZE_ANY_EXHDR(record);

		records[count] = (Bytes){memcpy(MemoryContextAlloc(sorter->copies, length), VARDATA_ANY(record), length), length};
		weights[count++] = DatumGetInt64(sorter->slot->tts_values[COLUMN_WEIGHT]);
		bytes += length;
	}
	return count;
}

void
kept_sorter_drain(KeptSorter *sorter, RowConsumer *output)
{
	Rows *rows = sorter->rows;
	Bytes records[VECTOR_ROWS];
	int64 weights[VECTOR_ROWS];

	tuplesort_performsort(sorter->sort);
	while ((rows->count = read_vector(sorter, records, weights)) > 0)
	{
		records_unpack(sorter->type, records, rows->count, rows->columns);
		rows_push(output, &(Rows){rows->count, rows->ncolumns, rows->columns, weights});
	}
	tuplesort_end(sorter->sort);
	MemoryContextReset(sorter->memory);
}
