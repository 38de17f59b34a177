/*
 * Cutting a query at its DISTINCT or DISTINCT ON.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#include "operator/dedup.h"
#include "operator/result_check.h"
#include "plan/date_time.h"
#include "plan/planner.h"

typedef struct DedupNode
{
	PlanNode node;
	DedupSpec spec;
} DedupNode;

int
dedup_node_key_count(const PlanNode *node)
{
	return ((const DedupNode *) node)->spec.key->natts;
}

const DedupSpec *
dedup_node_spec(const PlanNode *node)
{
	return &((const DedupNode *) node)->spec;
}

static void
dedup_build(PlanNode *node, Planner *planner, RowConsumer *output)
{
	const DedupSpec *spec = &((DedupNode *) node)->spec;
	PlanNode *input = linitial(node->inputs);
	Operator *op = dedup_create(spec, output);
	TtlSpec ttl = {.rule = TTL_TOUCHED_BY_USE};

	node_add_aging(planner, op)->stores[0] = ttl;
	node_add_line(node, "Deduplicate by %s", columns_text(spec->key));
	node_add_obstacles(node, key_obstacles(spec->key));
	node_add_operator(node, planner, op);
	node_add_line(node, "Eviction: %s", eviction_text(planner, node->columns, &spec->expiry, ttl));
	if (spec->expiry.column >= 0)
		planner->plan->evicts = true;
	else
		plan_warn_unbounded(planner, "Deduplication keeps every key that it has seen.",
							"To evict keys, give the source an event_time and a delay, and either make that time part of the key or set the option dedup_within_watermark.");
	if (node->judge != NULL)
		node_build_checked_input(node, planner, input, &op->input, result_check_of_rows(dedup_input_check(op), node->judge, node->columns));
	else
		node_build_input(node, planner, input, &op->input);
}

static void
dedup_fingerprint(const PlanNode *node, Fingerprint *fingerprint)
{
	const DedupSpec *spec = &((const DedupNode *) node)->spec;

	fingerprint_add(fingerprint, "dedup of %d keys expiring by %d", spec->key->natts, spec->expiry.column);
}

static const PlanNodeMethods dedup_methods = {dedup_build, dedup_fingerprint};

/* The event time of a source that the query reads directly, or NULL. */
static Node *
own_event_time(const Planner *planner, Query *query)
{
	int index = bms_singleton_member(stream_relids(query));
	RangeTblEntry *rte = rt_fetch(index, query->rtable);
	const PlanNode *node = rte->rtekind == RTE_NAMEDTUPLESTORE ? placeholder_node(planner, rte) : NULL;

	if (node == NULL || node->kind != NODE_SOURCE)
		return NULL;

	Node *time = copyObject((Node *) planner->request->sources[((const SourceNode *) node)->index].event_time);

	ChangeVarNodes(time, 1, index, 0);
	return time;
}

/* Of the sources under a node.  A month counts as its longest. */
static int64
longest_delay(const Planner *planner, const PlanNode *node)
{
	const Interval *delay = node->kind == NODE_SOURCE ? planner->request->sources[((const SourceNode *) node)->index].delay : NULL;
	int64 longest = 0;
	ListCell *cell;

	if (delay != NULL)
		longest = (int64) Min(((double) delay->month * 31 + delay->day) * USECS_PER_DAY + (double) delay->time, (double) END_TIMESTAMP);
	foreach(cell, node->inputs)
	{
		int64 other = longest_delay(planner, lfirst(cell));

		longest = Max(longest, other);
	}
	return longest;
}

static DedupSpec
dedup_spec(const Planner *planner, const PlanNode *input, int nkeys, bool within_watermark)
{
	DedupSpec spec = {
		.key = leading_columns(input->columns, nkeys),
		.width = input->columns->natts,
		.input = input->columns,
		.expiry = expiry_among(input->times, nkeys),
		.within_watermark = within_watermark,
	};

	spec.lateness = spec.expiry.column >= 0 ? spec.expiry : expiry_among(input->times, spec.width);
	if (!within_watermark)
		return spec;
	if (spec.lateness.column < 0)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("option \"dedup_within_watermark\" needs a watermark"),
				 errhint("Give the source an event_time and a delay, select that time along with the key, and do not use complete mode.")));
	spec.expiry = (Expiry){spec.lateness.column, time_plus(spec.lateness.lag, longest_delay(planner, input))};
	return spec;
}

PlanNode *
dedup_node_create(Planner *planner, PlanNode *input, int nkeys, bool within_watermark)
{
	PlanNode *node = node_create(sizeof(DedupNode), NODE_DEDUP, &dedup_methods, input->columns, list_make1(input));

	((DedupNode *) node)->spec = dedup_spec(planner, input, nkeys, within_watermark);
	node->times = input->times;
	planner->dedups_within_watermark |= within_watermark;
	planner->keeps_order |= input->columns->natts > nkeys;
	return node;
}

/* Keys expire by a timestamp, so a date that follows the watermark gets its midnight as a further key. */
static List *
with_times_of_dates(const Planner *planner, Query *query, List *keys)
{
	int count = list_length(keys);

	for (int i = 0; i < count; i++)
	{
		Node *time = date_as_time(copyObject((Node *) list_nth(keys, i)));

		if (is_date(list_nth(keys, i)) && time_bound_of(planner, query, (Expr *) time).known)
			position_or_append(&keys, time);
	}
	return keys;
}

void
cut_dedup(Planner *planner, Query *query, bool within_watermark)
{
	List *exprs = with_times_of_dates(planner, query, without_repeats(get_sortgrouplist_exprs(query->distinctClause, query->targetList)));
	int nkeys = list_length(exprs);
	Node *time = within_watermark ? own_event_time(planner, query) : NULL;
	ListCell *cell;

	foreach(cell, query->targetList)
	{
		TargetEntry *entry = lfirst(cell);

		entry->expr = (Expr *) var_holding((Node *) entry->expr, position_or_append(&exprs, entry->expr));
	}
	if (time != NULL)
		position_or_append(&exprs, time);

	PlanNode *node = dedup_node_create(planner, fragment_node_create(planner, extract_rows(query, exprs), false), nkeys, within_watermark);

	query->distinctClause = NIL;
	query->hasDistinctOn = false;
	drop_junk_entries(query);
	replace_from_clause(query, node_placeholder(planner, node), NULL);
}
