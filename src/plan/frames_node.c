/*
 * The node for window functions over rows that are final.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "plan/frames_node.h"

static bool
waits_for_rows(const FramesSpec *spec)
{
	return spec->ahead.rows > 0 || spec->ahead.groups > 0;
}

static const char *
partition_text(const FramesSpec *spec)
{
	return spec->nkeys > 0 ? psprintf("for each %s", columns_text(leading_columns(spec->input, spec->nkeys))) : "over all rows";
}

static void
describe_calls(PlanNode *node, const FramesSpec *spec, const Operator *op)
{
	Expiry output = frames_due_after(spec, spec->ahead.time);

	for (int i = 0; i < spec->ncalls; i++)
	{
		const FrameCall *call = &spec->calls[i];
		const char *method = call->start.kind == EDGE_UNBOUNDED ? "a running state" : "combined from partial states";

		if (call->kind == CALL_AGGREGATE)
			node_add_line(node, "%s: %s", expr_text((Node *) call->aggref, column_names(spec->input)),
						  frames_call_is_incremental(op, i) ? method : "computed from its frame for each row");
	}
	node_add_line(node, "Output: each row once, %s%s", expiry_text(spec->input, &output),
				  waits_for_rows(spec) ? " and has passed the later rows that it reads" : "");
}

/* The ttl would lose rows that are still to be output. */
static void
plan_eviction(PlanNode *node, Planner *planner, const FramesSpec *spec, Operator *op)
{
	bool holds_rows = waits_for_rows(spec) || spec->ahead.time > 0;
	TtlSpec ttl = {.rule = holds_rows ? TTL_EXEMPT : TTL_TOUCHED_BY_PUT};
	Expiry expiry = spec->closing;

	if (spec->look_back != NEEDS_ALL_HISTORY && !waits_for_rows(spec))
		expiry = frames_due_after(spec, Max(spec->look_back, spec->ahead.time));
	if (!holds_rows)
	{
		Aging *aging = node_add_aging(planner, op);

		aging->stores[FRAMES_PARTITIONS] = ttl;
		aging->forget = frames_forget;
	}
	node_add_line(node, "Eviction: a row when no frame can reach it; a partition: %s", eviction_text(planner, spec->input, &expiry, ttl));
	if (expiry.column >= 0 || spec->nkeys == 0)
		return;

	const char *detail = "The window function keeps something of every partition that it has seen, which is fine while their number is bounded.";
	const char *hint = "To evict partitions, use only RANGE frames with a start, or add a window of the event time to PARTITION BY.";

	if (holds_rows)
		plan_warn(planner, psprintf("the state of streaming query \"%s\" is never evicted", planner->request->name),
				  waits_for_rows(spec) ? "The last rows of each partition wait for those that follow them, and are not output until then." : detail, hint);
	else
		plan_warn_unbounded(planner, detail, hint);
}

static void
frames_build(PlanNode *node, Planner *planner, RowConsumer *output)
{
	const FramesSpec *spec = &((const FramesNode *) node)->spec;
	Operator *op = spec->ncalls > 0 ? frames_create(spec, output) : closed_partitions_create(spec, output);

	node_add_line(node, "%s %s", spec->ncalls > 0 ? "Window functions" : "Whole partitions", partition_text(spec));
	node_add_obstacles(node, key_obstacles(leading_columns(spec->input, spec->nkeys)));
	if (spec->ncalls > 0)
		describe_calls(node, spec, op);
	node_add_operator(node, planner, op);
	if (spec->ncalls > 0)
		plan_eviction(node, planner, spec, op);
	else
		node_add_line(node, "Eviction: %s", eviction_text(planner, spec->input, &spec->due, (TtlSpec){.rule = TTL_EXEMPT}));
	planner->plan->evicts = true;
	node_build_input(node, planner, linitial(node->inputs), &op->input);
}

static void
append_edge(StringInfo text, const FrameEdge *edge)
{
	const Interval *interval = edge->interval != NULL ? DatumGetIntervalP(edge->interval->constvalue) : &(Interval){0};

	appendStringInfo(text, " edge %d " INT64_FORMAT " %d %d", edge->kind, edge->offset, interval->month, interval->day);
}

char *
frames_node_shape(const FramesNode *frames)
{
	const FramesSpec *spec = &frames->spec;
	StringInfoData text;

	initStringInfo(&text);
	appendStringInfo(&text, "frames of %d keys due by %d " INT64_FORMAT " closing by %d " INT64_FORMAT,
					 spec->nkeys, spec->due.column, spec->due.lag, spec->closing.column, spec->closing.lag);
	for (int i = 0; i < spec->nsorts; i++)
		appendStringInfo(&text, " by %d %s %d", spec->sorts[i].column, get_opname(spec->sorts[i].sortop), spec->sorts[i].nulls_first);
	for (int i = 0; i < spec->ncalls; i++)
	{
		const FrameCall *call = &spec->calls[i];

		appendStringInfo(&text, " call %d %d " INT64_FORMAT " %d", call->kind, call->column, call->offset, call->exclusion);
		append_edge(&text, &call->start);
		append_edge(&text, &call->end);
	}
	return text.data;
}

static void
frames_fingerprint(const PlanNode *node, Fingerprint *fingerprint)
{
	const FramesNode *frames = (const FramesNode *) node;

	fingerprint_add(fingerprint, "%s", frames_node_shape(frames));
	for (int i = 0; i < frames->spec.input->natts; i++)
		fingerprint_add_type(fingerprint, TupleDescAttr(frames->spec.input, i)->atttypid);
	for (int i = 0; i < frames->spec.ncalls; i++)
	{
		fingerprint_add_expr(fingerprint, NULL, (Node *) frames->spec.calls[i].aggref);
		fingerprint_add_expr(fingerprint, NULL, frames->spec.calls[i].fallback);
	}
}

/* Columns that are as late as that of "expiry" follow the watermark still, by "delay" more. */
static void
follow_times(PlanNode *node, const PlanNode *input, const Expiry *expiry, int64 delay)
{
	const TimeBound *leader = &input->times[expiry->column];

	for (int i = 0; i < input->columns->natts; i++)
	{
		const TimeBound *time = &input->times[i];

		if (i != expiry->column && !is_other_bound(time, leader) && !(time->known && is_window_over(time, leader)))
			continue;
		node->times[i] = *time;
		if (expiry->calendar != NULL)
			node->times[i].lag = time_plus(time->lag, delay);
		else
			node->times[i] = held_bound(*time, leader, delay);
	}
}

PlanNode *
frames_node_create(PlanNode *input, const FramesSpec *spec, Query *query)
{
	static const PlanNodeMethods methods = {frames_build, frames_fingerprint};
	TupleDesc columns = query != NULL ? ExecCleanTypeFromTL(query->targetList) : input->columns;
	FramesNode *frames = (FramesNode *) node_create(sizeof(FramesNode), NODE_FRAMES, &methods, columns, list_make1(input));

	frames->spec = *spec;
	frames->query = query;
	if (!waits_for_rows(spec))
		follow_times(&frames->node, input, &spec->due, spec->ahead.time + (spec->due.of_date ? USECS_PER_DAY : 0));
	else if (spec->closing.column >= 0)
		follow_times(&frames->node, input, &spec->closing, spec->due.lag);
	return &frames->node;
}
