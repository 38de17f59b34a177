/*
 * Memory for the entries of a state map, which are named by 32-bit references.
 *
 * A block holds entries of one size class.  Freed places are used again, and a
 * block that empties is given back.  Entries never move.
 */
#ifndef STREAMING_ARENA_H
#define STREAMING_ARENA_H

/* A block's number and a place in it.  Block 0 does not exist. */
typedef uint32 EntryRef;

#define NO_ENTRY ((EntryRef) 0)
#define ARENA_PLACE_BITS 10
#define ARENA_CLASSES 56

/* Followed, in an ordered store, by an EntryOrder; then by the key and the value. */
typedef struct Entry
{
	int64 expiry;
	uint32 hash;
	uint32 queue_index; /* in its bucket of the expiry queue */
	uint32 key_length;
	uint32 value_length;
} Entry;

typedef struct ArenaBlock
{
	char *base; /* NULL if the block's number is unused */
	uint32 entry_size;
	uint16 capacity;
	uint16 live;
	uint16 touched; /* places from here on have never been used */
	uint16 size_class;
	EntryRef first_free;

	/* Links among a class's blocks that have room, or among unused numbers. */
	uint32 previous;
	uint32 next;
} ArenaBlock;

typedef struct Arena
{
	MemoryContext context;
	ArenaBlock *blocks;
	uint32 nblocks;
	uint32 max_blocks;
	uint32 first_unused;
	uint32 with_room[ARENA_CLASSES + 1]; /* the last is for entries that have a block each */
} Arena;

static inline Entry *
arena_entry(const Arena *arena, EntryRef ref)
{
	const ArenaBlock *block = &arena->blocks[ref >> ARENA_PLACE_BITS];

	return (Entry *) (block->base + (Size) (ref & ((1 << ARENA_PLACE_BITS) - 1)) * block->entry_size);
}

/* Can the entry take this size where it is, without much waste? */
static inline bool
arena_fits(const Arena *arena, EntryRef ref, Size size)
{
	Size room = arena->blocks[ref >> ARENA_PLACE_BITS].entry_size;

	return size <= room && size >= room / 2;
}

/* It allocates in the current context. */
extern void arena_init(Arena *arena);

/* The caller must set the entry's key_length. */
extern EntryRef arena_allocate(Arena *arena, Size size);
extern void arena_free(Arena *arena, EntryRef ref);

/* The entry that follows in memory; NO_ENTRY both starts and ends the walk. */
extern EntryRef arena_next(const Arena *arena, EntryRef ref);

#endif
