/*
 * The entries of a store in memory: a hash table over an arena.
 *
 * The table probes linearly from the top bits of the hash, and closes the gap
 * when a slot is freed, so it has no tombstones.  A slot refers to an entry;
 * in an ordered store, to the root of a prefix's tree, whose entries each have
 * a copy of the prefix.  Every entry that can expire is in the expiry queue.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "state/expiry_queue.h"
#include "state/map.h"
#include "state/prefix_tree.h"
#include "vector/huge_pages.h"

#define MIN_BITS 8
#define CACHED_BITS 13
#define MAX_BITS 32

typedef struct Slot
{
	uint32 hash;
	EntryRef ref;
} Slot;

struct StateMap
{
	MemoryContext context;
	RecordType *key_type;
	bool ordered;
	uint32 key_offset;
	Arena arena;
	ExpiryQueue *queue;

	Slot *slots;
	int shift;
	uint32 mask;
	int64 used_slots;
	int64 most_slots; /* that were asked for since the last trim */

	int64 count;
	int64 bytes;
	StateEntries shown; /* to a visitor */
};

static void
resize(StateMap *map, int bits)
{
	Slot *old = map->slots;
	Slot *slots;
	uint32 mask;

	if (bits > MAX_BITS)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("state has too many keys for the \"memory\" state provider"),
				 errhint("Give the query a watermark, so that old state is evicted.")));
	slots = huge_pages_allocate(map->context, sizeof(Slot) << bits);
	mask = PG_UINT32_MAX >> (32 - bits);
	for (int64 i = 0; old != NULL && i <= map->mask; i++)
	{
		uint32 at = old[i].hash >> (32 - bits);

		if (old[i].ref == NO_ENTRY)
			continue;
		while (slots[at].ref != NO_ENTRY)
			at = (at + 1) & mask;
		slots[at] = old[i];
		CHECK_FOR_INTERRUPTS();
	}
	map->slots = slots;
	map->shift = 32 - bits;
	map->mask = mask;
	if (old != NULL)
		pfree(old);
}

/* The size of a table that this many keys fill at most half. */
static int
bits_for(int64 keys)
{
	int bits = MIN_BITS;

	while ((INT64CONST(1) << bits) < 2 * keys)
		bits++;
	return bits;
}

StateMap *
state_map_create(RecordType *key_type, bool ordered)
{
	StateMap *map = palloc0(sizeof(StateMap));

	map->context = CurrentMemoryContext;
	map->key_type = key_type;
	map->ordered = ordered;
	map->key_offset = sizeof(Entry) + (ordered ? sizeof(EntryOrder) : 0);
	arena_init(&map->arena);
	map->queue = expiry_queue_create(&map->arena);
	resize(map, MIN_BITS);

	map->shown.keys.items = palloc(VECTOR_ROWS * sizeof(Bytes));
	map->shown.values = palloc(VECTOR_ROWS * sizeof(Bytes));
	map->shown.expiries = palloc(VECTOR_ROWS * sizeof(int64));
	if (ordered)
		map->shown.positions = palloc(VECTOR_ROWS * sizeof(StatePosition));
	return map;
}

static inline Bytes
key_of(const StateMap *map, const Entry *entry)
{
	return (Bytes){(const char *) entry + map->key_offset, entry->key_length};
}

static inline Bytes
value_of(const StateMap *map, const Entry *entry)
{
	return (Bytes){(const char *) entry + map->key_offset + entry->key_length, entry->value_length};
}

/*
 * Starts all of a vector's cache misses before any key waits for one.  Inlined,
 * since a compiler may drop the call of a function that only prefetches.
 */
static pg_attribute_always_inline void
prefetch(const StateMap *map, const Records *keys)
{
	if (32 - map->shift <= CACHED_BITS)
		return;
	for (int i = 0; i < keys->count; i++)
		__builtin_prefetch(&map->slots[keys->hashes[i] >> map->shift]);
	for (int i = 0; i < keys->count; i++)
	{
		uint32 at = keys->hashes[i] >> map->shift;
		const Slot *slot = &map->slots[(at + (map->slots[at].hash != keys->hashes[i])) & map->mask];

		if (slot->hash == keys->hashes[i] && slot->ref != NO_ENTRY)
		{
			const char *entry = (const char *) arena_entry(&map->arena, slot->ref);

			__builtin_prefetch(entry);
			__builtin_prefetch(entry + 63);
		}
	}
}

/* The key's slot, or the free one where it belongs. */
static pg_attribute_always_inline Slot *
probe(const StateMap *map, Bytes key, uint32 hash)
{
	for (uint32 at = hash >> map->shift;; at = (at + 1) & map->mask)
	{
		Slot *slot = &map->slots[at];

		if (slot->ref == NO_ENTRY)
			return slot;
		if (slot->hash == hash)
		{
			Bytes held = key_of(map, arena_entry(&map->arena, slot->ref));

			if (likely(record_identical(held, key)) || record_equal(map->key_type, held, key))
				return slot;
		}
	}
}

