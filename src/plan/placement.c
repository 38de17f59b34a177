/*
 * Where the parts of a plan run when a crew shares a batch.
 *
 * A fragment runs wherever its input is, and an operator with state where that is
 * held.  Whatever only the leader may run has its input gathered there.
 */
#include "postgres.h"

#include "common/hashfn.h"

#include "exchange/exchange.h"
#include "exchange/partial.h"
#include "operator/late.h"
#include "plan/hazard.h"
#include "plan/join_node.h"
#include "plan/output.h"
#include "plan/placement.h"
#include "runtime/crew.h"

static void
find_hazards(PlanNode *node, Planner *planner)
{
	ListCell *cell;

	check_stack_depth();
	if (node->kind == NODE_FRAGMENT && ((FragmentNode *) node)->whole)
		node->leader_only = "it needs all of its input";
	else
		node->leader_only = node_hazard(node, planner);
	planner->placement->leader_reads |= node->leader_only != NULL && node->depth == 0;
	foreach(cell, node->inputs)
		find_hazards(lfirst(cell), planner);
}

void
placement_begin(Planner *planner)
{
	if (planner->request->partitions <= 1 || planner->request->careful || planner->request->checks_inputs)
		return;
	planner->placement = palloc0(sizeof(Placement));
	find_hazards(planner->plan->root, planner);
}

static Bitmapset *
all_columns(TupleDesc columns)
{
	return bms_add_range(NULL, 0, columns->natts - 1);
}

static void
sign(Placement *placement, uint32 value)
{
	placement->signature = hash_combine(placement->signature, murmurhash32(value));
}

static RowConsumer *
add_exchange(Planner *planner, ExchangeSpec spec, RowConsumer *consumer)
{
	Placement *placement = planner->placement;
	int column = -1;

	spec.number = list_length(placement->ports);
	spec.partitions = planner->request->partitions;
	spec.traffic = &placement->traffic;

	Operator *op = exchange_create(&spec, consumer);

	placement->ports = lappend(placement->ports, exchange_port(op));
	planner_add_operator(planner, op, spec.meter, NULL);
	if (placement->obstacle == NULL)
		placement->obstacle = columns_hazard(spec.columns, spec.carried);
	sign(placement, spec.number);
	while ((column = bms_next_member(spec.carried, column)) >= 0)
	{
		sign(placement, column);
		sign(placement, TupleDescAttr(spec.columns, column)->atttypid);
	}
	return &op->input;
}

static RowConsumer *
add_keyed_exchange(PlanNode *node, Planner *planner, TupleDesc columns, int first_key, RowConsumer *consumer)
{
	return add_exchange(planner,
						(ExchangeSpec){.columns = columns, .carried = all_columns(columns), .meter = node_meter(node, planner), .state = node->state, .first_key = first_key},
						consumer);
}

static RowConsumer *
report_late_rows(PlanNode *node, Planner *planner, const RowConsumer *input, RowConsumer *exchange)
{
	Operator *op = planner->request->keeps_rejects ? late_reporter_create(node->state, input, exchange) : NULL;

	if (op == NULL)
		return exchange;
	planner_add_operator(planner, op, node_meter(node, planner), NULL);
	return &op->input;
}

RowConsumer *
exchange_to_holders(PlanNode *node, Planner *planner, const PlanNode *input, int width, RowConsumer *consumer)
{
	int first_key = 0;

	if (planner->placement == NULL)
		return consumer;
	if (node->kind == NODE_JOIN)
		first_key = join_node_spec(node)->sides[input == linitial(node->inputs) ? LEFT_SIDE : RIGHT_SIDE].values->natts;
	return report_late_rows(node, planner, consumer, add_keyed_exchange(node, planner, leading_columns(input->columns, width), first_key, consumer));
}

RowConsumer *
exchange_to_fragment(PlanNode *node, Planner *planner, const PlanNode *input, Bitmapset *used, RowConsumer *consumer)
{
	if (node->leader_only == NULL || node->depth == 0)
		return consumer;
	return add_exchange(planner, (ExchangeSpec){.columns = input->columns, .carried = used, .meter = node_meter(node, planner)}, consumer);
}

RowConsumer *
exchange_to_sink(Planner *planner, TupleDesc columns, RowConsumer *consumer)
{
	if (planner->placement == NULL)
		return consumer;
	return add_exchange(planner, (ExchangeSpec){.columns = columns, .carried = all_columns(columns), .meter = &planner->plan->output->step->meter}, consumer);
}

