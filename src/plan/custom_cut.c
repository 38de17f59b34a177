/*
 * Cutting a query at a call that keeps custom state.
 *
 * FROM and WHERE go into a fragment that selects the keys and what new_rows()
 * takes.  The query is left with its target list and HAVING, which now read the
 * keys and the fields of the call's result.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "plan/custom_node.h"
#include "plan/query_build.h"
#include "plan/session_cut.h"

typedef struct CustomCut
{
	const Planner *planner;
	CustomSpec spec;
	FuncExpr *call;
	List *keys;
	List *aggrefs;
	List *inputs; /* the fragment's expressions */
} CustomCut;

/* The Var for a grouping key, or NULL.  Refuses what else would need the rows of a group. */
static Node *
key_column(const CustomCut *cut, Node *node, int depth)
{
	bool is_column = IsA(node, Var) && (int) ((Var *) node)->varlevelsup == depth;
	Node *local = node;
	ListCell *cell;

	if ((IsA(node, Aggref) && (int) ((Aggref *) node)->agglevelsup == depth) || (IsA(node, GroupingFunc) && (int) ((GroupingFunc *) node)->agglevelsup == depth))
		plan_refuse(cut->planner, "A SELECT that keeps custom state has another aggregate than streaming.new_rows().",
					"Compute that in the function, or in a SELECT around this one.");
	if (is_column && depth > 0)
	{
		local = copyObject(node);
		((Var *) local)->varlevelsup = 0;
	}
	foreach(cell, is_column || depth == 0 ? cut->keys : NIL)
	{
		if (equal(local, lfirst(cell)))
			return moved_inwards((Node *) var_holding(node, foreach_current_index(cell)), depth);
	}
	if (is_column)
		plan_refuse(cut->planner, "A SELECT that keeps custom state uses a column that is not in its GROUP BY.", "Group by that column too.");
	return NULL;
}

static Node *
read_arguments(Node *node, int depth, void *context)
{
	CustomCut *cut = context;

	if (IsA(node, SubLink) || IsA(node, WindowFunc))
		plan_refuse(cut->planner, "A function that keeps custom state has a subquery or a window function as an argument.",
					"Run it in the function, or in the FROM clause.");
	if (is_new_rows(node))
		return (Node *) var_holding(node, list_length(cut->keys) + position_or_append(&cut->aggrefs, node));
	return key_column(cut, node, depth);
}

static Node *
field_column(CustomCut *cut, int field)
{
	Form_pg_attribute type = TupleDescAttr(cut->spec.result, field);
	int position = 0;

	if (type->attisdropped)
		return (Node *) makeNullConst(INT4OID, -1, InvalidOid);
	cut->spec.output_fields = list_append_unique_int(cut->spec.output_fields, field);
	while (list_nth_int(cut->spec.output_fields, position) != field)
		position++;
	return (Node *) makeVar(1, (AttrNumber) (list_length(cut->keys) + position + 1), type->atttypid, type->atttypmod, type->attcollation, 0);
}

static Node *
whole_result(CustomCut *cut)
{
	RowExpr *row = makeNode(RowExpr);

	for (int field = 0; field < cut->spec.result->natts; field++)
		row->args = lappend(row->args, field_column(cut, field));
	row->row_typeid = getBaseType(cut->call->funcresulttype);
	row->row_format = COERCE_IMPLICIT_CAST;
	row->colnames = row->row_typeid == RECORDOID ? column_names(cut->spec.result) : NIL;
	row->location = -1;
	if (row->row_typeid == cut->call->funcresulttype)
		return (Node *) row;

	/* The function has checked its domain. */
	return (Node *) makeRelabelType((Expr *) row, cut->call->funcresulttype, -1, InvalidOid, COERCE_IMPLICIT_CAST);
}

static Node *
read_output(Node *node, int depth, void *context)
{
	CustomCut *cut = context;

	if (depth == 0 && IsA(node, FieldSelect) && equal(((FieldSelect *) node)->arg, cut->call))
		return field_column(cut, ((FieldSelect *) node)->fieldnum - 1);
	if (depth == 0 && equal(node, cut->call))
		return whole_result(cut);
	return key_column(cut, node, depth);
}

static InputOrder *
order_by(CustomCut *cut, Node *expr, Oid sortop, bool nulls_first)
{
	InputOrder *order = palloc(sizeof(InputOrder));

	*order = (InputOrder){position_or_append(&cut->inputs, expr), sortop, nulls_first};
	return order;
}

