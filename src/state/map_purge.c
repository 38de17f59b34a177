/*
 * Finding each entry's slot costs a cache miss.  So the entries are marked in a
 * bitmap, which is small enough for the cache, and the slots are read in order.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "state/map_entries.h"
#include "state/map_purge.h"

#define PREFETCH_DISTANCE 48

static inline bool
is_marked(const uint64 *marks, EntryRef ref)
{
	return (marks[ref / 64] >> (ref % 64)) & 1;
}

static inline void
flip_mark(uint64 *marks, EntryRef ref)
{
	marks[ref / 64] ^= UINT64CONST(1) << (ref % 64);
}

static pg_attribute_always_inline void
prefetch_ahead(const StateMap *map, const EntryRef *refs, uint32 count, uint32 i)
{
	if (count - i > PREFETCH_DISTANCE)
	{
		const char *entry = (const char *) arena_entry(&map->arena, refs[i + PREFETCH_DISTANCE]);

		__builtin_prefetch(entry);
		__builtin_prefetch(entry + map->key_offset - 1);
	}
}

static inline bool
has_children(const StateMap *map, EntryRef ref)
{
	const EntryOrder *order = entry_order(arena_entry(&map->arena, ref));

	return order->before != NO_ENTRY || order->after != NO_ENTRY;
}

/* Marks the entries without children, and moves the others to the front; returns how many those are. */
static uint32
mark_leaves(const StateMap *map, EntryRef *refs, uint32 count, uint64 *marks)
{
	bool has_trees = map->count > map->slots.used;
	uint32 nothers = 0;

	for (uint32 i = 0; i < count; i++)
	{
		EntryRef ref = refs[i];

		CHECK_FOR_INTERRUPTS();
		if (has_trees)
			prefetch_ahead(map, refs, count, i);
		if (has_trees && has_children(map, ref))
		{
			refs[i] = refs[nothers];
			refs[nothers++] = ref;
		}
		else
			flip_mark(marks, ref);
	}
	return nothers;
}

/* Clears the mark of each entry whose slot it frees.  A free slot may still name an entry that is long gone. */
static void
free_marked_slots(SlotTable *table, uint64 *marks)
{
	for (SlotBucket *bucket = table->buckets; bucket <= table->buckets + table->mask; bucket++)
	{
		uint32 marked = 0;

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < BUCKET_SLOTS; i++)
			marked |= (uint32) is_marked(marks, bucket->refs[i]) << i;
		for (marked &= slot_bucket_taken(bucket); marked != 0; marked &= marked - 1)
		{
			const EntryRef *slot = &bucket->refs[pg_rightmost_one_pos32(marked)];

			flip_mark(marks, *slot);
			slot_table_free(table, slot);
		}
	}
}

uint32
map_delete_many(StateMap *map, EntryRef *refs, uint32 count)
{
	/* Block numbers are never given up, so this covers what free slots name too. */
	Size nwords = ((Size) map->arena.nblocks << ARENA_PLACE_BITS) / 64;

	/* Where prefixes have several entries each, few would be spared their search. */
	if (count <= map->slots.mask || count < nwords || map->count > 2 * map->slots.used)
		return count;

	uint64 *marks = palloc0(nwords * sizeof(uint64));
	uint32 nleft = mark_leaves(map, refs, count, marks);

	free_marked_slots(&map->slots, marks);
	for (uint32 i = nleft; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		prefetch_ahead(map, refs, count, i);
		if (is_marked(marks, refs[i]))
			refs[nleft++] = refs[i];
		else
			free_entry(map, refs[i]);
	}
	pfree(marks);
	return nleft;
}
