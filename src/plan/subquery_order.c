/*
 * PostgreSQL hands on a sorted subquery's rows in order, and people count on that, as
 * in SELECT json_agg(s) FROM (... ORDER BY score LIMIT 10) s.  Weighted rows have no
 * order, so it is written into the LIMIT, DISTINCT ON, aggregate or window that needs it.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_clause.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

#include "plan/planner.h"
#include "plan/subquery_order.h"

typedef struct InputOrder
{
	List *columns; /* Vars */
	List *clauses; /* a SortGroupClause for each, whose reference means nothing */
} InputOrder;

typedef struct CallSearch
{
	const Query *query;
	List *calls;
} CallSearch;

/* Appends the order to a list of clauses, and what it sorts by to the entries that those refer to. */
static void
add_order(InputOrder order, List **clauses, List **entries)
{
	ListCell *column;
	ListCell *model;

	forboth(column, order.columns, model, order.clauses)
	{
		TargetEntry *entry = makeTargetEntry(copyObject(lfirst(column)), (AttrNumber) (list_length(*entries) + 1), NULL, true);
		SortGroupClause *clause = copyObject(lfirst(model));

		*entries = lappend(*entries, entry);
		clause->tleSortGroupRef = assignSortGroupRef(entry, *entries);
		*clauses = lappend(*clauses, clause);
	}
}

static bool
could_pass_order_on(const Query *query)
{
	return query->sortClause == NIL && !is_grouped(query) && !query->hasWindowFuncs && (query->distinctClause == NIL || query->hasDistinctOn);
}

void
spell_out_whole_rows(Query *query, int index)
{
	RangeTblEntry *rte = rt_fetch(index, query->rtable);
	List *columns = NIL;
	ListCell *cell;

	if (!bms_is_member(0, columns_read(query, index)))
		return;
	foreach(cell, rte->subquery->targetList)
	{
		TargetEntry *entry = lfirst(cell);

		if (!entry->resjunk)
			columns = lappend(columns, makeTargetEntry((Expr *) makeVarFromTargetEntry(index, entry), entry->resno, NULL, false));
	}
	*query = *(Query *) ReplaceVarsFromTargetList((Node *) query, index, 0, rte, columns, 0, REPLACEVARS_REPORT_ERROR, 0, NULL);
}

static void
select_junk_entry(RangeTblEntry *rte, TargetEntry *entry)
{
	Query *select = rte->subquery;
	ListCell *cell;

	select->targetList = list_delete_ptr(select->targetList, entry);
	select->targetList = list_insert_nth(select->targetList, count_nonjunk_tlist_entries(select->targetList), entry);
	entry->resjunk = false;
	entry->resname = "sort_key";
	rte->eref->colnames = lappend(rte->eref->colnames, makeString(entry->resname));
	foreach(cell, select->targetList)
		lfirst_node(TargetEntry, cell)->resno = (AttrNumber) (foreach_current_index(cell) + 1);
}

/* Makes the subquery select what it sorts by.  This may replace the query's expressions by copies. */
static InputOrder
input_order(Query *query)
{
	List *items = query->jointree->fromlist;
	int index = list_length(items) == 1 && IsA(linitial(items), RangeTblRef) ? linitial_node(RangeTblRef, items)->rtindex : 0;
	Query *select = index != 0 ? rt_fetch(index, query->rtable)->subquery : NULL;
	InputOrder order = {0};
	ListCell *cell;

	check_stack_depth();
	if (select == NULL || !reads_stream(select))
		return order;
	pass_order_on(select);
	if (select->sortClause == NIL)
		return order;
	spell_out_whole_rows(query, index);

	RangeTblEntry *rte = rt_fetch(index, query->rtable);

	order.clauses = rte->subquery->sortClause;
	foreach(cell, order.clauses)
	{
		TargetEntry *entry = get_sortgroupclause_tle(lfirst(cell), rte->subquery->targetList);

		if (entry->resjunk)
			select_junk_entry(rte, entry);
		order.columns = lappend(order.columns, makeVarFromTargetEntry(index, entry));
	}
	return order;
}

