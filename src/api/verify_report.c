/*
 * The notices and warnings of verify_query.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_class.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "api/verify_report.h"
#include "worker/options.h"

static void add_reason(StringInfo reasons, const char *format, ...) pg_attribute_printf(2, 3);

static void
add_reason(StringInfo reasons, const char *format, ...)
{
	if (reasons->len > 0)
		appendStringInfoChar(reasons, '\n');
	APPEND_FORMATTED(reasons, format);
}

static void
add_input_reasons(StringInfo reasons, const Verification *verification, const Findings *findings)
{
	ListCell *cell;

	if (findings->checkpoint->commit.total_late_rows > 0)
		add_reason(reasons, "Rows have been dropped as late: %lld.", (long long) findings->checkpoint->commit.total_late_rows);
	if (findings->checkpoint->commit.total_skipped_rows > 0)
		add_reason(reasons, "Rows have been skipped for errors: %lld.", (long long) findings->checkpoint->commit.total_skipped_rows);
	foreach(cell, findings->sources)
	{
		const SourceSpec *spec = &((Source *) lfirst(cell))->spec;
		long long read = findings->checkpoint->offsets.end.rows[foreach_current_index(cell)];
		long long held = findings->held_rows[foreach_current_index(cell)];

		if (spec->retracts)
			continue;
		if (verification->sources == NIL)
			add_reason(reasons, "Only the inserts of table \"%s\" are followed.", get_rel_name(spec->relid));
		else if (held != read)
			add_reason(reasons, "The query has read %lld rows of table \"%s\", which holds %lld beside the backlog: %s.", read, get_rel_name(spec->relid), held,
					   held > read && !spec->with_history ? "start_from is latest" : "rows were deleted or updated, or partitions have come or gone");
	}
	foreach(cell, verification->plan->relations)
	{
		if (!list_member_oid(findings->definition->sources, lfirst_oid(cell)) && get_rel_relkind(lfirst_oid(cell)) != RELKIND_VIEW)
			add_reason(reasons, "Static table \"%s\" may have changed since a batch read it.", get_rel_name(lfirst_oid(cell)));
	}
}

static void
add_query_reasons(StringInfo reasons, const Verification *verification, const Definition *definition)
{
	QueryOptions options = options_parse(definition->options);

	if (options.state_ttl > 0 && verification->plan->agings != NIL)
		add_reason(reasons, "Option state_ttl drops state.");
	if (verification->plan->planner->dedups_within_watermark)
		add_reason(reasons, "Option dedup_within_watermark lets a key through again.");
	if (verification->doubts & DOUBT_VOLATILE)
		add_reason(reasons, "The query reads the clock, or calls a volatile function.");
	if (verification->doubts & DOUBT_CHOICE)
		add_reason(reasons, "A DISTINCT ON or LIMIT may have picked other rows, which the sink does not show.");
	if (verification->doubts & DOUBT_ORDER)
		add_reason(reasons, "An aggregate or window function may depend on the order of its rows.");
	if (verification->doubts & DOUBT_SESSIONS)
		add_reason(reasons, "A row behind the watermark cannot join a session that has closed.");
}

static void
add_sink_reasons(StringInfo reasons, const Definition *definition)
{
	Relation sink = table_open(definition->sink, AccessShareLock);
	const TriggerDesc *triggers = sink->trigdesc;
	ListCell *cell;

	if (triggers != NULL && (triggers->trig_insert_before_row || triggers->trig_update_before_row || triggers->trig_delete_before_row))
		add_reason(reasons, "A trigger on the sink can change or skip rows.");
	if (list_member_oid(definition->row_secured, definition->sink))
		add_reason(reasons, "Row-level security can hide rows of the sink.");
	table_close(sink, NoLock);
	foreach(cell, definition_list())
	{
		const Definition *other = lfirst(cell);

		if (other->query != definition->query && other->sink == definition->sink)
		{
			add_reason(reasons, "Another query writes to the same sink.");
			break;
		}
	}
}

static void
explain_differences(const Verification *verification, const Findings *findings)
{
	const Definition *definition = findings->definition;
	const char *hint = "Rows also differ if the sink was edited or had rows before, if source rows were updated, or if the query was altered.";
	StringInfoData reasons;

	if (verification->plan->maintains)
		hint = "Rows also differ if the sink was edited. Fill it anew with streaming.alter_query(name, reset => true).";
	initStringInfo(&reasons);
	if (findings->checkpoint != NULL)
	{
		add_input_reasons(&reasons, verification, findings);
		add_query_reasons(&reasons, verification, definition);
	}
	add_sink_reasons(&reasons, definition);
	if (reasons.len > 0)
		ereport(WARNING,
				errmsg("the sink of streaming query \"%s\" need not agree with its SELECT", definition->name),
				errdetail_internal("%s", reasons.data),
				errhint("%s", hint));
	else
		ereport(NOTICE, errmsg("the sink of streaming query \"%s\" differs from its SELECT", definition->name), errhint("%s", hint));
}

void
verify_report(const Verification *verification, const Findings *findings)
{
	const char *name = findings->definition->name;

	if (findings->checkpoint == NULL)
		ereport(WARNING,
				errmsg("streaming query \"%s\" has not committed a batch, so its sink is only checked to be empty", name),
				errhint("Run it, and call streaming.process_all_available() first."));
	else if (findings->backlog_rows > 0)
		ereport(NOTICE, errmsg("source rows that streaming query \"%s\" has yet to read are left out: %lld", name, (long long) findings->backlog_rows));
	if (verification->failing_rows > 0)
		ereport(NOTICE, errmsg("rows that raise a data error are left out: %lld", (long long) verification->failing_rows));
	if (verification->open_groups > 0)
		ereport(NOTICE, errmsg("groups that the watermark has not closed are left out: %lld", (long long) verification->open_groups));
	if (findings->ignored_columns != NIL)
		ereport(WARNING,
				errmsg("columns of streaming query \"%s\" are not compared: %s", name, sql_list(findings->ignored_columns)),
				errdetail("Their values come from the clock or from a volatile function."));
	if (findings->close_rows > 0)
		ereport(NOTICE, errmsg("rows that differ only in an aggregate's last digits or order count as equal: %lld", (long long) findings->close_rows));
	if (findings->differences > 0)
		explain_differences(verification, findings);
}
