/*
 * Each store is scanned once for all of its prefixes, so that their cache misses
 * overlap, and the entries wait here.  A prefix with many entries, or long ones, is
 * given up and scanned alone in its turn, since the visitor may want only the first.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "state/read_ahead.h"

#define MAX_ENTRIES (4 * VECTOR_ROWS)
#define MAX_PREFIX_ENTRIES 16
#define MAX_VALUE_BYTES 512

/* How long a value must last, in values shown after it. */
#define VALUE_LIFE (2 * VECTOR_ROWS)

#define GIVEN_UP (-1)

typedef struct Prefix
{
	StateStore *store;
	int first;
	int count; /* or GIVEN_UP */
} Prefix;

struct ReadAhead
{
	const Records *keys;
	const int64 *low;
	const int64 *high;
	Prefix prefixes[VECTOR_ROWS];
	const uint16 *origins; /* of the store that is being read */

	int nentries;
	StatePosition positions[MAX_ENTRIES];
	Bytes values[MAX_ENTRIES];
	MemoryContext value_memory;

	/* For a prefix that is scanned alone.  Its values must outlast the next call on its store. */
	int index;
	StateScanVisitor visitor;
	void *arg;
	MemoryContext newer;
	MemoryContext older;
	int nnewer;
};

ReadAhead *
read_ahead_create(void)
{
	ReadAhead *ahead = palloc(sizeof(ReadAhead));

	ahead->value_memory = AllocSetContextCreate(CurrentMemoryContext, "streaming values read ahead", ALLOCSET_DEFAULT_SIZES);
	ahead->newer = AllocSetContextCreate(CurrentMemoryContext, "streaming scanned values", ALLOCSET_SMALL_SIZES);
	ahead->older = AllocSetContextCreate(CurrentMemoryContext, "streaming scanned values", ALLOCSET_SMALL_SIZES);
	return ahead;
}

void
read_ahead_begin(ReadAhead *ahead, const Records *prefixes, const int64 *low, const int64 *high)
{
	ahead->keys = prefixes;
	ahead->low = low;
	ahead->high = high;
	ahead->nentries = ahead->nnewer = 0;
	MemoryContextReset(ahead->value_memory);
	MemoryContextReset(ahead->newer);
	MemoryContextReset(ahead->older);
}

static inline Bytes
copy_value(MemoryContext context, Bytes value)
{
	char *copy = MemoryContextAlloc(context, value.length);

	bytes_copy(copy, value);
	return (Bytes){copy, value.length};
}

static bool
keep_entry(void *arg, int index, StatePosition position, Bytes value)
{
	ReadAhead *ahead = arg;
	Prefix *prefix = &ahead->prefixes[ahead->origins[index]];

	if (prefix->count == MAX_PREFIX_ENTRIES || ahead->nentries == MAX_ENTRIES || value.length > MAX_VALUE_BYTES)
	{
		prefix->count = GIVEN_UP;
		return false;
	}
	if (prefix->count++ == 0)
		prefix->first = ahead->nentries;
	ahead->positions[ahead->nentries] = position;
	ahead->values[ahead->nentries++] = copy_value(ahead->value_memory, value);
	return true;
}

void
read_ahead_from(ReadAhead *ahead, StateStore *store, const Records *share, const uint16 *origins)
{
	int64 low[VECTOR_ROWS];
	int64 high[VECTOR_ROWS];
	bool is_full = ahead->nentries == MAX_ENTRIES;

	for (int i = 0; i < share->count; i++)
	{
		ahead->prefixes[origins[i]] = (Prefix){.store = store, .count = is_full ? GIVEN_UP : 0};
		low[i] = ahead->low[origins[i]];
		high[i] = ahead->high[origins[i]];
	}
	ahead->origins = origins;
	if (!is_full)
		store->methods->prefix_scan(store, share, low, high, keep_entry, ahead);
}

static bool
visit_copy(void *arg, int index, StatePosition position, Bytes value)
{
	ReadAhead *ahead = arg;

	if (ahead->nnewer++ == VALUE_LIFE)
	{
		MemoryContext spent = ahead->older;

		MemoryContextReset(spent);
		ahead->older = ahead->newer;
		ahead->newer = spent;
		ahead->nnewer = 1;
	}
	return ahead->visitor(ahead->arg, ahead->index, position, copy_value(ahead->newer, value));
}

static void
scan_alone(ReadAhead *ahead, int index)
{
	StateStore *store = ahead->prefixes[index].store;
	Records key = {1, ahead->keys->items + index, ahead->keys->hashes != NULL ? ahead->keys->hashes + index : NULL};

	ahead->index = index;
	store->methods->prefix_scan(store, &key, ahead->low + index, ahead->high + index, visit_copy, ahead);
}

void
read_ahead_finish(ReadAhead *ahead, StateScanVisitor visitor, void *arg)
{
	ahead->visitor = visitor;
	ahead->arg = arg;
	for (int index = 0; index < ahead->keys->count; index++)
	{
		const Prefix *prefix = &ahead->prefixes[index];

		if (prefix->count == GIVEN_UP)
			scan_alone(ahead, index);
		for (int entry = prefix->first; entry < prefix->first + prefix->count; entry++)
		{
			if (!visitor(arg, index, ahead->positions[entry], ahead->values[entry]))
				break;
		}
	}
}
