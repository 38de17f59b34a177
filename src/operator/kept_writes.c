/*
 * The changes to a vector of entries in a store that is not ordered.
 */
#include "postgres.h"

#include "operator/kept_writes.h"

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
	Bytes items[VECTOR_ROWS];
	uint32 hashes[VECTOR_ROWS];
	Bytes values[VECTOR_ROWS];
	int64 expiries[VECTOR_ROWS];

	for (Write write = WRITE_ADD; write < WRITE_NOTHING; write++)
	{
		Records subset = {0, items, hashes};

		for (int row = 0; row < keys->count; row++)
		{
			if (write_for(old_values[row], new_values[row]) != write)
				continue;
			items[subset.count] = keys->items[row];
			hashes[subset.count] = keys->hashes[row];
			values[subset.count] = new_values[row];
			expiries[subset.count++] = STATE_NEVER_EXPIRES;
		}
		if (subset.count > 0 && write == WRITE_REMOVE)
			store->methods->remove(store, &subset, NULL);
		else if (subset.count > 0)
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
