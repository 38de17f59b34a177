/*
 * Cutting a maintained query where it needs a ranking.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/typcache.h"

#include "plan/rank_cut.h"
#include "plan/rank_node.h"

void
check_sortable_key(const Planner *planner, const SortGroupClause *key, Node *expr, const char *clause)
{
	const TypeCacheEntry *type = lookup_type_cache(exprType(expr), TYPECACHE_LT_OPR | TYPECACHE_EQ_OPR);

	if (!OidIsValid(type->lt_opr) || key->eqop != type->eq_opr)
		plan_refuse(planner, psprintf("Its %s has a key of type %s that is not compared by a default ordering.", clause, format_type_be(type->type_id)),
					"Cast the key to a type that can be sorted, and do not sort it with USING.");
}

/* The query goes on to select from the ranking, with its junk entries, which a later LIMIT may sort by. */
static void
cut_ranking(Planner *planner, Query *query, List *keys, const char *what, RankSpec spec)
{
	List *exprs = without_repeats(get_sortgrouplist_exprs(keys, query->targetList));
	ListCell *cell;

	foreach(cell, keys)
		check_sortable_key(planner, lfirst(cell), get_sortgroupclause_expr(lfirst(cell), query->targetList), what);
	spec.nkeys = list_length(exprs);
	spec.sorts = palloc(list_length(query->sortClause) * sizeof(SortColumn));
	foreach(cell, query->targetList)
	{
		TargetEntry *entry = lfirst(cell);

		entry->expr = (Expr *) var_holding((Node *) entry->expr, position_or_append(&exprs, entry->expr));
	}
	foreach(cell, query->sortClause)
	{
		SortGroupClause *clause = lfirst(cell);
		int column = castNode(Var, get_sortgroupclause_expr(clause, query->targetList))->varattno - 1;

		if (column >= spec.nkeys)
			spec.sorts[spec.nsorts++] = (SortColumn){column, clause->sortop, clause->nulls_first};
	}

	PlanNode *input = fragment_node_create(planner, extract_rows(query, exprs), false);

	replace_from_clause(query, node_placeholder(planner, rank_node_create(input, spec)), NULL);
}

void
check_sorted_distinct(const Planner *planner, const Query *query)
{
	/* PostgreSQL calls those before or after it picks the rows, as its plan happens to be. */
	if (query->hasTargetSRFs && query->sortClause != NIL)
		plan_refuse(planner, "It has DISTINCT ON, ORDER BY and a set-returning function in one select list.", "Move the function to FROM, or to an outer query.");
}

/* A table has no order, so sorting alone has no effect, unless it repeats rows. */
void
drop_order(const Planner *planner, Query *query)
{
	if (expression_returns_set((Node *) list_copy_tail(query->targetList, count_nonjunk_tlist_entries(query->targetList))))
		plan_refuse(planner, "Its ORDER BY has a set-returning function that is not selected.", "Select it too, or remove the ORDER BY.");
	query->sortClause = NIL;
	drop_junk_entries(query);
	update_query_flags(query);
}

/* Entries that only a GROUP BY or a window needed would widen the rows that are kept. */
void
drop_spent_entries(Query *query)
{
	List *clauses = list_concat_copy(query->sortClause, query->distinctClause);
	List *kept = NIL;
	ListCell *cell;

	foreach(cell, query->targetList)
	{
		TargetEntry *entry = lfirst(cell);

		if (entry->resjunk && get_sortgroupref_clause_noerr(entry->ressortgroupref, clauses) == NULL)
			continue;
		kept = lappend(kept, entry);
		entry->resno = (AttrNumber) list_length(kept);
	}
	query->targetList = kept;
}

/* SQL cannot say this, so the keys lead the ORDER BY, with no operator to sort by. */
void
limit_for_each(Query *query, List *keys)
{
	ListCell *cell;

	foreach(cell, keys)
		lfirst_node(SortGroupClause, cell)->sortop = InvalidOid;
	query->sortClause = list_concat_copy(keys, query->sortClause);
}

List *
limit_keys(const Query *query)
{
	List *keys = NIL;
	ListCell *cell;

	foreach(cell, query->sortClause)
	{
		if (OidIsValid(lfirst_node(SortGroupClause, cell)->sortop))
			break;
		keys = lappend(keys, lfirst(cell));
	}
	return keys;
}

void
cut_distinct_and_limit(Planner *planner, Query *query)
{
	drop_spent_entries(query);
	if (query->distinctClause != NIL)
	{
		check_uncorrelated(planner, query, "DISTINCT");
		if (query->hasDistinctOn)
		{
			check_sorted_distinct(planner, query);
			cut_ranking(planner, query, query->distinctClause, "DISTINCT ON", (RankSpec){.end = 1});
		}
		else
		{
			query->groupClause = query->distinctClause;
			cut_aggregate(planner, query);
		}
		query->distinctClause = NIL;
		query->hasDistinctOn = false;
	}

	bool with_ties = query->limitOption == LIMIT_OPTION_WITH_TIES;
	RowRange range = take_row_range(planner, query);

	query->limitOption = LIMIT_OPTION_COUNT;
	if (range.first > 0 || range.end != RANK_NO_END)
	{
		check_uncorrelated(planner, query, "LIMIT or OFFSET");
		cut_ranking(planner, query, limit_keys(query), "correlated LIMIT", (RankSpec){.first = range.first, .end = range.end, .with_ties = with_ties});
	}
	drop_order(planner, query);
}
