/*
 * Choosing the output mode, and how the result reaches the sink.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_class.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "plan/output.h"
#include "plan/retraction.h"
#include "plan/row_wise.h"

typedef struct RowCounts
{
	bool may_drop;
	bool may_repeat;
} RowCounts;

static RowCounts
row_counts(Query *query)
{
	int index;
	RangeTblEntry *rte = stream_entry(query, &index);
	RowCounts counts = rte->rtekind == RTE_SUBQUERY ? row_counts(rte->subquery) : (RowCounts){0};

	drop_junk_entries(query);
	counts.may_repeat |= query->hasTargetSRFs || bms_num_members(jointree_relids((Node *) query->jointree)) > 1;
	counts.may_drop |= counts.may_repeat || query->jointree->quals != NULL;
	return counts;
}

static bool
reads_clock_or_tables(Oid function, void *context)
{
	if (function == F_NOW || function == F_TRANSACTION_TIMESTAMP || function == F_STATEMENT_TIMESTAMP ||
		function == F_CLOCK_TIMESTAMP || function == F_AGE_TIMESTAMPTZ || function == F_AGE_TIMESTAMP)
		return true;
	return function >= FirstNormalObjectId && func_volatile(function) != PROVOLATILE_IMMUTABLE;
}

/* Can the output for a group change while the group does not? */
static bool
varies_between_batches(Node *node, void *context)
{
	if (node == NULL)
		return false;

	/* Before 16, an expanded view leaves entries behind that nothing reads. */
	if (IsA(node, RangeTblEntry))
		return ((RangeTblEntry *) node)->rtekind == RTE_RELATION && ((RangeTblEntry *) node)->relkind != RELKIND_VIEW;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, varies_between_batches, context, QTW_EXAMINE_RTES_BEFORE);
	return IsA(node, SQLValueFunction) || check_functions_in_node(node, reads_clock_or_tables, NULL) ||
		   expression_tree_walker(node, varies_between_batches, context);
}

/* Returns true if a key's new row may not reach the sink, which must then be told of the key. */
static bool
write_by_key(Planner *planner, Query *query, const PlanNode *input, int nkeys)
{
	SinkSpec *sink = &planner->plan->sink;
	RowCounts counts = row_counts(query);

	/* Before the keys are added, which must not become fields of a whole row. */
	expand_whole_rows(query);
	sink->method = SINK_BY_KEY;
	sink->one_row_per_key = !counts.may_repeat && (input->keyed == NULL || !input->keyed->has_several);
	sink->nkeys = nkeys;
	sink->keys = palloc(nkeys * sizeof(int));
	for (int key = 0; key < nkeys; key++)
		sink->keys[key] = select_input_column(query, input->columns, key)->resno - 1;
	return counts.may_drop || planner->request->careful;
}

static void
write_groups(Planner *planner, Query *query, AggregateNode *aggregate)
{
	if (write_by_key(planner, query, &aggregate->node, aggregate->nkeys) || aggregate->by_session)
		aggregate->superseded = &planner->plan->output->remove;
}

static void
write_complete(Planner *planner, Query *query, List *aggregates)
{
	ListCell *cell;

	/* A table has no order, so a bare ORDER BY has nothing to decide, unless it repeats rows. */
	if (query->limitCount == NULL && query->limitOffset == NULL && !query->hasDistinctOn && !query->hasTargetSRFs)
		query->sortClause = NIL;
	if (is_row_wise(query) && !varies_between_batches((Node *) query, NULL))
	{
		write_groups(planner, query, linitial(aggregates));
		if (planner->request->refill)
			((AggregateNode *) linitial(aggregates))->emission = EMIT_ALL;
		return;
	}
	planner->plan->sink.method = SINK_REPLACE;
	planner->plan->has_initial_rows = true;
	foreach(cell, aggregates)
		((AggregateNode *) lfirst(cell))->emission = EMIT_ALL;
}

static void
write_final(const Planner *planner, AggregateNode *aggregate)
{
	aggregate->emission = EMIT_FINAL;
	if (aggregate->all_groups_close)
		return;

	const char *reason = event_time_text(planner) != NULL ? "The aggregate is not grouped by the event time or a window of it, so no row is ever final." : "The aggregate has no watermark, so no row is ever final.";

	ereport(ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg("cannot use append mode for streaming query \"%s\"", planner->request->name),
			 errdetail("%s", aggregate->stray_window != NULL ? aggregate->stray_window : reason),
			 errhint("Use update mode, or %s.", window_advice(planner))));
}

static void
refuse_option(const PlanRequest *request, const char *option, const char *detail, const char *hint)
{
	ereport(ERROR,
			errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot use option \"%s\" for streaming query \"%s\", which has a retract source", option, request->name),
			errdetail("%s", detail),
			errhint("%s", hint));
}

