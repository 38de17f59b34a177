/*
 * The node for a join of two streams: its keys, and when its rows expire.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"

#include "operator/join.h"
#include "operator/result_check.h"
#include "operator/weighted_join.h"
#include "plan/equality.h"
#include "plan/join_node.h"
#include "plan/retraction.h"
#include "plan/time_distance.h"

/* Spark keeps a row for this much longer under an inclusive bound. */
#define INCLUSIVE_MARGIN 1000

/* A partner's time in one column is at most "distance" after a row's own in another. */
typedef struct Reach
{
	int own;
	int partner;
	int64 distance;
	bool inclusive;
} Reach;

typedef struct JoinNode
{
	PlanNode node;
	JoinSpec spec;
	Expr *condition;
	Expiry key_expiry; /* if it is weighted */
} JoinNode;

const char *
join_name(JoinType type)
{
	static const char *const names[] = {
		[JOIN_INNER] = "Inner",
		[JOIN_LEFT] = "Left",
		[JOIN_FULL] = "Full",
		[JOIN_RIGHT] = "Right",
		[JOIN_SEMI] = "Semi",
		[JOIN_ANTI] = "Anti",
	};

	return names[type];
}

/* A preserved row owes its output until it has matched, and that of an anti join then leaves at once. */
static TtlSpec
ttl_of_side(JoinType type, int side)
{
	if (type == JOIN_ANTI && side == LEFT_SIDE)
		return (TtlSpec){.rule = TTL_EXEMPT};
	return (TtlSpec){TTL_TOUCHED_BY_USE, join_preserves(type, side) ? HAS_MATCHED : 0};
}

JoinType
join_node_type(const PlanNode *node)
{
	return ((const JoinNode *) node)->spec.type;
}

const JoinSpec *
join_node_spec(const PlanNode *node)
{
	return &((const JoinNode *) node)->spec;
}

Expr *
join_node_condition(const PlanNode *node)
{
	return ((const JoinNode *) node)->condition;
}

static void
compile_condition(JoinNode *join, Planner *planner)
{
	PlanNode *node = &join->node;
	JoinSpec *spec = &join->spec;

	node_add_obstacles(node, key_obstacles(spec->key));
	if (join->condition != NULL)
	{
		spec->condition = vector_expr_compile(expression_planner(join->condition), planner->request->vectorize);
		node_add_line(node, "Condition: %s (%s)", expr_text((Node *) join->condition, column_names(node->columns)), evaluation_text(vector_expr_obstacles(spec->condition) == NIL));
		node_add_obstacles(node, expr_obstacles(planner, spec->condition));
	}
}

static void
join_build(PlanNode *node, Planner *planner, RowConsumer *output)
{
	JoinSpec *spec = &((JoinNode *) node)->spec;
	bool unbounded = false;

	node_add_line(node, "%s join of streams by %s", join_name(spec->type), columns_text(spec->key));
	compile_condition((JoinNode *) node, planner);

	Operator *op = join_create(spec, output);
	Aging *aging = node_add_aging(planner, op);
	InputCheck *checks[2] = {NULL, NULL};

	if (planner->request->checks_inputs || node->judge != NULL)
		join_make_checks(op, checks);
	if (node->judge != NULL)
		result_checks_of_pairs(checks, node->judge, node->columns);
	node_add_operator(node, planner, op);
	for (int side = LEFT_SIDE; side <= RIGHT_SIDE; side++)
	{
		PlanNode *input = list_nth(node->inputs, side);

		aging->stores[side] = ttl_of_side(spec->type, side);
		node_add_line(node, "Eviction, %s: %s", side == LEFT_SIDE ? "left" : "right",
					  eviction_text(planner, input->columns, &spec->sides[side].expiry, aging->stores[side]));
		planner->plan->evicts |= spec->sides[side].expiry.column >= 0;
		unbounded |= spec->sides[side].expiry.column < 0;
		if (checks[side] != NULL)
			node_build_checked_input(node, planner, input, join_input(op, side), checks[side]);
		else
			node_build_input(node, planner, input, join_input(op, side));
	}
	if (unbounded)
		plan_warn_unbounded(planner, "The join keeps every row of a side, since a later row could always match it.",
							"To evict rows, give both sources an event_time and a delay, and bound the times both ways, as in: b.ts BETWEEN a.ts AND a.ts + interval '1 hour'.");
}

