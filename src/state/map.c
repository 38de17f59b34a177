/*
 * The entries of a store in memory: a hash table over an arena.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "state/map_entries.h"
#include "state/map_purge.h"

#define RECENT_PREFIXES 512

StateMap *
map_create_with_notes(RecordType *key_type, bool ordered, uint32 note_size)
{
	StateMap *map = palloc0(sizeof(StateMap));

	map->key_type = key_type;
	map->ordered = ordered;
	map->key_offset = sizeof(Entry) + (ordered ? sizeof(EntryOrder) : 0) + note_size;
	arena_init(&map->arena);
	map->queue = expiry_queue_create(&map->arena);
	slot_table_init(&map->slots);

	map->shown.keys.items = palloc(VECTOR_ROWS * sizeof(Bytes));
	map->shown.values = palloc(VECTOR_ROWS * sizeof(Bytes));
	map->shown.expiries = palloc(VECTOR_ROWS * sizeof(int64));
	if (ordered)
		map->shown.positions = palloc(VECTOR_ROWS * sizeof(StatePosition));
	return map;
}

StateMap *
state_map_create(RecordType *key_type, bool ordered)
{
	return map_create_with_notes(key_type, ordered, 0);
}

Records
keys_with_hashes(RecordType *key_type, const Records *keys, uint32 *room)
{
	if (keys->hashes != NULL)
		return *keys;
	for (int i = 0; i < keys->count; i++)
		room[i] = record_hash(key_type, keys->items[i]);
	return (Records){keys->count, keys->items, room};
}

/* Each step down a tree can miss the cache.  A prefix that recurs in the vector does so only once, and is passed over. */
static pg_noinline void
prefetch_trees(const StateMap *map, const uint32 *hashes, const StatePosition *positions, int count)
{
	EntryRef roots[VECTOR_ROWS];
	uint32 recent[RECENT_PREFIXES] = {0};

	if (!map->ordered || map->count - map->slots.used < CACHED_KEYS)
		return;
	for (int i = 0; i < count; i++)
	{
		uint32 *seen = &recent[hashes[i] % RECENT_PREFIXES];

		roots[i] = *seen == hashes[i] ? NO_ENTRY : slot_table_guess(&map->slots, hashes[i]);
		*seen = hashes[i];
	}
	prefix_tree_prefetch(&map->arena, roots, positions, count);
}

void
state_map_get(StateMap *map, const Records *keys, Bytes *values)
{
	Assert(!map->ordered);
	prefetch_keys(map, keys);
	for (int i = 0; i < keys->count; i++)
		values[i] = value_at(map, find_slot(map, keys->items[i], keys->hashes[i]));
}

void
state_map_put(StateMap *map, const StateEntries *entries)
{
	const Records *keys = &entries->keys;

	slot_table_reserve(&map->slots, keys->count);
	prefetch_keys(map, keys);
	prefetch_trees(map, keys->hashes, entries->positions, keys->count);
	for (int i = 0; i < keys->count; i++)
	{
		EntryRef *slot = find_slot(map, keys->items[i], keys->hashes[i]);
		EntryRef *link = entries->are_new && map->ordered ? NULL : find_link(map, slot, entries->positions, i);

		if (link == NULL)
			add_entry(map, slot, entries, i);
		else
			replace_entry(map, link, entries->values[i], entries->expiries[i]);
	}
}

void
state_map_remove(StateMap *map, const Records *keys, const StatePosition *positions)
{
	prefetch_keys(map, keys);
	prefetch_trees(map, keys->hashes, positions, keys->count);
	for (int i = 0; i < keys->count; i++)
	{
		EntryRef *slot = find_slot(map, keys->items[i], keys->hashes[i]);
		EntryRef *link = find_link(map, slot, positions, i);

		if (link != NULL)
			remove_entry(map, slot, link);
	}
}

void
state_map_kept_keys(StateMap *map, const Records *keys, const StatePosition *positions, Bytes *kept)
{
	prefetch_keys(map, keys);
	for (int i = 0; i < keys->count; i++)
	{
		const EntryRef *link = find_link(map, find_slot(map, keys->items[i], keys->hashes[i]), positions, i);

		if (link != NULL)
			kept[i] = key_of(map, arena_entry(&map->arena, *link));
	}
}

void
state_map_prefix_scan(StateMap *map, const Records *prefixes, const int64 *low, const int64 *high,
					  StateScanVisitor visitor, void *arg)
{
	TreeScan scan = {&map->arena, map->key_offset, visitor, arg};
	EntryRef roots[VECTOR_ROWS];

	Assert(map->ordered && prefixes->count <= VECTOR_ROWS);
	prefetch_keys(map, prefixes);
	for (int i = 0; i < prefixes->count; i++)
	{
		const EntryRef *root = find_slot(map, prefixes->items[i], prefixes->hashes[i]);

		roots[i] = root != NULL ? *root : NO_ENTRY;
	}
	prefix_tree_narrow(&map->arena, roots, low, high, prefixes->count);
	for (int i = 0; i < prefixes->count; i++)
	{
		if (roots[i] != NO_ENTRY)
			prefix_tree_scan(&scan, roots[i], low[i], high[i], i);
	}
	map->absent_passed += scan.absent_passed;
}

