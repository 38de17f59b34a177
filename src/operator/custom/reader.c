/*
 * The stores of custom state, as columns.
 */
#include "postgres.h"

#include "operator/custom/custom.h"

typedef struct CustomReader
{
	StateReader base;
	RecordType *key_type;
	RecordType *value_type;
} CustomReader;

static void
read_entries(StateReader *self, const StateEntries *entries, int column)
{
	const CustomReader *reader = (const CustomReader *) self;

	self->rows->count = entries->keys.count;
	records_unpack(reader->key_type, entries->keys.items, entries->keys.count, self->rows->columns);
	records_unpack(reader->value_type, entries->values, entries->keys.count, self->rows->columns + self->key->natts);
}

List *
custom_readers(const OperatorState *state)
{
	List *readers = NIL;

	for (int i = 0; i < state->nstores; i++)
	{
		CustomReader *reader = palloc(sizeof(CustomReader));
		StateSchema schema = state->schemas[i];

		*reader = (CustomReader){
			.base = {state->store_names[i], schema, CreateTupleDescCopy(schema.key), CreateTupleDescCopy(schema.value), rows_create(schema.key->natts + 1), read_entries},
			.key_type = record_type_create(schema.key, true),
			.value_type = record_type_create(schema.value, false),
		};
		readers = lappend(readers, reader);
	}
	return readers;
}
