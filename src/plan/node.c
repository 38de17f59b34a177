/*
 * What all plan nodes share: placeholders, explain lines, warnings and refusals.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "utils/builtins.h"

#include "plan/planner.h"

#define PLACEHOLDER_PREFIX "stream_"

/* Each calls the next, with vectors on the stack. */
#define MAX_CHAINED_OPERATORS 32

void
check_chain_length(int operators)
{
	if (operators > MAX_CHAINED_OPERATORS)
		ereport(ERROR,
				(errcode(ERRCODE_STATEMENT_TOO_COMPLEX),
				 errmsg("a streaming query cannot chain more than %d stateful operators", MAX_CHAINED_OPERATORS),
				 errhint("Split it into several queries, each reading the sink of the last.")));
}

PlanNode *
node_create(Size size, PlanNodeKind kind, const PlanNodeMethods *methods, TupleDesc columns, List *inputs)
{
	PlanNode *node = palloc0(size);
	ListCell *cell;

	node->only_inserts = kind == NODE_FRAGMENT || kind == NODE_UNION;
	foreach(cell, inputs)
	{
		node->depth = Max(node->depth, ((PlanNode *) lfirst(cell))->depth);
		node->only_inserts &= ((PlanNode *) lfirst(cell))->only_inserts;
		node->weighted |= ((PlanNode *) lfirst(cell))->weighted;
	}
	node->depth += kind != NODE_SOURCE && kind != NODE_FRAGMENT && kind != NODE_UNION && kind != NODE_REPEAT && kind != NODE_RETRACTOR;
	check_chain_length(node->depth);
	node->kind = kind;
	node->methods = methods;
	node->inputs = inputs;
	node->columns = columns;
	node->times = palloc0(columns->natts * sizeof(TimeBound));
	return node;
}

RangeTblEntry *
node_placeholder(Planner *planner, PlanNode *node)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);

	rte->rtekind = RTE_NAMEDTUPLESTORE;
	rte->enrname = psprintf(PLACEHOLDER_PREFIX "%d", list_length(planner->nodes));
	rte->eref = makeAlias(rte->enrname, column_names(node->columns));
	rte->inFromCl = true;
	for (int i = 0; i < node->columns->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(node->columns, i);

		rte->coltypes = lappend_oid(rte->coltypes, attribute->attisdropped ? InvalidOid : attribute->atttypid);
		rte->coltypmods = lappend_int(rte->coltypmods, attribute->atttypmod);
		rte->colcollations = lappend_oid(rte->colcollations, attribute->attcollation);
	}
	planner->nodes = lappend(planner->nodes, node);
	return rte;
}

/* Makes a query's target list and FROM clause select a node's columns, in order. */
void
select_from_node(Planner *planner, Query *query, PlanNode *node)
{
	ListCell *cell;

	drop_junk_entries(query);
	foreach(cell, query->targetList)
		lfirst_node(TargetEntry, cell)->expr = (Expr *) column_var(node->columns, foreach_current_index(cell));
	replace_from_clause(query, node_placeholder(planner, node), NULL);
}

static ListCell *
cell_of(const Planner *planner, const RangeTblEntry *placeholder)
{
	return list_nth_cell(planner->nodes, pg_strtoint32(placeholder->enrname + strlen(PLACEHOLDER_PREFIX)));
}

PlanNode *
placeholder_node(const Planner *planner, const RangeTblEntry *rte)
{
	return lfirst(cell_of(planner, rte));
}

/* The node must have the same columns as the one that it stands in for. */
void
placeholder_set_node(Planner *planner, const RangeTblEntry *rte, PlanNode *node)
{
	lfirst(cell_of(planner, rte)) = node;
}

void
node_add_line(PlanNode *node, const char *format, ...)
{
	StringInfoData line;

	initStringInfo(&line);
	APPEND_FORMATTED(&line, format);
	node->lines = lappend(node->lines, line.data);
}

/* Nodes are built from the sink down, so each goes before those that it feeds. */
void
planner_add_operator(Planner *planner, Operator *op, Meter *meter, PlanNode *node)
{
	planner->plan->operators = lcons(op, planner->plan->operators);
	planner->operator_meters = lcons(meter, planner->operator_meters);
	planner->operator_nodes = lcons(node, planner->operator_nodes);
}

void
node_add_operator(PlanNode *node, Planner *planner, Operator *op)
{
	QueryPlan *plan = planner->plan;

	planner_add_operator(planner, op, node_meter(node, planner), node);
	if (op->state != NULL)
	{
		node_add_line(node, "State: operator %d, %s", list_length(plan->states), op->state->name);
		plan->states = lappend(plan->states, op->state);
		node->state = op->state;
		node->state_line = llast(node->lines);
	}
}

/* All its stores start as exempt. */
Aging *
node_add_aging(Planner *planner, Operator *op)
{
	Aging *aging = palloc0(sizeof(Aging));

	aging->op = op;
	planner->plan->agings = lappend(planner->plan->agings, aging);
	return aging;
}

const char *
eviction_text(const Planner *planner, TupleDesc columns, const Expiry *expiry, TtlSpec ttl)
{
	const char *by_watermark = expiry_text(columns, expiry);

	if (planner->request->state_ttl == 0)
		return by_watermark;
	if (ttl.rule == TTL_EXEMPT)
		return psprintf("%s; state_ttl spares it, as its output is still to come", by_watermark);

	const char *by_ttl = psprintf("when %suntouched for '%s'", ttl.minor_bits != 0 ? "matched and " : "", length_text(planner->request->state_ttl));

	return expiry->column < 0 ? by_ttl : psprintf("%s, or %s", by_watermark, by_ttl);
}

void
plan_warn(Planner *planner, const char *message, const char *detail, const char *hint)
{
	PlanWarning *warning = palloc(sizeof(PlanWarning));

	*warning = (PlanWarning){message, detail, hint};
	planner->plan->warnings = lappend(planner->plan->warnings, warning);
}

void
plan_warn_unbounded(Planner *planner, const char *detail, const char *hint)
{
	if (planner->request->state_ttl == 0)
		plan_warn(planner, psprintf("the state of streaming query \"%s\" is never evicted", planner->request->name), detail,
				  psprintf("%s Or set the option state_ttl.", hint));
}

void
plan_refuse(const Planner *planner, const char *detail, const char *hint)
{
	ereport(ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg("cannot run this SELECT as streaming query \"%s\"", planner->request->name),
			 errdetail("%s", detail),
			 errhint("%s", hint)));
}
