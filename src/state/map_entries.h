/*
 * The inside of a state map, for the map itself and for the cache.
 *
 * A slot refers to an entry; in an ordered store, to the root of a prefix's
 * tree, whose entries each have a copy of the prefix.  Every entry that can
 * expire is in the expiry queue.  One whose expiry is STATE_ABSENT stands for
 * an entry that does not exist: gets and scans pass over it.
 */
#ifndef STREAMING_MAP_ENTRIES_H
#define STREAMING_MAP_ENTRIES_H

#include "state/expiry_queue.h"
#include "state/map.h"
#include "state/prefix_tree.h"
#include "state/slot_table.h"

/* With fewer keys than this, prefetching costs more than it saves. */
#define CACHED_KEYS 4096

struct StateMap
{
	RecordType *key_type;
	bool ordered;
	uint32 key_offset;
	Arena arena;
	ExpiryQueue *queue;
	SlotTable slots;

	int64 count;
	int64 bytes;
	int64 absent_passed; /* by prefix scans */
	StateEntries shown;	 /* to a visitor */
};

/* Gets entries that have left the expiry queue, and must delete them or make them absent. */
typedef void (*ExpiredHandler)(void *arg, const EntryRef *refs, int count);

/* Each entry has so many bytes before its key, for the caller to use. */
extern StateMap *map_create_with_notes(RecordType *key_type, bool ordered, uint32 note_size);

extern void map_take_expired(StateMap *map, int64 time, StateVisitor visitor, void *arg,
							 ExpiredHandler handler, void *handler_arg);

static inline bool
is_queued(int64 expiry)
{
	return expiry != STATE_NEVER_EXPIRES && expiry != STATE_ABSENT;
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

/* With NULL data if there is no link, or its entry is absent. */
static inline Bytes
value_at(const StateMap *map, const EntryRef *link)
{
	const Entry *entry = link == NULL ? NULL : arena_entry(&map->arena, *link);

	return entry == NULL || entry->expiry == STATE_ABSENT ? (Bytes){NULL, 0} : value_of(map, entry);
}

/* Inlined, since a compiler may drop the call of a function that only prefetches. */
static pg_attribute_always_inline void
prefetch_entries(const StateMap *map, const EntryRef *refs, int count)
{
	for (int i = 0; i < count; i++)
	{
		const char *entry = (const char *) arena_entry(&map->arena, refs[i]);

		__builtin_prefetch(entry);
		__builtin_prefetch(entry + map->key_offset + 23);
	}
}

/* Starts all of a vector's cache misses before any key waits for one.  They overlap only in tight loops. */
static pg_attribute_always_inline void
prefetch_keys(const StateMap *map, const Records *keys)
{
	EntryRef found[VECTOR_ROWS];
	int nfound = 0;

	if (map->slots.used < CACHED_KEYS)
		return;
	for (int i = 0; i < keys->count; i++)
		slot_table_prefetch(&map->slots, keys->hashes[i]);
	for (int i = 0; i < keys->count; i++)
	{
		found[nfound] = slot_table_guess(&map->slots, keys->hashes[i]);
		nfound += found[nfound] != NO_ENTRY;
	}
	prefetch_entries(map, found, nfound);
}

/* The key's slot, or NULL. */
static pg_attribute_always_inline EntryRef *
find_slot(const StateMap *map, Bytes key, uint32 hash)
{
	SlotSearch search = slot_search_begin(&map->slots, hash);
	EntryRef *slot;

	while ((slot = slot_search_next(&map->slots, &search)) != NULL)
	{
		Bytes held = key_of(map, arena_entry(&map->arena, *slot));

		if (likely(record_identical(held, key)) || record_equal(map->key_type, held, key))
			break;
	}
	return slot;
}

static inline EntryRef
add_entry(StateMap *map, EntryRef *slot, const StateEntries *entries, int i)
{
	Bytes key = entries->keys.items[i];
	Bytes value = entries->values[i];
	EntryRef ref = arena_allocate(&map->arena, (Size) map->key_offset + key.length + value.length);
	Entry *entry = arena_entry(&map->arena, ref);
	char *data = (char *) entry + map->key_offset;

	Assert(!map->ordered || entries->positions != NULL);
	*entry = (Entry){.expiry = entries->expiries[i],
					 .hash = entries->keys.hashes[i],
					 .key_length = key.length,
					 .value_length = value.length};
	bytes_copy(data, key);
	bytes_copy(data + key.length, value);
	if (is_queued(entry->expiry))
		expiry_queue_add(map->queue, ref, entry);
	if (map->ordered)
		*entry_order(entry) = (EntryOrder){.position = entries->positions[i]};

	if (slot == NULL)
		slot_table_add(&map->slots, entries->keys.hashes[i], ref);
	else
		prefix_tree_insert(&map->arena, slot, ref);
	map->count++;
	map->bytes += key.length + value.length;
	return ref;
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
		if (is_queued(entry->expiry))
			expiry_queue_moved(map->queue, *link, entry);
	}
	memmove((char *) entry + value_offset, value.data, value.length);
	map->bytes += (int64) value.length - entry->value_length;
	entry->value_length = value.length;
	if (*link != old)
		arena_free(&map->arena, old);

	if (entry->expiry == expiry)
		return;
	if (is_queued(entry->expiry))
		expiry_queue_remove(map->queue, entry);
	entry->expiry = expiry;
	if (is_queued(expiry))
		expiry_queue_add(map->queue, *link, entry);
}

