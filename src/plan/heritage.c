/*
 * Comparing the stateful operators of two plans of a query.
 *
 * They are paired in order, and each pair is compared after those that feed it,
 * so a leaf that names an operator means the same in both plans.  Filters on rows
 * are not compared: they change which rows come, not what is stored of them.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/formatting.h"

#include "plan/custom_node.h"
#include "plan/frames_node.h"
#include "plan/heritage.h"
#include "plan/join_node.h"
#include "plan/meaning.h"
#include "plan/rank_node.h"
#include "plan/top_node.h"

/* An operator of one of the plans. */
typedef struct Version
{
	const QueryPlan *plan;
	Meanings *meanings;
	const PlanNode *node;
} Version;

typedef struct Comparison
{
	const char *query;
	Version before;
	Version after;
	Heritage heritage;
} Comparison;

void
refuse_without_reset(const char *query, const char *what, const char *detail)
{
	ereport(ERROR,
			errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot change %s of streaming query \"%s\" without a reset", what, query),
			errdetail_internal("%s", detail),
			errhint("Also pass reset => true, which empties the state and the sink and starts over."));
}

static void
refuse_change(const Comparison *comparison, const char *what, const char *before, const char *after)
{
	refuse_without_reset(comparison->query, what,
						 strcmp(before, after) != 0 ? psprintf("Old: %s. New: %s.", before, after) :
													  psprintf("Old and new: %s, but computed from other tables, joins, windows or expressions.", before));
}

static const char *
joined(const char *list, const char *item)
{
	return list == NULL ? item : psprintf("%s, %s", list, item);
}

static const char *
list_text(const Version *version, List *meanings)
{
	const char *text = NULL;
	ListCell *cell;

	foreach(cell, meanings)
		text = joined(text, meaning_text(version->meanings, lfirst(cell)));
	return text != NULL ? text : "none";
}

static void
require_equal(const Comparison *comparison, const char *what, List *before, List *after)
{
	if (!equal(before, after))
		refuse_change(comparison, what, list_text(&comparison->before, before), list_text(&comparison->after, after));
}

static void
require_same_set(const Comparison *comparison, const char *what, List *before, List *after)
{
	if (list_difference(before, after) != NIL || list_difference(after, before) != NIL)
		require_equal(comparison, what, before, after);
}

static const PlanNode *
input_of(const Version *version, int input)
{
	return list_nth(version->node->inputs, input);
}

static List *
input_columns(const Version *version, int input, int first, int count)
{
	List *meanings = NIL;

	for (int column = first; column < first + count && column >= 0; column++)
		meanings = lappend(meanings, meaning_of_column(version->meanings, input_of(version, input), column));
	return meanings;
}

static int
store_number(const Version *version, int store)
{
	ListCell *cell;

	foreach(cell, version->plan->states)
	{
		if (lfirst(cell) == version->node->state)
			break;
		store += ((OperatorState *) lfirst(cell))->nstores;
	}
	return store;
}

static StoreHeritage *
inherit_store(Comparison *comparison, int old_store, int new_store)
{
	StoreHeritage *store = list_nth(comparison->heritage.stores, store_number(&comparison->after, new_store));

	store->origin = store_number(&comparison->before, old_store);
	return store;
}

static int
place_in(List *meanings, Node *meaning)
{
	ListCell *cell;

	foreach(cell, meanings)
	{
		if (equal(lfirst(cell), meaning))
			return foreach_current_index(cell);
	}
	return NO_ORIGIN;
}

static void
rearrange_values(StoreHeritage *store, List *before, List *after)
{
	if (equal(before, after))
		return;
	store->nplaces = list_length(after);
	store->places = palloc(store->nplaces * sizeof(int));
	for (int i = 0; i < store->nplaces; i++)
		store->places[i] = place_in(before, list_nth(after, i));
}

static void
compare_expiry(const Comparison *comparison, int input, Expiry before, Expiry after)
{
	if (!equal(input_columns(&comparison->before, input, before.column, 1), input_columns(&comparison->after, input, after.column, 1)) ||
		(before.column >= 0 && (before.lag != after.lag || (before.calendar == NULL) != (after.calendar == NULL))))
		refuse_change(comparison, "the eviction of the state", expiry_text(input_of(&comparison->before, input)->columns, &before),
					  expiry_text(input_of(&comparison->after, input)->columns, &after));
}

static const AggregateNode *
aggregate_of(const Version *version)
{
	return (const AggregateNode *) version->node;
}

