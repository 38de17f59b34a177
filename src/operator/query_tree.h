/*
 * Reading Query trees that hold placeholders.
 */
#ifndef STREAMING_QUERY_TREE_H
#define STREAMING_QUERY_TREE_H

#include "nodes/parsenodes.h"

/* Every RangeTblEntry in a Query, RangeTblEntry or expression, at any depth. */
extern List *all_range_entries(Node *node);

/* Those of them that are placeholders. */
extern List *placeholders_in(Node *node);

static inline bool
reads_stream(void *node)
{
	return placeholders_in(node) != NIL;
}

/* Does it read a static table, at any depth? */
extern bool reads_tables(Query *query);

/* Every Query in a Query, itself included, outer ones first. */
extern List *all_queries(Query *query);

/* The range table indexes under a node of the join tree, without those of joins. */
extern Bitmapset *jointree_relids(Node *item);

/* The items that inner joins combine in a join tree; adds their conditions to a list, if given one. */
extern List *inner_items(Node *item, List **conditions);

/* The range table indexes of the query's own FROM items that read a stream. */
extern Bitmapset *stream_relids(Query *query);

/* The Vars of the top level in an expression, or in all of a Query.  Not copies. */
extern List *own_vars(Node *node);

/* Those that refer to some FROM items, each once. */
extern List *distinct_vars(Node *node, const Bitmapset *relids);

/* The range table indexes that those Vars refer to. */
extern Bitmapset *own_relids(Node *node);

/* The attribute numbers that the query reads of a FROM item; 0 stands for them all. */
extern Bitmapset *columns_read(Query *query, int index);

/* The indexes of the FROM items outside "item" that it refers to. */
extern Bitmapset *lateral_relids(Query *query, Node *item);

/* The window functions in a query's select list, with repeats.  Not copies. */
extern List *window_calls_of(const Query *query);

static inline WindowClause *
window_of(const Query *query, const WindowFunc *call)
{
	return list_nth_node(WindowClause, query->windowClause, call->winref - 1);
}

/* Does a subquery refer to the queries around it? */
extern bool is_correlated(Query *query);

/* A condition's operands, with nested ANDs opened. */
extern List *conjuncts_of(Node *condition);

/* The position of an expression in a list, which gains it if it has none.  A volatile one equals only itself. */
extern int position_or_append(List **exprs, void *expr);

/* The first of each set of equal expressions.  Not copies. */
extern List *without_repeats(List *exprs);

#endif