/* Moves back the slots that a probe could no longer reach past this free one. */
static inline void
close_gap(StateMap *map, Slot *freed)
{
	Slot *slots = map->slots;
	uint32 mask = map->mask;
	uint32 gap = freed - slots;

	for (uint32 at = (gap + 1) & mask; slots[at].ref != NO_ENTRY; at = (at + 1) & mask)
	{
		uint32 home = slots[at].hash >> map->shift;

		if (((at - home) & mask) >= ((at - gap) & mask))
		{
			slots[gap] = slots[at];
			gap = at;
		}
	}
	slots[gap] = (Slot){0};
	map->used_slots--;
}

void
state_map_get(StateMap *map, const Records *keys, Bytes *values)
{
	Assert(!map->ordered);
	prefetch(map, keys);
	for (int i = 0; i < keys->count; i++)
	{
		EntryRef ref = probe(map, keys->items[i], keys->hashes[i])->ref;

		values[i] = ref == NO_ENTRY ? (Bytes){NULL, 0} : value_of(map, arena_entry(&map->arena, ref));
	}
}

static inline void
add_entry(StateMap *map, Slot *slot, const StateEntries *entries, int i)
{
	Bytes key = entries->keys.items[i];
	Bytes value = entries->values[i];
	EntryRef ref = arena_allocate(&map->arena, (Size) map->key_offset + key.length + value.length);
	Entry *entry = arena_entry(&map->arena, ref);
	char *data = (char *) entry + map->key_offset;

	*entry = (Entry){.expiry = entries->expiries[i],
					 .hash = entries->keys.hashes[i],
					 .key_length = key.length,
					 .value_length = value.length};
	memcpy(data, key.data, key.length);
	if (value.length > 0)
		memcpy(data + key.length, value.data, value.length);
	if (entry->expiry != STATE_NEVER_EXPIRES)
		expiry_queue_add(map->queue, ref, entry);
	if (map->ordered)
		*entry_order(entry) = (EntryOrder){.position = entries->positions[i]};

	if (slot->ref == NO_ENTRY)
	{
		*slot = (Slot){entry->hash, ref};
		map->used_slots++;
	}
	else
		prefix_tree_insert(&map->arena, &slot->ref, ref);
	map->count++;
	map->bytes += key.length + value.length;
}

static inline void
replace_entry(StateMap *map, EntryRef *link, Bytes value, int64 expiry)
{
	EntryRef old = *link;
	Entry *entry = arena_entry(&map->arena, old);
	Size value_offset = map->key_offset + entry->key_length;

	if (!arena_fits(&map->arena, old, value_offset + value.length))
	{
		*link = arena_allocate(&map->arena, value_offset + value.length);
		entry = memcpy(arena_entry(&map->arena, *link), entry, value_offset);
		if (entry->expiry != STATE_NEVER_EXPIRES)
			expiry_queue_moved(map->queue, *link, entry);
	}
	memmove((char *) entry + value_offset, value.data, value.length);
	map->bytes += (int64) value.length - entry->value_length;
	entry->value_length = value.length;
	if (*link != old)
		arena_free(&map->arena, old);

	if (entry->expiry == expiry)
		return;
	if (entry->expiry != STATE_NEVER_EXPIRES)
		expiry_queue_remove(map->queue, entry);
	entry->expiry = expiry;
	if (expiry != STATE_NEVER_EXPIRES)
		expiry_queue_add(map->queue, *link, entry);
}

void
state_map_put(StateMap *map, const StateEntries *entries)
{
	const Records *keys = &entries->keys;
	int64 needed = map->used_slots + keys->count;

	map->most_slots = Max(map->most_slots, needed);
	if (2 * needed > (int64) map->mask + 1)
		resize(map, bits_for(needed));
	prefetch(map, keys);
	for (int i = 0; i < keys->count; i++)
	{
		Slot *slot = probe(map, keys->items[i], keys->hashes[i]);
		EntryRef *link = &slot->ref;

		if (map->ordered && *link != NO_ENTRY)
			link = prefix_tree_find(&map->arena, link, entries->positions[i]);
		if (*link == NO_ENTRY)
			add_entry(map, slot, entries, i);
		else
			replace_entry(map, link, entries->values[i], entries->expiries[i]);
	}
}

