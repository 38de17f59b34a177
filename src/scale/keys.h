/*
 * Keys: the values from which the node that holds a row can be told.
 */
#ifndef STREAMING_SCALE_KEYS_H
#define STREAMING_SCALE_KEYS_H

#include "nodes/parsenodes.h"

/* The equality that dealing the rows agrees with. */
typedef struct Hashing
{
	Oid family;	   /* of hash operators; InvalidOid if the type has none */
	Oid collation; /* if it is not deterministic */
} Hashing;

/* Rows that are on the node of the outer query's row, so that each node has all that it needs of them. */
#define SHARE_OF_OUTER_ROW 0

typedef struct Key
{
	List *columns; /* one, or the operands of a COALESCE: see key_create() */
	Hashing hashing;
	int share;		   /* the same for FROM items whose rows are known to meet on one node */
	bool places_nulls; /* false if an outer join or a grouping set can make it NULL on any node */
} Key;

/* A SELECT, with the keys that hold at some point of its FROM clause. */
typedef struct Scope
{
	const struct Scope *outer;
	Query *query;
	List *keys;
} Scope;

extern Hashing hashing_of(Oid type, Oid collation);

/* Are values that this finds equal dealt alike? */
extern bool hashing_agrees(Hashing hashing, Oid equality, Oid collation);

static inline bool
hashings_match(Hashing a, Hashing b)
{
	return a.family == b.family && a.collation == b.collation;
}

/* For a column of a FROM item. */
extern Key *key_create(int index, AttrNumber column, Hashing hashing, int share, bool places_nulls);
extern AttrNumber key_column(const Key *key);

/* What an expression is a key of, or NULL. */
extern const Key *key_of(const Scope *scope, Node *expr);

/* Applies a join's conditions to the scope's keys: shares are united, and columns that equal a key become keys. */
extern void keys_follow_conditions(Scope *scope, List *conditions);

/* The same for an outer join, whose conditions hold only for the rows that match.  Returns false if two shares stay apart. */
extern bool keys_follow_outer_join(Scope *scope, const JoinExpr *join);

#endif
