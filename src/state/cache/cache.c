/*
 * A cached store's lookups, changes and commits.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "state/cache/cached_store.h"

/*
 * A working copy is saved when the changes that a restart would replay, or the
 * time since the last save, far outweigh the writing of its dirty entries.
 */
#define SAVE_CHANGES 4000000
#define SAVE_CHANGES_PER_DIRTY 32
#define SAVE_MICROSECONDS (10 * USECS_PER_SEC)
#define SAVE_MICROSECONDS_PER_DIRTY 50

/* With no more dirty entries than this, the first commit is saved too. */
#define FEW_DIRTY 16384

/* Replaying so few changes is quicker than any save, which syncs files. */
#define FEW_CHANGES 4096

/* So is rebuilding a state this small. */
#define TINY_ENTRIES 1024
#define TINY_BYTES (1024 * 1024)

const StateMetric cache_metrics[CACHE_METRICS] = {
	[CACHE_HITS] = {"stateCacheHitCount", "count", "keys that the batch read from the cache alone"},
	[CACHE_MISSES] = {"stateCacheMissCount", "count", "keys that the batch looked up in the provider"},
	[CACHE_WRITTEN] = {"stateCacheWriteCount", "count", "changed entries that the cache wrote to the provider"},
	[CACHE_EVICTED] = {"stateCacheEvictionCount", "count", "entries that the cache gave up for lack of room"},
};

StaticAssertDecl(PROVIDER_MAX_METRICS + CACHE_METRICS <= STATE_MAX_METRICS, "the cache's metrics must fit");

/* The entries of a vector that are to be looked up below. */
typedef struct Misses
{
	Bytes keys[VECTOR_ROWS];
	uint32 hashes[VECTOR_ROWS];
	StatePosition positions[VECTOR_ROWS];
	Bytes values[VECTOR_ROWS];
	int64 expiries[VECTOR_ROWS];
} Misses;

void
cache_read_least_below(CachedStore *store)
{
	store->least_below = STATE_NEVER_EXPIRES;
	if (store->count_below == 0)
		return;
	backing_enter(&store->below);
	store->least_below = store->below.provider->least_expiry(store->below.store);
	backing_leave(&store->below);
}

static void
fetch(CachedStore *store, const StateEntries *wanted)
{
	StateMap *map = store->map;
	ProviderEntries entries = {wanted->keys.count, (ProviderBytes *) wanted->keys.items, wanted->positions,
							   (ProviderBytes *) wanted->values, wanted->expiries};
	int found = 0;

	backing_enter(&store->below);
	store->below.provider->get(store->below.store, &entries);
	for (int i = 0; i < wanted->keys.count; i++)
	{
		EntryRef *link;

		if (wanted->expiries[i] == STATE_ABSENT)
			continue;
		link = find_link(map, find_slot(map, wanted->keys.items[i], wanted->keys.hashes[i]), wanted->positions, i);
		replace_entry(map, link, wanted->values[i].length > 0 ? wanted->values[i] : (Bytes){"", 0}, wanted->expiries[i]);
		*expiry_below(map, *link) = wanted->expiries[i];
		found++;
	}
	backing_leave(&store->below);
	store->uncached -= found;
	cache_looked_in_vain(store, wanted->keys.count - found);
}

/*
 * After this, any of these entries that is not cached does not exist.  One that
 * was looked up in vain is cached as absent, which spares the put that follows
 * a second lookup.  Returns how many were looked up.
 */
static pg_noinline int
load(CachedStore *store, const Records *keys, const StatePosition *positions)
{
	StateMap *map = store->map;
	Misses misses;
	StateEntries wanted = {{0, misses.keys, misses.hashes}, store->ordered ? misses.positions : NULL, misses.values, misses.expiries};

	if (store->uncached == 0)
		return 0;
	slot_table_reserve(&map->slots, keys->count);
	key_filter_prefetch(&store->filter, keys->hashes, keys->count);
	prefetch_keys(map, keys);
	for (int i = 0; i < keys->count; i++)
	{
		int miss = wanted.keys.count;
		EntryRef *slot;

		if (key_filter_excludes(&store->filter, keys->hashes[i]))
			continue;
		slot = find_slot(map, keys->items[i], keys->hashes[i]);
		if (find_link(map, slot, positions, i) != NULL)
			continue;
		misses.keys[miss] = keys->items[i];
		misses.hashes[miss] = keys->hashes[i];
		misses.values[miss] = (Bytes){"", 0};
		misses.expiries[miss] = STATE_ABSENT;
		if (positions != NULL)
			misses.positions[miss] = positions[i];
		*expiry_below(map, add_entry(map, slot, &wanted, miss)) = STATE_ABSENT;
		wanted.keys.count++;
	}
	if (wanted.keys.count > 0)
		fetch(store, &wanted);
	store->metrics[CACHE_MISSES] += wanted.keys.count;
	return wanted.keys.count;
}

