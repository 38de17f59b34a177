/*
 * Opening table sources, and finding the queries that a relation concerns.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_class.h"
#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/give_up.h"
#include "source/backlog_time.h"
#include "source/table_source.h"
#include "source/table_state.h"

/* Chunks go only after the query's mark has committed, so a snapshot that lacks some is younger than that. */
static SourceOffset
latest_offset_unless_given_up(Source *self, SourceOffset start)
{
	give_up_check(((TableSource *) self)->entry.query);
	return table_latest_offset(self, start);
}

static Timestamp
unread_history_time(Source *self, SourceOffset offset)
{
	Timestamp in_history = table_unread_history_time(self, offset);

	if (!self->backlog_is_history || self->spec.event_time == NULL)
		return in_history;

	Timestamp in_log = backlog_least_time((TableSource *) self, offset);

	return Min(in_history, in_log);
}

static const SourceMethods table_methods = {
	.initial_offset = table_initial_offset,
	.latest_offset = latest_offset_unless_given_up,
	.next_offset = table_next_offset,
	.covers = table_covers,
	.read = table_read,
	.can_split = table_can_split,
	.read_part = table_read_part,
	.end_parts = table_end_parts,
	.unread_history_time = unread_history_time,
	.release = table_release,
	.trim = table_trim,
	.backlog = table_measure_backlog,
};

static void
report_missing_source(int source, const char *hint)
{
	ereport(ERROR,
			(errcode(ERRCODE_UNDEFINED_TABLE),
			 errmsg("source %d of the streaming query no longer exists", source + 1),
			 errhint("%s", hint)));
}

static SourceSpec
spec_of(const SourceEntry *entry, Oid relid, Expr *event_time)
{
	return (SourceSpec){
		.relid = relid,
		.event_time = event_time,
		.delay = entry->delay,
		.max_future = entry->max_future,
		.idle_timeout = entry->idle_timeout,
		.with_history = entry->with_history,
		.retracts = entry->retracts,
		.max_rows_per_batch = entry->max_rows_per_batch,
	};
}

/* Returns -1 if the table is gone. */
static int
count_attributes(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	int count;

	if (tuple == NULL)
		return -1;
	count = ((Form_pg_class) GETSTRUCT(tuple))->relnatts;
	ReleaseSysCache(tuple);
	return count;
}

TableSource *
table_source_open(const SourceEntry *entry, bool use_kernels)
{
	TableSource *source = palloc0(sizeof(TableSource));
	CapturedTable *table = captured_table_by_number(entry->capture);
	SourceDefinition definition = {0};

	source->width = table ? count_attributes(table->relid) : -1;
	if (source->width < 0 || !source_definition_read(entry, &definition))
		report_missing_source(entry->source, "Drop the query and create it again.");

	source->context = CurrentMemoryContext;
	source->entry = *entry;
	source->table = *table;
	source->use_kernels = use_kernels;
	source->history_rows = HISTORY_PENDING;
	source->source.methods = &table_methods;
	source->source.spec = spec_of(entry, table->relid, definition.event_time);

	source->columns = palloc(entry->ncolumns * sizeof(ChunkColumn));
	source->source.column_ids = palloc0(source->width * sizeof(int16));
	for (int i = 0; i < entry->ncolumns; i++)
	{
		const Var *column = definition.columns[i];

		if (column->varattno > source->width || get_atttype(table->relid, column->varattno) != column->vartype)
			report_missing_source(entry->source, "Drop the query and create it again.");
		source->columns[i] = (ChunkColumn){entry->column_ids[i], column->vartype, column->vartypmod, column->varattno - 1};
		source->source.column_ids[column->varattno - 1] = entry->column_ids[i];
		source->source.columns = bms_add_member(source->source.columns, column->varattno);
	}
	return source;
}