void
pass_order_on(Query *query)
{
	if (!could_pass_order_on(query))
		return;

	InputOrder order = input_order(query);

	add_order(order, &query->sortClause, &query->targetList);
}

static bool
is_built_in_among(Oid function, const char *const *prefixes)
{
	for (; function < FirstNormalObjectId && *prefixes != NULL; prefixes++)
	{
		if (strncmp(get_func_name(function), *prefixes, strlen(*prefixes)) == 0)
			return true;
	}
	return false;
}

static bool
aggregate_lacks_order(const Aggref *aggref)
{
	static const char *const collectors[] = {"array_agg", "string_agg", "json", "xmlagg", NULL};

	return aggref->aggkind == AGGKIND_NORMAL && aggref->aggorder == NIL && aggref->aggdistinct == NIL && !aggref->aggstar &&
		   (aggref->aggfnoid >= FirstNormalObjectId || is_built_in_among(aggref->aggfnoid, collectors));
}

/* Only where an ORDER BY leaves the call's meaning as it is: one that looks at peers would get others. */
static bool
window_lacks_order(const WindowFunc *call, const WindowClause *window)
{
	static const char *const by_position[] = {"row_number", "lag", "lead", "ntile", "first_value", NULL};
	bool counts_rows = (window->frameOptions & FRAMEOPTION_ROWS) != 0;

	if (window->orderClause != NIL || (window->frameOptions & FRAMEOPTION_EXCLUSION) != 0 ||
		(!counts_rows && (window->frameOptions & FRAMEOPTION_NONDEFAULT) != 0))
		return false;
	return is_built_in_among(call->winfnoid, by_position) || (call->winagg && counts_rows);
}

static bool
find_unordered_calls(Node *node, void *context)
{
	CallSearch *search = context;

	if (node == NULL)
		return false;
	if (IsA(node, Aggref) && ((Aggref *) node)->agglevelsup == 0 && aggregate_lacks_order((Aggref *) node))
		search->calls = lappend(search->calls, node);
	if (IsA(node, WindowFunc) && !is_grouped(search->query) &&
		window_lacks_order((WindowFunc *) node, list_nth(search->query->windowClause, (int) ((WindowFunc *) node)->winref - 1)))
		search->calls = lappend(search->calls, node);
	return expression_tree_walker(node, find_unordered_calls, context);
}

static List *
unordered_calls(const Query *query)
{
	CallSearch search = {query};

	find_unordered_calls((Node *) list_make2(query->targetList, query->havingQual), &search);
	return search.calls;
}

/* It gets a window of its own, since other calls may share the one that it has. */
static void
order_window(Query *query, WindowFunc *call, InputOrder order)
{
	WindowClause *window = copyObject(list_nth(query->windowClause, (int) call->winref - 1));

	query->windowClause = lappend(query->windowClause, window);
	call->winref = window->winref = list_length(query->windowClause);
	add_order(order, &window->orderClause, &query->targetList);
}

static void
take_subquery_order(Query *query)
{
	bool picks_rows = could_pass_order_on(query) && (query->limitCount != NULL || query->limitOffset != NULL || query->hasDistinctOn);
	InputOrder order = picks_rows || unordered_calls(query) != NIL ? input_order(query) : (InputOrder){0};
	ListCell *cell;

	if (order.columns == NIL)
		return;
	if (picks_rows)
		add_order(order, &query->sortClause, &query->targetList);
	foreach(cell, unordered_calls(query))
	{
		if (IsA(lfirst(cell), Aggref))
			add_order(order, &lfirst_node(Aggref, cell)->aggorder, &lfirst_node(Aggref, cell)->args);
		else
			order_window(query, lfirst(cell), order);
	}
}

void
take_subquery_orders(Query *query)
{
	List *levels = all_queries(query);

	/* From the inside, since these copy the subqueries of a level. */
	for (int i = list_length(levels) - 1; i >= 0; i--)
	{
		if (!reads_stream(list_nth(levels, i)))
			continue;
		inline_grouping_keys(list_nth(levels, i));
		take_subquery_order(list_nth(levels, i));
	}
}
