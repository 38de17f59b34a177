/*
 * Sorts a batch's rows with the server's tuplesort, and cuts them into calls.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "common/hashfn.h"
#include "executor/tuptable.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"

#include "operator/custom/key_rows.h"
#include "operator/scratch.h"

/* A call's rows end at either.  So does a block, after the key that takes it there. */
#define CALL_ROWS 10000
#define CALL_BYTES ((Size) 4 * 1024 * 1024)

#define MIN_SORT_KB 64

struct KeyRows
{
	const CustomSpec *spec;
	RecordType *key_type;
	Scratch *scratch;
	MemoryContext sort_memory;
	TupleDesc columns; /* the input's, the key's hash, and the number of arrival */
	TupleTableSlot *slot;
	Tuplesortstate *sort; /* NULL while there are no rows */
	int64 arrivals;

	KeyBlock block;
	MemoryContext block_memory;
	Size block_bytes;
	Size call_bytes;
	Datum last_hash;
	SortSupport key_orders;
};

KeyRows *
key_rows_create(const CustomSpec *spec)
{
	KeyRows *gathered = palloc0(sizeof(KeyRows));

	gathered->spec = spec;
	gathered->key_type = record_type_create(leading_columns(spec->input, spec->nkeys), true);
	gathered->scratch = scratch_create();
	gathered->sort_memory = scratch_context(gathered->scratch);
	gathered->block_memory = AllocSetContextCreate(CurrentMemoryContext, "streaming rows of keys", ALLOCSET_DEFAULT_SIZES);
	gathered->columns = with_bigint_column(with_bigint_column(spec->input, "hash"), "arrival");
	gathered->slot = MakeSingleTupleTableSlot(gathered->columns, &TTSOpsMinimalTuple);
	gathered->block.keys = rows_create(spec->nkeys);
	gathered->key_orders = palloc0(spec->nkeys * sizeof(SortSupportData));
	for (int key = 0; key < spec->nkeys; key++)
	{
		gathered->key_orders[key].ssup_cxt = CurrentMemoryContext;
		gathered->key_orders[key].ssup_collation = TupleDescAttr(spec->input, key)->attcollation;
		PrepareSortSupportFromOrderingOp(((const InputOrder *) list_nth(spec->order, key))->sortop, &gathered->key_orders[key]);
	}
	return gathered;
}

static void
empty_block(KeyRows *gathered)
{
	MemoryContextReset(gathered->block_memory);
	gathered->block.keys->count = gathered->block.rows.count = 0;
	gathered->block_bytes = 0;
}

void
key_rows_reset(KeyRows *gathered)
{
	ExecClearTuple(gathered->slot);
	empty_block(gathered);
	MemoryContextReset(gathered->sort_memory);
	gathered->sort = NULL;
	gathered->arrivals = 0;
}

/* The hash comes first, which spares most comparisons of keys. */
static void
begin_sort(KeyRows *gathered)
{
	MemoryContext outer = MemoryContextSwitchTo(gathered->sort_memory);
	int width = gathered->spec->input->natts;
	InputOrder by_hash = {width, Int8LessOperator};
	InputOrder by_arrival = {width + 1, Int8LessOperator};
	List *orders = lappend(lcons(&by_hash, list_copy(gathered->spec->order)), &by_arrival);
	int count = list_length(orders);
	AttrNumber *numbers = palloc(count * sizeof(AttrNumber));
	Oid *operators = palloc(count * sizeof(Oid));
	Oid *collations = palloc(count * sizeof(Oid));
	bool *nulls_first = palloc(count * sizeof(bool));

	for (int i = 0; i < count; i++)
	{
		const InputOrder *order = list_nth(orders, i);

		numbers[i] = (AttrNumber) (order->column + 1);
		operators[i] = order->sortop;
		collations[i] = TupleDescAttr(gathered->columns, order->column)->attcollation;
		nulls_first[i] = order->nulls_first;
	}

	/* A sort allocates up to twice what it counts. */
	gathered->sort = tuplesort_begin_heap(gathered->columns, count, numbers, operators, collations, nulls_first,
										  (int) Min(Max(scratch_share() / 2 / 1024, MIN_SORT_KB), PG_INT32_MAX), NULL, TUPLESORT_NONE);
	MemoryContextSwitchTo(outer);
}

