/*
 * The node for custom state.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"

#include "plan/custom_node.h"
#include "plan/retraction.h"

typedef struct CustomNode
{
	PlanNode node;
	CustomSpec spec;
} CustomNode;

const CustomSpec *
custom_node_spec(const PlanNode *node)
{
	return &((const CustomNode *) node)->spec;
}

static void
describe_order(PlanNode *node, const CustomSpec *spec)
{
	const char *text = "";
	ListCell *cell;

	for_each_from(cell, spec->order, spec->nkeys)
		text = psprintf("%s%s, then ", text, quote_identifier(NameStr(TupleDescAttr(spec->input, ((const InputOrder *) lfirst(cell))->column)->attname)));
	node_add_line(node, "Order of a key's new rows: %sarrival", text);
}

static void
describe_eviction(PlanNode *node, Planner *planner, const CustomSpec *spec)
{
	int64 ttl = planner->request->state_ttl;

	if (custom_has_timers(spec, EVENT_TIMER))
		node_add_line(node, "Timers: in event time, as the watermark passes them%s",
					  spec->lateness.lag != 0 ? psprintf(" by '%s'", length_text(spec->lateness.lag)) : "");
	if (custom_has_timers(spec, PROCESSING_TIMER))
		node_add_line(node, "Timers: in processing time");
	node_add_line(node, "Eviction: when the function returns no state%s", ttl > 0 ? psprintf(", or when untouched for '%s'", length_text(ttl)) : "");
	if (spec->nkeys > 0 && !custom_has_timers(spec, EVENT_TIMER) && !custom_has_timers(spec, PROCESSING_TIMER))
		plan_warn_unbounded(planner, "The function has no timers, so a key that gets no more rows keeps its state.",
							"To evict keys, return an event_timer or a processing_timer, and a NULL state when it fires.");
}

static void
custom_build(PlanNode *node, Planner *planner, RowConsumer *output)
{
	CustomSpec *spec = &((CustomNode *) node)->spec;

	spec->last_call_only = node->keyed != NULL;
	spec->superseded = node->keyed != NULL ? node->keyed->superseded : NULL;

	Operator *op = custom_create(spec, output);

	/* This checks the right to call the function. */
	(void) ExecInitExpr(expression_planner(spec->call), NULL);

	node_add_aging(planner, op)->stores[0].rule = TTL_TOUCHED_BY_PUT;
	node_add_line(node, "Custom state by %s", columns_text(op->state->schemas[0].key));
	node_add_line(node, "Call: %s", expr_text((Node *) spec->call, column_names(spec->arguments)));
	describe_order(node, spec);
	node_add_line(node, "Output: %s", spec->last_call_only ? "each key's last call in a batch" : "a row for each call");
	node_add_operator(node, planner, op);
	describe_eviction(node, planner, spec);
	planner->plan->evicts |= custom_has_timers(spec, EVENT_TIMER);
	node_build_input(node, planner, linitial(node->inputs), &op->input);
}

static void
custom_fingerprint(const PlanNode *node, Fingerprint *fingerprint)
{
	const CustomSpec *spec = custom_node_spec(node);

	fingerprint_add(fingerprint, "custom state of %d keys with timers %d %d lagging " INT64_FORMAT, spec->nkeys,
					custom_has_timers(spec, EVENT_TIMER), custom_has_timers(spec, PROCESSING_TIMER), spec->lateness.lag);
	fingerprint_add_type(fingerprint, custom_state_type(spec));
}

PlanNode *
custom_node_create(const CustomSpec *spec, PlanNode *input)
{
	static const PlanNodeMethods methods = {custom_build, custom_fingerprint};
	PlanNode *node = node_create(sizeof(CustomNode), NODE_CUSTOM, &methods, spec->output, list_make1(input));

	((CustomNode *) node)->spec = *spec;
	node->only_inserts = true;
	return node;
}

void
update_by_custom_keys(const Planner *planner, Query *query)
{
	List *placeholders = placeholders_in((Node *) query);
	PlanNode *node = list_length(placeholders) == 1 ? placeholder_node(planner, linitial(placeholders)) : NULL;

	if (planner->request->mode == OUTPUT_UPDATE && node != NULL && node->kind == NODE_CUSTOM && is_row_wise(query))
		node->keyed = keyed_rows_create(custom_node_spec(node)->nkeys, NO_EXPIRY);
}
