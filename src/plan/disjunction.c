/*
 * What an OR over several FROM items says of each by itself.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"

#include "plan/disjunction.h"
#include "plan/query_edit.h"

List *
with_common_conditions_apart(List *conditions)
{
	List *result = NIL;
	ListCell *cell;

	foreach(cell, conditions)
	{
		Node *condition = lfirst(cell);

		if (is_orclause(condition) && bms_num_members(own_relids(condition)) > 1)
			result = list_concat(result, conjuncts_of((Node *) canonicalize_qual(copyObject((Expr *) condition), false)));
		else
			result = lappend(result, condition);
	}
	return result;
}

Node *
implied_filter(Node *condition, const Bitmapset *relids)
{
	Bitmapset *read = own_relids(condition);
	List *parts = NIL;
	ListCell *cell;

	check_stack_depth();
	if (!bms_overlap(read, relids))
		return NULL;
	if (bms_is_subset(read, relids) && !checkExprHasSubLink(condition) && !contain_volatile_functions(condition))
		return copyObject(condition);
	if (!is_orclause(condition) && !is_andclause(condition))
		return NULL;
	foreach(cell, ((BoolExpr *) condition)->args)
	{
		Node *part = implied_filter(lfirst(cell), relids);

		if (part != NULL)
			parts = lappend(parts, part);
		else if (is_orclause(condition))
			return NULL;
	}
	if (is_orclause(condition) && list_length(parts) > 1)
		return (Node *) make_orclause(parts);
	return conjunction_of(parts);
}
