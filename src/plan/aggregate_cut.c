/*
 * Cutting a query at its GROUP BY.
 *
 * FROM and WHERE go into a fragment that selects the keys and the aggregates'
 * arguments.  The query is left with its target list and HAVING, which now read
 * the aggregate's keys and results.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_agg.h"
#include "rewrite/rewriteManip.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"

#include "plan/custom_node.h"
#include "plan/planner.h"
#include "plan/query_build.h"
#include "plan/session_cut.h"

typedef struct Grouping
{
	Query *query;
	List *keys;
	List *sets; /* a Bitmapset of key positions for each grouping set */
	List *aggrefs;
	int depth; /* of the subquery being rewritten */
} Grouping;

static Const *
int4_constant(int value)
{
	return makeConst(INT4OID, -1, InvalidOid, sizeof(int32), Int32GetDatum(value), false, true);
}

static int
key_position(const Grouping *grouping, Index reference)
{
	ListCell *cell;

	foreach(cell, grouping->query->groupClause)
	{
		if (lfirst_node(SortGroupClause, cell)->tleSortGroupRef == reference)
			return foreach_current_index(cell);
	}
	elog(ERROR, "grouping column %u not found", reference);
}

static void
read_grouping_sets(Grouping *grouping)
{
	ListCell *set;
	ListCell *cell;

	foreach(set, expand_grouping_sets(grouping->query->groupingSets, grouping->query->groupDistinct, -1))
	{
		Bitmapset *used = NULL;

		foreach(cell, (List *) lfirst(set))
			used = bms_add_member(used, key_position(grouping, lfirst_int(cell)));
		grouping->sets = lappend(grouping->sets, used);
	}

	/* Holds the place of the set's number. */
	grouping->keys = lappend(grouping->keys, int4_constant(0));
}

static Node *
result_column(const Grouping *grouping, Node *expr, int column)
{
	Var *var = var_holding(expr, column);

	var->varlevelsup = grouping->depth;
	return (Node *) var;
}

/* GROUPING(...) becomes a choice by the set's number. */
static Node *
grouping_function(const Grouping *grouping, const GroupingFunc *function)
{
	CaseExpr *choice = makeNode(CaseExpr);
	ListCell *set;
	ListCell *cell;

	if (grouping->sets == NIL)
		return (Node *) int4_constant(0);
	choice->casetype = INT4OID;
	choice->defresult = (Expr *) int4_constant(0);
	foreach(set, grouping->sets)
	{
		CaseWhen *branch = makeNode(CaseWhen);
		Node *number = result_column(grouping, llast(grouping->keys), list_length(grouping->keys) - 1);
		int bits = 0;

		foreach(cell, function->refs)
			bits = bits << 1 | !bms_is_member(key_position(grouping, lfirst_int(cell)), lfirst(set));
		branch->expr = make_opclause(Int4EqualOperator, BOOLOID, false, (Expr *) number,
									 (Expr *) int4_constant(foreach_current_index(set)), InvalidOid, InvalidOid);
		branch->result = (Expr *) int4_constant(bits);
		choice->args = lappend(choice->args, branch);
	}
	return (Node *) choice;
}

static Node *
aggregate_column(Grouping *grouping, Node *expr, Aggref *aggref)
{
	return result_column(grouping, expr, list_length(grouping->keys) + position_or_append(&grouping->aggrefs, aggref));
}

static bool
folds_to_constant(Node *expr)
{
	return own_vars(expr) == NIL && !checkExprHasSubLink(expr) && IsA(eval_const_expressions(NULL, expr), Const);
}

static Node *
read_results(Node *node, void *context)
{
	Grouping *grouping = context;

	/* A key's own entry comes first: it may be a constant, or equal to another key, and still be NULL in some sets. */
	for (int key = 0; key < list_length(grouping->keys); key++)
	{
		if (node == list_nth(grouping->keys, key))
			return result_column(grouping, node, key);
	}
	if (node == NULL || IsA(node, Const))
		return node;
	if (IsA(node, Query))
	{
		grouping->depth++;
		node = (Node *) query_tree_mutator((Query *) node, read_results, context, 0);
		grouping->depth--;
		return node;
	}
	if (IsA(node, GroupingFunc) && (int) ((GroupingFunc *) node)->agglevelsup == grouping->depth)
		return grouping_function(grouping, (GroupingFunc *) node);

	bool is_aggregate = IsA(node, Aggref) && (int) ((Aggref *) node)->agglevelsup == grouping->depth;
	bool is_column = IsA(node, Var) && (int) ((Var *) node)->varlevelsup == grouping->depth;
	Node *local = node;

	if (grouping->depth > 0 && (is_aggregate || is_column))
	{
		local = copyObject(node);
		IncrementVarSublevelsUp(local, -grouping->depth, grouping->depth);
	}
	if (is_aggregate)
		return aggregate_column(grouping, node, (Aggref *) local);

	/* The parser lets a subquery use only the keys that are plain columns. */
	for (int key = 0; key < list_length(grouping->keys) && (is_column || grouping->depth == 0); key++)
	{
		if (equal(local, list_nth(grouping->keys, key)) && !folds_to_constant(local))
			return result_column(grouping, node, key);
	}

	/* It needs no grouping, because its table's primary key is grouped. */
	if (is_column)
		return aggregate_column(grouping, node, make_any_value(local));
	return expression_tree_mutator(node, read_results, context);
}