SourceSpec *
table_sources_specs(int32 query, List *relids)
{
	List *entries = source_entries_of_query(query);
	SourceSpec *specs = palloc(list_length(relids) * sizeof(SourceSpec));

	for (int i = 0; i < list_length(relids); i++)
	{
		SourceEntry *entry = i < list_length(entries) ? list_nth(entries, i) : NULL;
		SourceDefinition definition = {0};

		LockRelationOid(list_nth_oid(relids, i), AccessShareLock);
		if (entry == NULL || entry->source != i || !source_definition_read(entry, &definition))
			report_missing_source(i, "Start over with streaming.alter_query(name, sources => ..., reset => true).");
		specs[i] = spec_of(entry, list_nth_oid(relids, i), definition.event_time);
	}
	return specs;
}

List *
table_sources_open(int32 query, bool use_kernels)
{
	List *sources = NIL;
	ListCell *cell;

	foreach(cell, source_entries_of_query(query))
		sources = lappend(sources, table_source_open(lfirst(cell), use_kernels));
	return sources;
}

bool
table_sources_retract(List *sources)
{
	ListCell *cell;

	foreach(cell, sources)
	{
		if (((Source *) lfirst(cell))->spec.retracts)
			return true;
	}
	return false;
}

bool
table_sources_have_event_time(List *sources)
{
	ListCell *cell;

	foreach(cell, sources)
	{
		if (((Source *) lfirst(cell))->spec.event_time != NULL)
			return true;
	}
	return false;
}

void
table_source_resume(Source *self, const Source *earlier)
{
	TableSource *source = (TableSource *) self;
	const TableSource *from = (const TableSource *) earlier;
	MemoryContext outer = MemoryContextSwitchTo(source->context);
	Size size = from->nhistory_times * sizeof(HistoryTime);

	source->frontier = from->frontier;
	source->frontier.chunks = id_set_copy(from->frontier.chunks);
	source->frontier.full = id_set_copy(from->frontier.full);
	source->trimmed = id_set_copy(from->trimmed);
	self->backlog_is_history = earlier->backlog_is_history;
	backlog_times_resume(source, from);
	source->nhistory_times = from->nhistory_times;
	if (size > 0)
		source->history_times = memcpy(MemoryContextAllocHuge(source->context, size), from->history_times, size);
	MemoryContextSwitchTo(outer);
}

SourcePositions
table_source_positions_at(TableSource *source, Snapshot snapshot)
{
	SourcePositions positions;

	if (!source_positions_read(&source->entry, snapshot, &positions))
		report_missing_source(source->entry.source, "Start over with streaming.alter_query(name, reset => true).");
	return positions;
}

SourcePositions
table_source_positions(TableSource *source)
{
	return table_source_positions_at(source, NULL);
}

int64
table_source_history_rows(TableSource *source)
{
	if (source->history_rows == HISTORY_PENDING)
		source->history_rows = table_source_positions(source).history_rows;
	if (source->history_rows == HISTORY_PENDING)
		elog(ERROR, "the history of source %d has not been copied", source->entry.source);
	return source->history_rows;
}

List *
table_source_queries(Oid relid)
{
	List *captures = NIL;
	List *queries = NIL;
	ListCell *cell;

	foreach(cell, captured_tables_of(relid))
		captures = lappend_int(captures, ((CapturedTable *) lfirst(cell))->capture);
	foreach(cell, source_entries())
	{
		SourceEntry *entry = lfirst(cell);

		if (entry->view == relid || list_member_int(captures, entry->capture))
			queries = list_append_unique_int(queries, entry->query);
	}
	return queries;
}

static bool
relation_exists(Oid relid)
{
	return SearchSysCacheExists1(RELOID, ObjectIdGetDatum(relid));
}

List *
table_source_broken_queries(void)
{
	List *queries = NIL;
	ListCell *cell;

	foreach(cell, source_entries())
	{
		SourceEntry *entry = lfirst(cell);

		/* The table cannot go without the view. */
		if (relation_exists(entry->view))
			continue;

		/* The entry may be newer than what this session has cached. */
		AcceptInvalidationMessages();
		if (!relation_exists(entry->view))
			queries = list_append_unique_int(queries, entry->query);
	}
	return queries;
}