void
key_rows_add(KeyRows *gathered, const Rows *rows)
{
	const uint32 *hashes = records_pack(gathered->key_type, rows->columns, rows->count)->hashes;
	TupleTableSlot *slot = gathered->slot;
	int width = gathered->spec->input->natts;

	if (gathered->sort == NULL)
		begin_sort(gathered);
	for (int row = 0; row < rows->count; row++)
	{
		ExecClearTuple(slot);
		for (int column = 0; column < width; column++)
		{
			slot->tts_values[column] = rows->columns[column].values[row];
			slot->tts_isnull[column] = vector_is_null(&rows->columns[column], row);
		}

		/* Mixed again, so that a store does not get its keys in the order of its own slots. */
		slot->tts_values[width] = Int64GetDatum(murmurhash32(hashes[row]));
		slot->tts_values[width + 1] = Int64GetDatum(gathered->arrivals++);
		slot->tts_isnull[width] = slot->tts_isnull[width + 1] = false;
		tuplesort_puttupleslot(gathered->sort, ExecStoreVirtualTuple(slot));
	}
	scratch_measure(gathered->scratch);
}

static bool
has_last_key(const KeyRows *gathered)
{
	const Rows *keys = gathered->block.keys;
	const TupleTableSlot *slot = gathered->slot;
	int last = keys->count - 1;

	if (last < 0 || slot->tts_values[gathered->spec->input->natts] != gathered->last_hash)
		return false;
	for (int key = 0; key < keys->ncolumns; key++)
	{
		if (ApplySortComparator(slot->tts_values[key], slot->tts_isnull[key], keys->columns[key].values[last], keys->columns[key].nulls[last],
								&gathered->key_orders[key]) != 0)
			return false;
	}
	return true;
}

static void
append_row(KeyRows *gathered, bool starts_call)
{
	MemoryContext outer = MemoryContextSwitchTo(gathered->block_memory);
	const TupleTableSlot *slot = gathered->slot;
	KeyBlock *block = &gathered->block;
	int row = block->rows.count++;
	Size bytes = 0;

	for (int column = 0; column < block->rows.ncolumns; column++)
	{
		Form_pg_attribute type = TupleDescAttr(gathered->columns, column);
		Vector *vector = &block->rows.columns[column];

		vector->nulls[row] = slot->tts_isnull[column];
		vector->values[row] = vector->nulls[row] ? (Datum) 0 : datumCopy(slot->tts_values[column], type->attbyval, type->attlen);
		bytes += vector->nulls[row] ? 0 : datumGetSize(vector->values[row], type->attbyval, type->attlen);
	}
	if (starts_call)
	{
		for (int key = 0; key < block->keys->ncolumns; key++)
		{
			block->keys->columns[key].values[block->keys->count] = block->rows.columns[key].values[row];
			block->keys->columns[key].nulls[block->keys->count] = block->rows.columns[key].nulls[row];
		}
		block->spans[block->keys->count++] = (RowSpan){row, 0};
		gathered->last_hash = slot->tts_values[block->rows.ncolumns];
		gathered->call_bytes = 0;
	}
	block->spans[block->keys->count - 1].count++;
	gathered->call_bytes += bytes;
	gathered->block_bytes += bytes;
	MemoryContextSwitchTo(outer);
}

static bool
is_full(const KeyRows *gathered, bool same_key)
{
	const KeyBlock *block = &gathered->block;

	if (same_key)
		return block->spans[block->keys->count - 1].count == CALL_ROWS || gathered->call_bytes >= CALL_BYTES;
	return block->keys->count == VECTOR_ROWS || block->rows.count >= CALL_ROWS || gathered->block_bytes >= CALL_BYTES;
}

static Rows
room_for_block(const KeyRows *gathered)
{
	MemoryContext outer = MemoryContextSwitchTo(gathered->sort_memory);
	int width = gathered->spec->input->natts;
	Size most = Min(gathered->arrivals, (int64) 2 * CALL_ROWS);
	Rows rows = {.ncolumns = width, .columns = palloc(width * sizeof(Vector))};

	for (int column = 0; column < width; column++)
		rows.columns[column] = (Vector){palloc(most * sizeof(Datum)), palloc(most * sizeof(bool))};
	MemoryContextSwitchTo(outer);
	return rows;
}

void
key_rows_drain(KeyRows *gathered, void (*visit)(void *arg, const KeyBlock *block), void *arg)
{
	KeyBlock *block = &gathered->block;

	if (gathered->sort == NULL)
		return;
	tuplesort_performsort(gathered->sort);
	block->rows = room_for_block(gathered);
	while (tuplesort_gettupleslot(gathered->sort, true, false, gathered->slot, NULL))
	{
		slot_getallattrs(gathered->slot);

		bool same_key = has_last_key(gathered);

		if (is_full(gathered, same_key))
		{
			block->last_continues = same_key;
			visit(arg, block);
			empty_block(gathered);
		}
		append_row(gathered, !same_key || block->keys->count == 0);
	}
	block->last_continues = false;
	visit(arg, block);
	tuplesort_end(gathered->sort);
	key_rows_reset(gathered);
	scratch_measure_anew(gathered->scratch);
}
