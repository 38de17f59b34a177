/*
 * statistics_page.  It learns of queries from the views, as the caller, and so
 * shows no more than they do.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "api/arguments.h"
#include "api/watch.h"
#include "catalog/table.h"
#include "catalog/version.h"
#include "page/page.h"
#include "worker/options.h"

#define MAX_LISTED 1000
#define MAX_SECTIONS 100
#define MAX_FULL_SECTIONS 3

SQL_FUNCTION(streaming_statistics_page);

static const char *const fact_expressions[QUERY_FACTS] = {
	[FACT_NAME] = "q.name",
	[FACT_STATE] = "q.state",
	[FACT_STATUS] = "q.status_message",
	[FACT_OBSTACLE] = "q.waiting_for || coalesce(', behind process ' || nullif(array_to_string(q.blocked_by, ', '), ''), '')",
	[FACT_HISTORY] = ("q.history_phase || coalesce(', ' || q.history_rows_done || ' of ' || q.history_rows_total || ' rows', '') || "
					  "coalesce(', time left ' || date_trunc('second', q.history_time_left), '')"),
	[FACT_OWNER] = "q.owner",
	[FACT_SOURCES] = "array_to_string(q.sources, ', ')",
	[FACT_SINK] = "q.sink",
	[FACT_OUTPUT_MODE] = "q.output_mode",
	[FACT_TRIGGER] = "q.trigger",
	[FACT_RUN_ID] = "q.run_id",
	[FACT_LAST_BATCH] = "q.last_batch_id",
	[FACT_WATERMARK] = "CASE WHEN q.watermark = 'infinity' THEN 'past all times' ELSE to_char(q.watermark, 'YYYY-MM-DD HH24:MI:SS') END",
	[FACT_LAG_ROWS] = "q.lag_rows",
	[FACT_LAG_MS] = "extract(epoch FROM q.lag) * 1000",
	[FACT_BACKLOG_BYTES] = "q.backlog_bytes",
	[FACT_INPUT_ROWS] = "q.total_input_rows",
	[FACT_LATE_ROWS] = "q.total_late_rows",
	[FACT_SQLSTATE] = "q.error_sqlstate",
	[FACT_ERROR] = "q.error_message",
	[FACT_ERROR_DETAIL] = "q.error_detail",
	[FACT_ERROR_HINT] = "q.error_hint",
	[FACT_SELECT] = "q.query",
	[FACT_TIME_ZONE] = "d.time_zone"};

/* Connects to SPI and runs a SELECT whose $1 is a name or NULL.  The current context stays. */
static void
select_by_name(const char *sql, const char *name)
{
	MemoryContext context = CurrentMemoryContext;
	Datum value = name != NULL ? CStringGetTextDatum(name) : (Datum) 0;
	Oid type = TEXTOID;

	if (SPI_connect() != SPI_OK_CONNECT || SPI_execute_with_args(sql, 1, &type, &value, name != NULL ? " " : "n", true, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not run \"%s\"", sql);
	MemoryContextSwitchTo(context);
}

static char *
selected_text(uint64 row, int column)
{
	return SPI_getvalue(SPI_tuptable->vals[row], SPI_tuptable->tupdesc, column + 1);
}

/* Those in trouble come first, so that they are never the ones left out. */
static List *
read_queries(const char *name, int64 *total)
{
	int settings = NewGUCNestLevel();
	List *queries = NIL;
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfoString(&sql, "SELECT ");
	for (int i = 0; i < QUERY_FACTS; i++)
		appendStringInfo(&sql, "%s, ", fact_expressions[i]);
	appendStringInfo(&sql,
					 "d.query, count(*) OVER () FROM %s q JOIN %s d USING (name) %s "
					 "ORDER BY q.state NOT IN ('failed', 'retrying'), (q.lag > '1 minute') IS NOT TRUE, q.name LIMIT %d",
					 catalog_qualified_name("queries"), catalog_qualified_name("watched_queries"), name != NULL ? "WHERE name = $1" : "", MAX_LISTED);

	(void) set_config_option("search_path", "pg_catalog, pg_temp", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
	(void) set_config_option("jit", "off", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
	select_by_name(sql.data, name);
	for (uint64 row = 0; row < SPI_processed; row++)
	{
		PageQuery *query = palloc0(sizeof(PageQuery));

		for (int i = 0; i < QUERY_FACTS; i++)
			query->facts[i] = selected_text(row, i);
		query->query = pg_strtoint32(selected_text(row, QUERY_FACTS));
		*total = pg_strtoint64(selected_text(row, QUERY_FACTS + 1));
		queries = lappend(queries, query);
	}
	SPI_finish();
	AtEOXact_GUC(true, settings);
	return queries;
}

typedef struct ExplainRequest
{
	PageQuery *query;
	bool analyze;
} ExplainRequest;

static void
read_plan(void *argument)
{
	ExplainRequest *request = argument;
	StringInfoData plan;

	initStringInfo(&plan);
	select_by_name(psprintf("SELECT %s($1, %s)", catalog_qualified_name("explain"), request->analyze ? "true" : "false"), request->query->facts[FACT_NAME]);
	for (uint64 row = 0; row < SPI_processed; row++)
		appendStringInfo(&plan, "%s\n", selected_text(row, 0));
	SPI_finish();
	request->query->plan = plan.data;
}

static void
write_section(StringInfo out, PageQuery query, TimestampTz now, bool brief)
{
	Definition *definition = watched_definition(query.query);
	ExplainRequest request = {.query = &query, .analyze = !brief};

	if (definition != NULL && !query_is_accessible(definition, ACCESS_MANAGE))
		query.plan = "Only the query's owner sees its plan.";
	else if (definition == NULL || !try_to_watch(read_plan, &request))
		query.plan = "The plan cannot be shown now: streaming.explain waits for a lock, or says why.";

	if (definition != NULL && !brief)
	{
		const KnownProvider *provider = options_provider(definition->options);

		if (state_provider_try_load(provider))
			query.provider = provider->table;
	}
	page_section(out, &query, now, brief);
}

Datum
streaming_statistics_page(PG_FUNCTION_ARGS)
{
	version_check(ERROR);

	const char *name = PG_ARGISNULL(0) ? NULL : argument_query(fcinfo, ACCESS_WATCH)->name;
	int64 total = 0;
	List *queries = read_queries(name, &total);
	int nsections = Min(list_length(queries), MAX_SECTIONS);
	bool brief = nsections > MAX_FULL_SECTIONS;
	TimestampTz now = GetCurrentTimestamp();
	MemoryContext section_context = AllocSetContextCreate(CurrentMemoryContext, "streaming page section", ALLOCSET_DEFAULT_SIZES);
	StringInfoData page;

	if (name != NULL && queries == NIL)
		report_missing_query(name);

	initStringInfo(&page);
	page_begin(&page, name != NULL ? name : "Streaming queries", now);
	if (name == NULL)
		page_list(&page, queries, total, nsections, brief);
	for (int i = 0; i < nsections; i++)
	{
		MemoryContext outer = MemoryContextSwitchTo(section_context);

		write_section(&page, *(PageQuery *) list_nth(queries, i), now, brief);
		MemoryContextSwitchTo(outer);
		MemoryContextReset(section_context);
	}
	MemoryContextDelete(section_context);
	page_end(&page);
	PG_RETURN_TEXT_P(cstring_to_text_with_len(page.data, page.len));
}
