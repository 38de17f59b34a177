/*
 * Writing dirty entries to the provider, and keeping all caches of the process
 * within their allowance.
 *
 * A cache is evicted whole.  That gives the provider the longest sorted runs,
 * leaves no fragments, and costs a hit nothing; an entry that is hot is read
 * again once for each time that the cache fills.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "state/allowance.h"
#include "state/cache/cached_store.h"
#include "state/cache/key_sort.h"

/* While large caches are pinned, the others may together take this part of the allowance beyond it. */
#define OVERDRAFT_DIVISOR 8

/* The part of the allowance that filters may take. */
#define FILTER_DIVISOR 3

typedef struct Writes
{
	int count;
	EntryRef refs[VECTOR_ROWS];
	Bytes keys[VECTOR_ROWS];
	StatePosition positions[VECTOR_ROWS];
	Bytes values[VECTOR_ROWS];
	int64 expiries[VECTOR_ROWS];
	int64 old_expiries[VECTOR_ROWS];
} Writes;

void
cache_start_empty(CachedStore *store)
{
	MemoryContext caller = MemoryContextSwitchTo(store->map_context);

	MemoryContextReset(store->map_context);
	store->map = map_create_with_notes(store->key_type, store->ordered, sizeof(int64));
	dirty_set_init(&store->dirty);
	store->uncached = store->count_below;
	MemoryContextSwitchTo(caller);
}

static inline void
add_write(const StateMap *map, Writes *writes, EntryRef ref)
{
	const Entry *entry = arena_entry(&map->arena, ref);
	int i = writes->count++;

	writes->refs[i] = ref;
	writes->keys[i] = key_of(map, entry);
	writes->values[i] = value_of(map, entry);
	writes->expiries[i] = entry->expiry;
	writes->old_expiries[i] = *expiry_below(map, ref);
	if (map->ordered)
		writes->positions[i] = entry_order(entry)->position;
}

static void
write_puts(CachedStore *store, Writes *puts)
{
	ProviderEntries entries = {puts->count, (ProviderBytes *) puts->keys, store->ordered ? puts->positions : NULL,
							   (ProviderBytes *) puts->values, puts->expiries};

	for (int i = 0; i < puts->count; i++)
	{
		*expiry_below(store->map, puts->refs[i]) = puts->expiries[i];
		store->count_below += puts->old_expiries[i] == STATE_ABSENT;
		store->least_below = Min(store->least_below, puts->expiries[i]);
	}
	backing_enter(&store->below);
	store->below.provider->put(store->below.store, &entries, puts->old_expiries);
	backing_leave(&store->below);
	puts->count = 0;
}

static void
write_removals(CachedStore *store, Writes *removals)
{
	ProviderEntries entries = {removals->count, (ProviderBytes *) removals->keys,
							   store->ordered ? removals->positions : NULL, NULL, removals->old_expiries};

	backing_enter(&store->below);
	store->below.provider->remove(store->below.store, &entries);
	backing_leave(&store->below);
	for (int i = 0; i < removals->count; i++)
		delete_by_ref(store->map, removals->refs[i]);
	store->count_below -= removals->count;
	removals->count = 0;
}

static void
write_in_order(CachedStore *store, const uint64 *items, int64 count)
{
	StateMap *map = store->map;
	Writes *puts = palloc(sizeof(Writes));
	Writes *removals = palloc(sizeof(Writes));

	puts->count = removals->count = 0;
	for (int64 i = 0; i < count; i++)
	{
		EntryRef ref = (EntryRef) items[i];

		CHECK_FOR_INTERRUPTS();
		if (i + 16 < count)
			prefetch_entries(map, &(EntryRef){(EntryRef) items[i + 16]}, 1);
		add_write(map, arena_entry(&map->arena, ref)->expiry == STATE_ABSENT ? removals : puts, ref);
		if (puts->count == VECTOR_ROWS)
			write_puts(store, puts);
		if (removals->count == VECTOR_ROWS)
			write_removals(store, removals);
	}
	if (puts->count > 0)
		write_puts(store, puts);
	if (removals->count > 0)
		write_removals(store, removals);
	pfree(puts);
	pfree(removals);
}

void
cache_write_back(CachedStore *store)
{
	int64 count = store->dirty.count;
	MemoryContext caller;
	uint64 *items;

	store->map->absent_passed = 0;
	if (count == 0)
		return;
	caller = MemoryContextSwitchTo(store->context);
	items = MemoryContextAllocHuge(store->context, count * sizeof(uint64));
	dirty_set_take(&store->dirty, items);
	key_sort(store->map, items, count);
	write_in_order(store, items, count);
	pfree(items);
	MemoryContextSwitchTo(caller);
	store->metrics[CACHE_WRITTEN] += count;
}

static int64
max_filter_bytes(void)
{
	int64 nstores = 0;
	dlist_iter iter;

	dlist_foreach(iter, &open_backings)
		nstores++;
	return state_cache_allowance() / FILTER_DIVISOR / Max(nstores, 1);
}

void
cache_start_filter(CachedStore *store)
{
	key_filter_start(&store->filter, store->context, store->count, max_filter_bytes());
	store->filter.is_complete = store->filter.words != NULL && store->uncached == 0;
	store->pass_fills_filter = false;
	store->vain_lookups = 0;
}

static void
add_cached_to_filter(CachedStore *store)
{
	if (store->uncached == 0)
		cache_start_filter(store);
	if (store->filter.words == NULL)
		return;
	key_filter_add_table(&store->filter, &store->map->slots);
	if (key_filter_is_spent(&store->filter, store->count, max_filter_bytes()))
	{
		key_filter_drop(&store->filter);
		store->pass_fills_filter = false;
	}
}

static void
evict(CachedStore *store)
{
	store->spilled |= store->dirty.count > 0;
	cache_write_back(store);
	store->metrics[CACHE_EVICTED] += store->map->count;
	store->evicted_bytes += state_map_bytes(store->map);
	add_cached_to_filter(store);
	cache_start_empty(store);
	if (store->sweep_place == SWEEP_IN_CACHE)
		store->sweep_place = SWEEP_BELOW_FROM_START;
}

/* With what the next vector and a write-back would allocate for a moment. */
static int64
size_of(const CachedStore *store)
{
	if (store->map->count == 0)
		return 0;
	return (int64) MemoryContextMemAllocated(store->map_context, false) +
		   Max(slot_table_growth(&store->map->slots, VECTOR_ROWS), store->dirty.count * KEY_SORT_BYTES_PER_ENTRY);
}

/* The largest cache that can be evicted, if all are too large together and it is worth it. */
static CachedStore *
choose_victim(void)
{
	CachedStore *victim = NULL;
	int64 victim_size = 0;
	int64 total = 0;
	int64 nstores = 0;
	dlist_iter iter;

	dlist_foreach(iter, &open_backings)
	{
		CachedStore *store = dlist_container(CachedStore, below.link, iter.cur);
		int64 size = size_of(store);

		total += size + store->filter.nwords * (int64) sizeof(uint64);
		nstores++;
		if (!store->pinned && size > victim_size)
		{
			victim = store;
			victim_size = size;
		}
	}

	int64 allowance = state_cache_allowance();

	if (total <= allowance || victim_size * nstores < allowance / OVERDRAFT_DIVISOR)
		return NULL;
	return victim;
}

void
cache_make_room(CachedStore *store)
{
	CachedStore *victim;

	store->pinned = false;
	MemoryContextReset(store->copies[0]);
	MemoryContextReset(store->copies[1]);
	while ((victim = choose_victim()) != NULL)
		evict(victim);
	state_memory_check();
}