/* What refers to the entry with this slot's key, and in an ordered store with position "i"; or NULL. */
static inline EntryRef *
find_link(const StateMap *map, EntryRef *slot, const StatePosition *positions, int i)
{
	EntryRef *link = slot;

	Assert(!map->ordered || positions != NULL);
	if (slot != NULL && map->ordered)
		link = prefix_tree_find(&map->arena, slot, positions[i]);
	return link != NULL && *link != NO_ENTRY ? link : NULL;
}

/* For an entry that nothing refers to any more. */
static inline void
free_entry(StateMap *map, EntryRef ref)
{
	const Entry *entry = arena_entry(&map->arena, ref);

	map->count--;
	map->bytes -= entry->key_length + entry->value_length;
	arena_free(&map->arena, ref);
}

/* Frees an entry that is no longer in the expiry queue. */
static inline void
delete_entry(StateMap *map, const EntryRef *slot, EntryRef *link)
{
	EntryRef ref = *link;

	if (map->ordered)
		prefix_tree_unlink(&map->arena, link);
	if (!map->ordered || *slot == NO_ENTRY)
		slot_table_free(&map->slots, slot);
	free_entry(map, ref);
}

static inline void
remove_entry(StateMap *map, const EntryRef *slot, EntryRef *link)
{
	const Entry *entry = arena_entry(&map->arena, *link);

	if (is_queued(entry->expiry))
		expiry_queue_remove(map->queue, entry);
	delete_entry(map, slot, link);
}

/*
 * Finds an entry by its reference, not by its key, and so does not depend on
 * an equality function.  Only prefixes whose hashes collide cost a second try.
 */
static inline void
delete_by_ref(StateMap *map, EntryRef ref)
{
	const Entry *entry = arena_entry(&map->arena, ref);
	SlotSearch search = slot_search_begin(&map->slots, entry->hash);
	EntryRef *slot;

	while ((slot = slot_search_next(&map->slots, &search)) != NULL)
	{
		EntryRef *link = slot;

		if (*link != ref && map->ordered)
			link = prefix_tree_find(&map->arena, slot, entry_order(entry)->position);
		if (*link == ref)
		{
			delete_entry(map, slot, link);
			return;
		}
	}
	elog(ERROR, "state entry is not in the hash table");
}

#endif