/* Leaves a constant as it is, and moves anything else to the input. */
Expr *
aggregate_input_column(List **inputs, int nkeys, Expr *expr, Expr *filter)
{
	if (own_vars((Node *) expr) == NIL && !checkExprHasSubLink((Node *) expr))
	{
		Node *folded = eval_const_expressions(NULL, (Node *) expr);

		if (IsA(folded, Const))
			return (Expr *) folded;
	}

	/* An argument is not evaluated for the rows that its FILTER rejects. */
	if (filter != NULL && !IsA(expr, Var) && !contain_volatile_functions((Node *) filter))
	{
		CaseExpr *guarded = makeNode(CaseExpr);
		CaseWhen *branch = makeNode(CaseWhen);

		branch->expr = filter;
		branch->result = expr;
		guarded->casetype = exprType((Node *) expr);
		guarded->casecollid = exprCollation((Node *) expr);
		guarded->args = list_make1(branch);
		guarded->defresult = (Expr *) makeNullConst(guarded->casetype, exprTypmod((Node *) expr), guarded->casecollid);
		expr = (Expr *) guarded;
	}
	return (Expr *) var_holding((Node *) expr, nkeys + position_or_append(inputs, expr));
}

/* The arguments are kept apart from the keys, which a grouping set may turn to NULL. */
static List *
move_arguments(List *aggrefs, int nkeys)
{
	List *inputs = NIL;
	ListCell *aggref_cell;
	ListCell *cell;

	foreach(aggref_cell, aggrefs)
	{
		Aggref *aggref = lfirst(aggref_cell);

		foreach(cell, aggref->aggdirectargs)
			lfirst(cell) = aggregate_input_column(&inputs, nkeys, lfirst(cell), NULL);
		foreach(cell, aggref->args)
			lfirst_node(TargetEntry, cell)->expr = aggregate_input_column(&inputs, nkeys, lfirst_node(TargetEntry, cell)->expr, aggref->aggfilter);
		if (aggref->aggfilter != NULL)
			aggref->aggfilter = aggregate_input_column(&inputs, nkeys, aggref->aggfilter, NULL);
	}
	return inputs;
}

/* Direct arguments are taken from a group's first row, where no key is NULL for being left out of the set. */
static void
check_direct_arguments(const Planner *planner, const Grouping *grouping)
{
	ListCell *cell;

	foreach(cell, grouping->aggrefs)
	{
		if (grouping->sets != NIL && own_vars((Node *) lfirst_node(Aggref, cell)->aggdirectargs) != NIL)
			plan_refuse(planner, "With grouping sets, a column as an argument before WITHIN GROUP is not supported yet.",
						"Use a constant there, or make a query of each grouping set.");
	}
}

void
cut_aggregate(Planner *planner, Query *query)
{
	if (keeps_custom_state(query))
	{
		cut_custom_state(planner, query);
		return;
	}

	Grouping grouping = {.query = query, .keys = get_sortgrouplist_exprs(query->groupClause, query->targetList)};
	int session = session_item(planner, query);
	const char *stray_window = planner->request->mode != OUTPUT_COMPLETE ? stray_window_text(planner, query) : NULL;

	/* A dump writes a repeated key in a way that is read back as one. */
	if (query->groupingSets == NIL)
		grouping.keys = without_repeats(grouping.keys);
	if (session != 0)
		grouping.keys = session_keys(planner, query, session, grouping.keys);
	if (query->groupingSets != NIL)
		read_grouping_sets(&grouping);

	List *targets = (List *) read_results((Node *) query->targetList, &grouping);
	Node *having = read_results(query->havingQual, &grouping);
	List *aggrefs = copyObject(grouping.aggrefs);
	int nkeys = list_length(grouping.keys);
	List *inputs = list_concat_copy(grouping.keys, move_arguments(aggrefs, nkeys));
	Query *input = session != 0 ? extract_session_rows(planner, query, session, inputs, nkeys) : extract_rows(query, inputs);

	check_no_stream_sublinks(planner, input);
	check_direct_arguments(planner, &grouping);
	if (grouping.sets != NIL)
		list_nth_node(TargetEntry, input->targetList, nkeys - 1)->resname = "grouping_set";

	AggregateNode *aggregate = aggregate_node_create(planner, fragment_node_create(planner, input, false), nkeys, aggrefs, grouping.sets, session != 0);

	aggregate->stray_window = stray_window;
	query->targetList = targets;
	query->havingQual = NULL;
	query->groupClause = NIL;
	query->groupingSets = NIL;
	query->groupDistinct = false;
	query->hasAggs = false;
	replace_from_clause(query, node_placeholder(planner, &aggregate->node), having);
}