/* Without the bounds of a session, or the number of a grouping set. */
static List *
grouping_keys(const Version *version)
{
	const AggregateNode *aggregate = aggregate_of(version);

	return input_columns(version, 0, 0, aggregate->nkeys - (aggregate->by_session ? 2 : aggregate->grouping_sets != NIL));
}

/* The last key is the time plus the gap. */
static List *
session_arguments(const Version *version)
{
	return castNode(FuncExpr, linitial(input_columns(version, 0, aggregate_of(version)->nkeys - 1, 1)))->args;
}

static const char *
grouping_sets_text(const Version *version)
{
	List *keys = grouping_keys(version);
	const char *text = NULL;
	ListCell *cell;

	foreach(cell, aggregate_of(version)->grouping_sets)
	{
		List *used = NIL;

		for (int key = -1; (key = bms_next_member(lfirst(cell), key)) >= 0;)
			used = lappend(used, list_nth(keys, key));
		text = joined(text, psprintf("(%s)", used != NIL ? list_text(version, used) : ""));
	}
	return text != NULL ? text : "none";
}

static void
compare_groups(const Comparison *comparison)
{
	const AggregateNode *before = aggregate_of(&comparison->before);
	const AggregateNode *after = aggregate_of(&comparison->after);
	bool same_sets = list_length(before->grouping_sets) == list_length(after->grouping_sets);

	require_equal(comparison, "the grouping keys or windows", grouping_keys(&comparison->before), grouping_keys(&comparison->after));
	if (before->by_session)
		require_equal(comparison, "the time or gap of the session window", session_arguments(&comparison->before), session_arguments(&comparison->after));
	for (int i = 0; same_sets && i < list_length(before->grouping_sets); i++)
		same_sets = bms_equal(list_nth(before->grouping_sets, i), list_nth(after->grouping_sets, i));
	if (!same_sets)
		refuse_change(comparison, "the grouping sets", grouping_sets_text(&comparison->before), grouping_sets_text(&comparison->after));
	compare_expiry(comparison, 0, before->expiry, after->expiry);
	if ((before->emission == EMIT_FINAL) != (after->emission == EMIT_FINAL))
		refuse_without_reset(comparison->query, "the use of an aggregate",
							 "In one SELECT its groups are output as they change, and in the other once, as they close.");
}

static List *
aggregate_calls(const Version *version)
{
	List *calls = NIL;
	ListCell *cell;

	foreach(cell, aggregate_of(version)->aggrefs)
		calls = lappend(calls, meaning_of_expr(version->meanings, input_of(version, 0), lfirst(cell)));
	return calls;
}

/* The store of an aggregate's DISTINCT values, or 0.  Their marks follow the input's columns. */
static int
distinct_store(const Version *version, int aggregate)
{
	const AggregateSpec *spec = &aggregate_of(version)->built;

	return Max(aggregate_set_filter_column(spec->set, aggregate) - spec->input->natts + 1, 0);
}

static void
compare_aggregates(Comparison *comparison)
{
	compare_groups(comparison);

	List *before = aggregate_calls(&comparison->before);
	List *after = aggregate_calls(&comparison->after);
	List *removed = list_difference(before, after);
	List *added = list_difference(after, before);
	StoreHeritage *groups = inherit_store(comparison, 0, 0);

	/* Nothing tells this from a change, whose author would not expect NULLs. */
	if (removed != NIL && added != NIL)
		require_equal(comparison, "an existing aggregate", removed, added);
	groups->old_set = aggregate_of(&comparison->before)->built.set;
	rearrange_values(groups, before, after);
	for (int i = 0; i < list_length(after); i++)
	{
		int place = place_in(before, list_nth(after, i));
		int old_store = place != NO_ORIGIN ? distinct_store(&comparison->before, place) : 0;
		int new_store = distinct_store(&comparison->after, i);

		if (place == NO_ORIGIN)
			comparison->heritage.added_aggregates =
				lappend(comparison->heritage.added_aggregates, pstrdup(meaning_text(comparison->after.meanings, list_nth(after, i))));
		else if ((old_store == 0) != (new_store == 0))
			refuse_without_reset(comparison->query, "the order of the DISTINCT aggregates",
								 psprintf("There are so many that %s would keep its values in another way.", meaning_text(comparison->after.meanings, list_nth(after, i))));
		else if (new_store != 0)
			inherit_store(comparison, old_store, new_store);
	}
}

