/*
 * Whether nodes that each hold a share of the sources can run a SELECT apart.
 *
 * Rows are either spread, so that each is on one node, or whole on every node.
 * A step keeps spread rows spread if those that it brings together have equal keys.
 */
#include "postgres.h"

#include "access/relation.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_agg.h"
#include "parser/parsetree.h"
#include "utils/rel.h"

#include "plan/planner.h"
#include "scale/keys.h"
#include "scale/locality.h"

/* The work on one SELECT. */
typedef struct Analysis
{
	const Distribution *distribution;
	Scope scope;
	Locality result;
	int shares; /* how many have been numbered */
} Analysis;

static Locality analyze_select(const Distribution *distribution, Query *query, const Scope *outer);
static bool analyze_items(Analysis *analysis, Node *tree);

static void
obstruct(Analysis *analysis, Obstacle obstacle, const char *reason)
{
	if (analysis->result.obstacle != OBSTACLE_NONE)
		return;
	analysis->result.obstacle = obstacle;
	analysis->result.reason = reason;
}

static int
source_index(const Distribution *distribution, const RangeTblEntry *rte)
{
	for (int i = 0; i < distribution->nsources && rte->rtekind == RTE_RELATION; i++)
	{
		if (distribution->sources[i].relid == rte->relid)
			return i;
	}
	return -1;
}

int
source_references(const Distribution *distribution, Node *node)
{
	int count = 0;
	ListCell *cell;

	foreach(cell, all_range_entries(node))
		count += source_index(distribution, lfirst(cell)) >= 0;
	return count;
}

static const Key *
output_key(const Locality *locality, int resno)
{
	ListCell *cell;

	foreach(cell, locality->output_keys)
	{
		if (key_column(lfirst(cell)) == resno)
			return lfirst(cell);
	}
	return NULL;
}

bool
locality_is_output_key(const Locality *locality, AttrNumber resno)
{
	const Key *key = output_key(locality, resno);

	return key != NULL && key->places_nulls;
}

static Locality
analyze_subquery(Analysis *analysis, Query *query)
{
	Locality inner = analyze_select(analysis->distribution, query, &analysis->scope);

	if (inner.obstacle != OBSTACLE_NONE)
		obstruct(analysis, OBSTACLE_INPUT, inner.reason);
	return inner;
}

/* Does "x IN (subquery)" compare a key of the row with one of the subquery? */
static bool
looks_up_key(const Scope *scope, const SubLink *link, const Locality *inner)
{
	ListCell *cell;

	foreach(cell, link->subLinkType == ANY_SUBLINK ? conjuncts_of(link->testexpr) : NIL)
	{
		const OpExpr *test = lfirst(cell);

		if (!IsA(test, OpExpr) || list_length(test->args) != 2)
			continue;

		const Param *column = lsecond(test->args);

		while (IsA(column, RelabelType))
			column = (const Param *) ((const RelabelType *) column)->arg;

		const Key *own = key_of(scope, linitial(test->args));
		const Key *other = IsA(column, Param) ? output_key(inner, column->paramid) : NULL;

		if (own != NULL && other != NULL && hashings_match(own->hashing, other->hashing) && hashing_agrees(own->hashing, test->opno, test->inputcollid))
			return true;
	}
	return false;
}

/* "is_condition" says that false and NULL come to the same, so that a NULL on another node does not matter. */
static void
analyze_sublink(Analysis *analysis, const SubLink *link, bool is_condition)
{
	Locality inner = analyze_subquery(analysis, (Query *) link->subselect);

	if (inner.is_spread && !(is_condition && looks_up_key(&analysis->scope, link, &inner)))
		obstruct(analysis, OBSTACLE_INPUT, "A subquery reads a source, and is not tied to the outer row by an equality of the distribution columns.");
}

