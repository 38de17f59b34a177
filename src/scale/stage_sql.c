/*
 * The text of a split query's pieces.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"
#include "utils/timestamp.h"

#include "catalog/table.h"
#include "catalog/view.h"
#include "scale/stage_sql.h"
#include "sink/sink.h"

static const char *
own_schema_sql(void)
{
	return quote_identifier(get_namespace_name(catalog_schema()));
}

int
use_plain_settings(bool own_schema)
{
	const char *settings[][2] = {
		{"search_path", own_schema ? psprintf("pg_catalog, %s, pg_temp", own_schema_sql()) : "pg_catalog, pg_temp"},
		{"DateStyle", "ISO"},
		{"IntervalStyle", "postgres"},
		{"extra_float_digits", "3"}};
	int level = NewGUCNestLevel();

	for (size_t i = 0; i < lengthof(settings); i++)
		(void) set_config_option(settings[i][0], settings[i][1], PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
	return level;
}

char *
select_sql(const Query *select)
{
	Query *copy = copyObjectImpl(select);
	RangeTblEntry *unused = makeNode(RangeTblEntry);
	int level = use_plain_settings(false);

	/* With a single entry columns would lose their table's name, and an ORDER BY could take them for output columns. */
	unused->rtekind = RTE_RESULT;
	unused->eref = makeAlias("unused", NIL);
	copy->rtable = lappend(copy->rtable, unused);

	char *text = pg_get_querydef(copy, false);

	AtEOXact_GUC(false, level);
	return text + strspn(text, " ");
}

char *
column_definitions_sql(TupleDesc columns)
{
	int level = use_plain_settings(false);
	StringInfoData sql;

	initStringInfo(&sql);
	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, i);

		appendStringInfo(&sql, "%s%s %s", i > 0 ? ", " : "", quote_identifier(NameStr(column->attname)), sink_column_type(column));
	}
	AtEOXact_GUC(false, level);
	return sql.data;
}

static void
open_source(StringInfo sql, const char *table)
{
	appendStringInfo(sql, "%s%s.source(%s", sql->len > 0 ? "), " : "ARRAY[", own_schema_sql(), quote_literal_cstr(table));
}

static void
append_argument(StringInfo sql, const char *name, const char *value)
{
	appendStringInfo(sql, ", %s => %s", name, value != NULL ? quote_literal_cstr(value) : "NULL");
}

static char *
interval_text(Interval *interval)
{
	return interval != NULL ? DatumGetCString(DirectFunctionCall1(interval_out, IntervalPGetDatum(interval))) : NULL;
}

char *
sources_sql(const SourceSpec *sources, int count)
{
	int level = use_plain_settings(false);
	StringInfoData sql;

	initStringInfo(&sql);
	for (const SourceSpec *source = sources; source < sources + count; source++)
	{
		open_source(&sql, relation_qualified_name(source->relid));
		if (source->event_time != NULL)
		{
			append_argument(&sql, "event_time",
							deparse_expression((Node *) source->event_time, deparse_context_for(get_rel_name(source->relid), source->relid), false, false));
			append_argument(&sql, "delay", interval_text(source->delay));
			append_argument(&sql, "max_future", interval_text(source->max_future));
		}
		if (source->idle_timeout != NULL)
			append_argument(&sql, "idle_timeout", interval_text(source->idle_timeout));
		if (!source->with_history)
			append_argument(&sql, "start_from", "latest");
		if (source->retracts)
			append_argument(&sql, "changes", "retract");
		if (source->max_rows_per_batch > 0)
			appendStringInfo(&sql, ", max_rows_per_batch => " INT64_FORMAT, source->max_rows_per_batch);
	}
	AtEOXact_GUC(false, level);
	return psprintf("%s)]", sql.data);
}

char *
part_sources_sql(List *tables, const char *event_time, bool retract)
{
	StringInfoData sql;
	ListCell *cell;

	initStringInfo(&sql);
	foreach(cell, tables)
	{
		open_source(&sql, lfirst(cell));
		if (event_time != NULL)
			appendStringInfo(&sql, ", event_time => %s, delay => '0', max_future => NULL", quote_literal_cstr(quote_identifier(event_time)));
		if (retract)
			append_argument(&sql, "changes", "retract");
	}
	return psprintf("%s)]", sql.data);
}

char *
union_sql(List *tables, const char *targets, const char *condition)
{
	StringInfoData sql;
	ListCell *cell;

	initStringInfo(&sql);
	foreach(cell, tables)
	{
		appendStringInfo(&sql, "%sSELECT %s FROM %s", sql.len > 0 ? "\nUNION ALL " : "", targets, (char *) lfirst(cell));
		if (condition != NULL)
			appendStringInfo(&sql, " WHERE %s", condition);
	}
	return sql.data;
}
