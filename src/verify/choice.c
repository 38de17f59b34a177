/*
 * Where a query ends by picking among rows, any pick is right: the row of a key in
 * DISTINCT ON, the rows of a LIMIT, and those that tie at the edge of a top N.
 *
 * The rows are put in classes, each with a quota.  That is filled first with rows
 * whose output the sink holds, then with those that have no output.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"

#include "plan/rank_node.h"
#include "plan/row_wise.h"
#include "plan/top_node.h"
#include "verify/verify.h"

/* Candidates have a row's columns, and then its number, its class and the class's quota. */
static WorkTable *
classify(Workspace *workspace, const WorkTable *rows, int width, List *keys, const char *quota)
{
	return work_select(workspace,
					   "SELECT * FROM (SELECT %s, min(n) OVER class, %s AS quota FROM %s t WINDOW class AS (PARTITION BY %s)) t WHERE quota > 0",
					   sql_list(lappend(sql_columns("", 0, width), "n")), quota, sql_numbered(rows), sql_partition(keys));
}

/* How many of a class's rows, which are adjacent, lie in the range. */
static char *
sql_quota_in(RowRange range)
{
	return psprintf("least(max(n) OVER class, " INT64_FORMAT ") - greatest(min(n) OVER class - 1, " INT64_FORMAT ")", range.end, range.first);
}

/* "outputs" are result rows, each followed by its candidate's number. */
static WorkTable *
pick(Verification *verification, const WorkTable *candidates, const WorkTable *outputs, const Leeway *leeway)
{
	Workspace *workspace = verification->workspace;
	int width = verification->sink->width;
	const char *keys = sql_partition(sql_exact_keys(verification, leeway));
	const char *classes = psprintf("(SELECT c%d AS n, c%d AS class, c%d AS quota FROM %s) c",
								   candidates->width - 2, candidates->width - 1, candidates->width, candidates->name);
	const char *cast = cast_like_sink(verification, outputs)->name;
	WorkTable *held = work_select(workspace,
								  "SELECT n, bool_and(held) FROM (SELECT n, row_number() OVER (PARTITION BY %s, class ORDER BY n)"
								  " <= count(*) FILTER (WHERE n IS NULL) OVER (PARTITION BY %s) AS held"
								  " FROM (SELECT %s FROM %s o JOIN %s ON n = o.c%d UNION ALL SELECT *, NULL, NULL FROM %s) t) t GROUP BY n",
								  keys, keys, sql_list(lappend(sql_columns("o.", 0, width), "n, class")), cast, classes, width + 1, verification->sink->name);

	return work_select(workspace,
					   "SELECT %s FROM %s o JOIN (SELECT n, quota,"
					   " row_number() OVER (PARTITION BY class ORDER BY h.c2 IS NOT TRUE, h.c2 IS FALSE, n) AS place"
					   " FROM %s LEFT JOIN %s h ON h.c1 = n) t ON n = o.c%d WHERE place <= quota",
					   sql_list(sql_columns("o.", 0, width)), cast, classes, held->name, width + 1);
}

static bool
selects_columns(const Query *fragment, TupleDesc columns, int count)
{
	Query *copy = copyObjectImpl(fragment);

	for (int i = 0; i < count; i++)
		(void) select_input_column(copy, columns, i);
	return list_length(copy->targetList) == list_length(fragment->targetList);
}

static WorkTable *
choose_after_operator(Verification *verification, const FragmentNode *root, const Leeway *leeway)
{
	const PlanNode *node = linitial(root->node.inputs);
	WorkTable *rows = linitial(verification->last_inputs);
	int nkeys = node->kind == NODE_DEDUP ? dedup_node_key_count(node) : 0;
	WorkTable *candidates = rows;
	Query *numbered = copyObject(root->query);

	if (node->kind == NODE_DEDUP || node->kind == NODE_LIMIT)
		candidates = classify(verification->workspace, rows, rows->width, sql_sort_keys(rows, 0, nkeys),
							  node->kind == NODE_DEDUP ? "1" : sql_quota_in(limit_node_range(node)));
	else
		nkeys = node->kind == NODE_TOP ? top_node_spec(node)->rank.nkeys : rank_node_spec(node)->nkeys;

	/* Without its key, a row of the sink could stand for several classes. */
	if (!selects_columns(root->query, node->columns, nkeys))
		verification->doubts |= DOUBT_CHOICE;
	(void) sort_by_arrival(numbered, node->columns);
	llast_node(TargetEntry, numbered->targetList)->resjunk = false;
	return pick(verification, candidates, work_run_fragment(verification->workspace, numbered, list_make1(candidates)), leeway);
}

static bool
read_count(Node *expr, int64 *count)
{
	const Const *value = (const Const *) eval_const_expressions(NULL, expr);

	if (value != NULL && IsA(value, Const) && !value->constisnull)
		*count = DatumGetInt64(value->constvalue);
	return value == NULL || IsA(value, Const);
}

static List *
sql_clauses(const WorkTable *rows, const Query *query, List *clauses)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, clauses)
		columns = lappend(columns, sql_sortable(rows, get_sortgroupclause_tle(lfirst(cell), query->targetList)->resno - 1));
	return columns;
}

static WorkTable *
choose_among_ties(Verification *verification, const FragmentNode *root, const Leeway *leeway)
{
	Workspace *workspace = verification->workspace;
	Query *all = copyObject(root->query);
	int width = root->node.columns->natts;
	RowRange range = {0, PG_INT64_MAX};
	bool is_limited = all->limitCount != NULL || all->limitOffset != NULL;
	List *keys = all->hasDistinctOn && !is_limited ? all->distinctClause : NIL;
	ListCell *cell;

	if ((!is_limited && keys == NIL) || all->limitOption == LIMIT_OPTION_WITH_TIES ||
		!read_count(all->limitOffset, &range.first) || !read_count(all->limitCount, &range.end))
		return NULL;
	range.end = range.first + Min(range.end, PG_INT64_MAX - range.first);
	all->limitCount = all->limitOffset = NULL;
	if (keys != NIL)
	{
		all->distinctClause = NIL;
		all->hasDistinctOn = false;
	}
	foreach(cell, all->targetList)
		lfirst_node(TargetEntry, cell)->resjunk = false;

	WorkTable *rows = work_run_fragment(workspace, all, verification->last_inputs);
	const char *quota = keys == NIL ? sql_quota_in(range) :
									  psprintf("(min(n) OVER class = min(n) OVER (PARTITION BY %s))::integer", sql_list(sql_clauses(rows, all, keys)));
	WorkTable *candidates = classify(workspace, rows, width, sql_clauses(rows, all, list_concat_copy(keys, all->sortClause)), quota);

	return pick(verification, candidates, work_select(workspace, "SELECT %s FROM %s", sql_list(sql_columns("", 0, width + 1)), candidates->name), leeway);
}

WorkTable *
choose_like_sink(Verification *verification, const Leeway *leeway)
{
	const FragmentNode *root = verification->root;

	if (verification->last_inputs == NIL && !verification->plan->maintains)
		return NULL;
	return root->whole ? choose_among_ties(verification, root, leeway) : choose_after_operator(verification, root, leeway);
}