static bool
analyze_sublinks(Node *node, void *analysis)
{
	if (node == NULL || IsA(node, Query))
		return false;
	if (IsA(node, SubLink))
		analyze_sublink(analysis, (SubLink *) node, false);
	return expression_tree_walker(node, analyze_sublinks, analysis);
}

static void
analyze_conditions(Analysis *analysis, List *conditions)
{
	ListCell *cell;

	foreach(cell, conditions)
	{
		Node *condition = lfirst(cell);

		if (IsA(condition, SubLink))
		{
			analyze_sublink(analysis, (SubLink *) condition, true);
			condition = ((SubLink *) condition)->testexpr;
		}
		analyze_sublinks(condition, analysis);
	}
}

/* It has no column, and so stands for the rows of an item that may have no key. */
static void
add_share(Analysis *analysis, int index)
{
	analysis->scope.keys = lappend(analysis->scope.keys, key_create(index, InvalidAttrNumber, (Hashing){0}, ++analysis->shares, false));
}

static void
add_source(Analysis *analysis, int index, int source)
{
	const Distribution *distribution = analysis->distribution;
	Relation table = relation_open(distribution->sources[source].relid, AccessShareLock);

	add_share(analysis, index);
	for (int i = 0; i < RelationGetNumberOfAttributes(table); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), i);

		if (distribution->possible != NULL ? bms_is_member(column->attnum, distribution->possible[source]) : column->attnum == distribution->columns[source])
			analysis->scope.keys = lappend(analysis->scope.keys,
										   key_create(index, column->attnum, hashing_of(column->atttypid, column->attcollation), analysis->shares, true));
	}
	relation_close(table, NoLock);
}

static void
analyze_entry(Analysis *analysis, int index)
{
	RangeTblEntry *rte = rt_fetch(index, analysis->scope.query->rtable);
	int source = source_index(analysis->distribution, rte);
	ListCell *cell;

	if (source >= 0)
		add_source(analysis, index, source);
	if (rte->rtekind != RTE_SUBQUERY)
	{
		analyze_sublinks((Node *) list_make3(rte->functions, rte->tablefunc, rte->values_lists), analysis);
		return;
	}

	Locality inner = analyze_subquery(analysis, rte->subquery);

	if (inner.is_spread)
		add_share(analysis, index);
	foreach(cell, inner.output_keys)
	{
		const Key *key = lfirst(cell);

		analysis->scope.keys = lappend(analysis->scope.keys, key_create(index, key_column(key), key->hashing, analysis->shares, key->places_nulls));
	}
}

static void
analyze_outer_join(Analysis *analysis, JoinExpr *join)
{
	int first = list_length(analysis->scope.keys);
	int share = analysis->shares + 1;
	bool left = analyze_items(analysis, join->larg);
	bool right = analyze_items(analysis, join->rarg);
	ListCell *cell;

	analyze_conditions(analysis, conjuncts_of(join->quals));
	if ((right && !left && join->jointype != JOIN_RIGHT) || (left && !right && join->jointype != JOIN_LEFT))
		obstruct(analysis, OBSTACLE_INPUT, "An outer join preserves rows that every node has, so no node could tell that one has no match.");
	if (!keys_follow_outer_join(&analysis->scope, join) && left && right)
		obstruct(analysis, OBSTACLE_INPUT, "An outer join of sources has no equality of their distribution columns.");
	for_each_from(cell, analysis->scope.keys, first)
		((Key *) lfirst(cell))->share = share;
}