void
plan_check_maintained(const PlanRequest *request)
{
	if (request->mode == OUTPUT_APPEND)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot use append mode for streaming query \"%s\"", request->name),
				errdetail("It has a retract source, so no row is ever final."),
				errhint("Use update mode, or give the sources changes => 'inserts'."));
	if (request->state_ttl > 0)
		refuse_option(request, "state_ttl", "A row can change at any time, and its state is needed to take it back.",
					  "Delete old rows from the source, which frees their state.");
	if (request->dedup_within_watermark)
		refuse_option(request, "dedup_within_watermark", "Such a query has no watermark, and forgets no key.", "Leave the option out.");
	if (request->keeps_rejects)
		refuse_option(request, "rejects", "No row of such a query is late, and none is skipped.", "Leave the option out.");
	if (request->skip_errors)
		refuse_option(request, "on_error", "A row that was skipped when it came might not be when it goes.",
					  "Leave such rows out with a WHERE or a CASE, or correct them in the source when the query fails.");
}

static void
check_ttl_unset(const PlanRequest *request)
{
	if (request->state_ttl > 0)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot use option \"state_ttl\" for streaming query \"%s\", which takes rows back", request->name),
				errdetail("A row whose state was dropped could not be taken back."),
				errhint("Make a window of the event time part of each key, so that the watermark evicts the state."));
}

/* The node whose rows are all that a row-wise query reads, or NULL. */
static PlanNode *
only_input(const Planner *planner, Query *query)
{
	List *placeholders = placeholders_in((Node *) query);

	return list_length(placeholders) == 1 && is_row_wise(query) ? placeholder_node(planner, linitial(placeholders)) : NULL;
}

/* How many of its first columns tell a node's rows apart; -1 if none do. */
static int
key_count(const PlanNode *node)
{
	if (node != NULL && node->kind == NODE_AGGREGATE)
		return ((const AggregateNode *) node)->nkeys;
	return node != NULL && node->keyed != NULL && !node->keyed->has_several ? node->keyed->nkeys : -1;
}

bool
result_updates(const Planner *planner, Query *query)
{
	const PlanNode *input = only_input(planner, query);
	List *aggregates = changing_aggregates(planner, (Node *) query);

	return planner->needs_update_mode || (input != NULL && (input->weighted || input->keyed != NULL)) ||
		   (planner->reads_final_groups && aggregates != NIL && !((AggregateNode *) linitial(aggregates))->all_groups_close);
}

static void
plan_weighted_output(Planner *planner, Query *query)
{
	QueryPlan *plan = planner->plan;
	SinkSpec *sink = &plan->sink;
	const PlanNode *input = only_input(planner, query);
	int nkeys = key_count(input);

	plan->maintains = planner->maintains;
	plan->retracts = true;
	if (plan->maintains)
		plan_check_maintained(planner->request);
	else
		check_ttl_unset(planner->request);
	plan->mode = planner->request->mode == OUTPUT_DEFAULT ? OUTPUT_UPDATE : planner->request->mode;

	/* A maintained query's first batch empties the sink, even if the sources have no rows. */
	plan->has_initial_rows |= plan->maintains;
	sink->method = SINK_WEIGHTED;
	sink->careful = planner->request->careful;
	if (nkeys >= 0)
	{
		(void) write_by_key(planner, query, input, nkeys);
		sink->keys_stay_apart = true;
	}
	plan->root = fragment_node_create(planner, query, false);
	sink->columns = plan->root->columns;
	if (nkeys >= 0)
		return;
	sink->nkeys = sink->columns->natts;
	sink->keys = palloc(sink->nkeys * sizeof(int));
	for (int key = 0; key < sink->nkeys; key++)
		sink->keys[key] = key;
}

/* Rows that are computed anew in each batch could not be taken back. */
static bool
prefers_weights(const Planner *planner, Query *query)
{
	const PlanNode *input = only_input(planner, query);

	return input != NULL && input->keyed != NULL && input->keyed->has_many && !varies_between_batches((Node *) query, NULL) &&
		   !contain_volatile_functions((Node *) query);
}

void
plan_output(Planner *planner, Query *query)
{
	if (prefers_weights(planner, query))
		ask_for_retractions(planner, query);
	if (planner->maintains || reads_weighted_rows(planner, query))
	{
		plan_weighted_output(planner, query);
		return;
	}

	QueryPlan *plan = planner->plan;
	List *aggregates = changing_aggregates(planner, (Node *) query);
	const PlanNode *input = only_input(planner, query);

	plan->mode = planner->request->mode;
	if (plan->mode == OUTPUT_DEFAULT)
		plan->mode = aggregates != NIL && !planner->reads_final_groups ? OUTPUT_UPDATE : OUTPUT_APPEND;

	plan->sink.method = SINK_APPEND;
	plan->sink.careful = planner->request->careful;
	if (aggregates != NIL && plan->mode == OUTPUT_APPEND)
		write_final(planner, linitial(aggregates));
	else if (aggregates != NIL && plan->mode == OUTPUT_UPDATE)
		write_groups(planner, query, linitial(aggregates));
	else if (aggregates != NIL)
		write_complete(planner, query, aggregates);
	else if (input != NULL && input->keyed != NULL && write_by_key(planner, query, input, input->keyed->nkeys))
		input->keyed->superseded = &plan->output->remove;

	plan->root = fragment_node_create(planner, query, plan->sink.method == SINK_REPLACE);
	plan->sink.columns = plan->root->columns;
}
