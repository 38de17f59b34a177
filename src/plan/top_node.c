/*
 * The node for the first rows of each key, over input that only gains rows.
 */
#include "postgres.h"

#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "plan/rank_node.h"
#include "plan/retraction.h"
#include "plan/top_node.h"

/* A sink that is written by key compares all the rows of a key that changes. */
#define MAX_PLACES_BY_KEY 100

typedef struct TopNode
{
	PlanNode node;
	TopSpec spec;
} TopNode;

const TopSpec *
top_node_spec(const PlanNode *node)
{
	return &((const TopNode *) node)->spec;
}

static void
top_build(PlanNode *node, Planner *planner, RowConsumer *output)
{
	static const char *const outputs[] = {
		[TOP_FINAL] = "each key's rows once, when it is evicted",
		[TOP_BY_KEY] = "the rows of the keys that change",
		[TOP_WEIGHTED] = "the rows that enter and leave",
	};
	TopSpec spec = *top_node_spec(node);

	if (node->weighted)
		spec.output = TOP_WEIGHTED;
	if (spec.output == TOP_BY_KEY)
		spec.superseded = node->keyed->superseded;

	Operator *op = top_create(&spec, output);
	TtlSpec ttl = {.rule = spec.output == TOP_BY_KEY ? TTL_TOUCHED_BY_USE : TTL_EXEMPT};

	if (ttl.rule != TTL_EXEMPT && spec.rank.with_ties && planner->request->state_ttl > 0)
		plan_refuse(planner, "Option state_ttl cannot drop the rows of a ranking that keeps ties.", "Use row_number(), or leave the option out.");
	if (ttl.rule != TTL_EXEMPT)
		node_add_aging(planner, op)->stores[TOP_ENTRIES] = ttl;
	node_add_line(node, "%s", rank_heading(&spec.rank));
	node_add_obstacles(node, key_obstacles(op->state->schemas[TOP_ENTRIES].key));
	node_add_line(node, "Output: %s", outputs[spec.output]);
	node_add_operator(node, planner, op);
	node_add_line(node, "Eviction: %s", eviction_text(planner, node->columns, &spec.expiry, ttl));
	if (spec.expiry.column >= 0)
		planner->plan->evicts = true;
	else if (spec.rank.nkeys > 0 && spec.output == TOP_BY_KEY && !spec.rank.with_ties)
		plan_warn_unbounded(planner, "The ranking keeps the first rows of every key that it has seen, which is fine while their number is bounded.",
							"To evict keys, make a window of the event time part of the key.");
	else if (spec.rank.nkeys > 0)
		plan_warn(planner, psprintf("the state of streaming query \"%s\" is never evicted", planner->request->name),
				  "The ranking keeps the first rows of every key that it has seen, which is fine while their number is bounded.",
				  "To evict keys, make a window of the event time part of the key.");
	node_build_input(node, planner, linitial(node->inputs), &op->input);
}

static void
top_fingerprint(const PlanNode *node, Fingerprint *fingerprint)
{
	const TopSpec *spec = top_node_spec(node);

	fingerprint_add(fingerprint, "top%s expiring by %d " INT64_FORMAT, spec->output == TOP_FINAL ? " final" : "", spec->expiry.column, spec->expiry.lag);
	fingerprint_add_rank(fingerprint, &spec->rank);
}

bool
top_keys_close(const PlanNode *input, const RankSpec *rank)
{
	return expiry_of_time_or_date(input->times, rank->nkeys).column >= 0;
}

bool
top_starts_with_time(const PlanNode *input, const RankSpec *rank)
{
	if (rank->nsorts == 0)
		return false;

	SortColumn sort = rank->sorts[0];
	Oid type = getBaseType(TupleDescAttr(input->columns, sort.column)->atttypid);

	return input->times[sort.column].known && !sort.nulls_first && sort.sortop == lookup_type_cache(type, TYPECACHE_LT_OPR)->lt_opr;
}

PlanNode *
top_node_create(Planner *planner, PlanNode *input, RankSpec rank, bool is_numbered, bool is_final)
{
	static const PlanNodeMethods methods = {top_build, top_fingerprint};
	TupleDesc columns = is_numbered ? with_bigint_column(input->columns, "place") : input->columns;
	TopNode *top = (TopNode *) node_create(sizeof(TopNode), NODE_TOP, &methods, columns, list_make1(input));
	Expiry expiry = expiry_of_time_or_date(input->times, rank.nkeys);

	if (is_final && expiry.column < 0)
		expiry = (Expiry){rank.sorts[0].column, input->times[rank.sorts[0].column].lag};
	rank.columns = input->columns;
	top->spec = (TopSpec){rank, is_numbered, is_final ? TOP_FINAL : TOP_BY_KEY, follow_expiry(&top->node, input, input->columns->natts, expiry)};
	if (is_final)
		return &top->node;
	require_update_mode(planner);
	top->node.keyed = keyed_rows_create(rank.nkeys, top->spec.expiry);
	top->node.keyed->can_retract = true;
	top->node.keyed->has_several = rank.with_ties || rank.end - rank.first > 1;
	top->node.keyed->has_many = rank.with_ties || rank.end - rank.first > MAX_PLACES_BY_KEY;
	return &top->node;
}