static InputOrder *
ascending(CustomCut *cut, Node *expr)
{
	Oid less = lookup_type_cache(exprType(expr), TYPECACHE_LT_OPR)->lt_opr;

	if (!OidIsValid(less))
		plan_refuse(cut->planner, "A key of custom state has a type that cannot be sorted.", "Group by its cast to text.");
	return order_by(cut, expr, less, false);
}

/* InputOrder pointers for the aggregate's ORDER BY. */
static List *
written_order(CustomCut *cut, const Aggref *aggref)
{
	List *orders = NIL;
	ListCell *cell;

	foreach(cell, aggref->aggorder)
	{
		SortGroupClause *clause = lfirst(cell);

		orders = lappend(orders, order_by(cut, get_sortgroupclause_expr(clause, aggref->args), clause->sortop, clause->nulls_first));
	}
	return orders;
}

static bool
same_order(List *a, List *b)
{
	bool same = list_length(a) == list_length(b);

	for (int i = 0; same && i < list_length(a); i++)
	{
		const InputOrder *first = list_nth(a, i);
		const InputOrder *second = list_nth(b, i);

		same = first->column == second->column && first->sortop == second->sortop && first->nulls_first == second->nulls_first;
	}
	return same;
}

/* The order that the aggregates ask for, or NIL. */
static List *
shared_order(CustomCut *cut)
{
	List *order = NIL;
	ListCell *cell;

	foreach(cell, cut->aggrefs)
	{
		List *own = written_order(cut, lfirst(cell));

		if (order != NIL && own != NIL && !same_order(order, own))
			plan_refuse(cut->planner, "Two calls of streaming.new_rows() have different orders.", "Give them the same ORDER BY.");
		order = own != NIL ? own : order;
	}
	return order;
}

/* They come last in the input, since a sort finds a column faster if none before it varies in length. */
static void
add_new_rows(CustomCut *cut)
{
	ListCell *cell;

	foreach(cell, cut->aggrefs)
	{
		const Aggref *aggref = lfirst(cell);
		Node *value = (Node *) linitial_node(TargetEntry, aggref->args)->expr;
		Node *filter = (Node *) aggref->aggfilter;
		NewRows *columns = palloc(sizeof(NewRows));

		if (aggref->aggdistinct != NIL)
			plan_refuse(cut->planner, "streaming.new_rows() has DISTINCT, which would apply to each batch by itself.", "Use SELECT DISTINCT in a subquery.");

		/* An argument is not evaluated for the rows that its FILTER rejects. */
		if (filter != NULL && !contain_volatile_functions(filter))
			value = make_case(filter, value, NULL);
		columns->value = position_or_append(&cut->inputs, value);
		columns->filter = filter != NULL ? position_or_append(&cut->inputs, filter) : -1;
		cut->spec.new_rows = lappend(cut->spec.new_rows, columns);
	}
}

/* What could be the rows' event time, best first. */
static List *
time_candidates(const CustomCut *cut, Query *query, List *order)
{
	int index = bms_singleton_member(stream_relids(query));
	RangeTblEntry *rte = rt_fetch(index, query->rtable);
	const PlanNode *node = rte->rtekind == RTE_NAMEDTUPLESTORE ? placeholder_node(cut->planner, rte) : NULL;
	List *candidates = order != NIL ? list_make1(list_nth(cut->inputs, ((const InputOrder *) linitial(order))->column)) : NIL;
	List *columns = NIL;

	if (node == NULL)
		return list_concat(candidates, column_vars(rte->subquery, index));
	if (node->kind == NODE_SOURCE && cut->planner->request->sources[((const SourceNode *) node)->index].event_time != NULL)
		columns = list_make1(copyObject(cut->planner->request->sources[((const SourceNode *) node)->index].event_time));
	for (int i = 0; i < node->columns->natts && node->kind != NODE_SOURCE; i++)
		columns = lappend(columns, column_var(node->columns, i));
	ChangeVarNodes((Node *) columns, 1, index, 0);
	return list_concat(candidates, columns);
}