static void
compare_dedups(Comparison *comparison)
{
	const DedupSpec *before = dedup_node_spec(comparison->before.node);
	const DedupSpec *after = dedup_node_spec(comparison->after.node);

	require_equal(comparison, "the keys of DISTINCT", input_columns(&comparison->before, 0, 0, before->key->natts),
				  input_columns(&comparison->after, 0, 0, after->key->natts));

	/* Within the watermark, the lag holds the delay, which is free to change. */
	compare_expiry(comparison, 0, before->expiry, (Expiry){after->expiry.column, after->within_watermark ? before->expiry.lag : after->expiry.lag});
	inherit_store(comparison, 0, 0);
}

static const char *
timers_text(const CustomSpec *spec)
{
	const char *text = custom_has_timers(spec, EVENT_TIMER) ? "event time" : NULL;

	if (custom_has_timers(spec, PROCESSING_TIMER))
		text = joined(text, "processing time");
	return text != NULL ? text : "none";
}

/* The function and its arguments are free to change. */
static void
compare_custom_states(Comparison *comparison)
{
	const CustomSpec *before = custom_node_spec(comparison->before.node);
	const CustomSpec *after = custom_node_spec(comparison->after.node);

	require_equal(comparison, "the keys of custom state", input_columns(&comparison->before, 0, 0, before->nkeys), input_columns(&comparison->after, 0, 0, after->nkeys));
	if (custom_state_type(before) != custom_state_type(after))
		refuse_change(comparison, "the type of the custom state", format_type_be(custom_state_type(before)), format_type_be(custom_state_type(after)));
	if (strcmp(timers_text(before), timers_text(after)) != 0)
		refuse_change(comparison, "the kinds of timers", timers_text(before), timers_text(after));
	compare_expiry(comparison, 0, before->lateness, after->lateness);
	for (int store = 0; store < comparison->after.node->state->nstores; store++)
		inherit_store(comparison, store, store);
}

static List *
top_order(const Version *version)
{
	const RankSpec *rank = &top_node_spec(version->node)->rank;
	List *order = list_make2(makeInteger(rank->nkeys), makeInteger(rank->with_ties + rank->is_dense));

	order = list_concat(order, list_make2(makeInteger((int) rank->first), makeInteger((int) rank->end)));
	for (int i = 0; i < rank->nsorts; i++)
		order = lappend(order, list_make3_oid(rank->sorts[i].column, rank->sorts[i].sortop, rank->sorts[i].nulls_first));
	return order;
}

static void
compare_tops(Comparison *comparison)
{
	const TopSpec *before = top_node_spec(comparison->before.node);
	const TopSpec *after = top_node_spec(comparison->after.node);

	if (!equal(top_order(&comparison->before), top_order(&comparison->after)))
		refuse_change(comparison, "the ranking", rank_heading(&before->rank), rank_heading(&after->rank));
	require_equal(comparison, "the columns that a ranking keeps", input_columns(&comparison->before, 0, 0, before->rank.columns->natts),
				  input_columns(&comparison->after, 0, 0, after->rank.columns->natts));
	compare_expiry(comparison, 0, before->expiry, after->expiry);
	for (int store = 0; store < comparison->after.node->state->nstores; store++)
		inherit_store(comparison, store, store);
}

static List *
frame_aggregates(const Version *version)
{
	const FramesSpec *spec = &((const FramesNode *) version->node)->spec;
	List *meanings = NIL;

	for (int i = 0; i < spec->ncalls; i++)
	{
		Node *expr = spec->calls[i].aggref != NULL ? (Node *) spec->calls[i].aggref : spec->calls[i].fallback;

		if (expr != NULL)
			meanings = lappend(meanings, meaning_of_expr(version->meanings, input_of(version, 0), expr));
	}
	return meanings;
}

static void
compare_frames(Comparison *comparison)
{
	const FramesNode *before = (const FramesNode *) comparison->before.node;
	const FramesNode *after = (const FramesNode *) comparison->after.node;

	require_equal(comparison, "the input of the window functions", input_columns(&comparison->before, 0, 0, before->spec.input->natts),
				  input_columns(&comparison->after, 0, 0, after->spec.input->natts));
	require_equal(comparison, "the window functions", frame_aggregates(&comparison->before), frame_aggregates(&comparison->after));
	if (strcmp(frames_node_shape(before), frames_node_shape(after)) != 0)
		refuse_without_reset(comparison->query, "the window functions", "Their number, kinds, partitions, order or frames differ.");
	for (int store = 0; store < after->node.state->nstores; store++)
		inherit_store(comparison, store, store);
}

