/*
 * Cutting a query at its set operation.  A union needs no operator: its
 * branches give their rows to the same consumer.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parsetree.h"

#include "plan/rank_cut.h"
#include "plan/retraction.h"
#include "plan/set_count.h"

static void
union_build(PlanNode *node, Planner *planner, RowConsumer *output)
{
	ListCell *cell;

	node_add_line(node, "Union");
	foreach(cell, node->inputs)
		node_build_input(node, planner, lfirst(cell), output);
}

static void
union_fingerprint(const PlanNode *node, Fingerprint *fingerprint)
{
	fingerprint_add(fingerprint, "union");
}

static const PlanNodeMethods union_methods = {union_build, union_fingerprint};

static Query *select_from_union(Planner *planner, Query *query, SetOperationStmt *operation);

static bool
has_same_columns(const SetOperationStmt *a, const SetOperationStmt *b)
{
	return equal(a->colTypes, b->colTypes) && equal(a->colTypmods, b->colTypmods) && equal(a->colCollations, b->colCollations);
}

/* A UNION of no columns has nothing for a DISTINCT to name. */
static bool
counts_sides(const Planner *planner, const SetOperationStmt *operation)
{
	return (planner->maintains || may_retract(planner)) && (operation->op != SETOP_UNION || (!operation->all && operation->colTypes == NIL));
}

/* A fragment for each branch on one side of the operation, with the operation's column types. */
static List *
branches_of(Planner *planner, Query *query, const SetOperationStmt *operation, Node *branch, bool is_left)
{
	SetOperationStmt *inner = (SetOperationStmt *) branch;
	ListCell *cell;

	check_stack_depth();
	if (IsA(branch, SetOperationStmt) && inner->op == SETOP_UNION && (inner->all || !operation->all) && has_same_columns(inner, operation))
	{
		List *left = branches_of(planner, query, operation, inner->larg, is_left);

		return list_concat(left, branches_of(planner, query, operation, inner->rarg, is_left));
	}

	Query *select = IsA(branch, RangeTblRef) ? rt_fetch(((RangeTblRef *) branch)->rtindex, query->rtable)->subquery : select_from_union(planner, query, inner);

	if (!reads_stream(select))
		plan_refuse(planner, "A branch of its UNION reads no source, so there is no one batch that its rows belong to.",
					"List that branch's table in \"sources\" too.");
	if (IsA(branch, SetOperationStmt) && may_retract(planner))
		ask_for_retractions(planner, select);
	drop_junk_entries(select);
	foreach(cell, select->targetList)
	{
		TargetEntry *entry = lfirst(cell);
		int column = foreach_current_index(cell);
		Oid type = list_nth_oid(operation->colTypes, column);

		entry->expr = (Expr *) applyRelabelType(coerce_to_common_type(NULL, (Node *) entry->expr, type, "UNION"), type,
												list_nth_int(operation->colTypmods, column), list_nth_oid(operation->colCollations, column),
												COERCE_IMPLICIT_CAST, -1, false);
	}
	if (counts_sides(planner, operation))
		add_side_marks(select, is_left);
	return list_make1(fragment_node_create(planner, select, false));
}

/* Two columns are the bounds of one window only if they are so in every branch. */
static void
unpair_windows(PlanNode *node, const PlanNode *branch)
{
	for (int i = 0; i < node->columns->natts; i++)
	{
		for (int j = 0; j < i && node->times[i].window != NULL; j++)
		{
			if (is_other_bound(&node->times[i], &node->times[j]) && !is_other_bound(&branch->times[i], &branch->times[j]))
				node->times[i].window = NULL;
		}
	}
}

static PlanNode *
union_node_create(Planner *planner, Query *query, SetOperationStmt *operation)
{
	ListCell *cell;

	if (operation->op != SETOP_UNION && !counts_sides(planner, operation))
		plan_refuse(planner, "INTERSECT and EXCEPT over streams need update mode.",
					"Use that, or SELECT DISTINCT with EXISTS, or with NOT EXISTS and a bound on the event times.");

	List *left = branches_of(planner, query, operation, operation->larg, true);
	List *inputs = list_concat(left, branches_of(planner, query, operation, operation->rarg, false));
	const PlanNode *first = linitial(inputs);
	PlanNode *node = node_create(sizeof(PlanNode), NODE_UNION, &union_methods, first->columns, inputs);

	for (int i = 0; i < node->columns->natts; i++)
	{
		node->times[i] = first->times[i];
		foreach(cell, inputs)
			node->times[i] = weaker_bound(node->times[i], ((PlanNode *) lfirst(cell))->times[i]);
	}
	foreach(cell, inputs)
		unpair_windows(node, lfirst(cell));
	return node;
}

/* A row-wise SELECT of all the union's columns. */
static Query *
select_from_union(Planner *planner, Query *query, SetOperationStmt *operation)
{
	PlanNode *node = union_node_create(planner, query, operation);
	Query *select = makeNode(Query);
	ListCell *cell;

	select->commandType = CMD_SELECT;
	select->canSetTag = true;
	foreach(cell, query->targetList)
	{
		TargetEntry *entry = makeTargetEntry(NULL, lfirst_node(TargetEntry, cell)->resno, lfirst_node(TargetEntry, cell)->resname, false);

		select->targetList = lappend(select->targetList, entry);
		if (!operation->all && !counts_sides(planner, operation))
		{
			SortGroupClause *clause = copyObject(list_nth_node(SortGroupClause, operation->groupClauses, foreach_current_index(cell)));

			clause->tleSortGroupRef = entry->ressortgroupref = entry->resno;
			select->distinctClause = lappend(select->distinctClause, clause);
		}
	}
	select_from_node(planner, select, node);
	if (counts_sides(planner, operation))
	{
		require_update_mode(planner);
		cut_set_counts(planner, select, operation);
	}
	else if (node->weighted)
		cut_distinct_and_limit(planner, select);
	else if (!operation->all)
		cut_dedup(planner, select, false);
	return select;
}

void
cut_union(Planner *planner, Query *query)
{
	Query *select = select_from_union(planner, query, (SetOperationStmt *) query->setOperations);
	ListCell *result;
	ListCell *original;

	/* An ORDER BY refers to the query's own entries. */
	forboth(result, select->targetList, original, query->targetList)
		lfirst_node(TargetEntry, result)->ressortgroupref = lfirst_node(TargetEntry, original)->ressortgroupref;
	query->setOperations = NULL;
	query->targetList = select->targetList;
	replace_from_clause(query, linitial(select->rtable), select->jointree->quals);
}
