/*
 * Cutting a SELECT into the part that each node runs, and the part that merges the nodes' results.
 *
 * There is one cut, at the first step that needs rows of several nodes.  Both parts
 * are only ever turned into text, so they lack what the parser would add again.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "common/int.h"
#include "mb/pg_wchar.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "plan/custom_node.h"
#include "plan/nulling.h"
#include "plan/query_build.h"
#include "plan/window_call.h"
#include "scale/split_select.h"

typedef struct Cutter
{
	const Distribution *distribution;
	Split split;
} Cutter;

/* The deparser prints a subquery's names only if they are given as an alias. */
static void
name_subqueries(Query *query)
{
	ListCell *cell;

	foreach(cell, all_range_entries((Node *) query))
	{
		RangeTblEntry *rte = lfirst(cell);
		ListCell *name;
		ListCell *entry;

		if (rte->rtekind != RTE_SUBQUERY)
			continue;

		/* A set operation is printed with the names of its first branch. */
		bool renames = rte->subquery->setOperations != NULL;

		forboth(name, rte->eref->colnames, entry, rte->subquery->targetList)
			renames |= strcmp(strVal(lfirst(name)), lfirst_node(TargetEntry, entry)->resname) != 0;
		rte->alias = makeAlias(rte->eref->aliasname, renames ? rte->eref->colnames : NIL);
	}
}

/* From 18 on, a grouped SELECT reads a join's inputs even where the join's alias hides them, which would not parse again. */
static bool
drop_join_aliases(Node *node, void *context)
{
	Query *query = context;
	JoinExpr *join = (JoinExpr *) node;

	if (node == NULL)
		return false;
	if (IsA(node, JoinExpr) && join->alias != NULL && !bms_is_member(InvalidAttrNumber, columns_read(query, join->rtindex)))
		join->alias = rt_fetch(join->rtindex, query->rtable)->alias = NULL;
	return expression_tree_walker(node, drop_join_aliases, context);
}

Query *
split_prepare(const QueryPlan *plan)
{
	Query *query = copyObject(plan->planner->request->query);
	ListCell *cell;

	AcquireRewriteLocks(query, true, false);
	query = linitial_node(Query, QueryRewrite(query));
	forget_nulling_joins(plan->planner, query);
	inline_ctes(plan->planner, query);

	/* Inner levels go first, since an outer one copies them. */
	List *levels = all_queries(query);

	for (int i = list_length(levels) - 1; i >= 0; i--)
	{
		Query *level = list_nth(levels, i);

		if (query_has_group_entry(level))
			(void) drop_join_aliases((Node *) level->jointree, level);
		inline_grouping_keys(level);
		aggregate_dependent_columns(level);
	}
	foreach(cell, all_range_entries((Node *) query))
		lfirst_node(RangeTblEntry, cell)->securityQuals = NIL;
	name_subqueries(query);
	return query;
}

static bool
has_column(const Query *select, const char *name)
{
	ListCell *cell;

	foreach(cell, select->targetList)
	{
		const TargetEntry *entry = lfirst(cell);

		if (!entry->resjunk && strcmp(entry->resname, name) == 0)
			return true;
	}
	return false;
}

TargetEntry *
split_add_column(Query *select, Node *expr, const char *name)
{
	char *stem = pstrdup(name != NULL && strcmp(name, "?column?") != 0 ? name : "expr");
	char *unused = stem;

	for (int number = list_length(select->targetList) + 1; has_column(select, unused); number++)
	{
		char *suffix = psprintf("_%d", number);

		unused = psprintf("%.*s%s", pg_mbcliplen(stem, (int) strlen(stem), NAMEDATALEN - 1 - (int) strlen(suffix)), stem, suffix);
	}

	TargetEntry *column = add_column(select, expr);

	column->resname = unused;
	return column;
}

Query *
split_select_from(Query *inner)
{
	Query *select = select_around(inner);
	ListCell *cell;

	foreach(cell, column_vars(inner, 1))
		add_column(select, lfirst(cell));
	name_subqueries(select);
	return select;
}

void
split_read_parts(Query *merge, const Query *node)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);
	ListCell *cell;

	rte->rtekind = RTE_CTE;
	rte->ctename = pstrdup(PARTS_NAME);
	rte->eref = makeAlias(PARTS_NAME, NIL);
	rte->inFromCl = true;
	foreach(cell, node->targetList)
		rte->eref->colnames = lappend(rte->eref->colnames, makeString(lfirst_node(TargetEntry, cell)->resname));
	merge->setOperations = NULL;
	replace_from_clause(merge, rte, NULL);
}

void
drop_grouping(Query *query)
{
	query->groupClause = query->groupingSets = NIL;
	query->hasAggs = query->groupDistinct = false;
	query->havingQual = NULL;
}

bool
reads_sorted_rows(const Query *query)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, query->rtable)
	{
		const RangeTblEntry *rte = lfirst(cell);

		if (rte->rtekind == RTE_SUBQUERY && (rte->subquery->sortClause != NIL || (!is_grouped(rte->subquery) && reads_sorted_rows(rte->subquery))))
			return true;
	}
	return false;
}

