/*
 * Asking nodes for retractions, and evicting the state of those that take them.
 */
#include "postgres.h"

#include "operator/key_eviction.h"
#include "operator/retractor.h"
#include "plan/placement.h"
#include "plan/retraction.h"

typedef struct RetractorNode
{
	PlanNode node;
	RetractorSpec spec;
} RetractorNode;

KeyedRows *
keyed_rows_create(int nkeys, Expiry expiry)
{
	KeyedRows *keyed = palloc0(sizeof(KeyedRows));

	keyed->nkeys = nkeys;
	keyed->expiry = expiry;
	return keyed;
}

bool
may_retract(const Planner *planner)
{
	return planner->request->mode == OUTPUT_UPDATE || planner->request->mode == OUTPUT_DEFAULT;
}

void
require_update_mode(Planner *planner)
{
	planner->needs_update_mode = true;
}

static void
retractor_build(PlanNode *node, Planner *planner, RowConsumer *output)
{
	const RetractorSpec *spec = &((const RetractorNode *) node)->spec;
	PlanNode *input = linitial(node->inputs);
	Operator *op = retractor_create(spec, output);

	node_add_line(node, "Take back the last row of each %s", spec->nkeys > 0 ? columns_text(leading_columns(node->columns, spec->nkeys)) : "batch");
	node_add_operator(node, planner, op);
	node_add_line(node, "Eviction: %s", expiry_text(node->columns, &spec->expiry));
	if (spec->loses_keys)
		((AggregateNode *) input)->superseded =
			meter_input(node_meter(node, planner), exchange_to_holders(node, planner, input, spec->nkeys, retractor_removals(op)));
	node_build_input(node, planner, input, &op->input);
}

static void
retractor_fingerprint(const PlanNode *node, Fingerprint *fingerprint)
{
	fingerprint_add(fingerprint, "last rows of %d keys", ((const RetractorNode *) node)->spec.nkeys);
}

static PlanNode *
retractor_node_create(PlanNode *input, RetractorSpec spec)
{
	static const PlanNodeMethods methods = {retractor_build, retractor_fingerprint};
	RetractorNode *retractor = (RetractorNode *) node_create(sizeof(RetractorNode), NODE_RETRACTOR, &methods, input->columns, list_make1(input));

	retractor->spec = spec;
	retractor->node.times = input->times;
	retractor->node.weighted = true;
	return &retractor->node;
}

static bool
is_changing_aggregate(const PlanNode *node)
{
	return node->kind == NODE_AGGREGATE && !node->weighted && ((const AggregateNode *) node)->emission != EMIT_FINAL;
}

static PlanNode *
with_retractions(PlanNode *node)
{
	const AggregateNode *aggregate = (const AggregateNode *) node;

	if (is_changing_aggregate(node))
		return retractor_node_create(node, (RetractorSpec){node->columns, aggregate->nkeys, aggregate->expiry, aggregate->by_session});
	if (node->keyed == NULL || node->weighted)
		return node;
	if (!node->keyed->can_retract)
		return retractor_node_create(node, (RetractorSpec){node->columns, node->keyed->nkeys, node->keyed->expiry});
	node->weighted = true;
	return node;
}

void
ask_for_retractions(Planner *planner, Query *query)
{
	ListCell *cell;

	foreach(cell, placeholders_in((Node *) query))
	{
		PlanNode *node = with_retractions(placeholder_node(planner, lfirst(cell)));

		placeholder_set_node(planner, lfirst(cell), node);
		if (node->weighted)
			require_update_mode(planner);
	}
}

bool
reads_weighted_rows(const Planner *planner, Query *query)
{
	ListCell *cell;

	foreach(cell, placeholders_in((Node *) query))
	{
		if (placeholder_node(planner, lfirst(cell))->weighted)
			return true;
	}
	return false;
}

void
make_inputs_final_or_weighted(Planner *planner, Query *query, const char *what)
{
	ListCell *cell;

	check_uncorrelated(planner, query, what);
	if (planner->maintains)
		return;
	foreach(cell, planner->request->mode != OUTPUT_UPDATE ? changing_aggregates(planner, (Node *) query) : NIL)
	{
		AggregateNode *aggregate = lfirst(cell);

		if (aggregate->all_groups_close && !aggregate->node.weighted)
		{
			aggregate->emission = EMIT_FINAL;
			planner->reads_final_groups = true;
		}
		else if (!may_retract(planner))
			plan_refuse(planner, psprintf("It applies %s to an aggregate whose rows are never final.", what),
						"Use update mode, or group the aggregate by a window of the event time and use append mode.");
	}
	ask_for_retractions(planner, query);
}

bool
takes_changes(Planner *planner, Query *query, const char *what)
{
	make_inputs_final_or_weighted(planner, query, what);
	return planner->maintains || reads_weighted_rows(planner, query);
}

Expiry
follow_key_times(PlanNode *node, const PlanNode *input, int nkeys)
{
	Expiry expiry = expiry_among(input->times, nkeys);

	for (int i = 0; i < input->columns->natts && expiry.column >= 0; i++)
	{
		if (i == expiry.column || is_other_bound(&input->times[i], &input->times[expiry.column]))
			node->times[i] = input->times[i];
	}
	return expiry;
}

Operator *
node_add_weighted_operator(PlanNode *node, Planner *planner, Operator *op, TupleDesc key, Expiry expiry, const char *kept)
{
	Operator *eviction = expiry.column >= 0 ? key_eviction_create(op->state, expiry) : NULL;

	if (eviction != NULL)
		node_add_operator(node, planner, eviction);
	node_add_operator(node, planner, op);
	if (planner->maintains)
		return NULL;
	node_add_line(node, "Eviction: %s", expiry_text(key, &expiry));
	planner->plan->evicts |= eviction != NULL;
	if (eviction == NULL && kept != NULL)
		plan_warn(planner, psprintf("the state of streaming query \"%s\" is never evicted", planner->request->name), kept,
				  "To evict it, make a window of the event time part of the key.");
	return eviction;
}

void
build_weighted_input(PlanNode *node, Planner *planner, Operator *eviction, PlanNode *input, int first_key, RowConsumer *consumer)
{
	node_build_input(node, planner, input, eviction != NULL ? key_eviction_input(eviction, input->columns, first_key, consumer) : consumer);
}

void
build_over_all_rows(PlanNode *node, Planner *planner, Operator *op, Expiry expiry, const char *what)
{
	Operator *eviction = node_add_weighted_operator(node, planner, op, node->columns, expiry, psprintf("%s keeps every row of its input.", what));

	if (planner->maintains)
		node_add_line(node, "Eviction: never; every input row is kept until it is deleted");
	build_weighted_input(node, planner, eviction, linitial(node->inputs), 0, &op->input);
}
