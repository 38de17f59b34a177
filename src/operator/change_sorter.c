/*
 * Sorts a batch's changes with the server's tuplesort.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "executor/tuptable.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"
#include "utils/typcache.h"

#include "operator/change_sorter.h"
#include "operator/stateful.h"
#include "vector/row_buffer.h"
#include "vector/weights.h"

#define MIN_SORT_KB 64

/* What follows a row's own columns. */
enum
{
	EXTRA_ROW_HASH,
	EXTRA_WEIGHT,
	EXTRA_KEY_HASH, /* spares most comparisons of keys */
	EXTRA_COLUMNS
};

struct ChangeSorter
{
	RowConsumer sorted; /* first, so that push() can cast it */
	RankOrder *order;
	RecordType *key_type;
	Scratch *scratch;
	MemoryContext memory;
	TupleDesc columns;
	TupleTableSlot *slot;
	RowBuffer *output;
	Tuplesortstate *sort; /* NULL while there are no rows */

	ChangeVisitor visitor;
	void *arg;
	SortedChanges changes;
	Bytes last_key; /* of the last vector; NULL data before the first */
	uint32 last_hash;

	int nsorts;
	AttrNumber *numbers;
	Oid *operators;
	Oid *collations;
	bool *nulls_first;
};

static void
sort_by(ChangeSorter *sorter, SortColumn column)
{
	int i = sorter->nsorts++;

	sorter->numbers[i] = (AttrNumber) (column.column + 1);
	sorter->operators[i] = column.sortop;
	sorter->collations[i] = TupleDescAttr(sorter->columns, column.column)->attcollation;
	sorter->nulls_first[i] = column.nulls_first;
}

static void
choose_order(ChangeSorter *sorter, int nkeys)
{
	const RankOrder *order = sorter->order;
	int most = nkeys + order->ncolumns + EXTRA_COLUMNS;

	sorter->numbers = palloc(most * sizeof(AttrNumber));
	sorter->operators = palloc(most * sizeof(Oid));
	sorter->collations = palloc(most * sizeof(Oid));
	sorter->nulls_first = palloc(most * sizeof(bool));
	if (nkeys > 0)
		sort_by(sorter, (SortColumn){order->width + EXTRA_KEY_HASH, Int4LessOperator});
	for (int i = 0; i < nkeys; i++)
		sort_by(sorter, (SortColumn){i, lookup_type_cache(TupleDescAttr(sorter->columns, i)->atttypid, TYPECACHE_LT_OPR)->lt_opr});
	for (int i = 0; i < order->ncolumns; i++)
		sort_by(sorter, order->columns[i]);
	sort_by(sorter, (SortColumn){order->width + EXTRA_ROW_HASH, Int8LessOperator});
	sort_by(sorter, (SortColumn){order->width + EXTRA_WEIGHT, get_commutator(Int8LessOperator)});
}

static void
find_new_keys(ChangeSorter *sorter, const Records *keys)
{
	Bytes last = sorter->last_key;
	int count = 0;

	for (int row = 0; row < keys->count; row++)
	{
		if (last.data == NULL || keys->hashes[row] != sorter->last_hash || !record_equal(sorter->key_type, keys->items[row], last))
			sorter->changes.starts[count++] = row;
		last = keys->items[row];
		sorter->last_hash = keys->hashes[row];
	}
	records_select(keys, sorter->changes.starts, count, &sorter->changes.new_keys);
	if (sorter->last_key.data != NULL)
		pfree(unconstify(char *, sorter->last_key.data));
	sorter->last_key = bytes_copy_into(sorter->memory, keys->items[keys->count - 1]);
}

static void
visit_sorted(RowConsumer *self, const Rows *rows)
{
	ChangeSorter *sorter = (ChangeSorter *) self;
	SortedChanges *changes = &sorter->changes;
	int width = sorter->order->width;

	changes->rows = (Rows){rows->count, width, rows->columns, rows->weights};
	for (int row = 0; row < rows->count; row++)
		changes->hashes[row] = (uint32) DatumGetInt64(rows->columns[width + EXTRA_ROW_HASH].values[row]);
	find_new_keys(sorter, records_pack(sorter->key_type, rows->columns, rows->count));
	sorter->visitor(sorter->arg, changes);
}

