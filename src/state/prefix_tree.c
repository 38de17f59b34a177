/*
 * A treap: a search tree by position that is also a heap by priority.  The
 * priority is a hash of the position, so it takes no space, and the depth is
 * logarithmic in whatever order entries come and go.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "state/prefix_tree.h"

static inline EntryOrder *
node_at(const Arena *arena, EntryRef ref)
{
	return entry_order(arena_entry(arena, ref));
}

static inline uint64
scramble(uint64 bits)
{
	bits *= UINT64CONST(0x9e3779b97f4a7c15);
	return (bits ^ (bits >> 32)) * UINT64CONST(0xd6e8feb86659fd93);
}

/* The process's start time keeps anyone from choosing positions that make a list. */
static inline uint64
priority(const EntryOrder *node)
{
	return scramble(scramble(node->position.major ^ MyStartTimestamp) ^ node->position.minor);
}

EntryRef *
prefix_tree_find(const Arena *arena, EntryRef *root, StatePosition position)
{
	EntryRef *link = root;

	while (*link != NO_ENTRY)
	{
		EntryOrder *node = node_at(arena, *link);

		if (position.major == node->position.major && position.minor == node->position.minor)
			break;
		link = position_precedes(position, node->position) ? &node->before : &node->after;
	}
	return link;
}

void
prefix_tree_insert(const Arena *arena, EntryRef *root, EntryRef ref)
{
	EntryOrder *added = node_at(arena, ref);
	uint64 rank = priority(added);
	EntryRef *link = root;
	EntryRef *before = &added->before;
	EntryRef *after = &added->after;
	EntryRef rest;

	while (*link != NO_ENTRY)
	{
		EntryOrder *node = node_at(arena, *link);

		if (priority(node) < rank)
			break;
		link = position_precedes(added->position, node->position) ? &node->before : &node->after;
	}

	/* The subtree that it displaces is split into its two children. */
	rest = *link;
	*link = ref;
	while (rest != NO_ENTRY)
	{
		EntryOrder *node = node_at(arena, rest);

		if (position_precedes(node->position, added->position))
		{
			*before = rest;
			before = &node->after;
			rest = node->after;
		}
		else
		{
			*after = rest;
			after = &node->before;
			rest = node->before;
		}
	}
	*before = *after = NO_ENTRY;
}

void
prefix_tree_unlink(const Arena *arena, EntryRef *link)
{
	EntryRef before = node_at(arena, *link)->before;
	EntryRef after = node_at(arena, *link)->after;

	while (before != NO_ENTRY && after != NO_ENTRY)
	{
		EntryOrder *left = node_at(arena, before);
		EntryOrder *right = node_at(arena, after);

		if (priority(left) > priority(right))
		{
			*link = before;
			link = &left->after;
			before = left->after;
		}
		else
		{
			*link = after;
			link = &right->before;
			after = right->before;
		}
	}
	*link = before != NO_ENTRY ? before : after;
}

static inline void
prefetch_node(const Arena *arena, EntryRef ref)
{
	if (ref != NO_ENTRY)
		__builtin_prefetch(node_at(arena, ref));
}

void
prefix_tree_narrow(const Arena *arena, EntryRef *roots, const int64 *low, const int64 *high, int count)
{
	uint16 searching[VECTOR_ROWS];
	int left = 0;

	for (int i = 0; i < count; i++)
	{
		searching[left] = i;
		left += roots[i] != NO_ENTRY;
	}
	while (left > 0)
	{
		count = left;
		left = 0;
		for (int k = 0; k < count; k++)
		{
			int i = searching[k];
			const EntryOrder *node = node_at(arena, roots[i]);

			if (node->position.major >= low[i] && node->position.major <= high[i])
				continue;
			roots[i] = node->position.major > high[i] ? node->before : node->after;
			prefetch_node(arena, roots[i]);
			searching[left] = i;
			left += roots[i] != NO_ENTRY;
		}
	}
}

void
prefix_tree_prefetch(const Arena *arena, EntryRef *roots, const StatePosition *positions, int count)
{
	uint16 searching[VECTOR_ROWS];
	int left = 0;

	for (int i = 0; i < count; i++)
	{
		searching[left] = i;
		left += roots[i] != NO_ENTRY;
	}
	while (left > 0)
	{
		count = left;
		left = 0;
		for (int k = 0; k < count; k++)
		{
			int i = searching[k];
			const EntryOrder *node = node_at(arena, roots[i]);

			/* By the major position alone, which nearly always decides, and needs no branch. */
			roots[i] = positions[i].major < node->position.major ? node->before : node->after;
			__builtin_prefetch(roots[i] != NO_ENTRY ? node_at(arena, roots[i]) : node);
			searching[left] = i;
			left += roots[i] != NO_ENTRY;
		}
	}
}

bool
prefix_tree_scan(TreeScan *scan, EntryRef root, int64 low, int64 high, int index)
{
	while (root != NO_ENTRY)
	{
		const Entry *entry = arena_entry(scan->arena, root);
		const EntryOrder *node = entry_order(entry);

		if (node->position.major > high)
		{
			root = node->before;
			continue;
		}
		if (node->position.major >= low)
		{
			Bytes value = {(const char *) entry + scan->key_offset + entry->key_length, entry->value_length};

			CHECK_FOR_INTERRUPTS();
			prefetch_node(scan->arena, node->after);
			if (node->before != NO_ENTRY && !prefix_tree_scan(scan, node->before, low, high, index))
				return false;
			if (unlikely(entry->expiry == STATE_ABSENT))
				scan->absent_passed++;
			else if (!scan->visitor(scan->arg, index, node->position, value))
				return false;
		}
		root = node->after;
	}
	return true;
}

const Entry *
prefix_tree_next(const Arena *arena, EntryRef root, StatePosition position, bool inclusive)
{
	const Entry *next = NULL;

	while (root != NO_ENTRY)
	{
		const Entry *entry = arena_entry(arena, root);
		const EntryOrder *node = entry_order(entry);
		bool follows = inclusive ? !position_precedes(node->position, position) : position_precedes(position, node->position);

		if (follows)
			next = entry;
		root = follows ? node->before : node->after;
	}
	return next;
}
