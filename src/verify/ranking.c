/*
 * The nodes that only a maintained query has, each as a SELECT.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "plan/over_node.h"
#include "plan/rank_node.h"
#include "verify/verify.h"

static char *
sql_operator(Oid opno)
{
	HeapTuple tuple = SearchSysCache1(OPEROID, ObjectIdGetDatum(opno));

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for operator %u", opno);

	Form_pg_operator form = (Form_pg_operator) GETSTRUCT(tuple);
	char *text = psprintf("OPERATOR(%s.%s)", quote_identifier(get_namespace_name(form->oprnamespace)), NameStr(form->oprname));

	ReleaseSysCache(tuple);
	return text;
}

static const char *
sql_order(const RankSpec *spec)
{
	List *items = NIL;

	for (int i = 0; i < spec->nsorts; i++)
		items = lappend(items, psprintf("c%d USING %s NULLS %s", spec->sorts[i].column + 1, sql_operator(spec->sorts[i].sortop),
										spec->sorts[i].nulls_first ? "FIRST" : "LAST"));
	return items != NIL ? psprintf("ORDER BY %s", sql_list(items)) : "";
}

/* A class is the rows of a key that tie.  They lie from "low" up to "high" among the key's, and are numbered in a row. */
WorkTable *
rank_candidates(Workspace *workspace, const PlanNode *node, const WorkTable *rows)
{
	const RankSpec *spec = rank_node_spec(node);
	const char *columns = sql_list(sql_columns("", 0, rows->width));
	const char *end = psprintf(spec->with_ties ? "CASE WHEN low < " INT64_FORMAT " THEN high ELSE 0 END" : "least(high, " INT64_FORMAT ")", spec->end);

	return work_select(workspace,
					   "SELECT %s, n, n - (place - 1 - low), quota FROM (SELECT *, row_number() OVER () AS n, %s - greatest(low, " INT64_FORMAT ") AS quota"
					   " FROM (SELECT *, row_number() OVER w AS place, rank() OVER w - 1 AS low, count(*) OVER w AS high"
					   " FROM %s WINDOW w AS (PARTITION BY %s %s)) t) t WHERE quota > 0 AND %s",
					   columns, end, spec->first, rows->name, sql_partition(sql_sort_keys(rows, 0, spec->nkeys)), sql_order(spec),
					   spec->first < spec->end ? "true" : "false");
}

WorkTable *
first_candidates(Workspace *workspace, const WorkTable *candidates, int width)
{
	return work_select(workspace, "SELECT %s FROM %s WHERE c%d - c%d < c%d", sql_list(sql_columns("", 0, width)), candidates->name,
					   width + 1, width + 2, width + 3);
}

NodeResult
evaluate_repeat(Verification *verification, NodeResult input)
{
	WorkTable *copies = work_select(verification->workspace, "SELECT %s FROM %s, pg_catalog.generate_series(1, c%d)",
									sql_list(sql_columns("", 0, input.table->width - 1)), input.table->name, input.table->width);

	work_table_drop(input.table);
	return (NodeResult){copies, input.leeway};
}

NodeResult
evaluate_over(Verification *verification, const PlanNode *node, NodeResult input)
{
	Query *query = over_node_query(node);
	NodeResult result = {
		work_run_fragment(verification->workspace, query, list_make1(input.table)),
		leeway_of_fragment(verification, query, list_make1(&input)),
	};

	work_table_drop(input.table);
	return result;
}