/* For the items that inner joins combine.  Adds their keys, and returns whether their rows are spread. */
static bool
analyze_items(Analysis *analysis, Node *tree)
{
	Scope *scope = &analysis->scope;
	int first = list_length(scope->keys);
	int share = SHARE_OF_OUTER_ROW;
	List *conditions = NIL;
	ListCell *cell;

	check_stack_depth();
	foreach(cell, inner_items(tree, &conditions))
	{
		if (IsA(lfirst(cell), JoinExpr))
			analyze_outer_join(analysis, lfirst(cell));
		else
			analyze_entry(analysis, lfirst_node(RangeTblRef, cell)->rtindex);
	}
	keys_follow_conditions(scope, conditions);
	analyze_conditions(analysis, conditions);

	for_each_from(cell, scope->keys, first)
	{
		const Key *key = lfirst(cell);

		if (key->share == SHARE_OF_OUTER_ROW)
			scope->keys = foreach_delete_current(scope->keys, cell);
		else if (share == SHARE_OF_OUTER_ROW)
			share = key->share;
		else if (key->share != share)
			obstruct(analysis, OBSTACLE_INPUT, "A join of sources has no equality of their distribution columns.");
	}
	return share != SHARE_OF_OUTER_ROW;
}

bool
locality_keeps_together(const Locality *locality, const SortGroupClause *clause, List *targets)
{
	Node *expr = get_sortgroupclause_expr(unconstify(SortGroupClause *, clause), targets);
	const Key *key = key_of(locality->scope, expr);

	return key != NULL && key->share != SHARE_OF_OUTER_ROW && key->places_nulls && hashing_agrees(key->hashing, clause->eqop, exprCollation(expr));
}

List *
common_group_clauses(const Query *query)
{
	List *common = list_copy(query->groupClause);
	ListCell *set;
	ListCell *cell;

	foreach(set, expand_grouping_sets(query->groupingSets, query->groupDistinct, -1))
	{
		foreach(cell, common)
		{
			if (!list_member_int(lfirst(set), (int) lfirst_node(SortGroupClause, cell)->tleSortGroupRef))
				common = foreach_delete_current(common, cell);
		}
	}
	return common;
}

static bool
has_input_key(const Locality *locality, List *clauses, List *targets)
{
	ListCell *cell;

	foreach(cell, clauses)
	{
		if (locality_keeps_together(locality, lfirst(cell), targets))
			return true;
	}
	return false;
}

static bool
has_output_key(const Locality *locality, List *clauses, List *targets)
{
	ListCell *cell;

	foreach(cell, clauses)
	{
		if (locality_is_output_key(locality, get_sortgroupclause_tle(lfirst(cell), targets)->resno) && locality_keeps_together(locality, lfirst(cell), targets))
			return true;
	}
	return false;
}

static void
find_output_keys(Analysis *analysis, List *common_groups)
{
	Query *query = analysis->scope.query;
	List *never_padded = get_sortgrouplist_exprs(common_groups, query->targetList);
	ListCell *cell;

	foreach(cell, query->targetList)
	{
		const TargetEntry *entry = lfirst(cell);
		const Key *key = key_of(&analysis->scope, (Node *) entry->expr);
		bool may_be_padded = query->groupingSets != NIL && !list_member(never_padded, entry->expr);

		if (key != NULL && key->share != SHARE_OF_OUTER_ROW)
			analysis->result.output_keys = lappend(analysis->result.output_keys,
												   key_create(0, entry->resno, key->hashing, key->share, key->places_nulls && !may_be_padded));
	}
}

static void
analyze_steps(Analysis *analysis)
{
	Query *query = analysis->scope.query;
	const Locality *result = &analysis->result;
	List *groups = common_group_clauses(query);
	ListCell *cell;

	find_output_keys(analysis, groups);
	if (is_grouped(query) && !has_input_key(result, groups, query->targetList))
		obstruct(analysis, OBSTACLE_GROUP, "An aggregate is not grouped by the distribution column.");
	foreach(cell, window_calls_of(query))
	{
		if (!has_output_key(result, window_of(query, lfirst(cell))->partitionClause, query->targetList))
			obstruct(analysis, OBSTACLE_OVER, "A window function is not partitioned by the distribution column.");
	}
	if (query->distinctClause != NIL && !has_output_key(result, query->distinctClause, query->targetList))
		obstruct(analysis, OBSTACLE_DISTINCT, "The keys of a DISTINCT do not include the distribution column.");
}