static List *
join_keys(const Version *version)
{
	const JoinSpec *spec = join_node_spec(version->node);
	List *keys = NIL;

	for (int key = 0; key < spec->key->natts; key++)
	{
		for (int side = LEFT_SIDE; side <= RIGHT_SIDE; side++)
			keys = list_concat(keys, input_columns(version, side, spec->sides[side].values->natts + key, 1));
	}
	return keys;
}

static List *
join_conditions(const Version *version)
{
	return (List *) meaning_of_expr(version->meanings, version->node, (Node *) conjuncts_of((Node *) join_node_condition(version->node)));
}

static void
compare_sides(Comparison *comparison, int side)
{
	const JoinSideSpec *before = &join_node_spec(comparison->before.node)->sides[side];
	const JoinSideSpec *after = &join_node_spec(comparison->after.node)->sides[side];
	List *stored = input_columns(&comparison->before, side, 0, before->values->natts);
	List *needed = input_columns(&comparison->after, side, 0, after->values->natts);

	if (before->reach != after->reach ||
		!equal(input_columns(&comparison->before, side, before->time_column, 1), input_columns(&comparison->after, side, after->time_column, 1)))
		require_equal(comparison, "the time bounds of a join", join_conditions(&comparison->before), join_conditions(&comparison->after));
	compare_expiry(comparison, side, before->expiry, after->expiry);
	if (list_difference(needed, stored) != NIL)
		refuse_without_reset(comparison->query, "the columns that are read after a join",
							 psprintf("The rows that it keeps of its %s side lack: %s.", side == LEFT_SIDE ? "left" : "right",
									  list_text(&comparison->after, list_difference(needed, stored))));
	rearrange_values(inherit_store(comparison, side, side), stored, needed);
}

static void
compare_joins(Comparison *comparison)
{
	require_equal(comparison, "the keys of a join", join_keys(&comparison->before), join_keys(&comparison->after));

	/* In an inner join the rest is a filter.  The others remember which rows have matched. */
	if (join_node_type(comparison->after.node) != JOIN_INNER)
		require_same_set(comparison, "the condition of a join", join_conditions(&comparison->before), join_conditions(&comparison->after));
	compare_sides(comparison, LEFT_SIDE);
	compare_sides(comparison, RIGHT_SIDE);
}

static void
compare_inputs(const Comparison *comparison)
{
	const Version *before = &comparison->before;
	const Version *after = &comparison->after;

	for (int i = 0; i < list_length(after->node->inputs); i++)
	{
		if (!equal(meaning_of_rows(before->meanings, input_of(before, i)), meaning_of_rows(after->meanings, input_of(after, i))))
			refuse_without_reset(comparison->query, "the input of a stateful operator",
								 "Its rows would come from other sources or branches of a UNION, or be repeated by other windows or set-returning functions.");
		require_same_set(comparison, "a condition on groups that feed further state",
						 meaning_of_group_filters(before->meanings, input_of(before, i)), meaning_of_group_filters(after->meanings, input_of(after, i)));
	}
}

/* Rows reach an operator in the reverse of the list's order. */
static const char *
operators_text(const Version *version)
{
	List *operators = meanings_operators(version->meanings);
	const char *text = NULL;

	for (int i = list_length(operators) - 1; i >= 0; i--)
	{
		const PlanNode *node = list_nth(operators, i);

		if (node->kind == NODE_JOIN)
			text = joined(text, psprintf("%s JOIN of streams", asc_toupper(join_name(join_node_type(node)), strlen(join_name(join_node_type(node))))));
		else if (node->kind == NODE_FRAMES)
			text = joined(text, "window functions");
		else if (node->kind == NODE_CUSTOM)
			text = joined(text, "custom state");
		else if (node->kind == NODE_TOP)
			text = joined(text, "ranking");
		else if (node->kind == NODE_AGGREGATE)
			text = joined(text, ((const AggregateNode *) node)->by_session ? "session window" : "GROUP BY");
		else
			text = joined(text, "DISTINCT");
	}
	return text != NULL ? text : "none";
}

