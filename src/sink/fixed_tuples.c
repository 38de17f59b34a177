/*
 * Each slot owns its tuple for good, so the heap finds nothing to copy.
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "access/tableam.h"
#include "executor/executor.h"

#include "sink/fixed_tuples.h"

struct FixedTuples
{
	const SinkTarget *target;
	TupleDesc table_desc;
	int *offsets; /* in a tuple's data, for each of the table's columns */
	int nslots;	  /* made so far */
	TupleTableSlot *slots[VECTOR_ROWS];
	char *data[VECTOR_ROWS];
};

static bool
has_fixed_layout(const SinkTarget *target, Relation table)
{
	TupleDesc desc = RelationGetDescr(table);

	if (table->rd_tableam != GetHeapamTableAmRoutine() || desc->natts != target->desc->natts ||
		(desc->constr != NULL && desc->constr->num_check > 0) ||
		desc->natts * sizeof(Datum) + MAXALIGN(SizeofHeapTupleHeader) > TOAST_TUPLE_THRESHOLD)
		return false;
	for (int i = 0; i < desc->natts; i++)
	{
		if (!TupleDescAttr(desc, i)->attbyval)
			return false;
	}
	return true;
}

FixedTuples *
fixed_tuples_create(const SinkTarget *target, Relation table)
{
	if (!has_fixed_layout(target, table))
		return NULL;

	MemoryContext caller = MemoryContextSwitchTo(target->context);
	FixedTuples *tuples = palloc0(sizeof(FixedTuples));
	int offset = 0;

	tuples->target = target;
	tuples->table_desc = CreateTupleDescCopy(RelationGetDescr(table));
	tuples->offsets = palloc(tuples->table_desc->natts * sizeof(int));
	for (int i = 0; i < tuples->table_desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(tuples->table_desc, i);

		tuples->offsets[i] = (int) att_align_nominal(offset, column->attalign);
		offset = tuples->offsets[i] + column->attlen;
	}
	MemoryContextSwitchTo(caller);
	return tuples;
}

static void
add_slot(FixedTuples *tuples)
{
	MemoryContext caller = MemoryContextSwitchTo(tuples->target->context);
	TupleTableSlot *slot = MakeSingleTupleTableSlot(tuples->table_desc, &TTSOpsHeapTuple);

	memset(slot->tts_values, 0, tuples->table_desc->natts * sizeof(Datum));
	memset(slot->tts_isnull, false, tuples->table_desc->natts);

	HeapTuple tuple = ExecFetchSlotHeapTuple(ExecStoreVirtualTuple(slot), true, NULL);

	tuples->data[tuples->nslots] = (char *) GETSTRUCT(tuple);
	tuples->slots[tuples->nslots++] = slot;
	MemoryContextSwitchTo(caller);
}

static pg_attribute_always_inline void
fill_column(char *const *data, int offset, const Datum *values, int count, int length)
{
	for (int i = 0; i < count; i++)
		store_att_byval(data[i] + offset, values[i], length);
}

TupleTableSlot **
fixed_tuples_fill(FixedTuples *tuples, const Rows *rows)
{
	const SinkTarget *target = tuples->target;

	for (int i = 0; i < target->desc->natts; i++)
	{
		if (rows->columns[i].nulls != NULL && memchr(rows->columns[i].nulls, true, rows->count) != NULL)
			return NULL;
	}
	while (tuples->nslots < rows->count)
		add_slot(tuples);

	for (int i = 0; i < target->desc->natts; i++)
	{
		int offset = tuples->offsets[target->attnums[i] - 1];
		int length = TupleDescAttr(target->desc, i)->attlen;

		if (length == sizeof(Datum))
			fill_column(tuples->data, offset, rows->columns[i].values, rows->count, sizeof(Datum));
		else
			fill_column(tuples->data, offset, rows->columns[i].values, rows->count, length);
	}

	/* An index has read the values that were there before. */
	for (int i = 0; i < rows->count; i++)
		tuples->slots[i]->tts_nvalid = 0;
	return tuples->slots;
}
