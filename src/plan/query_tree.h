/*
 * Reading and reshaping Query trees that hold placeholders.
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

/* The range table indexes that those Vars refer to. */
extern Bitmapset *own_relids(Node *node);

/* The indexes of the FROM items outside "item" that it refers to. */
extern Bitmapset *lateral_relids(Query *query, Node *item);

/* Does a subquery refer to the queries around it? */
extern bool is_correlated(Query *query);

/* A condition's operands, with nested ANDs opened. */
extern List *conjuncts_of(Node *condition);

/* The position of an equal expression in a list, which gains it if it has none. */
extern int position_or_append(List **exprs, void *expr);

/* A new SELECT of "exprs" from copies of some of a query's FROM items. */
extern Query *extract_select(Query *query, List *items, List *conditions, List *exprs);

/* Makes a query read only this placeholder, as range table index 1. */
extern void replace_from_clause(Query *query, RangeTblEntry *placeholder, Node *condition);

/* Sets the flags that say what the target list and conditions hold. */
extern void update_query_flags(Query *query);

/* Turns whole-row references to streams into lists of their columns, at every level. */
extern void expand_whole_rows(Query *query);

extern void drop_junk_entries(Query *query);

/* A Var with index 1 for a column, counted from 0. */
extern Var *column_var(TupleDesc columns, int column);

/* A Var with index 1 for a column, counted from 0, that holds this expression's value. */
extern Var *var_holding(Node *expr, int column);

/* The first "count" columns of a descriptor. */
extern TupleDesc leading_columns(TupleDesc columns, int count);

/* The column's name if the expression is one, the function's if it is a call, else NULL. */
extern char *expr_name(Query *query, Node *expr);

/* An expression over Vars with index 1 as SQL, given their names as String nodes. */
extern char *expr_text(Node *expr, List *names);
extern List *column_names(TupleDesc columns);

#endif