static bool
is_union_only(const Node *tree)
{
	const SetOperationStmt *operation = (const SetOperationStmt *) tree;

	check_stack_depth();
	return IsA(tree, RangeTblRef) || (operation->op == SETOP_UNION && is_union_only(operation->larg) && is_union_only(operation->rarg));
}

/* Only the result's "is_spread" and "output_keys" are set.  "repeats_go" says that a later step removes repeated rows. */
static Locality
analyze_set_operation(Analysis *analysis, Node *tree, bool repeats_go)
{
	check_stack_depth();
	if (IsA(tree, RangeTblRef))
		return analyze_subquery(analysis, rt_fetch(((RangeTblRef *) tree)->rtindex, analysis->scope.query->rtable)->subquery);

	const SetOperationStmt *operation = (const SetOperationStmt *) tree;
	bool is_last_union = tree == analysis->scope.query->setOperations && !operation->all && is_union_only(tree);
	Locality left = analyze_set_operation(analysis, operation->larg, repeats_go || is_last_union);
	Locality right = analyze_set_operation(analysis, operation->rarg, repeats_go || is_last_union);
	Locality result = {.is_spread = left.is_spread || right.is_spread};
	bool is_keyed = repeats_go || (operation->op == SETOP_UNION && operation->all);
	ListCell *cell;

	if (left.is_spread != right.is_spread)
		obstruct(analysis, OBSTACLE_INPUT, "A set operation has a branch that every node would give in full.");
	foreach(cell, left.output_keys)
	{
		const Key *key = lfirst(cell);
		int column = key_column(key) - 1;
		const Key *other = output_key(&right, column + 1);

		/* A cast to the result's type must keep equal values equal. */
		if (column >= list_length(operation->colTypes) || other == NULL || !hashings_match(key->hashing, other->hashing) ||
			hashing_of(list_nth_oid(operation->colTypes, column), InvalidOid).family != key->hashing.family)
			continue;
		result.output_keys = lappend(result.output_keys, key_create(0, key_column(key), key->hashing, key->share, key->places_nulls && other->places_nulls));
		is_keyed |= key->places_nulls && other->places_nulls && operation->groupClauses != NIL &&
					hashing_agrees(key->hashing, list_nth_node(SortGroupClause, operation->groupClauses, column)->eqop, list_nth_oid(operation->colCollations, column));
	}
	if (result.is_spread && !is_keyed)
		obstruct(analysis, is_last_union ? OBSTACLE_UNION : OBSTACLE_INPUT, "The branches of a set operation do not select their distribution columns in the same place.");
	return result;
}

static Locality
analyze_select(const Distribution *distribution, Query *query, const Scope *outer)
{
	Analysis *analysis = palloc(sizeof(Analysis));
	Locality *result = &analysis->result;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	*analysis = (Analysis){.distribution = distribution, .scope = {outer, query}, .result.scope = &analysis->scope};
	if (query->setOperations != NULL)
	{
		Locality rows = analyze_set_operation(analysis, query->setOperations, false);

		result->is_spread = rows.is_spread;
		result->output_keys = rows.output_keys;
	}
	else
	{
		result->is_spread = analyze_items(analysis, (Node *) query->jointree);
		analyze_sublinks((Node *) list_make2(query->targetList, query->havingQual), analysis);
		if (result->is_spread)
			analyze_steps(analysis);
	}
	analyze_sublinks((Node *) list_make3(query->limitCount, query->limitOffset, query->windowClause), analysis);
	if (result->is_spread && (query->limitCount != NULL || query->limitOffset != NULL))
		obstruct(analysis, OBSTACLE_LIMIT, "A LIMIT or OFFSET counts the rows of all nodes.");
	return *result;
}

Locality
locality_of(const Distribution *distribution, Query *query)
{
	return analyze_select(distribution, query, NULL);
}
