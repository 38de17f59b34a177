/*
 * Finding the subqueries of a maintained query, and the place in its join tree
 * where each is joined.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"

#include "plan/join_tree.h"
#include "plan/subquery.h"
#include "plan/subquery_order.h"
#include "plan/window_call.h"

/* The outer values of a subquery are a copy of the FROM clause, so nesting can double a query at each level. */
#define MAX_SELECTS 2000

/* Where the subqueries in some expressions go: in the ON clause of an outer join there are two places. */
typedef struct Places
{
	OuterRows *sides[2];
	List *guards;
	bool truth_only;
} Places;

static Node *replace_subqueries(Node *node, void *context);

void
check_select_count(const Planner *planner, int selects)
{
	if (selects > MAX_SELECTS)
		ereport(ERROR,
				(errcode(ERRCODE_STATEMENT_TOO_COMPLEX),
				 errmsg("the subqueries of streaming query \"%s\" expand to more than %d SELECTs", planner->request->name, MAX_SELECTS),
				 errhint("Split it into several queries, each reading the sink of the last.")));
}

static OuterRows
outer_rows(Planner *planner, Query *query, Node *tree)
{
	return (OuterRows){planner, query, tree, tree, NIL};
}

static Node *
replace_with(Node *node, const Places *places, List *guards, bool truth_only)
{
	Places inner = {{places->sides[0], places->sides[1]}, guards, truth_only};

	return replace_subqueries(node, &inner);
}

static Node *
replace_sublink(SubLink *link, const Places *places)
{
	if (!is_function_of_row(link->testexpr))
		plan_refuse(places->sides[0]->planner, "It compares a window function or a set-returning function with the rows of a subquery.",
					"Compute the function in a subquery in FROM, and compare its column.");
	for (int side = 0; side < 2 && places->sides[side] != NULL; side++)
	{
		OuterRows *outer = places->sides[side];

		if (!bms_is_subset(own_relids((Node *) link), jointree_relids(outer->tree)))
			continue;
		outer->guards = places->guards;

		Node *value = subquery_value(outer, link, places->truth_only);

		/* It may have brought subqueries from the inner target list. */
		outer->guards = NIL;
		return replace_with(value, places, places->guards, false);
	}
	plan_refuse(places->sides[0]->planner, "A subquery in an outer join refers to more than one side of that join.",
				"Compute its value as a column of one side, or move the condition to WHERE.");
}

/* PostgreSQL stops at the first operand that decides, and so must the subqueries in the later ones. */
static List *
replace_in_turn(List *operands, const Places *places, const BoolExpr *connective)
{
	List *guards = list_copy(places->guards);
	List *replaced = NIL;
	ListCell *cell;

	foreach(cell, operands)
	{
		Node *operand = replace_with(lfirst(cell), places, guards, connective != NULL && places->truth_only);

		replaced = lappend(replaced, operand);
		if (connective == NULL)
			guards = lappend(guards, make_null_test(operand, IS_NULL));
		else
			guards = lappend(guards, make_boolean_test(operand, connective->boolop == OR_EXPR ? IS_NOT_TRUE : IS_NOT_FALSE));
	}
	return replaced;
}

static Node *
read_case_operand(Node *node, int depth, void *operand)
{
	if (IsA(node, CaseExpr) || IsA(node, ArrayCoerceExpr))
		return copyObject(node);
	return IsA(node, CaseTestExpr) ? copyObject(operand) : NULL;
}

static Node *
replace_in_case(CaseExpr *choice, const Places *places)
{
	List *guards = list_copy(places->guards);
	ListCell *cell;

	choice->arg = (Expr *) replace_with((Node *) choice->arg, places, guards, false);
	foreach(cell, choice->args)
	{
		CaseWhen *branch = lfirst(cell);

		branch->expr = (Expr *) replace_with((Node *) branch->expr, places, guards, true);

		Node *test = choice->arg != NULL ? map_nodes((Node *) branch->expr, read_case_operand, choice->arg) : (Node *) branch->expr;

		guards = lappend(guards, test);
		branch->result = (Expr *) replace_with((Node *) branch->result, places, guards, false);
		llast(guards) = make_boolean_test(test, IS_NOT_TRUE);
	}
	choice->defresult = (Expr *) replace_with((Node *) choice->defresult, places, guards, false);
	return (Node *) choice;
}

