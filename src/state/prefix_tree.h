/*
 * The entries of one prefix, in order of position.  The tree is linked through
 * the entries themselves, so a prefix with a single entry needs nothing more.
 * A "link" is the place that refers to a subtree.
 */
#ifndef STREAMING_PREFIX_TREE_H
#define STREAMING_PREFIX_TREE_H

#include "state/arena.h"
#include "state/store.h"

typedef struct EntryOrder
{
	StatePosition position;
	EntryRef before;
	EntryRef after;
} EntryOrder;

static inline EntryOrder *
entry_order(const Entry *entry)
{
	return (EntryOrder *) (entry + 1);
}

typedef struct TreeScan
{
	const Arena *arena;
	uint32 key_offset; /* in an entry */
	StateScanVisitor visitor;
	void *arg;
	int64 absent_passed;
} TreeScan;

static inline bool
position_precedes(StatePosition a, StatePosition b)
{
	return a.major < b.major || (a.major == b.major && a.minor < b.minor);
}

/* The link to the entry at this position; it holds NO_ENTRY if there is none. */
extern EntryRef *prefix_tree_find(const Arena *arena, EntryRef *root, StatePosition position);

/* Adds an entry whose position is set, and is not in the tree. */
extern void prefix_tree_insert(const Arena *arena, EntryRef *root, EntryRef ref);

/* Takes out the entry that the link refers to. */
extern void prefix_tree_unlink(const Arena *arena, EntryRef *link);

/*
 * Replaces each of up to VECTOR_ROWS roots by the least subtree that has all its major positions
 * from low[i] to high[i].  The searches take steps in turn, so that they wait for memory together.
 */
extern void prefix_tree_narrow(const Arena *arena, EntryRef *roots, const int64 *low, const int64 *high, int count);

/* Brings into the cache the way from each root to a position, likewise in turns.  The roots are overwritten. */
extern void prefix_tree_prefetch(const Arena *arena, EntryRef *roots, const StatePosition *positions, int count);

/* Visits the major positions from "low" to "high".  False if the visitor stopped it. */
extern bool prefix_tree_scan(TreeScan *scan, EntryRef root, int64 low, int64 high, int index);

/* The first entry after this position, or with "inclusive" at it; NULL if there is none. */
extern const Entry *prefix_tree_next(const Arena *arena, EntryRef root, StatePosition position, bool inclusive);

#endif