static void
join_fingerprint(const PlanNode *node, Fingerprint *fingerprint)
{
	const JoinSpec *spec = &((const JoinNode *) node)->spec;

	fingerprint_add(fingerprint, "%s join of %d keys", join_name(spec->type), spec->key->natts);
	for (int side = LEFT_SIDE; side <= RIGHT_SIDE; side++)
		fingerprint_add(fingerprint, "ordered by %d expiring by %d " INT64_FORMAT, spec->sides[side].time_column,
						spec->sides[side].expiry.column, spec->sides[side].expiry.lag);
}

static const PlanNodeMethods join_methods = {join_build, join_fingerprint};

/* Constants are insert-only too, but do not grow.  A join among the inputs gives its own warning. */
static bool
reads_inserts_only(const PlanNode *node)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, node->inputs)
	{
		const PlanNode *input = lfirst(cell);

		if (input->kind == NODE_SOURCE ? input->only_inserts : input->depth == 0 && reads_inserts_only(input))
			return true;
	}
	return false;
}

static void
weighted_join_build(PlanNode *node, Planner *planner, RowConsumer *output)
{
	JoinSpec *spec = &((JoinNode *) node)->spec;
	TupleDesc inputs[] = {((PlanNode *) linitial(node->inputs))->columns, ((PlanNode *) lsecond(node->inputs))->columns};

	node_add_line(node, "%s join of changing rows by %s", join_name(spec->type), columns_text(spec->key));
	compile_condition((JoinNode *) node, planner);

	Operator *op = weighted_join_create(spec, inputs, node->columns, output);

	node_add_aging(planner, op);

	Operator *eviction = node_add_weighted_operator(node, planner, op, spec->key, ((JoinNode *) node)->key_expiry,
													"The join keeps the rows of both sides, since a later change could always match them.");

	for (int side = LEFT_SIDE; side <= RIGHT_SIDE; side++)
		build_weighted_input(node, planner, eviction, list_nth(node->inputs, side), spec->sides[side].values->natts, weighted_join_input(op, side));
	if (planner->maintains && reads_inserts_only(node))
		plan_warn(planner, psprintf("the state of streaming query \"%s\" is never evicted", planner->request->name),
				  "The join keeps every row of an insert-only source, since a change to the other side could always match it.",
				  "Give that source changes => 'retract', so that deleting its rows frees their state.");
}

static void
weighted_join_fingerprint(const PlanNode *node, Fingerprint *fingerprint)
{
	const JoinNode *join = (const JoinNode *) node;

	fingerprint_add(fingerprint, "weighted %s join of %d keys%s", join_name(join->spec.type), join->spec.key->natts,
					join->condition != NULL ? " and a condition" : "");
	for (int key = -1; (key = bms_next_member(join->spec.keys_matching_nulls, key)) >= 0;)
		fingerprint_add(fingerprint, "matching nulls in %d", key);
	if (join->key_expiry.column >= 0)
		fingerprint_add(fingerprint, "expiring by %d " INT64_FORMAT, join->key_expiry.column, join->key_expiry.lag);
}

static const PlanNodeMethods weighted_join_methods = {weighted_join_build, weighted_join_fingerprint};

static int
side_of(const JoinSide *sides, Node *expr)
{
	Bitmapset *relids = own_relids(expr);

	for (int side = LEFT_SIDE; side <= RIGHT_SIDE && !bms_is_empty(relids); side++)
	{
		if (bms_is_subset(relids, sides[side].relids))
			return side;
	}
	return -1;
}

/* Adds to each side's list what the condition says of its rows' partners. */
static void
read_reaches(JoinSide *sides, Node *condition, List **reaches)
{
	ListCell *cell;

	foreach(cell, time_distances_of(condition))
	{
		const TimeDistance *distance = lfirst(cell);
		int side = side_of(sides, distance->earlier);

		if (side < 0 || side_of(sides, distance->later) != 1 - side)
			continue;

		Reach *reach = palloc(sizeof(Reach));

		reach->own = position_or_append(&sides[side].values, distance->earlier);
		reach->partner = position_or_append(&sides[1 - side].values, distance->later);
		reach->distance = distance->distance;
		reach->inclusive = distance->inclusive;
		reaches[side] = lappend(reaches[side], reach);
	}
}