static Node *
replace_subqueries(Node *node, void *context)
{
	const Places *places = context;
	Places operands = {{places->sides[0], places->sides[1]}, places->guards, false};

	check_stack_depth();
	if (node == NULL || !reads_stream(node))
		return node;
	if (IsA(node, SubLink) && reads_stream(((SubLink *) node)->subselect))
		return replace_sublink((SubLink *) node, places);
	if (IsA(node, CaseExpr))
		return replace_in_case(copyObject((CaseExpr *) node), places);
	if (is_andclause(node) || is_orclause(node))
		return (Node *) makeBoolExpr(((BoolExpr *) node)->boolop, replace_in_turn(((BoolExpr *) node)->args, places, (BoolExpr *) node), -1);
	if (IsA(node, CoalesceExpr))
	{
		CoalesceExpr *choice = copyObject((CoalesceExpr *) node);

		choice->args = replace_in_turn(choice->args, places, NULL);
		return (Node *) choice;
	}

	/* Their arguments are computed for all rows, whatever is around them. */
	if (IsA(node, Aggref) || IsA(node, WindowFunc))
		operands.guards = NIL;
	if (IsA(node, Aggref) && ((Aggref *) node)->aggfilter != NULL)
	{
		Aggref *aggref = copyObject((Aggref *) node);

		aggref->aggfilter = (Expr *) replace_with((Node *) aggref->aggfilter, places, NIL, true);
		operands.guards = list_make1(aggref->aggfilter);
		node = (Node *) aggref;
	}
	return expression_tree_mutator(node, replace_subqueries, &operands);
}

static Node *rewrite_tree(Planner *planner, Query *query, Node *tree);

static RangeTblEntry *
entry_of(Query *query, Node *item)
{
	return IsA(item, RangeTblRef) ? rt_fetch(((RangeTblRef *) item)->rtindex, query->rtable) : NULL;
}

static bool
is_lateral_stream(Query *query, Node *item)
{
	RangeTblEntry *rte = entry_of(query, item);

	return rte != NULL && rte->rtekind == RTE_SUBQUERY && reads_stream(rte) && is_correlated(rte->subquery);
}

/* Returns the conditions that take the place of its references to the rows on its left. */
static List *
decorrelate_lateral(Planner *planner, Query *query, Node *left, Node *item)
{
	OuterRows outer = outer_rows(planner, query, left);
	RangeTblEntry *rte = entry_of(query, item);
	int index = ((RangeTblRef *) item)->rtindex;

	if (!bms_is_subset(lateral_relids(query, item), jointree_relids(left)))
		plan_refuse(planner, "A LATERAL subquery inside an outer join refers to a FROM item outside that join.",
					"Move the conditions that relate them to the join's ON clause.");
	if (bms_is_member(0, columns_read(query, index)))
		plan_refuse(planner, "It uses the whole row of a LATERAL subquery that an outer join can make NULL.", "List the subquery's columns, as in ROW(s.a, s.b).");

	List *conditions = decorrelate(&outer, rte->subquery, index, USE_ROWS);

	rte->lateral = false;
	name_columns(rte);
	return conditions;
}

static void
rewrite_outer_join(Planner *planner, Query *query, JoinExpr *join)
{
	List *conditions = conjuncts_of(join->quals);

	join->larg = rewrite_tree(planner, query, join->larg);
	if (join->jointype == JOIN_LEFT && is_lateral_stream(query, join->rarg))
		conditions = list_concat(conditions, decorrelate_lateral(planner, query, join->larg, join->rarg));
	join->rarg = rewrite_tree(planner, query, join->rarg);

	OuterRows left = outer_rows(planner, query, join->larg);
	OuterRows right = outer_rows(planner, query, join->rarg);

	join->quals = replace_subqueries(conjunction_of(conditions), &(Places){{&left, &right}, NIL, true});
	join->larg = left.tree;
	join->rarg = right.tree;
}

/* Has an outer join that refers to earlier FROM items take them into its preserved side. */
static void
absorb_earlier_items(Planner *planner, Query *query, JoinExpr *join, Node *earlier)
{
	if (join->jointype == JOIN_FULL)
		plan_refuse(planner, "A FULL JOIN refers to a FROM item outside it, or to the query around it.",
					"Move the conditions that relate them to WHERE.");
	if (join->jointype == JOIN_RIGHT)
	{
		Node *preserved = join->rarg;

		join->rarg = join->larg;
		join->larg = preserved;
		join->jointype = rt_fetch(join->rtindex, query->rtable)->jointype = JOIN_LEFT;
	}
	if (!bms_is_empty(bms_difference(own_relids(join->rarg), jointree_relids(join->rarg))))
		plan_refuse(planner, "A join on the nullable side of an outer join refers to the query around it.",
					"Move the conditions that relate them to the outer join's ON clause.");
	join->larg = (Node *) makeFromExpr(list_make2(earlier, join->larg), NULL);
}

