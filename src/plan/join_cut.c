/*
 * Cutting a FROM clause where two streams meet.
 *
 * The outermost such join is cut first, and each of its sides is then a SELECT
 * of its own that may hold further joins.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#include "operator/join.h"
#include "plan/disjunction.h"
#include "plan/join_node.h"
#include "plan/join_order.h"
#include "plan/join_tree.h"
#include "plan/retraction.h"
#include "plan/time_distance.h"

/* A join that is about to be cut. */
typedef struct Meeting
{
	JoinType type;
	List *items[2];
	List *conditions;
} Meeting;

static Bitmapset *
relids_of_items(List *items)
{
	return jointree_relids((Node *) makeFromExpr(items, NULL));
}

/* Can a condition on one side alone just as well filter that side's input? */
static bool
filters_side(JoinType type, int side, Node *condition, const Bitmapset *relids)
{
	return !join_preserves(type, side) && bms_is_subset(own_relids(condition), relids) && !contain_volatile_functions(condition);
}

static JoinSide
take_side(const Planner *planner, Query *query, Meeting *meeting, int side)
{
	JoinSide result = {.relids = relids_of_items(meeting->items[side])};
	List *filters = NIL;
	ListCell *cell;

	if (!bms_is_empty(lateral_relids(query, (Node *) makeFromExpr(meeting->items[side], NULL))))
		plan_refuse(planner, "One side of a join of streams refers to other FROM items, through LATERAL.",
					"Move the conditions that relate them to ON or WHERE.");
	foreach(cell, meeting->conditions)
	{
		if (filters_side(meeting->type, side, lfirst(cell), result.relids))
		{
			filters = lappend(filters, lfirst(cell));
			meeting->conditions = foreach_delete_current(meeting->conditions, cell);
		}
		else if (planner->maintains && !join_preserves(meeting->type, side))
			filters = list_concat(filters, conjuncts_of(implied_filter(lfirst(cell), result.relids)));
	}
	result.select = extract_select(query, meeting->items[side], filters, NIL);
	return result;
}

/* "reference" stands in the join tree already, where the join was. */
static void
cut_meeting(Planner *planner, Query *query, Meeting *meeting, RangeTblRef *reference)
{
	JoinSide sides[2];

	for (int side = LEFT_SIDE; side <= RIGHT_SIDE; side++)
		sides[side] = take_side(planner, query, meeting, side);
	if (checkExprHasSubLink((Node *) meeting->conditions))
		plan_refuse(planner, "The condition of an outer, semi or anti join of streams has a subquery.",
					"Compute the subquery's value as a column of one side.");
	blank_unused_entries(query);
	for (int side = LEFT_SIDE; side <= RIGHT_SIDE; side++)
		sides[side].values = distinct_vars((Node *) query, sides[side].relids);

	PlanNode *join = join_node_create(planner, meeting->type, sides, meeting->conditions);

	query->rtable = lappend(query->rtable, node_placeholder(planner, join));
	reference->rtindex = list_length(query->rtable);
	*query = *(Query *) replace_vars((Node *) query, join_values(sides), reference->rtindex);
	update_query_flags(query);
}

/* Grows a set of FROM items by all that the links tie to it, without leaving "allowed". */
static Bitmapset *
linked_to(const Bitmapset *start, List *links, const Bitmapset *allowed)
{
	Bitmapset *reached = bms_copy(start);
	int count = 0;
	ListCell *cell;

	while (count != bms_num_members(reached))
	{
		count = bms_num_members(reached);
		foreach(cell, links)
		{
			if (bms_overlap(lfirst(cell), reached))
				reached = bms_join(reached, bms_intersect(lfirst(cell), allowed));
		}
	}
	return reached;
}

/* The sets of FROM items that one condition, or one item and its LATERAL references, tie together. */
static List *
links_of(Query *query, List *items, List *conditions)
{
	List *links = NIL;
	ListCell *cell;

	foreach(cell, conditions)
		links = lappend(links, own_relids(lfirst(cell)));
	foreach(cell, items)
		links = lappend(links, bms_join(jointree_relids(lfirst(cell)), lateral_relids(query, lfirst(cell))));
	return links;
}

