/*
 * Allocates entries from blocks of one size class each.
 *
 * A free place is marked in its key_length, and its queue_index leads to the
 * block's next free place.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "state/arena.h"

#define BLOCK_SIZE (32 * 1024)
#define MAX_BLOCKS (1 << (32 - ARENA_PLACE_BITS))
#define MAX_EXACT_SIZE 256
#define MAX_CLASS_SIZE (8 * 1024)
#define FREE_PLACE PG_UINT32_MAX

void
arena_init(Arena *arena)
{
	*arena = (Arena){.context = CurrentMemoryContext, .nblocks = 1, .max_blocks = 16};
	arena->blocks = palloc0(arena->max_blocks * sizeof(ArenaBlock));
}

/* Rounds a size up to its class: in steps of 8 at first, then four to each doubling. */
static inline int
classify(Size *size)
{
	int step_bits;

	if (*size <= MAX_EXACT_SIZE)
	{
		*size = TYPEALIGN(8, *size);
		return *size / 8;
	}
	step_bits = pg_leftmost_one_pos64(*size - 1) - 2;
	*size = TYPEALIGN((Size) 1 << step_bits, *size);
	if (*size > MAX_CLASS_SIZE)
		return ARENA_CLASSES;
	return MAX_EXACT_SIZE / 8 + 4 * (step_bits - 6) + (*size >> step_bits) - 4;
}

static void
link_block(Arena *arena, uint32 number)
{
	ArenaBlock *block = &arena->blocks[number];

	block->previous = 0;
	block->next = arena->with_room[block->size_class];
	if (block->next != 0)
		arena->blocks[block->next].previous = number;
	arena->with_room[block->size_class] = number;
}

static void
unlink_block(Arena *arena, const ArenaBlock *block)
{
	if (block->previous != 0)
		arena->blocks[block->previous].next = block->next;
	else
		arena->with_room[block->size_class] = block->next;
	if (block->next != 0)
		arena->blocks[block->next].previous = block->previous;
}

static uint32
take_block_number(Arena *arena)
{
	uint32 number = arena->first_unused;

	if (number != 0)
	{
		arena->first_unused = arena->blocks[number].next;
		return number;
	}
	if (arena->nblocks == MAX_BLOCKS)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("state is too large for the \"memory\" state provider"),
				 errhint("Give the query a watermark, so that old state is evicted.")));
	if (arena->nblocks == arena->max_blocks)
	{
		arena->blocks = repalloc(arena->blocks, 2 * arena->max_blocks * sizeof(ArenaBlock));
		arena->max_blocks *= 2;
	}
	return arena->nblocks++;
}

static void
add_block(Arena *arena, int size_class, Size size)
{
	int capacity = size_class == ARENA_CLASSES ? 1 : Min(BLOCK_SIZE / size, 1 << ARENA_PLACE_BITS);
	char *base = MemoryContextAllocHuge(arena->context, capacity * size);
	uint32 number = take_block_number(arena);

	arena->blocks[number] = (ArenaBlock){.base = base, .entry_size = size, .capacity = capacity, .size_class = size_class};
	link_block(arena, number);
}

EntryRef
arena_allocate(Arena *arena, Size size)
{
	int size_class = classify(&size);
	uint32 number;
	ArenaBlock *block;
	EntryRef ref;

	if (unlikely(arena->with_room[size_class] == 0))
		add_block(arena, size_class, size);
	number = arena->with_room[size_class];
	block = &arena->blocks[number];

	ref = block->first_free;
	if (ref != NO_ENTRY)
		block->first_free = arena_entry(arena, ref)->queue_index;
	else
		ref = (number << ARENA_PLACE_BITS) | block->touched++;
	if (++block->live == block->capacity)
		unlink_block(arena, block);
	return ref;
}

void
arena_free(Arena *arena, EntryRef ref)
{
	uint32 number = ref >> ARENA_PLACE_BITS;
	ArenaBlock *block = &arena->blocks[number];
	Entry *entry = arena_entry(arena, ref);

	entry->key_length = FREE_PLACE;
	entry->queue_index = block->first_free;
	block->first_free = ref;
	if (block->live-- == block->capacity)
		link_block(arena, number);

	/* A class keeps its last block with room, lest one entry allocate and free it over and over. */
	if (block->live == 0 && (block->previous != 0 || block->next != 0 || block->size_class == ARENA_CLASSES))
	{
		unlink_block(arena, block);
		pfree(block->base);
		*block = (ArenaBlock){.next = arena->first_unused};
		arena->first_unused = number;
	}
}

EntryRef
arena_next(const Arena *arena, EntryRef ref)
{
	uint32 place = (ref & ((1 << ARENA_PLACE_BITS) - 1)) + 1;

	for (uint32 number = ref >> ARENA_PLACE_BITS; number < arena->nblocks; number++, place = 0)
	{
		for (; place < arena->blocks[number].touched; place++)
		{
			ref = (number << ARENA_PLACE_BITS) | place;
			if (arena_entry(arena, ref)->key_length != FREE_PLACE)
				return ref;
		}
	}
	return NO_ENTRY;
}