/* Frees an entry that is no longer in the expiry queue. */
static inline void
delete_entry(StateMap *map, Slot *slot, EntryRef *link)
{
	EntryRef ref = *link;
	const Entry *entry = arena_entry(&map->arena, ref);

	if (map->ordered)
		prefix_tree_unlink(&map->arena, link);
	if (!map->ordered || slot->ref == NO_ENTRY)
		close_gap(map, slot);
	map->count--;
	map->bytes -= entry->key_length + entry->value_length;
	arena_free(&map->arena, ref);
}

void
state_map_remove(StateMap *map, const Records *keys, const StatePosition *positions)
{
	prefetch(map, keys);
	for (int i = 0; i < keys->count; i++)
	{
		Slot *slot = probe(map, keys->items[i], keys->hashes[i]);
		EntryRef *link = map->ordered ? prefix_tree_find(&map->arena, &slot->ref, positions[i]) : &slot->ref;
		const Entry *entry;

		if (*link == NO_ENTRY)
			continue;
		entry = arena_entry(&map->arena, *link);
		if (entry->expiry != STATE_NEVER_EXPIRES)
			expiry_queue_remove(map->queue, entry);
		delete_entry(map, slot, link);
	}
}

void
state_map_prefix_scan(StateMap *map, const Records *prefixes, const int64 *low, const int64 *high,
					  StateScanVisitor visitor, void *arg)
{
	Assert(map->ordered);
	prefetch(map, prefixes);
	for (int i = 0; i < prefixes->count; i++)
	{
		EntryRef root = probe(map, prefixes->items[i], prefixes->hashes[i])->ref;

		if (root != NO_ENTRY)
			prefix_tree_scan(&map->arena, root, low[i], high[i], visitor, arg, i);
	}
}

static void
show(StateMap *map, const EntryRef *refs, int count, StateVisitor visitor, void *arg)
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
void
state_map_scan(StateMap *map, StateVisitor visitor, void *arg)
{
	EntryRef refs[VECTOR_ROWS];
	EntryRef ref = arena_next(&map->arena, NO_ENTRY);

	while (ref != NO_ENTRY)
	{
		int count = 0;

		CHECK_FOR_INTERRUPTS();
		for (; ref != NO_ENTRY && count < VECTOR_ROWS; ref = arena_next(&map->arena, ref))
			refs[count++] = ref;
		show(map, refs, count, visitor, arg);
	}
}

/*
 * Finds an entry by its reference, not by its key, and so does not depend on
 * an equality function.  Only prefixes whose hashes collide cost a second try.
 */
static inline void
delete_expired(StateMap *map, EntryRef ref)
{
	const Entry *entry = arena_entry(&map->arena, ref);

	for (uint32 at = entry->hash >> map->shift;; at = (at + 1) & map->mask)
	{
		Slot *slot = &map->slots[at];
		EntryRef *link = &slot->ref;

		if (*link != ref && map->ordered && slot->hash == entry->hash)
			link = prefix_tree_find(&map->arena, link, entry_order(entry)->position);
		if (*link == ref)
		{
			delete_entry(map, slot, link);
			return;
		}
		if (unlikely(slot->ref == NO_ENTRY))
			elog(ERROR, "expired state entry is not in the hash table");
	}
}

static void
expire_vector(StateMap *map, const EntryRef *refs, int count, StateVisitor visitor, void *arg)
{
	CHECK_FOR_INTERRUPTS();
	for (int i = 0; i < count; i++)
		__builtin_prefetch(arena_entry(&map->arena, refs[i]));
	if (visitor != NULL)
		show(map, refs, count, visitor, arg);
	for (int i = 0; i < count; i++)
		__builtin_prefetch(&map->slots[arena_entry(&map->arena, refs[i])->hash >> map->shift]);
	for (int i = 0; i < count; i++)
		delete_expired(map, refs[i]);
}

int64
state_map_expire(StateMap *map, int64 time, StateVisitor visitor, void *arg)
{
	EntryRef pending[VECTOR_ROWS];
	int npending = 0;
	int64 before = map->count;
	EntryRef *taken;
	uint32 ntaken;

	while ((ntaken = expiry_queue_take(map->queue, time, visitor != NULL, &taken)) > 0)
	{
		for (uint32 i = 0; i < ntaken; i++)
		{
			pending[npending++] = taken[i];
			if (npending == VECTOR_ROWS)
			{
				expire_vector(map, pending, npending, visitor, arg);
				npending = 0;
			}
		}
		pfree(taken);
	}
	if (npending > 0)
		expire_vector(map, pending, npending, visitor, arg);
	return before - map->count;
}

void
state_map_trim(StateMap *map)
{
	int bits = bits_for(Max(map->most_slots, VECTOR_ROWS));

	if (bits + 3 <= 32 - map->shift)
		resize(map, bits + 1);
	map->most_slots = map->used_slots;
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
