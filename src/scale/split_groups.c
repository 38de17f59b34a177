/*
 * Cutting a SELECT at its GROUP BY.
 *
 * The nodes group by all its keys, and the merge by its grouping sets.  The values
 * of a DISTINCT aggregate are further keys on the nodes, unless each is on one node.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "parser/parse_coerce.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "plan/planner.h"
#include "plan/query_build.h"
#include "plan/window_call.h"
#include "scale/partial_aggregate.h"
#include "scale/split_select.h"

typedef struct Grouping
{
	Query *query;
	const Locality *locality;
	bool whole;
	bool regroups;
	Query *node;
	List *keys; /* without join aliases; they are the node's first columns */
	bool sends_values;
	const char *reason;
} Grouping;

static Node *
without_join_aliases(Query *query, Node *expr)
{
	ListCell *cell;

	foreach(cell, query->rtable)
	{
		if (lfirst_node(RangeTblEntry, cell)->joinmergedcols > 0)
			return flatten_join_alias_vars(NULL, query, expr);
	}
	return expr;
}

static Node *
column_reader(const TargetEntry *column)
{
	return (Node *) var_holding((Node *) column->expr, column->resno - 1);
}

static TargetEntry *
node_column(Grouping *grouping, Node *expr)
{
	TargetEntry *column = tlist_member((Expr *) expr, grouping->node->targetList);
	const char *name = IsA(expr, Aggref) ? get_func_name(((Aggref *) expr)->aggfnoid) : expr_name(grouping->query, expr);

	return column != NULL ? column : split_add_column(grouping->node, expr, name);
}

static Node *
further_key(Grouping *grouping, Node *expr)
{
	TargetEntry *column = node_column(grouping, expr);

	if (column->ressortgroupref == 0)
		grouping->node->groupClause = lappend(grouping->node->groupClause, key_clause(grouping->node, column));
	return column_reader(column);
}

/* Repeats do not matter to it, so the merge can run it over the nodes' values. */
static Node *
over_sent_values(Grouping *grouping, Aggref *aggref)
{
	Node *filter = (Node *) aggref->aggfilter;
	ListCell *cell;

	foreach(cell, aggref->args)
	{
		TargetEntry *argument = lfirst(cell);
		Node *value = (Node *) argument->expr;

		/* An argument is not evaluated for the rows that its FILTER rejects. */
		if (!IsA(value, Const))
			argument->expr = (Expr *) further_key(grouping, filter != NULL && !IsA(value, Var) ? make_case(filter, value, NULL) : value);
	}
	if (filter != NULL)
		aggref->aggfilter = (Expr *) further_key(grouping, filter);

	/* Without a key, a node would send a row even if it had none. */
	if (grouping->node->groupClause == NIL)
		(void) further_key(grouping, makeBoolConst(true, false));
	return (Node *) aggref;
}

static Node *
merged_aggregate(Grouping *grouping, Aggref *aggref)
{
	bool by_values = aggref->aggdistinct != NIL && grouping->sends_values;
	List *partials = by_values ? NIL : partial_aggregates_of(aggref);
	const char *name = get_func_name(aggref->aggfnoid);
	ListCell *cell;

	if ((by_values || list_length(partials) > 1) && contain_volatile_functions((Node *) aggref))
		grouping->reason = psprintf("Aggregate %s would evaluate a volatile function twice for a row.", name);
	if (by_values)
		return over_sent_values(grouping, aggref);
	if (partials == NIL || (list_length(aggref->args) > 1 && reads_sorted_rows(grouping->query)))
	{
		grouping->reason = psprintf("Aggregate %s%s cannot be merged from the nodes' results, and is not grouped by the distribution column.",
									name, aggref->aggorder != NIL || partials != NIL ? ", over sorted rows," : "");
		return (Node *) aggref;
	}
	foreach(cell, partials)
		lfirst(cell) = column_reader(node_column(grouping, lfirst(cell)));
	return merge_of_partials(aggref, partials);
}

