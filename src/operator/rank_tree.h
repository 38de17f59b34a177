/*
 * The rows of one key, in a B-tree that counts them, and those of them that are
 * in the output.  The caller keeps the root; the other pages are in a store.
 * Each call costs a few descents, plus the rows that it shows or hides.
 */
#ifndef STREAMING_RANK_TREE_H
#define STREAMING_RANK_TREE_H

#include "operator/rank_order.h"

typedef struct RankTree RankTree;

/* A point between two rows, by what precedes it. */
typedef struct RankPoint
{
	int64 count;
	int64 shown;
} RankPoint;

/* Told of each change of the output, in the context in which the batch was begun. */
typedef void (*RankListener)(void *arg, Bytes row, int64 weight);

/* It holds the pages in use in "memory", which it resets. */
extern RankTree *rank_tree_create(RankOrder *order, OperatorState *state, MemoryContext memory, RankListener listener, void *arg);

/* Around all that a batch does. */
extern void rank_tree_begin(RankTree *tree);
extern void rank_tree_end(RankTree *tree);

/* Around the work on one key, whose bytes must last meanwhile.  An empty tree's root has NULL data.  The new root lasts until the next call. */
extern void rank_tree_open(RankTree *tree, Bytes key, Bytes root);
extern Bytes rank_tree_close(RankTree *tree);

/* New copies are not shown, and those that are not shown go first. */
extern void rank_tree_add(RankTree *tree, Bytes row, uint32 hash, int64 weight);

/* The point after the last row. */
extern RankPoint rank_tree_total(const RankTree *tree);

/* The points around the rows that tie with the one at a place, which is counted from 0. */
extern void rank_tree_find_ties(RankTree *tree, int64 place, RankPoint *before, RankPoint *after);

/* Shows or hides as few rows as it can, so that "wanted" are shown between the points.  Later points go stale. */
extern void rank_tree_show(RankTree *tree, RankPoint from, RankPoint to, int64 wanted);

#endif
