/*
 * Joining to each outer row the one row that a subquery has for it.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"

#include "plan/subquery.h"

/* The aggregates in the target list of a subquery. */
typedef struct Aggregates
{
	List *aggrefs;
	List *values; /* for each, once it is known */
} Aggregates;

static Node *
null_for_column(Node *node, int depth, void *context)
{
	return IsA(node, Var) && (int) ((Var *) node)->varlevelsup >= depth ? make_null_like(node) : NULL;
}

/* Only the aggregate itself knows what it gives. */
static Node *
aggregate_no_rows(const Planner *planner, Aggref *aggref)
{
	SubLink *link = makeNode(SubLink);
	Query *select = empty_select();

	if (own_vars((Node *) aggref->aggdirectargs) != NIL || reads_stream(aggref))
		plan_refuse(planner, "In a subquery that refers to the query around it, this aggregate's arguments cannot have a subquery, nor a column before WITHIN GROUP.",
					"Make the subquery stand by itself, and join its result.");
	add_column(select, map_nodes((Node *) aggref, null_for_column, NULL));
	select->jointree->quals = makeBoolConst(false, false);
	select->hasAggs = true;
	update_query_flags(select);
	link->subLinkType = EXPR_SUBLINK;
	link->subselect = (Node *) select;
	return (Node *) link;
}

static Node *
result_of_no_rows(Node *node, int depth, void *context)
{
	Aggref *aggref = (Aggref *) node;

	if (!IsA(node, Aggref))
		return NULL;
	if (aggref->aggfnoid == F_COUNT_ || aggref->aggfnoid == F_COUNT_ANY || aggref->aggfnoid == F_REGR_COUNT)
		return (Node *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(0), false, FLOAT8PASSBYVAL);
	if ((aggref->aggfnoid < FirstGenbkiObjectId && aggref->aggkind != AGGKIND_HYPOTHETICAL) ||
		aggref->aggfnoid == own_function("dependent_value", ANYELEMENTOID))
		return make_null_like(node);
	return aggregate_no_rows(context, aggref);
}

/* A strict condition on a bare column would make the join an inner one, and be tried on rows that nothing asks for. */
static Node *
hidden_from_planning(Node *column)
{
	return make_coalesce(column, make_null_like(column));
}

static void
join_left(OuterRows *outer, Query *select, List *conditions)
{
	outer->tree = make_join(outer->query, JOIN_LEFT, outer->tree, (Node *) add_subquery(outer->query, select), conditions);
}

static bool
is_nothing(Node *tree)
{
	List *conditions = NIL;

	return inner_items(tree, &conditions) == NIL && conditions == NIL;
}

List *
join_summary(OuterRows *outer, Query *rows, List *exprs)
{
	int index = list_length(outer->query->rtable) + 1;
	List *conditions = decorrelate(outer, rows, index, may_fail((Node *) exprs) ? USE_ASKED_GROUPS : USE_GROUPS);
	List *keys = distinct_vars((Node *) conditions, bms_make_singleton(index));
	Query *summary = select_around(rows);
	List *values = NIL;
	ListCell *cell;

	update_query_flags(rows);
	foreach(cell, keys)
	{
		Node *key = (Node *) var_holding(lfirst(cell), lfirst_node(Var, cell)->varattno - 1);

		summary->groupClause = lappend(summary->groupClause, key_clause(summary, add_column(summary, key)));
	}
	foreach(cell, exprs)
	{
		Node *value = (Node *) makeVarFromTargetEntry(index, add_column(summary, lfirst(cell)));

		if (conditions != NIL)
		{
			Node *empty = eval_const_expressions(NULL, map_nodes(lfirst(cell), result_of_no_rows, outer->planner));

			if (IsA(empty, Const) && ((Const *) empty)->constisnull)
				value = hidden_from_planning(value);
			else
				value = make_case((Node *) makeVarFromTargetEntry(index, column_for(summary, makeBoolConst(true, false))), value, empty);
		}
		values = lappend(values, value);
	}
	summary->hasAggs = true;
	update_query_flags(summary);
	if (is_nothing(outer->tree))
		outer->tree = (Node *) add_subquery(outer->query, summary);
	else
		join_left(outer, summary, (List *) replace_vars((Node *) conditions, keys, index));
	return values;
}

List *
join_first_row(OuterRows *outer, Query *select)
{
	int index = list_length(outer->query->rtable) + 1;
	List *values = column_vars(select, index);
	List *conditions = decorrelate(outer, select, index, USE_GROUPS);
	ListCell *cell;

	join_left(outer, select, conditions);
	foreach(cell, values)
		lfirst(cell) = hidden_from_planning(lfirst(cell));
	return values;
}

/* Notes an aggregate, or replaces it once its value is known. */
static Node *
visit_aggregate(Node *node, int depth, void *context)
{
	Aggregates *aggregates = context;

	if (!IsA(node, Aggref) || (int) ((Aggref *) node)->agglevelsup != depth)
		return NULL;

	Node *aggref = copyObject(node);

	IncrementVarSublevelsUp(aggref, -depth, depth);

	int position = position_or_append(&aggregates->aggrefs, aggref);

	return aggregates->values == NIL ? node : moved_inwards(list_nth(aggregates->values, position), depth + 1);
}

static Node *
read_from_rows(Node *node, int depth, void *rows)
{
	if (!IsA(node, Var) || (int) ((Var *) node)->varlevelsup < depth)
		return NULL;

	Var *var = copyObject((Var *) node);

	var->varlevelsup -= depth;
	var = makeVarFromTargetEntry(1, column_for(rows, (Node *) var));
	var->varlevelsup = depth;
	return (Node *) var;
}

/* What the columns make of the aggregates is computed in the outer query, and so only for rows that ask. */
List *
join_aggregate_row(OuterRows *outer, Query *select)
{
	Node *columns = (Node *) get_tlist_exprs(select->targetList, false);
	Query *rows = extract_rows(select, NIL);
	Aggregates aggregates = {NIL, NIL};

	map_nodes(columns, visit_aggregate, &aggregates);
	if (aggregates.aggrefs != NIL)
		aggregates.values = join_summary(outer, rows, (List *) map_nodes((Node *) aggregates.aggrefs, read_from_rows, rows));
	columns = map_nodes(columns, visit_aggregate, &aggregates);
	IncrementVarSublevelsUp(columns, -1, 1);
	return (List *) columns;
}