/* Removes from the list the conditions that need no other FROM items, and gives the items with them. */
static Node *
filtered_items(List *items, List **conditions)
{
	Bitmapset *relids = jointree_relids((Node *) makeFromExpr(items, NULL));
	List *taken = NIL;
	ListCell *cell;

	foreach(cell, *conditions)
	{
		if (!reads_stream(lfirst(cell)) && bms_is_subset(own_relids(lfirst(cell)), relids))
			taken = lappend(taken, lfirst(cell));
	}
	*conditions = list_difference_ptr(*conditions, taken);
	return (Node *) makeFromExpr(items, conjunction_of(taken));
}

static bool
must_absorb(Query *query, Node *join)
{
	Bitmapset *inside = jointree_relids(join);

	return !bms_is_subset(own_relids(join), inside) ||
		   (!bms_is_empty(lateral_relids(query, join)) && bms_overlap(inside, stream_relids(query)));
}

static bool
has_subqueries(Query *query, Node *join)
{
	Bitmapset *streams = bms_intersect(jointree_relids(join), stream_relids(query));
	int index = -1;

	while ((index = bms_next_member(streams, index)) >= 0)
	{
		if (rt_fetch(index, query->rtable)->lateral)
			return true;
	}
	return reads_stream(join);
}

/* For a function or VALUES with a subquery among its arguments.  Returns the earlier items, with the subquery joined. */
static Node *
rewrite_arguments(Planner *planner, Query *query, Node *earlier, RangeTblEntry *rte)
{
	OuterRows outer = outer_rows(planner, query, earlier);
	Places places = {{&outer, NULL}, NIL, false};

	rte->functions = (List *) replace_subqueries((Node *) rte->functions, &places);
	rte->tablefunc = (TableFunc *) replace_subqueries((Node *) rte->tablefunc, &places);
	rte->values_lists = (List *) replace_subqueries((Node *) rte->values_lists, &places);
	rte->lateral = true;
	return outer.tree;
}

/* Rewrites the items of an inner join, which may add to its conditions or take from them. */
static List *
rewrite_items(Planner *planner, Query *query, List *items, List **conditions)
{
	List *done = NIL;
	ListCell *cell;

	foreach(cell, items)
	{
		Node *item = lfirst(cell);
		RangeTblEntry *rte = entry_of(query, item);

		if (rte == NULL)
		{
			if (done != NIL && must_absorb(query, item))
			{
				absorb_earlier_items(planner, query, (JoinExpr *) item, filtered_items(done, conditions));
				done = NIL;
			}

			/* A subquery inside it must not be asked about the rows that WHERE removes. */
			if (((JoinExpr *) item)->jointype == JOIN_LEFT && has_subqueries(query, item))
				((JoinExpr *) item)->larg = filtered_items(list_make1(((JoinExpr *) item)->larg), conditions);
			rewrite_outer_join(planner, query, (JoinExpr *) item);
		}
		else if (is_lateral_stream(query, item))
		{
			done = list_make1(filtered_items(done, conditions));
			*conditions = list_concat(*conditions, decorrelate_lateral(planner, query, linitial(done), item));
		}
		else if (rte->rtekind != RTE_SUBQUERY && rte->rtekind != RTE_NAMEDTUPLESTORE && reads_stream(rte))
			done = list_make1(rewrite_arguments(planner, query, filtered_items(done, conditions), rte));
		done = lappend(done, item);
	}
	return done;
}

static Node *
rewrite_tree(Planner *planner, Query *query, Node *tree)
{
	List *conditions = NIL;
	List *plain = NIL;
	List *later = NIL;
	ListCell *cell;

	check_stack_depth();

	List *items = inner_items(tree, &conditions);

	items = rewrite_items(planner, query, items, &conditions);
	foreach(cell, conditions)
	{
		if (!reads_stream(lfirst(cell)))
			plain = lappend(plain, lfirst(cell));
	}

	if (list_length(items) == 1 && conditions == NIL)
		return linitial(items);

	OuterRows outer = outer_rows(planner, query, (Node *) makeFromExpr(items, conjunction_of(plain)));

	/* Semi and anti joins go first, since they leave fewer rows. */
	foreach(cell, list_difference_ptr(conditions, plain))
	{
		if (!bms_is_subset(own_relids(lfirst(cell)), jointree_relids(outer.tree)) || !join_as_filter(&outer, lfirst(cell)))
			later = lappend(later, lfirst(cell));
	}
	foreach(cell, later)
	{
		Node *condition = replace_subqueries(lfirst(cell), &(Places){{&outer, NULL}, NIL, true});

		outer.tree = (Node *) makeFromExpr(list_make1(outer.tree), condition);
	}
	return outer.tree;
}