void
cache_store_find(StateStore *head, const Records *keys, const StatePosition *positions, Bytes *values)
{
	CachedStore *store = (CachedStore *) head;
	Records hashed = cache_hash_keys(store, keys);

	cache_make_room(store);
	store->metrics[CACHE_HITS] += hashed.count - load(store, &hashed, positions);
	store->pinned = true;
	if (!store->ordered)
	{
		state_map_get(store->map, &hashed, values);
		return;
	}
	for (int i = 0; i < hashed.count; i++)
		values[i] = value_at(store->map, find_link(store->map, find_slot(store->map, hashed.items[i], hashed.hashes[i]), positions, i));
}

static void
cache_get(StateStore *head, const Records *keys, Bytes *values)
{
	cache_store_find(head, keys, NULL, values);
}

static inline void
put_entry(CachedStore *store, const StateEntries *entries, int i)
{
	StateMap *map = store->map;
	EntryRef *slot = find_slot(map, entries->keys.items[i], entries->keys.hashes[i]);
	EntryRef *link = find_link(map, slot, entries->positions, i);
	EntryRef ref;

	if (link == NULL)
	{
		ref = add_entry(map, slot, entries, i);
		*expiry_below(map, ref) = STATE_ABSENT;
		store->count++;
	}
	else
	{
		EntryRef old = *link;

		store->count += arena_entry(&map->arena, old)->expiry == STATE_ABSENT;
		replace_entry(map, link, entries->values[i], entries->expiries[i]);
		ref = *link;
		if (ref != old)
			dirty_set_remove(&store->dirty, old);
	}
	dirty_set_add(&store->dirty, ref);
}

/* Room is made afterwards, since the entries may be bytes that this store handed out. */
static void
cache_put(StateStore *head, const StateEntries *entries)
{
	CachedStore *store = (CachedStore *) head;
	StateEntries hashed = *entries;

	hashed.keys = cache_hash_keys(store, &entries->keys);
	if (!hashed.are_new)
		load(store, &hashed.keys, hashed.positions);
	slot_table_reserve(&store->map->slots, hashed.keys.count);
	prefetch_keys(store->map, &hashed.keys);
	for (int i = 0; i < hashed.keys.count; i++)
		put_entry(store, &hashed, i);
	store->changes += hashed.keys.count;
	cache_make_room(store);
}

static void
cache_remove(StateStore *head, const Records *keys, const StatePosition *positions)
{
	CachedStore *store = (CachedStore *) head;
	StateMap *map = store->map;
	Records hashed = cache_hash_keys(store, keys);

	load(store, &hashed, positions);
	prefetch_keys(map, &hashed);
	for (int i = 0; i < hashed.count; i++)
	{
		EntryRef *slot = find_slot(map, hashed.items[i], hashed.hashes[i]);
		EntryRef *link = find_link(map, slot, positions, i);

		if (link == NULL)
			continue;
		store->count -= arena_entry(&map->arena, *link)->expiry != STATE_ABSENT;
		dirty_set_remove(&store->dirty, *link);
		if (*expiry_below(map, *link) == STATE_ABSENT)
			remove_entry(map, slot, link);
		else
		{
			replace_entry(map, link, (Bytes){"", 0}, STATE_ABSENT);
			dirty_set_add(&store->dirty, *link);
		}
	}
	store->changes += hashed.count;
	cache_make_room(store);
}