/* Does an ORDER BY decide which rows there are? */
static bool
picks_by_order(const Query *query)
{
	if (query->hasDistinctOn && list_length(query->sortClause) > list_length(query->distinctClause))
		return true;
	return query->sortClause != NIL && (query->limitCount != NULL || query->limitOffset != NULL);
}

/* LIMIT plus OFFSET; NULL unless those are constants. */
static Node *
rows_needed(const Query *query)
{
	const Const *count = (Const *) eval_const_expressions(NULL, query->limitCount);
	const Const *offset = (Const *) eval_const_expressions(NULL, query->limitOffset);
	int64 total;

	if (count == NULL || !IsA(count, Const) || count->constisnull || (offset != NULL && !IsA(offset, Const)) ||
		pg_add_s64_overflow(DatumGetInt64(count->constvalue), offset != NULL && !offset->constisnull ? DatumGetInt64(offset->constvalue) : 0, &total))
		return NULL;
	return (Node *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(total), false, FLOAT8PASSBYVAL);
}

/* The node selects all that the merge selects or sorts by.  Other hidden entries stay so, or they would become keys of a DISTINCT. */
static void
send_columns(Query *merge, Query *node)
{
	List *clauses = list_concat_copy(merge->sortClause, merge->distinctClause);
	List *read = NIL;
	ListCell *cell;

	node->targetList = NIL;
	foreach(cell, merge->targetList)
	{
		TargetEntry *entry = lfirst(cell);
		Node *expr = (Node *) entry->expr;

		if (entry->resjunk && get_sortgroupref_clause_noerr(entry->ressortgroupref, clauses) == NULL)
		{
			entry->resno = (AttrNumber) (list_length(node->targetList) + 1);
			node->targetList = lappend(node->targetList, entry);
			continue;
		}
		split_add_column(node, expr, entry->resjunk ? expr_name(merge, expr) : entry->resname)->ressortgroupref = entry->ressortgroupref;
		entry->expr = (Expr *) var_holding(expr, list_length(read));
		read = lappend(read, entry);
		entry->resno = (AttrNumber) list_length(read);
	}
	merge->targetList = read;
}

/* Each node keeps the rows that could be in the result, and the merge chooses among those. */
static void
split_rows(Split *split, Query *query, Obstacle obstacle)
{
	Query *node = copyObject(query);
	ListCell *cell;

	if ((query->hasDistinctOn || obstacle == OBSTACLE_LIMIT) && query->sortClause == NIL && !is_grouped(query) && reads_sorted_rows(query))
	{
		split->reason = "A LIMIT or DISTINCT ON relies on the ORDER BY of a subquery, and not on one of its own.";
		return;
	}
	if (obstacle == OBSTACLE_UNION && query->targetList == NIL)
	{
		split->reason = "A UNION has no columns.";
		return;
	}
	send_columns(query, node);
	foreach(cell, obstacle == OBSTACLE_UNION ? query->targetList : NIL)
		query->distinctClause = lappend(query->distinctClause, key_clause(query, lfirst(cell)));
	node->limitCount = obstacle == OBSTACLE_LIMIT ? rows_needed(query) : NULL;
	node->limitOffset = NULL;
	if (node->limitCount == NULL && !node->hasDistinctOn)
		node->sortClause = NIL;
	if (obstacle == OBSTACLE_LIMIT)
	{
		query->distinctClause = NIL;
		query->hasDistinctOn = false;
	}
	query->windowClause = NIL;
	query->hasWindowFuncs = false;
	drop_grouping(query);
	if (node->setOperations != NULL || list_length(node->targetList) > list_length(query->targetList))
		node = split_select_from(node);
	split_read_parts(query, node);
	if (picks_by_order(query))
	{
		split->waits = true;
		split->key_columns = bms_add_range(NULL, 1, list_length(node->targetList));
	}
	split->node = node;
}

/* The columns of a FROM item that are among the keys of a SELECT's own steps, or give its "wanted" columns. */
static Bitmapset *
columns_in_keys(Query *query, int index, const Bitmapset *wanted, bool with_groups)
{
	List *clauses = list_concat_copy(query->distinctClause, with_groups ? query->groupClause : NIL);
	List *exprs = NIL;
	Bitmapset *columns = NULL;
	ListCell *cell;

	foreach(cell, query->windowClause)
		clauses = list_concat(list_concat(clauses, lfirst_node(WindowClause, cell)->partitionClause), lfirst_node(WindowClause, cell)->orderClause);
	foreach(cell, query->rtable)
		exprs = lappend(exprs, window_call_of(lfirst(cell)).time);
	foreach(cell, query->targetList)
	{
		if (bms_is_member(lfirst_node(TargetEntry, cell)->resno, wanted))
			exprs = lappend(exprs, lfirst(cell));
	}
	foreach(cell, own_vars((Node *) list_concat(exprs, get_sortgrouplist_exprs(clauses, query->targetList))))
	{
		if (lfirst_node(Var, cell)->varno == index && lfirst_node(Var, cell)->varattno > 0)
			columns = bms_add_member(columns, lfirst_node(Var, cell)->varattno);
	}
	return columns;
}

