/*
 * The memory in which an operator gathers a batch.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "operator/scratch.h"
#include "state/allowance.h"

/* An aggregate may make a context for each group, so a measure serves for more vectors the more there are. */
#define CONTEXTS_PER_VECTOR 8192

struct Scratch
{
	MemoryContext context;
	OutsideMemory *reported;
	int64 vectors_to_skip;
	MemoryContextCallback callback;
};

static void
count_out(void *arg)
{
	state_scratch_users--;
}

Scratch *
scratch_create(void)
{
	MemoryContext home = AllocSetContextCreate(CurrentMemoryContext, "streaming scratch account", ALLOCSET_SMALL_SIZES);
	Scratch *scratch = MemoryContextAllocZero(home, sizeof(Scratch));

	scratch->context = AllocSetContextCreate(CurrentMemoryContext, "streaming scratch", ALLOCSET_SMALL_SIZES);
	scratch->reported = state_memory_track(home);
	scratch->callback.func = count_out;
	MemoryContextRegisterResetCallback(home, &scratch->callback);
	state_scratch_users++;
	return scratch;
}

KeyTable *
scratch_key_table(Scratch *scratch, RecordType *key_type, Size payload_size)
{
	KeyTable *table = key_table_create(key_type, payload_size);

	scratch_adopt(scratch, key_table_context(table));
	return table;
}

MemoryContext
scratch_context(Scratch *scratch)
{
	return AllocSetContextCreate(scratch->context, "streaming batch data", ALLOCSET_DEFAULT_MINSIZE, ALLOCSET_DEFAULT_INITSIZE,
								 (Size) 1024 * 1024);
}

void
scratch_adopt(Scratch *scratch, MemoryContext context)
{
	MemoryContextSetParent(context, scratch->context);
}

int64
scratch_share(void)
{
	return state_scratch_allowance() / Max(state_scratch_users, 1);
}

static int64
add_up(MemoryContext context, int64 *ncontexts)
{
	int64 bytes = (int64) context->mem_allocated;

	(*ncontexts)++;
	for (MemoryContext child = context->firstchild; child != NULL; child = child->nextchild)
		bytes += add_up(child, ncontexts);
	return bytes;
}

int64
scratch_measure_anew(Scratch *scratch)
{
	int64 ncontexts = 0;

	scratch->reported->own = add_up(scratch->context, &ncontexts);
	scratch->vectors_to_skip = ncontexts / CONTEXTS_PER_VECTOR;
	state_memory_check();
	return scratch->reported->own;
}

int64
scratch_measure(Scratch *scratch)
{
	return scratch->vectors_to_skip-- > 0 ? scratch->reported->own : scratch_measure_anew(scratch);
}

int
scratch_add_keys(KeyTable *table, const Records *keys, char **payloads, uint16 *added)
{
	int64 growth = key_table_growth(table, keys->count);

	if (growth > 0)
		state_memory_reserve(growth);
	return key_table_add(table, keys, payloads, added);
}