static int64
cache_least_expiry(StateStore *head)
{
	CachedStore *store = (CachedStore *) head;
	int64 least_cached = state_map_least_expiry(store->map);

	if (store->uncached == 0 || least_cached <= store->least_below)
		return least_cached;

	/* The entry that is least below may have been replaced or removed. */
	cache_write_back(store);
	cache_read_least_below(store);
	return store->least_below;
}

static int64
cache_count(StateStore *head)
{
	return ((CachedStore *) head)->count;
}

static bool
is_tiny(const CachedStore *store)
{
	return store->count < TINY_ENTRIES && store->evicted_bytes + state_map_bytes(store->map) < TINY_BYTES;
}

static bool
save_is_due(CachedStore *store)
{
	int64 dirty = store->dirty.count;
	TimestampTz now = GetCurrentTimestamp();

	/* A copy that was once saved is kept current, so that it frees its files. */
	if (!store->saves_small && !store->has_mark && is_tiny(store))
		return false;
	if (store->spilled)
		return true;
	if (!store->saves_small && store->has_mark && store->changes < FEW_CHANGES)
		return false;
	if (store->saved_at == 0 && dirty > FEW_DIRTY)
		store->saved_at = now;
	return store->changes >= SAVE_CHANGES + SAVE_CHANGES_PER_DIRTY * dirty ||
		   now - store->saved_at >= SAVE_MICROSECONDS + SAVE_MICROSECONDS_PER_DIRTY * dirty;
}

static void
cache_commit(StateStore *head, StateMark mark)
{
	CachedStore *store = (CachedStore *) head;

	state_map_trim(store->map);
	cache_make_room(store);
	if (!store->below.provider->durable && !save_is_due(store))
		return;

	cache_write_back(store);
	Assert(store->count_below == store->count);
	backing_enter(&store->below);
	store->below.provider->commit(store->below.store, mark, store->count);
	backing_leave(&store->below);
	store->has_mark = true;
	store->changes = 0;
	store->spilled = false;
	store->saved_at = GetCurrentTimestamp();
}

static bool
cache_maintain(StateStore *head, int64 oldest)
{
	return backing_maintain(&((CachedStore *) head)->below, oldest);
}

static void
cache_get_metrics(StateStore *head, StateMetrics *metrics)
{
	CachedStore *store = (CachedStore *) head;

	metrics->entries = store->count;
	metrics->memory_bytes = (int64) MemoryContextMemAllocated(store->context, true);
	backing_add_metrics(&store->below, metrics);
	memcpy(metrics->custom + store->below.provider->nmetrics, store->metrics, sizeof(store->metrics));
	memset(store->metrics, 0, sizeof(store->metrics));
}

static void
cache_close(StateStore *head)
{
	MemoryContextDelete(((CachedStore *) head)->context);
}

static const StateStoreMethods cache_methods = {
	.get = cache_get,
	.put = cache_put,
	.remove = cache_remove,
	.prefix_scan = cache_prefix_scan,
	.scan = cache_scan,
	.sweep = cache_sweep,
	.expire = cache_expire,
	.least_expiry = cache_least_expiry,
	.count = cache_count,
	.commit = cache_commit,
	.maintain = cache_maintain,
	.get_metrics = cache_get_metrics,
	.close = cache_close,
};

StateStore *
cache_store_open(const StateRequest *request, StateMark *mark)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "streaming cached store", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	CachedStore *store = palloc0(sizeof(CachedStore));

	store->head.methods = &cache_methods;
	store->context = context;
	state_memory_track(context);
	store->key_type = record_type_create(request->schema.key, true);
	store->ordered = request->schema.ordered;
	store->saves_small = request->saves_small;
	store->map_context = AllocSetContextCreate(context, "streaming state cache", ALLOCSET_DEFAULT_SIZES);
	for (size_t i = 0; i < lengthof(store->copies); i++)
		store->copies[i] = AllocSetContextCreate(context, "streaming state copies", ALLOCSET_DEFAULT_SIZES);
	cache_start_empty(store);

	store->count = store->count_below = store->uncached = backing_open(&store->below, &open_backings, request, mark);
	store->has_mark = mark->version > 0;
	if (request->mode != PROVIDER_READ)
		cache_read_least_below(store);
	MemoryContextSwitchTo(caller);
	return &store->head;
}