static Node *
cast_like(Node *expr, Node *model)
{
	return coerce_to_target_type(NULL, expr, exprType(expr), exprType(model), exprTypmod(model), COERCION_EXPLICIT, COERCE_EXPLICIT_CAST, -1);
}

/* Does a COLLATE clause decide its collation? */
static bool
collates_explicitly(Node *node, void *context)
{
	if (node == NULL || IsA(node, SubLink))
		return false;
	if (IsA(node, CollateExpr))
		return true;
	if (!IsA(node, List) && !IsA(node, TargetEntry) && !IsA(node, CaseWhen) && (IsA(node, SortGroupClause) || !OidIsValid(exprCollation(node))))
		return false;
	return expression_tree_walker(node, collates_explicitly, context);
}

/* A column's collation would not override another column's, as that of a COLLATE clause does. */
static Node *
collate_like(Node *expr, Node *model)
{
	if (!collates_explicitly(model, NULL))
		return expr;

	CollateExpr *collated = makeNode(CollateExpr);

	collated->arg = (Expr *) expr;
	collated->collOid = exprCollation(model);
	collated->location = -1;
	return (Node *) collated;
}

static Node *
read_key(const Grouping *grouping, Node *expr)
{
	Node *plain = without_join_aliases(grouping->query, expr);
	ListCell *cell;

	foreach(cell, grouping->keys)
	{
		if (equal(plain, lfirst(cell)))
			return collate_like((Node *) var_holding(expr, foreach_current_index(cell)), expr);
	}
	return NULL;
}

static bool
is_aggregate_of(const Node *node, int depth)
{
	return IsA(node, Aggref) && (int) ((const Aggref *) node)->agglevelsup == depth;
}

static Node *
read_node_columns(Node *node, int depth, void *context)
{
	Grouping *grouping = context;
	bool is_column = IsA(node, Var) && (int) ((Var *) node)->varlevelsup == depth;
	bool tells_set = grouping->whole && IsA(node, GroupingFunc) && (int) ((GroupingFunc *) node)->agglevelsup == depth;

	/* The parser lets a subquery use only the keys that are plain columns. */
	if (!is_column && !tells_set && !is_aggregate_of(node, depth))
		return depth == 0 && !IsA(node, Const) ? read_key(grouping, node) : NULL;

	Node *local = copyObject(node);

	IncrementVarSublevelsUp(local, -depth, depth);
	if (is_column)
		return moved_inwards(read_key(grouping, local), depth);
	if (!grouping->whole)
		return moved_inwards(collate_like(cast_like(merged_aggregate(grouping, (Aggref *) local), node), node), depth);

	Node *value = column_reader(node_column(grouping, local));

	return moved_inwards(collate_like(grouping->regroups ? (Node *) make_any_value(value) : value, node), depth);
}

static Node *
aggregate_if_ungrouped(Node *node, int depth, void *grouping)
{
	if (is_aggregate_of(node, depth) || (depth == 0 && read_key(grouping, node) != NULL))
		return copyObject(node);
	if (!IsA(node, Var) || (int) ((Var *) node)->varlevelsup != depth)
		return NULL;

	Var *local = (Var *) copyObject(node);

	local->varlevelsup = 0;
	return read_key(grouping, (Node *) local) != NULL ? NULL : moved_inwards(cast_like((Node *) make_any_value((Node *) local), node), depth);
}

void
aggregate_dependent_columns(Query *query)
{
	if (query->constraintDeps == NIL)
		return;

	Grouping grouping = {.query = query, .keys = (List *) without_join_aliases(query, (Node *) get_sortgrouplist_exprs(query->groupClause, query->targetList))};

	query->targetList = (List *) map_nodes((Node *) query->targetList, aggregate_if_ungrouped, &grouping);
	query->havingQual = map_nodes(query->havingQual, aggregate_if_ungrouped, &grouping);
	query->hasAggs = true;
}