RowConsumer *
exchange_partial_states(PlanNode *node, Planner *planner, Operator *aggregate, AggregateSet *set)
{
	PartialSpec spec = {aggregate, ((AggregateNode *) node)->built.key, set, .traffic = &planner->placement->traffic};

	spec.rows = add_keyed_exchange(node, planner, ((PlanNode *) linitial(node->inputs))->columns, 0, &aggregate->input);
	spec.states = add_keyed_exchange(node, planner, partial_columns(spec.key), 0, aggregate_state_input(aggregate));

	Operator *op = partial_create(&spec);

	planner_add_operator(planner, op, node_meter(node, planner), NULL);
	((AggregateNode *) node)->merges_partial_states = true;
	return report_late_rows(node, planner, &aggregate->input, &op->input);
}

/* Can the order in which its rows arrive change its result? */
static bool
heeds_order(const PlanNode *node)
{
	if (node->kind == NODE_JOIN || node->kind == NODE_RETRACTOR || ((const PlanNode *) linitial(node->inputs))->weighted)
		return false;
	if (node->kind == NODE_DEDUP)
		return node->columns->natts > dedup_node_key_count(node);
	return node->kind != NODE_AGGREGATE || !aggregate_set_suits_panes(((const AggregateNode *) node)->built.set);
}

static const char *
route_text(const OperatorState *state)
{
	TupleDesc key = state->schemas[0].key;
	TupleDesc route = CreateTemplateTupleDesc(bms_num_members(state->route));
	int column = -1;

	for (AttrNumber number = 1; (column = bms_next_member(state->route, column)) >= 0; number++)
		TupleDescCopyEntry(route, number, key, (AttrNumber) (column + 1));
	return columns_text(route);
}

static void
describe_place(PlanNode *node)
{
	bool is_partial = node->kind == NODE_AGGREGATE && ((AggregateNode *) node)->merges_partial_states;
	const char *sent = is_partial ? "partial aggregates" : "rows";

	if (node->leader_only != NULL)
		node_add_line(node, "Runs in the query's worker: %s", node->leader_only);
	else if (state_is_spread(node->state))
		node_add_line(node, "Exchange: %s go to the partitions by %s", sent, route_text(node->state));
	else if (node->state != NULL)
		node_add_line(node, "Exchange: %s go to the query's worker, as no key divides the state", sent);
}

/* Deduplication passes rows on in order, but only within a partition. */
static void
place_state(PlanNode *node, Placement *placement, bool order_counts)
{
	ListCell *cell;

	check_stack_depth();
	if (node->kind == NODE_DEDUP && order_counts && node->leader_only == NULL)
		node->leader_only = "a later step needs its rows in order";
	if (node->state != NULL)
	{
		node->state->stays_with_leader = node->leader_only != NULL;
		placement->spreads_state |= state_is_spread(node->state);
		order_counts = heeds_order(node) || (order_counts && node->kind == NODE_DEDUP);
	}
	sign(placement, node->leader_only != NULL);
	foreach(cell, node->inputs)
		place_state(lfirst(cell), placement, order_counts);
}

static void
describe_places(PlanNode *node)
{
	ListCell *cell;

	describe_place(node);
	foreach(cell, node->inputs)
		describe_places(lfirst(cell));
}

void
placement_end(Planner *planner)
{
	Placement *placement = planner->placement;

	if (placement == NULL)
		return;
	place_state(planner->plan->root, placement, false);
	if (planner->traces_late_rows && event_time_text(planner) != NULL)
		placement->obstacle = "option \"rejects\" must trace late rows back through a deduplication or a LIMIT";
	if (placement->obstacle == NULL)
		describe_places(planner->plan->root);
	if (placement->obstacle == NULL && placement->leader_reads && !placement->spreads_state)
		placement->obstacle = "no step is left for the others";
}

bool
node_runs_here(const PlanNode *node, const Planner *planner)
{
	if (node == NULL || planner->placement == NULL || crew_member() == CREW_LEADER)
		return true;
	return node->leader_only == NULL && (node->state == NULL || crew_member() < holders_of(node->state));
}

const char *
placement_text(const Planner *planner)
{
	const Placement *placement = planner->placement;
	int partitions = planner->request->partitions;

	if (placement == NULL)
		return NULL;
	if (placement->obstacle != NULL)
		return psprintf("Partitions: %d, all run by the query's worker, as %s", partitions, placement->obstacle);
	return psprintf("Partitions: %d; in a large batch, %s", partitions,
					placement->leader_reads ? "the query's worker alone reads the sources" : "each reads a part of the sources");
}
