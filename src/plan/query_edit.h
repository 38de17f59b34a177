/*
 * Reshaping Query trees.
 */
#ifndef STREAMING_QUERY_EDIT_H
#define STREAMING_QUERY_EDIT_H

#include "access/tupdesc.h"

#include "operator/query_tree.h"

/* A new SELECT of "exprs" from copies of some of a query's FROM items. */
extern Query *extract_select(Query *query, List *items, List *conditions, List *exprs);

/* The same from all its FROM and WHERE. */
extern Query *extract_rows(Query *query, List *exprs);

/* Gives its target list to a SELECT that was extracted without one. */
extern void set_targets(Query *select, List *exprs);

/* Empties the range table entries that have left the join tree; the others keep their indexes. */
extern void blank_unused_entries(Query *query);

/*
 * From 18 on, the output refers to grouping keys through a range table entry.  This puts
 * their expressions there instead, after which PostgreSQL must not plan the grouping.
 */
extern void inline_grouping_keys(Query *query);

/* NULL for no conditions. */
extern Node *conjunction_of(List *conditions);

/* A copy in which each Var that is among "exprs" reads the column at that position of FROM item "index". */
extern Node *replace_vars(Node *node, List *exprs, int index);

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

#endif
