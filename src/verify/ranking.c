/*
 * A ranking as one batch, by PostgreSQL's window functions.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "plan/rank_node.h"
#include "plan/top_node.h"
#include "verify/verify.h"

static char *
sql_sort(SortColumn sort)
{
	HeapTuple tuple = SearchSysCache1(OPEROID, ObjectIdGetDatum(sort.sortop));

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for operator %u", sort.sortop);

	Form_pg_operator form = (Form_pg_operator) GETSTRUCT(tuple);
	char *text = psprintf("c%d USING OPERATOR(%s.%s) NULLS %s", sort.column + 1, quote_identifier(get_namespace_name(form->oprnamespace)),
						  NameStr(form->oprname), sort.nulls_first ? "FIRST" : "LAST");

	ReleaseSysCache(tuple);
	return text;
}

/*
 * Each row, and then its "place", "rank" and "dense" rank, and the "last" place of those that tie with it.
 * Of those, the table's order stands in for that of arrival.
 */
static WorkTable *
with_places(Workspace *workspace, const RankSpec *spec, const WorkTable *rows)
{
	const char *partition = sql_partition(sql_sort_keys(rows, 0, spec->nkeys));
	List *order = NIL;

	for (int i = 0; i < spec->nsorts; i++)
		order = lappend(order, sql_sort(spec->sorts[i]));
	return work_select(workspace,
					   "SELECT %s FROM %s t WINDOW ties AS (PARTITION BY %s ORDER BY %s), places AS (PARTITION BY %s ORDER BY %s)",
					   sql_list(lappend(sql_columns("", 0, rows->width), "row_number() OVER places, rank() OVER ties, dense_rank() OVER ties, count(*) OVER ties")),
					   sql_numbered(rows), partition, sql_partition(order), partition, sql_list(lappend(list_copy(order), "n")));
}

/* Are there rows that tie, whose order matters to the result? */
static bool
has_choice(Workspace *workspace, const RankSpec *spec, const WorkTable *placed, bool is_numbered)
{
	int width = spec->columns->natts;
	char *rank = psprintf("c%d", width + 2);
	char *last = psprintf("c%d", width + 4);
	char *is_inside = psprintf("%s > " INT64_FORMAT " AND %s <= " INT64_FORMAT, rank, spec->first, last, spec->with_ties ? RANK_NO_END : spec->end);

	return work_select(workspace, "SELECT 1 FROM %s WHERE %s < %s AND %s <= " INT64_FORMAT " AND %s > " INT64_FORMAT " AND NOT (%s) LIMIT 1",
					   placed->name, rank, last, rank, spec->end, last, spec->first, is_numbered ? "false" : is_inside)
			   ->rows > 0;
}

/* The rows that tie are a class, whose quota is their places in the range. */
static WorkTable *
classify_ties(Workspace *workspace, const RankSpec *spec, const WorkTable *placed, const char *is_due, List *exprs)
{
	int width = spec->columns->natts;
	char *rank = psprintf("c%d", width + 2);
	char *quota = psprintf("least(c%d, " INT64_FORMAT ") - greatest(%s - 1, " INT64_FORMAT ")", width + 4, spec->end, rank, spec->first);
	char *sql = psprintf("SELECT %s, min(n) OVER (PARTITION BY %s), %s FROM %s t WHERE %s > 0 AND %s",
						 sql_list(lappend(sql_columns("", 0, width), "n")), sql_list(lappend(sql_sort_keys(placed, 0, spec->nkeys), rank)),
						 quota, sql_numbered(placed), quota, is_due);

	return work_run(workspace, work_parse(workspace, sql, exprs, 0), NULL);
}

NodeResult
evaluate_ranking(Verification *verification, const PlanNode *node, NodeResult input)
{
	Workspace *workspace = verification->workspace;
	const TopSpec *top = node->kind == NODE_TOP ? top_node_spec(node) : NULL;
	const RankSpec *spec = top != NULL ? &top->rank : rank_node_spec(node);
	int width = spec->columns->natts;
	bool is_numbered = top != NULL && top->is_numbered;
	bool splits_ties = !spec->with_ties || (top == NULL && spec->first > 0);
	WorkTable *placed = with_places(workspace, spec, input.table);
	int number = width + 1 + spec->with_ties + spec->is_dense;
	List *columns = sql_columns("", 0, width);
	List *exprs = NIL;
	const char *is_due = top != NULL && top->output == TOP_FINAL ? sql_expired(verification, &top->expiry, spec->columns, "", &exprs) : "true";
	char *sql = psprintf("SELECT %s FROM %s WHERE c%d > " INT64_FORMAT " AND c%d <= " INT64_FORMAT " AND %s",
						 sql_list(is_numbered ? lappend(columns, psprintf("c%d", number)) : columns), placed->name,
						 splits_ties ? width + 1 : number, spec->first, number, spec->end, is_due);
	NodeResult result = {work_run(workspace, work_parse(workspace, sql, exprs, 0), NULL), palloc0((width + 1) * sizeof(Leeway))};

	memcpy(result.leeway, input.leeway, width * sizeof(Leeway));
	if (splits_ties && has_choice(workspace, spec, placed, is_numbered))
	{
		if (node == linitial(verification->plan->root->inputs) && !is_numbered && !spec->with_ties)
			verification->last_inputs = list_make1(classify_ties(workspace, spec, placed, is_due, exprs));
		else
			verification->doubts |= DOUBT_CHOICE;
	}
	work_table_drop(placed);
	work_table_drop(input.table);
	return result;
}
