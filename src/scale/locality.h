/*
 * Whether nodes that each hold a share of the sources can run a SELECT apart.
 * See docs/design/splitting.md.
 */
#ifndef STREAMING_LOCALITY_H
#define STREAMING_LOCALITY_H

#include "nodes/parsenodes.h"

#include "source/source.h"

#define DEALT_ANYHOW InvalidAttrNumber

/* Rows that are equal in their source's column are on one node. */
typedef struct Distribution
{
	int nsources;
	const SourceSpec *sources;
	AttrNumber *columns;

	/* Or NULL.  While the columns are being chosen: for each source, those that all count as its column at once. */
	Bitmapset **possible;
} Distribution;

/* The first step of a SELECT that needs rows of several nodes. */
typedef enum Obstacle
{
	OBSTACLE_NONE,
	OBSTACLE_INPUT, /* a join, a subquery or a set operation */
	OBSTACLE_UNION, /* a UNION whose only fault is that nodes can give the same row */
	OBSTACLE_GROUP,
	OBSTACLE_OVER,
	OBSTACLE_DISTINCT,
	OBSTACLE_LIMIT
} Obstacle;

typedef struct Locality
{
	Obstacle obstacle;
	const char *reason;
	bool is_spread;		 /* has each node a part of the result, and not all of it? */
	List *output_keys;	 /* private */
	struct Scope *scope; /* private */
} Locality;

/* For a SELECT that refers to no outer one, and whose views and WITH queries are written out. */
extern Locality locality_of(const Distribution *distribution, Query *query);

/* Are the input rows that the clause finds equal on one node?  Its expression is among "targets". */
extern bool locality_keeps_together(const Locality *locality, const SortGroupClause *clause, List *targets);

/* Is this entry of the SELECT, which may be hidden, a value by which its row was dealt? */
extern bool locality_is_output_key(const Locality *locality, AttrNumber resno);

/* How many times a query, a FROM item or an expression names a source. */
extern int source_references(const Distribution *distribution, Node *node);

/* The group references that are in each of a query's grouping sets. */
extern List *common_group_clauses(const Query *query);

#endif
