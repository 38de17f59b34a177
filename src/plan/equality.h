/*
 * Finding the conditions of a join that a hash table can answer.
 */
#ifndef STREAMING_EQUALITY_H
#define STREAMING_EQUALITY_H

#include "nodes/primnodes.h"

/*
 * Is this an equality between an expression over "left" and one over "right"?
 * If so, gives the two in one type and collation, as keys that are equal just
 * when it is true.
 */
extern bool equality_keys(Node *condition, const Bitmapset *left, const Bitmapset *right, Expr **left_key, Expr **right_key);

typedef struct JoinKey
{
	Expr *sides[2];
	bool nulls_match;
} JoinKey;

/* The same for a join of weighted rows, which also takes IS NOT DISTINCT FROM, and name = text. */
extern bool maintained_join_key(Node *condition, const Bitmapset *left, const Bitmapset *right, JoinKey *key);

#endif