/* Settles the order of a key's rows, and which are late. */
static void
follow_event_time(CustomCut *cut, Query *query, List *order)
{
	CustomSpec *spec = &cut->spec;
	List *candidates = time_candidates(cut, query, order);
	TimeBound *bounds = palloc(list_length(candidates) * sizeof(TimeBound));
	bool has_timers = custom_has_timers(spec, EVENT_TIMER);

	for (int i = 0; i < list_length(candidates); i++)
		bounds[i] = time_bound_of(cut->planner, query, list_nth(candidates, i));

	Expiry best = expiry_among(bounds, order != NIL && bounds[0].known ? 1 : list_length(candidates));
	Node *time = best.column >= 0 ? list_nth(candidates, best.column) : NULL;

	if (time == NULL && has_timers)
		plan_refuse(cut->planner, "The function returns event-time timers, but its rows have no event time.",
					"Give the source an event_time and a delay, and select that time in any subquery.  Or return a processing_timer.");
	if (time == NULL && order == NIL && event_time_text(cut->planner) != NULL)
		plan_refuse(cut->planner, "The rows of streaming.new_rows() have no event time to be sorted by.",
					"Select the event time in the subquery, or write streaming.new_rows(value ORDER BY ...).");
	spec->order = list_concat(spec->order, order == NIL && time != NULL ? list_make1(ascending(cut, time)) : order);
	spec->lateness = (Expiry){has_timers ? position_or_append(&cut->inputs, time) : -1, best.lag};
	for (int i = 0; i < cut->planner->request->nsources; i++)
	{
		const Node *source_time = (const Node *) cut->planner->request->sources[i].event_time;

		spec->wall_time |= source_time != NULL && getBaseType(exprType(source_time)) == TIMESTAMPOID;
	}
}

/* For the rows that are set aside. */
static void
name_new_rows(const CustomSpec *spec, Query *rows)
{
	ListCell *cell;

	foreach(cell, spec->new_rows)
	{
		int column = ((const NewRows *) lfirst(cell))->value;
		TargetEntry *entry = list_nth(rows->targetList, column);

		if (column >= spec->nkeys && expr_name(rows, (Node *) entry->expr) == NULL)
			entry->resname = "new_row";
	}
}

/* The input's keys, and room for more columns. */
static TupleDesc
keys_and_room(const CustomSpec *spec, int more)
{
	TupleDesc columns = CreateTemplateTupleDesc(spec->nkeys + more);

	for (int number = 1; number <= spec->nkeys; number++)
		TupleDescCopyEntry(columns, (AttrNumber) number, spec->input, (AttrNumber) number);
	return columns;
}

static void
describe_columns(CustomCut *cut)
{
	CustomSpec *spec = &cut->spec;
	ListCell *cell;

	spec->arguments = keys_and_room(spec, list_length(cut->aggrefs));
	foreach(cell, cut->aggrefs)
		TupleDescInitEntry(spec->arguments, (AttrNumber) (spec->nkeys + foreach_current_index(cell) + 1), "new_rows", exprType(lfirst(cell)), -1, 0);
	spec->output = keys_and_room(spec, list_length(spec->output_fields));
	foreach(cell, spec->output_fields)
		TupleDescCopyEntry(spec->output, (AttrNumber) (spec->nkeys + foreach_current_index(cell) + 1), spec->result, (AttrNumber) (lfirst_int(cell) + 1));
}

void
cut_custom_state(Planner *planner, Query *query)
{
	CustomCut cut = {.planner = planner, .keys = without_repeats(get_sortgrouplist_exprs(query->groupClause, query->targetList))};
	CustomSpec *spec = &cut.spec;
	ListCell *cell;

	if (query->groupingSets != NIL || session_item(planner, query) != 0)
		plan_refuse(planner, "Custom state is grouped by grouping sets or by a session window.", "Group by plain keys.  A timer can end a session.");
	require_final_input(planner, extract_rows(query, NIL), "custom state");
	cut.call = find_custom_call(planner, query, spec);
	cut.inputs = list_copy(cut.keys);
	spec->nkeys = list_length(cut.keys);
	spec->call = (Expr *) map_nodes((Node *) cut.call, read_arguments, &cut);
	foreach(cell, cut.keys)
		spec->order = lappend(spec->order, ascending(&cut, lfirst(cell)));
	follow_event_time(&cut, query, shared_order(&cut));
	add_new_rows(&cut);

	List *targets = (List *) map_nodes((Node *) query->targetList, read_output, &cut);
	Node *having = map_nodes(query->havingQual, read_output, &cut);
	Query *rows = extract_rows(query, cut.inputs);

	check_no_stream_sublinks(planner, rows);
	name_new_rows(spec, rows);

	PlanNode *input = fragment_node_create(planner, rows, false);

	spec->input = input->columns;
	spec->is_careful = planner->request->careful;
	describe_columns(&cut);
	planner->keeps_order = true;
	query->targetList = targets;
	query->havingQual = NULL;
	query->groupClause = NIL;
	query->groupDistinct = query->hasAggs = false;
	replace_from_clause(query, node_placeholder(planner, custom_node_create(spec, input)), having);
}