ChangeSorter *
change_sorter_create(const RankSpec *spec, RankOrder *order, Scratch *scratch, ChangeVisitor visitor, void *arg)
{
	ChangeSorter *sorter = palloc0(sizeof(ChangeSorter));
	TupleDesc columns = CreateTemplateTupleDesc(order->width + EXTRA_COLUMNS);

	for (int number = 1; number <= order->width; number++)
		TupleDescCopyEntry(columns, (AttrNumber) number, spec->columns, (AttrNumber) number);
	for (int i = 0; i < EXTRA_COLUMNS; i++)
		TupleDescInitEntry(columns, (AttrNumber) (order->width + i + 1), NULL, i == EXTRA_KEY_HASH ? INT4OID : INT8OID, -1, 0);
	sorter->order = order;
	sorter->key_type = record_type_create(leading_columns(columns, spec->nkeys), true);
	sorter->scratch = scratch;
	sorter->memory = scratch_context(scratch);
	sorter->columns = columns;
	sorter->slot = MakeSingleTupleTableSlot(columns, &TTSOpsMinimalTuple);
	sorter->output = row_buffer_create(leading_columns(columns, order->width + EXTRA_WEIGHT + 1), weights_from_last_column(&sorter->sorted));
	sorter->sorted.push = visit_sorted;
	sorter->visitor = visitor;
	sorter->arg = arg;
	sorter->changes.new_keys = (Records){0, palloc(VECTOR_ROWS * sizeof(Bytes)), palloc(VECTOR_ROWS * sizeof(uint32))};
	choose_order(sorter, spec->nkeys);
	return sorter;
}

void
change_sorter_reset(ChangeSorter *sorter)
{
	ExecClearTuple(sorter->slot);
	row_buffer_clear(sorter->output);
	MemoryContextReset(sorter->memory);
	sorter->sort = NULL;
	sorter->last_key.data = NULL;
}

static void
begin_sort(ChangeSorter *sorter)
{
	MemoryContext caller = MemoryContextSwitchTo(sorter->memory);

	/* A sort allocates up to twice what it counts. */
	int kilobytes = (int) Min(Max(scratch_share() / 2 / 1024, MIN_SORT_KB), PG_INT32_MAX);

	sorter->sort = tuplesort_begin_heap(sorter->columns, sorter->nsorts, sorter->numbers, sorter->operators, sorter->collations,
										sorter->nulls_first, kilobytes, NULL, TUPLESORT_NONE);
	MemoryContextSwitchTo(caller);
}

void
change_sorter_add(ChangeSorter *sorter, const Rows *rows)
{
	const uint32 *key_hashes = records_pack(sorter->key_type, rows->columns, rows->count)->hashes;
	TupleTableSlot *slot = sorter->slot;
	int width = sorter->order->width;
	uint32 hashes[VECTOR_ROWS];

	if (sorter->sort == NULL)
		begin_sort(sorter);
	rank_order_hash(sorter->order, rows, hashes);
	for (int row = 0; row < rows->count; row++)
	{
		ExecClearTuple(slot);
		for (int i = 0; i < width; i++)
		{
			slot->tts_isnull[i] = rows->columns[i].values == NULL || vector_is_null(&rows->columns[i], row);
			slot->tts_values[i] = slot->tts_isnull[i] ? (Datum) 0 : rows->columns[i].values[row];
		}
		memset(slot->tts_isnull + width, false, EXTRA_COLUMNS);
		slot->tts_values[width + EXTRA_ROW_HASH] = Int64GetDatum(hashes[row]);
		slot->tts_values[width + EXTRA_WEIGHT] = Int64GetDatum(row_weight(rows, row));

		/* Mixed again, since keys in order of their own hashes would pile up in one end of a store's growing table. */
		slot->tts_values[width + EXTRA_KEY_HASH] = Int32GetDatum((int32) murmurhash32(key_hashes[row]));
		tuplesort_puttupleslot(sorter->sort, ExecStoreVirtualTuple(slot));
	}
	scratch_measure(sorter->scratch);
}

void
change_sorter_drain(ChangeSorter *sorter)
{
	TupleTableSlot *slot = sorter->slot;

	if (sorter->sort == NULL)
		return;
	tuplesort_performsort(sorter->sort);
	while (tuplesort_gettupleslot(sorter->sort, true, false, slot, NULL))
	{
		slot_getallattrs(slot);
		row_buffer_add(sorter->output, slot->tts_values, slot->tts_isnull);
	}
	row_buffer_flush(sorter->output);
	tuplesort_end(sorter->sort);
	change_sorter_reset(sorter);
}
