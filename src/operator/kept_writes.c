/*
 * The changes to a vector of entries in a store that is not ordered.
 */
#include "postgres.h"

#include "operator/kept_writes.h"
#include "operator/stateful.h"

typedef enum Write
{
	WRITE_ADD,
	WRITE_REPLACE,
	WRITE_REMOVE,
	WRITE_NOTHING
} Write;

static Write
write_for(Bytes old_value, Bytes new_value)
{
	if (new_value.data == NULL)
		return old_value.data != NULL ? WRITE_REMOVE : WRITE_NOTHING;
	if (old_value.data == NULL)
		return WRITE_ADD;
	return old_value.length == new_value.length && memcmp(old_value.data, new_value.data, new_value.length) == 0 ? WRITE_NOTHING : WRITE_REPLACE;
}

void
kept_write_changes(StateStore *store, const Records *keys, const Bytes *old_values, const Bytes *new_values)
{
	uint16 rows[WRITE_NOTHING + 1][VECTOR_ROWS];
	int counts[WRITE_NOTHING + 1] = {0};
	Bytes items[VECTOR_ROWS];
	uint32 hashes[VECTOR_ROWS];
	Bytes values[VECTOR_ROWS];
	int64 expiries[VECTOR_ROWS];
	Records subset = {.items = items, .hashes = hashes};

	for (int row = 0; row < keys->count; row++)
	{
		Write write = write_for(old_values[row], new_values[row]);

		rows[write][counts[write]++] = row;
		expiries[row] = STATE_NEVER_EXPIRES;
	}
	for (Write write = WRITE_ADD; write < WRITE_NOTHING; write++)
	{
		if (counts[write] == 0)
			continue;
		records_select(keys, rows[write], counts[write], &subset);
		for (int i = 0; i < subset.count; i++)
			values[i] = new_values[rows[write][i]];
		if (write == WRITE_REMOVE)
			store->methods->remove(store, &subset, NULL);
		else
			store->methods->put(store, &(StateEntries){.keys = subset, .values = values, .expiries = expiries, .are_new = write == WRITE_ADD});
	}
}

void
kept_read_copies(StateStore *store, const Records *keys, Bytes *values)
{
	store->methods->get(store, keys, values);
	for (int i = 0; i < keys->count; i++)
	{
		if (values[i].data != NULL)
			values[i].data = memcpy(palloc(values[i].length), values[i].data, values[i].length);
	}
}