static void
show_entries(StateMap *map, const EntryRef *refs, int count, StateVisitor visitor, void *arg)
{
	StateEntries *shown = &map->shown;

	for (int i = 0; i < count; i++)
	{
		const Entry *entry = arena_entry(&map->arena, refs[i]);

		shown->keys.items[i] = key_of(map, entry);
		shown->values[i] = value_of(map, entry);
		shown->expiries[i] = entry->expiry;
		if (map->ordered)
			shown->positions[i] = entry_order(entry)->position;
	}
	shown->keys.count = count;
	visitor(arg, shown);
}

/* Not in order of hash: that would pile the keys up in any table that the visitor fills. */
uint32
state_map_sweep(StateMap *map, uint32 cursor, int64 limit, StateVisitor visitor, void *arg)
{
	EntryRef refs[VECTOR_ROWS];
	EntryRef next = arena_next(&map->arena, cursor);

	while (next != NO_ENTRY && limit > 0)
	{
		int count = 0;

		CHECK_FOR_INTERRUPTS();
		for (; next != NO_ENTRY && count < Min(limit, VECTOR_ROWS); next = arena_next(&map->arena, next))
		{
			cursor = next;
			if (arena_entry(&map->arena, next)->expiry != STATE_ABSENT)
				refs[count++] = next;
		}
		if (count > 0)
			show_entries(map, refs, count, visitor, arg);
		limit -= count;
	}
	return next == NO_ENTRY ? NO_ENTRY : cursor;
}

void
state_map_scan(StateMap *map, StateVisitor visitor, void *arg)
{
	(void) state_map_sweep(map, NO_ENTRY, PG_INT64_MAX, visitor, arg);
}

int64
state_map_least_expiry(const StateMap *map)
{
	return expiry_queue_least(map->queue);
}

static void
show_expired(StateMap *map, const EntryRef *refs, int count, StateVisitor visitor, void *arg)
{
	CHECK_FOR_INTERRUPTS();
	prefetch_entries(map, refs, count);
	if (visitor != NULL)
		show_entries(map, refs, count, visitor, arg);
	for (int i = 0; i < count; i++)
		slot_table_prefetch(&map->slots, arena_entry(&map->arena, refs[i])->hash);
}

void
map_take_expired(StateMap *map, int64 time, StateVisitor visitor, void *arg, ExpiredHandler handler, void *handler_arg)
{
	EntryRef pending[VECTOR_ROWS];
	int npending = 0;
	EntryRef *taken;
	uint32 ntaken;

	while ((ntaken = expiry_queue_take(map->queue, time, visitor != NULL, &taken)) > 0)
	{
		for (uint32 i = 0; i < ntaken; i++)
		{
			pending[npending++] = taken[i];
			if (npending == VECTOR_ROWS)
			{
				show_expired(map, pending, npending, visitor, arg);
				handler(handler_arg, pending, npending);
				npending = 0;
			}
		}
		pfree(taken);
	}
	if (npending > 0)
	{
		show_expired(map, pending, npending, visitor, arg);
		handler(handler_arg, pending, npending);
	}
}

static void
delete_expired(void *arg, const EntryRef *refs, int count)
{
	StateMap *map = arg;

	if (map->ordered && count > 0)
	{
		uint32 hashes[VECTOR_ROWS];
		StatePosition positions[VECTOR_ROWS];

		for (int i = 0; i < count; i++)
		{
			const Entry *entry = arena_entry(&map->arena, refs[i]);

			hashes[i] = entry->hash;
			positions[i] = entry_order(entry)->position;
		}
		prefetch_trees(map, hashes, positions, count);
	}
	for (int i = 0; i < count; i++)
		delete_by_ref(map, refs[i]);
}

static void
expire_unseen(StateMap *map, int64 time)
{
	EntryRef *refs;
	EntryRef *more;
	uint32 count = expiry_queue_take(map->queue, time, false, &refs);
	Size capacity = count;
	uint32 nmore;

	if (count == 0)
		return;
	while ((nmore = expiry_queue_take(map->queue, time, false, &more)) > 0)
	{
		if (count + nmore > capacity)
		{
			capacity = Max(capacity + capacity / 2, count + nmore);
			refs = repalloc_huge(refs, capacity * sizeof(EntryRef));
		}
		memcpy(refs + count, more, nmore * sizeof(EntryRef));
		count += nmore;
		pfree(more);
	}

	count = map_delete_many(map, refs, count);
	for (Size first = 0; first < count; first += VECTOR_ROWS)
	{
		int length = (int) Min(count - first, VECTOR_ROWS);

		show_expired(map, refs + first, length, NULL, NULL);
		delete_expired(map, refs + first, length);
	}
	pfree(refs);
}

int64
state_map_expire(StateMap *map, int64 time, StateVisitor visitor, void *arg)
{
	int64 before = map->count;

	if (visitor == NULL)
		expire_unseen(map, time);
	else
		map_take_expired(map, time, visitor, arg, delete_expired, map);
	return before - map->count;
}

void
state_map_trim(StateMap *map)
{
	slot_table_trim(&map->slots);
}

int64
state_map_count(const StateMap *map)
{
	return map->count;
}

int64
state_map_bytes(const StateMap *map)
{
	return map->bytes;
}