/* The last stream whose removal leaves the others tied together by conditions that do not need it; or NULL. */
static Node *
last_removable(Query *query, List *items, List *streams, List *conditions)
{
	for (int i = list_length(streams) - 1; i >= 0; i--)
	{
		List *others = list_delete_nth_cell(list_copy(streams), i);
		Bitmapset *allowed = bms_difference(relids_of_items(items), jointree_relids(list_nth(streams, i)));
		List *usable = NIL;
		ListCell *cell;

		foreach(cell, conditions)
		{
			if (bms_is_subset(own_relids(lfirst(cell)), allowed))
				usable = lappend(usable, lfirst(cell));
		}
		if (bms_is_subset(relids_of_items(others), linked_to(jointree_relids(linitial(others)), links_of(query, items, usable), allowed)))
			return list_nth(streams, i);
	}
	return NULL;
}

/* Leaves the others a join that can evict, or failing that, one that is no cross join. */
static Node *
last_to_join(Query *query, List *items, List *streams, List *conditions)
{
	List *time_bounds = NIL;
	ListCell *cell;

	foreach(cell, conditions)
	{
		if (time_distances_of(lfirst(cell)) != NIL)
			time_bounds = lappend(time_bounds, lfirst(cell));
	}

	Node *last = last_removable(query, items, streams, time_bounds);

	if (last == NULL)
		last = last_removable(query, items, streams, conditions);
	return last != NULL ? last : llast(streams);
}

/* The streams that a window or static table is tied to, by itself or through others like it. */
static List *
tied_streams(Node *item, List *streams, List *links, const Bitmapset *not_streams)
{
	Bitmapset *group = linked_to(jointree_relids(item), links, not_streams);
	Bitmapset *neighbours = NULL;
	List *tied = NIL;
	ListCell *cell;

	foreach(cell, links)
	{
		if (bms_overlap(lfirst(cell), group))
			neighbours = bms_add_members(neighbours, lfirst(cell));
	}
	foreach(cell, streams)
	{
		if (bms_overlap(jointree_relids(lfirst(cell)), neighbours))
			tied = lappend(tied, lfirst(cell));
	}
	return tied;
}

static bool
is_bridge(Node *item, List *streams, List *links, const Bitmapset *not_streams)
{
	return list_length(tied_streams(item, streams, links, not_streams)) > 1;
}

/* A static table cannot follow a join whose rows are taken back, but may precede it. */
static bool
must_precede_join(const Planner *planner, Query *query, Node *item)
{
	bool is_function = IsA(item, RangeTblRef) && rt_fetch(((RangeTblRef *) item)->rtindex, query->rtable)->rtekind == RTE_FUNCTION;

	return !planner->maintains && !is_function && reads_weighted_rows(planner, query);
}

/* The streams on the right of the last join.  Only last_to_join() sees the ties that a bridge makes. */
static List *
right_streams(const Planner *planner, Query *query, List *items, List *streams, List *conditions)
{
	List *links = links_of(query, items, conditions);
	Bitmapset *not_streams = bms_difference(relids_of_items(items), relids_of_items(streams));
	bool bridged = false;
	ListCell *cell;

	foreach(cell, list_difference_ptr(items, streams))
		bridged = bridged || is_bridge(lfirst(cell), streams, links, not_streams);
	if (planner->maintains && !bridged)
		return right_of_last_join(query, streams, conditions);
	return list_make1(last_to_join(query, items, streams, conditions));
}

/*
 * Other items go below the join only if it needs them.  Above it they take no
 * room in its state, and a window there still follows the watermark.
 */