/* A row expires when the watermark leaves no room for a partner that is not late. */
static void
choose_expiry(JoinSpec *spec, int side, List *reaches, const TimeBound *partner_times)
{
	JoinSideSpec *own = &spec->sides[side];
	ListCell *cell;

	foreach(cell, reaches)
	{
		const Reach *reach = lfirst(cell);
		const TimeBound *partner = &partner_times[reach->partner];
		int64 lag = time_plus(partner->lag, reach->distance + (reach->inclusive ? INCLUSIVE_MARGIN : 0));

		if (partner->known && (own->expiry.column < 0 || lag < own->expiry.lag))
		{
			own->expiry = (Expiry){reach->own, lag};
			spec->sides[1 - side].lateness = (Expiry){reach->partner, partner->lag};
		}
	}
}

static int64
shortest_reach(List *reaches, int own, int partner)
{
	int64 shortest = ANY_DISTANCE;
	ListCell *cell;

	foreach(cell, reaches)
	{
		const Reach *reach = lfirst(cell);

		if (reach->own == own && reach->partner == partner)
			shortest = Min(shortest, reach->distance);
	}
	return shortest;
}

/* Orders the state by the pair of times that narrows a probe the most. */
static void
choose_order(JoinSpec *spec, List **reaches)
{
	double narrowest = 3.0 * (double) ANY_DISTANCE;
	ListCell *cell;

	for (int side = LEFT_SIDE; side <= RIGHT_SIDE; side++)
	{
		foreach(cell, reaches[side])
		{
			const Reach *reach = lfirst(cell);
			int64 back = shortest_reach(reaches[1 - side], reach->partner, reach->own);
			double width = (double) reach->distance + (double) back;

			/* Equal times are among the keys already. */
			if (width >= narrowest || (width == 0 && reach->distance == 0 && !reach->inclusive))
				continue;
			narrowest = width;
			spec->sides[side].time_column = reach->own;
			spec->sides[side].reach = reach->distance;
			spec->sides[1 - side].time_column = reach->partner;
			spec->sides[1 - side].reach = back;
		}
	}
}

/*
 * A stored row can still be output until it expires, so the time that it
 * expires by lags more after the join.  As in Spark, both sides' times lag by
 * the greater amount.
 */
static void
pass_times_on(JoinNode *join)
{
	int64 held = 0;
	int first = 0;

	for (int side = LEFT_SIDE; side <= RIGHT_SIDE; side++)
	{
		const Expiry *expiry = &join->spec.sides[side].expiry;

		if (expiry->column >= 0)
			held = Max(held, expiry->lag - ((PlanNode *) list_nth(join->node.inputs, side))->times[expiry->column].lag);
	}
	for (int side = LEFT_SIDE; side <= RIGHT_SIDE; side++)
	{
		const JoinSideSpec *spec = &join->spec.sides[side];
		const TimeBound *times = ((PlanNode *) list_nth(join->node.inputs, side))->times;

		for (int i = 0; i < spec->values->natts && spec->expiry.column >= 0; i++)
		{
			const TimeBound *expiring = &times[spec->expiry.column];

			if (times[i].known && (i == spec->expiry.column || is_other_bound(&times[i], expiring) || (expiring->known && is_window_over(&times[i], expiring))))
			{
				join->node.times[first + i] = held_bound(times[i], expiring, held);
				join->node.times[first + i].padded |= join_preserves(join->spec.type, 1 - side);
			}
		}
		first += spec->values->natts;
	}
}

