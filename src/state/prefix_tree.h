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

static inline Bytes
ordered_entry_value(const Entry *entry)
{
	return (Bytes){(const char *) (entry_order(entry) + 1) + entry->key_length, entry->value_length};
}

/* The link to the entry at this position; it holds NO_ENTRY if there is none. */
extern EntryRef *prefix_tree_find(const Arena *arena, EntryRef *root, StatePosition position);

/* Adds an entry whose position is set, and is not in the tree. */
extern void prefix_tree_insert(const Arena *arena, EntryRef *root, EntryRef ref);

/* Takes out the entry that the link refers to. */
extern void prefix_tree_unlink(const Arena *arena, EntryRef *link);

/* Visits the major positions from "low" to "high".  False if the visitor stopped it. */
extern bool prefix_tree_scan(const Arena *arena, EntryRef root, int64 low, int64 high,
							 StateScanVisitor visitor, void *arg, int index);

#endif
