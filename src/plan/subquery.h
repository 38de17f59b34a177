/*
 * Turning the subqueries of a maintained query into joins, before it is cut.
 *
 * Afterwards no expression has a subquery that reads a source, and no such
 * subquery in FROM refers to the query around it.  Queries are rewritten from
 * the outside in, so the one at hand never refers to another.
 * See docs/design/subqueries.md.
 */
#ifndef STREAMING_SUBQUERY_H
#define STREAMING_SUBQUERY_H

#include "plan/planner.h"
#include "plan/query_build.h"

/* The rows that ask for a subquery's result. */
typedef struct OuterRows
{
	Planner *planner;
	Query *query;
	Node *tree;	  /* a part of its join tree, to which subqueries are joined */
	Node *base;	  /* that part before any was */
	List *guards; /* only rows that pass these, one after the other, ask */
} OuterRows;

/* What a join to a subquery is to do with it. */
typedef enum SubqueryUse
{
	USE_ROWS,		 /* any conditions will do */
	USE_GROUPS,		 /* all the rows for an outer row must agree in the columns that the conditions read */
	USE_ASKED_GROUPS /* and it must have no others, since an error may follow */
} SubqueryUse;

/* subquery_joins.c */
extern void subqueries_to_joins(Planner *planner, Query *query);
extern void check_select_count(const Planner *planner, int selects);

/* subquery_value.c: an expression with the value of a SubLink.  With "truth_only", false may stand for NULL. */
extern Node *subquery_value(OuterRows *outer, SubLink *link, bool truth_only);

/* Joins a condition of WHERE as a semi or anti join, if it is one. */
extern bool join_as_filter(OuterRows *outer, Node *condition);

/* subquery_summary.c: the value for an outer row of each expression over aggregates of the rows of a SELECT, which is FROM item 1 there. */
extern List *join_summary(OuterRows *outer, Query *rows, List *exprs);

/* The same for the columns of a SELECT that is_one_aggregate_row(). */
extern List *join_aggregate_row(OuterRows *outer, Query *select);

/* The same for the columns of a SELECT with LIMIT 1. */
extern List *join_first_row(OuterRows *outer, Query *select);

/*
 * decorrelate.c: makes a SELECT stand by itself, with further columns.  Returns the conditions
 * under which a row of it belongs to an outer row, once it is FROM item "index" of the outer query.
 */
extern List *decorrelate(OuterRows *outer, Query *select, int index, SubqueryUse use);

/* Removes an ORDER BY, LIMIT or DISTINCT that does not change which rows there are. */
extern void drop_idle_clauses(Query *select);
extern bool is_one_aggregate_row(const Query *select);

/* Is each of its rows made of one row of its FROM clause? */
extern bool is_plain_select(const Query *select);

/* Its LIMIT, if that is a constant and there is no OFFSET or WITH TIES; else -1. */
extern int64 plain_limit(const Query *select);

/* outer_values.c */

/* A SELECT of the distinct values of some Vars among the outer rows.  Its columns are those, and then identity_keys(). */
extern Query *outer_values(OuterRows *outer, List *vars);

/* Expressions that are never NULL, and are equal just when the Vars' values are the same in every respect. */
extern List *identity_keys(List *vars);

/* Has it one value for a row of FROM, whatever the others are? */
extern bool is_function_of_row(Node *expr);

/* split_grouping.c: makes it an ungrouped SELECT over a subquery of its keys and aggregates. */
extern void split_grouping(Planner *planner, Query *query);

/* may_fail.c: could an expression raise an error for some rows and not for others? */
extern bool may_fail(Node *expr);

/* constant_input.c: gives a stream to the parts of a query that have rows of their own but read no source. */
extern void feed_constant_inputs(Planner *planner, Query *query);

/* A part of its join tree, with the same rows, as a stream. */
extern FromExpr *with_one_row_stream(Planner *planner, Query *query, Node *tree);

#endif