/* Returns false if a row could wait for ever to be output alone, and is to be taken back instead. */
static bool
plan_times(const Planner *planner, JoinNode *join, List **reaches)
{
	JoinSpec *spec = &join->spec;

	for (int side = LEFT_SIDE; side <= RIGHT_SIDE; side++)
		choose_expiry(spec, side, reaches[side], ((PlanNode *) list_nth(join->node.inputs, 1 - side))->times);
	for (int side = LEFT_SIDE; side <= RIGHT_SIDE; side++)
	{
		if (!join_preserves(spec->type, side) || spec->sides[side].expiry.column >= 0)
			continue;
		if (may_retract(planner))
			return false;
		plan_refuse(planner,
					psprintf("%s could always get a match from a later row, so it is never known to have none.",
							 spec->type == JOIN_ANTI ? "A row tested by NOT EXISTS" : "A row that its outer join preserves"),
					planner->request->mode == OUTPUT_COMPLETE ? "Use update mode, or append mode with a bound on the event times." : "Use update mode, or give the sources an event_time and a delay, and bound the partner's time, as in: b.ts BETWEEN a.ts AND a.ts + interval '1 hour'.");
	}
	choose_order(spec, reaches);
	pass_times_on(join);
	return true;
}

/* A key that is a time on both sides expires with the later, and so do the values that are it or its window's other bound. */
static void
plan_key_times(JoinNode *join, const JoinSide *sides, List **keys)
{
	const JoinSpec *spec = &join->spec;
	const TimeBound *times[] = {((PlanNode *) linitial(join->node.inputs))->times, ((PlanNode *) lsecond(join->node.inputs))->times};
	int nvalues[] = {spec->sides[LEFT_SIDE].values->natts, spec->sides[RIGHT_SIDE].values->natts};
	TimeBound *shared = palloc(spec->key->natts * sizeof(TimeBound));

	for (int key = 0; key < spec->key->natts; key++)
		shared[key] = weaker_bound(times[LEFT_SIDE][nvalues[LEFT_SIDE] + key], times[RIGHT_SIDE][nvalues[RIGHT_SIDE] + key]);
	join->key_expiry = expiry_among(shared, spec->key->natts);
	for (int side = LEFT_SIDE; side <= RIGHT_SIDE && join->key_expiry.column >= 0; side++)
	{
		const TimeBound *key = &times[side][nvalues[side] + join->key_expiry.column];
		TimeBound *output = join->node.times + (side == LEFT_SIDE ? 0 : nvalues[LEFT_SIDE]);

		for (int i = 0; i < nvalues[side]; i++)
		{
			if (!times[side][i].known ||
				!(is_other_bound(&times[side][i], key) || equal(list_nth(sides[side].values, i), list_nth(keys[side], join->key_expiry.column))))
				continue;
			output[i] = times[side][i];
			output[i].lag = time_plus(output[i].lag, join->key_expiry.lag - key->lag);
			output[i].calendar = NULL;
			output[i].padded |= join_preserves(spec->type, 1 - side);
		}
	}
}

static void
make_weighted(Planner *planner, JoinNode *join, const JoinSide *sides, List **keys)
{
	JoinSpec *spec = &join->spec;

	require_update_mode(planner);
	check_repeatable(planner, (Node *) join->condition);
	spec->weighted = join->node.weighted = true;
	join->node.methods = &weighted_join_methods;
	join->node.only_inserts = (spec->type == JOIN_INNER || spec->type == JOIN_SEMI) && spec->sides[LEFT_SIDE].only_inserts && spec->sides[RIGHT_SIDE].only_inserts;
	spec->sides[LEFT_SIDE].expiry = spec->sides[RIGHT_SIDE].expiry = NO_EXPIRY;
	plan_key_times(join, sides, keys);
}

/* As far as that shows before its sides are cut.  A weighted join can have more kinds of key. */
static bool
is_sure_to_be_weighted(const Planner *planner, JoinType type, const JoinSide *sides, List *conditions)
{
	ListCell *cell;

	if (planner->maintains || reads_weighted_rows(planner, sides[LEFT_SIDE].select) || reads_weighted_rows(planner, sides[RIGHT_SIDE].select))
		return true;
	foreach(cell, conditions)
	{
		if (time_distances_of(lfirst(cell)) != NIL)
			return false;
	}
	return may_retract(planner) && (join_preserves(type, LEFT_SIDE) || join_preserves(type, RIGHT_SIDE));
}