static void
cut_inner_join(Planner *planner, Query *query, Node **tree, List *items, List *streams, List *conditions)
{
	List *links = links_of(query, items, conditions);
	Bitmapset *all = relids_of_items(items);
	Bitmapset *not_streams = bms_difference(all, relids_of_items(streams));
	List *last = right_streams(planner, query, items, streams, conditions);
	Meeting meeting = {.type = JOIN_INNER, .items = {list_difference_ptr(streams, last), last}};
	RangeTblRef *reference = makeNode(RangeTblRef);
	List *above = list_make1(reference);
	List *later_conditions = NIL;
	ListCell *cell;

	foreach(cell, list_difference_ptr(items, streams))
	{
		Bitmapset *needs = lateral_relids(query, lfirst(cell));
		int side = bms_is_subset(needs, relids_of_items(meeting.items[LEFT_SIDE])) ? LEFT_SIDE : RIGHT_SIDE;
		List *tied = tied_streams(lfirst(cell), streams, links, not_streams);
		bool precedes = list_length(tied) == 1 && must_precede_join(planner, query, lfirst(cell));

		if (precedes)
			side = list_member_ptr(last, linitial(tied)) ? RIGHT_SIDE : LEFT_SIDE;
		if ((precedes || list_length(tied) > 1) && bms_is_subset(needs, relids_of_items(meeting.items[side])))
			meeting.items[side] = lappend(meeting.items[side], lfirst(cell));
		else
			above = lappend(above, lfirst(cell));
	}

	Bitmapset *left = relids_of_items(meeting.items[LEFT_SIDE]);
	Bitmapset *right = relids_of_items(meeting.items[RIGHT_SIDE]);

	foreach(cell, conditions)
	{
		Node *condition = lfirst(cell);
		bool has_sublink = checkExprHasSubLink(condition);

		if (filters_side(JOIN_INNER, LEFT_SIDE, condition, left) || filters_side(JOIN_INNER, RIGHT_SIDE, condition, right) ||
			(!has_sublink && bms_is_subset(own_relids(condition), bms_union(left, right))))
			meeting.conditions = lappend(meeting.conditions, condition);
		else
			later_conditions = lappend(later_conditions, condition);
	}
	*tree = (Node *) makeFromExpr(above, conjunction_of(later_conditions));
	cut_meeting(planner, query, &meeting, reference);
}

static bool
has_stream(Query *query, Node *item)
{
	return bms_overlap(jointree_relids(item), stream_relids(query));
}

/*
 * Moves the conditions on the preserved side of a one-sided join into that side,
 * where a join of streams may need them for its key and its bounds.  Returns the rest.
 */
static List *
push_into_preserved_side(JoinExpr *join, List *conditions)
{
	Node **side = join->jointype == JOIN_RIGHT ? &join->rarg : &join->larg;
	List *pushed = NIL;
	ListCell *cell;

	if (join->jointype == JOIN_FULL)
		return conditions;
	foreach(cell, conditions)
	{
		if (bms_is_subset(own_relids(lfirst(cell)), jointree_relids(*side)) && !contain_volatile_functions(lfirst(cell)))
			pushed = lappend(pushed, lfirst(cell));
	}
	if (pushed != NIL)
		*side = (Node *) makeFromExpr(list_make1(*side), conjunction_of(pushed));
	return list_difference_ptr(conditions, pushed);
}

/* The part of the join tree at "tree" holds all the query's streams, which are several. */
static void
cut_tree(Planner *planner, Query *query, Node **tree)
{
	List *conditions = NIL;
	List *items = inner_items(*tree, &conditions);
	List *streams = NIL;
	ListCell *cell;

	check_stack_depth();
	if (planner->maintains)
		conditions = with_common_conditions_apart(conditions);
	foreach(cell, items)
	{
		if (has_stream(query, lfirst(cell)))
			streams = lappend(streams, lfirst(cell));
	}
	if (list_length(streams) > 1)
	{
		cut_inner_join(planner, query, tree, items, streams, conditions);
		return;
	}

	JoinExpr *join = linitial_node(JoinExpr, streams);
	Node *reordered = planner->maintains ? with_semi_join_first(query, join) : NULL;

	if (reordered != NULL)
	{
		*tree = (Node *) makeFromExpr(lcons(reordered, list_delete_ptr(items, join)), conjunction_of(conditions));
		cut_tree(planner, query, tree);
		return;
	}
	conditions = push_into_preserved_side(join, conditions);
	if (!has_stream(query, join->larg) || !has_stream(query, join->rarg))
	{
		*tree = (Node *) makeFromExpr(items, conjunction_of(conditions));
		cut_tree(planner, query, has_stream(query, join->larg) ? &join->larg : &join->rarg);
		return;
	}

	Meeting meeting = {join->jointype, {list_make1(join->larg), list_make1(join->rarg)}, conjuncts_of(join->quals)};
	RangeTblRef *reference = makeNode(RangeTblRef);

	if (planner->maintains)
		meeting.conditions = with_common_conditions_apart(meeting.conditions);
	foreach(cell, items)
	{
		if (lfirst(cell) == join)
			lfirst(cell) = reference;
	}
	*tree = (Node *) makeFromExpr(items, conjunction_of(conditions));
	cut_meeting(planner, query, &meeting, reference);
}

void
cut_join(Planner *planner, Query *query)
{
	check_chain_length(bms_num_members(stream_relids(query)) - 1);
	cut_tree(planner, query, (Node **) &query->jointree);
}
