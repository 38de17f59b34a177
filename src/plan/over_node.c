/*
 * Cutting a query over weighted rows at its window functions (OVER).
 *
 * Those that share a PARTITION BY become one node.  Its input is the partition's
 * key and the columns that the query goes on to read; it adds their results.
 */
#include "postgres.h"

#include "access/transam.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "operator/over.h"
#include "plan/over_node.h"
#include "plan/rank_cut.h"
#include "plan/rank_node.h"
#include "plan/retraction.h"

typedef struct OverNode
{
	PlanNode node;
	OverSpec spec;
	Expiry expiry;
} OverNode;

typedef struct OverCut
{
	Query *query;
	List *partition; /* SortGroupClauses */
	int width;		 /* of the input */
	List *calls;
} OverCut;

Query *
over_node_query(const PlanNode *node)
{
	return ((const OverNode *) node)->spec.query;
}

/* Are its rows only those that a top N has let through? */
static bool
follows_top(const PlanNode *node)
{
	const PlanNode *origin = linitial(((const PlanNode *) linitial(node->inputs))->inputs);

	return origin->kind == NODE_TOP || (origin->kind == NODE_RANK && rank_node_spec(origin)->end != RANK_NO_END);
}

static void
over_build(PlanNode *node, Planner *planner, RowConsumer *output)
{
	OverSpec spec = ((const OverNode *) node)->spec;

	if (spec.nkeys > 0)
		node_add_line(node, "Window functions for each %s", columns_text(leading_columns(spec.input, spec.nkeys)));
	else
		node_add_line(node, "Window functions over all rows");
	if (spec.nkeys == 0 && !follows_top(node))
		plan_warn(planner, psprintf("streaming query \"%s\" computes a window function over all its rows at each change", planner->request->name),
				  "A partition is computed again when any of its rows changes, and this window has no PARTITION BY.",
				  "If the rows are many, use ORDER BY and LIMIT, or apply the function when you read the sink.");
	spec.meter = node_meter(node, planner);

	Operator *op = over_create(&spec, output);

	build_over_all_rows(node, planner, op, ((const OverNode *) node)->expiry, "The window function");
}

static void
add_clauses(Fingerprint *fingerprint, List *clauses, List *targets)
{
	ListCell *cell;

	foreach(cell, clauses)
	{
		SortGroupClause *clause = lfirst(cell);

		fingerprint_add(fingerprint, "by %s nulls %s", get_opname(OidIsValid(clause->sortop) ? clause->sortop : clause->eqop), clause->nulls_first ? "first" : "last");
		fingerprint_add_expr(fingerprint, NULL, get_sortgroupclause_expr(clause, targets));
	}
}

static void
over_fingerprint(const PlanNode *node, Fingerprint *fingerprint)
{
	const OverSpec *spec = &((const OverNode *) node)->spec;

	fingerprint_add(fingerprint, "over %d keys", spec->nkeys);
	for (int i = spec->input->natts; i < node->columns->natts; i++)
	{
		WindowFunc *call = castNode(WindowFunc, list_nth_node(TargetEntry, spec->query->targetList, i)->expr);
		const WindowClause *window = window_of(spec->query, call);

		fingerprint_add(fingerprint, "%s frame %d filter %d", call->winfnoid < FirstGenbkiObjectId ? get_func_name(call->winfnoid) : "function",
						window->frameOptions, call->aggfilter != NULL);
		fingerprint_add_expr(fingerprint, NULL, (Node *) list_make3(call, window->startOffset, window->endOffset));
		add_clauses(fingerprint, window->orderClause, spec->query->targetList);
	}
}

static const PlanNodeMethods over_methods = {over_build, over_fingerprint};

static Node *
read_results(Node *node, void *context)
{
	OverCut *cut = context;

	if (node != NULL && IsA(node, WindowFunc) && equal(window_of(cut->query, (WindowFunc *) node)->partitionClause, cut->partition))
		return (Node *) var_holding(node, cut->width + position_or_append(&cut->calls, node));
	return expression_tree_mutator(node, read_results, context);
}

static TargetEntry *
append_target(Query *select, void *expr, char *name, bool is_junk)
{
	select->targetList = lappend(select->targetList, makeTargetEntry(copyObject(expr), (AttrNumber) (list_length(select->targetList) + 1), name, is_junk));
	return llast(select->targetList);
}

/* The input's columns and the calls, then what their windows partition and sort by. */
static Query *
select_calls(Planner *planner, const OverCut *cut, PlanNode *input)
{
	Query *select = makeNode(Query);
	Bitmapset *references = NULL;
	ListCell *cell;
	ListCell *clause;

	select->commandType = CMD_SELECT;
	select->canSetTag = true;
	select->hasWindowFuncs = true;
	select->windowClause = copyObject(cut->query->windowClause);
	for (int i = 0; i < cut->width; i++)
		append_target(select, column_var(input->columns, i), NameStr(TupleDescAttr(input->columns, i)->attname), false);
	foreach(cell, cut->calls)
	{
		const WindowClause *window = window_of(select, lfirst(cell));

		append_target(select, lfirst(cell), get_func_name(lfirst_node(WindowFunc, cell)->winfnoid), false);
		foreach(clause, list_concat_copy(window->partitionClause, window->orderClause))
			references = bms_add_member(references, (int) lfirst_node(SortGroupClause, clause)->tleSortGroupRef);
	}
	for (int reference = -1; (reference = bms_next_member(references, reference)) >= 0;)
		append_target(select, get_sortgroupref_tle(reference, cut->query->targetList)->expr, NULL, true)->ressortgroupref = reference;
	replace_from_clause(select, node_placeholder(planner, input), NULL);
	if (select->hasTargetSRFs)
		plan_refuse(planner, "A window is partitioned or sorted by a set-returning function.", "Move the function to FROM.");
	return select;
}

static void
cut_partition(Planner *planner, Query *query, List *partition)
{
	List *exprs = without_repeats(get_sortgrouplist_exprs(partition, query->targetList));
	int nkeys = list_length(exprs);
	ListCell *cell;

	foreach(cell, partition)
		check_sortable_key(planner, lfirst(cell), get_sortgroupclause_expr(lfirst(cell), query->targetList), "PARTITION BY");
	foreach(cell, distinct_vars((Node *) query->targetList, own_relids((Node *) query->targetList)))
		position_or_append(&exprs, lfirst(cell));

	PlanNode *input = fragment_node_create(planner, extract_rows(query, exprs), false);
	OverCut cut = {query, partition, list_length(exprs)};

	query->targetList = (List *) read_results(replace_vars((Node *) query->targetList, exprs, 1), &cut);

	Query *select = select_calls(planner, &cut, input);
	OverNode *over = (OverNode *) node_create(sizeof(OverNode), NODE_OVER, &over_methods, ExecCleanTypeFromTL(select->targetList), list_make1(input));

	check_repeatable(planner, (Node *) select);
	over->expiry = follow_key_times(&over->node, input, nkeys);
	over->spec = (OverSpec){
		.input = input->columns,
		.nkeys = nkeys,
		.columns = over->node.columns,
		.query = select,
		.input_name = linitial_node(RangeTblEntry, select->rtable)->enrname,
	};
	replace_from_clause(query, node_placeholder(planner, &over->node), NULL);
}

void
cut_window_functions(Planner *planner, Query *query)
{
	List *calls;

	while ((calls = window_calls_of(query)) != NIL)
	{
		check_uncorrelated(planner, query, "a window function");
		cut_partition(planner, query, window_of(query, linitial(calls))->partitionClause);
	}
	query->hasWindowFuncs = false;
	query->windowClause = NIL;
}
