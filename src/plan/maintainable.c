/*
 * What a maintained query cannot have, nor any other after its first retraction.  A row is
 * taken back by computing it again, so all that is computed must depend on the rows alone.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_class.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"

#include "catalog/table.h"
#include "plan/planner.h"

#define CLOCK_HINT "Select the time itself, and compare it with the clock when you read the sink."

/* Of the server's stable functions, these depend on no more than the settings that a query keeps. */
static bool
depends_only_on_settings(Oid function)
{
	static const char *const prefixes[] = {
		"timestamp", "date", "time", "interval", "in_range", "extract", "overlaps", "make_timestamptz", "generate_series",
		"to_char", "to_date", "to_number", "to_timestamp", "to_json", "row_to_json", "array_to_json", "json",
		"concat", "format", "anytextcat", "textanycat", "quote_", "array_to_string", "convert", "length", "pg_column_size",
		"cash_", "money", "numeric", "to_tsvector", "to_tsquery", "plainto_tsquery", "phraseto_tsquery", "websearch_to_tsquery",
		"ts_match_t", "ts_parse", "anyenum_out", "anyarray_out", "ts_headline", "xml", "enum_in", "enum_out", "domain_in", "array_in", "array_out", "record_in", "record_out",
		"range_in", "range_out", "multirange_in", "multirange_out"};
	const char *name = get_func_name(function);

	/* The offset of a timetz is today's. */
	if (strcmp(name, "format_type") == 0 || strcmp(name, "timetz") == 0)
		return false;
	if (strcmp(name, "age") == 0)
		return get_func_nargs(function) == 2;
	for (size_t i = 0; i < lengthof(prefixes); i++)
	{
		if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
			return true;
	}
	return false;
}

/* It is no function of its row, but a part of the GROUP BY. */
static bool
is_session_window(Oid function)
{
	return get_func_namespace(function) == catalog_schema() && strcmp(get_func_name(function), "session") == 0;
}

static bool
can_change(Oid function, void *found)
{
	char volatility = func_volatile(function);

	if (volatility == PROVOLATILE_IMMUTABLE || is_session_window(function) ||
		(volatility == PROVOLATILE_STABLE && function < FirstNormalObjectId && depends_only_on_settings(function)))
		return false;
	*(Oid *) found = function;
	return true;
}

static bool
reads_clock(Oid function)
{
	const char *name = get_func_name(function);

	return function < FirstNormalObjectId &&
		   (strcmp(name, "now") == 0 || strcmp(name, "age") == 0 || strcmp(name, "timeofday") == 0 || strstr(name, "_timestamp") != NULL);
}

static void
refuse_function(const Planner *planner, Oid function)
{
	const char *name = format_procedure(function);

	if (reads_clock(function))
		plan_refuse(planner, psprintf("It calls %s, so its result would change with the clock while no row does.", name), CLOCK_HINT);
	if (func_volatile(function) == PROVOLATILE_VOLATILE)
		plan_refuse(planner, psprintf("It calls %s, which is volatile, so a row that changes could not be found again in the result.", name),
					function < FirstNormalObjectId ? "Store its value in a column, or call it when you read the sink." :
													 "If it depends on its arguments alone, mark it IMMUTABLE.");
	plan_refuse(planner, psprintf("It calls %s, which is stable but not immutable, so its result can change while no source does.", name),
				function < FirstNormalObjectId ? "Write its value into the query, or call it when you read the sink." :
												 "If it reads a table, write that as a join.  If it depends on its arguments alone, mark it IMMUTABLE.");
}

static void
refuse_value_function(const Planner *planner, SQLValueFunction *function)
{
	const char *text = expr_text((Node *) function, NIL);

	if (function->type == NAMEOID)
		plan_refuse(planner, psprintf("It uses %s, which can change while no source does.", text), "Write its value into the query.");
	plan_refuse(planner, psprintf("It uses %s, so its result would change with the clock while no row does.", text), CLOCK_HINT);
}

static bool
check_expressions(Node *node, void *planner)
{
	Oid function = InvalidOid;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, check_expressions, planner, 0);
	if (IsA(node, SQLValueFunction))
		refuse_value_function(planner, (SQLValueFunction *) node);
	if (check_functions_in_node(node, can_change, &function))
		refuse_function(planner, function);
	return expression_tree_walker(node, check_expressions, planner);
}

/* The sources are placeholders by now. */
static void
check_tables(const Planner *planner, Query *query)
{
	ListCell *cell;

	foreach(cell, all_range_entries((Node *) query))
	{
		const RangeTblEntry *rte = lfirst(cell);

		if (rte->rtekind != RTE_RELATION || rte->relkind == RELKIND_VIEW)
			continue;
		if (!planner->maintains)
			plan_refuse(planner,
						psprintf("Static table \"%s\" is joined to rows that can be taken back, and could have changed by then.", get_rel_name(rte->relid)),
						"Join it to the stream first, in a subquery, or list it in \"sources\".");
		plan_refuse(planner,
					psprintf("Table \"%s\" is not a source, so the result would not follow its changes.", get_rel_name(rte->relid)),
					"List it in \"sources\" with changes => 'retract', or use streaming.materialize(), which does so for every table.");
	}
}

/* For a part of a plan that takes weighted rows.  A maintained query has been checked whole. */
void
check_repeatable(Planner *planner, Node *node)
{
	if (planner->maintains || node == NULL)
		return;
	if (IsA(node, Query))
		check_tables(planner, (Query *) node);
	check_expressions(node, planner);
}

void
check_maintainable(Planner *planner, Query *query)
{
	check_tables(planner, query);
	if (!reads_stream(query))
		plan_refuse(planner, "None of its columns depends on a table.", "Use CREATE TABLE AS for a result that cannot change.");
	check_expressions((Node *) query, planner);
	for (int i = 0; i < planner->request->nsources; i++)
	{
		if (planner->request->sources[i].event_time != NULL)
			plan_warn(planner, psprintf("the event_time of source \"%s\" has no effect", get_rel_name(planner->request->sources[i].relid)),
					  "In a query with a retract source no row is late, and no state is evicted.", NULL);
	}
}
