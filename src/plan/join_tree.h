/*
 * Simplifying a join tree before it is cut.
 */
#ifndef STREAMING_JOIN_TREE_H
#define STREAMING_JOIN_TREE_H

#include "nodes/parsenodes.h"

/* Makes inner joins of outer ones whose NULL rows a later condition would reject. */
extern void simplify_outer_joins(Query *query);

/* Turns EXISTS, NOT EXISTS and IN over a stream, where WHERE requires them, into semi and anti joins. */
extern void sublinks_to_joins(Query *query);

/* Has it, at any level, a subquery over a stream that is beyond sublinks_to_joins(), or a LATERAL one between streams? */
extern bool needs_subquery_joins(Query *query);

/* Is one of these FROM items on a side of an outer join that can be NULL? */
extern bool is_nullable(Node *tree, const Bitmapset *relids);

/* The subqueries in the query's own expressions that read a stream, as SubLink nodes. */
extern List *stream_sublinks(Query *query);

#endif
