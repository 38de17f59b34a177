/*
 * Telling a key's first row from its repeats, with a store of the keys seen.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "operator/seen_keys.h"
#include "operator/stateful.h"
#include "vector/key_table.h"

struct SeenKeys
{
	RecordType *key_type;
	KeyTable *vector_keys; /* finds the repeats within one vector */
	KeyTable *trial_keys;  /* made when it is first needed */
	Expiry expiry;
};

SeenKeys *
seen_keys_create(TupleDesc key, Expiry expiry)
{
	SeenKeys *seen = palloc(sizeof(SeenKeys));

	seen->key_type = record_type_create(key, true);
	seen->vector_keys = key_table_create(seen->key_type, 0);
	seen->trial_keys = NULL;
	seen->expiry = expiry;
	return seen;
}

/* Adds the keys to a table, and lists the first rows of those that neither it nor the store had. */
static int
select_unseen(KeyTable *table, StateStore *store, const Records *keys, uint16 *selected)
{
	Bytes items[VECTOR_ROWS];
	uint32 hashes[VECTOR_ROWS];
	Records subset = {.items = items, .hashes = hashes};
	char *payloads[VECTOR_ROWS];
	Bytes values[VECTOR_ROWS];
	int count = 0;

	records_select(keys, selected, key_table_add(table, keys, payloads, selected), &subset);
	if (subset.count > 0)
		store->methods->get(store, &subset, values);
	for (int i = 0; i < subset.count; i++)
	{
		selected[count] = selected[i];
		count += values[i].data == NULL;
	}
	return count;
}

int
seen_keys_try(SeenKeys *seen, StateStore *store, const Rows *rows, uint16 *selected)
{
	if (seen->trial_keys == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(seen));

		seen->trial_keys = key_table_create(seen->key_type, 0);
		MemoryContextSwitchTo(caller);
	}
	return select_unseen(seen->trial_keys, store, records_pack(seen->key_type, rows->columns, rows->count), selected);
}

void
seen_keys_end_trial(SeenKeys *seen)
{
	if (seen->trial_keys != NULL)
		key_table_reset(seen->trial_keys);
}

int
seen_keys_add(SeenKeys *seen, StateStore *store, const Rows *rows, uint16 *selected)
{
	const Records *keys = records_pack(seen->key_type, rows->columns, rows->count);
	Bytes items[VECTOR_ROWS];
	uint32 hashes[VECTOR_ROWS];
	Records subset = {.items = items, .hashes = hashes};
	Bytes values[VECTOR_ROWS];
	int64 expiries[VECTOR_ROWS];

	key_table_reset(seen->vector_keys);

	int count = select_unseen(seen->vector_keys, store, keys, selected);

	records_select(keys, selected, count, &subset);
	for (int i = 0; i < count; i++)
	{
		values[i] = (Bytes){"", 0};
		expiries[i] = expiry_of(&seen->expiry, rows->columns, selected[i]);
	}
	store->methods->put(store, &(StateEntries){.keys = subset, .values = values, .expiries = expiries, .are_new = true});
	return count;
}

void
seen_keys_remove(SeenKeys *seen, StateStore *store, const Rows *rows)
{
	store->methods->remove(store, records_pack(seen->key_type, rows->columns, rows->count), NULL);
}
