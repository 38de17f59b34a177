/*
 * Building new parts of Query trees.
 */
#ifndef STREAMING_QUERY_BUILD_H
#define STREAMING_QUERY_BUILD_H

#include "nodes/parsenodes.h"

/* Gives a node's replacement, or NULL to go on into it.  "depth" counts the subqueries around it. */
typedef Node *(*NodeMap)(Node *node, int depth, void *context);

/* A copy of an expression or Query with those replacements. */
extern Node *map_nodes(Node *node, NodeMap map, void *context);

/* A copy of an expression for use that many subqueries further in. */
extern Node *moved_inwards(Node *expr, int levels);

/* A SELECT with no columns and no FROM. */
extern Query *empty_select(void);

/* A SELECT with no columns yet, whose FROM item 1 is "inner".  References to outer queries keep their meaning. */
extern Query *select_around(Query *inner);

/* Appends a column, ahead of any hidden ones. */
extern TargetEntry *add_column(Query *select, Node *expr);

/* The first column that equals the expression, which is added if there is none. */
extern TargetEntry *column_for(Query *select, Node *expr);

/* A Var for each column of a SELECT that is FROM item "index". */
extern List *column_vars(Query *select, int index);

/* For GROUP BY, DISTINCT or ORDER BY on a column. */
extern SortGroupClause *key_clause(Query *select, TargetEntry *column);

/* Adds a range table entry, which is not yet in the join tree.  Call name_columns() if the SELECT gains columns later. */
extern RangeTblRef *add_subquery(Query *query, Query *select);
extern void name_columns(RangeTblEntry *rte);

extern Node *make_join(Query *query, JoinType type, Node *left, Node *right, List *conditions);

/* "argument" is NULL for count(*). */
extern Aggref *make_aggregate(Oid function, Oid type, Node *argument);

/* Any of a group's values that is not NULL. */
extern Aggref *make_any_value(Node *argument);

/* One of the extension's functions of one argument. */
extern Oid own_function(const char *name, Oid argument);

/* "otherwise" may be NULL. */
extern Node *make_case(Node *condition, Node *result, Node *otherwise);
extern Node *make_coalesce(Node *first, Node *second);
extern Node *make_null_like(Node *expr);

/* Tests the value as a whole, also that of a row. */
extern Node *make_null_test(Node *expr, NullTestType test);
extern Node *make_boolean_test(Node *expr, BoolTestType test);

#endif
