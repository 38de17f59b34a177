/*
 * Cutting a query at its LIMIT and OFFSET.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"

#include "operator/limit.h"
#include "operator/result_check.h"
#include "plan/planner.h"

#define NO_LIMIT PG_INT64_MAX

typedef struct LimitNode
{
	PlanNode node;
	int64 first;
	int64 end;
} LimitNode;

RowRange
limit_node_range(const PlanNode *node)
{
	const LimitNode *limit = (const LimitNode *) node;

	return (RowRange){limit->first, limit->end};
}

static void
limit_build(PlanNode *node, Planner *planner, RowConsumer *output)
{
	const LimitNode *limit = (const LimitNode *) node;
	PlanNode *input = linitial(node->inputs);
	Operator *op = limit_create(limit->first, limit->end, node->columns->natts, output);

	node_add_line(node, "Limit %s offset " INT64_FORMAT, limit->end == NO_LIMIT ? "all" : psprintf(INT64_FORMAT, limit->end - limit->first), limit->first);
	node_add_operator(node, planner, op);
	node_add_line(node, "Eviction: never; the state is one count");
	if (node->judge != NULL)
		node_build_checked_input(node, planner, input, &op->input, result_check_of_rows(limit_input_check(op), node->judge, node->columns));
	else
		node_build_input(node, planner, input, &op->input);
}

static void
limit_fingerprint(const PlanNode *node, Fingerprint *fingerprint)
{
	fingerprint_add(fingerprint, "limit after " INT64_FORMAT, ((const LimitNode *) node)->first);
}

static const PlanNodeMethods limit_methods = {limit_build, limit_fingerprint};

static int64
row_count(const Planner *planner, Node *expr, const char *clause, int64 if_absent)
{
	Const *count = (Const *) eval_const_expressions(NULL, expr);

	if (count != NULL && !IsA(count, Const))
		plan_refuse(planner, psprintf("Its %s is not a constant.", clause), "Write the number itself.");
	if (count == NULL || count->constisnull)
		return if_absent;
	if (DatumGetInt64(count->constvalue) < 0)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("%s cannot be negative", clause),
				 errhint("Give a number of rows.")));
	return DatumGetInt64(count->constvalue);
}

RowRange
take_row_range(const Planner *planner, Query *query)
{
	int64 first = row_count(planner, query->limitOffset, "OFFSET", 0);
	int64 count = row_count(planner, query->limitCount, "LIMIT", NO_LIMIT);

	query->limitOffset = NULL;
	query->limitCount = NULL;
	return (RowRange){first, count > NO_LIMIT - first ? NO_LIMIT : first + count};
}

void
cut_limit(Planner *planner, Query *query)
{
	RowRange range = take_row_range(planner, query);

	if (range.first == 0 && range.end == NO_LIMIT)
		return;
	require_final_input(planner, query, "LIMIT or OFFSET");
	planner->keeps_order = true;

	PlanNode *input = fragment_node_create(planner, extract_rows(query, get_tlist_exprs(query->targetList, false)), false);
	LimitNode *limit = (LimitNode *) node_create(sizeof(LimitNode), NODE_LIMIT, &limit_methods, input->columns, list_make1(input));

	limit->first = range.first;
	limit->end = range.end;
	limit->node.times = input->times;
	select_from_node(planner, query, &limit->node);
}