/* Results can be added up if no value is on two nodes, and no further key parts a node's own. */
static Node *
note_distinct_aggregate(Node *node, int depth, void *context)
{
	Grouping *grouping = context;
	const Aggref *aggref = (const Aggref *) node;

	if (is_aggregate_of(node, depth) && aggref->aggdistinct != NIL)
		grouping->sends_values |= depth > 0 || list_length(aggref->args) != 1 || grouping->query->groupingSets != NIL ||
								  !locality_keeps_together(grouping->locality, linitial(aggref->aggdistinct), aggref->args) ||
								  !equal(partial_aggregates_of(aggref), list_make1(node));
	return NULL;
}

static bool
has_session(const Query *query)
{
	ListCell *cell;

	foreach(cell, query->rtable)
	{
		if (window_call_of(lfirst(cell)).kind == WINDOW_SESSION)
			return true;
	}
	return false;
}

static bool
has_date(List *exprs)
{
	ListCell *cell;

	foreach(cell, exprs)
	{
		if (getBaseType(exprType(lfirst(cell))) == DATEOID)
			return true;
	}
	return false;
}

/* Its FROM, WHERE and GROUP BY, with the keys as columns. */
static Query *
select_keys(Grouping *grouping)
{
	Query *query = grouping->query;
	Query *node = extract_rows(query, NIL);
	ListCell *cell;

	node->groupClause = copyObject(query->groupClause);
	foreach(cell, query->groupClause)
	{
		TargetEntry *key = get_sortgroupclause_tle(lfirst(cell), query->targetList);

		split_add_column(node, (Node *) key->expr, key->resjunk ? expr_name(query, (Node *) key->expr) : key->resname)->ressortgroupref = key->ressortgroupref;
		grouping->keys = lappend(grouping->keys, without_join_aliases(query, (Node *) key->expr));
	}
	if (grouping->whole)
	{
		node->groupingSets = query->groupingSets;
		node->groupDistinct = query->groupDistinct;
		node->havingQual = query->havingQual;
	}
	return node;
}

static List *
merged_targets(Grouping *grouping)
{
	List *targets = copyObject(grouping->query->targetList);
	ListCell *cell;

	foreach(cell, targets)
	{
		TargetEntry *entry = lfirst(cell);
		bool is_key = entry->ressortgroupref != 0 && get_sortgroupref_clause_noerr(entry->ressortgroupref, grouping->query->groupClause) != NULL;

		/* A constant reads the key only if it is that key's own entry. */
		entry->expr = (Expr *) (is_key ? read_key(grouping, (Node *) entry->expr) : map_nodes((Node *) entry->expr, read_node_columns, grouping));
	}
	return targets;
}

void
split_groups(Split *split, Query *query, const Locality *locality, bool whole)
{
	Grouping grouping = {.query = query, .locality = locality, .whole = whole};
	ListCell *cell;

	if (!whole && has_session(query))
	{
		split->reason = "A session window is not grouped by the distribution column.";
		return;
	}
	grouping.node = select_keys(&grouping);

	/* Only a GROUP BY waits for the end of a date's day. */
	grouping.regroups = !whole || (split->mode == OUTPUT_APPEND && query->groupingSets == NIL && has_date(grouping.keys));
	if (!whole)
		(void) map_nodes((Node *) list_make2(query->targetList, query->havingQual), note_distinct_aggregate, &grouping);

	List *targets = merged_targets(&grouping);
	Node *having = whole ? NULL : map_nodes(query->havingQual, read_node_columns, &grouping);

	if (grouping.reason != NULL)
	{
		split->reason = grouping.reason;
		return;
	}
	if (grouping.node->targetList == NIL)
		split_add_column(grouping.node, (Node *) make_aggregate(F_COUNT_, INT8OID, NULL), "count");
	foreach(cell, common_group_clauses(query))
		split->key_columns = bms_add_member(split->key_columns, get_sortgroupclause_tle(lfirst(cell), grouping.node->targetList)->resno);
	if (!grouping.regroups)
		drop_grouping(query);
	query->targetList = targets;
	query->havingQual = having;
	split_read_parts(query, grouping.node);
	split->kind = grouping.sends_values ? SPLIT_MERGED_VALUES : SPLIT_MERGED;
	split->waits = true;
	split->regroups = grouping.regroups;
	split->node = grouping.node;
}
