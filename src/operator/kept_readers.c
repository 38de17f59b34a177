/*
 * The stores of kept aggregates, for read_state.
 */
#include "postgres.h"

#include "catalog/pg_type.h"

#include "operator/kept_readers.h"

typedef struct KeptReader
{
	StateReader base;
	RecordType *key_type;
	RecordType *value_type; /* NULL for plain bytes */
	EntryNumber number;
} KeptReader;

static void
read_entries(StateReader *self, const StateEntries *entries, int column)
{
	KeptReader *reader = (KeptReader *) self;
	Vector *values = self->rows->columns + self->key->natts;

	self->rows->count = entries->keys.count;
	records_unpack(reader->key_type, entries->keys.items, entries->keys.count, self->rows->columns);
	if (reader->value_type != NULL)
	{
		records_unpack(reader->value_type, entries->values, entries->keys.count, values);
		return;
	}
	for (int row = 0; row < entries->keys.count; row++)
	{
		NullableDatum number = reader->number(self->schema.ordered ? &entries->positions[row] : NULL, entries->values[row]);

		values->values[row] = number.value;
		values->nulls[row] = number.isnull;
	}
}

StateReader *
kept_reader_create(const OperatorState *state, int store, const char *name, EntryNumber number)
{
	KeptReader *reader = palloc0(sizeof(KeptReader));
	StateSchema schema = state->schemas[store];
	TupleDesc value = schema.value != NULL ? CreateTupleDescCopy(schema.value) : CreateTemplateTupleDesc(1);

	if (schema.value != NULL)
		reader->value_type = record_type_create(schema.value, false);
	else
		TupleDescInitBuiltinEntry(value, 1, name, INT8OID, -1, 0);
	reader->key_type = record_type_create(schema.key, true);
	reader->number = number;
	reader->base = (StateReader){
		.store_name = state->store_names[store],
		.schema = schema,
		.key = CreateTupleDescCopy(schema.key),
		.value = value,
		.rows = rows_create(schema.key->natts + value->natts),
		.read = read_entries,
	};
	return &reader->base;
}
