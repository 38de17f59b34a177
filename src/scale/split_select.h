/*
 * Cutting a SELECT into the part that each node runs, and the part that merges the nodes' results.
 */
#ifndef STREAMING_SPLIT_SELECT_H
#define STREAMING_SPLIT_SELECT_H

#include "plan/plan.h"
#include "scale/locality.h"

/* The WITH query by which a merge reads the nodes' rows. */
#define PARTS_NAME "parts"

#define NO_FINAL_TIME "In append mode the merge must wait for the nodes, but their rows have no time by which all become final."

/* From the best to the worst. */
typedef enum SplitKind
{
	SPLIT_DISJOINT,
	SPLIT_AFTER_GROUPS, /* the nodes finish a GROUP BY, and only a later step is merged */
	SPLIT_MERGED,
	SPLIT_MERGED_VALUES, /* the nodes send every value of an aggregate's DISTINCT */
	SPLIT_REFUSED
} SplitKind;

typedef struct Split
{
	SplitKind kind;
	OutputMode mode;
	const char *reason; /* of a refusal */
	Query *node;
	Query *merge; /* NULL if the results are disjoint */

	/* In append mode: must the merge wait until the nodes' watermarks have passed a row? */
	bool waits;
	bool regroups; /* is its first step a GROUP BY? */

	/* Numbers of the node's columns: those that the merge could wait by, and those that its later steps have as keys. */
	Bitmapset *key_columns;
	Bitmapset *later_keys;
} Split;

/* The planned SELECT with its views and WITH queries written out. */
extern Query *split_prepare(const QueryPlan *plan);

/* Leaves the prepared query as it is. */
extern Split split_select(const Distribution *distribution, const Query *prepared, OutputMode mode);

/* Gives a SELECT a further column, with a name like this that it does not have yet. */
extern TargetEntry *split_add_column(Query *select, Node *expr, const char *name);

/* A SELECT of all the columns of another. */
extern Query *split_select_from(Query *inner);

/* Makes a SELECT read the rows that the node's gives, in place of its own FROM and WHERE. */
extern void split_read_parts(Query *merge, const Query *node);

/* split_groups.c.  If "whole", each group is on one node.  Fills in the split's node, or its reason. */
extern void split_groups(Split *split, Query *query, const Locality *locality, bool whole);

/* Puts in an aggregate each column that a grouped primary key determines, since a node's table may lack that key. */
extern void aggregate_dependent_columns(Query *query);

extern void drop_grouping(Query *query);

/* Could the order of a subquery's rows decide anything for the SELECT that reads it? */
extern bool reads_sorted_rows(const Query *query);

#endif
