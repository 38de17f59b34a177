/*
 * The rows of one vector, grouped by key.
 */
#include "postgres.h"

#include "operator/key_groups.h"
#include "operator/stateful.h"

KeyGroups *
key_groups_create(RecordType *key_type)
{
	KeyGroups *groups = palloc(sizeof(KeyGroups));

	groups->keys = (Records){0, palloc(VECTOR_ROWS * sizeof(Bytes)), palloc(VECTOR_ROWS * sizeof(uint32))};
	groups->table = key_table_create(key_type, sizeof(uint16));
	return groups;
}

void
key_groups_fill(KeyGroups *groups, const Records *keys)
{
	char *numbers[VECTOR_ROWS];
	uint16 added[VECTOR_ROWS];

	key_table_reset(groups->table);
	records_select(keys, added, key_table_add(groups->table, keys, numbers, added), &groups->keys);
	for (int group = 0; group < groups->keys.count; group++)
	{
		*(uint16 *) numbers[added[group]] = group;
		groups->first[group] = END_OF_GROUP;
	}
	for (int row = keys->count - 1; row >= 0; row--)
	{
		uint16 *first = &groups->first[*(uint16 *) numbers[row]];

		groups->next[row] = *first;
		*first = row;
	}
}
