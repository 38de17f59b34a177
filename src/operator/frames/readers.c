/*
 * What the entries of a window function's stores mean, as columns.
 */
#include "postgres.h"

#include "operator/frames/frames.h"

typedef struct FramesReader
{
	StateReader base;
	int store;
	RecordType *key_type;
	RecordType *row_type;
} FramesReader;

static void
set_numbers(Vector *columns, int row, const int64 *numbers, int count)
{
	for (int i = 0; i < count; i++)
	{
		columns[i].values[row] = Int64GetDatum(numbers[i]);
		columns[i].nulls[row] = false;
	}
}

static void
read_entries(StateReader *self, const StateEntries *entries, int column)
{
	const FramesReader *reader = (FramesReader *) self;
	Vector *values = self->rows->columns + self->key->natts;

	self->rows->count = entries->keys.count;
	records_unpack(reader->key_type, entries->keys.items, entries->keys.count, self->rows->columns);
	if (reader->store == FRAMES_WAITING)
	{
		records_unpack(reader->row_type, entries->values, entries->keys.count, values);
		return;
	}
	for (int row = 0; row < entries->keys.count; row++)
	{
		if (reader->store == FRAMES_PARTITIONS)
		{
			PartitionHead head = partition_head_of(entries->values[row]);

			set_numbers(values, row, (int64[]){head.count, head.output, head.count - head.kept}, 3);
		}
		else
			set_numbers(values, row, (int64[]){entries->positions[row].major, entries->values[row].length}, 2);
	}
}

static TupleDesc
value_columns(const FramesSpec *spec, int store)
{
	TupleDesc none = CreateTemplateTupleDesc(0);

	if (store == FRAMES_WAITING)
		return CreateTupleDescCopy(spec->input);
	if (store == FRAMES_PARTITIONS)
		return with_bigint_column(with_bigint_column(with_bigint_column(none, "rows_seen"), "rows_output"), "rows_kept");
	return with_bigint_column(with_bigint_column(none, "page"), "bytes");
}

List *
frames_readers(const OperatorState *state, const FramesSpec *spec)
{
	List *readers = NIL;

	for (int store = 0; store < state->nstores; store++)
	{
		FramesReader *reader = palloc0(sizeof(FramesReader));
		TupleDesc value = value_columns(spec, store);

		reader->base = (StateReader){
			.store_name = state->store_names[store],
			.schema = state->schemas[store],
			.key = CreateTupleDescCopy(state->schemas[store].key),
			.value = value,
			.rows = rows_create(state->schemas[store].key->natts + value->natts),
			.read = read_entries,
		};
		reader->store = store;
		reader->key_type = record_type_create(state->schemas[store].key, true);
		reader->row_type = record_type_create(spec->input, false);
		readers = lappend(readers, reader);
	}
	return readers;
}
