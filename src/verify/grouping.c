/*
 * An aggregate's groups or sessions as one batch.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "verify/verify.h"

char *
sql_expired(const Verification *verification, const Expiry *expiry, TupleDesc columns, const char *prefix, List **exprs)
{
	if (TIMESTAMP_NOT_FINITE(verification->watermark))
		return pstrdup(verification->watermark == NO_WATERMARK ? "false" : "true");

	Oid type = expiry->of_date ? TIMESTAMPOID : getBaseType(TupleDescAttr(columns, expiry->column)->atttypid);
	Timestamp reached = time_plus(verification->watermark, -expiry->lag);
	Datum latest = TimestampGetDatum(expiry->calendar != NULL ? calendar_last_ended(expiry->calendar, reached) : reached);

	return psprintf("%sc%d <= %s", prefix, expiry->column + 1, sql_parameter(exprs, makeConst(type, -1, InvalidOid, sizeof(Timestamp), latest, false, true)));
}

/* Adds a column "session" that numbers each key's sessions.  A row opens one if it starts after all earlier ones have ended. */
static char *
sql_sessions(const WorkTable *input, const char *rows, int nkeys)
{
	int start = nkeys - 1;
	int end = nkeys;
	char *window = psprintf("PARTITION BY %s ORDER BY c%d", sql_partition(sql_sort_keys(input, 0, nkeys - 2)), start);

	return psprintf("(SELECT *, count(*) FILTER (WHERE opens) OVER (%s) AS session"
					" FROM (SELECT *, c%d > max(c%d) OVER (%s ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS opens"
					" FROM %s t WHERE c%d < c%d) t)",
					window, start, end, window, rows, start, end);
}

/* Where it can matter, each group's rows come in the input's order, which a sort by the keys alone would lose. */
static const char *
sql_grouped_rows(const AggregateNode *aggregate, const WorkTable *input, List *sort_keys)
{
	bool ordered = false;
	ListCell *cell;

	foreach(cell, aggregate->aggrefs)
		ordered |= aggregate_may_depend_on_order(lfirst(cell));

	const char *rows = ordered ? sql_numbered(input) : input->name;

	if (aggregate->by_session)
		rows = sql_sessions(input, rows, aggregate->nkeys);
	return ordered ? psprintf("(SELECT * FROM %s t ORDER BY %s)", rows, sql_list(lappend(sort_keys, "n"))) : rows;
}

/* "set" is the number of a grouping set, or -1. */
static void
add_groups(Workspace *workspace, const AggregateNode *aggregate, const WorkTable *input, int set, WorkTable *output)
{
	int nkeys = aggregate->nkeys;
	List *grouped = aggregate->by_session ? list_make1("session") : NIL;
	List *sort_keys = list_copy(grouped);
	List *targets = NIL;
	List *exprs = NIL;
	ListCell *cell;
	ListCell *var;

	for (int key = 0; key < nkeys; key++)
	{
		if (aggregate->by_session && key >= nkeys - 2)
			targets = lappend(targets, psprintf("%s(c%d)", key == nkeys - 2 ? "min" : "max", key + 1));
		else if (set >= 0 && key == nkeys - 1)
			targets = lappend(targets, psprintf("%d", set));
		else if (set >= 0 && !bms_is_member(key, list_nth(aggregate->grouping_sets, set)))
			targets = lappend(targets, sql_null(&exprs, output, key));
		else
		{
			targets = lappend(targets, psprintf("l.c%d", key + 1));
			grouped = lappend(grouped, llast(targets));
			sort_keys = lappend(sort_keys, sql_sortable(input, key));
		}
	}
	foreach(cell, aggregate->aggrefs)
	{
		targets = lappend(targets, sql_parameter(&exprs, lfirst(cell)));

		/* These follow from the keys, but the parser cannot know. */
		foreach(var, own_vars((Node *) lfirst_node(Aggref, cell)->aggdirectargs))
			grouped = lappend(grouped, psprintf("l.c%d", lfirst_node(Var, var)->varattno));
	}

	char *sql = psprintf("SELECT %s FROM %s l %s%s", sql_list(targets), sql_grouped_rows(aggregate, input, sort_keys),
						 grouped != NIL ? "GROUP BY " : "HAVING true", sql_list(grouped));

	work_run(workspace, work_parse(workspace, sql, exprs, input->width), output);
}

/* Does the aggregate's ORDER BY leave open the order of some values that differ? */
static bool
has_ties(Workspace *workspace, const AggregateNode *aggregate, const Aggref *aggref, const WorkTable *input)
{
	List *order = aggref->aggdistinct != NIL ? aggref->aggdistinct : aggref->aggorder;
	List *keys = aggregate->grouping_sets != NIL ? NIL : sql_sort_keys(input, 0, aggregate->nkeys - (aggregate->by_session ? 2 : 0));
	List *unsorted = NIL;
	ListCell *cell;

	if (order == NIL || !aggregate_keeps_order(aggref))
		return order == NIL;
	foreach(cell, aggref->args)
	{
		const TargetEntry *entry = lfirst(cell);

		if (!IsA(entry->expr, Var))
			continue;

		char *key = sql_sortable(input, ((Var *) entry->expr)->varattno - 1);

		if (entry->ressortgroupref != 0 && get_sortgroupref_clause_noerr(entry->ressortgroupref, order) != NULL)
			keys = lappend(keys, key);
		else
			unsorted = lappend(unsorted, key);
	}
	return unsorted != NIL &&
		   work_select(workspace, "SELECT FROM (SELECT dense_rank() OVER (PARTITION BY %s ORDER BY %s) AS place FROM %s) t WHERE place > 1 LIMIT 1",
					   sql_partition(keys), sql_list(unsorted), input->name)
				   ->rows > 0;
}

static WorkTable *
final_groups(Verification *verification, const AggregateNode *aggregate, WorkTable *groups)
{
	List *exprs = NIL;
	char *sql = psprintf("SELECT * FROM %s WHERE %s", groups->name, sql_expired(verification, &aggregate->expiry, groups->columns, "", &exprs));
	WorkTable *closed = work_run(verification->workspace, work_parse(verification->workspace, sql, exprs, 0), NULL);

	verification->open_groups += groups->rows - closed->rows;
	work_table_drop(groups);
	return closed;
}

NodeResult
evaluate_aggregate(Verification *verification, const AggregateNode *aggregate, NodeResult input)
{
	Workspace *workspace = verification->workspace;
	NodeResult result = {work_table_create(workspace, aggregate->node.columns), palloc(aggregate->node.columns->natts * sizeof(Leeway))};
	ListCell *cell;

	if (aggregate->grouping_sets == NIL)
		add_groups(workspace, aggregate, input.table, -1, result.table);
	for (int set = 0; set < list_length(aggregate->grouping_sets); set++)
		add_groups(workspace, aggregate, input.table, set, result.table);

	memcpy(result.leeway, input.leeway, aggregate->nkeys * sizeof(Leeway));
	foreach(cell, aggregate->aggrefs)
		result.leeway[aggregate->nkeys + foreach_current_index(cell)] =
			leeway_of_aggregate(verification, lfirst(cell), input.leeway, has_ties(workspace, aggregate, lfirst(cell), input.table));
	work_table_drop(input.table);

	if (aggregate->by_session && aggregate->expiry.column >= 0 && verification->watermark != NO_WATERMARK)
		verification->doubts |= DOUBT_SESSIONS;
	if (aggregate->emission == EMIT_FINAL)
		result.table = final_groups(verification, aggregate, result.table);
	return result;
}