/* Is there a subquery that is computed for each group, and not for each row? */
static bool
has_group_subquery(Node *node, void *context)
{
	if (node == NULL || IsA(node, Aggref))
		return false;
	if (IsA(node, TargetEntry) && ((TargetEntry *) node)->ressortgroupref != 0 &&
		get_sortgroupref_clause_noerr(((TargetEntry *) node)->ressortgroupref, ((Query *) context)->groupClause) != NULL)
		return false;
	return IsA(node, SubLink) ? reads_stream(node) : expression_tree_walker(node, has_group_subquery, context);
}

/* Takes out of the join tree the session windows that can stay above all joins, where the grouping looks for them. */
static List *
take_sessions(Query *query)
{
	List *conditions = NIL;
	List *items = inner_items((Node *) query->jointree, &conditions);
	List *sessions = NIL;
	ListCell *cell;

	foreach(cell, items)
	{
		RangeTblEntry *rte = entry_of(query, lfirst(cell));
		Node *others = (Node *) makeFromExpr(list_difference_ptr(items, list_make1(lfirst(cell))), conjunction_of(conditions));

		if (rte != NULL && window_call_of(rte).kind == WINDOW_SESSION && bms_is_empty(lateral_relids(query, others)))
			sessions = lappend(sessions, lfirst(cell));
	}
	query->jointree = makeFromExpr(list_difference_ptr(items, sessions), conjunction_of(conditions));
	return sessions;
}

static void
rewrite_query(Planner *planner, Query *query, int *selects)
{
	ListCell *cell;

	check_stack_depth();
	check_select_count(planner, ++*selects);
	if (reads_stream(query->limitCount) || reads_stream(query->limitOffset))
		plan_refuse(planner, "Its LIMIT or OFFSET is a subquery.", "Write the number itself.");
	if (is_grouped(query) && (has_group_subquery((Node *) query->targetList, query) || reads_stream(query->havingQual)))
		split_grouping(planner, query);
	for (int index = 1; index <= list_length(query->rtable); index++)
	{
		RangeTblRef item = {T_RangeTblRef, index};

		if (is_lateral_stream(query, (Node *) &item) && !is_nullable((Node *) query->jointree, bms_make_singleton(index)))
			spell_out_whole_rows(query, index);
	}

	List *sessions = take_sessions(query);
	List *conditions = NIL;
	Node *tree = rewrite_tree(planner, query, (Node *) query->jointree);
	OuterRows outer = outer_rows(planner, query, tree);

	query->targetList = (List *) replace_subqueries((Node *) query->targetList, &(Places){{&outer, NULL}, NIL, false});

	List *items = inner_items(outer.tree, &conditions);

	query->jointree = makeFromExpr(list_concat(items, sessions), conjunction_of(conditions));
	update_query_flags(query);
	foreach(cell, query->rtable)
	{
		RangeTblEntry *rte = lfirst(cell);

		if (rte->rtekind == RTE_SUBQUERY && reads_stream(rte))
			rewrite_query(planner, rte->subquery, selects);
	}
	simplify_outer_joins(query);
	feed_constant_inputs(planner, query);
}

/* Each reference to a source needs a node of its own, and some have been copied. */
static void
separate_sources(Planner *planner, Query *query)
{
	List *seen = NIL;
	ListCell *cell;

	foreach(cell, placeholders_in((Node *) query))
	{
		RangeTblEntry *rte = lfirst(cell);
		PlanNode *node = placeholder_node(planner, rte);

		if (list_member_ptr(seen, node))
			rte->enrname = node_placeholder(planner, source_node_create(planner, ((SourceNode *) node)->index))->enrname;
		else
			seen = lappend(seen, node);
	}
}

void
subqueries_to_joins(Planner *planner, Query *query)
{
	int selects = 0;

	take_subquery_orders(query);
	rewrite_query(planner, query, &selects);
	separate_sources(planner, query);
}