/* The FROM item through which alone a SELECT reads the sources, if that is a subquery that stands by itself; or 0. */
static int
only_spread_subquery(const Cutter *cutter, Query *query)
{
	int references = source_references(cutter->distribution, (Node *) query);
	ListCell *cell;

	foreach(cell, query->setOperations == NULL ? query->rtable : NIL)
	{
		const RangeTblEntry *rte = lfirst(cell);

		if (rte->rtekind == RTE_SUBQUERY && source_references(cutter->distribution, (Node *) rte->subquery) == references)
			return is_correlated(rte->subquery) ? 0 : foreach_current_index(cell) + 1;
	}
	return 0;
}

/* Returns false if there is nowhere to cut.  Only the groups of a subquery are worth sending as they are, not its rows. */
static bool
cut_level(Cutter *cutter, Query *query, const Bitmapset *wanted)
{
	Split *split = &cutter->split;
	Locality locality = locality_of(cutter->distribution, query);

	if (locality.obstacle != OBSTACLE_NONE)
		split->reason = locality.reason;
	if (locality.obstacle == OBSTACLE_LIMIT || locality.obstacle == OBSTACLE_UNION || (locality.obstacle == OBSTACLE_DISTINCT && !is_grouped(query)))
		split_rows(split, query, locality.obstacle);
	else if (is_grouped(query) && locality.obstacle != OBSTACLE_INPUT && !keeps_custom_state(query))
		split_groups(split, query, &locality, locality.obstacle != OBSTACLE_GROUP);
	if (split->node != NULL)
	{
		split->later_keys = columns_in_keys(query, 1, wanted, false);
		return true;
	}

	int index = only_spread_subquery(cutter, query);

	split->waits |= is_grouped(query) || query->hasWindowFuncs || picks_by_order(query);
	return index != 0 && cut_level(cutter, rt_fetch(index, query->rtable)->subquery, columns_in_keys(query, index, wanted, true));
}

static const char *
unstorable_column(const Query *node)
{
	ListCell *cell;

	if (list_length(node->targetList) >= MaxHeapAttributeNumber)
		return "The nodes would send more columns than a table can have.";
	foreach(cell, node->targetList)
	{
		Oid type = exprType((Node *) lfirst_node(TargetEntry, cell)->expr);

		if (get_typtype(type) == TYPTYPE_PSEUDO)
			return psprintf("The nodes would send a value of type %s, which no table can hold.", format_type_be(type));
	}
	return NULL;
}

static bool
finishes_groups(const Distribution *distribution, Query *node)
{
	ListCell *cell;

	foreach(cell, all_queries(node))
	{
		if ((lfirst(cell) != node || locality_of(distribution, node).obstacle != OBSTACLE_GROUP) && is_grouped(lfirst(cell)) &&
			source_references(distribution, lfirst(cell)) > 0)
			return true;
	}
	return false;
}

/* As in CUBE (1, 2) over two columns that are alike.  A text cannot tell such keys apart. */
static bool
repeats_key_in_sets(Query *query)
{
	ListCell *cell;

	foreach(cell, all_queries(query))
	{
		const Query *level = lfirst(cell);
		List *keys = level->groupingSets != NIL ? get_sortgrouplist_exprs(level->groupClause, level->targetList) : NIL;

		if (list_length(list_concat_unique(NIL, keys)) < list_length(keys))
			return true;
	}
	return false;
}

Split
split_select(const Distribution *distribution, const Query *prepared, OutputMode mode)
{
	Query *query = copyObjectImpl(prepared);
	Cutter cutter = {distribution, {.kind = SPLIT_MERGED, .mode = mode, .merge = query}};
	const char *reason = NULL;

	if (repeats_key_in_sets(query))
		return (Split){.kind = SPLIT_REFUSED, .reason = "Its grouping sets have one expression as two keys."};
	if (locality_of(distribution, query).obstacle == OBSTACLE_NONE)
		return (Split){.kind = SPLIT_DISJOINT, .node = query};
	if (!cut_level(&cutter, query, NULL))
		reason = cutter.split.reason;
	else if (source_references(distribution, (Node *) query) > 0)
		reason = "A subquery reads a source after the nodes' results are merged.";
	else if (mode == OUTPUT_APPEND && cutter.split.waits && cutter.split.key_columns == NULL)
		reason = NO_FINAL_TIME;
	else
		reason = unstorable_column(cutter.split.node);
	if (reason != NULL)
		return (Split){.kind = SPLIT_REFUSED, .reason = reason};
	if (cutter.split.kind == SPLIT_MERGED && finishes_groups(distribution, cutter.split.node))
		cutter.split.kind = SPLIT_AFTER_GROUPS;
	cutter.split.waits &= mode == OUTPUT_APPEND;
	return cutter.split;
}
