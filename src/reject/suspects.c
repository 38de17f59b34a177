/*
 * The groups whose rows were refused in a run of this batch.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "reject/suspects.h"
#include "vector/key_table.h"

/* Each try writes the sink, so a large group's rows are soon tried many at a time. */
#define MAX_SPLITS 3000

typedef struct Suspects
{
	MemoryContext context;
	RecordType *key_type;
	KeyTable *keys;
	bool may_grow;
	bool grew;
	int splits;
} Suspects;

static Suspects suspects;

void
suspects_forget(void)
{
	if (suspects.context != NULL)
		MemoryContextDelete(suspects.context);
	suspects = (Suspects){0};
}

void
suspects_begin_run(bool may_grow)
{
	suspects.may_grow = may_grow;
	suspects.grew = false;
	suspects.splits = 0;
}

bool
suspects_grew(void)
{
	return suspects.grew;
}

bool
suspects_exist(void)
{
	return suspects.keys != NULL;
}

bool
suspects_add(TupleDesc key, const Rows *row)
{
	char *payload;
	uint16 added;

	if (!suspects.may_grow)
		return false;
	if (suspects.keys == NULL)
	{
		suspects.context = AllocSetContextCreate(TopMemoryContext, "streaming refused groups", ALLOCSET_DEFAULT_SIZES);

		MemoryContext caller = MemoryContextSwitchTo(suspects.context);

		suspects.key_type = record_type_create(key, true);
		suspects.keys = key_table_create(suspects.key_type, sizeof(bool));
		MemoryContextSwitchTo(caller);
	}
	if (key_table_add(suspects.keys, records_pack(suspects.key_type, row->columns, 1), &payload, &added) > 0)
		suspects.grew = true;
	return suspects.grew;
}

bool
suspects_allow_split(void)
{
	if (suspects.splits == MAX_SPLITS)
		return false;
	suspects.splits++;
	return true;
}

int
suspects_select(const Rows *rows, uint16 *selected)
{
	char *found[VECTOR_ROWS];
	int count = 0;

	key_table_find(suspects.keys, records_pack(suspects.key_type, rows->columns, rows->count), found);
	for (int row = 0; row < rows->count; row++)
	{
		selected[count] = row;
		count += found[row] != NULL;
	}
	return count;
}