/* An operator that took such NULLs for values would give a partial answer as a whole one. */
static void
check_added_aggregates_feed_no_state(const Comparison *comparison)
{
	const Version *after = &comparison->after;
	const StoreHeritage *groups = list_nth(comparison->heritage.stores, store_number(after, 0));

	for (int i = 0; i < groups->nplaces; i++)
	{
		int column = aggregate_of(after)->nkeys + i;

		if (groups->places[i] == NO_ORIGIN && meanings_rest_on(after->meanings, after->node, column))
			refuse_without_reset(comparison->query, "the aggregates that feed further state",
								 psprintf("%s is new, and would be NULL for the groups that are already there.",
										  meaning_text(after->meanings, meaning_of_column(after->meanings, after->node, column))));
	}
}

static void
compare_operators(Comparison *comparison)
{
	List *before = meanings_operators(comparison->before.meanings);
	List *after = meanings_operators(comparison->after.meanings);
	ListCell *cell;

	if (strcmp(operators_text(&comparison->before), operators_text(&comparison->after)) != 0)
		refuse_change(comparison, "the stateful operators", operators_text(&comparison->before), operators_text(&comparison->after));
	for (int i = list_length(after) - 1; i >= 0; i--)
	{
		comparison->before.node = list_nth(before, i);
		comparison->after.node = list_nth(after, i);
		if (comparison->after.node->kind == NODE_AGGREGATE)
			compare_aggregates(comparison);
		else if (comparison->after.node->kind == NODE_FRAMES)
			compare_frames(comparison);
		else if (comparison->after.node->kind == NODE_CUSTOM)
			compare_custom_states(comparison);
		else if (comparison->after.node->kind == NODE_TOP)
			compare_tops(comparison);
		else if (comparison->after.node->kind == NODE_DEDUP)
			compare_dedups(comparison);
		else
			compare_joins(comparison);
		compare_inputs(comparison);
	}
	foreach(cell, after)
	{
		comparison->after.node = lfirst(cell);
		if (comparison->after.node->kind == NODE_AGGREGATE)
			check_added_aggregates_feed_no_state(comparison);
	}
}

static List *
limits_under(const PlanNode *node)
{
	List *limits = node->kind == NODE_LIMIT ? list_make1(unconstify(PlanNode *, node)) : NIL;
	ListCell *cell;

	check_stack_depth();
	foreach(cell, node->inputs)
		limits = list_concat(limits, limits_under(lfirst(cell)));
	return limits;
}

/* A query's only limits may come and go.  A new one counts from here on. */
static void
compare_limits(Comparison *comparison)
{
	List *before = limits_under(comparison->before.plan->root);
	List *after = limits_under(comparison->after.plan->root);

	if (before != NIL && after != NIL && list_length(before) != list_length(after))
		refuse_change(comparison, "the number of LIMIT clauses", psprintf("%d", list_length(before)), psprintf("%d", list_length(after)));
	for (int i = 0; i < Max(list_length(before), list_length(after)); i++)
	{
		int64 old_offset = before != NIL ? limit_node_range(list_nth(before, i)).first : 0;
		int64 new_offset = after != NIL ? limit_node_range(list_nth(after, i)).first : 0;

		if (old_offset != new_offset)
			refuse_change(comparison, "the OFFSET", psprintf(INT64_FORMAT, old_offset), psprintf(INT64_FORMAT, new_offset));
		if (before == NIL || after == NIL)
			continue;
		comparison->before.node = list_nth(before, i);
		comparison->after.node = list_nth(after, i);
		inherit_store(comparison, 0, 0);
	}
}

Heritage
plan_inherit(const QueryPlan *before, const QueryPlan *after)
{
	Meanings *old_meanings = meanings_create(before, NULL);
	Comparison comparison = {
		.query = after->planner->request->name,
		.before = {before, old_meanings},
		.after = {after, meanings_create(after, old_meanings)},
	};
	Heritage *heritage = &comparison.heritage;
	int nstores = list_length(plan_list_stores(after, 0, false));

	for (int i = 0; i < nstores; i++)
	{
		StoreHeritage *store = palloc0(sizeof(StoreHeritage));

		store->origin = NO_ORIGIN;
		heritage->stores = lappend(heritage->stores, store);
	}
	compare_operators(&comparison);
	compare_limits(&comparison);

	heritage->is_unchanged = nstores == list_length(plan_list_stores(before, 0, false));
	for (int i = 0; i < nstores; i++)
	{
		const StoreHeritage *store = list_nth(heritage->stores, i);

		heritage->is_unchanged &= store->origin == i && store->places == NULL;
	}
	return *heritage;
}