static TupleDesc
concatenated(TupleDesc left, TupleDesc right)
{
	TupleDesc both = CreateTemplateTupleDesc(left->natts + right->natts);

	for (int i = 0; i < both->natts; i++)
		TupleDescCopyEntry(both, (AttrNumber) (i + 1), i < left->natts ? left : right, (AttrNumber) (i < left->natts ? i + 1 : i - left->natts + 1));
	return both;
}

List *
join_values(const JoinSide *sides)
{
	return list_concat_copy(sides[LEFT_SIDE].values, sides[RIGHT_SIDE].values);
}

/* Lets the query above find an event time that is an expression, which it computes anew. */
static Node **
formulas_of(List *values)
{
	Node **formulas = palloc0(list_length(values) * sizeof(Node *));
	ListCell *cell;

	foreach(cell, values)
	{
		Node *value = lfirst(cell);

		/* Only a strict one is NULL where an outer join finds no partner. */
		if (!IsA(value, Var) && list_difference(own_vars(value), values) == NIL && !contain_nonstrict_functions(value))
			formulas[foreach_current_index(cell)] = replace_vars(value, values, 1);
	}
	return formulas;
}

PlanNode *
join_node_create(Planner *planner, JoinType type, JoinSide *sides, List *conditions)
{
	JoinSpec spec = {.type = type, .weighted = is_sure_to_be_weighted(planner, type, sides, conditions)};
	List *keys[2] = {NIL, NIL};
	List *reaches[2] = {NIL, NIL};
	List *others = NIL;
	List *inputs = NIL;
	ListCell *cell;

	foreach(cell, conditions)
	{
		JoinKey key = {0};

		if (!spec.weighted)
			read_reaches(sides, lfirst(cell), reaches);
		if (spec.weighted ? maintained_join_key(lfirst(cell), sides[LEFT_SIDE].relids, sides[RIGHT_SIDE].relids, &key) :
							equality_keys(lfirst(cell), sides[LEFT_SIDE].relids, sides[RIGHT_SIDE].relids, &key.sides[LEFT_SIDE], &key.sides[RIGHT_SIDE]))
		{
			if (key.nulls_match)
				spec.keys_matching_nulls = bms_add_member(spec.keys_matching_nulls, list_length(keys[LEFT_SIDE]));
			keys[LEFT_SIDE] = lappend(keys[LEFT_SIDE], key.sides[LEFT_SIDE]);
			keys[RIGHT_SIDE] = lappend(keys[RIGHT_SIDE], key.sides[RIGHT_SIDE]);
		}
		else
			others = lappend(others, lfirst(cell));
	}
	for (int side = LEFT_SIDE; side <= RIGHT_SIDE; side++)
	{
		int values_read = list_length(sides[side].values);

		sides[side].values = list_concat_unique(sides[side].values, distinct_vars((Node *) others, sides[side].relids));
		set_targets(sides[side].select, list_concat_copy(sides[side].values, keys[side]));
		cut_from_clause(planner, sides[side].select);

		PlanNode *input = fragment_node_create(planner, sides[side].select, false);
		int nvalues = list_length(sides[side].values);

		inputs = lappend(inputs, input);
		spec.key = column_range(input->columns, nvalues, list_length(keys[side]));
		spec.sides[side] = (JoinSideSpec){
			.values = leading_columns(input->columns, nvalues),
			.lateness = expiry_among(input->times, nvalues),
			.expiry = NO_EXPIRY,
			.time_column = -1,
			.reach = ANY_DISTANCE,
			.values_read = values_read,
			.only_inserts = input->only_inserts || !input->weighted,
		};
	}

	JoinNode *join = (JoinNode *) node_create(sizeof(JoinNode), NODE_JOIN, &join_methods,
											  concatenated(spec.sides[LEFT_SIDE].values, spec.sides[RIGHT_SIDE].values), inputs);

	join->spec = spec;
	join->node.formulas = formulas_of(join_values(sides));
	if (others != NIL)
		join->condition = (Expr *) replace_vars((Node *) make_ands_explicit(others), join_values(sides), 1);
	if (spec.weighted || join->node.weighted || !plan_times(planner, join, reaches))
		make_weighted(planner, join, sides, keys);
	return &join->node;
}
