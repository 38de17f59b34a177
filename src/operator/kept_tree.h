/*
 * Partial results over ranges of a group's bag, so that a change to a large
 * group rereads only the few entries around it.
 *
 * The tree's shape follows from the number of entries in the group's bag.  Its
 * nodes lie in an ordered store, at positions from 0 on.
 */
#ifndef STREAMING_KEPT_TREE_H
#define STREAMING_KEPT_TREE_H

#include "operator/kept_fold.h"

#define TREE_FANOUT_BITS 3
#define TREE_FANOUT (1 << TREE_FANOUT_BITS)
#define TREE_LEAF_ENTRIES 16

/* Splitting a leaf adds leaves for so many entries.  A group with fewer has no tree. */
#define LARGE_GROUP_ENTRIES ((int64) TREE_LEAF_ENTRIES * (TREE_FANOUT - 1))

/* What a batch did to a group's bag. */
typedef struct BagChanges
{
	int64 old_entries; /* 0 unless the group was large */
	int64 entries;
	bool is_everywhere; /* "places" is not kept */
	int64 nplaces;
	int64 capacity;
	int64 *places; /* the major positions of the entries that changed */
} BagChanges;

extern void bag_changes_note(BagChanges *changes, int64 place, MemoryContext memory);

/* One group's key, with its hash. */
typedef struct TreeGroup
{
	StateStore *nodes;
	Fold *fold;
	Bytes key;
	uint32 hash;
} TreeGroup;

/*
 * Brings the tree up to date, which may make or remove it.  Returns the root's
 * live state if that changed, and otherwise NULL.  Allocates in the current
 * context, and begins folds.
 */
extern char *kept_tree_refresh(const TreeGroup *group, const BagChanges *changes);

#endif
